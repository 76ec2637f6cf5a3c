"""The log density of a tiled covariance, with its derivative in closed form."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from gaussjax.core.checks.rounding import eps
from gaussjax.core.numerics.floats import LOG_2PI
from gaussjax.core.numerics.lapack import cholesky, solve_lower
from gaussjax.gp.solvers.tiles import Grid, Swept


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
    gradient = _half(grid, alpha.dtype) * (blocks[i][:, :, None] * blocks[j][:, None] - inverse)
    slope = (gradient * change.tiles).sum() - (alpha * change.residual).sum()
    return _value(grid, system, whitened, pivots), slope


def _half(grid: Grid, dtype: DTypeLike) -> Array:
    """The weight of each tile in half a sum: one off the diagonal stands for its mirror too."""
    i, j = grid.pairs
    return jnp.where(i == j, 0.5, 1).astype(dtype)[:, None, None]


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def normaliser_and_gram(grid: Grid, system: System, columns: Array) -> tuple[Array, Array]:
    """``log N(0 | 0, C)`` and ``Vᵀ inv(C) V``, for columns V and a system with no residual."""
    factor, _, value = factorise(grid, system)
    whitened = solve_lower(factor, columns)
    return value, whitened.T @ whitened


@normaliser_and_gram.defjvp
def _normaliser_and_gram_jvp(grid: Grid, primals: Any, tangents: Any) -> Any:
    """With ``S = inv(C) V``, the Gram matrix changes by ``Sᵀ dV + dVᵀ S - Sᵀ dC S``."""
    (system, columns), (change, moved) = primals, tangents
    with jax.default_matmul_precision("highest"):
        sweep = jax.vmap(grid.sweep, (None, 1), Swept(None, 1, 1, None))  # type: ignore[arg-type]
        inverse, solved, whitened, pivots = sweep(system.tiles, columns)
        (i, j), blocks = grid.pairs, solved.reshape(*grid, -1)
        halved = _half(grid, solved.dtype) * change.tiles
        half = solved.T @ moved - jnp.einsum("tap,taq->pq", blocks[i], halved @ blocks[j])
        values = _value(grid, system, system.residual, pivots), whitened.T @ whitened
    return values, (-(inverse * halved).sum(), half + half.T)
