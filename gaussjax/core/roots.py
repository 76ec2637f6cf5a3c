"""Square roots of covariances: any ``R`` with ``R @ R.T`` the matrix, singular ones included.

The factor of a singular matrix is lower triangular too. Where a row depends on the rows above
it, its pivot and the whole of that column are exactly 0.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.derivatives import Push, with_rule
from gaussjax.core.devices import device_count
from gaussjax.core.entrywise import MAX_SIDE
from gaussjax.core.faults import Fault, require
from gaussjax.core.floats import eps, nonzero, safe_sqrt
from gaussjax.core.gram import differentiable_factor, gram_root, reflected
from gaussjax.core.lapack import cholesky, decompose, solve_lower
from gaussjax.core.linalg import diagonal, diagonal_matrix, symmetrised
from gaussjax.core.moments import scatter

# Above this many columns, the library's QR is much the faster.
_MAX_GRAM_SCHMIDT = 32
_MANY_ROWS = 2048


def triangularise(root: Array, *, singular: bool = False) -> Array:
    """The factor of ``root @ root.T``, which is never formed: that would halve the digits.

    With ``singular``, rows that depend on earlier ones are found and get a pivot of exactly 0.
    """
    rows, columns = root.shape
    tolerance = math.sqrt(4 * rows * eps(root)) if singular else 0
    if not rows:
        return root[:, :0]
    if singular or columns < rows or columns <= _MAX_GRAM_SCHMIDT:
        return _gram_schmidt(root, tolerance)
    return householder(root.T).T


def householder(tall: Array) -> Array:
    """The R of a QR factorisation, with a positive diagonal."""
    upper = qr(tall)[1]
    return upper * jnp.where(jnp.diag(upper) < 0, -1, 1)[:, None]


def add_scatter(factor: Array, rows: Array, weights: Array, centre: Any, *more: Array) -> Array:
    """The factor of ``L Lᵀ`` plus the scatter about ``centre`` and the squares of ``more``."""
    root = jnp.column_stack([jnp.tril(factor), *more])
    if len(rows) < _MANY_ROWS and device_count(rows) == 1:
        return triangularise(jnp.hstack([root, (rows - centre).T * safe_sqrt(weights)]))
    gram = root @ root.T + scatter(rows, weights, centre)
    found = gram_root(gram, lambda: reflected(rows, root.T, weights=weights, centre=centre))
    return differentiable_factor(found.upper, gram)


def qr(tall: Array) -> tuple[Array, Array]:
    """A QR factorisation. JAX's own rule for it multiplies in TF32 on a GPU."""

    def rule(push: Push, found: tuple[Array, Array], _: Array) -> tuple[Array, Array]:
        q, r = found
        moved = solve_lower(r.T, push(jnp.transpose)).T
        within = q.T @ moved
        stretch = jnp.triu(within) + jnp.tril(within, -1).T
        return moved - q @ stretch, stretch @ r

    return with_rule(rule, decompose(jnp.linalg.qr, tall), tall)


def _gram_schmidt(root: Array, tolerance: float) -> Array:
    floors = tolerance**2 * (root**2).sum(1)

    def step(rest: Array, i: Any) -> tuple[Array, Array]:
        # Left in, the rounding of a vague direction would swamp a sharp one. Its slope is real.
        rounding = jnp.abs(rest[i]) <= 4 * eps(root) * jnp.abs(root[i])
        row = rest[i] - jax.lax.stop_gradient(jnp.where(rounding, rest[i], 0))
        unit = row * _inverse_length(row @ row, floors[i])
        column = rest @ unit
        return rest - jnp.outer(column, unit), column

    if len(root) > MAX_SIDE:
        return jnp.tril(jax.lax.scan(step, root, jnp.arange(len(root)))[1].T)
    rest, columns = root, []
    for i in range(len(root)):
        rest, column = step(rest, i)
        columns.append(column)
    return jnp.tril(jnp.stack(columns, 1))


def _inverse_length(squared: Array, floor: Any) -> Array:
    """``1 / sqrt(squared)``, or 0, with a finite derivative, where that is not above ``floor``."""
    null = squared <= floor
    return jnp.where(null, 0, jax.lax.rsqrt(jnp.where(null, 1, squared)))


def rotate_into_identity(rows: Array) -> Array:
    """For rows ``[A | b]``, the ``[R | c]`` with R upper, ``RᵀR = I + AᵀA`` and ``Rᵀc = Aᵀb``.

    Givens rotations keep small rows accurate beside large ones, in whatever order they come.
    """
    upper = list(jnp.eye(rows.shape[1], dtype=rows.dtype)[:-1])
    for row in rows:
        for i, top in enumerate(upper):
            scale = jax.lax.rsqrt(top[i] ** 2 + row[i] ** 2)
            cos, sin = top[i] * scale, row[i] * scale
            upper[i], row = cos * top + sin * row, cos * row - sin * top
    return jnp.triu(jnp.stack(upper))


def rank_revealing_root(name: str, matrix: Array) -> Array:
    """A root of a user's positive semidefinite matrix, with no more rank than it has.

    This is a pivoted Cholesky factorisation of the correlations, so units do not matter.
    """
    correlation, std = _standardised(name, matrix)
    tolerance = 4 * len(matrix) * eps(matrix)

    def step(rest: Array, _: None) -> tuple[Array, Array]:
        i = jnp.argmax(jnp.diag(rest))
        column = rest[i] * _inverse_length(rest[i, i], tolerance)
        return rest - jnp.outer(column, column), column

    rest, columns = jax.lax.scan(step, correlation, length=len(matrix))
    require(jnp.abs(rest) <= 100 * tolerance, Fault.INDEFINITE, name)
    return std[:, None] * columns.T


def semidefinite_root(name: str, matrix: Array) -> Array:
    """A root of a user's positive semidefinite matrix, right to the rounding in its diagonal."""
    correlation, std = _standardised(name, matrix)
    jitter = jnp.where(std > 0, 2 * len(matrix) * eps(matrix), 1).astype(matrix.dtype)
    root = cholesky(correlation + diagonal_matrix(jitter))
    require(diagonal(root) > 0, Fault.INDEFINITE, name)
    return std[:, None] * root


def _standardised(name: str, matrix: Array) -> tuple[Array, Array]:
    """The correlations and the standard deviations. Constant coordinates have correlation 0."""
    matrix = symmetrised(name, matrix)
    std = safe_sqrt(diagonal(matrix))
    require((std > 0)[:, None] | (matrix == 0), Fault.INDEFINITE, name)
    scale = nonzero(std)
    return matrix / scale / scale[:, None], std
