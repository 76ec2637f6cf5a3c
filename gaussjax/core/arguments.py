"""The kinds of argument that public calls take, and what is done to each while tracing.

A parameter's annotation gives its kind. Users may pass anything array-like; the function's body
sees a checked JAX array in the working precision.
"""

import enum
from typing import Annotated, Any

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.faults import Fault, require
from gaussjax.core.shapes import BATCH_HINT, expect_shape


class Kind(enum.Enum):
    ROWS = enum.auto()
    TARGETS = enum.auto()
    DATA = enum.auto()
    UNCHECKED = enum.auto()
    WEIGHTS = enum.auto()
    PARAMETER = enum.auto()
    MASKABLE = enum.auto()
    INTEGERS = enum.auto()


Rows = Annotated[Any, Kind.ROWS]
"""``(n, d)``, or ``(n,)`` for one feature. The body sees ``(n, d)``."""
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
Integers = Annotated[Any, Kind.INTEGERS]
"""Whole numbers, which are traced."""

DATA_KINDS = (Kind.ROWS, Kind.TARGETS, Kind.DATA, Kind.UNCHECKED)
ROW_KINDS = (Kind.ROWS, Kind.TARGETS)


def is_training(kinds: dict[str, Kind]) -> bool:
    """Whether a call with these arguments reads training rows."""
    return Kind.ROWS in kinds.values() and Kind.WEIGHTS in kinds.values()


def prepare(kinds: dict[str, Kind], given: dict[str, Any], dtype: Any) -> dict[str, Any]:
    """Cast, shape, mask and check the arrays in ``given``, which omits those that are ``None``."""
    arrays = {
        name: _shaped(name, kinds[name], given[name], dtype) for name in kinds if name in given
    }
    if is_training(kinds):
        arrays |= _training_rows(kinds, arrays)
    for name, array in arrays.items():
        if kinds[name] is Kind.WEIGHTS:
            require((array >= 0) & (array < jnp.inf), Fault.NEGATIVE, name)
        elif kinds[name] in ROW_KINDS and is_training(kinds):
            require(jnp.isfinite(array), Fault.NOT_FINITE, name)
        elif kinds[name] not in (Kind.UNCHECKED, Kind.MASKABLE, Kind.INTEGERS):
            require(jnp.isfinite(array), Fault.PARAMETER_NOT_FINITE, name)
    return arrays


def _shaped(name: str, kind: Kind, array: Array, dtype: Any) -> Array:
    if kind is Kind.INTEGERS:
        if array.size and not jnp.issubdtype(array.dtype, jnp.integer):
            raise ValueError(f"`{name}` has dtype {array.dtype}, but must hold integers.")
        return array.astype(jnp.int32)
    array = array.astype(dtype)
    if kind is Kind.ROWS:
        expect_shape(name, array, ("n", "d"), ("n",), because=BATCH_HINT)
        return array if array.ndim == 2 else array[:, None]
    if kind is Kind.TARGETS:
        hint = "For several targets, use jax.vmap, which shares the factorisation."
        expect_shape(name, array, ("n",), ("n", 1), because=hint)
        return array.reshape(len(array))
    return array


def _training_rows(kinds: dict[str, Kind], arrays: dict[str, Array]) -> dict[str, Array]:
    """Line up rows, targets and weights, and overwrite the rows that have weight 0."""
    x, weights = arrays["x"], arrays.get("weights")
    for name, array in arrays.items():
        if kinds[name] in (Kind.TARGETS, Kind.WEIGHTS):
            expect_shape(name, array, (len(x),), because=f"`x` has {len(x)} rows.")
    if weights is None or not len(x):
        return {"weights": jnp.ones(len(x), x.dtype)}
    kept = weights > 0

    def overwrite(rows: Array) -> Array:
        # A kept row is a stand-in on which a user's function is known to be defined.
        stand_in = jax.lax.stop_gradient(jnp.where(kept.any(), rows[jnp.argmax(kept)], 1))
        return jnp.where(kept.reshape(-1, *[1] * (rows.ndim - 1)), rows, stand_in)

    return {name: overwrite(array) for name, array in arrays.items() if kinds[name] in ROW_KINDS}
