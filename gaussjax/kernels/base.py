"""The kernel interface, and the ways to combine kernels."""

import functools
import numbers
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.calls.model import ArrayField, Function, Model, positive
from gaussjax.core.calls.public import public
from gaussjax.core.calls.pytree import saved_as, static
from gaussjax.core.checks.arguments import Rows
from gaussjax.core.checks.arrays import as_array
from gaussjax.core.checks.faults import require
from gaussjax.core.checks.shapes import expect_shape
from gaussjax.core.checks.values import column_positions, select_columns
from gaussjax.core.numerics.floats import nonzero
from gaussjax.core.numerics.moments import weighted_mean
from gaussjax.core.transforms.constants import isolated
from gaussjax.kernels.faults import KernelFault

Features = Callable[[Array], Array]


class Kernel(Model, ABC):
    """A covariance function. To write one, declare its parameters and define ``evaluate``.

    The other methods have defaults. ``evaluate_matrix`` makes it faster, ``random_features`` gives
    it sample paths, and ``scaled_to_data`` gives a fit a better start. They see JAX arrays.

    Examples:
        >>> class Cauchy(gj.kernels.Kernel):
        ...     width: float = gj.kernels.positive(1.0)
        ...
        ...     def evaluate(self, a, b):
        ...         return 1 / (1 + jnp.sum((a - b) ** 2) / self.width**2)
        >>> print(Cauchy(width=2.0)([0.0], [0.0, 2.0]))
        [[1.  0.5]]
    """

    _restated: ClassVar[dict[str, tuple[str, ...]]] = {
        "evaluate_matrix": ("evaluate",),
        "evaluate_diagonal": ("evaluate",),
        "random_features": ("evaluate", "profile"),
    }

    @abstractmethod
    def evaluate(self, a: Array, b: Array) -> Array:
        """The covariance between two points, each of shape ``(d,)``."""

    @public
    def __call__(self, a: Rows, b: Rows = None) -> Array:
        """The matrix of covariances between the rows of ``a`` and of ``b``, by default ``a``.

        Examples:
            >>> print(gj.kernels.Linear()([1.0, 2.0]))
            [[1. 2.]
             [2. 4.]]
        """
        b = a if b is None else b
        expect_shape("b", b, ("m", a.shape[1]), because="It needs the columns that `a` has.")
        self.check_inputs(a)
        return self.evaluate_matrix(a, b)

    def on(self, columns: int | Sequence[int]) -> "Kernel":
        """This kernel, applied to the ``columns`` at those positions.

        Examples:
            >>> print(gj.kernels.Linear().on(1)([[5.0, 3.0]]))
            [[9.]]
        """
        if not (positions := column_positions(columns)):
            raise ValueError("`columns` is empty. For an offset, use Constant().")
        return OnColumns(self, positions)

    def warped(self, function: Callable[[Array], Array]) -> "Kernel":
        """This kernel, on a ``function`` of each point. A module's arrays become parameters.

        Examples:
            >>> print(gj.kernels.Linear().warped(jnp.sqrt)([4.0], [9.0]))
            [[6.]]
        """
        return Warped(self, function)

    def __add__(self, other: "Kernel | float | Array") -> "Kernel":
        return Sum.of(self, other)

    def __radd__(self, other: "Kernel | float | Array") -> "Kernel":
        started_by_sum = isinstance(other, int) and other == 0
        return self if started_by_sum else Sum.of(other, self)

    def __mul__(self, other: "Kernel | float | Array") -> "Kernel":
        return Product.of(self, other)

    def __rmul__(self, other: "Kernel | float | Array") -> "Kernel":
        return Product.of(other, self)

    def evaluate_matrix(self, a: Array, b: Array) -> Array:
        """The ``(n, m)`` kernel matrix of the rows ``a`` and ``b``."""
        return isolated(jax.vmap(jax.vmap(self.evaluate, (None, 1)), (1, None)), a.T, b.T)

    def evaluate_diagonal(self, x: Array) -> Array:
        """The variance at each row."""
        return isolated(jax.vmap(self.evaluate), x, x)

    def random_features(self, key: Array, origin: Array, count: int) -> Features:
        """``count`` independent random functions of rows, with mean 0 and this covariance.

        ``origin`` is a point near the data, from which phases can be measured without rounding.
        """
        raise ValueError(
            f"{type(self).__name__} has no random features, so sample_path cannot draw from it. "
            "Use joint(x).sample(key)."
        )

    def check_inputs(self, x: Array) -> None:
        """Raise a ``ValueError`` if the kernel does not suit the shape of the rows ``x``."""
        d = x.shape[1]
        for name in self._dynamic:
            if (domain := self._domain(name)) and domain.per_column:
                expect_shape(name, getattr(self, name), (), (d,), because=f"`x` has {d} columns.")
        point = jax.ShapeDtypeStruct((d,), x.dtype)
        expect_shape("evaluate(a, b)", jax.eval_shape(self.evaluate, point, point), ())

    def scaled_to_data(self, x: Array, weights: Array, variance: Array, reach: Array) -> Self:
        """A start for fitting: ``variance`` on average, with lengthscales ``reach`` times x's.

        By default it changes only the positive parameters that set the variance.
        """
        names = [name for name in self._dynamic if self._domain(name)]
        names = ["variance"] if "variance" in self._dynamic else names

        def scaled(logs: dict[str, Array]) -> dict[str, Array]:
            return {name: vars(self)[name] * jnp.exp(logs[name]) for name in names}

        def log_level(logs: dict[str, Array]) -> Array:
            variances = self._with(**scaled(logs)).evaluate_diagonal(x)
            return jnp.log(nonzero(weighted_mean(variances, weights)))

        # The level is a power of each parameter that sets it, such as a standard deviation.
        level, powers = jax.value_and_grad(log_level)(
            dict.fromkeys(names, jnp.zeros_like(variance))
        )
        step = (jnp.log(variance) - level) / jnp.maximum(sum(p**2 for p in powers.values()), 1)
        return self._with(**scaled({name: step * power for name, power in powers.items()}))

    def sum_terms(self) -> list["Kernel"]:
        """The terms of a sum, or else this kernel alone."""
        return [self]

    def basic_kernels(self, x: Array) -> Iterator[tuple[str, "Kernel", Array]]:
        """Each basic kernel within this one, after its path and before the rows that it sees."""
        yield "", self, x


