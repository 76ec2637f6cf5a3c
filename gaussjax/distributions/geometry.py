"""The principal axes of a Gaussian, and the ellipses around its mean."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from gaussjax.core.derivatives import Push, with_rule
from gaussjax.core.floats import eps, nonzero
from gaussjax.core.lapack import decompose
from gaussjax.core.linalg import diagonal, largest_positive
from gaussjax.core.special import chi_squared_quantile
from gaussjax.distributions import factors
from gaussjax.distributions.undefined import nan_unless_zero


class PrincipalAxes(NamedTuple):
    """The eigenvalues of a covariance, largest first, and its eigenvectors, one a column."""

    variances: Array
    axes: Array


class Ellipse(NamedTuple):
    """An ellipsoid, with its longest radius first and the direction of each in a column."""

    centre: Array
    radii: Array
    axes: Array


def _decompose(factor: Array) -> tuple[Array, Array]:
    """Deviations along the axes, and the axes. Each axis's largest entry is positive."""
    if factor.ndim == 1:
        order = jnp.argsort(-factor)
        return factor[order], jnp.eye(len(factor), dtype=factor.dtype)[:, order]
    # The factor's singular values keep the small variances that its square would round away.
    axes, deviations, turned = decompose(jnp.linalg.svd, factor := jnp.tril(factor))
    axes, deviations, _ = with_rule(_svd_rule, (axes, deviations, turned.T), factor)
    return deviations, largest_positive(axes)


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


def principal_axes(factor: Array) -> PrincipalAxes:
    deviations, axes = _decompose(factor)
    return PrincipalAxes(deviations**2 + factors.null_slope(factor), axes)


def ellipse(mean: Array, factor: Array, rank: Array, mass: Array) -> Ellipse:
    deviations, axes = _decompose(factor)
    return Ellipse(mean, deviations * jnp.sqrt(chi_squared_quantile(mass, rank)), axes)
