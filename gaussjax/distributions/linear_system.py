"""Linear Gaussian systems in square-root form: ``y = matrix @ x + noise``.

No covariance is formed and none is subtracted from another, so a vague prior and a sharp sensor
keep their digits.
"""

import functools

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.checks.faults import InputFault, require
from gaussjax.core.checks.rounding import can_widen, eps, given_eps
from gaussjax.core.checks.shapes import BATCH_HINT, expect_shape
from gaussjax.core.numerics.floats import nonzero, safe_sqrt
from gaussjax.core.numerics.gram import stretch
from gaussjax.core.numerics.lapack import solve_lower
from gaussjax.core.numerics.linalg import diagonal, diagonal_matrix, invert_lower, symmetrised
from gaussjax.core.numerics.roots import (
    cholesky_if_definite,
    semidefinite_root,
    triangularise,
)
from gaussjax.core.numerics.whitened import Whitened
from gaussjax.core.transforms.control import when
from gaussjax.core.transforms.derivatives import derived_as
from gaussjax.core.transforms.float64 import FLOAT32
from gaussjax.core.transforms.tuning import is_tiny
from gaussjax.core.transforms.undefined import without_slope_in
from gaussjax.distributions import resolution
from gaussjax.distributions.covariance import given
from gaussjax.distributions.covariance.dense import Dense
from gaussjax.distributions.covariance.factored import Factored
from gaussjax.distributions.faults import DistributionFault
from gaussjax.distributions.resolution import require_fine_mean
from gaussjax.distributions.sequential import Posterior, one_at_a_time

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
        require(jnp.isfinite(value), InputFault.NOT_FINITE, name)
    return y, matrix, weights, offset


def push_forward(cov: Factored, matrix: Array, noise: Array | None, singular: bool) -> Array:
    """The factor of the covariance of y."""
    root = cov.loadings(matrix)
    if noise is None:
        return triangularise(root, singular=singular)
    if noise.ndim == 2:
        extra, _, semidefinite = semidefinite_root(symmetrised("noise", noise), singular)
        require(semidefinite, InputFault.INDEFINITE, "noise")
    else:
        require(noise >= 0, InputFault.NEGATIVE, "noise")
        extra = diagonal_matrix(jnp.broadcast_to(safe_sqrt(noise), len(root)))
    factor = triangularise(jnp.hstack([root, extra]), singular=singular)
    return derived_as(functools.partial(_with_silent_noise, singular), factor, factor, noise)


def _with_silent_noise(singular: bool, _: Array, factor: Array, noise: Array) -> Array:
    """``factor``, moving with the variances that are 0 too, whose own roots have no derivative."""
    full = Dense(factor).has_full_rank().all()
    if noise.ndim == 2:
        root, null, _ = semidefinite_root(noise := (noise + noise.T) / 2, singular)
        # Without pivoting, the root has no slopes at all in the rows that it misses.
        pivoted = singular or not is_tiny(len(noise))
        missed = noise - root @ root.T if pivoted else noise
        lost = given.silent_entries(noise) if pivoted else null[:, None] | null
    else:
        noise = jnp.broadcast_to(noise, len(factor))
        lost = null = noise == 0
        missed = diagonal_matrix(noise)

    def stretched() -> Array:
        inverse = invert_lower(jnp.where(full, factor, jnp.eye(len(null), dtype=factor.dtype)))
        return factor @ stretch(full * inverse.T, jnp.where(null[:, None] | null, missed, 0))

    # Written out in scalars, the arithmetic costs less than a branch would.
    moved = stretched() if is_tiny(len(factor)) else when(null.any(), stretched, factor)
    return without_slope_in(moved, noise, ~full & lost)


