"""L-BFGS with exactly one evaluation of the objective for each update."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from gaussjax.core.checks.rounding import eps
from gaussjax.core.transforms.control import choose

_MEMORY = 30  # past steps, from which the inverse Hessian is estimated
LONGEST_MOVE = 2.0  # of any parameter in one step; most are logarithms
SUFFICIENT_DECREASE = 1e-4  # Armijo's c₁: the share of the slope's promise that a step must keep
LAST_GAIN = 10  # in tolerances: the most that a run's last step may have gained
_LEAST_CURVATURE = 0.2  # Powell's: the least share of the expected curvature that is believed
_BACKTRACK = 0.1, 0.5  # the least and the most of a failed step that is tried next


class State(NamedTuple):
    """The last accepted point, and the search along a direction from it."""

    memory: optax.ScaleByLBFGSState  # its `params` are the point, and its `updates` the gradient
    value: Array
    direction: Array
    step: Array  # the multiple of the direction that is being tried
    stalled: Array  # whether the last search found no decrease
    finished: Array


def lbfgs(tolerance: Array) -> optax.GradientTransformationExtraArgs:
    """L-BFGS on a vector. The state's ``finished`` says that less than ``tolerance`` is left.

    ``optax.lbfgs`` runs its line search inside an update, so the objective is compiled twice and
    the members of a batch wait for the longest search. Here an update is one trial: it moves on
    from a point that is good enough, and back from one that is not, NaN included.
    """

    def precondition(params: Array) -> optax.GradientTransformation:
        return optax.scale_by_lbfgs(memory_size=min(_MEMORY, 2 * len(params) + 2))

    def init(params: Array) -> State:
        zero, no = jnp.zeros((), params.dtype), jnp.array(False)
        memory = precondition(params).init(params)
        memory = memory._replace(weights_memory=memory.weights_memory.astype(params.dtype))
        return State(memory, zero + jnp.inf, jnp.zeros_like(params), zero, no, no)

    def advance(state: State, params: Array, value: Array, grad: Array) -> State:
        """Accept the trial, and search along ``-H g``, for the estimated inverse Hessian H."""
        memory = state.memory._replace(updates=_damped(state, grad))
        scaled, memory = precondition(params).update(grad, memory, params)
        # Along a plateau, the memory would carry a parameter on for as long as any other moves.
        scaled = jnp.where(jnp.abs(grad) > eps(grad), scaled, 0)
        step = jnp.minimum(1, LONGEST_MOVE / jnp.abs(scaled).max(initial=0))
        gained, expected = state.value - value, grad @ scaled / 2
        stalled = state.stalled & ((gained < tolerance) | jnp.isinf(gained))
        finished = (expected < tolerance) & (gained < LAST_GAIN * tolerance)
        return State(memory, value, -scaled, step, stalled, finished)

    def retreat(state: State, value: Array, slope: Array) -> State:
        """Reject the trial, and backtrack."""
        # The minimum of the parabola through both values, with the first one's slope.
        shrink = jnp.nan_to_num(slope / (2 * (state.value + slope - value)))
        shrink = jnp.clip(shrink, *_BACKTRACK)
        shorter = state._replace(step=shrink * state.step)
        # A search that finds nothing may have been misled by the memory, so it gets one more try
        # from the same point without it. After that, rounding hides whatever is left.
        afresh = init(state.direction)._replace(stalled=jnp.array(True), finished=state.stalled)
        afresh = afresh._replace(memory=afresh.memory._replace(params=state.memory.params))
        return choose(-slope * shrink > tolerance, shorter, afresh)

    def update(
        grad: Array, state: State, params: Array, /, *, value: Array, **_: object
    ) -> tuple[Array, State]:
        slope = state.step * (state.memory.updates @ state.direction)
        good = (value <= state.value + SUFFICIENT_DECREASE * slope) & jnp.isfinite(grad).all()
        # A branch decides once. On a tie, XLA's copies of a select can round apart and mix states.
        state = jax.lax.cond(
            good, lambda: advance(state, params, value, grad), lambda: retreat(state, value, slope)
        )
        return state.memory.params + state.step * state.direction - params, state

    return optax.GradientTransformationExtraArgs(init, update)


def _damped(state: State, grad: Array) -> Array:
    """The previous gradient, adjusted so that the step shows positive curvature (Powell).

    The change y in the gradient over the step s becomes ``θ y + (1 - θ) B s``, where ``B s`` is the
    change that was expected. The share θ is 1, unless less is needed for ``sᵀy ≥ 0.2 sᵀBs``.
    This stands in for the curvature condition of a line search, and lengthens the next step.
    """
    change, expected = grad - state.memory.updates, -state.step * state.memory.updates
    seen, modelled = change @ state.direction, expected @ state.direction
    low = seen < _LEAST_CURVATURE * modelled
    share = jnp.where(low, (1 - _LEAST_CURVATURE) * modelled / (modelled - seen), 1)
    return grad - (share * change + (1 - share) * expected)
