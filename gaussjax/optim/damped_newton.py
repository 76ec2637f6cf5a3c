"""Newton's method with Levenberg's damping, for a loss that need not be convex."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.numerics.lapack import cholesky
from gaussjax.core.numerics.linalg import solve_factored
from gaussjax.core.transforms.control import choose

_FLAT = 1e-13  # a curvature that rounding could have made
_LAST_STEP = 1e-8  # The error after it is about its square.
_ROUNDED_STEP = 1e-2  # the longest that is put down to rounding, if steps have stopped shrinking


class Quadratic(NamedTuple):
    """A loss near a point, in local coordinates in which curvatures are at most about 1."""

    loss: Array
    gradient: Array
    hessian: Array
    rounding: Array  # in the loss


class Stationary(NamedTuple):
    """Where a run ended."""

    params: Array
    steps: Array
    converged: Array
    flat: Array  # 0 at a strict minimum, and otherwise a direction in which the loss does not rise


class _State(NamedTuple):
    params: Array  # the last accepted point
    model: Quadratic  # there
    factor: Array  # of the damped Hessian
    damping: Array
    step: Array
    fine: Array  # whether the step's gain is too small for the loss to show
    steps: Array
    converged: Array


def damped_newton(
    model_at: Callable[[Array], Quadratic],
    moved: Callable[[Array, Array], Array],
    start: Array,
    max_steps: Any,
    hopeless: Callable[[Array], Array],
) -> Stationary:
    """Descend from ``start`` until the least damped step is negligible, or a point is ``hopeless``.

    ``moved(params, step)`` takes a step in the local coordinates of ``model_at(params)``.
    """

    def advance(state: _State) -> _State:
        old, new = state.model, model_at(trial := moved(state.params, state.step))
        good = new.loss <= old.loss + old.rounding
        params, model = choose(good, (trial, new), (state.params, old))
        # After a failure, damp by several times the curvature along that step.
        curvature = -old.gradient @ state.step / (state.step @ state.step)
        damping = jnp.where(good, state.damping / 8, jnp.maximum(3 * curvature, 4 * state.damping))
        least = good & (state.fine | (damping < _FLAT))
        factor, damping = _definite(model.hessian, jnp.where(least, -_FLAT, damping))
        step = -solve_factored(factor, model.gradient)
        fine, size = -model.gradient @ step <= model.rounding, jnp.abs(step).max()
        stalled = state.fine & (size > jnp.abs(state.step).max() / 2) & (size < _ROUNDED_STEP)
        converged = least & fine & ((size < _LAST_STEP) | stalled)
        return _State(params, model, factor, damping, step, fine, state.steps + 1, converged)

    def unfinished(state: _State) -> Array:
        going = jnp.isfinite(state.damping) & ~hopeless(state.params)
        return going & ~state.converged & (state.steps < max_steps)

    none = jax.tree.map(jnp.zeros_like, jax.eval_shape(model_at, start))
    no, unknown = jnp.array(False), none._replace(loss=none.loss + jnp.inf)
    first = _State(start, unknown, none.hessian, none.loss, none.gradient, no, jnp.int32(0), no)
    end = jax.lax.while_loop(unfinished, advance, first)
    flat = solve_factored(end.factor, jnp.cos(jnp.arange(len(end.step), dtype=start.dtype) ** 2))
    params = jnp.where(end.converged, moved(end.params, end.step), end.params)
    return Stationary(
        params, end.steps, end.converged, jnp.where(end.converged & (end.damping > 0), flat, 0)
    )


def _definite(hessian: Array, damping: Array) -> tuple[Array, Array]:
    """The factor with this damping, or with as much more as it takes, and that damping."""

    def attempt(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        factor = cholesky(
            hessian + (damping := carry[2]) * jnp.eye(len(hessian), dtype=hessian.dtype)
        )
        return factor, damping, jnp.maximum(16 * damping, 100 * _FLAT)

    def fails(carry: tuple[Array, Array, Array]) -> Array:
        return ~(carry[0][-1, -1] > 0) & (carry[1] < jnp.inf)

    return jax.lax.while_loop(fails, attempt, (jnp.zeros_like(hessian), damping, damping))[:2]
