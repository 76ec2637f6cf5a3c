"""The log density of a tiled covariance, with its derivative in closed form."""

import functools

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.linalg import cholesky, resolved, solve_lower
from gaussjax.core.tiles import Grid


def factorise(grid: Grid, tiles: Array, residual: Array) -> tuple[Array, Array, Array]:
    """The factor of the covariance, the whitened residual and :func:`log_density`."""
    factor = cholesky(grid.dense(tiles).T)
    whitened = solve_lower(factor, residual)
    return factor, whitened, _value(whitened, jnp.diag(factor), grid.diagonal(tiles))


def _value(whitened: Array, pivots: Array, variances: Array) -> Array:
    pivots *= jnp.where(resolved(pivots, variances), 1, jnp.nan)
    return -(whitened**2 / 2 + jnp.log(pivots)).sum()


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def log_density(grid: Grid, tiles: Array, residual: Array) -> Array:
    """``log N(residual | 0, C)`` without its constant. NaN if C is singular to rounding."""
    return factorise(grid, tiles, residual)[2]


@log_density.defjvp
def _log_density_jvp(
    grid: Grid, primals: tuple[Array, Array], tangents: tuple[Array, Array]
) -> tuple[Array, Array]:
    """The gradient in C is ``(α αᵀ - inv(C)) / 2``, with ``α = inv(C) residual``.

    It is made of ordinary operations, so higher derivatives follow from this rule.
    """
    with jax.default_matmul_precision("highest"):
        inverse, alpha, whitened, pivots = grid.sweep(*primals)
    value = _value(whitened, pivots, grid.diagonal(primals[0]))
    i, j = grid.pairs
    blocks = alpha.reshape(grid)
    # A tile off the diagonal stands for its mirror image too.
    share = jnp.where(i == j, 0.5, 1).astype(alpha.dtype)[:, None, None]
    gradient = share * (blocks[i][:, :, None] * blocks[j][:, None] - inverse)
    tiles_dot, residual_dot = tangents
    return value, (gradient * tiles_dot).sum() - (alpha * residual_dot).sum()
