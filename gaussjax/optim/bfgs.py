"""BFGS with a weak Wolfe line search, and one evaluation of the objective for each update.

Unlike L-BFGS, it also gets past the kinks of a loss such as a sum of absolute values (Lewis and
Overton, 2013). It keeps a dense inverse Hessian, which starts as the identity.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from gaussjax.optim.lbfgs import LAST_GAIN, LONGEST_MOVE, SUFFICIENT_DECREASE

_WOLFE_CURVATURE = 0.9  # Wolfe's c₂: the most of the slope that a step may leave


class State(NamedTuple):
    """The last accepted point, and the bracket of step lengths along a direction from it."""

    params: Array
    value: Array
    grad: Array
    inverse: Array  # H, the estimate of the inverse Hessian
    low: Array  # the longest step known to be too short
    step: Array  # the one being tried
    high: Array  # the shortest known to be too long
    finished: Array


def bfgs(tolerance: Array) -> optax.GradientTransformationExtraArgs:
    """BFGS on a vector. The state's ``finished`` says that less than ``tolerance`` is left."""

    def init(params: Array) -> State:
        zero, identity = jnp.zeros((), params.dtype), jnp.eye(len(params), dtype=params.dtype)
        return State(
            params,
            value=zero + jnp.inf,
            grad=0 * params,
            inverse=identity,
            low=zero,
            step=zero,
            high=zero,
            finished=zero > 0,
        )

    def advance(state: State, params: Array, value: Array, grad: Array) -> State:
        """Accept the trial: ``H ← (I - rho s yᵀ) H (I - rho y sᵀ) + rho s sᵀ``, multiplied out."""
        s, y, inverse = params - state.params, grad - state.grad, state.inverse
        rho, hy = jnp.where(s @ y > 0, 1 / (s @ y), 0), inverse @ y
        inverse += rho * (jnp.outer((1 + rho * y @ hy) * s - hy, s) - jnp.outer(s, hy))
        direction = inverse @ grad
        step = jnp.minimum(1, LONGEST_MOVE / jnp.abs(direction).max())
        finished = (grad @ direction < 2 * tolerance) & (
            state.value - value < LAST_GAIN * tolerance
        )
        return State(params, value, grad, inverse, 0 * step, step, step + jnp.inf, finished)

    def narrow(state: State, lower: Array, slope: Array) -> State:
        """Reject the trial: double the step until one is too long, and then bisect."""
        low = jnp.where(lower, state.step, state.low)
        high = jnp.where(lower, state.high, state.step)
        inside = jnp.where(low > 0, (low + high) / 2, high / 4)
        exhausted = ~(-slope * (high - low) > tolerance) | (inside == state.step)
        step = jnp.where(high < jnp.inf, inside, 2 * low)
        return state._replace(low=low, step=step, high=high, finished=exhausted)

    def update(
        grad: Array, state: State, params: Array, /, *, value: Array, **_: object
    ) -> tuple[Array, State]:
        """Accept a trial that has lowered the loss (Armijo) and flattened its slope (Wolfe)."""
        direction = -state.inverse @ state.grad
        slope = state.grad @ direction
        lower = value <= state.value + SUFFICIENT_DECREASE * state.step * slope
        lower &= jnp.isfinite(grad).all()
        state = jax.lax.cond(
            lower & (grad @ direction >= _WOLFE_CURVATURE * slope),
            lambda: advance(state, params, value, grad),
            lambda: narrow(state, lower, slope),
        )
        return state.params - state.step * (state.inverse @ state.grad) - params, state

    return optax.GradientTransformationExtraArgs(init, update)