def update(
    mean: Array,
    factor: Array,
    y: Array,
    matrix: Array,
    weights: Array,
    noise: Array,
    offset: Array | float = 0,
    singular: bool = False,
) -> tuple[Array, Array]:
    """The Kalman update. For a prior ``N(m, P)``, readings ``H x + offset`` and noise R:

        innovation = y - offset - H m           gain = P Hᵀ inv(H P Hᵀ + R)
        mean = m + gain innovation              cov = P - gain H P

    ``factor`` is that of P, and the result has the mean and the factor of that covariance.
    """
    noise = _checked_noise(noise, weights > 0)
    if not len(y):
        return mean, factor
    scale = safe_sqrt(weights)  # A reading times the root of its weight has noise R.
    matrix, y, offset = scale[:, None] * matrix, scale * y, scale * offset
    innovations = y - offset - matrix @ mean
    sizes = jnp.abs(y) + jnp.abs(offset) + jnp.abs(matrix) @ jnp.abs(mean)
    rounding = max(given_eps("y"), eps(y)) * sizes
    found = _apply_gain(factor, matrix, innovations, noise, rounding, singular)
    _check_update(found, mean, factor, matrix, noise, sizes)
    return mean + found.shift, found.without_slopes(found.factor, matrix, noise)


def _checked_noise(noise: Array, kept: Array) -> Array:
    """A matrix or a vector, in which readings that are dropped have unit noise of their own."""
    if noise.ndim == 2:
        noise = jnp.where(kept[:, None] & kept, noise, jnp.eye(len(kept), dtype=noise.dtype))
        require(jnp.isfinite(noise), InputFault.PARAMETER_NOT_FINITE, "noise")
        return symmetrised("noise", noise)
    noise = jnp.where(kept, noise, 1)
    require((noise >= 0) & (noise < jnp.inf), InputFault.NEGATIVE, "noise")
    return noise


def _apply_gain(
    factor: Array, matrix: Array, innovations: Array, noise: Array, rounding: Array, singular: bool
) -> Posterior:
    """A few readings go one at a time. Many go at once, unless that would lose digits."""
    system = factor, matrix, innovations, noise, rounding
    carefully = functools.partial(one_at_a_time, singular=singular)
    if is_tiny(len(innovations)):
        return carefully(*system)
    found, doubtful = _all_at_once(factor, matrix, innovations, noise)
    return when(doubtful, lambda: jax.checkpoint(carefully)(*system), found)


def _check_update(
    found: Posterior, mean: Array, factor: Array, matrix: Array, noise: Array, sizes: Array
) -> None:
    """Check that the readings have a posterior, and that rounding has not decided it."""
    require(found.semidefinite, InputFault.INDEFINITE, "noise")
    require(found.possible, DistributionFault.IMPOSSIBLE_VALUES, "y")
    if factor.dtype == FLOAT32:
        require(_keeps_digits(found, factor, matrix, sizes), DistributionFault.VAGUE_PRIOR)
    variances = given.variances_in(noise)
    predicted = jnp.where(variances > 0, ((matrix @ factor) ** 2).sum(1) + variances, 0)
    require_fine_mean(matrix @ mean, predicted)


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
    plus standard normal noise. Its coordinates go in reverse order, which makes the new factor,
    L times a root of their posterior covariance, lower triangular again.

    Reflections keep each column to its own rounding, which is enough unless some rows dwarf
    others, or the columns are nearly dependent.
    """
    d, limit = len(factor), eps(factor) ** (-1 / 3)
    rows = jnp.column_stack([jnp.flip(matrix @ factor, 1), innovations])
    if noise.ndim == 2:
        root, definite = cholesky_if_definite(noise)
        alone, rows = rows / diagonal(root)[:, None], solve_lower(root, rows)
    else:
        definite, alone = (noise > 0).all(), rows / jnp.sqrt(nonzero(noise))[:, None]
        rows = alone
    sizes = jnp.abs(alone).max(1)
    least = jnp.maximum(jnp.where(sizes > 0, sizes, jnp.inf).min(), 1)
    even = definite & (sizes.max() <= limit * least)
    whitened = Whitened.by_reflections(jnp.where(even, rows, 0))
    information = jnp.flip(whitened.factor.T)
    # The triangle's columns, at unit length, are far from dependent if their inverse is small.
    scaled = jax.lax.stop_gradient(information / jnp.linalg.norm(information, axis=0))
    clear = resolution.amplification(scaled, jnp.ones(d, rows.dtype)) <= limit
    information = jnp.where(clear, information, jnp.eye(d, dtype=rows.dtype))
    after = solve_lower(information, factor.T, transpose=True).T
    flags = jnp.array(True), jnp.array(True), jnp.zeros(len(rows), bool), jnp.zeros(d, bool)
    shift = after @ jnp.flip(whitened.projected)
    found = Posterior(shift, jnp.abs(shift), after, *flags)
    return found, ~(even & clear)
