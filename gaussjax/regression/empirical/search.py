"""The prior and the noise of greatest evidence, with the derivatives of that optimum."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.numerics.floats import nonzero
from gaussjax.distributions.covariance.factored import Factored
from gaussjax.optim.implicit import at_minimum
from gaussjax.regression.digest import Digest
from gaussjax.regression.empirical.ard import fit_each_variance, residual_df
from gaussjax.regression.empirical.problem import Problem
from gaussjax.regression.empirical.shared import fit_one_variance

_LEAST_RESIDUAL_DF = 0.01  # With less than this much of a row left over, nothing shows the noise.


class Choice(NamedTuple):
    cov: Factored  # of the prior
    noise: Array
    converged: Array
    steps: Array
    interpolates: Array | None  # whether ARD has fitted the noise too, and left none


def maximise_evidence(
    digest: Digest,
    mean: Array,
    cov: Factored,
    noise: Array | None,
    *,
    copies: Array | int,
    free_scale: bool,
    ard: bool,
    max_steps: Array | int,
) -> Choice:
    """Fit the noise if it is ``None``, and a multiple of ``cov``, with ``ard`` one a column."""
    problem = Problem(digest, mean, cov, noise, copies)
    fixed = jax.lax.stop_gradient(problem)
    spread = _spread(fixed)
    if ard:
        coding, best = fit_each_variance(fixed, spread, max_steps)
    else:
        coding, best = fit_one_variance(fixed, spread, free_scale, max_steps)

    params = at_minimum(partial(problem.loss, coding), best.params)
    chosen = cov.scaled(jnp.sqrt(coding.variances(params)))
    interpolates = None
    if ard and noise is None:
        interpolates = residual_df(fixed, coding, best.params) < _LEAST_RESIDUAL_DF
    return Choice(chosen, coding.noise(params, noise), best.converged, best.steps, interpolates)


def _spread(problem: Problem) -> Array:
    """The variance of the targets, or if they are constant their square: the unit of the noise."""
    _, b = problem.standardised()
    return jnp.where(b @ b > 0, b @ b / problem.df, nonzero(problem.digest.centre[-1] ** 2))
