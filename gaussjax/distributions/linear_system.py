"""Linear Gaussian systems in square-root form: ``y = matrix @ x + noise``.

No covariance is formed and none is subtracted from another, so a vague prior and a sharp sensor
keep their digits.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.control import when
from gaussjax.core.derivatives import derived_as
from gaussjax.core.entrywise import MAX_SIDE
from gaussjax.core.faults import Fault, require
from gaussjax.core.float64 import FLOAT32
from gaussjax.core.floats import eps, nonzero, safe_sqrt
from gaussjax.core.gram import stretch
from gaussjax.core.lapack import solve_lower
from gaussjax.core.linalg import diagonal_matrix, invert_lower, symmetrised
from gaussjax.core.roots import cholesky_if_definite, householder, semidefinite_root, triangularise
from gaussjax.core.rounding import can_widen, given_eps
from gaussjax.core.shapes import BATCH_HINT, expect_shape
from gaussjax.distributions import factors, resolution
from gaussjax.distributions.sequential import Posterior, one_at_a_time
from gaussjax.distributions.undefined import without_slope_in

_SAFE_NARROWING = 256  # of a standard deviation, which leaves float32 over four digits
_ROUNDINGS_IN_A_DEVIATION = 50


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
) -> tuple[Array, Array, Array, Array]:
    """The readings, the matrix, the weights and the offset. Dropped rows become 0."""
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
    return y, matrix, weights, offset


def push_forward(factor: Array, matrix: Array, noise: Array | None, singular: bool) -> Array:
    """The factor of the covariance of y."""
    root = factors.loadings(factor, matrix)
    if noise is None:
        return triangularise(root, singular=singular)
    if noise.ndim == 2:
        extra, _, semidefinite = semidefinite_root(symmetrised("noise", noise), singular)
        require(semidefinite, Fault.INDEFINITE, "noise")
    else:
        require(noise >= 0, Fault.NEGATIVE, "noise")
        extra = diagonal_matrix(jnp.broadcast_to(safe_sqrt(noise), len(root)))
    factor = triangularise(jnp.hstack([root, extra]), singular=singular)
    return derived_as(functools.partial(_with_silent_noise, singular), factor, factor, noise)


def _with_silent_noise(singular: bool, _: Array, factor: Array, noise: Array) -> Array:
    """``factor``, moving with the variances that are 0 too, whose own roots have no derivative."""
    full = factors.has_full_rank(factor).all()
    if noise.ndim == 2:
        root, null, _ = semidefinite_root(noise := (noise + noise.T) / 2, singular)
        # Without pivoting, the root has no slopes at all in the rows that it misses.
        pivoted = singular or len(noise) > MAX_SIDE
        missed = noise - root @ root.T if pivoted else noise
        lost = factors.silent_entries(noise) if pivoted else null[:, None] | null
    else:
        noise = jnp.broadcast_to(noise, len(factor))
        lost = null = noise == 0
        missed = diagonal_matrix(noise)

    def stretched() -> Array:
        inverse = invert_lower(jnp.where(full, factor, jnp.eye(len(null), dtype=factor.dtype)))
        return factor @ stretch(full * inverse.T, jnp.where(null[:, None] | null, missed, 0))

    # Written out in scalars, the arithmetic costs less than a branch would.
    moved = stretched() if len(factor) <= MAX_SIDE else when(null.any(), stretched, factor)
    return without_slope_in(moved, noise, ~full & lost)


def update(
    mean: Array,
    factor: Array,
    y: Array,
    matrix: Array,
    weights: Array,
    noise: Array,
    offset: Any = 0,
    singular: bool = False,
) -> tuple[Array, Array]:
    """The mean and the factor after the readings: the Kalman update."""
    factor, kept, scale = jnp.tril(factors.dense(factor)), weights > 0, safe_sqrt(weights)
    if noise.ndim == 2:
        noise = jnp.where(kept[:, None] & kept, noise, jnp.eye(len(kept), dtype=noise.dtype))
        require(jnp.isfinite(noise), Fault.PARAMETER_NOT_FINITE, "noise")
        noise = symmetrised("noise", noise)
    else:
        noise = jnp.where(kept, noise, 1)
        require((noise >= 0) & (noise < jnp.inf), Fault.NEGATIVE, "noise")
    if not len(y):
        return mean, factor
    matrix, y, offset = scale[:, None] * matrix, scale * y, scale * offset
    innovations, variances = y - offset - matrix @ mean, factors.pivots(noise)
    sizes = jnp.abs(y) + jnp.abs(offset) + jnp.abs(matrix) @ jnp.abs(mean)
    system = factor, matrix, innovations, noise, max(given_eps("y"), eps(y)) * sizes

    carefully = functools.partial(one_at_a_time, singular=singular)
    if len(y) <= MAX_SIDE:
        found = carefully(*system)
    else:
        found, doubtful = _all_at_once(factor, matrix, innovations, noise)
        found = when(doubtful, lambda: jax.checkpoint(carefully)(*system), found)
    require(found.semidefinite, Fault.INDEFINITE, "noise")
    require(found.possible, Fault.IMPOSSIBLE_VALUES, "y")
    if factor.dtype == FLOAT32:
        require(_keeps_digits(found, factor, matrix, sizes), Fault.VAGUE_PRIOR)
    spread = jnp.where(variances > 0, ((matrix @ factor) ** 2).sum(1) + variances, 0)
    factors.require_fine_mean(matrix @ mean, spread)
    return mean + found.shift, found.without_slopes(found.factor, matrix, noise)


def _keeps_digits(found: Posterior, prior: Array, matrix: Array, sizes: Array) -> Array:
    """Whether an update by readings of these ``sizes`` has rounded little beside its result.

    Under a vague prior one reading can throw the mean far beyond the data, and the next one brings
    it back with the rounding of that distance. Where a second try is cheap, any doubt will do.
    """
    variances = (found.factor**2).sum(1)
    if can_widen():
        return (prior**2).sum(1) <= _SAFE_NARROWING**2 * variances
    far = (jnp.abs(matrix) * found.travel).max(0) > _SAFE_NARROWING * sizes.max()
    return ~far | ((_ROUNDINGS_IN_A_DEVIATION * eps(prior) * found.travel) ** 2 <= variances)


def _all_at_once(
    factor: Array, matrix: Array, innovations: Array, noise: Array
) -> tuple[Posterior, Array]:
    """The update by one QR factorisation, and whether that may have lost digits.

    With ``x = mean + L u``, u has a standard normal prior, and the whitened readings are ``A u``
    plus standard normal noise. Its posterior is the least-squares problem that stacks A on I.
    Reflections keep each column to its own rounding, which is enough unless some rows dwarf
    others, or the columns are nearly dependent.
    """
    d, limit = len(factor), eps(factor) ** (-1 / 3)
    rows = jnp.column_stack([jnp.flip(matrix @ factor, 1), innovations])
    if noise.ndim == 2:
        root, definite = cholesky_if_definite(noise)
        alone, rows = rows / factors.pivots(root)[:, None], solve_lower(root, rows)
    else:
        definite, alone = (noise > 0).all(), rows / jnp.sqrt(nonzero(noise))[:, None]
        rows = alone
    sizes = jnp.abs(alone).max(1)
    least = jnp.maximum(jnp.where(sizes > 0, sizes, jnp.inf).min(), 1)
    even = definite & (sizes.max() <= limit * least)
    # The last row of the identity keeps the stack at full rank when the readings fit exactly.
    upper = householder(jnp.vstack([jnp.where(even, rows, 0), jnp.eye(d + 1, dtype=rows.dtype)]))
    information = jnp.flip(upper[:d, :d])
    # The triangle's columns, at unit length, are far from dependent if their inverse is small.
    scaled = jax.lax.stop_gradient(information / jnp.linalg.norm(information, axis=0))
    clear = resolution.amplification(scaled, jnp.ones(d, rows.dtype)) <= limit
    information = jnp.where(clear, information, jnp.eye(d, dtype=rows.dtype))
    after = solve_lower(information, factor.T, transpose=True).T
    flags = jnp.array(True), jnp.array(True), jnp.zeros(len(rows), bool), jnp.zeros(d, bool)
    shift = after @ jnp.flip(upper[:d, d])
    found = Posterior(shift, jnp.abs(shift), after, *flags)
    return found, ~(even & clear)
