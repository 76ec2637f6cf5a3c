"""A step length for a convex function, however sharply it turns."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.checks.rounding import eps

# A Newton step along an exponential tail leaves 1/e of the slope, and should be lengthened.
_FLAT_ENOUGH = 1 / 4
_MAX_TRIALS = 200
_ROUNDING = 16  # epsilons of the value, by which it may rise and still count as lower


class _Bracket(NamedTuple):
    low: Array  # the function still falls here
    high: Array  # it rises here
    trial: Array
    trials: Array
    done: Array


def step_length(
    along: Callable[[Array], tuple[Array, Array]],
    value: Array,
    slope: Array,
    longest: Array | float,
) -> Array:
    """A length at which the function is lower and nearly flat: 1, or by doubling and bisection.

    ``along`` gives the value and the slope at a length; those at 0 are ``value`` and ``slope``.
    The doubling stops at ``longest``.
    """

    def narrow(bracket: _Bracket) -> _Bracket:
        low, high, trial, trials, _ = bracket
        new_value, new_slope = along(trial)
        falls = new_slope <= 0
        lower = new_value <= value + _ROUNDING * eps(value) * jnp.abs(value)
        good = (falls | lower) & (jnp.abs(new_slope) <= -_FLAT_ENOUGH * slope)
        low, high = jnp.where(falls | good, trial, low), jnp.where(falls, high, trial)
        inside = jnp.where(low > 0, (low + high) / 2, high / 4)
        trial = jnp.where(high < jnp.inf, inside, 2 * low)
        exhausted = (trial > longest) | (trial == low) | (trial == high) | (trials >= _MAX_TRIALS)
        return _Bracket(low, high, trial, trials + 1, good | exhausted)

    zero = jnp.zeros_like(value)
    first = _Bracket(zero, zero + jnp.inf, zero + 1, jnp.int32(1), ~(slope < 0))
    return jax.lax.while_loop(lambda bracket: ~bracket.done, narrow, first).low
