"""Square roots of covariances: any ``R`` with ``R @ R.T`` the matrix, singular ones included.

The factor of a singular matrix is lower triangular too. Where a row depends on the rows above
it, its pivot and the whole of that column are exactly 0.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.faults import Fault, require
from gaussjax.core.linalg import cholesky, eps, safe_sqrt, solve_lower, symmetrised


def triangularise(root: Array, *, singular: bool = False) -> Array:
    """The factor of ``root @ root.T``, which is never formed: that would halve the digits.

    With ``singular``, rows that depend on earlier ones are found and get a pivot of exactly 0.
    """
    rows, columns = root.shape
    if singular:
        return _gram_schmidt(root, math.sqrt(4 * rows * eps(root)))
    if columns < rows:
        return _gram_schmidt(root, 4 * eps(root))
    factor = _qr(root.T)[1].T
    return factor * jnp.where(jnp.diag(factor) < 0, -1, 1)


@jax.custom_jvp
def _qr(tall: Array) -> tuple[Array, Array]:
    """JAX's own rule for this multiplies at the default precision, which on a GPU is TF32."""
    q, r = jnp.linalg.qr(tall)
    return q, r


@_qr.defjvp
def _qr_jvp(primals: tuple[Array], tangents: tuple[Array]) -> Any:
    q, r = _qr(*primals)
    with jax.default_matmul_precision("highest"):
        moved = solve_lower(r.T, tangents[0].T).T
        within = q.T @ moved
        stretch = jnp.triu(within) + jnp.tril(within, -1).T
        return (q, r), (moved - q @ stretch, stretch @ r)


def _gram_schmidt(root: Array, tolerance: float) -> Array:
    floors = tolerance**2 * (root**2).sum(1)

    def step(rest: Array, i: Array) -> tuple[Array, Array]:
        squared = rest[i] @ rest[i]
        null = squared <= floors[i]
        unit = jnp.where(null, 0, rest[i] * jax.lax.rsqrt(jnp.where(null, 1, squared)))
        column = rest @ unit
        return rest - jnp.outer(column, unit), column

    return jnp.tril(jax.lax.scan(step, root, jnp.arange(len(root)))[1].T)


def rank_revealing_root(name: str, matrix: Array) -> Array:
    """A root of a user's positive semidefinite matrix, with no more rank than it has.

    This is a pivoted Cholesky factorisation of the correlations, so units do not matter.
    """
    correlation, std = _standardised(name, matrix)
    tolerance = 4 * len(matrix) * eps(matrix)

    def step(rest: Array, _: None) -> tuple[Array, Array]:
        i = jnp.argmax(jnp.diag(rest))
        null = rest[i, i] <= tolerance
        column = jnp.where(null, 0, rest[i] * jax.lax.rsqrt(jnp.where(null, 1, rest[i, i])))
        return rest - jnp.outer(column, column), column

    rest, columns = jax.lax.scan(step, correlation, length=len(matrix))
    require(jnp.abs(rest) <= 100 * tolerance, Fault.INDEFINITE, name)
    return std[:, None] * columns.T


def semidefinite_root(name: str, matrix: Array) -> Array:
    """A root of a user's positive semidefinite matrix, right to the rounding in its diagonal."""
    correlation, std = _standardised(name, matrix)
    diagonal = jnp.where(std > 0, 2 * len(matrix) * eps(matrix), 1).astype(matrix.dtype)
    root = cholesky(correlation + jnp.diag(diagonal))
    require(jnp.diag(root) > 0, Fault.INDEFINITE, name)
    return std[:, None] * root


def _standardised(name: str, matrix: Array) -> tuple[Array, Array]:
    """The correlations and the standard deviations. Constant coordinates have correlation 0."""
    matrix = symmetrised(name, matrix)
    std = safe_sqrt(jnp.diag(matrix))
    require((std > 0)[:, None] | (matrix == 0), Fault.INDEFINITE, name)
    scale = jnp.where(std > 0, std, 1)
    return matrix / scale / scale[:, None], std
