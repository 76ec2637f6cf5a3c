"""The kernel interface, and the ways to combine kernels."""

import functools
import numbers
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.arguments import Rows
from gaussjax.core.checks import column_positions, select_columns
from gaussjax.core.constants import isolated
from gaussjax.core.faults import Fault, require
from gaussjax.core.floats import nonzero
from gaussjax.core.model import Function, Model, positive
from gaussjax.core.moments import weighted_mean
from gaussjax.core.public import public
from gaussjax.core.pytree import static
from gaussjax.core.shapes import expect_shape

Features = Callable[[Array], Array]


class Kernel(Model):
    """A covariance function. To write one, declare its parameters and define ``evaluate``.

    Examples:
        >>> class Cauchy(gj.kernels.Kernel):
        ...     width: float = gj.kernels.positive(1.0)
        ...
        ...     def evaluate(self, a, b):
        ...         return 1 / (1 + jnp.sum((a - b) ** 2) / self.width**2)
        >>> print(Cauchy(width=2.0)([0.0], [0.0, 2.0]))
        [[1.  0.5]]
    """

    def evaluate(self, a: Array, b: Array) -> Array:
        """The covariance between two points, each of shape ``(d,)``."""
        raise NotImplementedError(f"{type(self).__name__} must define evaluate(self, a, b).")

    @public
    def __call__(self, a: Rows, b: Rows = None) -> Array:
        """The matrix of covariances between the rows of ``a`` and of ``b``, by default ``a``."""
        b = a if b is None else b
        expect_shape("b", b, ("m", a.shape[1]), because="It needs the columns that `a` has.")
        self._check(a)
        return self._matrix(a.T, b.T)

    def on(self, columns: int | Sequence[int]) -> "Kernel":
        """This kernel, applied to the columns at these positions."""
        if not (positions := column_positions(columns)):
            raise ValueError("`columns` is empty. For an offset, use Constant().")
        return OnColumns(self, positions)

    def warped(self, function: Callable[[Array], Array]) -> "Kernel":
        """This kernel, applied to ``function(point)``. A module's arrays become parameters."""
        return Warped(self, function)

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        # A subclass that changes the formula must not inherit the features of the old one.
        if {"evaluate", "profile"} & set(vars(cls)) and not {"_features", "_spread"} & set(
            vars(cls)
        ):
            cls._features = Kernel._features  # type: ignore[method-assign]

    def __add__(self, other: Any) -> "Kernel":
        return Sum.of(self, other)

    def __radd__(self, other: Any) -> "Kernel":
        started_by_sum = isinstance(other, int) and other == 0
        return self if started_by_sum else Sum.of(other, self)

    def __mul__(self, other: Any) -> "Kernel":
        return Product.of(self, other)

    def __rmul__(self, other: Any) -> "Kernel":
        return Product.of(other, self)

    def _matrix(self, a: Array, b: Array) -> Array:
        """The kernel matrix, for points stored one a column so that each feature is contiguous."""
        return isolated(jax.vmap(jax.vmap(self.evaluate, (None, 1)), (1, None)), a, b)

    def _diagonal(self, x: Array) -> Array:
        return isolated(jax.vmap(self.evaluate), x, x)

    def _features(self, key: Array, origin: Array, count: int) -> Features:
        """``count`` independent random functions of rows, with mean 0 and this covariance.

        ``origin`` is a point near the data, from which phases can be measured without rounding.
        """
        raise ValueError(
            f"{type(self).__name__} has no random features, so sample_path cannot draw from it. "
            "Use joint(x).sample(key)."
        )

    def _check(self, x: Array) -> None:
        """Check that the kernel suits the rows ``x``."""
        d = x.shape[1]
        for name in self._dynamic:
            if (domain := self._domain(name)) and domain.per_column:
                expect_shape(name, getattr(self, name), (), (d,), because=f"`x` has {d} columns.")
        point = jax.ShapeDtypeStruct((d,), x.dtype)
        expect_shape("evaluate(a, b)", jax.eval_shape(self.evaluate, point, point), ())

    def _scaled_to(self, x: Array, weights: Array, variance: Array, reach: Array) -> Self:
        """A start for fitting: ``variance`` on average, with lengthscales ``reach`` times x's."""
        names = [name for name in self._dynamic if self._domain(name)]
        names = ["variance"] if "variance" in self._dynamic else names

        def scaled(logs: dict[str, Array]) -> Any:
            return self._with(**{name: vars(self)[name] * jnp.exp(logs[name]) for name in names})

        def log_level(logs: dict[str, Array]) -> Array:
            return jnp.log(nonzero(weighted_mean(scaled(logs)._diagonal(x), weights)))

        # The level is a power of each parameter that sets it, such as a standard deviation.
        level, powers = jax.value_and_grad(log_level)(
            dict.fromkeys(names, jnp.zeros_like(variance))
        )
        step = (jnp.log(variance) - level) / jnp.maximum(sum(p**2 for p in powers.values()), 1)
        return scaled({name: step * power for name, power in powers.items()})

    def _addends(self) -> list["Kernel"]:
        """The terms of a sum, or else this kernel alone."""
        return [self]

    def _parts(self, x: Array) -> Iterator[tuple[str, "Kernel", Array]]:
        """Each basic kernel within this one, after its path and before the rows that it sees."""
        yield "", self, x


