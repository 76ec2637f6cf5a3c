"""How far a point is from the minimum."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from gaussjax.core.checks.rounding import eps


class Point(NamedTuple):
    """Coefficients, with minus the gradient of the smooth loss and twice its value, by lane."""

    coef: Array
    pull: Array
    rss: Array

    def moved_to(self, coef: Array, hessian: Any) -> "Point":
        move = coef - self.coef
        pull = self.pull - hessian.times(move)
        return Point(coef, pull, self.rss - (move * (self.pull + pull)).sum(-1))

    @property
    def rounding(self) -> Array:
        """How much of a pull may be rounding."""
        return 4 * eps(self.coef) * (1 + jnp.linalg.norm(self.coef, axis=-1))

    def objective(self, thresholds: Array) -> Array:
        return self.rss / 2 + (thresholds * jnp.abs(self.coef)).sum(-1)

    def imbalance(self, thresholds: Array) -> Array:
        """The largest violation of the conditions for a minimum."""
        held = jnp.abs(self.pull - jnp.sign(self.coef) * thresholds)
        return (held - jnp.where(self.coef == 0, thresholds, 0)).max(-1)

    def overshoot(self, thresholds: Array) -> Array:
        """The largest pull as a multiple of its threshold, and at least 1."""
        excess = jnp.abs(self.pull) - self.rounding[..., None]
        return jnp.where(excess > thresholds, excess / thresholds, 1).max(-1)

    def gap(self, thresholds: Array) -> Array:
        """The duality gap over the objective at zero.

        The dual point is the residual, shrunk until no pull exceeds its threshold. So with columns
        that have no penalty it is 0, and the gap large, until those are solved exactly.
        """
        share = 1 / self.overshoot(thresholds)
        slack = thresholds * jnp.abs(self.coef) - share[..., None] * self.coef * self.pull
        return jnp.maximum((1 - share) ** 2 * self.rss + 2 * slack.sum(-1), 0)

    def is_optimal(self, thresholds: Array, tol: Array, margin: float = 1) -> Array:
        """Whether the gap is below ``tol``, or only rounding is left. NaN counts, to end loops."""
        exact = ~(self.imbalance(thresholds) > margin * self.rounding)
        return exact | (self.gap(thresholds) < margin * tol)
