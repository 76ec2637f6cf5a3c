"""Starts that differ in their lengthscales. All quantities are logarithms.

They begin too short rather than too long. From there a run lengthens them until it meets the
finest structure in the data, whereas the evidence is flat in one that is far too long.
"""

import math

import jax.numpy as jnp
import numpy as np
from jax import Array

from gaussjax.gp.fitting.columns import Columns
from gaussjax.gp.fitting.coordinates import Coordinates

_CLEAR = 3  # the z-score of structure that is worth a run

# Lengthscales, in logs of a column's width. These suit scripts/benchmarks/gp_search.py.
_IN_USE = 1.5  # up to here, the function bends along the column
_NEARLY_LINEAR = 2.5  # it hardly does, but a run can still shorten it
_UNUSED = 4.0
_SHORTER = 1.5  # a step towards finer structure
_QUIETER = 4.0  # a fall in the noise, so that it cannot absorb that structure again


class Lengthscales:
    """Changes to the entries of a vector of parameters that are the lengthscales of ``columns``."""

    def __init__(self, columns: Columns, coordinates: Coordinates) -> None:
        self.columns, self.logarithms = columns, coordinates.logarithms
        self.is_noise = coordinates.paths == "noise"
        self.width = columns.log_norms(columns.span(columns.count / 3))
        self.varies = ~jnp.isnan(self.width)

    def shrinkage(self, detail: Array, d: int) -> Array:
        """From a standard deviation to, at ``detail`` 1, a few gaps between rows in d columns."""
        columns = self.columns
        reach = jnp.minimum(0.2, 8 * columns.count ** (-1 / d)) ** detail
        # Evenly spread values span √12 standard deviations. Bunched ones have closer neighbours.
        span = columns.span(jnp.ceil(reach * columns.count / math.sqrt(12)))
        change = jnp.fmin(columns.log_norms(span) - columns.log_norms(columns.std), 0)
        return jnp.where(detail > 0, change, 0)

    def shown_by(self, residuals: Array) -> Array:
        """Those of the columns along which ``residuals`` clearly vary, and NaN elsewhere."""
        z, spans = self.columns.structure(residuals)
        return self.columns.log_norms(((z > _CLEAR) & (z > z.max() / 3)) * 1.5 * spans)

    def only(self, shown: Array, home: Array) -> Array:
        """Short where ``shown``, and long in the other columns."""
        others = self.varies & ~jnp.isnan(shown).all()
        start = jnp.where(others, self.width + (_IN_USE + _NEARLY_LINEAR) / 2, home)
        return jnp.where(jnp.isnan(shown), start, shown)

    def weak(self, shown: Array, best: Array, signal_to_noise: Array) -> Array:
        """With just enough power at the ``shown`` scales to take over from the noise.

        There the power of Matérn-5/2 falls as the fifth power of its lengthscale.
        """
        return jnp.fmin(shown + jnp.log1p(signal_to_noise) / 5, best) - 3 * self.is_noise

    def short(self, shown: Array, best: Array, home: Array) -> Array:
        """At the ``shown`` scales themselves."""
        start = jnp.fmin(shown, self._off_plateaus(best, home))
        return jnp.where(self.is_noise, jnp.minimum(best, start) - _QUIETER, start)

    def toggled(self, column: Array, best: Array, home: Array, draws: Array) -> Array:
        """With an unused ``column`` brought in, or one in use left out or shortened."""
        entry = jnp.asarray(self.columns.entries)[column]
        changed = jnp.where(draws[0] < 1 / 2, self.width + _UNUSED, best - _SHORTER)
        changed = jnp.where(best > self.width + _IN_USE, self.width - draws[1], changed)
        chosen = self.varies & (jnp.arange(len(best)) == entry)
        return jnp.where(chosen, changed, self._off_plateaus(best, home))

    def random(self, scaled: Array, draws: Array) -> Array:
        """With a random share of the columns in use."""
        ranks = draws[2:] / draws[1]
        drawn = jnp.where(ranks < 1, scaled - _SHORTER * ranks, self.width + 2 * _IN_USE)
        return jnp.where(self.varies, drawn, scaled)

    def are_white(self, vector: Array) -> Array:
        """Whether one is shorter than a gap between rows, so that the kernel acts as noise."""
        return (vector < self.columns.log_norms(self.columns.span(jnp.ones(())))).any()

    def saturated(self, vector: Array) -> Array:
        """With all the unused columns alike."""
        return jnp.fmin(vector, self.width + _UNUSED)

    def _off_plateaus(self, best: Array, home: Array) -> Array:
        """``best``, back from any extreme at which it could not respond to a change."""
        low, high = np.where(self.is_noise, -5, -3), np.where(self.is_noise, 0, 2)
        start = jnp.where(self.logarithms, jnp.clip(best, home + low, home + high), best)
        return jnp.where(self.varies, jnp.minimum(best, self.width + _NEARLY_LINEAR), start)
