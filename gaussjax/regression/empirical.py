"""Choosing a linear model's prior and noise by their evidence."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.checks.rounding import eps
from gaussjax.core.numerics.floats import nonzero
from gaussjax.core.numerics.gram import gram_root, reflected_columns
from gaussjax.core.numerics.lapack import decompose
from gaussjax.core.numerics.linalg import times
from gaussjax.core.transforms.control import choose
from gaussjax.distributions.covariance.factored import Factored
from gaussjax.optim.descent import Run, descend
from gaussjax.optim.implicit import at_minimum
from gaussjax.regression.digest import Digest
from gaussjax.regression.evidence import infer, sparsity_and_quality, standardised

_SURVEY_SIZE = 384
_TOLERANCE = 1e-13  # in nats for each row
_LEG = 200  # the most steps before a search with many variances takes new units
_WORTH_A_JUMP = 1e-4  # in nats


class Choice(NamedTuple):
    cov: Factored  # of the prior
    noise: Array
    converged: Array
    steps: Array
    interpolates: Array | None  # whether ARD has fitted the noise too, and left none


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


class _Problem(NamedTuple):
    """The data, the prior whose multiples are sought, and the noise if it is given."""

    digest: Digest
    mean: Array
    cov: Factored
    noise: Array | None
    copies: Array | int

    @property
    def df(self) -> Array:
        return jnp.maximum(self.digest.count - self.copies - self.digest.intercept, 1)

    def standardised(self) -> tuple[Array, Array]:
        return standardised(self.digest.rows, self.mean, self.cov)

    def loss(self, coding: _Coding, params: Array) -> Array:
        """Minus the log evidence for each row, with the copies of a row merged into its weight."""
        prior, noise = (
            self.cov.scaled(jnp.sqrt(coding.gains(params))),
            coding.noise(params, self.noise),
        )
        evidence = infer(self.digest, self.mean, prior, noise).log_evidence
        return -(evidence + self.copies * jnp.log(noise / coding.spread) / 2) / self.df


def maximise_evidence(
    digest: Digest,
    mean: Array,
    cov: Factored,
    noise: Array | None,
    *,
    copies: Array | int,
    free_scale: bool,
    ard: bool,
    max_steps: Any,
) -> Choice:
    """Fit the noise if it is ``None``, and a multiple of ``cov``, with ``ard`` one a column."""
    problem = _Problem(digest, mean, cov, noise, copies)
    fixed = jax.lax.stop_gradient(problem)
    _, b = fixed.standardised()
    spread = jnp.where(b @ b > 0, b @ b / fixed.df, nonzero(fixed.digest.centre[-1] ** 2))
    if ard:
        coding, best = _fit_each_variance(fixed, spread, max_steps)
    else:
        coding, best = _fit_one_variance(fixed, spread, free_scale, max_steps)
    params = at_minimum(lambda params: problem.loss(coding, params), best.params)
    chosen = cov.scaled(jnp.sqrt(coding.gains(params)))
    interpolates = (
        _residual_df(fixed, coding, best.params) < 0.01 if ard and noise is None else None
    )
    return Choice(chosen, coding.noise(params, noise), best.converged, best.steps, interpolates)


def _fit_one_variance(
    problem: _Problem, spread: Array, free_scale: bool, max_steps: Any
) -> tuple[_Coding, Run]:
    (a, b), given, df = problem.standardised(), problem.noise, problem.df
    spectrum, coding = _Spectrum.of(a, b, df), _Coding(spread, (a**2).sum() / df, None)
    noise, gain = _survey(spectrum, coding, given, free_scale)
    if free_scale:
        coding = coding._replace(units=noise / nonzero(spectrum.power.max()))

    def loss(params: Array) -> Array:
        return spectrum.loss(coding.noise(params, given), coding.gains(params)[0], spread)

    return coding, _descend(loss, coding.encode(jnp.log(noise / spread), gain), df, max_steps)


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


def _descend(loss: Callable[[Array], Array], start: Array, df: Array, max_steps: Any) -> Run:
    # Curvatures are of order 1 in the whole evidence, not in its mean over rows.
    stretch = jnp.ones_like(start).at[0].set(jax.lax.rsqrt(jnp.sqrt(df)))
    found = descend(lambda p: loss(stretch * p), start / stretch, max_steps, tolerance=_TOLERANCE)
    return found._replace(params=stretch * found.params)


def _fit_each_variance(problem: _Problem, spread: Array, max_steps: Any) -> tuple[_Coding, Run]:
    """Automatic relevance determination, whose evidence has many peaks.

    The search goes in legs. After each it takes new units, since in those of a far greater noise
    0 is a cusp, and in those of a far smaller one a plateau. A column's noise includes what the
    other columns could explain. It then jumps to the best of a few rival points, if that is higher.
    """
    given, df, (a, b) = problem.noise, problem.df, problem.standardised()
    squares = (a**2).sum(0)
    log_noises, landmarks = _landmarks(problem, spread, squares, max_steps)

    def leg(state: tuple[_Coding, Run]) -> tuple[_Coding, Run]:
        before, so_far = state
        spent = jnp.maximum(so_far.steps, 0)
        budget = jnp.minimum(max_steps - spent, _LEG)
        found = _descend(functools.partial(problem.loss, before), so_far.params, df, budget)
        noise, gains = before.noise(found.params, given), before.gains(found.params)
        settled = found.converged & (noise > before.noise(so_far.params, given) / 100)
        unit = jax.lax.rsqrt(noise)
        sparsity, quality = sparsity_and_quality(unit * a, unit * b, gains)
        uncertainty = jnp.where(sparsity > 0, 1 / sparsity - gains, 0)  # under a flat prior
        after = before._replace(units=jnp.maximum(uncertainty, noise / nonzero(squares)))
        stay = Run(after.encode(found.params[0], gains), found.value, found.steps + spent, settled)

        revived = jax.vmap(after.encode, (None, 0))(
            found.params[0], _revivals(gains, sparsity, quality)
        )
        rivals = jnp.vstack([jax.vmap(after.encode)(log_noises, landmarks), revived])
        values = jax.lax.map(functools.partial(problem.loss, after), rivals)
        best, steps = jnp.nanargmin(values), stay.steps + (stay.steps < max_steps)
        jump = Run(rivals[best], values[best], steps, jnp.array(False))
        margin = _WORTH_A_JUMP / df + 8 * eps(values) * jnp.abs(jump.value)
        return after, choose(jump.value < stay.value - margin, jump, stay)

    def unfinished(state: tuple[_Coding, Run]) -> Array:
        best = state[1]
        return (
            ~best.converged & (best.steps < max_steps) & ((best.steps < 0) | (best.value < jnp.inf))
        )

    noise = spread * jnp.exp(log_noises[0]) if given is None else given
    first = _Coding(spread, squares / df, noise / nonzero(squares))
    # Each column starts well clear of 0, where its slope would vanish.
    start = first.encode(log_noises[0], landmarks[0], least=1.0)
    return jax.lax.while_loop(unfinished, leg, (first, Run.before(start)))


def _residual_df(problem: _Problem, coding: _Coding, params: Array) -> Array:
    """The rows less the coefficients that they determine: what is left to show the noise."""
    gains, unit = coding.gains(params), jax.lax.rsqrt(coding.noise(params, None))
    a, b = problem.standardised()
    sparsity, _ = sparsity_and_quality(unit * a, unit * b, gains)
    return problem.df - gains @ sparsity


def _landmarks(
    problem: _Problem, spread: Array, squares: Array, max_steps: Any
) -> tuple[Array, Array]:
    """The logs of ``noise / spread``, and the multiples, of three fits that ARD contains.

    Two share one variance, among the standardised columns and among the raw ones. The third has
    the squares of the least-squares coefficients, and finds columns that only matter together.
    """

    def shared(scale: Array) -> tuple[Array, Array]:
        scaled = problem._replace(cov=problem.cov.scaled(scale))
        coding, best = _fit_one_variance(scaled, spread, True, max_steps)
        noise = coding.noise(best.params, problem.noise)
        return jnp.log(noise / spread), scale**2 * coding.gains(best.params)

    raw = problem.cov.pivots().min() / problem.cov.pivots()
    log_noises, gains = jax.lax.map(shared, jnp.stack([jnp.ones_like(raw), raw]))
    vague, (a, b) = jnp.sqrt(spread / nonzero(squares) / eps(spread)), problem.standardised()
    coef = vague * infer(problem.digest, problem.mean, problem.cov.scaled(vague), spread).mean
    unexplained = ((b - times(a, coef)) ** 2).sum() / problem.df / spread
    log_noise = jnp.log(unexplained + eps(spread) ** 2)
    return jnp.append(log_noises, log_noise), jnp.vstack([gains, coef**2])


def _revivals(gains: Array, sparsity: Array, quality: Array) -> Array:
    """``gains`` with the most useful pruned column brought back, and with all the useful ones.

    Adding ``(Q² - S) / S²`` to a variance raises the evidence by ``(r - 1 - log r) / 2``, where
    ``r = Q² / S``. A descent cannot see that, since the slope at a pruned column is 0.
    """
    pruned = gains * sparsity < 0.5  # The prior says more of the coefficient than the data do.
    excess = jnp.where(pruned, jnp.maximum(quality**2 / nonzero(sparsity) - 1, 0), 0)
    chosen = jnp.stack([jnp.arange(len(gains)) == jnp.argmax(excess), excess > 0])
    return gains + chosen * excess / nonzero(sparsity)
