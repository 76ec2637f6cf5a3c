"""Likely periods, from a periodogram."""

import math

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.numerics.floats import nonzero
from gaussjax.core.numerics.moments import weighted_mean
from gaussjax.gp.fitting.columns import Columns
from gaussjax.gp.fitting.plan import PEAKS

_OVERSAMPLING = 8  # in time, and about that in frequency
_GUESS = math.log(1.5)  # how far a given period may be from the peak that it is taken to mean
_SIDE_LOBES = 0.1  # the reach of a peak, likewise in the log of the period


def likely_periods(columns: Columns, y: Array, given: Array) -> tuple[Array, Array]:
    """For each column, the highest peak near the ``given`` period, and the highest few of all.

    All are logarithms. Where there is no peak, the given period stands.
    """

    def along(values: Array, y: Array, gap: Array, given: Array) -> tuple[Array, Array]:
        periods, heights = _peaks(values, columns.kept * (y - weighted_mean(y, columns.kept)), gap)

        def highest(heights: Array) -> Array:
            return jnp.where(heights.max() > 0, periods[heights.argmax()], given)

        guessed, found = highest((jnp.abs(periods - given) < _GUESS) * heights), []
        for _ in range(PEAKS):
            found.append(highest(heights))
            heights *= jnp.abs(periods - found[-1]) > _SIDE_LOBES
        return guessed, jnp.stack(found)

    gaps = nonzero(columns.span(jnp.ones(())))
    return jax.vmap(along, (1, 1, 0, 0))(columns.values, y[columns.order], gaps, given)


def _peaks(times: Array, y: Array, gap: Array) -> tuple[Array, Array]:
    """Log periods down to two typical gaps, and how far the power stands out if it peaks there.

    The rows are put on a fine grid, for an FFT. It wraps around, which leaves the transform at its
    own frequencies as it is, however far apart the rows are. A trend has power at all low
    frequencies, so the power is judged against that within an octave too.
    """
    size, step = 2 ** math.ceil(math.log2(_OVERSAMPLING**2 * len(y) / 2)), gap / _OVERSAMPLING
    cells = (jnp.round((times - times[0]) / step) % size).astype(int)
    k = jnp.arange(size // (2 * _OVERSAMPLING) + 1)
    power = jnp.abs(jnp.fft.rfft(jnp.zeros(size, y.dtype).at[cells].add(y))[: len(k)]) ** 2
    sums, low, high = jnp.cumsum(jnp.log(nonzero(power))), k // 2, jnp.minimum(2 * k + 1, k[-1])
    surroundings = jnp.exp((sums[high] - sums[low]) / (high - low))
    peak = (power > jnp.roll(power, 1)) & (power >= jnp.roll(power, -1)) & (k > 0)
    return jnp.log(size * step / nonzero(k)), peak * power * jnp.log1p(power / surroundings)
