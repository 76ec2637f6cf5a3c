"""The evidence and the posterior of a linear model, from rows that may have been compressed."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.calls.pytree import saved_as
from gaussjax.core.numerics.floats import LOG_2PI
from gaussjax.core.numerics.gram import damped_factor
from gaussjax.core.numerics.lapack import solve_lower
from gaussjax.core.numerics.linalg import (
    diagonal,
    half_log_det,
    solve_factored,
    times,
    whiten_queries,
)
from gaussjax.core.numerics.whitened import Whitened, plus_identity
from gaussjax.distributions.covariance.factored import Factored
from gaussjax.regression.digest import Digest


def standardised(rows: Array, mean: Array, cov: Factored) -> tuple[Array, Array]:
    """Rows ``[x | y]`` as ``A`` and ``b``, for the u in ``coef = mean + L u``."""
    return cov.loadings(rows[:, :-1]), rows[:, -1] - times(rows, jnp.append(mean, 0))


def _wide_mean(a: Array, b: Array, lower: Array) -> Array:
    """``Aᵀα``, for ``α = inv(I + A Aᵀ) b``.

    A's long directions multiply the rounding in α. They are corrected by solves that are damped,
    so that the short directions do not bring the same error back.
    """
    alpha, fixed = solve_factored(lower, b), jax.lax.stop_gradient(lower)
    damped = damped_factor(fixed @ fixed.T)
    mean = times(alpha, a)
    for _ in range(2):
        # The correction must be added to the very number that it was found for.
        mean = jax.lax.optimization_barrier(mean)
        mean += times(solve_factored(damped, b - times(a, mean) - alpha), a)
    return mean


def sparsity_and_quality(a: Array, b: Array, variances: Array) -> tuple[Array, Array]:
    """Tipping and Faul's ``aᵀ inv(C) a`` and ``aᵀ inv(C) b``, for each column a of A.

    ``C = I + A diag(variances) Aᵀ`` is the covariance of b.
    """
    lower = plus_identity(a * jnp.sqrt(variances), wide=True)
    whitened = solve_lower(lower, a)
    return (whitened**2).sum(0), times(solve_lower(lower, b), whitened)


@saved_as("regression.Belief")
class Belief(NamedTuple):
    """The posterior of u, whose prior is standard normal, given ``b = A u`` plus unit noise.

    ``factor`` is that of its precision ``I + AᵀA``. For a wide digest it is that of ``I + A Aᵀ``.
    """

    mean: Array
    factor: Array
    log_evidence: Array

    def variance(self, loadings: Array, wide: Array | None) -> Array:
        """That of ``loadings @ u``, for each row of ``loadings``. ``wide`` is A, if it is."""
        if wide is None:
            return (whiten_queries(self.factor, loadings) ** 2).sum(1)
        # As a sum of squares: the prior less what is explained would cancel.
        gain = solve_factored(self.factor, wide @ loadings.T)
        return ((loadings - gain.T @ wide) ** 2).sum(1) + (gain**2).sum(0)


def infer(digest: Digest, mean: Array, cov: Factored, noise: Array, dense: bool = False) -> Belief:
    """Update the prior with this ``mean`` and ``cov``. ``dense`` forms the d by d precision."""
    a, b = (part * jax.lax.rsqrt(noise) for part in standardised(digest.rows, mean, cov))
    volume = (digest.count - digest.intercept) * (LOG_2PI + jnp.log(noise)) - digest.log_weights
    volume += jnp.log(digest.mass) if digest.intercept else 0
    if digest.gram is None and not dense:
        # I + A Aᵀ has the determinant of the precision, and is the smaller.
        lower = plus_identity(a, wide=True)
        misfit = (solve_lower(lower, b) ** 2).sum()
        log_evidence = -(misfit + volume) / 2 - half_log_det(diagonal(lower))
        return Belief(_wide_mean(a, b, lower), lower, log_evidence)
    source = None
    if digest.gram is not None:
        identity = jnp.eye(len(digest.gram), dtype=b.dtype)
        transform = jnp.column_stack(standardised(identity, mean - digest.origin, cov))
        source = digest.gram, transform * jax.lax.rsqrt(noise)
    found = Whitened.from_rows(jnp.column_stack([a, b]), source)
    return Belief(found.mean, found.factor, found.log_evidence(volume))
