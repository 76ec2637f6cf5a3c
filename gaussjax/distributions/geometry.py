"""The principal axes of a Gaussian, and the ellipses around its mean."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from gaussjax.core.linalg import largest_positive
from gaussjax.core.special import chi_squared_quantile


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
    axes, deviations, _ = jnp.linalg.svd(factor, full_matrices=False)
    return deviations, largest_positive(axes)


def principal_axes(factor: Array) -> PrincipalAxes:
    deviations, axes = _decompose(factor)
    return PrincipalAxes(deviations**2, axes)


def ellipse(mean: Array, factor: Array, rank: Array, mass: Array) -> Ellipse:
    deviations, axes = _decompose(factor)
    return Ellipse(mean, deviations * jnp.sqrt(chi_squared_quantile(mass, rank)), axes)
