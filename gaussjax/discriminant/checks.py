"""Factors of estimated covariances, with faults that name the class or the column."""

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.checks import require_in_range
from gaussjax.core.faults import Fault, require
from gaussjax.core.floats import eps
from gaussjax.core.lapack import cholesky
from gaussjax.core.linalg import is_definite
from gaussjax.discriminant.classes import Classes
from gaussjax.distributions import factors


def live_columns(classes: Classes, within: Array) -> Array:
    """Which columns vary, given their pooled sums of squares."""
    total = classes.total_variances(within)
    require_in_range("x", classes.x, classes.weights, classes.centre, total)
    return total > (eps(total) * classes.centre) ** 2


def _without(cov: Array, live: Array) -> Array:
    """``cov`` with the identity in the columns that are not live."""
    if cov.ndim == 1:
        return jnp.where(live, cov, 1)
    return jnp.where(live[:, None] & live, cov, jnp.eye(len(live), dtype=cov.dtype))


def _factor(cov: Array) -> tuple[Array, Array]:
    if cov.ndim == 1:
        return jnp.sqrt(cov), (cov > 0).all()
    factor = cholesky(cov)
    return factor, is_definite(cov, factor, estimated=True)


def require_spread(variances: Array, live: Array) -> None:
    varies = (variances > 0) | ~live
    require(varies, Fault.SEPARATING_COLUMN, jnp.argmin(varies))


def pooled_factor(classes: Classes, cov: Array, live: Array) -> Array:
    require_spread(factors.pivots(cov), live)
    factor, definite = _factor(cov := _without(cov, live))
    enough = classes.sizes.sum() - classes.present.sum() >= live.sum()
    require(definite | enough, Fault.FEW_POOLED_ROWS)
    if cov.ndim == 2:
        require(definite, Fault.DEPENDENT_POOLED, _first_dependent(cov))
    return factor


def _first_dependent(cov: Array) -> Array:
    """The column that those before it best explain. Only an error needs this."""
    scale = jax.lax.rsqrt(jnp.diag(cov := jax.lax.stop_gradient(cov)))
    lifted = scale[:, None] * cov * scale + eps(cov) ** (1 / 2) * jnp.eye(len(cov), dtype=cov.dtype)
    return jnp.argmin(jnp.diag(cholesky(lifted)))


def class_factors(classes: Classes, covs: Array, live: Array) -> Array:
    """A factor for each class. One without rows gets the identity."""
    covs = jax.vmap(_without)(covs, live & classes.present[:, None])
    variances = jax.vmap(factors.pivots)(covs)
    require_spread(jnp.where(classes.present[:, None], variances, 0).max(0), live)
    stack, definite = jax.vmap(_factor)(covs)
    culprit = jnp.argmin(definite)
    needed = live.sum() + 1 if covs.ndim == 3 else 2
    require(definite.all() | (classes.sizes[culprit] >= needed), Fault.SMALL_CLASS, culprit)
    require(variances[culprit] > 0, Fault.CONSTANT_IN_CLASS, culprit)
    require(definite, Fault.SINGULAR_CLASS, culprit)
    return stack