@saved_as("kernels.Constant")
class Constant(Kernel):
    """The same covariance, ``variance``, between all points: a random offset.

    Examples:
        >>> print(gj.kernels.Constant(2.0)([0.0], [0.0, 1.0]))
        [[2. 2.]]
    """

    variance: ArrayField = positive(1.0, scalar=True)

    def evaluate(self, a: Array, b: Array) -> Array:
        return self.variance

    def random_features(self, key: Array, origin: Array, count: int) -> Features:
        levels = jnp.sqrt(self.variance) * jax.random.normal(key, (count,), origin.dtype)
        return lambda x: jnp.broadcast_to(levels, (len(x), count))


class _Combination(Kernel):
    terms: tuple[Kernel, ...]
    _combine: ClassVar[Any]

    @classmethod
    def of(cls, *operands: object) -> Self:
        """Combine kernels and numbers, keeping ``a + b + c`` flat.

        Each of the ``operands`` that is a number counts as a ``Constant``.

        Examples:
            >>> gj.kernels.Sum.of(gj.kernels.Linear(), 2.0)
            Linear(variance=1) + Constant(variance=2)
        """
        terms: list[Kernel] = []
        for operand in operands:
            if isinstance(operand, numbers.Real | jax.Array):
                operand = Constant(as_array("variance", operand))
            if not isinstance(operand, Kernel):
                raise TypeError(f"A kernel combines with kernels and numbers, not {operand!r}.")
            terms += operand.terms if isinstance(operand, cls) else [operand]
        return cls(tuple(terms))

    def evaluate(self, a: Array, b: Array) -> Array:
        return functools.reduce(self._combine, [term.evaluate(a, b) for term in self.terms])

    def evaluate_matrix(self, a: Array, b: Array) -> Array:
        return functools.reduce(self._combine, [term.evaluate_matrix(a, b) for term in self.terms])

    def random_features(self, key: Array, origin: Array, count: int) -> Features:
        keys = jax.random.split(key, len(self.terms))
        each = [
            term.random_features(k, origin, count) for term, k in zip(self.terms, keys, strict=True)
        ]
        return lambda x: functools.reduce(self._combine, [features(x) for features in each])

    def check_inputs(self, x: Array) -> None:
        for term in self.terms:
            term.check_inputs(x)

    def basic_kernels(self, x: Array) -> Iterator[tuple[str, Kernel, Array]]:
        for i, term in enumerate(self.terms):
            for path, kernel, rows in term.basic_kernels(x):
                yield f".terms[{i}]{path}", kernel, rows


