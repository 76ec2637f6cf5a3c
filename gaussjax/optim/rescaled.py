"""Descent in parameters whose units are unknown, such as a slope on calendar years.

A gradient means nothing without units, so the Hessian H supplies them. Each round measures it,
and descends in coordinates that make it the identity. The last round is one that gains nothing.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from gaussjax.core.checks.rounding import eps
from gaussjax.core.numerics.floats import nonzero
from gaussjax.optim.bfgs import bfgs
from gaussjax.optim.descent import Loss, Monitor, Run, descend, go_on
from gaussjax.optim.implicit import whitening

_PROBES = 8
_FIRST_ROUND = 30  # steps
_FARTHEST = 1e3  # the longest Newton step, as a multiple of the parameter or of 1
_NUDGE = 1e-3  # off a saddle or a peak, likewise
_PRECISE = 1e-12  # the share of the gain that another optimiser may leave


class _Local(NamedTuple):
    """The loss at a point, and coordinates z that move it by ``scales * (mixing @ z)``."""

    params: Array
    value: Array
    grad: Array
    scales: Array
    mixing: Array  # a matrix, or 1
    curved: Array  # whether H is anything but 0
    nudge: Array  # a small step along a negative curvature, or 0

    def slope(self, grad: Array) -> Array:
        """A gradient in z."""
        return jnp.dot(self.scales * grad, self.mixing)

    @property
    def decrement(self) -> Array:
        """``gᵀ inv(H) g``, which is twice what a Newton step would gain."""
        return (self.slope(self.grad) ** 2).sum()


def descend_in_any_units(
    loss: Loss,
    start: Array,
    max_steps: Any,
    logarithms: np.ndarray,
    *,
    optimizer: optax.GradientTransformation | None = None,
    tolerance: Any = None,
    monitor: Monitor = go_on,
    max_dense: int = 64,
) -> Run:
    """As ``descend``. A step moves the parameters that are ``logarithms`` only so far.

    With no ``tolerance``, it goes on until rounding hides any gain. Another ``optimizer`` works in
    the given parameters, and the Hessian only judges when it has finished. For more than
    ``max_dense`` parameters, only the size of each row of the Hessian is estimated.
    """

    def advance(carry: tuple[Run, Array, Array, Array]) -> tuple[Run, Array, Array, Array]:
        best, total, nudged, _ = carry
        here, steps = _measure(loss, best.params, len(start) <= max_dense), best.steps
        enough = tolerance
        if tolerance is None:
            enough = eps(start) ** (3 / 2) * total
            enough = _PRECISE * jnp.maximum(total, here.decrement) if optimizer else enough
        enough = jnp.maximum(enough, 8 * eps(start) * jnp.abs(here.value))

        def watch(run: Run, pace: Array) -> Array:
            return monitor(run._replace(steps=steps + run.steps), pace)

        if optimizer:
            found = descend(
                loss,
                here.params,
                max_steps - steps,
                optimizer=optimizer,
                tolerance=1,
                monitor=watch,
                in_units=lambda grad: here.slope(grad) / jnp.sqrt(nonzero(enough)),
            )
        else:
            # Without curvature, a new round mostly forgets what this one has learnt.
            length = jnp.where(here.curved, 1, 10) * (_FIRST_ROUND + len(start)) + steps // 2
            budget = jnp.minimum(max_steps - steps, length)
            found = _descend_whitened(loss, here, logarithms, budget, enough, watch)
        gain = here.value - found.value
        converged = found.converged & (gain <= 10 * enough)
        stuck = converged & here.nudge.any() & ~nudged & (steps < max_steps)
        going = ~converged & (found.steps > 0) & (steps + found.steps < max_steps)
        going &= watch(found._replace(converged=converged), gain)
        params = jnp.where(stuck, here.params + here.nudge, found.params)
        best = Run(params, found.value, steps + found.steps, converged & ~stuck)
        return best, total + gain, nudged | stuck, (going | stuck) & jnp.isfinite(found.value)

    if not len(start):
        return descend(loss, start, max_steps)
    nothing = Run.before(start)._replace(steps=jnp.int32(0))
    first = nothing, jnp.zeros((), start.dtype), jnp.array(False), jnp.array(True)
    return jax.lax.while_loop(lambda carry: carry[-1], advance, first)[0]


def _measure(loss: Loss, params: Array, dense: bool) -> _Local:
    (value, grad), linear = jax.linearize(jax.value_and_grad(loss), params)
    size, sizes = len(params), jnp.maximum(jnp.abs(params), 1)
    probes = np.eye(size) if dense else np.random.default_rng(0).choice([-1, 1], (_PROBES, size))
    products = jax.lax.map(lambda probe: linear(probe)[1], probes.astype(params.dtype))
    products = jnp.nan_to_num(products, posinf=0, neginf=0)
    damping = jnp.abs(grad) / (_FARTHEST * sizes)
    curvatures = jnp.abs(jnp.diag(products)) if dense else jnp.sqrt((products**2).mean(0))
    scales = jax.lax.rsqrt(nonzero(curvatures + damping))
    mixing, nudge = jnp.ones_like(value), jnp.zeros_like(params)
    if dense:
        values, mixing = whitening(scales[:, None] * (products + jnp.diag(damping)) * scales)
        downhill = (values[0] < -_NUDGE) * scales * mixing[:, 0]
        nudge = _NUDGE * downhill / nonzero(jnp.abs(downhill / sizes).max())
    return _Local(params, value, grad, scales, mixing, products.any(), nudge)


def _descend_whitened(
    loss: Loss, here: _Local, logarithms: np.ndarray, steps: Array, enough: Array, watch: Monitor
) -> Run:
    """In coordinates in which the Newton step has length 1 and gains 1/2."""
    unit = nonzero(here.decrement)
    scales = jnp.sqrt(unit) * here.scales
    longest = scales * jnp.linalg.norm(jnp.atleast_2d(here.mixing), axis=1)
    scales /= jnp.maximum(jnp.where(logarithms, longest, 0), 1)

    def moved(z: Array) -> Array:
        return here.params + scales * jnp.dot(here.mixing, z)

    def restored(run: Run) -> Run:
        return run._replace(params=moved(run.params), value=here.value + unit * run.value)

    run = descend(
        lambda z: (loss(moved(z)) - here.value) / unit,
        jnp.zeros_like(scales),
        steps,
        optimizer=bfgs(enough / unit) if here.mixing.ndim else None,
        tolerance=enough / unit,
        monitor=lambda run, pace: watch(restored(run), unit * pace),
    )
    return restored(run)
