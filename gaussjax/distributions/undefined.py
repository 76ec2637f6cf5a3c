"""Derivatives that do not exist, or are not computed: NaN, but only for those who ask for them."""

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from gaussjax.core.derivatives import Push, with_rule


def nan_unless_zero(change: Array) -> Array:
    """The product of a tangent with an unknown slope, for a derivative rule. 0 times that is 0."""
    return _unknown.bind(change)


def without_slope_in(value: Array, source: Array, entries: Array) -> Array:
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


_unknown = Primitive("unknown_slope")
_unknown.def_impl(_product)
_unknown.def_abstract_eval(lambda change: change)
mlir.register_lowering(_unknown, mlir.lower_fun(_product, multiple_results=False))
ad.deflinear2(_unknown, lambda cotangent, _: [nan_unless_zero(cotangent)])
batching.defvectorized(_unknown)
