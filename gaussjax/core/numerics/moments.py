"""Weighted moments of rows, from centred data."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.numerics.floats import nonzero, safe_sqrt
from gaussjax.core.transforms import tuning
from gaussjax.core.transforms.blocks import strips, sum_in_blocks
from gaussjax.core.transforms.devices import row_at


def _average(rows: Array, weights: Array) -> Array:
    return (weights.reshape(-1, *[1] * (rows.ndim - 1)) * rows).sum(0) / nonzero(weights.sum())


def weighted_mean(rows: Array, weights: Array) -> Array:
    """The mean along the first axis. It sums offsets from one row, so a constant is exact."""
    return mean_and_rest(rows, weights)[0]


def mean_and_rest(rows: Array, weights: Array) -> tuple[Array, Array]:
    """The mean, and what rounding it to a float left out."""
    if not len(rows):
        return rows.sum(0), rows.sum(0)
    anchor = jax.lax.stop_gradient(row_at(rows, jnp.argmax(weights)))
    mean = anchor + (offset := _average(rows - anchor, weights))
    return mean, jax.lax.stop_gradient((anchor - mean) + offset)


def variance(rows: Array, weights: Array) -> Array:
    """The variance along the first axis, over N."""
    return _average((rows - weighted_mean(rows, weights)) ** 2, weights)


def spread(rows: Array, weights: Array) -> Array:
    """The standard deviation along the first axis."""
    return jnp.sqrt(variance(rows, weights))


def _upper_gram(rows: Array) -> Array:
    n, d = rows.shape
    if not tuning.gram_in_strips(n, d):
        return rows.T @ rows
    # XLA multiplies fastest along contiguous axes, so it must not undo these transposes.
    parts = jax.lax.optimization_barrier([rows[:, i:j].T for i, j in strips(d, tuning.GRAM_STRIP)])

    def tile(i: int, j: int) -> Array:
        a, b = parts[i], parts[j]
        return a @ b.T if i <= j else jnp.zeros((len(a), len(b)), rows.dtype)

    return jnp.block([[tile(i, j) for j in range(len(parts))] for i in range(len(parts))])


def mirrored(upper: Array) -> Array:
    """The symmetric matrix, or the stack of them, with this upper triangle."""
    return jnp.where(jnp.tri(upper.shape[-1], dtype=bool), upper.mT, upper)


def gram(rows: Array) -> Array:
    """``rowsᵀ rows``. Where it pays, only one triangle is computed, in tiles."""
    return mirrored(_upper_gram(rows))


def upper_scatter(rows: Array, weights: Array) -> Array:
    """The weighted sum of the outer products of a block of rows, once it is ``mirrored``."""
    return _upper_gram(safe_sqrt(weights)[:, None] * rows)


def scatter(rows: Array, weights: Array, centre: Any) -> Array:
    """The weighted sum of the outer products of ``rows - centre``."""
    return mirrored(
        sum_in_blocks(lambda rows, weights: upper_scatter(rows - centre, weights), rows, weights)
    )


def column_scatter(wide: Array, weights: Array) -> Array:
    """The weighted sum of the outer products of the columns, with no weighted copy of them all."""

    def block(index: Array, weights: Array) -> Array:
        part = jax.lax.dynamic_slice_in_dim(wide, index[0], len(index), 1)
        return (part * weights) @ part.T

    return sum_in_blocks(block, jnp.arange(wide.shape[1]), weights, len(wide))
