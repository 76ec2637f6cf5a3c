"""Models: pytrees whose leaves are parameters, with declared domains."""

import dataclasses
import numbers
from collections.abc import Hashable, Iterator
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from gaussjax.core.calls.pytree import Pytree
from gaussjax.core.checks.arrays import ArrayLike, as_array
from gaussjax.core.checks.faults import (
    Fault,
    FaultError,
    InputFault,
    declare_name,
    explain,
    require,
    status_of,
)
from gaussjax.core.checks.shapes import BATCH_HINT, expect_shape
from gaussjax.core.transforms.internals import Tracer

if TYPE_CHECKING:

    class ArrayField:
        """A field that takes anything array-like, and then holds an array."""

        def __get__(self, model: object, owner: type) -> jax.Array: ...
        def __set__(self, model: object, value: ArrayLike) -> None: ...

else:
    ArrayField = ArrayLike


class Positive(NamedTuple):
    """The domain of a positive parameter."""

    name: str
    allow_zero: bool
    per_column: bool
    scalar: bool

    def holds(self, value: Any) -> Any:
        return ((value >= 0) if self.allow_zero else (value > 0)) & (value < np.inf)

    @property
    def fault(self) -> Fault:
        return InputFault.NEGATIVE if self.allow_zero else InputFault.NOT_POSITIVE


def positive(
    default: object = dataclasses.MISSING,
    *,
    allow_zero: bool = False,
    per_column: bool = False,
    scalar: bool = False,
) -> Any:
    """Declare a positive parameter of a kernel: it is checked, and fitted on a log scale.

    Args:
        default: Its value when none is given: a number, or an array of any shape.
        allow_zero: Whether 0 is valid too.
        per_column: Whether it must be a scalar, or one number for each column of ``x``.
        scalar: Whether it must be a scalar.

    Examples:
        >>> class Bump(gj.kernels.Stationary):
        ...     power: float = gj.kernels.positive(2.0, scalar=True)
        ...
        ...     def profile(self, squared):
        ...         return (1 + squared) ** -self.power
        >>> Bump(power=-1.0)
        Traceback (most recent call last):
        gaussjax.FaultError: `power` must be positive and finite. It is -1.0.
    """
    metadata = {"positive": (allow_zero, per_column, scalar)}
    if isinstance(default, Hashable) and not isinstance(default, jax.Array):
        return dataclasses.field(default=default, metadata=metadata)
    return dataclasses.field(default_factory=lambda: default, metadata=metadata)


class Model(Pytree):
    """A pytree of parameters. Fields annotated ``int``, ``bool`` or ``str`` are static."""

    # For each method that restates a formula, the methods that define that formula.
    _restated: ClassVar[dict[str, tuple[str, ...]]] = {}

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        for name in cls._dynamic:
            declare_name(name)
        # As a new __eq__ voids an inherited __hash__, a new formula voids what restates the old.
        for name, formulas in cls._restated.items():
            definers = [base for base in cls.__mro__ if {name, *formulas} & vars(base).keys()]
            if name not in vars(definers[0]):
                setattr(cls, name, vars(definers[-1])[name])

    @classmethod
    def _is_static(cls, field: dataclasses.Field[Any]) -> bool:
        structural = field.type in (int, bool, str, "int", "bool", "str")
        return super()._is_static(field) or (structural and "positive" not in field.metadata)

    def __post_init__(self) -> None:
        state = vars(self)
        for name in self._dynamic:
            value, domain = state[name], self._domain(name)
            if (
                domain
                or isinstance(value, numbers.Real | list | jax.Array)
                or hasattr(value, "__array__")
            ):
                value = as_array(name, value)
                # One type for all numbers, so that a new value never recompiles.
                floating = isinstance(value, jax.Array) and value.dtype.kind == "f"
                value = value.astype(value.dtype if floating else float)
            else:
                value = jax.tree.map(_freeze, value, is_leaf=_is_model)
            known = not isinstance(value, Tracer)
            if domain and known and not domain.holds(np.asarray(value)).all():
                status = status_of(domain.fault, name)
                raise FaultError(status, f"{explain(status)} It is {value}.")
            state[name] = value

    def _domain(self, name: str) -> Positive | None:
        declared = self.__dataclass_fields__[name].metadata.get("positive")
        return declared and Positive(name, *declared)

    def replace(self, **changes: object) -> Self:
        """A copy with some fields changed, checked as a new model is.

        Args:
            **changes: The new values, by the names of their fields.

        Examples:
            >>> gj.kernels.RBF(2.0).replace(variance=3.0)
            RBF(lengthscale=2, variance=3)
        """
        return dataclasses.replace(self, **changes)


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class _Frozen:
    """A part of a user's function that is not an array, hidden from JAX."""

    value: Any


class Function:
    """A field for a plain function or another library's module.

    Its arrays are parameters and the rest is static. Reading the field gives it back whole.
    """

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, model: Model | None, owner: type) -> Any:
        if model is None:
            return None  # the field's default
        return jax.tree.map(
            lambda leaf: leaf.value if isinstance(leaf, _Frozen) else leaf,
            vars(model)[self.name],
            is_leaf=lambda node: isinstance(node, _Frozen | Model),
        )

    def __set__(self, model: Model, value: object) -> None:
        vars(model)[self.name] = value


def _is_model(node: object) -> bool:
    return isinstance(node, Model)


def _freeze(leaf: object) -> Any:
    return leaf if isinstance(leaf, jax.Array | np.ndarray | np.generic | Model) else _Frozen(leaf)


class Leaf(NamedTuple):
    """An array in a model, the field that holds it, and that field's domain if it has one."""

    value: jax.Array
    field: str
    domain: Positive | None


def parameters(tree: object, field: str = "") -> Iterator[Leaf]:
    """Each leaf of ``tree``, in JAX's order."""
    for node in jax.tree.leaves(tree, is_leaf=_is_model):
        if not _is_model(node):
            yield Leaf(node, field, None)
            continue
        for name in node._dynamic:
            value, domain = vars(node)[name], node._domain(name)
            yield from [Leaf(value, name, domain)] if domain else parameters(value, name)


def check_parameters(model: Model) -> None:
    """Check shapes and domains where a model is used: it may have been traced or mapped over."""
    for value, name, domain in parameters(model):
        if domain:
            if domain.scalar or domain.per_column:
                shapes = [(), ("d",)] if domain.per_column else [()]
                expect_shape(name, value, *shapes, because=BATCH_HINT)
            require(domain.holds(value), domain.fault, name)
        elif jnp.issubdtype(value.dtype, jnp.floating):
            require(jnp.isfinite(value), InputFault.PARAMETER_NOT_FINITE, name)
