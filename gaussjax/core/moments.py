"""Weighted moments of rows, from centred data."""

import math
from itertools import pairwise
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.blocks import sum_in_blocks
from gaussjax.core.devices import row_at
from gaussjax.core.floats import nonzero, safe_sqrt


def _weighted_sum(rows: Array, weights: Array) -> Array:
    return (weights.reshape(-1, *[1] * (rows.ndim - 1)) * rows).sum(0)


def _average(sums: Array, weights: Array) -> Array:
    total = weights.sum()
    return sums / nonzero(total)


def weighted_mean(rows: Array, weights: Array) -> Array:
    """The mean along the first axis. It sums offsets from one row, so a constant is exact."""
    return mean_and_rest(rows, weights)[0]


def mean_and_rest(rows: Array, weights: Array) -> tuple[Array, Array]:
    """The mean, and what rounding it to a float left out."""
    if not len(rows):
        return rows.sum(0), rows.sum(0)
    anchor = jax.lax.stop_gradient(row_at(rows, jnp.argmax(weights)))
    sums = sum_in_blocks(
        lambda rows, weights, anchor: _weighted_sum(rows - anchor, weights), rows, weights, anchor
    )
    mean = anchor + (offset := _average(sums, weights))
    return mean, jax.lax.stop_gradient((anchor - mean) + offset)


def variance(rows: Array, weights: Array) -> Array:
    """The variance along the first axis, over N."""
    mean = weighted_mean(rows, weights)
    sums = sum_in_blocks(
        lambda rows, weights, mean: _weighted_sum((rows - mean) ** 2, weights), rows, weights, mean
    )
    return _average(sums, weights)


def spread(rows: Array, weights: Array) -> Array:
    """The standard deviation along the first axis."""
    return jnp.sqrt(variance(rows, weights))


def gram(rows: Array) -> Array:
    """``rowsᵀ rows``. Where it pays, only one triangle is computed, in strips."""
    n, d = rows.shape
    strips = min(d // 96, 4)
    if strips < 2 or n < 256 or jax.default_backend() != "cpu":
        return rows.T @ rows
    edges = [*range(0, d, 16 * math.ceil(d / strips / 16)), d]
    parts = [jnp.pad(rows[:, i:j].T @ rows[:, i:], ((0, 0), (i, 0))) for i, j in pairwise(edges)]
    upper = jnp.vstack(parts)
    return jnp.where(jnp.tri(d, dtype=bool), upper.T, upper)


def outer_sum(rows: Array, weights: Array) -> Array:
    """The weighted sum of the outer products of one block of rows."""
    return gram(safe_sqrt(weights)[:, None] * rows)


def scatter(rows: Array, weights: Array, centre: Any) -> Array:
    """The weighted sum of the outer products of ``rows - centre``."""
    sums = sum_in_blocks(
        lambda rows, weights, centre: outer_sum(rows - centre, weights), rows, weights, centre
    )
    return (sums + sums.T) / 2
