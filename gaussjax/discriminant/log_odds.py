"""Convex losses in each row's log odds against its own class.

The coefficients are a table, with a row for each class. In its log odds, a data row's Hessian is
the Laplacian of a graph on the classes, with edges ``aₖ bₗ + aₗ bₖ``. In that form nothing cancels,
even if a probability is 1 to the last digit.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array


class Terms(NamedTuple):
    """Each row's loss, its slopes in the log odds, and the two factors of its edges."""

    losses: Array
    slopes: Array
    a: Array
    b: Array


class Problem(NamedTuple):
    """The mean loss of whitened rows, plus a penalty."""

    features: Array  # the last column is constant
    lengths: Array  # of those rows
    labels: Array
    shares: Array  # of the rows, which add up to 1
    present: Array
    log_priors: Array  # the log odds where all coefficients are 0
    stiffness: Array  # the penalty, as a matrix

    @property
    def own(self) -> Array:
        return self.labels[:, None] == jnp.arange(len(self.present))

    @property
    def rivals(self) -> Array:
        """For each row that counts, the other classes that have rows."""
        return self.present & ~self.own & (self.shares[:, None] > 0)

    def centred(self, table: Array) -> Array:
        """Without a shift common to all the classes, which changes no odds."""
        present = self.present[:, None]
        return present * (table - (present * table).sum(0) / present.sum())

    def log_odds(self, table: Array, offsets: Array | float = 0) -> Array:
        scores = self.features @ table.T + offsets
        return scores - jnp.take_along_axis(scores, self.labels[:, None], 1)

    def penalty(self, table: Array) -> Array:
        return (table @ self.stiffness * table).sum() / 2

    def likelihood(self, odds: Array) -> Terms:
        """Minus the log likelihood."""
        odds = jnp.where(self.rivals, odds, -jnp.inf)
        top = jax.lax.stop_gradient(odds.max(1, keepdims=True, initial=0))
        others, own = jnp.exp(odds - top), jnp.exp(-top)
        rest = others.sum(1, keepdims=True)
        probabilities = jnp.where(self.own, own, others) / (own + rest)
        losses = (top + jnp.log1p(rest + (own - 1)))[:, 0]
        return Terms(losses, others / (own + rest), probabilities, probabilities / 2)

    def barrier(self, odds: Array) -> Terms:
        """A loss that has a minimum just when that one has, but whose tails are logarithmic.

        Its slope s solves ``s - 1/s = odds``, so no slope is lost in the rounding of the rest.
        """
        root = jnp.hypot(odds, 2)
        slopes = jnp.where(odds < 0, 2 / (root - odds), (root + odds) / 2)
        losses = (self.rivals * (jnp.log(slopes) + slopes**2 / 2)).sum(1)
        slopes *= self.rivals
        return Terms(losses, slopes, self.own.astype(odds.dtype), slopes / root)

    def gradient(self, table: Array, terms: Terms) -> Array:
        slopes = terms.slopes - self.own * terms.slopes.sum(1, keepdims=True)
        return (self.shares[:, None] * slopes).T @ self.features + table @ self.stiffness
