"""Square roots of covariances: any ``R`` with ``R @ R.T`` the matrix, singular ones included.

The factor of a singular matrix is lower triangular too. Where a row depends on the rows above
it, its pivot and the whole of that column are exactly 0.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.checks.faults import InputFault, require
from gaussjax.core.checks.rounding import eps
from gaussjax.core.numerics.floats import nonzero, safe_sqrt
from gaussjax.core.numerics.gram import differentiable_factor, gram_root, reflected
from gaussjax.core.numerics.lapack import cholesky, decompose, solve_lower
from gaussjax.core.numerics.linalg import diagonal, diagonal_matrix, is_definite, symmetrised
from gaussjax.core.numerics.moments import scatter
from gaussjax.core.transforms import tuning
from gaussjax.core.transforms.control import when
from gaussjax.core.transforms.derivatives import Push, with_rule
from gaussjax.core.transforms.devices import device_count
from gaussjax.core.transforms.tuning import is_tiny


def triangularise(root: Array, *, singular: bool = False) -> Array:
    """The factor of ``root @ root.T``, which is never formed: that would halve the digits.

    With ``singular``, rows that depend on earlier ones are found and get a pivot of exactly 0.
    """
    rows, columns = root.shape
    if not rows:
        return root[:, :0]
    if singular or columns < rows or columns <= tuning.GRAM_SCHMIDT_COLUMNS:
        return jnp.tril(gram_schmidt(root, singular=singular).loadings)
    fixed = jax.lax.stop_gradient(root)

    def by_projections() -> tuple[Array, Array]:
        found = gram_schmidt(fixed)
        return found.units.T, jnp.tril(found.loadings).T

    # Reflections spread the rounding of a vague direction over the sharp ones.
    q, r = decompose(jnp.linalg.qr, fixed.T)
    sharp = diagonal(r) ** 2 <= eps(root) ** (2 / 3) * (fixed**2).sum(1)
    signs = jnp.where(diagonal(r) < 0, -1, 1)
    found = when(sharp.any(), by_projections, (q * signs, r * signs[:, None]))
    return with_rule(_qr_rule, found, root.T)[1].T


def householder(tall: Array) -> Array:
    """The R of a QR factorisation, with a positive diagonal."""
    upper = qr(tall)[1]
    return upper * jnp.where(jnp.diag(upper) < 0, -1, 1)[:, None]


def add_scatter(factor: Array, rows: Array, weights: Array, centre: Any, *more: Array) -> Array:
    """The factor of ``L Lᵀ`` plus the scatter about ``centre`` and the squares of ``more``."""
    root = jnp.column_stack([jnp.tril(factor), *more])
    if len(rows) < tuning.MANY_ROWS and device_count(rows) == 1:
        return triangularise(jnp.hstack([root, (rows - centre).T * safe_sqrt(weights)]))
    gram = root @ root.T + scatter(rows, weights, centre)
    found = gram_root(gram, lambda: reflected(rows, root.T, weights=weights, centre=centre))
    return differentiable_factor(found.upper, gram)


def qr(tall: Array) -> tuple[Array, Array]:
    """A QR factorisation. JAX's own rule for it multiplies in TF32 on a GPU."""
    return with_rule(_qr_rule, decompose(jnp.linalg.qr, tall), tall)


def _qr_rule(push: Push, found: tuple[Array, Array], _: Array) -> tuple[Array, Array]:
    q, r = found
    null = diagonal(r) == 0
    moved = solve_lower(r.T + diagonal_matrix(null.astype(r.dtype)), push(jnp.transpose)).T
    within = q.T @ moved
    stretch = jnp.triu(within) + jnp.tril(within, -1).T
    return ~null * (moved - q @ stretch), stretch @ r + null * jnp.triu(within)


class Projection(NamedTuple):
    """A root as ``loadings @ units + rest``. The rows of ``units`` are orthonormal, or 0."""

    loadings: Array
    units: Array
    rest: Array


