"""How far one Gaussian is from another."""

import jax.numpy as jnp
from jax import Array

from gaussjax.core.calls.public import public, public_entrywise
from gaussjax.core.checks.faults import require
from gaussjax.core.checks.shapes import expect_shape
from gaussjax.core.numerics.floats import safe_sqrt
from gaussjax.distributions.covariance.dense import Dense, as_factored
from gaussjax.distributions.covariance.factored import Factored
from gaussjax.distributions.faults import DistributionFault
from gaussjax.distributions.gaussian import Gaussian
from gaussjax.distributions.resolution import require_fine_mean


@public_entrywise
def kl_divergence(p: Gaussian, q: Gaussian) -> Array:
    """KL(p ‖ q), in nats. ``q`` must have full rank; if ``p`` does not, it is infinite.

    For ``p = N(μ₁, Σ₁)`` and ``q = N(μ₂, Σ₂)``:

        2 KL = tr(inv(Σ₂) Σ₁) - d + (μ₁ - μ₂)ᵀ inv(Σ₂) (μ₁ - μ₂) + log(det Σ₂ / det Σ₁)

    Examples:
        >>> print(gj.kl_divergence(gj.Gaussian(0.0, 1.0), gj.Gaussian(2.0, 1.0)))
        2.0
    """
    a, b = _alike(p, q)
    require(b.has_full_rank(), DistributionFault.SINGULAR)
    b.require_resolved(q.mean)
    # Every term is a square or t - 1 - log t, so the sum cannot round to below 0.
    ratio = (a.pivots() / b.pivots()) ** 2
    stretch = (ratio - 1 - jnp.log(ratio)).sum(-1)
    return (stretch + b.squared_distance(p.mean, q.mean) + b.whitened_shear(a)) / 2


@public
def wasserstein_distance(p: Gaussian, q: Gaussian) -> Array:
    """The 2-Wasserstein distance W₂ between ``p`` and ``q``, not squared. Either may be singular.

        W₂² = ‖μ₁ - μ₂‖² + tr(Σ₁ + Σ₂ - 2 √(√Σ₁ Σ₂ √Σ₁))

    Examples:
        >>> p, q = gj.Gaussian(0.0, 1.0), gj.Gaussian(3.0, 25.0)
        >>> print(f"{gj.wasserstein_distance(p, q):.3f}")  # √(3² + (5 - 1)²)
        5.000
    """
    a, b = _alike(p, q)
    squared = ((p.mean - q.mean) ** 2).sum() + a.squared_bures(b)
    require_fine_mean(q.mean, squared + b.variances().sum())
    return safe_sqrt(squared) + a.null_slope() + b.null_slope()


def _alike(p: Gaussian, q: Gaussian) -> tuple[Factored, Factored]:
    """The two covariances, in one structure."""
    expect_shape("q.mean", q.mean, p.mean.shape, because="`p` and `q` need the same dimension.")
    a, b = as_factored(p._cov), as_factored(q._cov)
    return (a, b) if type(a) is type(b) else (Dense(a.cholesky()), Dense(b.cholesky()))
