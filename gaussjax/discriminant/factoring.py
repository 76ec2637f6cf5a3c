"""Factors of the classes' covariances, with faults that name the class or the column.

A column has no say if it is constant, or if the columns before it determine it over all the rows.
One that they determine only within classes gives the labels away, and that is a fault.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.checks.faults import require
from gaussjax.core.checks.rounding import given_eps
from gaussjax.core.transforms.control import rarely
from gaussjax.core.transforms.derivatives import Push, with_rule
from gaussjax.discriminant.classes import Classes
from gaussjax.discriminant.columns import Columns
from gaussjax.discriminant.faults import ClassifierFault
from gaussjax.distributions.covariance import given
from gaussjax.estimation.dependence import Elimination, Rounding, restricted


class Estimate(NamedTuple):
    """A stack of covariances: matrices or vectors, one for each class or else one for all."""

    covs: Array
    roots: Callable[[], Array] | None = None  # for matrices, R with RᵀR each, from the rows
    shrinkage: Array | float | None = (
        None  # if this is 0, they are mixtures of the classes' scatters
    )


def require_spread(variances: Array, live: Array) -> None:
    varies = (variances > 0) | ~live
    require(varies, ClassifierFault.SEPARATING_COLUMN, jnp.argmin(varies))


def pooled_factor(classes: Classes, estimate: Estimate, columns: Columns) -> tuple[Array, Columns]:
    """The factor of the one covariance."""
    require_spread(given.variances_in(estimate.covs[0]), columns.live)
    (factor,), (singular,), columns = _factor(classes, estimate, columns, jnp.ones((1, 1)))
    enough = classes.sizes.sum() - classes.present.sum() >= columns.live.sum()
    require(~singular.any() | enough, ClassifierFault.FEW_POOLED_ROWS)
    require(~singular, ClassifierFault.DEPENDENT_POOLED, jnp.argmax(singular))
    return factor, columns


def class_factors(classes: Classes, estimate: Estimate, columns: Columns) -> tuple[Array, Columns]:
    """A factor for each class. One without rows gets the identity."""
    variances = jax.vmap(given.variances_in)(estimate.covs)
    require_spread(jnp.where(classes.present[:, None], variances, 0).max(0), columns.live)
    stack, singular, columns = _factor(classes, estimate, columns, jnp.diag(classes.present))
    culprit = jnp.argmax(singular.any(1))
    needed = columns.live.sum() + 1 if stack.ndim == 3 else 2
    require(
        ~singular.any() | (classes.sizes[culprit] >= needed), ClassifierFault.SMALL_CLASS, culprit
    )
    require(
        ~singular[culprit] | (variances[culprit] > 0), ClassifierFault.CONSTANT_IN_CLASS, culprit
    )
    require(~singular, ClassifierFault.SINGULAR_CLASS, culprit)
    return stack, columns


def _factor(
    classes: Classes, estimate: Estimate, columns: Columns, members: Array
) -> tuple[Array, Array, Columns]:
    """The factors, the live columns in which each is singular, and the columns that stay live.

    ``members`` says which classes each covariance is for.
    """
    counts = jax.lax.stop_gradient(members * classes.counts)
    used = (counts.sum(1) > 0)[:, None]
    covs = jax.vmap(restricted)(estimate.covs, columns.live & used)
    if estimate.roots is None:
        return jnp.sqrt(covs), ~(covs > 0), columns
    shares = counts / jnp.where(used, counts.sum(1, keepdims=True), 1)
    means, variances = jax.lax.stop_gradient((classes.means, jnp.diagonal(covs, 0, 1, 2)))
    sizes = columns.live * jnp.hypot(shares @ jnp.abs(means), jnp.sqrt(variances))
    spacing = given_eps("x")
    each, clear = jax.vmap(functools.partial(Elimination.of_clear, given_eps=spacing))(covs, sizes)
    plain = estimate.shrinkage is not None and estimate.shrinkage == 0

    def from_rows() -> tuple[Elimination, Elimination]:
        roots = jax.lax.stop_gradient(estimate.roots()) * columns.live  # type: ignore[misc]
        relative, limit = Rounding.of(classes.x, classes.weights, spacing)
        noises, scale = plain * relative * sizes, jnp.sqrt(counts.sum(1) / counts.sum())
        offsets = jnp.sqrt(counts.sum(0) / counts.sum())[:, None] * (means - classes.centre)
        total = jnp.vstack([*(scale[:, None, None] * roots), columns.live * offsets])
        overall = Elimination.of(total, jnp.linalg.norm(scale[:, None] * noises, axis=0), limit)
        roots *= used[..., None] & ~(plain & overall.dependent)
        return jax.vmap(Elimination.of, (0, 0, None))(roots, noises, limit), overall

    none = jax.tree.map(lambda part: part[0], each)
    each, overall = rarely(~clear.all(), from_rows, (each, none))
    redundant = plain & columns.live & overall.dependent
    live = columns.live & ~redundant
    left_out = each.dependent | ~(live & used)
    each = each._replace(dependent=left_out, slopes=0 * covs + redundant * overall.slopes)
    moving = jax.vmap(Elimination.moving_with)(each, estimate.covs)
    slack = jnp.where(redundant, overall.slack, columns.slack)
    slopes = redundant * moving.slopes[jnp.argmax(used)]
    stack = _without_slope_in(estimate.shrinkage, redundant.any(), moving.factor)
    return stack, left_out & live & used, Columns(live, slack, slopes)


def _without_slope_in(shrinkage: Array | float | None, dropped: Array, stack: Array) -> Array:
    """Any shrinkage gives dropped columns a say again, so the derivative in it is not computed."""

    def rule(push: Push, stack: Array, _: Array, dropped: Array) -> Array:
        return push(lambda shrinkage, _: shrinkage) * jnp.where(dropped, jnp.nan, 0 * stack)

    return stack if shrinkage is None else stack + with_rule(rule, 0 * stack, shrinkage, dropped)
