"""Samples of the rows, for the parts of a search that all of them would make slow."""

import math

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.numerics.floats import nonzero
from gaussjax.kernels import Kernel

_GOLDEN = round(2**31 * (math.sqrt(5) - 1))  # as a fraction of 2³²
_NEIGHBOURHOODS = 4
_CORRELATED = 0.02  # about three lengthscales


def _draws(weights: Array) -> Array:
    """Numbers spread evenly from 0 to 1 for the rows that have weight, and -1 for the others."""
    draws = jnp.cumsum(weights > 0, dtype=jnp.uint32) * jnp.uint32(_GOLDEN)
    return jnp.where(weights > 0, draws.astype(jnp.float32) / 2.0**32, -1)


def scattered_rows(weights: Array, size: int) -> Array:
    """The positions of ``size`` rows, spread evenly among those that have weight."""
    return jax.lax.top_k(_draws(weights), size)[1]


def neighbourhoods(kernel: Kernel, x: Array, weights: Array, size: int) -> Array:
    """The positions of ``size`` rows within a few lengthscales of a few places, or nearest to them.

    A long lengthscale gets rows from all over, and a short one gets them as dense as they are.
    """
    centres, std = (
        scattered_rows(weights, min(_NEIGHBOURHOODS, size)),
        kernel.evaluate_diagonal(x) ** 0.5,
    )
    correlations = kernel.evaluate_matrix(x[centres], x) / nonzero(std[centres, None] * std)
    nearness = jnp.log(jnp.clip(jnp.abs(correlations).max(0), jnp.finfo(x.dtype).tiny, _CORRELATED))
    scores = jnp.where(weights > 0, nearness + _draws(weights) / 16, -jnp.inf)
    return jax.lax.top_k(scores.astype(jnp.float32), size)[1]
