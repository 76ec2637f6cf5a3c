"""Descent in parameters whose units are unknown, such as a slope on calendar years.

A gradient means nothing without units, so the Hessian H supplies them. Each round measures it,
and descends in coordinates that make it the identity. The last round is one that gains nothing.
"""

from typing import NamedTuple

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
from gaussjax.optim.lbfgs import LAST_GAIN

_PROBES = 8  # random vectors, whose products with H estimate the size of its rows
_FIRST_ROUND = 30  # steps
_FARTHEST = 1e3  # the longest Newton step, as a multiple of the parameter or of 1
_NUDGE = 1e-3  # the step off a saddle or a peak, in the same units
_PRECISE = 1e-12  # the share of the total gain that a user's optimiser may leave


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


class _Rounds(NamedTuple):
    best: Run
    total_gain: Array
    nudged: Array  # whether it has stepped off a saddle, which it does only once
    going: Array


def descend_in_any_units(
    loss: Loss,
    start: Array,
    max_steps: Array | int,
    logarithms: np.ndarray,
    *,
    optimizer: optax.GradientTransformation | None = None,
    tolerance: Array | float | None = None,
    monitor: Monitor = go_on,
    max_dense: int = 64,
) -> Run:
    """As ``descend``. The mask ``logarithms`` marks parameters whose steps must stay of order 1.

    With no ``tolerance``, it goes on until rounding hides any gain. A given ``optimizer`` works in
    the given parameters, and the Hessian only judges when it has finished. For more than
    ``max_dense`` parameters, only the size of each row of the Hessian is estimated.
    """

    def negligible_gain(here: _Local, total_gain: Array) -> Array:
        enough: Array | float
        if tolerance is not None:
            enough = tolerance
        elif optimizer:
            enough = _PRECISE * jnp.maximum(total_gain, here.decrement)
        else:
            enough = eps(start) ** (3 / 2) * total_gain
        return jnp.maximum(enough, 8 * eps(start) * jnp.abs(here.value))

    def advance(rounds: _Rounds) -> _Rounds:
        best, total_gain, nudged, _ = rounds
        here, steps = _measure(loss, best.params, len(start) <= max_dense), best.steps
        enough = negligible_gain(here, total_gain)

        def watch(run: Run, recent_gain: Array) -> Array:
            return monitor(run._replace(steps=steps + run.steps), recent_gain)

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
        converged = found.converged & (gain <= LAST_GAIN * enough)
        on_saddle = converged & here.nudge.any() & ~nudged & (steps < max_steps)
        going = ~converged & (found.steps > 0) & (steps + found.steps < max_steps)
        going &= watch(found._replace(converged=converged), gain)
        params = jnp.where(on_saddle, here.params + here.nudge, found.params)
        best = Run(params, found.value, steps + found.steps, converged & ~on_saddle)
        return _Rounds(
            best,
            total_gain + gain,
            nudged | on_saddle,
            (going | on_saddle) & jnp.isfinite(found.value),
        )

    if not len(start):
        return descend(loss, start, max_steps)
    nothing = Run.before(start)._replace(steps=jnp.int32(0))
    first = _Rounds(nothing, jnp.zeros((), start.dtype), jnp.array(False), jnp.array(True))
    return jax.lax.while_loop(lambda rounds: rounds.going, advance, first).best


def _measure(loss: Loss, params: Array, dense: bool) -> _Local:
    """Coordinates that make H the identity if ``dense``, and otherwise give its rows one size."""
    (value, grad), linear = jax.linearize(jax.value_and_grad(loss), params)
    d, sizes = len(params), jnp.maximum(jnp.abs(params), 1)
    probes = np.eye(d) if dense else np.random.default_rng(0).choice([-1, 1], (_PROBES, d))
    products = jax.lax.map(lambda probe: linear(probe)[1], probes.astype(params.dtype))
    products = jnp.nan_to_num(products, posinf=0, neginf=0)
    damping = jnp.abs(grad) / (_FARTHEST * sizes)
    curvatures = jnp.abs(jnp.diag(products)) if dense else jnp.sqrt((products**2).mean(0))
    scales = jax.lax.rsqrt(nonzero(curvatures + damping))
    mixing, nudge = jnp.ones_like(value), jnp.zeros_like(params)
    if dense:
        eigenvalues, mixing = whitening(scales[:, None] * (products + jnp.diag(damping)) * scales)
        downhill = (eigenvalues[0] < -_NUDGE) * scales * mixing[:, 0]
        nudge = _NUDGE * downhill / nonzero(jnp.abs(downhill / sizes).max())
    return _Local(params, value, grad, scales, mixing, products.any(), nudge)


def _descend_whitened(
    loss: Loss, here: _Local, logarithms: np.ndarray, steps: Array, enough: Array, watch: Monitor
) -> Run:
    """One round of descent, in coordinates in which the Newton step has length 1 and gains 1/2."""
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
        monitor=lambda run, recent_gain: watch(restored(run), unit * recent_gain),
    )
    return restored(run)
