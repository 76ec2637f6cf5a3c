"""Derivatives of a solution. With its support and signs held, it minimises a quadratic."""

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.transforms.control import when
from gaussjax.core.transforms.derivatives import derived_as
from gaussjax.optim.implicit import at_quadratic_minimum
from gaussjax.regression.design import Design
from gaussjax.regression.lasso.hessians import Solver, Stored
from gaussjax.regression.lasso.problem import Problem, largest_set


def differentiable(coef: Array, problem: Problem, penalties: Array, l2: Array) -> Array:
    """``coef``, by lane and in the data's units, with derivatives in the rows and penalties."""
    fixed = jax.lax.stop_gradient(problem._replace(design=None))  # type: ignore[arg-type]
    return derived_as(_on_supports, coef, problem.design, problem.scale, penalties, l2, fixed)


def _on_supports(
    coef: Array, design: Design, scale: Array, penalties: Array, l2: Array, problem: Problem
) -> Array:
    problem = jax.lax.stop_gradient(problem)
    support = (coef != 0) | ((penalties == 0) & (problem.per_unit > 0))

    def gradient(params: Array) -> Array:
        params = support * params
        shrinking = scale * (l2 * scale * params + penalties * jnp.sign(coef) / 2)
        return support * (shrinking - design.correlate(params)[0])

    def solve(right: Array) -> Array:
        lanes = support, problem.per_unit * right
        with jax.default_matmul_precision("highest"):
            return problem.per_unit * jax.lax.map(lambda lane: _solve(problem, *lane), lanes)

    return at_quadratic_minimum(gradient, coef, solve)


def _solve(problem: Problem, support: Array, right: Array) -> Array:
    hessian = problem.hessian

    def undamped(solver: Solver) -> Array:
        def correct(_: int, solution: Array) -> Array:
            return solution + solver(right - hessian.times(solution))

        return jax.lax.fori_loop(0, 4, correct, jnp.zeros_like(right))

    if isinstance(hessian, Stored):
        return undamped(hessian.solver(support))
    size = largest_set(len(hessian.rows))
    index = jnp.argsort(~support)[:size]
    solver = hessian.on(index).solver(support[index])
    within = undamped(lambda right: jnp.zeros_like(right).at[index].set(solver(right[index])))
    return when(support.sum() > size, lambda: undamped(hessian.solver(support)), within)
