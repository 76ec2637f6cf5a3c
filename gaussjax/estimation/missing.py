"""One Gaussian from rows with gaps, by expectation maximisation."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from gaussjax.core.arguments import Integers, RowsWithGaps, Weights
from gaussjax.core.blocks import map_in_blocks, sum_in_blocks
from gaussjax.core.entrywise import entrywise
from gaussjax.core.faults import Fault, require
from gaussjax.core.floats import nonzero, safe_sqrt
from gaussjax.core.grouping import group_means, group_scatters
from gaussjax.core.lapack import cholesky, decompose
from gaussjax.core.linalg import is_definite, whiten_rows
from gaussjax.core.moments import spread, weighted_mean
from gaussjax.core.public import public
from gaussjax.core.result import Fitted
from gaussjax.distributions import conditioning, factors
from gaussjax.distributions.gaussian import Gaussian
from gaussjax.optim.fixed_point import iterate
from gaussjax.optim.implicit import at_minimum

_MAX_STEPS = 10_000


class EMFit(Fitted):
    """A Gaussian fitted to incomplete rows.

    Attributes:
        gaussian: The maximum likelihood estimate.
        log_likelihood: That of the observed entries.
        converged: Whether the estimate had stopped moving.
        steps: How many iterations ran.
    """

    gaussian: Gaussian
    log_likelihood: Array
    converged: Array
    steps: Array


@public
def fit_gaussian_em(
    x: RowsWithGaps, *, weights: Weights = None, max_steps: Integers = None
) -> EMFit:
    """Fit a Gaussian by maximum likelihood, where NaN marks values that are missing at random.

    The result is differentiable in the observed values and the weights, at the optimum.

    Args:
        x: The rows, ``(n, d)``.
        weights: How many times each row counts.
        max_steps: The most iterations. Without it, a plain call that has not converged after
            10,000 raises ``gaussjax.ConvergenceError``.
    """
    d, seen = x.shape[1], ~jnp.isnan(x)
    weights = jnp.where(seen.any(1), weights, 0)
    require((weights > 0).any(), Fault.NO_ROWS)
    require((weights > 0).sum() > d, Fault.TOO_FEW_ROWS, d + 1)
    centre, scale = jax.vmap(_observed_moments, (1, None))(*jax.lax.stop_gradient((x, weights)))
    require(scale > 0, Fault.CONSTANT_COLUMN, jnp.argmin(scale))
    z = jnp.where(seen, (jnp.where(seen, x, centre) - centre) / scale, jnp.nan)
    share = weights / weights.sum()

    def loss(params: Array) -> Array:
        def log_prob(rows: Array) -> Array:
            return _complete_rows(*_unpack(params, d), rows).log_prob

        return -share @ map_in_blocks(log_prob, z, d * d)

    start = _pack(jnp.zeros(d, x.dtype), jnp.eye(d, dtype=x.dtype))
    step = functools.partial(_em_step, *_condensed(*jax.lax.stop_gradient((z, share))))
    budget = _MAX_STEPS if max_steps is None else max_steps
    found = iterate(step, start, budget, lambda params: jnp.diag(_unpack(params, d)[1]).min() ** -2)
    params = at_minimum(loss, found.params)

    mean, factor = _unpack(params, d)
    require(
        is_definite(factors.covariance(factor), factor, estimated=True), Fault.DEPENDENT_COLUMNS
    )
    gaussian = Gaussian._from_factor(centre + scale * mean, scale[:, None] * factor)
    log_likelihood = -weights.sum() * loss(params) - weights @ (seen @ jnp.log(scale))
    return EMFit(gaussian, log_likelihood, found.converged, found.steps)


def _observed_moments(column: Array, weights: Array) -> tuple[Array, Array]:
    weights = jnp.where(jnp.isnan(column), 0, weights)
    column = jnp.where(weights > 0, column, jnp.nan_to_num(column[jnp.argmax(weights)]))
    return weighted_mean(column, weights), spread(column, weights)


def _condensed(x: Array, share: Array) -> tuple[Array, Array]:
    """If that makes far fewer rows: 2 d for each pattern of gaps, with the moments of its rows."""
    n, d = x.shape
    if 4 * 2 * d * 2**d > n:
        return x, share
    bits, gaps = 1 << jnp.arange(d, dtype=jnp.int32), jnp.isnan(x)
    rows, patterns = jnp.where(gaps, 0, x), (gaps * bits).sum(1, dtype=jnp.int32)
    counts, means = group_means(rows, patterns, share, 2**d)
    scatters = group_scatters(rows, patterns, share, means)
    values, vectors = jax.vmap(functools.partial(decompose, jnp.linalg.eigh))(scatters)
    arms = safe_sqrt(d * values / nonzero(counts)[:, None])[..., None] * vectors.mT
    points = means[:, None] + jnp.concatenate([arms, -arms], 1)
    points = jnp.where(jnp.arange(2**d)[:, None, None] & bits, jnp.nan, points)
    return points.reshape(-1, d), jnp.repeat(counts / (2 * d), 2 * d)


def _pack(mean: Array, factor: Array) -> Array:
    return jnp.concatenate([mean, factor[np.tril_indices(len(mean))]])


def _unpack(params: Array, d: int) -> tuple[Array, Array]:
    return params[:d], jnp.zeros((d, d), params.dtype).at[np.tril_indices(d)].set(params[d:])


def _complete_rows(mean: Array, factor: Array, rows: Array) -> conditioning.Completion:
    return jax.vmap(entrywise(conditioning.complete), (None, None, 0))(mean, factor, rows)


def _em_step(x: Array, share: Array, params: Array) -> tuple[Array, Array]:
    """The next estimate, and how far it moved in standard deviations."""
    d = x.shape[1]
    mean, factor = _unpack(params, d)

    def expected_moments(rows: Array, share: Array) -> Any:
        filled, covs, _ = _complete_rows(mean, factor, rows)
        gaps = filled - mean
        return share @ gaps, gaps.T * share @ gaps + jnp.tensordot(share, covs, 1)

    shift, second = sum_in_blocks(expected_moments, x, share, width=d * d)
    new = cholesky(second - jnp.outer(shift, shift))
    move = jnp.abs(whiten_rows(factor, jnp.vstack([shift, (new - factor).T]))).max()
    return _pack(mean + shift, new), move
