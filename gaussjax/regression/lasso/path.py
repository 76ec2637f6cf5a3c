"""Solutions at several penalties, in the data's units and without derivatives."""

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.checks.faults import require
from gaussjax.core.checks.values import check_penalty
from gaussjax.core.numerics.floats import nonzero
from gaussjax.regression.faults import RegressionFault
from gaussjax.regression.lasso.cancelling import refined
from gaussjax.regression.lasso.hessians import Stored
from gaussjax.regression.lasso.problem import Problem
from gaussjax.regression.lasso.solver import Solved, solve

_MAX_STEPS = 100_000
_GRID_SIZE = 100
# In the solver's units. On wide data, a third of this was seen to pick the wrong columns.
LEAST_THRESHOLD = 3e-12


def default_depths(problem: Problem) -> Array:
    """The usual grid, in decades below ``max_penalty``."""
    design = problem.design
    depth = jnp.where(design.count < len(design.centre), 2, 3).astype(design.x.dtype)
    return depth * jnp.linspace(0, 1, _GRID_SIZE, dtype=depth.dtype)


def penalties_at(problem: Problem, depths: Array) -> Array:
    return nonzero(problem.max_penalty) * 10**-depths


def solve_rows(
    problem: Problem, penalties: Array, tol: Array | None, max_steps: Array | None
) -> Solved:
    """Solve for each row of ``penalties``, which should fall."""
    if tol is not None:
        check_penalty("tol", tol, ())
    problem, rows, tol = jax.lax.stop_gradient((problem, penalties, tol))
    found = solve(problem, rows, tol, jnp.int32(_MAX_STEPS) if max_steps is None else max_steps)

    least = problem.thresholds(jnp.where(rows > 0, rows, jnp.inf).min(0))
    lost = (least + problem.ridge < LEAST_THRESHOLD).sum(dtype=least.dtype)
    require(
        lost + problem.design.intercept <= problem.design.count, RegressionFault.PENALTY_UNRESOLVED
    )
    coef = found.coef
    if isinstance(problem.hessian, Stored):
        coef = refined(problem, problem.hessian, coef, problem.thresholds(rows))
    return found._replace(coef=problem.in_data_units(coef))


def solve_path(
    problem: Problem, penalties: Array, tol: Array | None, max_steps: Array | None
) -> Solved:
    """Solve for each of ``penalties``, which may come in any order."""
    order = jnp.argsort(-penalties)
    found, back = solve_rows(problem, penalties[order, None], tol, max_steps), jnp.argsort(order)
    return found._replace(coef=found.coef[back], gap=found.gap[back])
