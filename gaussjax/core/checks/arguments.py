"""The kinds of argument that public calls take, and what is done to each while tracing.

A parameter's annotation gives its kind. Users may pass anything array-like; the function's body
sees a checked JAX array in the working precision. No one type says both, so a type checker sees
``Any``, and ``help`` shows what ``accepted_type`` gives.
"""

import enum
import numbers
from collections.abc import Mapping
from typing import Annotated, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from gaussjax.core.checks.arrays import ArrayLike, as_array
from gaussjax.core.checks.faults import FaultError, InputFault, require, status_of
from gaussjax.core.checks.shapes import BATCH_HINT, expect_shape
from gaussjax.core.checks.values import all_finite
from gaussjax.core.transforms.devices import row_at


class Kind(enum.Enum):
    ROWS = enum.auto()
    ROWS_WITH_GAPS = enum.auto()
    UNCHECKED_ROWS = enum.auto()
    TARGETS = enum.auto()
    LABELS = enum.auto()
    DATA = enum.auto()
    UNCHECKED = enum.auto()
    WEIGHTS = enum.auto()
    PARAMETER = enum.auto()
    MASKABLE = enum.auto()
    NUMBER_OR_NAME = enum.auto()
    INTEGERS = enum.auto()
    FOLDS = enum.auto()
    GROUP_COUNT = enum.auto()
    BOUNDS = enum.auto()


Rows = Annotated[Any, Kind.ROWS]
"""``(n, d)``, or ``(n,)`` for one feature. The body sees ``(n, d)``."""
RowsWithGaps = Annotated[Any, Kind.ROWS_WITH_GAPS]
"""Rows in which NaN marks a missing value."""
UncheckedRows = Annotated[Any, Kind.UNCHECKED_ROWS]
"""Rows whose faults the body sees in its sums or its results, which saves a pass over them."""
Labels = Annotated[Any, Kind.LABELS]
"""``(n,)``, the group of each row. The body checks them."""
Targets = Annotated[Any, Kind.TARGETS]
"""``(n,)`` or ``(n, 1)``, one for each row. The body sees ``(n,)``."""
Data = Annotated[Any, Kind.DATA]
"""Finite numbers, of a shape that the body checks."""
Unchecked = Annotated[Any, Kind.UNCHECKED]
"""Data in which the body itself deals with NaN."""
Weights = Annotated[Any, Kind.WEIGHTS]
"""Not negative. Beside rows, the body sees ``(n,)``, and only finite rows."""
Parameter = Annotated[Any, Kind.PARAMETER]
"""Finite numbers that have no say in the precision."""
Maskable = Annotated[Any, Kind.MASKABLE]
"""A parameter in which the body itself deals with NaN."""
NumberOrName = Annotated[Any, Kind.NUMBER_OR_NAME]
"""A parameter, or a string, which is static."""
Integers = Annotated[Any, Kind.INTEGERS]
"""Whole numbers, which are traced unless they come as ``Known``."""
Folds = Annotated[Any, Kind.FOLDS]
"""A count, which is static, or a matrix of weights that the body checks."""
GroupCount = Annotated[Any, Kind.GROUP_COUNT]
"""How many groups the labels have, which is static. If it is ``None``, they are counted."""
Bounds = Annotated[Any, Kind.BOUNDS]
"""``(low, high)`` by name. The names are static, and the body sees infinity for ``None``."""

_TABLES = (Kind.ROWS, Kind.ROWS_WITH_GAPS, Kind.UNCHECKED_ROWS)
ROW_KINDS = (*_TABLES, Kind.TARGETS)
DATA_KINDS = (*ROW_KINDS, Kind.DATA, Kind.UNCHECKED)


class Known(tuple[int, ...]):
    """Integers that are compiled in."""


def accepted_type(kind: Kind) -> Any:
    """What a user may pass for an argument of this kind."""
    others = {
        Kind.NUMBER_OR_NAME: ArrayLike | str,
        Kind.FOLDS: int | ArrayLike,
        Kind.GROUP_COUNT: int,
        Kind.BOUNDS: Mapping[str, tuple[ArrayLike | None, ArrayLike | None]],
    }
    return others.get(kind, ArrayLike)


def is_training(kinds: dict[str, Kind]) -> bool:
    """Whether a call with these arguments reads training rows."""
    return Kind.WEIGHTS in kinds.values() and any(kind in _TABLES for kind in kinds.values())


def is_static(kind: Kind | None, value: object) -> bool:
    """Whether ``value`` is the static alternative that some kinds allow."""
    if kind is Kind.GROUP_COUNT or isinstance(value, Known):
        return True
    if kind is Kind.FOLDS:
        return isinstance(value, numbers.Integral)
    return kind is Kind.NUMBER_OR_NAME and isinstance(value, str)


