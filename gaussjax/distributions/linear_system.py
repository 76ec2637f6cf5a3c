"""Linear Gaussian systems in square-root form: ``y = matrix @ x + noise``.

No covariance is formed and none is subtracted from another, so a vague prior and a sharp sensor
keep their digits.
"""

import math

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.control import when
from gaussjax.core.derivatives import derived_as
from gaussjax.core.entrywise import MAX_SIDE
from gaussjax.core.faults import Fault, require
from gaussjax.core.floats import eps, safe_sqrt
from gaussjax.core.gram import stretch
from gaussjax.core.lapack import solve_lower
from gaussjax.core.linalg import checked_cholesky, diagonal, diagonal_matrix, invert_lower
from gaussjax.core.roots import (
    householder,
    rank_revealing_root,
    rotate_into_identity,
    semidefinite_root,
    triangularise,
)
from gaussjax.core.shapes import BATCH_HINT, expect_shape
from gaussjax.distributions import factors


def check_system(d: int, matrix: Array, noise: Array | None, offset: Array | None) -> Array:
    """Check the shapes of a system on ``d`` states, and give its matrix as ``(m, d)``."""
    shapes = [("m", d), (d,)] + [()] * (d == 1)
    expect_shape("matrix", matrix, *shapes, because=f"The Gaussian has {d} coordinates.")
    matrix = jnp.atleast_2d(matrix)
    m = len(matrix)
    if noise is not None:
        expect_shape("noise", noise, (m, m), (m,), (), because=f"`matrix` has {m} rows.")
    if offset is not None:
        expect_shape("offset", offset, (m,), (), because=f"`matrix` has {m} rows.")
    return matrix


def check_readings(
    y: Array, matrix: Array, offset: Array | None, weights: Array | None
) -> tuple[Array, Array, Array]:
    """The readings less their offset, the matrix and the weights. Dropped rows become 0."""
    m, y = len(matrix), jnp.atleast_1d(y)
    weights = jnp.ones(m, y.dtype) if weights is None else weights
    expect_shape("y", y, (m,), (m, 1), because=f"`matrix` has {m} rows. {BATCH_HINT}")
    expect_shape("weights", weights, (m,), (), because=f"`matrix` has {m} rows.")
    weights = jnp.broadcast_to(weights, m)
    kept = weights > 0
    y, offset = jnp.where(kept, y.ravel(), 0), jnp.where(kept, 0 if offset is None else offset, 0)
    matrix = jnp.where(kept[:, None], matrix, 0)
    for name, value in {"y": y, "matrix": matrix, "offset": offset}.items():
        require(jnp.isfinite(value), Fault.NOT_FINITE, name)
    return y - offset, matrix, weights


def push_forward(factor: Array, matrix: Array, noise: Array | None, singular: bool) -> Array:
    """The factor of the covariance of y."""
    root = factors.loadings(factor, matrix)
    if noise is None:
        return triangularise(root, singular=singular)
    if noise.ndim == 2:
        extra = (rank_revealing_root if singular else semidefinite_root)("noise", noise)
    else:
        require(noise >= 0, Fault.NEGATIVE, "noise")
        extra = diagonal_matrix(jnp.broadcast_to(safe_sqrt(noise), len(root)))
    factor = triangularise(jnp.hstack([root, extra]), singular=singular)
    return derived_as(_with_silent_noise, factor, factor, noise)


def _with_silent_noise(_: Array, factor: Array, noise: Array) -> Array:
    """``factor``, moving with the variances that are 0 too, whose own roots have no derivative."""
    noise = noise if noise.ndim == 2 else diagonal_matrix(jnp.broadcast_to(noise, len(factor)))
    silent = diagonal(noise) == 0
    free = silent.any() & factors.has_full_rank(factor)

    def stretched() -> Array:
        inverse = invert_lower(jnp.where(free, factor, jnp.eye(len(free), dtype=factor.dtype)))
        return factor @ stretch(free * inverse.T, jnp.where(silent[:, None] | silent, noise, 0))

    # Written out in scalars, the arithmetic costs less than a branch would.
    return stretched() if len(factor) <= MAX_SIDE else when(silent.any(), stretched, factor)


def update(
    mean: Array, factor: Array, y: Array, matrix: Array, weights: Array, noise: Array
) -> tuple[Array, Array]:
    """The mean and the factor after the readings.

    With ``x = mean + L u``, u has a standard normal prior, and the whitened readings are ``A u``
    plus standard normal noise. Its posterior is the least-squares problem that stacks A on I.
    """
    kept = weights > 0
    rows = jnp.column_stack([factors.loadings(factor, matrix), y - matrix @ mean])
    rows *= safe_sqrt(weights)[:, None]
    prior = (rows[:, :-1] ** 2).sum(-1)
    if noise.ndim == 2:
        noise = jnp.where(kept[:, None] & kept, noise, jnp.eye(len(kept), dtype=noise.dtype))
        require(jnp.isfinite(noise), Fault.PARAMETER_NOT_FINITE, "noise")
        gain, shift = _least_squares(solve_lower(checked_cholesky("noise", noise), rows))
    else:
        noise = jnp.where(kept, noise, 1)
        require((noise >= 0) & (noise < jnp.inf), Fault.NEGATIVE, "noise")
        # An exact reading is one whose noise is lost in the rounding of its prior spread.
        least = jnp.where(prior > 0, eps(prior) ** 2 * prior, 1)
        gain, shift = _least_squares(rows / jnp.sqrt(jnp.where(noise > 0, noise, least))[:, None])
        miss = jnp.abs(rows[:, -1] - rows[:, :-1] @ shift)
        size = jnp.sqrt(prior) + jnp.abs(rows[:, -1]) + jnp.abs(y)
        require((noise > 0) | (miss <= math.sqrt(eps(y)) * size), Fault.IMPOSSIBLE_VALUES, "y")
    spread = jnp.where(factors.pivots(noise) > 0, prior + factors.pivots(noise), 0)
    factors.require_fine_mean(safe_sqrt(weights) * (matrix @ mean), spread)
    factor = jnp.tril(factors.dense(factor))
    return mean + factor @ shift, solve_lower(gain, factor.T, transpose=True).T


def _least_squares(rows: Array) -> tuple[Array, Array]:
    """For rows ``[A | b]``: a lower T with ``TᵀT = I + AᵀA``, and ``inv(TᵀT) Aᵀ b``."""
    m, d = len(rows), rows.shape[1] - 1
    flipped = jnp.column_stack([jnp.flip(rows[:, :-1], 1), rows[:, -1]])
    if 0 < m * d <= 24:
        upper = rotate_into_identity(flipped)
    else:
        # The last row of the identity keeps the stack at full rank when the readings fit exactly.
        stack = jnp.vstack([flipped, jnp.eye(d + 1, dtype=rows.dtype)])
        # Householder reflections respect small rows only if the largest ones are the pivots.
        largest = jax.lax.top_k(jnp.abs(stack[:, :-1]).max(1).astype(jnp.float32), d)[1]
        upper = householder(jnp.vstack([stack[largest], stack.at[largest].set(0)]))
    gain = jnp.flip(upper[:d, :d])
    return gain, solve_lower(gain, jnp.flip(upper[:d, d]))
