"""Rows with gaps: the entries that are NaN, given the others. Shapes do not depend on which."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.checks.rounding import given_eps
from gaussjax.core.numerics.floats import LOG_2PI
from gaussjax.core.numerics.lapack import solve_lower
from gaussjax.core.numerics.linalg import diagonal
from gaussjax.core.transforms.blocks import map_in_blocks
from gaussjax.core.transforms.control import when
from gaussjax.core.transforms.entrywise import entrywise
from gaussjax.core.transforms.tuning import is_tiny
from gaussjax.distributions.covariance import Dense, Factored


class Completion(NamedTuple):
    """What a row's observed entries say."""

    mean: Array  # the row, with conditional means in its gaps
    variances: Array  # 0 where observed
    log_prob: Array  # of the observed entries


def complete_rows(mean: Array, cov: Factored, rows: Array, singular: bool) -> Completion:
    """Each row's completion, by the faster way where that keeps enough digits."""
    carefully = functools.partial(_by_projection, singular=singular, spacing=given_eps("x"))

    def by(method: Callable[..., Completion], factor: Array) -> Completion:
        @entrywise
        def one(mean: Array, factor: Array, row: Array) -> Completion:
            return method(mean, type(cov)(factor), row)

        each = functools.partial(one, mean, factor)
        if len(rows) == 1:  # A filter's step, whose backward pass is written out only if unmapped.
            return jax.tree.map(lambda part: part[None], each(rows[0]))
        return map_in_blocks(jax.vmap(each), rows, factor.size)

    if singular or not isinstance(cov, Dense) or (len(rows) == 1 and is_tiny(cov.size)):
        return by(carefully, cov.factor)
    clear, identity = cov.can_be_squared(), jnp.eye(cov.size, dtype=mean.dtype)
    usual = by(_by_schur_complement, jnp.where(clear, cov.factor, identity))
    return when(~clear, lambda: jax.checkpoint(functools.partial(by, carefully))(cov.factor), usual)


def _by_schur_complement(mean: Array, cov: Dense, row: Array) -> Completion:
    """The textbook's formulas, which subtract covariances."""
    seen = ~jnp.isnan(row)
    row, known = jnp.where(seen, row, mean), cov.of_seen(seen)
    white, matrix = known.whiten(row - mean), cov.matrix()
    gain = solve_lower(known.factor, jnp.where(seen[:, None], matrix, 0))
    left = jnp.where(seen, 0, diagonal(matrix) - (gain**2).sum(0))
    log_prob = _log_prob(white, seen, known.half_log_det())
    return Completion(jnp.where(seen, row, mean + white @ gain), left, log_prob)


def _by_projection(
    mean: Array, cov: Factored, row: Array, singular: bool, spacing: float
) -> Completion:
    """For any factor. ``spacing`` is the epsilon of the floats that held the row."""
    seen = ~jnp.isnan(row)
    row, (known, shift, left) = jnp.where(seen, row, mean), cov.split_by(seen, singular)
    if singular:
        white, possible = known.whiten_on_support(row, mean, spacing)
        volume = known.half_log_pseudo_det() + jnp.where(possible, 0, jnp.inf)
        log_prob = _log_prob(white, known.pivots() > 0, volume)
    else:
        known = known.filled()
        white = known.whiten(row - mean)
        log_prob = _log_prob(white, seen, known.half_log_det())
    return Completion(jnp.where(seen, row, mean + shift(white)), left, log_prob)


def _log_prob(white: Array, live: Array, half_log_det: Array) -> Array:
    return -((white**2).sum(-1) + live.sum().astype(white.dtype) * LOG_2PI) / 2 - half_log_det
