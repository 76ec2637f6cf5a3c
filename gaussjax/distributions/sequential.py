"""The Kalman update one reading at a time, by Carlson's triangular method.

Nothing is divided by a reading's noise, so it may be exact, sharp or vague, in any order. What
cancels to rounding is taken as 0: a repeated exact reading says nothing new, but its rounding would
pass for an exact reading of something else.
"""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from gaussjax.core.checks.rounding import eps
from gaussjax.core.numerics.linalg import diagonal
from gaussjax.core.numerics.roots import Decorrelation, decorrelate, flushed, in_turn
from gaussjax.core.transforms import tuning
from gaussjax.core.transforms.control import when
from gaussjax.core.transforms.derivatives import Push, with_rule
from gaussjax.core.transforms.tuning import is_tiny
from gaussjax.core.transforms.undefined import without_slope_in

_MARGIN = 16  # of the tolerance over the rounding itself, which must not compound


class Posterior(NamedTuple):
    """What an update found."""

    shift: Array  # of the mean
    travel: Array  # the sizes of the steps behind the shift, summed
    factor: Array
    possible: Array  # whether the exact readings agree with each other and with the prior
    semidefinite: Array  # whether the noise is a covariance
    exact: Array  # for each reading, whether the others leave it no noise
    unread: Array  # for each coordinate, whether an exact reading stopped short of it

    def without_slopes(
        self, value: Array, matrix: Array, noise: Array, entries: Array | bool = True
    ) -> Array:
        """``value``, which depends on the factor, with NaN for the derivatives that this lacks.

        Exact readings leave it none in their noise, or in the zeros that end their rows.
        """
        exact = self.exact if noise.ndim == 1 else self.exact[:, None] & self.exact
        unread = (np.tri(len(self.unread), dtype=bool) & self.unread).any(1)
        unread = unread & (self.exact[:, None] if noise.ndim == 1 else True)
        return without_slope_in(without_slope_in(value, noise, exact & entries), matrix, unread)


class _Reading(NamedTuple):
    row: Array
    terms: Array  # the sizes of the terms behind each entry of the row
    innovation: Array
    noise: Array
    rounding: Array  # of the innovation


class _Belief(NamedTuple):
    shift: Array
    factor: Array
    terms: Array  # for each entry of the factor, the size of the largest term behind it
    travel: Array


class _Step(NamedTuple):
    gain: Array
    precision: Array  # of the innovation, or 0 if the reading was certain
    possible: Array
    unread: Array


class _Update(NamedTuple):
    posterior: Posterior
    readings: _Reading  # as they were taken
    steps: _Step
    silent_noise: Array  # the noise that was taken to be 0


def one_at_a_time(
    factor: Array, matrix: Array, innovations: Array, noise: Array, rounding: Array, singular: bool
) -> Posterior:
    """The update by readings that differ from their prior means by ``innovations ± rounding``."""
    system = factor, matrix, innovations, noise, rounding
    update = functools.partial(_update, thorough=singular or len(matrix) > 2)
    found = update(*system).posterior
    shift = with_rule(functools.partial(_shift_rule, update), found.shift, found.shift, *system)
    return found._replace(shift=shift)


def _update(
    factor: Array, matrix: Array, innovations: Array, noise: Array, rounding: Array, thorough: bool
) -> _Update:
    """Make the readings independent, if their noise is a matrix, and take each in turn."""
    readings = _Reading(matrix, jnp.abs(matrix), innovations, noise, rounding)
    silent, semidefinite = jnp.where(noise == 0, noise, 0), jnp.array(True)
    if noise.ndim == 2:
        found = _decorrelated(factor, matrix, noise)
        signed, sizes = found.unmixing, jnp.abs(found.unmixing)
        readings = _Reading(
            signed @ matrix,
            sizes @ readings.terms,
            signed @ innovations,
            found.variances,
            sizes @ rounding,
        )
        silent, semidefinite = found.unexplained(noise), found.semidefinite
    exact = readings.noise == 0
    readings = readings._replace(noise=jnp.where(exact, 0, readings.noise))
    if not _is_short(matrix):  # Exact readings go first, before rounding has gathered.
        order = jnp.argsort(~exact, stable=True)
        readings = jax.tree.map(lambda part: part[order], readings)
        silent = silent[order] if silent.ndim == 1 else silent[order][:, order]
    zeros = jnp.zeros_like(factor[0])
    belief, steps = _sweep(
        functools.partial(_read, thorough),
        _Belief(zeros, factor, _terms(factor, thorough), zeros),
        readings,
    )
    below = flushed(belief.factor, _tolerance(factor) * belief.terms)
    after = jnp.where(np.tri(len(factor), k=-1, dtype=bool), below, belief.factor)
    flags = steps.possible.all(), semidefinite, exact, steps.unread.any(0)
    return _Update(Posterior(belief.shift, belief.travel, after, *flags), readings, steps, silent)


