"""A covariance held as its factor: a lower-triangular matrix, or a vector of deviations.

With a vector, everything here but ``dense`` costs O(d) a point.
"""

import functools
import math

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.blocks import map_in_blocks, strips
from gaussjax.core.entrywise import MAX_SIDE, entrywise
from gaussjax.core.faults import Fault, require
from gaussjax.core.float64 import FLOAT32
from gaussjax.core.floats import eps, safe_sqrt
from gaussjax.core.lapack import cholesky
from gaussjax.core.linalg import (
    diagonal,
    diagonal_matrix,
    invert_lower,
    is_definite,
    symmetrised,
    whiten_rows,
)
from gaussjax.core.roots import rank_revealing_root, triangularise
from gaussjax.core.rounding import given_eps
from gaussjax.core.shapes import BATCH_HINT, expect_shape
from gaussjax.distributions import resolution
from gaussjax.distributions.undefined import without_slope_in


def broadcast(
    centre_name: str, centre: Array, spread_name: str, spread: Array
) -> tuple[Array, Array]:
    """A user's mean as ``(d,)``, and the matrix, vector or scalar beside it as one of the two."""
    expect_shape(centre_name, centre, ("d",), (), because=BATCH_HINT)
    d = len(centre) if centre.ndim else len(jnp.atleast_1d(spread))
    hint = f"There are {d} coordinates. {BATCH_HINT}"
    expect_shape(spread_name, spread, (d, d), (d,), (), because=hint)
    return jnp.broadcast_to(centre, d), spread if spread.ndim else jnp.full(d, spread)


def of_covariance(name: str, cov: Array, singular: bool = False) -> Array:
    """The factor of a user's matrix or vector of variances."""
    if cov.ndim == 1:
        require(cov >= 0, Fault.NEGATIVE, name)
        require(singular | (cov > 0), Fault.NOT_POSITIVE_DEFINITE, name)
        factor = safe_sqrt(cov)
    elif singular:
        left = diagonal(root := rank_revealing_root(name, cov)) ** 2
        require((left == 0) | (left >= resolution.least_share(cov) * diagonal(cov)), Fault.SINGULAR)
        factor = triangularise(root, singular=True)
    else:
        factor = cholesky(cov := symmetrised(name, cov))
        rounding = 4 * math.sqrt(len(cov)) * (given_eps(name) - math.ulp(1))  # if it was widened
        least = max(resolution.least_share(cov), rounding)
        lowered = cov - diagonal_matrix(least * diagonal(cov))
        require(is_definite(lowered, factor), Fault.NOT_POSITIVE_DEFINITE, name)
    return without_slope_in(factor, cov, silent_entries(cov)) if singular else factor


def silent_entries(cov: Array) -> Array:
    """The entries of a matrix or vector that belong to a variance of 0."""
    silent = pivots(cov) == 0
    return silent[:, None] | silent if cov.ndim == 2 else silent


def null_slope(factor: Array) -> Array:
    """0, with the derivatives of the pivots that are 0, which are NaN if their variances move.

    The square of such a pivot has a slope of 0 times infinity, which a backward pass would take
    for 0. What depends on that square adds this.
    """
    return jnp.where(pivots(factor) == 0, pivots(factor), 0).sum()


def as_points(x: Array, d: int) -> Array:
    """``x`` as ``(..., d)``. In one dimension the last axis may be left out."""
    if d == 1 and x.ndim < 2 and x.shape != (1,):
        return x[..., None]
    expect_shape("x", x, (..., d), because=f"The distribution has {d} coordinates.")
    return x


def dense(factor: Array) -> Array:
    return factor if factor.ndim == 2 else diagonal_matrix(factor)


def covariance(factor: Array) -> Array:
    return jnp.tril(factor) @ jnp.tril(factor).T if factor.ndim == 2 else diagonal_matrix(factor**2)


def variances(factor: Array) -> Array:
    return (jnp.tril(factor) ** 2).sum(1) if factor.ndim == 2 else factor**2


def pivots(factor: Array) -> Array:
    """The deviation of each coordinate, given those before it."""
    return diagonal(factor) if factor.ndim == 2 else factor


def has_full_rank(factor: Array) -> Array:
    """For each coordinate, whether those before it leave it more freedom than rounding."""
    return pivots(factor) ** 2 > (8 * eps(factor)) ** 2 * variances(factor)


def require_fine_mean(mean: Array, variances: Array) -> None:
    """Check that floats near ``mean`` are fine enough to tell a distribution's points apart."""
    spacing = max(eps(mean), *map(given_eps, ("self", "p", "q")))  # in which it was held
    require((variances == 0) | ((10 * spacing * mean) ** 2 <= variances), Fault.COARSE_MEAN)


