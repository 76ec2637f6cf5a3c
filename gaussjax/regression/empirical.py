"""Choosing a linear model's prior and noise by their evidence."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.floats import eps, nonzero
from gaussjax.core.gram import gram_root, reflected_columns
from gaussjax.core.lapack import decompose
from gaussjax.optim.implicit import at_minimum
from gaussjax.optim.minimise import Minimum, minimise
from gaussjax.regression.digest import Digest
from gaussjax.regression.evidence import infer, standardised

_SURVEY_SIZE = 384
_TOLERANCE = 1e-13  # in nats for each row
_LEG = 200  # the most steps before a search with many variances takes new units


class Choice(NamedTuple):
    factor: Array  # of the prior
    noise: Array
    converged: Array
    steps: Array


class _Coding(NamedTuple):
    """How a vector of order 1 stands for the noise, and then for multiples of the prior variances.

    A standard deviation is fitted through its inverse hyperbolic sine. That is a logarithm when it
    is large, and makes 0, where the evidence often peaks, an ordinary point.
    """

    spread: Array  # the variance of the targets
    signals: Array  # the variance that each multiple adds to the targets, for each unit of it
    units: Array | None  # the multiples at which signal equals noise, or None if they stay 1

    def floor(self, gains: Array) -> Array:
        """The rounding in the targets and the fit, which is all that data without noise have."""
        return (2 * eps(gains)) ** 2 * (self.spread + (gains * self.signals).sum())

    def noise(self, params: Array, given: Array | None) -> Array:
        if given is not None:
            return given
        return self.floor(self.gains(params)) + self.spread * jnp.exp(params[0])

    def gains(self, params: Array) -> Array:
        if self.units is None:
            return jnp.ones_like(params[1:])
        return self.units * (jnp.sinh(params[1:]) ** 2 + eps(params) ** 2)

    def encode(self, log_noise: Array, gains: Array, least: Array | float = 0.0) -> Array:
        angles = jnp.arcsinh(jnp.sqrt(gains / (1 if self.units is None else self.units)))
        return jnp.append(log_noise, jnp.maximum(angles, least))


class _Spectrum(NamedTuple):
    """The evidence in O(d), for a prior that has one multiple."""

    power: Array  # the squared singular values of A
    along: Array  # the squared parts of b along them
    rest: Array  # the square of what is left of b
    df: Array

    @classmethod
    def of(cls, rows: Array, b: Array, df: Array) -> Self:
        a = rows
        if a.shape[1] > len(a):
            a = gram_root(rows @ rows.T, lambda: reflected_columns(rows)).upper.T
        longest_first = a[:, jnp.argsort(-(a**2).sum(0))]
        vectors, values, _ = decompose(jnp.linalg.svd, longest_first, full_matrices=False)
        return cls(values**2, (b @ vectors) ** 2, ((b - vectors @ (b @ vectors)) ** 2).sum(), df)

    def misfit(self, ratio: Array) -> Array:
        """The penalised sum of squares, where the multiple is ``ratio`` times the noise."""
        return (self.along / (1 + ratio * self.power)).sum() + self.rest

    def loss(self, noise: Array, gain: Array, spread: Array) -> Array:
        """Minus the log evidence for each row, but for a constant."""
        volume = jnp.log1p(gain / noise * self.power).sum()
        return (
            (self.misfit(gain / noise) / noise + volume) / self.df + jnp.log(noise / spread)
        ) / 2


def maximise_evidence(
    digest: Digest,
    mean: Array,
    factor: Array,
    noise: Array | None,
    *,
    free_scale: bool,
    ard: bool,
    max_steps: Any,
) -> Choice:
    """Fit the noise if it is ``None``, and a multiple of ``factor``, with ``ard`` one a column."""
    model = digest, mean, factor, noise
    fixed = jax.lax.stop_gradient(model)
    (a, b), given = standardised(fixed[0].rows, *fixed[1:3]), fixed[3]
    df, energy = jnp.maximum(fixed[0].count - digest.intercept, 1), b @ b
    spread = jnp.where(energy > 0, energy / df, nonzero(fixed[0].centre[-1] ** 2))
    spectrum, squares = _Spectrum.of(a, b, df), (a**2).sum(0)
    coding = _Coding(spread, squares.sum() / df, None)
    first_noise, gain = _survey(spectrum, coding, given, free_scale)
    log_noise = jnp.log(first_noise / spread)

    def loss(model: Any, coding: _Coding, params: Array) -> Array:
        digest, mean, factor, noise = model
        prior = factor * jnp.sqrt(coding.gains(params))
        return -infer(digest, mean, prior, coding.noise(params, noise)).log_evidence / df

    if ard:
        start = _Coding(spread, squares / df, first_noise / nonzero(squares))
        # Each column starts well clear of 0, where its slope would vanish.
        params = start.encode(log_noise, gain, least=1.0)
        coding, best = _in_legs(lambda *at: loss(fixed, *at), start, params, given, df, max_steps)
    else:
        if free_scale:
            coding = coding._replace(units=first_noise / nonzero(spectrum.power.max()))
        best = _minimise(
            lambda at: spectrum.loss(coding.noise(at, given), coding.gains(at)[0], spread),
            coding.encode(log_noise, gain),
            df,
            max_steps,
        )
    params = at_minimum(lambda params: loss(model, coding, params), best.params)
    chosen = factor * jnp.sqrt(coding.gains(params))
    return Choice(chosen, coding.noise(params, noise), best.converged, best.steps)


def _survey(
    spectrum: _Spectrum, coding: _Coding, given: Array | None, free_scale: bool
) -> tuple[Array, Array]:
    """The best noise and multiple on a grid, since the evidence can have several peaks.

    The grid is of their ratio. If both are free, the best noise at each is the mean misfit.
    """
    span, spread = -math.log(eps(coding.spread)), coding.spread
    steps = jnp.linspace(-12, 3.5 * span, _SURVEY_SIZE, dtype=spread.dtype)
    typical = spectrum.df / nonzero(spectrum.power.sum())

    one = jnp.ones_like(spread)

    def candidate(step: Array) -> tuple[Array, Array]:
        if not free_scale:
            return coding.floor(one) + spread * jnp.exp(-step), one
        if given is not None:
            return given, typical * jnp.minimum(given, spread) * jnp.exp(step)
        ratio = typical * jnp.exp(step)
        noise = jnp.maximum(spectrum.misfit(ratio) / spectrum.df, coding.floor(0 * one))
        return jnp.maximum(noise, coding.floor(ratio * noise)), ratio * noise

    noises, gains = jax.vmap(candidate)(steps)
    values = jax.vmap(spectrum.loss, (0, 0, None))(noises, gains, spread)
    # Where the evidence levels off as the noise goes to 0, rounding must not pick the place.
    best = jnp.argmax(values <= jnp.nanmin(values) + 100 * _TOLERANCE)
    return noises[best], gains[best]


def _minimise(loss: Callable[[Array], Array], start: Array, df: Array, max_steps: Any) -> Minimum:
    # Curvatures are of order 1 in the whole evidence, not in its mean over rows.
    stretch = jnp.ones_like(start).at[0].set(jax.lax.rsqrt(jnp.sqrt(df)))
    found = minimise(lambda p: loss(stretch * p), start / stretch, max_steps, tolerance=_TOLERANCE)
    return found._replace(params=stretch * found.params)


def _in_legs(
    loss: Callable[[_Coding, Array], Array],
    coding: _Coding,
    start: Array,
    given: Array | None,
    df: Array,
    max_steps: Any,
) -> tuple[_Coding, Minimum]:
    """Minimise, in units that follow the noise. In those of a far greater one, 0 is a cusp."""
    assert coding.units is not None
    per_noise = coding.units / coding.noise(start, given)

    def leg(state: tuple[_Coding, Minimum]) -> tuple[_Coding, Minimum]:
        before, so_far = state
        noise = before.noise(so_far.params, given)
        after = before._replace(units=per_noise * noise)
        params = after.encode(so_far.params[0], before.gains(so_far.params))
        budget = jnp.minimum(max_steps - jnp.maximum(so_far.steps, 0), _LEG)
        found = _minimise(lambda params: loss(after, params), params, df, budget)
        settled = found.converged & (after.noise(found.params, given) > noise / 100)
        steps = found.steps + jnp.maximum(so_far.steps, 0)
        return after, found._replace(steps=steps, converged=settled)

    def unfinished(state: tuple[_Coding, Minimum]) -> Array:
        best = state[1]
        return (
            ~best.converged & (best.steps < max_steps) & ((best.steps < 0) | (best.value < jnp.inf))
        )

    return jax.lax.while_loop(unfinished, leg, (coding, Minimum.before(start)))
