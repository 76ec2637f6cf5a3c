"""Descent in parameters whose units are unknown, such as a slope on calendar years.

A gradient means nothing without units, so the Hessian H supplies them. Each round measures it,
and descends in coordinates that make it the identity. The last round is one that gains nothing.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from gaussjax.core.control import choose
from gaussjax.core.floats import eps, nonzero
from gaussjax.core.lapack import decompose
from gaussjax.optim.descent import Monitor, Run, descend

_MAX_DENSE = 64  # parameters; for more, only the size of each row of H is estimated
_PROBES = 8
_FIRST_ROUND = 30  # steps
_FARTHEST = 1e3  # the longest Newton step, as a multiple of the parameter or of 1
_NUDGE = 1e-3  # off a saddle or a peak, likewise
_PRECISE = 1e-12  # the share of the gain that another optimiser may leave


class _Units(NamedTuple):
    """Coordinates z, such that the parameters move by ``scales * (mixing @ z)``."""

    scales: Array
    mixing: Array  # a matrix, or 1
    gain: Array  # gᵀ inv(H) g, twice what a Newton step would gain
    downhill: Array  # a direction of negative curvature, or 0

    def move(self, z: Array) -> Array:
        return self.scales * jnp.dot(self.mixing, z)

    def slope(self, grad: Array) -> Array:
        return jnp.dot(self.scales * grad, self.mixing)


def _measure(loss: Callable[[Array], Array], params: Array) -> tuple[Array, _Units]:
    (value, grad), linear = jax.linearize(jax.value_and_grad(loss), params)
    size, dense = len(params), len(params) <= _MAX_DENSE
    probes = np.eye(size) if dense else np.random.default_rng(0).choice([-1, 1], (_PROBES, size))
    products = jax.lax.map(lambda probe: linear(probe)[1], probes.astype(params.dtype))
    products = jnp.nan_to_num(products, posinf=0, neginf=0)
    damping = jnp.abs(grad) / (_FARTHEST * jnp.maximum(jnp.abs(params), 1))
    sizes = jnp.abs(jnp.diag(products)) if dense else jnp.sqrt((products**2).mean(0))
    scales = jax.lax.rsqrt(nonzero(sizes + damping))
    mixing, downhill = jnp.ones_like(value), jnp.zeros_like(params)
    if dense:
        scaled = scales[:, None] * (products + jnp.diag(damping)) * scales
        values, vectors = decompose(jnp.linalg.eigh, scaled)
        mixing = vectors * jax.lax.rsqrt(jnp.maximum(jnp.abs(values), eps(params) ** (3 / 4)))
        downhill = jnp.where(values[0] < -_NUDGE, scales * vectors[:, 0], 0)
    units = _Units(scales, mixing, value, downhill)
    return value, units._replace(gain=(units.slope(grad) ** 2).sum())


def descend_in_any_units(
    loss: Callable[[Array], Array],
    start: Array,
    max_steps: Any,
    logarithms: np.ndarray,
    *,
    optimizer: optax.GradientTransformation | None = None,
    tolerance: Any = None,
    monitor: Monitor | None = None,
) -> Run:
    """As ``descend``. A step moves the parameters that are ``logarithms`` only so far.

    With no ``tolerance``, it goes on until rounding hides any gain. Another ``optimizer`` works in
    the given parameters, and the Hessian only judges when it has finished.
    """

    def advance(carry: tuple[Run, Array, Array, Array]) -> tuple[Run, Array, Array, Array]:
        best, total, nudged, _ = carry
        (value, units), origin = _measure(loss, best.params), best.params
        steps, least = jnp.maximum(best.steps, 0), 8 * eps(start) * jnp.abs(value)

        def unnoticed(share: float, gain: Array) -> Array:
            return jnp.maximum(least, share * gain if tolerance is None else tolerance)

        def restored(run: Run) -> Run:
            moved = origin + units.move(length * run.params)
            return Run(moved, value + length**2 * run.value, steps + run.steps, run.converged)

        if optimizer is None:
            negligible = unnoticed(eps(start) ** (3 / 2), total)
            longest = jnp.abs(units.scales) * jnp.linalg.norm(jnp.atleast_2d(units.mixing), axis=1)
            length = jnp.sqrt(nonzero(units.gain))
            units = units._replace(
                scales=units.scales / jnp.maximum(logarithms * longest * length, 1)
            )
            found = restored(
                descend(
                    lambda z: (loss(origin + units.move(length * z)) - value) / length**2,
                    jnp.zeros_like(origin),
                    jnp.minimum(max_steps - steps, _FIRST_ROUND + steps // 2),
                    tolerance=negligible / length**2,
                    monitor=monitor
                    and (lambda run, pace: monitor(restored(run), length**2 * pace)),
                )
            )
            converged = found.converged & (value - found.value <= 10 * negligible)
        else:
            enough = unnoticed(_PRECISE, jnp.maximum(total, units.gain))
            found = descend(
                loss,
                origin,
                max_steps - steps,
                optimizer=optimizer,
                tolerance=1,
                monitor=monitor,
                in_units=lambda grad: units.slope(grad) / jnp.sqrt(nonzero(enough)),
            )
            converged = found.converged & (value - found.value <= 10 * enough)
            found = found._replace(steps=steps + found.steps)
        stuck = converged & units.downhill.any() & ~nudged & (steps < max_steps)
        reach = jnp.abs(units.downhill / jnp.maximum(jnp.abs(origin), 1)).max(initial=0)
        params = choose(stuck, origin + _NUDGE * units.downhill / nonzero(reach), found.params)
        gain = value - found.value
        found = found._replace(params=params, converged=converged & ~stuck)
        going = stuck | (~converged & (found.steps < max_steps) & (found.steps > steps))
        going &= monitor(found, gain) | stuck if monitor else True
        return found, total + gain, nudged | stuck, going & jnp.isfinite(found.value)

    if not len(start):
        return descend(loss, start, max_steps)
    first = Run.before(start), jnp.zeros((), start.dtype), jnp.array(False), jnp.array(True)
    return jax.lax.while_loop(lambda carry: carry[-1], advance, first)[0]
