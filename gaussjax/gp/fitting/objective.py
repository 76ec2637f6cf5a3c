"""What a fit minimises."""

import copy
from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from gaussjax.core.calls.model import Model
from gaussjax.core.checks.arrays import ArrayLike
from gaussjax.core.numerics.floats import nonzero
from gaussjax.core.numerics.lapack import decompose
from gaussjax.core.numerics.moments import weighted_mean
from gaussjax.core.numerics.special import log_kernel
from gaussjax.core.transforms.constants import isolated
from gaussjax.gp.fitting.columns import Columns
from gaussjax.gp.fitting.coordinates import Coordinates, TrainingRows
from gaussjax.gp.fitting.repeats import rounding_variance, without_copies
from gaussjax.gp.fitting.samples import scattered_rows
from gaussjax.gp.posterior import Posterior
from gaussjax.gp.process import GP, Process, SparseGP
from gaussjax.gp.solvers.base import Solver
from gaussjax.gp.solvers.exact import Exact
from gaussjax.kernels import Kernel, Stationary
from gaussjax.optim.implicit import at_minimum, at_minimum_in_any_units

LogPrior = Callable[[Any], ArrayLike]
"""A function of the model that is fitted, whose type only its user knows."""
OBJECTIVES = ("evidence", "loo")
_INSPECTED_ROWS = 8192
# In nats a row, for each factor of e. On data that truly have no noise, the evidence gains 1/2.
_PENALTY_SLOPE = 0.15