def gram_schmidt(root: Array, chosen: Array | None = None, *, singular: bool = False) -> Projection:
    """Project each row in turn, or each ``chosen`` one, out of all the rows."""
    floors = (
        4 * len(root) * eps(root) * (root**2).sum(1) if singular else jnp.zeros_like(root[:, 0])
    )
    floors = floors if chosen is None else jnp.where(chosen, floors, jnp.inf)

    def step(rest: Array, i: Any) -> tuple[Array, tuple[Array, Array]]:
        # Left in, the rounding of a vague direction would swamp a sharp one.
        row = flushed(rest[i], 4 * eps(root) * jnp.abs(root[i]))
        unit = row * _inverse_length(row @ row, floors[i])
        column = rest @ unit
        return rest - jnp.outer(column, unit), (column, unit)

    rest, (columns, units) = in_turn(step, root, len(root), unrolled=is_tiny(len(root)))
    return Projection(columns.T, units, flushed(rest, 4 * eps(root) * jnp.abs(root)))


def flushed(values: Array, rounding: Array) -> Array:
    """``values``, with 0 for those that are below their ``rounding``. Slopes are kept."""
    return values - jnp.where(jnp.abs(values) < rounding, jax.lax.stop_gradient(values), 0)


def in_turn(step: Callable[[Any, Any], Any], state: Any, count: int, unrolled: bool) -> Any:
    """A scan over ``range(count)``. If it is ``unrolled``, it can be written out entrywise."""
    if not unrolled:
        return jax.lax.scan(step, state, jnp.arange(count))
    outputs = []
    for i in range(count):
        state, output = step(state, i)
        outputs.append(output)
    return state, jax.tree.map(lambda *parts: jnp.stack(parts), *outputs)


def _inverse_length(squared: Array, floor: Any) -> Array:
    """``1 / sqrt(squared)``, or 0, with a finite derivative, where that is not above ``floor``."""
    null = squared <= floor
    return jnp.where(null, 0, jax.lax.rsqrt(jnp.where(null, 1, squared)))


class Decorrelation(NamedTuple):
    """A covariance as ``mixing @ diag(variances) @ mixing.T``.

    Variance i is that of coordinate i given those that were taken before it. Those of 0 come last,
    and have no derivative: see ``unexplained``.
    """

    mixing: Array
    unmixing: Array  # its inverse
    variances: Array
    semidefinite: Array  # whether there is such a factorisation

    @property
    def root(self) -> Array:
        return self.mixing * safe_sqrt(self.variances)

    def unexplained(self, matrix: Array) -> Array:
        """The covariance of the unmixed coordinates that have no variance: 0, but it may move."""
        null = self.variances == 0
        return jnp.where(null[:, None] & null, self.unmixing @ matrix @ self.unmixing.T, 0)


def decorrelate(matrix: Array, units: Array | None = None) -> Decorrelation:
    """LDLᵀ with diagonal pivoting, of a symmetric matrix, with no more rank than it has.

    The pivot is the largest variance left, as a multiple of ``units``: by default, of its own.
    """
    # A loop's own derivative would keep d matrices. Written out, it is cheaper than the rule.
    tiny = is_tiny(d := len(matrix))
    fixed = matrix if tiny else jax.lax.stop_gradient(matrix)
    units = diagonal(fixed) if units is None else units
    identity, tolerance = jnp.eye(d, dtype=matrix.dtype), 4 * math.sqrt(d) * eps(matrix)

    def step(state: Any, _: object) -> tuple[Any, None]:
        rest, mixing, unmixing, rounding, waiting, later = state
        left = diagonal(rest)
        pivot = _first_largest(left / units, waiting & (left > rounding))

        def picked(array: Array) -> Array:
            return jnp.where(pivot, array.T, 0).sum(-1)

        row, waiting = picked(rest), waiting & ~pivot
        if d > 2:  # Only then is a covariance what an earlier step left.
            row = flushed(row, jnp.sqrt(rounding) * jnp.sqrt(picked(rounding)))
        slopes = jnp.where(waiting, row / nonzero(picked(left)), 0)
        unmixed = unmixing - jnp.outer(slopes, picked(unmixing))
        return (
            rest - jnp.outer(slopes, row),
            jnp.where(waiting[:, None] & pivot, slopes[:, None], mixing),
            flushed(unmixed, tolerance * jnp.abs(unmixing)) if d > 2 else unmixed,
            rounding + slopes * (slopes * picked(rounding)),
            waiting,
            later | (waiting[:, None] & pivot),
        ), None

    rounding = tolerance * jnp.abs(diagonal(fixed))
    start = fixed, identity, identity, rounding, jnp.ones(d, bool), jnp.zeros((d, d), bool)
    state, _ = in_turn(step, start, d - 1, tiny) if d > 1 else (start, None)
    rest, mixing, unmixing, rounding, waiting, later = state
    null = waiting & ~(diagonal(rest) > rounding)  # The last pivot has nothing to eliminate.
    slack = jnp.sqrt(100 * rounding)
    semidefinite = (~(null[:, None] & null) | (jnp.abs(rest) <= jnp.outer(slack, slack))).all()
    found = mixing, unmixing, jnp.where(null, 0, diagonal(rest))
    found = found if tiny else with_rule(_ldl_rule, found, matrix, later)
    return Decorrelation(*found, semidefinite)


