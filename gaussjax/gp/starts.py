"""Where to start fitting a GP, and which rows to try the starts on."""

import math

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.floats import nonzero
from gaussjax.core.moments import spread, weighted_mean
from gaussjax.gp.objective import target_scale
from gaussjax.gp.process import Process

_GOLDEN = round(2**31 * (math.sqrt(5) - 1))  # as a fraction of 2³²
_NEIGHBOURHOODS = 4


def scaled_start(gp: Process, x: Array, y: Array, weights: Array, detail: Array) -> Process:
    """``gp`` with values in the data's units.

    At ``detail`` 0 it is smooth and noisy. At 1 it is precise, and its lengthscales are a few
    gaps between neighbouring rows. The evidence often has a peak of each kind.
    """
    kept = (weights > 0).astype(x.dtype)
    if isinstance(vars(gp)["mean"], jax.Array):
        gp = gp._with(mean=weighted_mean(y, kept))
    residual = y - gp._mean_at(x)
    scatter = target_scale(residual, kept) ** 2
    variance = scatter + weighted_mean(residual, kept) ** 2
    shortest = jnp.minimum(0.2, 8 * kept.sum() ** (-1 / x.shape[1]))
    return gp._with(
        kernel=gp.kernel._scaled_to(x, kept, variance, shortest**detail),
        noise=0.1 * 0.01**detail * scatter * weighted_mean(weights, kept),
    )


def scattered_rows(weights: Array, size: int) -> Array:
    """The positions of ``size`` rows, spread evenly among those that have weight."""
    draws = jnp.cumsum(weights > 0, dtype=jnp.uint32) * jnp.uint32(_GOLDEN)
    return jax.lax.top_k(jnp.where(weights > 0, draws.astype(jnp.float32), -1), size)[1]


def survey_rows(x: Array, weights: Array, size: int) -> Array:
    """The positions of ``size`` rows that show both the large scales and the small.

    Half are scattered over all the data, and half are close neighbours in a few places.
    """
    kept = weights > 0
    scattered = scattered_rows(weights, size // 2)
    widths = spread(x, kept.astype(x.dtype))
    gaps = (x[:, None] - x[scattered[:_NEIGHBOURHOODS]]) / nonzero(widths)
    distance = jnp.where(kept, (gaps**2).sum(2).min(1), jnp.finfo(x.dtype).max)
    near = jax.lax.top_k(-distance.at[scattered].set(jnp.inf), size - size // 2)[1]
    return jnp.concatenate([scattered, near])
