"""Square roots of a Gram matrix: from the matrix where that keeps enough digits, else by QR."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.checks.rounding import eps
from gaussjax.core.numerics.floats import nonzero
from gaussjax.core.numerics.lapack import cholesky, decompose, solve_lower
from gaussjax.core.numerics.linalg import invert_lower
from gaussjax.core.transforms import tuning
from gaussjax.core.transforms.blocks import reduce_in_blocks
from gaussjax.core.transforms.control import rarely, when
from gaussjax.core.transforms.derivatives import derived_as, motion


class Root(NamedTuple):
    """An upper-triangular R, for which ``RᵀR`` is a Gram matrix. It carries no derivative."""

    upper: Array
    inverse: Array  # valid only if clear
    clear: Array  # whether the matrix is far from singular


def gram_root(gram: Array, accurately: Callable[[], Array]) -> Root:
    """The root of ``gram``. Forming that squared the condition number, so it may be doubtful.

    Only then is ``accurately`` run, which should call ``reflected`` on the rows behind it.
    """
    gram = jax.lax.stop_gradient(gram)
    norms = nonzero(jnp.sqrt(jnp.diag(gram)))
    factor = cholesky(gram / norms / norms[:, None])
    inverse = invert_lower(factor)
    clear = _is_small(inverse, eps(gram) ** -0.4)
    return Root(rarely(~clear, accurately, factor.T * norms), inverse.T / norms[:, None], clear)


def _is_small(inverse: Array, bound: float) -> Array:
    """Whether the norm of ``inverseᵀ inverse`` is below ``bound``. It is, if its trace is."""

    def by_product() -> Array:
        return jnp.linalg.norm(inverse.T @ inverse) < bound

    if len(inverse) < tuning.NORM_BY_PRODUCT:
        return by_product()
    return when(~(plainly := (inverse**2).sum() < bound), by_product, plainly)


def reflected(rows: Array, *more: Array, weights: Array | None = None, centre: Any = 0) -> Array:
    """The root of the scatter of ``rows`` and then of ``more``, by Householder reflections."""
    weights = jnp.ones(len(rows), rows.dtype) if weights is None else weights
    rows, weights, centre = jax.lax.stop_gradient((rows, weights, centre))
    return _reflected(lambda rows: rows - centre, rows, weights, rows.shape[1], more)


def reflected_columns(wide: Array, *more: Array) -> Array:
    """The same for ``wide.T``, which is never formed."""
    wide, columns = jax.lax.stop_gradient(wide), jnp.arange(wide.shape[1])
    return _reflected(
        lambda index: wide[:, index].T, columns, jnp.ones_like(wide[0]), len(wide), more
    )


def _reflected(
    block: Callable[[Array], Array], rows: Array, weights: Array, width: int, more: Any
) -> Array:
    def merge(*parts: Array) -> Array:
        return decompose(jnp.linalg.qr, jnp.vstack(parts), mode="r")

    def weighted(rows: Array, weights: Array) -> Array:
        part = jnp.sqrt(weights)[:, None] * block(rows)
        # Flat, or XLA would copy all the rows into the order that LAPACK wants of each block.
        return jax.lax.optimization_barrier(part.ravel()).reshape(part.shape)

    upper = reduce_in_blocks(
        merge, weighted, jnp.zeros((width, width), weights.dtype), rows, weights, width
    )
    return merge(upper, *jax.lax.stop_gradient(more)) if more else upper


class Directions(NamedTuple):
    """The singular values and right vectors of a root, and the rounding in each value."""

    values: Array
    vectors: Array  # as columns
    rounding: Array


def directions(upper: Array, rows: int | Array, offsets: Any = 0) -> Directions:
    """Decompose the root of so many rows. ``offsets`` is what centring took from each column."""
    norms = jnp.linalg.norm(upper, axis=0)
    # With the long columns first, the short ones keep their digits.
    order = jnp.argsort(-norms)
    _, values, turned = decompose(jnp.linalg.svd, upper[:, order], full_matrices=False)
    vectors = turned.T[jnp.argsort(order)]
    reach = (
        jnp.clip(jnp.sqrt(rows) / 4, 4, 24).astype(norms.dtype) * norms + offsets / 2
    ) @ jnp.abs(vectors)
    return Directions(values, vectors, eps(upper) * reach)


# A direction up to this many times the arithmetic's rounding, or the data's, is in doubt. The first
# is an estimate. The second is a bound, and at the margin rounding is 2% of a direction's variance.
ARITHMETIC_MARGIN, DATA_MARGIN = 16, 4


def rounding_along(vectors: Array, blur: Array) -> tuple[Array, Array]:
    """The most that errors of length ``blur`` in the columns add up to, and their usual sum."""
    usual = jnp.sqrt(blur**2 @ vectors**2)
    return jnp.minimum(blur @ jnp.abs(vectors), 2 * usual), usual


class Whitening(NamedTuple):
    """A matrix W for which ``W Wᵀ`` is the inverse of a Gram matrix, or a pseudoinverse."""

    matrix: Array
    span: Array  # orthonormal columns, or 0, that span the scaled rows
    doubtful: Array  # a column that rounding may or may not have made dependent, or -1
    slack: Array  # the sum, over the null vectors, of each one's sizes times its rounding


def may_be_rounding(root: Root, blur: Array) -> Array:
    """Whether some direction may be within the margin of errors of length ``blur``."""
    return ~root.clear | (DATA_MARGIN * blur @ jnp.linalg.norm(root.inverse, axis=1) > 1)


def whitening(
    root: Root, gram: Array, scale: Array, rows: int | Array, offsets: Any = 0, blur: Any = 0
) -> Whitening:
    """Invert a root. Rank, and the pseudoinverse, are those of the columns divided by ``scale``.

    ``blur`` is the length of the rounding that each column had before any arithmetic.
    """
    zeros = jnp.zeros(len(gram), gram.dtype)
    scale, offsets, blur = jax.lax.stop_gradient((scale, offsets + zeros, blur + zeros))

    def truncated() -> Whitening:
        # A column that varies only by rounding would otherwise lend that noise to all the others.
        varies = jnp.linalg.norm(root.upper, axis=0) > 4 * eps(gram) * offsets
        unit = jnp.where(varies, 1 / scale, 0)
        values, vectors, rounding = directions(root.upper * unit, rows, offsets * unit)
        most, usual = rounding_along(vectors, blur * unit)
        floor = jnp.maximum(rounding, 4 * eps(gram) * values[0])
        live = values > floor + most
        doubtful = live & (values < ARITHMETIC_MARGIN * rounding + DATA_MARGIN * usual)
        culprit = jnp.argmax(jnp.abs(vectors[:, jnp.argmax(doubtful)])).astype(jnp.int32)
        matrix = unit[:, None] * vectors * jnp.where(live, 1 / values, 0)
        slack = jnp.abs(vectors) @ jnp.where(live, 0, 4 * floor + most)
        span = jnp.where(live, vectors, 0)
        return Whitening(matrix, span, jnp.where(doubtful.any(), culprit, -1), slack)

    whole = Whitening(root.inverse, jnp.eye(len(gram), dtype=gram.dtype), jnp.int32(-1), zeros)
    doubt = may_be_rounding(root, blur + ARITHMETIC_MARGIN * eps(gram) * offsets)
    found = rarely(doubt, truncated, whole) if len(gram) else whole
    return found._replace(matrix=derived_as(_rewhitened, found.matrix, gram))


def damped_factor(gram: Array) -> Array:
    """The factor of ``gram`` with its rounding drowned, for corrections to a solution.

    They mend its long directions and leave the short ones, so the damping is in no answer.
    """
    damping = 512 * eps(gram) * nonzero(jnp.trace(gram))
    return cholesky(gram + damping * jnp.eye(len(gram), dtype=gram.dtype))


def stretch(matrix: Array, gram: Array) -> Array:
    """The identity, as the factor of ``Wᵀ gram W`` for a whitening W, with its derivatives."""
    return cholesky(jnp.eye(len(gram), dtype=gram.dtype) + matrix.T @ motion(gram) @ matrix)


def _rewhitened(matrix: Array, gram: Array) -> Array:
    return solve_lower(stretch(matrix, gram), matrix.T).T


def differentiable_factor(upper: Array, gram: Array) -> Array:
    """The factor of a positive definite ``gram``, from an accurate root of it."""

    def refactored(factor: Array, gram: Array) -> Array:
        return factor @ stretch(invert_lower(factor).T, gram)

    return derived_as(refactored, upper.T * jnp.sign(jnp.diag(upper)), gram)
