"""Weighted moments of rows."""

import jax.numpy as jnp
from jax import Array


def weighted_mean(rows: Array, weights: Array) -> Array:
    """The mean along the first axis. Offsets from one row are summed, so a constant is exact."""
    total = weights.sum()
    return rows[0] + weights @ (rows - rows[0]) / jnp.where(total > 0, total, 1)


def spread(rows: Array, weights: Array) -> Array:
    """The standard deviation along the first axis."""
    return jnp.sqrt(weighted_mean((rows - weighted_mean(rows, weights)) ** 2, weights))
