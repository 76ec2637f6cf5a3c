"""Class scores after removing one row, by a rank-one change to the scatter."""

import math
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from gaussjax.core.faults import Fault, require
from gaussjax.core.floats import eps, nonzero


class Removal(NamedTuple):
    """What leaving out each row does. All are columns, with an entry for each row."""

    labels: Array
    stretch: Array  # of the row's residual, as its class's mean moves away; 0 if none is left
    loss: Array  # the covariance loses this times the outer product of the residual
    ratio: Array  # the new divisor over the old

    @classmethod
    def of(
        cls, labels: Array, weights: Array, counts: Array, divisors: Array, unbiased: bool
    ) -> "Removal":
        left, divisor = counts[labels] - weights, nonzero(divisors[labels])
        alone = left <= 8 * eps(weights) * weights
        stretch = jnp.where(alone, 0, counts[labels] / nonzero(left))
        ratio = 1 - (weights - unbiased * alone) / divisor
        return cls(
            *(part[:, None] for part in (labels, stretch, weights * stretch / divisor, ratio))
        )

    def tied(self, squared: Array, apart: Array) -> Array:
        """From each row's squared distance to each class, and those between the classes."""
        own, is_own, room = self._own(squared)
        along = jnp.where(
            is_own, self.stretch * own, (squared + own - apart[self.labels[:, 0]]) / 2
        )
        squared = jnp.where(is_own, self.stretch**2 * own, squared) + self.loss * along**2 / room
        return jnp.where(is_own & (self.stretch == 0), -jnp.inf, -self.ratio * squared / 2)

    def separate(self, squared: Array, d: Array) -> Array:
        """Only the row's own class changes. The scores lack the old half log determinants."""
        own, is_own, room = self._own(squared)
        volume = jnp.log(room) - d * jnp.log(self.ratio)
        changed = self.ratio * self.stretch**2 * own / room + volume
        return -jnp.where(is_own, changed, squared) / 2

    def _own(self, squared: Array) -> tuple[Array, Array, Array]:
        own = jnp.take_along_axis(squared, self.labels, 1)
        room = 1 - self.loss * own
        regular = (room > math.sqrt(eps(room))) & (self.ratio > 0)
        require(regular, Fault.ESSENTIAL_ROW, jnp.argmin(regular))
        return own, self.labels == jnp.arange(squared.shape[1]), room