def require_resolved(mean: Array, factor: Array) -> None:
    """Check that rounding does not decide the whitened points, in the narrowest direction too."""
    if factor.ndim == 1 or factor.dtype != FLOAT32:
        return require_fine_mean(mean, pivots(factor) ** 2)
    # In standard deviations, the mean may move by a tenth, and arithmetic by far less.
    centre, spread = 10 * jnp.abs(mean), 128 * jnp.sqrt(variances(factor))
    coarse = eps(factor) * resolution.amplification(factor, jnp.maximum(centre, spread)) > 1
    require(~coarse | (centre > spread).any(), Fault.SINGULAR)
    require(~coarse, Fault.COARSE_MEAN)


def half_log_det(factor: Array) -> Array:
    # Logarithms are slow, and a product of two deviations is as much in range as a variance.
    values, half = pivots(factor), len(factor) // 2
    odd = jnp.log(values[-1]) if len(factor) % 2 else jnp.zeros((), factor.dtype)
    return odd + jnp.log(values[:half] * values[half : 2 * half]).sum() if half else odd


def colour(factor: Array, white: Array) -> Array:
    """Turn standard normal points into ones with this covariance."""
    if factor.ndim == 1:
        return white * factor
    # The triangle keeps a gradient with respect to the value a valid factor.
    return white @ jnp.tril(factor).T


def loadings(factor: Array, matrix: Array) -> Array:
    """``matrix @ L``."""
    return matrix * factor if factor.ndim == 1 else matrix @ jnp.tril(factor)


def whiten(factor: Array, points: Array) -> Array:
    """The inverse of ``colour``."""
    return points / factor if factor.ndim == 1 else whiten_rows(factor, points)


def squared_distance(factor: Array, centre: Array, points: Array) -> Array:
    """The squared Mahalanobis distance of each point from ``centre``."""
    d, count = len(factor), math.prod(points.shape[:-1])

    def by_substitution(factor: Array, centre: Array, points: Array) -> Array:
        return (whiten(factor, points - centre) ** 2).sum(-1)

    if factor.ndim == 1 or count <= d:
        return by_substitution(factor, centre, points)
    rows = points.reshape(count, d)
    if d <= MAX_SIDE:
        squared = jax.vmap(entrywise(by_substitution), (None, None, 0))(factor, centre, rows)
        return squared.reshape(points.shape[:-1])
    # With many points, one inversion buys matrix products.
    inverse, edges = invert_lower(factor).T, strips(d, 128)

    def by_products(block: Array) -> Array:
        gaps = block - centre  # Each strip of the inverse ends where its triangle does.
        parts = (gaps[:, :stop] @ inverse[:stop, start:stop] for start, stop in edges)
        return functools.reduce(jnp.add, ((part**2).sum(1) for part in parts))

    # XLA fuses one strip into a single pass. Several share their gaps, which must stay in cache.
    squared = by_products(rows) if len(edges) == 1 else map_in_blocks(by_products, rows, d)
    return squared.reshape(points.shape[:-1])


def whiten_on_support(
    factor: Array, centre: Array, points: Array, spacing: float
) -> tuple[Array, Array]:
    """Whiten with a singular factor, and say whether each point lies on the support.

    Null coordinates come out as 0. ``spacing`` is the epsilon of the floats that held the points.
    """
    null = pivots(factor) == 0
    solved = whiten(filled(factor), points - centre)
    white = jnp.where(null, 0, solved)
    # A rank is decided to the rounding in the variances, so that is how thick the support is.
    reach = (1 + jnp.sqrt((white**2).sum(-1)))[..., None] * jnp.sqrt(variances(factor))
    rounding = 8 * max(spacing, eps(factor)) * jnp.abs(points)
    if factor.ndim == 2:  # A null coordinate inherits the rounding of those that determine it.
        rounding = rounding @ jnp.abs(invert_lower(filled(factor))).T
    thickness = 4 * math.sqrt(len(factor) * eps(factor)) * reach + rounding
    return white, ~(null & (jnp.abs(solved) > thickness)).any(-1)


def half_log_pseudo_det(factor: Array) -> Array:
    """Half the log of the product of the eigenvalues that are not 0."""
    free = half_log_det(filled(factor))
    if factor.ndim == 1:
        return free
    # The null coordinates follow the free ones with these slopes, which stretches the support.
    identity = jnp.eye(len(factor), dtype=factor.dtype)
    slopes = jnp.where(pivots(factor) == 0, identity - invert_lower(filled(factor)).T, 0)
    return free + half_log_det(triangularise(jnp.hstack([slopes, identity])))


def filled(factor: Array) -> Array:
    """The factor with 1 for its null pivots."""
    null = (pivots(factor) == 0).astype(factor.dtype)
    return factor + (diagonal_matrix(null) if factor.ndim == 2 else null)


def inverse_covariance(factor: Array) -> Array:
    if factor.ndim == 1:
        return covariance(1 / factor)
    inverse = invert_lower(factor)
    return inverse.T @ inverse
