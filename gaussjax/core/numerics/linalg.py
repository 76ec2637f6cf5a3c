"""Linear algebra. A factor is a lower-triangular ``L``, with ``L @ L.T`` the matrix."""

import functools
import math

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.checks.faults import InputFault, require
from gaussjax.core.checks.rounding import eps
from gaussjax.core.numerics.lapack import cholesky, decompose, solve_lower
from gaussjax.core.transforms import tuning
from gaussjax.core.transforms.blocks import strips
from gaussjax.core.transforms.control import when
from gaussjax.core.transforms.derivatives import Push, with_rule
from gaussjax.core.transforms.devices import on_a_mesh
from gaussjax.core.transforms.tuning import is_tiny


def diagonal(matrix: Array) -> Array:
    """As ``jnp.diag``, but a plain slice, which can be written out entrywise."""
    return jax.lax.slice(matrix.ravel(), (0,), (matrix.size,), (len(matrix) + 1,))


def diagonal_matrix(vector: Array) -> Array:
    """The inverse of ``diagonal``."""
    return jnp.where(jnp.eye(len(vector), dtype=bool), vector, 0)


def take(array: Array, index: Array) -> Array:
    """``array[index]``. From a tiny array it selects, which can be written out entrywise."""
    if not is_tiny(len(array)):
        return array[index]
    index, rows = index.reshape(-1, *[1] * (array.ndim - 1)), jnp.unstack(array)
    taken = jnp.broadcast_to(rows[0], (len(index), *array.shape[1:]))
    for k, row in enumerate(rows[1:], 1):
        taken = jnp.where(index == k, row, taken)
    return taken


def times(a: Array, b: Array) -> Array:
    """``a @ b``, for a large matrix and what may be one vector.

    A CPU's products always have full precision, but if that is asked for, XLA does not vectorise
    this one, and takes ten times as long.
    """
    usual, exact = (functools.partial(jnp.matmul, precision=p) for p in ("default", "highest"))
    return jax.lax.platform_dependent(a, b, cpu=usual, default=exact)


def is_definite(matrix: Array, factor: Array, estimated: bool = False) -> Array:
    """Whether every eigenvalue of the correlations is more than rounding.

    The factor's pivots do not settle it: rounding can leave a singular matrix with fair ones.
    A matrix ``estimated`` from rows has its own rounding, so the bar is set where that is 2% or so.
    """
    matrix, factor = jax.lax.stop_gradient((matrix, factor))
    least = (32 if estimated else 4) * math.sqrt(len(matrix)) * eps(matrix)
    margin = least * jnp.eye(len(matrix), dtype=matrix.dtype)

    def survives_lowering() -> Array:
        return cholesky(matrix * (1 - margin))[-1, -1] > 0

    factored = factor[-1, -1] > 0
    if is_tiny(len(matrix)):
        return factored & survives_lowering()
    clear = (_growth(factor, jnp.sqrt(diagonal(matrix))) < eps(matrix) ** (-1 / 6)).all()
    return when(factored & ~clear, survives_lowering, clear)


def _growth(factor: Array, std: Array) -> Array:
    """The sizes of ``inv(L) (±std)``, with each sign chosen to make them large (LINPACK)."""

    def substitute(sums: Array, part: tuple[Array, Array]) -> tuple[Array, Array]:
        k, column = part
        entry = -(sums[k] + jnp.copysign(std[k], sums[k])) / column[k]
        return sums + entry * column, jnp.abs(entry)

    return jax.lax.scan(substitute, 0 * std, (jnp.arange(len(std)), factor.T))[1]


def checked_cholesky(name: str, matrix: Array) -> Array:
    """The factor of a user's matrix, which must be symmetric and positive definite."""
    matrix = symmetrised(name, matrix)
    factor = cholesky(matrix)
    require(is_definite(matrix, factor), InputFault.NOT_POSITIVE_DEFINITE, name)
    return factor


def symmetrised(name: str, matrix: Array) -> Array:
    """The mean of a matrix and its transpose, which may differ only by rounding."""
    scale = jnp.sqrt(eps(matrix) ** (1 / 2) * jnp.abs(diagonal(matrix)))
    close = jnp.abs(matrix - matrix.T) <= jnp.outer(scale, scale)
    require(close | ~jnp.tri(len(matrix), k=-1, dtype=bool), InputFault.ASYMMETRIC, name)
    return (matrix + matrix.T) / 2


