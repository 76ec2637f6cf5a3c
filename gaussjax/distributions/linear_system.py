"""Linear Gaussian systems in square-root form: ``y = matrix @ x + noise``.

No covariance is formed and none is subtracted from another, so a vague prior and a sharp sensor
keep their digits. A factor here is a lower-triangular matrix.
"""

import math

import jax.numpy as jnp
from jax import Array

from gaussjax.core.faults import Fault, require
from gaussjax.core.linalg import checked_cholesky, eps, safe_sqrt, solve_lower
from gaussjax.core.roots import rank_revealing_root, semidefinite_root, triangularise
from gaussjax.core.shapes import expect_shape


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


def push_forward(root: Array, noise: Array | None, singular: bool) -> Array:
    """The factor of ``root @ root.T + noise``."""
    if noise is None:
        return triangularise(root, singular=singular)
    if noise.ndim == 2:
        extra = (rank_revealing_root if singular else semidefinite_root)("noise", noise)
    else:
        require(noise >= 0, Fault.NEGATIVE, "noise")
        extra = jnp.diag(jnp.broadcast_to(safe_sqrt(noise), len(root)))
    return triangularise(jnp.hstack([root, extra]), singular=singular)


def update(
    factor: Array, matrix: Array, innovation: Array, noise: Array, weights: Array
) -> tuple[Array, Array]:
    """The change in the mean, and the new factor, after readings that miss by ``innovation``.

    With ``x = mean + L u``, u has a standard normal prior, and the readings are ``A u`` plus
    standard normal noise. Its posterior is the least-squares problem that stacks A on I.
    """
    kept = weights > 0
    rows = jnp.column_stack([matrix @ factor, innovation]) * safe_sqrt(weights)[:, None]
    if noise.ndim == 2:
        noise = jnp.where(kept[:, None] & kept, noise, jnp.eye(len(kept), dtype=noise.dtype))
        require(jnp.isfinite(noise), Fault.PARAMETER_NOT_FINITE, "noise")
        gain, shift = _least_squares(solve_lower(checked_cholesky("noise", noise), rows))
    else:
        noise = jnp.where(kept, noise, 1)
        require((noise >= 0) & (noise < jnp.inf), Fault.NEGATIVE, "noise")
        # An exact reading is one whose noise is lost in the rounding of its prior spread.
        prior = (rows[:, :-1] ** 2).sum(1)
        noise_used = jnp.where(noise > 0, noise, jnp.where(prior > 0, eps(prior) ** 2 * prior, 1))
        gain, shift = _least_squares(rows / jnp.sqrt(noise_used)[:, None])
        miss = jnp.abs(rows[:, -1] - rows[:, :-1] @ shift)
        allowed = math.sqrt(eps(miss)) * (jnp.sqrt(prior) + jnp.abs(rows[:, -1]))
        require((noise > 0) | (miss <= allowed), Fault.IMPOSSIBLE_VALUES, "y")
    return factor @ shift, solve_lower(gain, factor.T, transpose=True).T


def _least_squares(rows: Array) -> tuple[Array, Array]:
    """For rows ``[A | b]``: a lower T with ``TᵀT = I + AᵀA``, and ``inv(TᵀT) Aᵀ b``."""
    d = rows.shape[1] - 1
    flipped = jnp.column_stack([rows[:, -2::-1], rows[:, -1]])
    # The last row of the identity keeps the stack at full rank when the readings fit exactly.
    stack = jnp.vstack([flipped, jnp.eye(d + 1, dtype=rows.dtype)])
    # Householder reflections respect small rows only if the large ones come first.
    order = jnp.argsort(-jnp.abs(stack[:, :-1]).max(1))
    upper = triangularise(stack[order].T).T
    gain = upper[:d, :d][::-1, ::-1]
    return gain, solve_lower(gain, upper[:d, d][::-1])