class Constant(Kernel):
    """The same covariance, ``variance``, between all points: a random offset."""

    variance: Any = positive(1.0, scalar=True)

    def evaluate(self, a: Array, b: Array) -> Array:
        return self.variance

    def _features(self, key: Array, origin: Array, count: int) -> Features:
        levels = jnp.sqrt(self.variance) * jax.random.normal(key, (count,), origin.dtype)
        return lambda x: jnp.broadcast_to(levels, (len(x), count))


class _Combination(Kernel):
    terms: tuple[Kernel, ...]
    _combine: ClassVar[Any]

    @classmethod
    def of(cls, *operands: Any) -> Self:
        """Combine kernels and numbers, keeping ``a + b + c`` flat."""
        terms: list[Kernel] = []
        for operand in operands:
            if isinstance(operand, numbers.Real | jax.Array):
                operand = Constant(operand)
            if not isinstance(operand, Kernel):
                raise TypeError(f"A kernel combines with kernels and numbers, not {operand!r}.")
            terms += operand.terms if isinstance(operand, cls) else [operand]
        return cls(tuple(terms))

    def evaluate(self, a: Array, b: Array) -> Array:
        return functools.reduce(self._combine, [term.evaluate(a, b) for term in self.terms])

    def _matrix(self, a: Array, b: Array) -> Array:
        return functools.reduce(self._combine, [term._matrix(a, b) for term in self.terms])

    def _features(self, key: Array, origin: Array, count: int) -> Features:
        keys = jax.random.split(key, len(self.terms))
        each = [term._features(k, origin, count) for term, k in zip(self.terms, keys, strict=True)]
        return lambda x: functools.reduce(self._combine, [features(x) for features in each])

    def _check(self, x: Array) -> None:
        for term in self.terms:
            term._check(x)

    def _parts(self, x: Array) -> Iterator[tuple[str, Kernel, Array]]:
        for i, term in enumerate(self.terms):
            for path, kernel, rows in term._parts(x):
                yield f".terms[{i}]{path}", kernel, rows


class Sum(_Combination):
    """``a + b``: the sum of independent functions."""

    _combine = operator.add

    def _scaled_to(self, x: Array, weights: Array, variance: Array, reach: Array) -> Self:
        # Terms that start alike would stay alike, so each is shorter and smaller than the last.
        terms = [
            term._scaled_to(x, weights, variance / 4**i, reach / 3**i)
            for i, term in enumerate(self.terms)
        ]
        return self._with(terms=tuple(terms))

    def _addends(self) -> list[Kernel]:
        return list(self.terms)

    def __repr__(self) -> str:
        return " + ".join(map(repr, self.terms))


class Product(_Combination):
    """``a * b``: correlated only where both are."""

    _combine = operator.mul

    def _scaled_to(self, x: Array, weights: Array, variance: Array, reach: Array) -> Self:
        terms = [
            term._scaled_to(x, weights, variance if i == 0 else jnp.ones_like(variance), reach)
            for i, term in enumerate(self.terms)
        ]
        return self._with(terms=tuple(terms))

    def __repr__(self) -> str:
        return " * ".join(f"({t!r})" if isinstance(t, Sum) else repr(t) for t in self.terms)


class _Mapped(Kernel):
    """A kernel on a function of each point."""

    kernel: Kernel

    def _map(self, point: Array) -> Array:
        raise NotImplementedError

    def evaluate(self, a: Array, b: Array) -> Array:
        return self.kernel.evaluate(self._map(a), self._map(b))

    def _matrix(self, a: Array, b: Array) -> Array:
        mapped = jax.vmap(self._map, 1, 1)
        return self.kernel._matrix(mapped(a), mapped(b))

    def _features(self, key: Array, origin: Array, count: int) -> Features:
        features = self.kernel._features(key, jax.lax.stop_gradient(self._map(origin)), count)
        return lambda x: features(jax.vmap(self._map)(x))

    def _scaled_to(self, x: Array, weights: Array, variance: Array, reach: Array) -> Self:
        mapped = jax.vmap(self._map)(x)
        return self._with(kernel=self.kernel._scaled_to(mapped, weights, variance, reach))

    def _addends(self) -> list[Kernel]:
        return [self._with(kernel=term) for term in self.kernel._addends()]

    def _parts(self, x: Array) -> Iterator[tuple[str, Kernel, Array]]:
        for path, kernel, rows in self.kernel._parts(jax.vmap(self._map)(x)):
            yield f".kernel{path}", kernel, rows


class OnColumns(_Mapped):
    """``kernel.on(columns)``."""

    columns: tuple[int, ...] = static()

    def _map(self, point: Array) -> Array:
        return select_columns("kernel", point, self.columns)

    def _check(self, x: Array) -> None:
        self.kernel._check(jax.vmap(self._map)(x))


class Warped(_Mapped):
    """``kernel.warped(function)``."""

    function: Any = Function()

    def _map(self, point: Array) -> Array:
        return jnp.ravel(isolated(self.function, point)).astype(point.dtype)

    def _check(self, x: Array) -> None:
        mapped = jax.vmap(self._map)(x)
        require(jnp.isfinite(mapped), Fault.FUNCTION_NOT_FINITE)
        self.kernel._check(mapped)
