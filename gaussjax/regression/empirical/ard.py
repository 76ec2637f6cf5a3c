"""Automatic relevance determination: a prior variance vⱼ for each column aⱼ of A.

This evidence has many peaks, so the search goes in rounds of three steps, until a descent has
converged and no jump gains:

1. Descend, by L-BFGS.
2. Rescale the parameters. In the units of a far greater noise, v = 0 is a cusp, and in those of a
   far smaller one it is a plateau.
3. Jump to the best of a few rival points, if its evidence is higher.

Steps 2 and 3 use Tipping and Faul's sparsity ``Sⱼ = aⱼᵀ inv(C) aⱼ`` and quality
``Qⱼ = aⱼᵀ inv(C) b``.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.checks.rounding import eps
from gaussjax.core.numerics.floats import nonzero
from gaussjax.core.numerics.linalg import times
from gaussjax.core.transforms.control import choose
from gaussjax.optim.descent import Run
from gaussjax.regression.empirical.problem import Coding, Problem, local_minimum
from gaussjax.regression.empirical.shared import fit_one_variance
from gaussjax.regression.evidence import infer, sparsity_and_quality

_STEPS_IN_A_ROUND = 200
# A descent in which the noise fell by this factor ended in the wrong units, so it is run again.
_STALE_UNITS = 100
_WORTH_A_JUMP = 1e-4  # in nats


class _Starts(NamedTuple):
    """Some simpler fits, one in each row."""

    log_noises: Array  # log(σ² / spread)
    variances: Array


class _State(NamedTuple):
    coding: Coding
    best: Run


class _Search(NamedTuple):
    """What stays the same from round to round."""

    problem: Problem
    df: Array
    a: Array
    b: Array
    squares: Array  # ‖aⱼ‖²
    starts: _Starts
    max_steps: Array | int

    def unfinished(self, state: _State) -> Array:
        best = state.best
        going = ~best.converged & (best.steps < self.max_steps)
        # The loss is infinite before the first round, and after one only if it has failed.
        return going & ((best.steps < 0) | (best.value < jnp.inf))

    def round(self, state: _State) -> _State:
        coding, before, given = state.coding, state.best, self.problem.noise

        # 1. Descend.
        spent = jnp.maximum(before.steps, 0)
        budget = jnp.minimum(self.max_steps - spent, _STEPS_IN_A_ROUND)
        found = local_minimum(partial(self.problem.loss, coding), before.params, self.df, budget)
        noise, variances = coding.noise(found.params, given), coding.variances(found.params)
        settled = found.converged & (noise > coding.noise(before.params, given) / _STALE_UNITS)

        # 2. Rescale.
        unit = jax.lax.rsqrt(noise)
        sparsity, quality = sparsity_and_quality(unit * self.a, unit * self.b, variances)
        rescaled = coding._replace(units=self._units(noise, variances, sparsity))
        params = rescaled.encode(found.params[0], variances)
        stay = Run(params, found.value, found.steps + spent, settled)

        # 3. Jump.
        encode_each = jax.vmap(rescaled.encode, (None, 0))
        revived = encode_each(found.params[0], _revivals(variances, sparsity, quality))
        rivals = jnp.vstack([jax.vmap(rescaled.encode)(*self.starts), revived])
        return _State(rescaled, self._jump(rescaled, stay, rivals))

    def _units(self, noise: Array, variances: Array, sparsity: Array) -> Array:
        """``1 / Sⱼ - vⱼ``, the posterior variance that uⱼ would have under a flat prior.

        It is more than ``σ² / ‖aⱼ‖²`` by what the other columns could explain.
        """
        uncertainty = jnp.where(sparsity > 0, 1 / sparsity - variances, 0)
        return jnp.maximum(uncertainty, noise / nonzero(self.squares))

    def _jump(self, coding: Coding, stay: Run, rivals: Array) -> Run:
        """The best of the ``rivals``, which counts as a step, if it clearly beats ``stay``."""
        losses = jax.lax.map(partial(self.problem.loss, coding), rivals)
        best = jnp.nanargmin(losses)
        steps = stay.steps + (stay.steps < self.max_steps)
        jump = Run(rivals[best], losses[best], steps, converged=jnp.array(False))
        margin = _WORTH_A_JUMP / self.df + 8 * eps(losses) * jnp.abs(jump.value)
        return choose(jump.value < stay.value - margin, jump, stay)


def fit_each_variance(
    problem: Problem, spread: Array, max_steps: Array | int
) -> tuple[Coding, Run]:
    """Fit each vⱼ, and the noise unless it is given."""
    df = problem.df
    a, b = problem.standardised()
    squares = (a**2).sum(0)
    starts = _simpler_fits(problem, spread, squares, max_steps)
    search = _Search(problem, df, a, b, squares, starts, max_steps)

    noise = spread * jnp.exp(starts.log_noises[0]) if problem.noise is None else problem.noise
    coding = Coding(spread, signals=squares / df, units=noise / nonzero(squares))
    # Each column starts well clear of 0, where its slope would vanish.
    params = coding.encode(starts.log_noises[0], starts.variances[0], least=1.0)
    return jax.lax.while_loop(search.unfinished, search.round, _State(coding, Run.before(params)))


def residual_df(problem: Problem, coding: Coding, params: Array) -> Array:
    """``df - Σ vⱼ Sⱼ``: the rows less the coefficients that they determine."""
    variances = coding.variances(params)
    unit = jax.lax.rsqrt(coding.noise(params, None))
    a, b = problem.standardised()
    sparsity, _ = sparsity_and_quality(unit * a, unit * b, variances)
    return problem.df - variances @ sparsity


def _simpler_fits(
    problem: Problem, spread: Array, squares: Array, max_steps: Array | int
) -> _Starts:
    """Three fits that ARD contains. The search starts at the first, and may jump to any.

    Two share one variance, among the standardised columns and among the raw ones. The third has
    the squares of the least-squares coefficients, and finds columns that only matter together.
    """

    def shared(scale: Array) -> tuple[Array, Array]:
        scaled = problem._replace(cov=problem.cov.scaled(scale))
        coding, best = fit_one_variance(scaled, spread, free_scale=True, max_steps=max_steps)
        noise = coding.noise(best.params, problem.noise)
        return jnp.log(noise / spread), scale**2 * coding.variances(best.params)

    raw = problem.cov.pivots().min() / problem.cov.pivots()
    log_noises, variances = jax.lax.map(shared, jnp.stack([jnp.ones_like(raw), raw]))
    log_noise, coef = _least_squares(problem, spread, squares)
    return _Starts(jnp.append(log_noises, log_noise), jnp.vstack([variances, coef**2]))


def _least_squares(problem: Problem, spread: Array, squares: Array) -> tuple[Array, Array]:
    """``log(σ² / spread)`` and u, under a prior so vague that it only settles ties."""
    vague = jnp.sqrt(spread / nonzero(squares) / eps(spread))
    a, b = problem.standardised()
    coef = vague * infer(problem.digest, problem.mean, problem.cov.scaled(vague), spread).mean
    unexplained = ((b - times(a, coef)) ** 2).sum() / problem.df / spread
    return jnp.log(unexplained + eps(spread) ** 2), coef


def _revivals(variances: Array, sparsity: Array, quality: Array) -> Array:
    """v with the most useful pruned column brought back, and with all the useful ones.

    Adding ``(Q² - S) / S²`` to a variance raises the log evidence by ``(r - 1 - log r) / 2``, where
    ``r = Q² / S``. A descent cannot see that, since the slope at a pruned column is 0.
    """
    pruned = variances * sparsity < 0.5  # The prior says more of the coefficient than the data do.
    excess = jnp.where(pruned, jnp.maximum(quality**2 / nonzero(sparsity) - 1, 0), 0)
    chosen = jnp.stack([jnp.arange(len(variances)) == jnp.argmax(excess), excess > 0])
    return variances + chosen * excess / nonzero(sparsity)
