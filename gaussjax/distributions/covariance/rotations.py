"""Parts of a singular value decomposition, with derivatives that survive equal values."""

import jax.numpy as jnp
from jax import Array

from gaussjax.core.checks.rounding import eps
from gaussjax.core.numerics.floats import nonzero
from gaussjax.core.numerics.lapack import decompose
from gaussjax.core.numerics.linalg import diagonal, largest_positive
from gaussjax.core.transforms.derivatives import Push, with_rule
from gaussjax.core.transforms.undefined import nan_unless_zero


def left_singular(matrix: Array) -> tuple[Array, Array]:
    """The singular values, and the left vectors. Each vector's largest entry is positive."""
    left, values, turned = decompose(jnp.linalg.svd, matrix)
    left, values, _ = with_rule(_svd_rule, (left, values, turned.T), matrix)
    return values, largest_positive(left)


def _svd_rule(
    push: Push, found: tuple[Array, Array, Array], _: Array
) -> tuple[Array, Array, Array]:
    """Among equal values any axes will do, so a change that parts them has no derivative."""
    left, values, right = found
    change, sums = left.T @ push(lambda factor: factor) @ right, values + values[:, None]
    gaps, rounding = values - values[:, None], 8 * eps(values) * values[0]
    apart = jnp.abs(gaps) > rounding
    tied = ~apart & ~jnp.eye(len(values), dtype=bool)
    shear, spin = (change + change.T) / 2, (change - change.T) / 2 / nonzero(sums)
    turn = jnp.where(apart, shear / jnp.where(apart, gaps, 1), 0)
    turn += nan_unless_zero(jnp.where(tied, shear, 0))
    return left @ (turn + spin), diagonal(change), right @ (turn - spin)


def nearest_rotation(matrix: Array) -> Array:
    """Unlike the singular vectors, their product has a derivative at repeated singular values.

    The distance is stationary in the rotation, so this rule is all that its Hessian needs.
    """

    def rule(push: Push, rotation: Array, _: Array, svd: tuple[Array, Array, Array]) -> Array:
        left, values, right = svd
        turned, sums = push(lambda matrix, _: left.T @ matrix @ right.T), values[:, None] + values
        spin = (turned - turned.T) / jnp.where(sums > 0, sums, jnp.inf)
        return rotation @ (right.T @ spin @ right)

    svd = decompose(jnp.linalg.svd, matrix)
    return with_rule(rule, svd.U @ svd.Vh, matrix, svd)