def _shift_rule(
    update: Callable[..., _Update], push: Push, _: Array, shift: Array, *system: Array
) -> Array:
    """The shift moves with the noise of exact readings too, unless one of them is repeated."""
    factor, matrix, _, noise, _ = system

    def corrected() -> Array:
        found, readings, steps, _ = update(*system)
        found = found._replace(unread=found.unread & (len(matrix) > 1))
        repeated = (steps.precision == 0).any()
        change = push(lambda shift, *s: found.without_slopes(shift, s[1], s[3], repeated))
        change += _through_silent_noise(
            push(lambda _, *s: update(*s).silent_noise), readings, steps
        )
        # Second derivatives in that noise would double the cost of a tiny filter's gradient.
        return change * found.without_slopes(jnp.ones((), shift.dtype), matrix, noise)

    if _is_short(matrix):
        return corrected()
    variances = noise if noise.ndim == 1 else _decorrelated(factor, matrix, noise).variances
    return when((variances == 0).any(), corrected, push(lambda shift, *_: shift))


def _decorrelated(factor: Array, matrix: Array, noise: Array) -> Decorrelation:
    # The vaguest reading goes first: taken from a sharper one, it is scaled down, not up.
    return decorrelate(noise, units=((matrix @ factor) ** 2).sum(1))


def _tolerance(factor: Array) -> float:
    """The rounding that an entry may gather, as a share of the largest term behind it."""
    return eps(factor) ** (5 / 6)  # 14 epsilons of float32, or 400 of float64


def _terms(factor: Array, thorough: bool) -> Array:
    """The row of a coordinate that others determine is itself what a cancellation left."""
    sizes, live = jnp.abs(factor), diagonal(factor) > 0
    terms = sizes * jnp.where(live, 1, eps(factor) ** (-1 / 5))[:, None]
    if thorough:  # An entry that should be 0 may hold the rounding of the others in its row.
        terms = jnp.maximum(terms, jnp.tril(~live[:, None] & live) * sizes.max(1, keepdims=True))
    return terms


def _read(thorough: bool, belief: _Belief, reading: _Reading) -> tuple[_Belief, _Step]:
    """One reading ``h x + noise``. With ``f = h L``, this rotates each column of L into the gain:

        [√noise  f]      [√variance        0]
        [0       L]  ->  [gain √variance  L']

    The last column goes first, which keeps L' triangular. Running sums do every rotation.
    """
    shift, factor, terms, travel = belief
    h, h_terms, innovation, noise, rounding = reading
    f_terms = h_terms @ terms
    f_rounding = _tolerance(factor) * f_terms
    f = flushed(h @ factor, f_rounding)
    variances, covariances = _tails(jnp.add, f**2, noise), _tails(jnp.add, factor * f)
    # Where a variance is 0, so is all that its inverse multiplies.
    certain = variances == 0
    inverses = jax.lax.rsqrt(jnp.where(certain, 1, variances))
    cos = jnp.where(certain[:-1], 1, (variances * inverses)[1:] * inverses[:-1])
    sin = f * inverses[:-1]
    after = jnp.tril(cos * factor - sin * inverses[1:] * covariances[:, 1:])
    gain = covariances[:, 0] * inverses[0] * inverses[0]
    inherited = cos * terms
    if thorough:  # Over many readings, rounding also passes from one column to another.
        mixed = _tails(jnp.maximum, terms * jnp.abs(f)) * inverses
        inherited = jnp.maximum(inherited, jnp.abs(sin) * mixed[:, 1:])
        # An exact reading that nearly repeats others has a large gain, on its rounding too.
        magnified = jnp.outer(jnp.abs(gain), jnp.where(noise == 0, f_terms / _MARGIN, 0))
        inherited = jnp.maximum(inherited, magnified)
    terms = jnp.maximum(inherited, jnp.abs(after))

    innovation -= h @ shift
    slack = 16 * rounding + h_terms @ (math.sqrt(eps(f)) * travel)
    slack += f_rounding.max()
    possible = ~certain[0] | (jnp.abs(innovation) <= slack)
    unread = ~certain[0] & certain[:-1] & (diagonal(factor) > 0)
    step = gain * innovation
    moved = _Belief(shift + step, after, jnp.tril(terms), travel + jnp.abs(step))
    return moved, _Step(gain, jnp.where(certain[0], 0, inverses[0] ** 2), possible, unread)


