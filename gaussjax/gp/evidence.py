"""The log density of a tiled covariance, with its derivative in closed form."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.floats import LOG_2PI, eps
from gaussjax.core.lapack import cholesky, solve_lower
from gaussjax.gp.tiles import Grid


class System(NamedTuple):
    """A covariance C and a residual. Unused rows are those of the identity, with residual 0."""

    tiles: Array
    residual: Array
    rows: Array  # how many are in use


def rounding_level(count: Array) -> Array:
    """The share of a row's variance that a factorisation of ``count`` rows cannot resolve.

    When the other rows leave less than this unexplained, the evidence can be off by many nats.
    """
    return 8 * jnp.sqrt(count) * eps(count)


def factorise(grid: Grid, system: System) -> tuple[Array, Array, Array]:
    """The factor of C, the whitened residual and ``log_density``."""
    # The transpose is the same matrix, laid out as LAPACK wants it.
    factor = cholesky(grid.dense(system.tiles).T)
    whitened = solve_lower(factor, system.residual)
    return factor, whitened, _value(grid, system, whitened, jnp.diag(factor))


def _value(grid: Grid, system: System, whitened: Array, pivots: Array) -> Array:
    resolved = pivots**2 > rounding_level(system.rows) * grid.diagonal(system.tiles)
    pivots *= jnp.where(resolved, 1, jnp.nan)
    return -(whitened**2 / 2 + jnp.log(pivots)).sum() - system.rows * LOG_2PI / 2


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def log_density(grid: Grid, system: System) -> Array:
    """``log N(residual | 0, C)``. It is NaN if C is singular to rounding."""
    return factorise(grid, system)[2]


@log_density.defjvp
def _log_density_jvp(grid: Grid, primals: Any, tangents: Any) -> tuple[Array, Array]:
    """The gradient in C is ``(α αᵀ - inv(C)) / 2``, with ``α = inv(C) residual``.

    It is made of ordinary operations, so higher derivatives follow from this rule.
    """
    (system,), (change,) = primals, tangents
    with jax.default_matmul_precision("highest"):
        inverse, alpha, whitened, pivots = grid.sweep(system.tiles, system.residual)
    (i, j), blocks = grid.pairs, alpha.reshape(grid)
    # A tile off the diagonal stands for its mirror image too.
    share = jnp.where(i == j, 0.5, 1).astype(alpha.dtype)[:, None, None]
    gradient = share * (blocks[i][:, :, None] * blocks[j][:, None] - inverse)
    slope = (gradient * change.tiles).sum() - (alpha * change.residual).sum()
    return _value(grid, system, whitened, pivots), slope
