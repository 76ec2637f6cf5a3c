"""Where to start fitting a GP, and which rows to try the starts on."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from gaussjax.core.moments import spread, weighted_mean
from gaussjax.gp.exact import GP
from gaussjax.gp.objective import target_scale

_GOLDEN = (math.sqrt(5) - 1) / 2
_NEIGHBOURHOODS = 4


def scaled_start(gp: GP, x: Array, y: Array, weights: Array, detail: Array) -> GP:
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


def survey_rows(x: Array, weights: Array, size: int) -> Array:
    """The positions of ``size`` rows that show both the large scales and the small.

    Half are scattered over all the data, and half are close neighbours in a few places.
    """
    kept = weights > 0
    shuffled = jnp.where(kept, (np.arange(len(x)) * _GOLDEN % 1).astype(x.dtype), jnp.inf)
    scattered = jax.lax.top_k(-shuffled, size // 2)[1]
    widths = spread(x, kept.astype(x.dtype))
    gaps = (x[:, None] - x[scattered[:_NEIGHBOURHOODS]]) / jnp.where(widths > 0, widths, 1)
    distance = jnp.where(kept, (gaps**2).sum(2).min(1), jnp.finfo(x.dtype).max)
    near = jax.lax.top_k(-distance.at[scattered].set(jnp.inf), size - size // 2)[1]
    return jnp.concatenate([scattered, near])
