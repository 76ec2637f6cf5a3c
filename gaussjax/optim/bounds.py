"""Keeping parameters within bounds, for optimisers that know of none."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

_FAR = 1e6  # stands in for no bound
_INSET = 16  # a start keeps the margin over this away from a bound


class Box(NamedTuple):
    """Folds the whole line into ``low`` to ``high``, as a mirror at each end would.

    The fold is the identity inside, and a parabola near each end. A bound is therefore an ordinary
    stationary point, which an optimiser reaches, where a sigmoid would only approach it.
    """

    low: Array
    high: Array

    def _ends(self) -> tuple[Array, Array, Array]:
        """The finite bounds, and the margin: how far to each side of one its parabola reaches."""
        low = jnp.where(self.low > -jnp.inf, self.low, -_FAR)
        high = jnp.where(self.high < jnp.inf, self.high, _FAR)
        return low, high, jnp.minimum((high - low) / 4, 1)

    def fold(self, params: Array) -> Array:
        """The values within the bounds that these unbounded ``params`` stand for."""
        low, high, margin = self._ends()
        first, last = low - margin, high + margin  # the mirrors, which map to low and high
        params = jnp.where(params < first, 2 * first - params, params)
        beyond = (params - last) % (2 * (last - first))
        mirrored = jnp.where(beyond < last - first, last - beyond, 2 * first - last + beyond)
        params = jnp.where(params > last, mirrored, params)
        # Each parabola is level at its mirror, and meets the identity with slope 1.
        params = jnp.where(
            params < low + margin, low + (params - first) ** 2 / (4 * margin), params
        )
        return jnp.where(params > high - margin, high - (last - params) ** 2 / (4 * margin), params)

    def unfold(self, values: Array) -> Array:
        """A start that folds to about ``values``. It is never on a bound, where it would stay."""
        low, high, margin = self._ends()
        values = jnp.clip(values, low + margin / _INSET, high - margin / _INSET)
        near_low = low - margin + 2 * jnp.sqrt(margin * (values - low))
        near_high = high + margin - 2 * jnp.sqrt(margin * (high - values))
        return jnp.where(
            values < low + margin, near_low, jnp.where(values > high - margin, near_high, values)
        )
