"""Factorisations. A factor is a lower-triangular ``L``, with ``L @ L.T`` the matrix."""

import math

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.faults import Fault, require

LOG_2PI = math.log(2 * math.pi)


def eps(array: Array) -> float:
    """The relative spacing of floats in the precision of ``array``."""
    return float(jnp.finfo(array.dtype).eps)


def safe_sqrt(value: Array) -> Array:
    """A square root that is 0, with derivative 0, where ``value`` is not positive."""
    zero = value <= 0
    return jnp.where(zero, 0, jnp.sqrt(jnp.where(zero, 1, value)))


def cholesky(matrix: Array) -> Array:
    """The factor of a matrix that is symmetric by construction. NaN if it has none."""
    return jax.lax.linalg.cholesky(matrix, symmetrize_input=False)


def resolved(pivots: Array, variances: Array) -> Array:
    """Whether each diagonal entry of a factor is more than the rounding in its row.

    A squared pivot is a variance less what earlier rows explain, so the test is free of units.
    """
    return pivots**2 > 2 * math.sqrt(pivots.size) * eps(pivots) * variances


def checked_cholesky(name: str, matrix: Array) -> Array:
    """The factor of a user's matrix, which must be symmetric and positive definite."""
    factor = cholesky(symmetrised(name, matrix))
    require(resolved(jnp.diag(factor), jnp.diag(matrix)), Fault.NOT_POSITIVE_DEFINITE, name)
    return factor


def symmetrised(name: str, matrix: Array) -> Array:
    """The mean of a matrix and its transpose, which may differ only by rounding."""
    scale = jnp.sqrt(jnp.abs(jnp.diag(matrix)))
    tolerance = math.sqrt(eps(matrix)) * jnp.outer(scale, scale)
    require(jnp.abs(matrix - matrix.T) <= tolerance, Fault.ASYMMETRIC, name)
    return (matrix + matrix.T) / 2


def jittered_cholesky(matrix: Array, variances: Array) -> Array:
    """The factor of a matrix that is singular to rounding. NaN if it is plainly indefinite.

    The jitter starts at the rounding in ``variances``, and grows only as far as it must.
    """
    variances = jnp.maximum(variances, jnp.finfo(matrix.dtype).tiny / eps(matrix))
    fixed, scale = jax.lax.stop_gradient((matrix, variances))

    def fails(level: Array) -> Array:
        pivots = jnp.diag(cholesky(fixed + jnp.diag(level * scale)))
        return ~(pivots**2 > level * scale / 2).all() & (level < 3 * math.sqrt(eps(matrix)))

    least = jnp.asarray(4 * math.sqrt(len(matrix)) * eps(matrix), matrix.dtype)
    level = jax.lax.while_loop(fails, lambda level: 4 * level, least)
    return cholesky(matrix + jnp.diag(level * variances))


def solve_lower(factor: Array, right: Array, *, transpose: bool = False) -> Array:
    """``inv(L) @ right``, or ``inv(L.T) @ right``."""
    return jax.scipy.linalg.solve_triangular(factor, right, lower=True, trans=int(transpose))


def whiten_rows(factor: Array, rows: Array) -> Array:
    """``rows @ inv(L.T)``, by substitution."""
    # As columns, row-major rows are already in the order that LAPACK wants.
    return solve_lower(factor, rows.T).T


def log_det(factor: Array) -> Array:
    """The log determinant of ``L @ L.T``."""
    return 2 * jnp.log(jnp.diag(factor)).sum()
