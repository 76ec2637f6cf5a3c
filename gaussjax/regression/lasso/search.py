"""Cross-validation, on a grid that goes on down for as long as a lower penalty could be better."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.checks.faults import first_fault, inherit, recording
from gaussjax.core.checks.loops import map_checked
from gaussjax.core.numerics.floats import nonzero
from gaussjax.core.transforms.control import choose
from gaussjax.core.transforms.derivatives import derived_as
from gaussjax.regression.design import Design
from gaussjax.regression.lasso.derivatives import differentiable
from gaussjax.regression.lasso.folds import held_out_error, shared_moments
from gaussjax.regression.lasso.path import LEAST_THRESHOLD, default_depths, penalties_at, solve_path
from gaussjax.regression.lasso.problem import Moments, Problem
from gaussjax.regression.lasso.solver import Solved

_FURTHER = 3.0  # how many decades each extension adds
_WORTHWHILE = 1e-3  # the share of the error that is worth an extension
_LAST_FEW = 8  # the penalties from which the error is extrapolated


class Folded(NamedTuple):
    """The data of a search. The first row of ``training`` is all the rows."""

    design: Design
    training: Array
    held_out: Array
    l2: Array


class Trial(NamedTuple):
    """The fits on one grid: by fold, after that to all the rows, and then by penalty."""

    solved: Solved
    errors: Array  # of each fold on the rows that it holds out


def cross_validate(
    folded: Folded,
    whole: Problem,
    penalties: Array | None,
    standardize: bool,
    tol: Array | None,
    max_steps: Array | None,
) -> tuple[Array, Trial]:
    """The penalties, as given or as chosen, and the fits with them."""
    fixed, problem, tol = jax.lax.stop_gradient((folded, whole, tol))
    moments = shared_moments(fixed.design)[1]

    def attempt(penalties: Array) -> Trial:
        def fit(training: Array) -> tuple[Solved, tuple[Array, Array]]:
            fold, share = _fold(fixed, training, standardize, moments)
            fold.design.require_in_range(fold.squares)
            found = solve_path(fold, share * penalties, tol, max_steps)
            return found, (fold.design.centre, fold.design.level)

        # All the rows are one more fold, so the solver is compiled once. Folds go in turn, as each
        # has its own copy of a wide x and its own number of steps.
        solved, points = map_checked(fit, fixed.training, in_turn=True)
        return Trial(solved, _errors(fixed, solved.coef, points))

    if penalties is None:
        depths, trial = _deepen(attempt, problem)
        penalties = penalties_at(whole, depths)
    else:
        trial = attempt(jax.lax.stop_gradient(penalties))

    def formula(
        values: tuple[Array, Array], folded: Folded, penalties: Array
    ) -> tuple[Array, Array]:
        moments = shared_moments(folded.design)[1]

        def fit(lane: tuple[Array, Array]) -> tuple[Array, tuple[Array, Array]]:
            training, found = lane
            fold, share = _fold(folded, training, standardize, moments)
            coef = differentiable(found, fold, share * penalties[:, None], share * folded.l2)
            return coef, (fold.design.centre, fold.design.level)

        coef, points = jax.lax.map(fit, (folded.training, values[0]))
        return coef, _errors(folded, coef, points)

    coef, errors = derived_as(formula, (trial.solved.coef, trial.errors), folded, penalties)
    return penalties, Trial(trial.solved._replace(coef=coef), errors)


def _fold(
    folded: Folded, training: Array, standardize: bool, moments: Moments
) -> tuple[Problem, Array]:
    """A fold's problem, and its share of the weight."""
    whole = folded.design
    share = training.sum() / whole.weights.sum()
    design = Design.of(whole.x, whole.y, training, whole.intercept)
    return Problem.of(design, share * folded.l2, standardize, moments), share


def _errors(folded: Folded, coef: Array, points: tuple[Array, Array]) -> Array:
    folds = jax.tree.map(lambda part: part[1:], (coef, *points))
    return jax.lax.map(lambda fold: held_out_error(folded.design, *fold), (*folds, folded.held_out))


class _Search(NamedTuple):
    depths: Array  # the grid to try next
    best_depths: Array
    best: Trial
    status: Array
    going: Array


def _deepen(attempt: Callable[[Array], Trial], problem: Problem) -> tuple[Array, Trial]:
    """The best of a series of grids. Each keeps every other penalty of the last, and adds more."""
    first, deepest = default_depths(problem), _deepest(problem)

    def checked(depths: Array) -> tuple[Trial, Array]:
        with recording() as statuses:
            return attempt(penalties_at(problem, depths)), first_fault(statuses)

    def step(search: _Search) -> _Search:
        depths = search.depths
        trial, status = checked(depths)
        errors, so_far = trial.errors.mean(0), search.best.errors.mean(0).min()
        is_first = depths[-1] == first[-1]
        # A deeper grid that the solver cannot resolve ends the search, and is no fault of the rest.
        solved = (status == 0) & trial.solved.converged.all()
        best_depths, best = choose(
            is_first | (solved & (errors.min() < so_far)),
            (depths, trial),
            (search.best_depths, search.best),
        )
        counts = {
            "steps": trial.solved.steps + search.best.solved.steps,
            "converged": (is_first | search.best.solved.converged)
            & (trial.solved.converged | (status != 0)),
        }
        best = best._replace(solved=best.solved._replace(**counts))
        hope = _least_beyond(problem, depths, trial.solved.coef[0, -1], errors)
        going = (hope < (1 - _WORTHWHILE) * best.errors.mean(0).min()) & solved
        end = jnp.minimum(depths[-1] + _FURTHER, deepest)
        added = jnp.linspace(depths[-1], end, len(depths) // 2, dtype=depths.dtype)
        going &= end > depths[-1]
        return _Search(
            jnp.append(depths[:-1:2], added),
            best_depths,
            best,
            jnp.where(is_first, status, 0),
            going,
        )

    nothing, no_fault = jax.tree.map(jnp.zeros_like, jax.eval_shape(checked, first))
    start = _Search(first, first, nothing, no_fault, jnp.array(True))
    search = jax.lax.while_loop(lambda search: search.going, step, start)
    inherit(search.status)
    return search.best_depths, search.best


def _least_beyond(problem: Problem, depths: Array, coef: Array, errors: Array) -> Array:
    """A hopeful guess at the least error below the grid, whose last fit is ``coef``.

    The error may go on falling in line with the penalty. Or it may be level only because columns
    in small units have yet to come in, and then there is as much to gain on the training rows.
    """
    ratio = 10 ** (depths[-1] - depths[-_LAST_FEW])
    in_line = (errors[-_LAST_FEW] - errors[-1]) / (ratio - 1)
    correlations = problem.at(problem.in_solver_units(coef)[None], None).correlations[0]
    newton_step = problem.hessian.solver(problem.per_unit > 0)(correlations)
    unfitted = correlations @ newton_step * problem.size**2
    return errors[-1] - jnp.maximum(in_line, 2 * unfitted / problem.design.weights.sum())


def _deepest(problem: Problem) -> Array:
    """The whole decades below ``max_penalty`` over which the solver resolves the penalty."""
    thresholds = problem.thresholds(nonzero(problem.max_penalty))
    ordered = jnp.sort(jnp.where(problem.per_unit > 0, thresholds, jnp.inf))
    # The rows by themselves determine the coefficients of a few columns in large units.
    last = (problem.per_unit > 0).sum() - 1
    index = jnp.where(last < problem.design.count - 1, last, problem.design.count // 4)
    return jnp.rint(jnp.log10(ordered[index.astype(jnp.int32)] / LEAST_THRESHOLD)) - 1