@saved_as("kernels.Sum")
class Sum(_Combination):
    """``a + b``: the sum of independent functions."""

    _combine = operator.add

    def scaled_to_data(self, x: Array, weights: Array, variance: Array, reach: Array) -> Self:
        # Terms that start alike would stay alike, so each is shorter and smaller than the last.
        terms = [
            term.scaled_to_data(x, weights, variance / 4**i, reach / 3**i)
            for i, term in enumerate(self.terms)
        ]
        return self._with(terms=tuple(terms))

    def sum_terms(self) -> list[Kernel]:
        return list(self.terms)

    def __repr__(self) -> str:
        return " + ".join(map(repr, self.terms))


@saved_as("kernels.Product")
class Product(_Combination):
    """``a * b``: correlated only where both are."""

    _combine = operator.mul

    def scaled_to_data(self, x: Array, weights: Array, variance: Array, reach: Array) -> Self:
        terms = [
            term.scaled_to_data(x, weights, variance if i == 0 else jnp.ones_like(variance), reach)
            for i, term in enumerate(self.terms)
        ]
        return self._with(terms=tuple(terms))

    def __repr__(self) -> str:
        return " * ".join(f"({t!r})" if isinstance(t, Sum) else repr(t) for t in self.terms)


class _Mapped(Kernel):
    """A kernel on a function of each point."""

    kernel: Kernel

    @abstractmethod
    def _map(self, point: Array) -> Array:
        """What the inner kernel sees of it."""

    def evaluate(self, a: Array, b: Array) -> Array:
        return self.kernel.evaluate(self._map(a), self._map(b))

    def evaluate_matrix(self, a: Array, b: Array) -> Array:
        mapped = jax.vmap(self._map, 1, 1)
        return self.kernel.evaluate_matrix(mapped(a.T).T, mapped(b.T).T)

    def random_features(self, key: Array, origin: Array, count: int) -> Features:
        features = self.kernel.random_features(key, jax.lax.stop_gradient(self._map(origin)), count)
        return lambda x: features(jax.vmap(self._map)(x))

    def scaled_to_data(self, x: Array, weights: Array, variance: Array, reach: Array) -> Self:
        mapped = jax.vmap(self._map)(x)
        return self._with(kernel=self.kernel.scaled_to_data(mapped, weights, variance, reach))

    def sum_terms(self) -> list[Kernel]:
        return [self._with(kernel=term) for term in self.kernel.sum_terms()]

    def basic_kernels(self, x: Array) -> Iterator[tuple[str, Kernel, Array]]:
        for path, kernel, rows in self.kernel.basic_kernels(jax.vmap(self._map)(x)):
            yield f".kernel{path}", kernel, rows


@saved_as("kernels.OnColumns")
class OnColumns(_Mapped):
    """``kernel.on(columns)``."""

    columns: tuple[int, ...] = static()

    def _map(self, point: Array) -> Array:
        return select_columns("kernel", point, self.columns)

    def check_inputs(self, x: Array) -> None:
        self.kernel.check_inputs(jax.vmap(self._map)(x))


@saved_as("kernels.Warped")
class Warped(_Mapped):
    """``kernel.warped(function)``."""

    function: Callable[[Array], Array] = Function()  # type: ignore[assignment]

    def _map(self, point: Array) -> Array:
        return jnp.ravel(isolated(self.function, point)).astype(point.dtype)

    def check_inputs(self, x: Array) -> None:
        mapped = jax.vmap(self._map)(x)
        require(jnp.isfinite(mapped), KernelFault.FUNCTION_NOT_FINITE)
        self.kernel.check_inputs(mapped)
