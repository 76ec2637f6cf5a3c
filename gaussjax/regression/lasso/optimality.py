"""How far a point is from the minimum."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from gaussjax.core.checks.rounding import eps
from gaussjax.regression.lasso.hessians import Implicit, Stored


class Point(NamedTuple):
    """Coefficients b, with the smooth loss there and its gradient, by lane."""

    coef: Array
    correlations: Array  # Zᵀ(y - Z b) - ridge b, which is minus the gradient
    rss: Array  # ‖y - Z b‖² + Σ ridge b², which is twice the loss

    def moved_to(self, coef: Array, hessian: Stored | Implicit) -> "Point":
        move = coef - self.coef
        correlations = self.correlations - hessian.times(move)
        decrease = (move * (self.correlations + correlations)).sum(-1)
        return Point(coef, correlations, self.rss - decrease)

    @property
    def rounding(self) -> Array:
        """How much of a correlation may be rounding."""
        return 4 * eps(self.coef) * (1 + jnp.linalg.norm(self.coef, axis=-1))

    def objective(self, thresholds: Array) -> Array:
        return self.rss / 2 + (thresholds * jnp.abs(self.coef)).sum(-1)

    def violation(self, thresholds: Array) -> Array:
        """The largest violation of the KKT conditions."""
        held = jnp.abs(self.correlations - jnp.sign(self.coef) * thresholds)
        return (held - jnp.where(self.coef == 0, thresholds, 0)).max(-1)

    def overshoot(self, thresholds: Array) -> Array:
        """The largest correlation as a multiple of its threshold, and at least 1."""
        excess = jnp.abs(self.correlations) - self.rounding[..., None]
        return jnp.where(excess > thresholds, excess / thresholds, 1).max(-1)

    def gap(self, thresholds: Array) -> Array:
        """The duality gap over the objective at zero.

        The dual point is the residual, shrunk until no correlation exceeds its threshold. So with
        columns that have no penalty it is 0, and the gap large, until those are solved exactly.
        """
        share = 1 / self.overshoot(thresholds)
        penalty = thresholds * jnp.abs(self.coef)
        slack = penalty - share[..., None] * self.coef * self.correlations
        return jnp.maximum((1 - share) ** 2 * self.rss + 2 * slack.sum(-1), 0)

    def is_optimal(self, thresholds: Array, tol: Array, margin: float = 1) -> Array:
        """Whether the gap is below ``tol``, or only rounding is left. NaN counts, to end loops."""
        exact = ~(self.violation(thresholds) > margin * self.rounding)
        return exact | (self.gap(thresholds) < margin * tol)
