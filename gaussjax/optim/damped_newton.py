"""Newton's method with Levenberg's damping, for a loss that need not be convex.

A step is ``-inv(H + λ I) g``. The damping λ falls after a step that lowers the loss, and rises
after one that does not. At the end it is tried just below 0, which only a strict minimum allows.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.numerics.lapack import cholesky
from gaussjax.core.numerics.linalg import solve_factored
from gaussjax.core.transforms.control import choose

_FLAT = 1e-13  # a curvature that rounding could have made
_LAST_STEP = 1e-8  # The error after it is about its square.
_ROUNDED_STEP = 1e-2  # the longest that is put down to rounding, if steps have stopped shrinking
_EASE = 8  # divides the damping after a good step
_STIFFEN = 4  # multiplies it after a bad one, at least
_STIFFEN_TO_FACTOR = 16  # multiplies it while the damped Hessian is not positive definite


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
    tiny_gain: Array  # whether the step's gain is too small for the loss to show
    steps: Array
    converged: Array


def damped_newton(
    model_at: Callable[[Array], Quadratic],
    moved: Callable[[Array, Array], Array],
    start: Array,
    max_steps: Array | int,
    hopeless: Callable[[Array], Array],
) -> Stationary:
    """Descend from ``start`` until the least damped step is negligible, or a point is ``hopeless``.

    ``moved(params, step)`` takes a step in the local coordinates of ``model_at(params)``.
    """

    def advance(state: _State) -> _State:
        trial = moved(state.params, state.step)
        old, new = state.model, model_at(trial)
        good = new.loss <= old.loss + old.rounding
        params, model = choose(good, (trial, new), (state.params, old))
        # After a failure, damp by several times the curvature along that step.
        curvature = -old.gradient @ state.step / (state.step @ state.step)
        damping = jnp.where(
            good, state.damping / _EASE, jnp.maximum(3 * curvature, _STIFFEN * state.damping)
        )
        undamped = good & (state.tiny_gain | (damping < _FLAT))
        factor, damping = _definite(model.hessian, jnp.where(undamped, -_FLAT, damping))
        step = -solve_factored(factor, model.gradient)
        tiny_gain, size = -model.gradient @ step <= model.rounding, jnp.abs(step).max()
        stalled = state.tiny_gain & (size > jnp.abs(state.step).max() / 2) & (size < _ROUNDED_STEP)
        converged = undamped & tiny_gain & ((size < _LAST_STEP) | stalled)
        return _State(params, model, factor, damping, step, tiny_gain, state.steps + 1, converged)

    def unfinished(state: _State) -> Array:
        going = jnp.isfinite(state.damping) & ~hopeless(state.params)
        return going & ~state.converged & (state.steps < max_steps)

    none = jax.tree.map(jnp.zeros_like, jax.eval_shape(model_at, start))
    no, unknown = jnp.array(False), none._replace(loss=none.loss + jnp.inf)
    first = _State(
        start,
        unknown,
        factor=none.hessian,
        damping=none.loss,
        step=none.gradient,
        tiny_gain=no,
        steps=jnp.int32(0),
        converged=no,
    )
    end = jax.lax.while_loop(unfinished, advance, first)
    # One step of inverse iteration, from a vector with no pattern, finds the flattest direction.
    flat = solve_factored(end.factor, jnp.cos(jnp.arange(len(end.step), dtype=start.dtype) ** 2))
    params = jnp.where(end.converged, moved(end.params, end.step), end.params)
    return Stationary(
        params, end.steps, end.converged, jnp.where(end.converged & (end.damping > 0), flat, 0)
    )


class _Attempt(NamedTuple):
    factor: Array
    damping: Array
    next_damping: Array


def _definite(hessian: Array, damping: Array) -> tuple[Array, Array]:
    """The Cholesky factor of ``H + λ I``, and λ: this damping, or as much more as it takes."""

    def attempt(last: _Attempt) -> _Attempt:
        damping = last.next_damping
        factor = cholesky(hessian + damping * jnp.eye(len(hessian), dtype=hessian.dtype))
        return _Attempt(factor, damping, jnp.maximum(_STIFFEN_TO_FACTOR * damping, 100 * _FLAT))

    def failed(last: _Attempt) -> Array:
        return ~(last.factor[-1, -1] > 0) & (last.damping < jnp.inf)

    end = jax.lax.while_loop(failed, attempt, _Attempt(jnp.zeros_like(hessian), damping, damping))
    return end.factor, end.damping
