"""Accelerated proximal gradient, as an optax transformation."""

from collections.abc import Callable
from types import ModuleType
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from gaussjax.core.checks.arrays import ArrayLike
from gaussjax.core.transforms.float64 import is_float64, usable
from gaussjax.core.transforms.internals import is_traced
from gaussjax.core.transforms.settings import x64_is_on


def soft_threshold(x: ArrayLike, threshold: ArrayLike) -> Array:
    """Move ``x`` towards 0 by ``threshold``, stopping there: the proximal map of the L1 norm.

    That is ``sign(x) max(|x| - threshold, 0)``, entry by entry.

    Examples:
        >>> print(gj.soft_threshold(jnp.array([-3.0, 0.5, 2.0]), 1.0))
        [-2.  0.  1.]
    """
    jax_would_round = isinstance(x, np.ndarray) and is_float64(x) and not x64_is_on()
    numbers: ModuleType = np if jax_would_round and not is_traced(threshold) else jnp
    moved = numbers.subtract(x, numbers.clip(x, numbers.negative(threshold), threshold))
    return usable(moved)


class ProximalState(NamedTuple):
    """The state of ``proximal_gradient``. ``iterate`` is the answer, with its exact zeros."""

    iterate: optax.Params
    run: Array  # steps since momentum was last dropped
    steps: Array


def proximal_gradient(
    prox: Callable[[optax.Params, Array | float], optax.Params],
    learning_rate: optax.ScalarOrSchedule,
    friction: float = 3.0,
) -> optax.GradientTransformation:
    """Minimise a smooth loss plus a penalty, by FISTA with adaptive restart.

    From the parameters p and the last iterate z, an update is::

        z' = prox(p - step * gradient, step)
        p' = z' + k / (k + friction) * (z' - z)

    Pass gradients of the smooth loss alone. The parameters run ahead of the iterate, so read the
    answer from ``state.iterate``. The count of steps k returns to 0 whenever the momentum points
    uphill, as in O'Donoghue and Candès (2015).

    Args:
        prox: ``prox(params, step)`` gives the pytree z that minimises
            ``step * penalty(z) + ‖z - params‖² / 2``.
        learning_rate: A number or a schedule, at most 1 over the loss's largest curvature.
        friction: After k steps the momentum is ``k / (k + friction)``. Nesterov's guarantee needs
            3. On a quadratic loss less is faster, as the restarts do the damping.

    Examples:
        >>> import optax
        >>> optimizer = gj.proximal_gradient(lambda w, step: gj.soft_threshold(w, step), 0.5)
        >>> params = jnp.zeros(2)
        >>> state = optimizer.init(params)
        >>> for _ in range(30):
        ...     updates, state = optimizer.update(params - jnp.array([3.0, 0.5]), state, params)
        ...     params = optax.apply_updates(params, updates)
        >>> print(state.iterate.round(3))
        [2. 0.]
    """

    def init(params: optax.Params) -> ProximalState:
        # No two leaves share a buffer, so that the state and the parameters can both be donated.
        return ProximalState(jax.tree.map(jnp.copy, params), *jnp.zeros(2, jnp.int32))

    def update(
        grads: optax.Updates, state: ProximalState, params: optax.Params | None = None
    ) -> tuple[optax.Updates, ProximalState]:
        if params is None:
            raise ValueError(
                "proximal_gradient needs the parameters: update(grads, state, params)."
            )
        step = learning_rate(state.steps) if callable(learning_rate) else learning_rate
        moved = prox(jax.tree.map(lambda p, g: p - step * g, params, grads), step)
        iterate = jax.tree.map(lambda new, p: new.astype(jnp.result_type(p)), moved, params)
        descent, move = optax.tree.sub(iterate, params), optax.tree.sub(iterate, state.iterate)
        agreement = optax.tree.sum(optax.tree.mul(descent, move))
        run = jnp.where(agreement < 0, 0, state.run + 1)

        def with_momentum(descent: Array, move: Array) -> Array:
            k = run.astype(move.dtype)
            return descent + k / (k + friction) * move

        updates = jax.tree.map(with_momentum, descent, move)
        return updates, ProximalState(iterate, run, optax.safe_increment(state.steps))

    return optax.GradientTransformation(init, update)