def _first_largest(scores: Array, eligible: Array) -> Array:
    """A mask of the first eligible entry with the largest score, if there is one."""
    largest = eligible & (scores == jnp.where(eligible, scores, 0).max())
    return largest & ~(jnp.tri(len(scores), k=-1, dtype=bool) & largest).any(1)


def _ldl_rule(push: Push, found: Any, _: Array, later: Array) -> tuple[Array, Array, Array]:
    mixing, unmixing, variances = found
    change = unmixing @ push(lambda matrix, _: matrix) @ unmixing.T
    shear = jnp.where(later, change / nonzero(variances), 0)
    return mixing @ shear, -shear @ unmixing, jnp.where(variances > 0, diagonal(change), 0)


def rank_revealing_root(name: str, matrix: Array) -> Array:
    """A root of a user's positive semidefinite matrix, with no more rank than it has."""
    found = decorrelate(symmetrised(name, matrix))
    require(found.semidefinite, InputFault.INDEFINITE, name)
    return found.root


def semidefinite_root(matrix: Array, pivoted: bool) -> tuple[Array, Array, Array]:
    """A root of a symmetric matrix, the coordinates whose slopes it misses, and whether it is one.

    Pivoting would slow a tiny filter. So if the variances of a tiny matrix that are not 0 make a
    singular block, or nearly so, each is raised by 2d epsilons, which is within its rounding.
    With ``pivoted``, it keeps its rank.
    """
    d, variances = len(matrix), diagonal(matrix)
    silent = variances == 0
    apart = silent[:, None] | silent
    filled, valid = (
        jnp.where(apart, jnp.eye(d, dtype=matrix.dtype), matrix),
        (~apart | (matrix == 0)).all(),
    )

    def by_pivoting() -> tuple[Array, Array, Array]:
        found = decorrelate(matrix)
        return found.root, found.variances == 0, found.semidefinite

    if pivoted:
        return by_pivoting()
    if not is_tiny(d):
        factor, definite = cholesky_if_definite(filled)
        return when(~definite, by_pivoting, (jnp.where(silent, 0, factor), silent, valid))
    rounding = 2 * d * eps(matrix) * jax.lax.stop_gradient(variances)
    clear = (diagonal(cholesky(filled)) ** 2 > 64 * rounding).all()
    root = cholesky(
        jnp.where(clear, filled, jax.lax.stop_gradient(filled + diagonal_matrix(rounding)))
    )
    return jnp.where(silent, 0, jnp.tril(root)), silent | ~clear, valid & (diagonal(root) > 0).all()


def cholesky_if_definite(matrix: Array) -> tuple[Array, Array]:
    """The factor of a symmetric matrix, or else the identity, and whether it is definite."""
    factor = cholesky(jax.lax.stop_gradient(matrix))
    definite = is_definite(matrix, factor)
    factor = jnp.where(definite, factor, jnp.eye(len(matrix), dtype=matrix.dtype))
    return differentiable_factor(factor.T, matrix), definite