def jittered_cholesky(matrix: Array, variances: Array, try_without: bool) -> Array:
    """The factor of a matrix that is singular to rounding. NaN if it is plainly indefinite.

    The jitter starts at the rounding in ``variances``, and grows only as far as it must.
    """
    variances = jnp.maximum(variances, jnp.finfo(matrix.dtype).tiny / eps(matrix))
    fixed, scale = jax.lax.stop_gradient((matrix, variances))

    def fails(level: Array) -> Array:
        pivots = diagonal(cholesky(fixed + jnp.diag(level * scale)))
        return ~(pivots**2 > level * scale / 2).all() & (level < 3 * math.sqrt(eps(matrix)))

    least = jnp.asarray(4 * math.sqrt(len(matrix)) * eps(matrix), matrix.dtype)
    first = 0 * least if try_without else least
    level = jax.lax.while_loop(fails, lambda level: jnp.maximum(4 * level, least), first)
    return cholesky(matrix + jnp.diag(level * variances))


def leading_eigenvectors(matrix: Array, count: int) -> tuple[Array, Array]:
    """The largest eigenvalues of a symmetric matrix, and their vectors as columns.

    The vectors' largest entries are positive. Ties among the other values harm no derivative.
    """

    def rule(push: Push, found: tuple[Array, Array], _: Array) -> tuple[Array, Array]:
        values, vectors = found
        mixed = vectors.T @ push(lambda matrix: matrix + matrix.T) @ vectors / 2
        gaps = values - values[:, None]
        apart = jnp.abs(gaps) > 8 * eps(values) * jnp.abs(values).max()
        return jnp.diagonal(mixed), vectors @ (apart * mixed / jnp.where(apart, gaps, 1))

    values, vectors = (part[..., ::-1] for part in decompose(jnp.linalg.eigh, matrix))
    values, vectors = with_rule(rule, (values, largest_positive(vectors)), matrix)
    return values[:count], vectors[:, :count]


def largest_positive(vectors: Array) -> Array:
    """Each column, with the sign that makes its largest entry positive."""
    return vectors * jnp.sign(jnp.take_along_axis(vectors, jnp.abs(vectors).argmax(0)[None], 0))


def half_log_det(pivots: Array) -> Array:
    """``log det(L Lᵀ) / 2``, from the diagonal of L."""
    # Logarithms are slow, and a product of two deviations is as much in range as a variance.
    half = len(pivots) // 2
    odd = jnp.log(pivots[-1]) if len(pivots) % 2 else jnp.zeros((), pivots.dtype)
    return odd + jnp.log(pivots[:half] * pivots[half : 2 * half]).sum() if half else odd


def solve_factored(factor: Array, right: Array) -> Array:
    """``inv(L @ L.T) @ right``."""
    return solve_lower(factor, solve_lower(factor, right), transpose=True)


def whiten_rows(factor: Array, rows: Array) -> Array:
    """``rows @ inv(L.T)``, by substitution. ``rows`` may have any leading axes."""
    # As columns, row-major rows are already in the order that LAPACK wants.
    flat = rows.reshape(math.prod(rows.shape[:-1]), len(factor))
    return solve_lower(factor, flat.T).T.reshape(rows.shape)


def whiten_queries(factor: Array, rows: Array) -> Array:
    """As ``whiten_rows``, for rows that may be sharded, which a library's solve would gather."""
    if not on_a_mesh(rows):
        return whiten_rows(factor, rows)
    inverse = invert_lower(factor).T
    rough = rows @ inverse
    return rough + (rows - rough @ jnp.tril(factor).T) @ inverse  # as accurate as substitution


def invert_lower(factor: Array) -> Array:
    """``inv(L)``. Each strip of its columns starts at the diagonal."""
    d = len(factor)
    if not tuning.inverts_in_strips(d):
        return solve_lower(factor, jnp.eye(d, dtype=factor.dtype))

    def strip(i: int, j: int) -> Array:
        solved = solve_lower(factor[i:, i:], jnp.eye(d - i, j - i, dtype=factor.dtype))
        return jnp.pad(solved, ((i, 0), (0, 0)))

    return jnp.hstack([strip(i, j) for i, j in strips(d, tuning.STRIP)])
