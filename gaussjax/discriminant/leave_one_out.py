"""Class scores after removing one row, by a rank-one change to the scatter.

That divides by 1 less the row's leverage, which cancels for a row that lies far from the rest.
Such rows are few, as the leverages in a covariance add up to d, and each gets a fit of its own.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.checks.faults import require
from gaussjax.core.checks.rounding import eps, given_eps
from gaussjax.core.numerics.floats import nonzero
from gaussjax.core.numerics.gram import reflected
from gaussjax.core.numerics.moments import scatter
from gaussjax.core.transforms.control import when
from gaussjax.discriminant.classes import Classes
from gaussjax.discriminant.faults import ClassifierFault
from gaussjax.distributions.covariance.dense import Dense
from gaussjax.estimation.dependence import Elimination, Rounding

_HIGH_LEVERAGE = 0.999


class Removal(NamedTuple):
    """What leaving out each row does. All are columns, with an entry for each row."""

    labels: Array
    stretch: Array  # of the row's residual, as its class's mean moves away; 0 if none is left
    loss: Array  # the covariance loses this times the outer product of the residual
    ratio: Array  # the new divisor over the old
    divisor: Array  # the new one

    @classmethod
    def of(
        cls, labels: Array, weights: Array, counts: Array, divisors: Array, unbiased: bool
    ) -> "Removal":
        left, divisor = counts[labels] - weights, nonzero(divisors[labels])
        alone = left <= 8 * eps(weights) * weights
        stretch = jnp.where(alone, 0, counts[labels] / nonzero(left))
        ratio = 1 - (weights - unbiased * alone) / divisor
        require(ratio > 0, ClassifierFault.ESSENTIAL_ROW, jnp.argmin(ratio))
        parts = labels, stretch, weights * stretch / divisor, ratio, ratio * divisor
        return cls(*(part[:, None] for part in parts))

    def leverages(self, squared: Array) -> Array:
        """From each row's squared distance to each class."""
        return self.loss * jnp.take_along_axis(squared, self.labels, 1)

    def tied(self, squared: Array, apart: Array) -> Array:
        """From those distances, and the ones between the classes."""
        own, is_own, one_minus_leverage = self._own(squared)
        along = jnp.where(
            is_own, self.stretch * own, (squared + own - apart[self.labels[:, 0]]) / 2
        )
        squared = jnp.where(is_own, self.stretch**2 * own, squared)
        squared += self.loss * along**2 / one_minus_leverage  # by Sherman and Morrison's formula
        return jnp.where(is_own & (self.stretch == 0), -jnp.inf, -self.ratio * squared / 2)

    def separate(self, squared: Array, d: Array) -> Array:
        """Only the row's own class changes. The scores lack the old half log determinants."""
        own, is_own, one_minus_leverage = self._own(squared)
        volume = jnp.log(one_minus_leverage) - d * jnp.log(self.ratio)
        changed = self.ratio * self.stretch**2 * own / one_minus_leverage + volume
        return -jnp.where(is_own, changed, squared) / 2

    def refitted(
        self, scores: Array, squared: Array, x: Array, weights: Array, live: Array, tied: bool
    ) -> Array:
        """``scores``, with those of refits in the rows of high leverage."""
        leverages, count = jax.lax.stop_gradient(self.leverages(squared))[:, 0], scores.shape[1]
        spacing, labels = given_eps("x"), self.labels[:, 0]

        def refit(row: Array) -> tuple[Array, Array]:
            others = jnp.where(jnp.arange(len(x)) == row, 0, weights)
            classes = Classes.of(x, labels, others, count)
            shares = others * (tied | (labels == labels[row])) / self.divisor[row]
            residuals = live * classes.residuals()
            relative, limit = Rounding.of(x, others, spacing)
            noise = relative * jnp.sqrt(shares @ x**2)
            found = Elimination.of(reflected(residuals, weights=shares), noise, limit)
            cov = Dense(found.moving_with(scatter(residuals, shares, 0)).factor)
            new = -cov.squared_length(live * (x[row] - classes.means)) / 2 - cov.half_log_det()
            changed = tied | (jnp.arange(count) == labels[row])
            return jnp.where(changed, new, scores[row]), (found.dependent & live).any()

        @jax.checkpoint
        def if_high(row: Array) -> tuple[Array, Array]:
            usual = scores[row], jnp.array(False)
            return when(leverages[row] > _HIGH_LEVERAGE, functools.partial(refit, row), usual)

        def all_high() -> tuple[Array, Array]:
            most = min(len(x), (1 if tied else count) * (len(live) + 1))
            rows = jax.lax.top_k(leverages, most)[1]
            found, singular = jax.lax.map(if_high, rows)
            return scores.at[rows].set(found), jnp.where(singular, rows, len(x)).min()

        none = scores, jnp.int32(len(x))
        found, essential = when((leverages > _HIGH_LEVERAGE).any(), all_high, none)
        require(essential == len(x), ClassifierFault.ESSENTIAL_ROW, essential)
        return found

    def _own(self, squared: Array) -> tuple[Array, Array, Array]:
        """Each row's distance to its class, which class that is, and 1 less its leverage."""
        own, leverages = jnp.take_along_axis(squared, self.labels, 1), self.leverages(squared)
        one_minus_leverage = jnp.where(leverages > _HIGH_LEVERAGE, 1, 1 - leverages)
        return own, self.labels == jnp.arange(squared.shape[1]), one_minus_leverage
