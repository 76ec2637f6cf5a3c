"""One round on a fixed set of columns: proximal gradient, and an exact finish if that is slow."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from gaussjax.core.transforms.control import choose, when
from gaussjax.optim.proximal import ProximalState, proximal_gradient, soft_threshold
from gaussjax.regression.lasso.hessians import Implicit, Stored
from gaussjax.regression.lasso.optimality import Point

_STEPS_BETWEEN_CHECKS = 10
_STEP_LENGTHS = 6  # how many a Newton step tries beyond its first crossing
# Descend a little further than the solver asks, since it checks the point with other rounding.
_MARGIN = 0.75


class Round(NamedTuple):
    coef: Array
    steps: Array
    slow: Array  # the lanes that proximal gradient did not finish


class _Fista(NamedTuple):
    params: Array  # which run ahead of ``state.iterate``
    state: ProximalState


class _Progress(NamedTuple):
    fista: _Fista
    point: Point  # at the last check
    steps: Array


def descend(
    hessian: Stored | Implicit,
    start: Point,
    thresholds: Array,
    rate: Array,
    *,
    tol: Array,
    done: Array,
    exact: bool,
    budget: Array,
) -> Round:
    """Improve the lanes that are not ``done``. With ``exact``, the slow ones get a finish."""
    # By about this many steps, proximal gradient has cost as much as the finish will.
    patience = min(max(start.coef.shape[1], 30), 500)

    def finished(point: Point) -> Array:
        return done | point.is_optimal(thresholds, tol, margin=_MARGIN)

    point, steps = _accelerate(
        hessian, start, thresholds, rate, finished, jnp.minimum(patience, budget)
    )
    slow = ~finished(point)
    if not exact:
        return Round(point.coef, steps, slow)

    def finish(lane: tuple[Point, Point, Array, Array]) -> tuple[Array, Array]:
        first, last, thresholds, wanted = lane
        # Momentum need not end lower than it began. With this, every round does.
        worse = last.objective(thresholds) > first.objective(thresholds)
        best = _admit(hessian, choose(worse, first, last), thresholds)
        return _settle(hessian, choose(wanted, best, last), thresholds, wanted)

    wanted = slow & (steps < budget)
    coef, solves = when(
        wanted.any(),
        lambda: jax.lax.map(finish, (start, point, thresholds, wanted)),
        (point.coef, jnp.zeros(len(done), jnp.int32)),
    )
    return Round(coef, steps + solves.max(), slow)


def _accelerate(
    hessian: Stored | Implicit,
    start: Point,
    thresholds: Array,
    rate: Array,
    finished: Callable[[Point], Array],
    budget: Array,
) -> tuple[Point, Array]:
    """Run all lanes together, so that the products are of matrices."""
    rough = hessian.rough()

    def optimizer(thresholds: Array) -> optax.GradientTransformation:
        return proximal_gradient(
            lambda coef, step: soft_threshold(coef, step * thresholds), rate, friction=0.5
        )

    def step(anchor: Point, _: int, fista: _Fista) -> _Fista:
        params, state = fista
        grads = rough.times(params - anchor.coef) - anchor.correlations
        updates, state = jax.vmap(lambda t, *lane: optimizer(t).update(*lane))(
            thresholds, grads, state, params
        )
        return _Fista(optax.apply_updates(params, updates), state)

    def to_next_check(now: _Progress) -> _Progress:
        fista = jax.lax.fori_loop(0, _STEPS_BETWEEN_CHECKS, partial(step, now.point), now.fista)
        point = start.moved_to(fista.state.iterate, hessian)
        return _Progress(fista, point, now.steps + _STEPS_BETWEEN_CHECKS)

    def unfinished(now: _Progress) -> Array:
        return ((now.steps == 0) | ~finished(now.point).all()) & (now.steps < budget)

    first = _Fista(start.coef, jax.vmap(optimizer(thresholds).init)(start.coef))
    end = jax.lax.while_loop(unfinished, to_next_check, _Progress(first, start, jnp.int32(0)))
    return end.point, end.steps


def _admit(hessian: Stored | Implicit, point: Point, thresholds: Array) -> Point:
    """Minimise in the one coefficient of 0 whose correlation most exceeds its threshold."""
    moves = jnp.where(point.coef == 0, soft_threshold(point.correlations, thresholds), 0)
    largest = jnp.arange(len(moves)) == jnp.argmax(jnp.abs(moves))
    return point.moved_to(point.coef + jnp.where(largest, moves, 0), hessian)


def _settle(
    hessian: Stored | Implicit, start: Point, thresholds: Array, wanted: Array
) -> tuple[Array, Array]:
    """Minimise with the signs held, by Newton steps that drop the coefficients that reach 0.

    On a support that is too large to be independent, the step is long and flat, and ends in a drop.
    """

    def newton(carry: tuple[Point, Array, Array]) -> tuple[Point, Array, Array]:
        point, _, solves = carry
        coef = point.coef
        net = point.correlations - jnp.sign(coef) * thresholds
        step = jnp.nan_to_num(hessian.solver((coef != 0) | (thresholds == 0))(net))
        crossing = jnp.where((coef * step < 0) & (thresholds > 0), -coef / step, jnp.inf)
        first = jnp.minimum(crossing.min(), 1)
        # Going as far as the first crossing is sure to gain. Going further may drop many at once.
        lengths = jnp.append(
            first, first ** jnp.linspace(0, 1, _STEP_LENGTHS, False, dtype=net.dtype)
        )
        moves = jnp.where(lengths[:, None] >= crossing, -coef, lengths[:, None] * step)
        gains = (moves * (net - hessian.times(moves) / 2)).sum(1)
        moved = point.moved_to(coef + moves[jnp.argmax(gains)], hessian)
        return choose(gains.max() >= 0, moved, point), (first < 1) & (gains.max() >= 0), solves + 1

    end, _, solves = jax.lax.while_loop(
        lambda carry: carry[1], newton, (start, wanted, jnp.int32(0))
    )
    return end.coef, solves
