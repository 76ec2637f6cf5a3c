"""The loss that both searches minimise, and the parameters in which they do."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.checks.rounding import eps
from gaussjax.distributions.covariance.factored import Factored
from gaussjax.optim.descent import Run, descend
from gaussjax.regression.digest import Digest
from gaussjax.regression.evidence import infer, standardised

TOLERANCE = 1e-13  # in nats for each row


class Coding(NamedTuple):
    """How a vector p of order 1 stands for the noise and the variances.

        σ² = floor + spread exp(p₀),    vⱼ = unitsⱼ sinh²(pⱼ)

    The inverse hyperbolic sine is a logarithm for a large variance, and makes 0, where the evidence
    often peaks, an ordinary point.
    """

    spread: Array  # the variance of the targets
    signals: Array  # what each v adds to that, for each unit of it
    units: Array | None  # the v at which signal equals noise, or None if v stays 1

    def floor(self, variances: Array) -> Array:
        """The rounding in the targets and the fit, which is all that data without noise have."""
        return (2 * eps(variances)) ** 2 * (self.spread + (variances * self.signals).sum())

    def noise(self, params: Array, given: Array | None) -> Array:
        if given is not None:
            return given
        return self.floor(self.variances(params)) + self.spread * jnp.exp(params[0])

    def variances(self, params: Array) -> Array:
        if self.units is None:
            return jnp.ones_like(params[1:])
        return self.units * (jnp.sinh(params[1:]) ** 2 + eps(params) ** 2)

    def encode(self, log_noise: Array, variances: Array, least: Array | float = 0.0) -> Array:
        """The p for ``log(σ² / spread)`` and v. No pⱼ of a variance is below ``least``."""
        coded = jnp.arcsinh(jnp.sqrt(variances / (1 if self.units is None else self.units)))
        return jnp.append(log_noise, jnp.maximum(coded, least))


class Problem(NamedTuple):
    """The data, the prior that v scales, and the noise if it is given."""

    digest: Digest
    mean: Array
    cov: Factored
    noise: Array | None
    copies: Array | int  # how many rows repeat another, and say nothing of the noise

    @property
    def df(self) -> Array:
        """The distinct rows, less one for an intercept."""
        return jnp.maximum(self.digest.count - self.copies - self.digest.intercept, 1)

    def standardised(self) -> tuple[Array, Array]:
        """A and b."""
        return standardised(self.digest.rows, self.mean, self.cov)

    def loss(self, coding: Coding, params: Array) -> Array:
        """Minus the log evidence for each row, with the copies of a row merged into its weight."""
        prior = self.cov.scaled(jnp.sqrt(coding.variances(params)))
        noise = coding.noise(params, self.noise)
        evidence = infer(self.digest, self.mean, prior, noise).log_evidence
        return -(evidence + self.copies * jnp.log(noise / coding.spread) / 2) / self.df


def local_minimum(
    loss: Callable[[Array], Array], start: Array, df: Array, max_steps: Array | int
) -> Run:
    """L-BFGS on ``loss``, which is a mean over ``df`` rows."""
    # Curvatures are of order 1 in the whole evidence, not in its mean over rows.
    stretch = jnp.ones_like(start).at[0].set(jax.lax.rsqrt(jnp.sqrt(df)))
    found = descend(lambda p: loss(stretch * p), start / stretch, max_steps, tolerance=TOLERANCE)
    return found._replace(params=stretch * found.params)
