"""The principal axes of a Gaussian, and the ellipses around its mean."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from gaussjax.core.calls.pytree import saved_as
from gaussjax.core.numerics.special import chi_squared_quantile
from gaussjax.distributions.covariance.factored import Factored


@saved_as("distributions.PrincipalAxes")
class PrincipalAxes(NamedTuple):
    """The eigenvalues of a covariance, largest first, and its eigenvectors, one a column."""

    variances: Array
    axes: Array


@saved_as("distributions.Ellipse")
class Ellipse(NamedTuple):
    """An ellipsoid, with its longest radius first and the direction of each in a column."""

    centre: Array
    radii: Array
    axes: Array


def principal_axes(cov: Factored) -> PrincipalAxes:
    deviations, axes = cov.axes()
    return PrincipalAxes(deviations**2 + cov.null_slope(), axes)


def ellipse(mean: Array, cov: Factored, mass: Array) -> Ellipse:
    """The squared Mahalanobis distance is chi-squared, with the rank as its degrees of freedom."""
    deviations, axes = cov.axes()
    reach = jnp.sqrt(chi_squared_quantile(mass, cov.has_full_rank().sum()))
    return Ellipse(mean, deviations * reach, axes)