class Objective:
    """Scores a vector of free parameters on the rows.

    Attributes:
        rows: The training rows, in which copies have weight 0.
        inspected: Those of them in which the search looks for structure: all, unless they are many.
        off_line: Their residuals from a straight line in all the columns.
        lengths: The columns that a free lengthscale measures, if any.
        periods: Likewise for periods.
    """

    def __init__(self, coordinates: Coordinates, log_prior: LogPrior | None, kind: str) -> None:
        self.coordinates, self.log_prior, self.kind = coordinates, log_prior, kind
        x, y, weights = coordinates.rows
        if "noise" in coordinates.paths:
            weights = without_copies(coordinates.gp.kernel, x, y, weights)
        self.rows = x, y, weights
        self.count = (weights > 0).sum().astype(x.dtype)
        self.inspected = jax.lax.stop_gradient(self.rows)
        if len(x) > _INSPECTED_ROWS:
            sample = scattered_rows(weights, _INSPECTED_ROWS)
            self.inspected = jax.tree.map(lambda array: array[sample], self.inspected)
        self.lengths = self.columns(_is_lengthscale)
        self.periods = self.columns(_is_period)
        self.off_line = _off_line(*self.inspected)
        self.least = self._least_logarithms()

    def columns(self, wanted: Callable[[str, Kernel], bool]) -> Columns | None:
        """The columns that some of the kernels' free fields measure."""
        (x, _, weights), paths = self.inspected, self.coordinates.paths
        measures, columns = [], []
        for path, kernel, inputs in self.coordinates.fields(x):
            (places,), d = (paths == path).nonzero(), inputs.shape[1]
            if wanted(path.split(".")[-1], kernel):
                entries = np.arange(len(paths))[:, None] == places
                measures += list(entries.T) if len(places) == d else [entries.any(1)] * d
                columns += list(inputs.T)
        return Columns.of(measures, columns, weights) if columns else None

    def with_inducing(self, points: Array | None) -> Self:
        """The same parameters, in a sparse GP on these points if there are any."""
        if points is None:
            return self
        other, rebuild = copy.copy(self), self.coordinates.rebuild
        other.coordinates = copy.copy(self.coordinates)
        sparse = SparseGP._assemble(**vars(_exact(rebuild.model)), inducing=points)
        other.coordinates.rebuild = rebuild._with(model=sparse)
        return other

    def loss(self, params: Array) -> Array:
        """Minus the score and the log prior, per row."""
        gp = self.coordinates.decode(params)
        return self._penalty(params, gp) - self._score(gp, gp.solver, self.rows)

    def loss_on(self, sample: Array, params: Array) -> Array:
        """The same, for an exact GP on a few of the rows."""
        gp, (x, y, weights) = self.coordinates.decode(params), self.rows
        rows = x[sample], y[sample], weights[sample]
        return self._penalty(params, gp) - self._score(_exact(gp), Exact(tiled=False), rows)

    def optimum(self, params: Array) -> Process:
        """The GP at the ``params`` that minimise the loss, with the derivatives of that optimum."""
        if self.coordinates.unitless.all():
            return self.coordinates.decode(at_minimum(self.loss, params))
        return self.coordinates.decode(
            at_minimum_in_any_units(self.loss, params, jnp.array(jnp.inf))
        )

    def residuals(self, params: Array) -> Array:
        """Those of the inspected rows from the posterior mean, at weight 1."""
        gp = self.coordinates.decode(params)
        posterior = Posterior._of(gp, solver := gp.solver.for_single_use(), *self.rows)
        x, y, weights = self.inspected
        if isinstance(solver, Exact) and len(x) == len(posterior._x):
            known = posterior._data, posterior._state, posterior._coefficients
            return solver.residuals(*known) * jnp.sqrt(weights)
        return (y - posterior._mean(x)) * jnp.sqrt(weights)

    def _score(self, gp: Process, solver: Solver, rows: TrainingRows) -> Array:
        x, y, weights = rows
        if self.kind == "evidence":
            score = gp._log_evidence(solver, x, y, weights)
        else:
            posterior = Posterior._of(gp, solver, x, y, weights)
            (mean, var), kept = posterior._loo(), posterior._predictable()
            var = jnp.where(kept, var + gp.noise / nonzero(weights), 1)
            terms = log_kernel(jnp.where(kept, y - mean, 0) ** 2 / var, 1, None) - jnp.log(var) / 2
            score = jnp.where(kept, terms, 0).sum() + 0 * posterior.log_evidence
        return score / (weights > 0).sum().astype(y.dtype)

    def _penalty(self, params: Array, gp: Process) -> Array:
        """Minus the log prior, and a Huber penalty on what falls below ``least``."""
        short = jnp.maximum(self.least - self.coordinates.folded(params), 0)
        penalty = _PENALTY_SLOPE * jnp.where(short < 1 / 4, 2 * short**2, short - 1 / 8).sum()
        if self.log_prior is None:
            return penalty
        prior = jnp.sum(jnp.asarray(isolated(self.log_prior, gp), params.dtype))
        return penalty - prior / self.count

    def _least_logarithms(self) -> Array:
        """Those of the rounding of ratings, and of a tenth of the least gap in x or two such gaps.

        Where values tie, a smaller noise or lengthscale can fit that coincidence. On a grid, a
        shorter period is an alias of a longer one.
        """
        (_, y, weights), paths = self.inspected, self.coordinates.paths
        least = jnp.full(len(paths), jnp.inf, y.dtype)
        for columns, gaps in ((self.lengths, 1 / 10), (self.periods, 2)):
            if columns:
                least = least.at[columns.entries].min(gaps * columns.least_gap)
        noise = rounding_variance(y, weights) * weighted_mean(weights, (weights > 0) * 1.0)
        least = jnp.where(paths == "noise", noise, least)
        unbounded = [path not in self.coordinates.limits for path in paths]
        least = jnp.where(jnp.array(unbounded, bool) & (least < jnp.inf), least, 0)
        return jnp.log(least) / self.coordinates.unit_vector


def _exact(gp: Model) -> GP:
    return GP._assemble(**{name: vars(gp)[name] for name in GP._dynamic})


def _is_lengthscale(name: str, kernel: Kernel) -> bool:
    return name == "lengthscale" and isinstance(kernel, Stationary)


def _is_period(name: str, kernel: Kernel) -> bool:
    domain = kernel._domain(name)
    return name == "period" and (not vars(kernel)[name].ndim or bool(domain and domain.per_column))


def _off_line(x: Array, y: Array, weights: Array) -> Array:
    """Residuals at weight 1. With so few rows that a line would fit noise, it has no slopes."""
    root, sloped = jnp.sqrt(weights), (weights > 0).sum() > 2 * x.shape[1] + 2
    basis = root[:, None] * jnp.column_stack([root**0, x - weighted_mean(x, weights)])
    basis, y = decompose(jnp.linalg.qr, basis)[0], root * (y - weighted_mean(y, weights))
    return y - sloped * basis @ (y @ basis)
