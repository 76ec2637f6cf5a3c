"""How far one Gaussian is from another."""

import jax.numpy as jnp
from jax import Array

from gaussjax.core.derivatives import Push, with_rule
from gaussjax.core.faults import Fault, require
from gaussjax.core.floats import safe_sqrt
from gaussjax.core.lapack import decompose
from gaussjax.core.public import public, public_entrywise
from gaussjax.core.shapes import expect_shape
from gaussjax.distributions import factors
from gaussjax.distributions.gaussian import Gaussian


@public_entrywise
def kl_divergence(p: Gaussian, q: Gaussian) -> Array:
    """KL(p ‖ q), in nats. ``q`` must have full rank; if ``p`` does not, it is infinite.

    Examples:
        >>> print(gj.kl_divergence(gj.Gaussian(0.0, 1.0), gj.Gaussian(2.0, 1.0)))
        2.0
    """
    a, b = _matching_factors(p, q)
    require(factors.has_full_rank(b), Fault.SINGULAR)
    factors.require_resolved(q.mean, b)
    # Every term is a square or t - 1 - log t, so the sum cannot round to below 0.
    ratio = (factors.pivots(a) / factors.pivots(b)) ** 2
    value = (ratio - 1 - jnp.log(ratio)).sum(-1) + factors.squared_distance(b, q.mean, p.mean)
    if a.ndim == 2:
        value += (jnp.triu(factors.whiten(b, jnp.tril(a).T), 1) ** 2).sum()
    return value / 2


@public
def wasserstein_distance(p: Gaussian, q: Gaussian) -> Array:
    """The 2-Wasserstein distance W₂, not squared. Either Gaussian may be singular."""
    a, b = _matching_factors(p, q)
    # The distance between the factors, once one is turned to face the other. The usual trace
    # formula is the same thing, but loses half the digits between Gaussians that are close.
    gap = a - b @ _nearest_rotation(b.T @ a) if a.ndim == 2 else a - b
    squared = ((p.mean - q.mean) ** 2).sum() + (gap**2).sum()
    factors.require_fine_mean(q.mean, squared + factors.variances(b).sum())
    return safe_sqrt(squared) + factors.null_slope(a) + factors.null_slope(b)


def _matching_factors(p: Gaussian, q: Gaussian) -> tuple[Array, Array]:
    expect_shape("q.mean", q.mean, p.mean.shape, because="`p` and `q` need the same dimension.")
    if p._factor.ndim == q._factor.ndim:
        return p._factor, q._factor
    return factors.dense(p._factor), factors.dense(q._factor)


def _nearest_rotation(matrix: Array) -> Array:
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