def as_operand(name: str, kind: Kind, value: object) -> Any:
    """What a user passed, as an array or for bounds a pytree of them."""
    if kind is not Kind.BOUNDS:
        return as_array(name, value)
    if not isinstance(value, Mapping) or not all(
        isinstance(ends, tuple | list | np.ndarray | Array) and len(ends) == 2
        for ends in value.values()
    ):
        raise ValueError(f"`{name}` must map each name to a pair (low, high), but is {value!r}.")
    return {
        key: tuple(
            1.0 * as_array(name, none if end is None else end)
            for end, none in zip(ends, (-np.inf, np.inf), strict=True)
        )
        for key, ends in value.items()
    }


def prepare(
    kinds: dict[str, Kind], given: dict[str, Any], dtype: DTypeLike, overwritten: bool
) -> dict[str, Any]:
    """Cast, shape, mask and check the arrays in ``given``, which omits those that are ``None``.

    Rows of weight 0 may already be ``overwritten``, in which case their lengths agree too.
    """
    arrays = {
        name: _shaped(name, kinds[name], given[name], dtype) for name in kinds if name in given
    }
    if "weights" in arrays:
        require(
            (arrays["weights"] >= 0) & (arrays["weights"] < jnp.inf), InputFault.NEGATIVE, "weights"
        )
    if is_training(kinds) and not overwritten:
        arrays |= _training_rows(kinds, arrays)
    for name, array in arrays.items():
        kind = kinds[name]
        if kind is Kind.ROWS_WITH_GAPS:
            require(~jnp.isinf(array), InputFault.INFINITE, name)
        elif kind in (Kind.ROWS, Kind.TARGETS):
            fault = InputFault.NOT_FINITE if is_training(kinds) else InputFault.PARAMETER_NOT_FINITE
            require(all_finite(array), fault, name)
        elif kind in (Kind.DATA, Kind.PARAMETER, Kind.NUMBER_OR_NAME):
            require(jnp.isfinite(array), InputFault.PARAMETER_NOT_FINITE, name)
    return arrays


def refuse_visible_faults(kinds: dict[str, Kind], given: dict[str, Any]) -> None:
    """Raise for NaN in training rows on the host, as their program would once it was compiled."""
    order = (Kind.ROWS, Kind.TARGETS), (Kind.UNCHECKED_ROWS,)
    names = [name for group in order for name in kinds if kinds[name] in group]
    arrays, weights = [given[name] for name in names], given.get("weights")
    arrays += [] if weights is None else [weights]
    if not all(isinstance(array, np.ndarray) and array.ndim for array in arrays):
        return
    if len(set(map(len, arrays))) > 1 or (weights is not None and weights.ndim > 1):
        return
    if weights is not None and not ((weights >= 0) & (weights < np.inf)).all():
        raise FaultError(status_of(InputFault.NEGATIVE, "weights"))
    for name in names:
        finite = np.isfinite(given[name])
        if not finite.all() and (weights is None or not finite[weights != 0].all()):
            raise FaultError(status_of(InputFault.NOT_FINITE, name))


def _shaped(name: str, kind: Kind, array: Array, dtype: DTypeLike) -> Array:
    if kind is Kind.BOUNDS:
        return jax.tree.map(lambda end: end.astype(dtype), array)
    if kind is Kind.INTEGERS:
        if array.size and not jnp.issubdtype(array.dtype, jnp.integer):
            raise ValueError(f"`{name}` has dtype {array.dtype}, but must hold integers.")
        return array.astype(jnp.int32)
    array = array.astype(dtype)
    if kind in ROW_KINDS:
        array = jnp.atleast_1d(array)
    if kind in _TABLES:
        expect_shape(name, array, ("n", "d"), ("n",), because=BATCH_HINT)
        return array if array.ndim == 2 else array[:, None]
    if kind in (Kind.TARGETS, Kind.LABELS):
        hint = "For several targets, use jax.vmap, which shares the factorisation."
        expect_shape(name, array, ("n",), ("n", 1), because=hint * (kind is Kind.TARGETS))
        return array.reshape(len(array))
    return array


def _training_rows(kinds: dict[str, Kind], arrays: dict[str, Array]) -> dict[str, Array]:
    """Line up rows, targets and weights, and overwrite the rows that have weight 0."""
    table = next(name for name in arrays if kinds[name] in _TABLES)
    n, weights = len(arrays[table]), arrays.get("weights")
    for name, array in arrays.items():
        if kinds[name] in (Kind.TARGETS, Kind.LABELS, Kind.WEIGHTS):
            expect_shape(name, array, (n,), because=f"`{table}` has {n} rows.")
    if weights is None or not n:
        return {"weights": jnp.ones(n, arrays[table].dtype)}
    kept = weights != 0

    def overwrite(rows: Array) -> Array:
        # A kept row is a stand-in on which a user's function is known to be defined.
        stand_in = jax.lax.stop_gradient(jnp.where(kept.any(), row_at(rows, jnp.argmax(kept)), 1))
        return jnp.where(kept.reshape(-1, *[1] * (rows.ndim - 1)), rows, stand_in)

    masked = {name: overwrite(array) for name, array in arrays.items() if kinds[name] in ROW_KINDS}
    # Otherwise the gradient in a weight of 0 would be that of adding the stand-in.
    return masked | {"weights": jnp.where(kept, weights, 0)}
