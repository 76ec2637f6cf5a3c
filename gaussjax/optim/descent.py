"""The loop that runs an optax optimiser until nothing is left to gain."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.flatten_util import ravel_pytree

from gaussjax.core.checks.arrays import cast
from gaussjax.core.checks.rounding import eps
from gaussjax.optim.lbfgs import lbfgs

MAX_STEPS = 2000
_RECENT = 0.3  # the weight of the last step in the moving average of the gains


class Run(NamedTuple):
    """The best iterate of a run. ``value`` is infinite if the loss never was finite."""

    params: Array
    value: Array
    steps: Array
    converged: Array

    @classmethod
    def before(cls, start: Array) -> "Run":
        """The state of a run that has evaluated nothing yet."""
        return cls(start, jnp.array(jnp.inf, start.dtype), jnp.int32(-1), jnp.array(False))


class _State(NamedTuple):
    params: Array  # the next point to evaluate
    optimizer_state: optax.OptState
    best: Run
    recent_gain: Array  # a moving average of what a step takes off the loss
    going: Array


Loss = Callable[[Array], Array]
Monitor = Callable[[Run, Array], Array]
"""Sees the best iterate and the recent gain per step, and says whether to go on."""


def go_on(best: Run, recent_gain: Array) -> Array:
    return jnp.array(True)


def descend(
    loss: Loss,
    start: Array,
    max_steps: Array | int,
    *,
    optimizer: optax.GradientTransformation | None = None,
    tolerance: Array | float = 1e-9,
    monitor: Monitor = go_on,
    in_units: Callable[[Array], Array] | None = None,
) -> Run:
    """Minimise a loss of order 1, such as a mean over rows, in parameters of order 1.

    Args:
        loss: A function of a vector. Nothing that it closes over may carry a derivative.
        start: Where to begin.
        max_steps: The most updates to make. With 0, the loss is evaluated at ``start``.
        optimizer: By default, L-BFGS.
        tolerance: A gain in the loss that is not worth another step.
        monitor: Called after each evaluation.
        in_units: Maps the gradient to that in parameters of order 1, if these are not.
    """
    tolerance = jnp.maximum(tolerance, 8 * eps(start)).astype(start.dtype)
    optimizer = optax.with_extra_args_support(optimizer or lbfgs(tolerance))

    def step(carry: _State) -> _State:
        params, state, best, recent_gain, _ = carry
        value, grad = jax.value_and_grad(loss)(params)
        updates, state = optimizer.update(
            grad,
            state,
            params,
            value=value,
            grad=grad,
            value_fn=lambda p: loss(p.astype(start.dtype)),
        )
        better = value < best.value
        squared_grad = ((in_units(grad) if in_units else grad) ** 2).sum()
        # Before any step, the gain is guessed as that of a unit step down the gradient.
        gain = jnp.where(best.steps < 0, squared_grad, best.value - value)
        recent_gain = jnp.where(better, recent_gain + _RECENT * (gain - recent_gain), recent_gain)
        # An optimiser that cannot tell when it has finished is judged by its gradient.
        flat = (squared_grad < tolerance) & (value < best.value + tolerance)
        best = Run(
            jnp.where(better, params, best.params),
            jnp.where(better, value, best.value),
            best.steps + 1,
            getattr(state, "finished", flat),
        )
        params = optax.apply_updates(params, updates)
        going = jnp.isfinite(best.value) & jnp.isfinite(params).all()
        going &= ~best.converged & (best.steps < max_steps)
        going &= monitor(best, recent_gain)
        return _State(params, cast(state, start.dtype), best, recent_gain, going)

    state = cast(optimizer.init(start), start.dtype)
    first = _State(start, state, Run.before(start), jnp.zeros((), start.dtype), jnp.array(True))
    return jax.lax.while_loop(lambda carry: carry.going, step, first).best


def on_a_tree(
    optimizer: optax.GradientTransformation | None, unravel: Callable[[Array], optax.Params]
) -> optax.GradientTransformationExtraArgs | None:
    """``optimizer`` as one on vectors, which it sees as the pytrees that ``unravel`` makes."""
    if optimizer is None:
        return None
    inner = optax.with_extra_args_support(optimizer)

    def update(
        grad: Array, state: optax.OptState, params: Array, /, **extra: Any
    ) -> tuple[Array, optax.OptState]:
        loss = extra["value_fn"]
        extra |= {"grad": unravel(grad), "value_fn": lambda tree: loss(ravel_pytree(tree)[0])}
        updates, state = inner.update(extra["grad"], state, unravel(params), **extra)
        return ravel_pytree(updates)[0].astype(params.dtype), state

    return optax.GradientTransformationExtraArgs(lambda params: inner.init(unravel(params)), update)
