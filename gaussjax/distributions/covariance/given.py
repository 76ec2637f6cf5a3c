"""A covariance as a user gives it: a matrix, a vector of variances or one variance."""

import math

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.checks.faults import InputFault, require
from gaussjax.core.checks.rounding import given_eps
from gaussjax.core.checks.shapes import BATCH_HINT, expect_shape
from gaussjax.core.numerics.floats import safe_sqrt
from gaussjax.core.numerics.lapack import cholesky
from gaussjax.core.numerics.linalg import diagonal, diagonal_matrix, is_definite, symmetrised
from gaussjax.core.numerics.roots import rank_revealing_root, triangularise
from gaussjax.core.transforms.undefined import without_slope_in
from gaussjax.distributions import resolution
from gaussjax.distributions.covariance.base import Covariance
from gaussjax.distributions.covariance.dense import Dense
from gaussjax.distributions.covariance.diagonal import Diagonal
from gaussjax.distributions.covariance.factored import Factored
from gaussjax.distributions.faults import DistributionFault


def broadcast(
    centre_name: str, centre: Array, spread_name: str, spread: Array
) -> tuple[Array, Array]:
    """A user's mean as ``(d,)``, and the matrix, vector or scalar beside it as one of the two."""
    expect_shape(centre_name, centre, ("d",), (), because=BATCH_HINT)
    d = len(centre) if centre.ndim else len(jnp.atleast_1d(spread))
    hint = f"There are {d} coordinates. {BATCH_HINT}"
    expect_shape(spread_name, spread, (d, d), (d,), (), because=hint)
    return jnp.broadcast_to(centre, d), spread if spread.ndim else jnp.full(d, spread)


def broadcast_to_structure(name: str, centre: Array, cov: Covariance) -> Array:
    """A user's mean as ``(d,)``, beside a covariance of their own, which is checked."""
    owner, matrix = type(cov).__name__, jax.eval_shape(cov.matrix)
    expect_shape(f"{owner}.matrix()", matrix, ("d", "d"), because=BATCH_HINT)
    d, rows = cov.size, jnp.zeros((2, cov.size), centre.dtype)
    expect_shape(f"{owner}.matrix()", matrix, (d, d))
    expect_shape(f"{owner}.solve(rows)", cov.solve(rows), rows.shape)
    expect_shape(f"{owner}.variances()", variances := jnp.asarray(cov.variances()), (d,))
    expect_shape(f"{owner}.half_log_det()", volume := jnp.asarray(cov.half_log_det()), ())
    expect_shape(name, centre, (d,), (), because=f"There are {d} coordinates.")
    definite = jnp.isfinite(volume) & (variances > 0)
    require(definite, InputFault.NOT_POSITIVE_DEFINITE, "cov")
    return jnp.broadcast_to(centre, d)


def factorised(name: str, cov: Array, singular: bool = False) -> Factored:
    """A user's matrix or vector of variances, checked."""
    if cov.ndim == 1:
        require(cov >= 0, InputFault.NEGATIVE, name)
        require(singular | (cov > 0), InputFault.NOT_POSITIVE_DEFINITE, name)
        factor = safe_sqrt(cov)
    elif singular:
        left = diagonal(root := rank_revealing_root(name, cov)) ** 2
        require(
            (left == 0) | (left >= resolution.least_share(cov) * diagonal(cov)),
            DistributionFault.SINGULAR,
        )
        factor = triangularise(root, singular=True)
    else:
        factor = cholesky(cov := symmetrised(name, cov))
        rounding = 4 * math.sqrt(len(cov)) * (given_eps(name) - math.ulp(1))  # if it was widened
        least = max(resolution.least_share(cov), rounding)
        lowered = cov - diagonal_matrix(least * diagonal(cov))
        require(is_definite(lowered, factor), InputFault.NOT_POSITIVE_DEFINITE, name)
    return with_factor(without_slope_in(factor, cov, silent_entries(cov)) if singular else factor)


def with_factor(factor: Array) -> Factored:
    """From a lower-triangular matrix, or a vector of standard deviations."""
    return Dense(factor) if factor.ndim == 2 else Diagonal(factor)


def variances_in(cov: Array) -> Array:
    """Those of a matrix, or the vector itself."""
    return diagonal(cov) if cov.ndim == 2 else cov


def silent_entries(cov: Array) -> Array:
    """The entries of a matrix or vector that belong to a variance of 0."""
    silent = variances_in(cov) == 0
    return silent[:, None] | silent if cov.ndim == 2 else silent
