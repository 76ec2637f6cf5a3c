"""Derivatives that do not exist, or are not computed: NaN, but only for those who ask for them."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from gaussjax.core.transforms.derivatives import Push, with_rule
from gaussjax.core.transforms.internals import Zero, primitive


def nan_unless_zero(change: Array) -> Array:
    """The product of a tangent with an unknown slope, for a derivative rule. 0 times that is 0."""
    return _unknown.bind(change)


def without_slope_in(value: Array, source: Array, entries: Array | np.ndarray) -> Array:
    """``value``, whose derivative in those ``entries`` of ``source`` is NaN."""
    return with_rule(_rule, value, value, source, entries)


def _rule(push: Push, _: Array, value: Array, source: Array, entries: Array) -> Array:
    change, moved = push(lambda value, source, _: (value, source))
    moved = (jnp.where(entries, moved, 0) * _uneven(source)).sum()
    return change + _uneven(value) * nan_unless_zero(moved)


def _uneven(like: Array) -> np.ndarray:
    """Weights with which tangents, or cotangents, do not cancel in a sum as equal ones might."""
    return (2 + np.cos(np.arange(like.size))).reshape(like.shape).astype(like.dtype)


def _product(change: Array) -> Array:
    return jnp.where(change == 0, change, jnp.nan)


_unknown = primitive(
    "unknown_slope",
    _product,
    shapes=lambda change: change,
    batch=lambda changes, axes: (nan_unless_zero(*changes), *axes),
    jvp=lambda primals, tangents: (nan_unless_zero(*primals), nan_unless_zero(*tangents)),
    transpose=lambda cotangent, _: [
        None if isinstance(cotangent, Zero) else nan_unless_zero(cotangent)
    ],
    multiple_results=False,
)
