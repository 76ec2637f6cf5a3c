"""One prior variance v for all the columns: the best point of a grid, and then a descent.

C is diagonal in the left singular vectors uᵢ of A, whatever v is. With singular values sᵢ, and r
the part of b outside those vectors, each evaluation after the SVD costs O(d):

    σ² bᵀ inv(C) b = Σ (uᵢᵀb)² / (1 + sᵢ² v / σ²) + ‖r‖²
    log det C = Σ log(1 + sᵢ² v / σ²) + df log σ²
"""

import math
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.checks.rounding import eps
from gaussjax.core.numerics.floats import nonzero
from gaussjax.core.numerics.gram import gram_root, reflected_columns
from gaussjax.core.numerics.lapack import decompose
from gaussjax.optim.descent import Run
from gaussjax.regression.empirical.problem import TOLERANCE, Coding, Problem, local_minimum

# The grid is of the log of signal over noise. It runs from a signal that is all but lost, to
# beyond ``2 log(1 / eps)``, where the noise is only rounding.
_GRID_SIZE = 384
_GRID_START = -12
_GRID_END = 3.5  # times log(1 / eps)
# Where the evidence levels off as the noise goes to 0, rounding must not pick the place.
_TIE = 100 * TOLERANCE


class _Spectrum(NamedTuple):
    """A and b in the singular vectors of A."""

    power: Array  # sᵢ²
    along: Array  # (uᵢᵀb)²
    rest: Array  # ‖r‖²
    df: Array

    @classmethod
    def of(cls, rows: Array, b: Array, df: Array) -> Self:
        a = rows
        if a.shape[1] > len(a):  # A square root of A Aᵀ has the same u and s, and is smaller.
            a = gram_root(rows @ rows.T, lambda: reflected_columns(rows)).upper.T
        longest_first = a[:, jnp.argsort(-(a**2).sum(0))]
        u, s, _ = decompose(jnp.linalg.svd, longest_first, full_matrices=False)
        return cls(s**2, (b @ u) ** 2, ((b - u @ (b @ u)) ** 2).sum(), df)

    def misfit(self, ratio: Array) -> Array:
        """``σ² bᵀ inv(C) b``, the penalised sum of squares, where ``ratio`` is ``v / σ²``."""
        return (self.along / (1 + ratio * self.power)).sum() + self.rest

    def loss(self, noise: Array, variance: Array, spread: Array) -> Array:
        """Minus the log evidence for each row, but for a constant."""
        log_det = jnp.log1p(variance / noise * self.power).sum()
        quadratic = self.misfit(variance / noise) / noise
        return ((quadratic + log_det) / self.df + jnp.log(noise / spread)) / 2


def fit_one_variance(
    problem: Problem, spread: Array, free_scale: bool, max_steps: Array | int
) -> tuple[Coding, Run]:
    """Fit the noise unless it is given, and with ``free_scale`` v, which otherwise stays 1."""
    a, b = problem.standardised()
    given, df = problem.noise, problem.df
    spectrum = _Spectrum.of(a, b, df)
    coding = Coding(spread, signals=(a**2).sum() / df, units=None)
    noise, variance = _best_on_grid(spectrum, coding, given, free_scale)
    if free_scale:
        coding = coding._replace(units=noise / nonzero(spectrum.power.max()))

    def loss(params: Array) -> Array:
        return spectrum.loss(coding.noise(params, given), coding.variances(params)[0], spread)

    start = coding.encode(jnp.log(noise / spread), variance)
    return coding, local_minimum(loss, start, df, max_steps)


def _best_on_grid(
    spectrum: _Spectrum, coding: Coding, given: Array | None, free_scale: bool
) -> tuple[Array, Array]:
    """The best σ² and v on a grid of their ratio, since the evidence can have several peaks."""
    spread = coding.spread
    end = _GRID_END * -math.log(eps(spread))
    grid = jnp.linspace(_GRID_START, end, _GRID_SIZE, dtype=spread.dtype)
    even = spectrum.df / nonzero(spectrum.power.sum())  # the v / σ² at which signal equals noise
    one = jnp.ones_like(spread)

    def candidate(log_ratio: Array) -> tuple[Array, Array]:
        if not free_scale:
            return coding.floor(one) + spread * jnp.exp(-log_ratio), one
        if given is not None:
            return given, even * jnp.minimum(given, spread) * jnp.exp(log_ratio)
        # With both free, the best noise at each ratio is the mean misfit.
        ratio = even * jnp.exp(log_ratio)
        noise = jnp.maximum(spectrum.misfit(ratio) / spectrum.df, coding.floor(0 * one))
        return jnp.maximum(noise, coding.floor(ratio * noise)), ratio * noise

    noises, variances = jax.vmap(candidate)(grid)
    losses = jax.vmap(spectrum.loss, (0, 0, None))(noises, variances, spread)
    best = jnp.argmax(losses <= jnp.nanmin(losses) + _TIE)
    return noises[best], variances[best]