def _tails(combine: Callable[[Array, Array], Array], array: Array, last: Array | int = 0) -> Array:
    """Along the last axis, and with ``last`` appended, the sum or maximum of each tail."""
    padded = jnp.concatenate([array, jnp.full_like(array[..., :1], last)], -1)
    if not is_tiny(array.shape[-1]):
        running = jax.lax.cumsum if combine is jnp.add else jax.lax.cummax
        return running(padded, array.ndim - 1, reverse=True)
    return jnp.stack(
        list(itertools.accumulate(jnp.unstack(padded, axis=-1)[::-1], combine))[::-1], -1
    )


def _through_silent_noise(noise: Array, readings: _Reading, steps: _Step) -> Array:
    """What a small noise N adds to the shift of an update that took it to be 0.

    With gain K and innovations v of covariance S, that is ``-K N inv(S) v``.
    """
    rows, innovations, gains = readings.row, readings.innovation, steps.gain
    zeros = jnp.zeros_like(gains[0])

    def filtered(values: Array) -> tuple[Array, Array]:
        def step(shift: Array, part: tuple[Array, ...]) -> tuple[Array, Array]:
            value, row, gain = part
            innovation = value - row @ shift
            return shift + gain * innovation, innovation

        return _sweep(step, zeros, (values, rows, gains))

    def explained(values: Array) -> Array:
        def step(total: Array, part: tuple[Array, ...]) -> tuple[Array, Array]:
            value, row, gain = part
            weight = value - gain @ total
            return total + row * weight, weight

        parts = filtered(values)[1] * steps.precision, rows, gains
        solved = _sweep(step, zeros, jax.tree.map(lambda part: part[::-1], parts))[1][::-1]
        return noise @ solved if noise.ndim == 2 else noise * solved

    return -filtered(explained(innovations))[0]


def _is_short(rows: Array) -> bool:
    return is_tiny(len(rows)) and rows.size <= tuning.UNROLLED_ENTRIES


def _sweep[State, Output](
    step: Callable[[State, Any], tuple[State, Output]], state: State, parts: tuple[Array, ...]
) -> tuple[State, Output]:
    """A scan over readings, in which readings of zeros do nothing. ``parts[1]`` is ``(m, d)``."""
    if is_tiny(m := len(parts[1])):

        def indexed(state: State, i: Array | int) -> tuple[State, Output]:
            return step(state, jax.tree.map(lambda part: part[i], parts))

        return in_turn(indexed, state, m, _is_short(parts[1]))
    # In √m runs, each recomputed in a backward pass, which would otherwise keep m factors.
    side = math.isqrt(m - 1) + 1

    def folded(part: Array) -> Array:
        padding = jnp.zeros((side**2 - m, *part.shape[1:]), part.dtype)
        return jnp.concatenate([part, padding]).reshape(side, side, *part.shape[1:])

    run = jax.checkpoint(lambda state, parts: jax.lax.scan(step, state, parts))
    state, outputs = jax.lax.scan(run, state, jax.tree.map(folded, parts))
    return state, jax.tree.map(lambda output: jax.lax.collapse(output, 0, 2)[:m], outputs)
