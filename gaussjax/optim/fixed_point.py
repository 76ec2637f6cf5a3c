"""Iterating a map that lowers a loss, as EM does, with Anderson's acceleration.

For the map g, call g(x) the image of x, and r = g(x) - x its residual. If the rows of ΔG and ΔR are
their recent changes, the next trial is ``g(x) - ΔGᵀ c``, where c minimises ``‖r - ΔRᵀ c‖``.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.checks.rounding import eps
from gaussjax.core.numerics.floats import nonzero
from gaussjax.core.numerics.lapack import cholesky
from gaussjax.core.numerics.linalg import solve_factored
from gaussjax.core.transforms.control import choose

_MEMORY = 10  # rows of ΔG and ΔR
_RIDGE = 1e-12  # keeps changes that are nearly parallel from having large weights
_PATIENCE = 20  # steps without a smaller move, after which rounding is taken to be the cause


class Step(NamedTuple):
    """One application of the map."""

    params: Array  # the image
    move: Array  # how far that is, in natural units
    loss: Array  # before the move
    rounding: Array  # in both of those


class FixedPoint(NamedTuple):
    """Where a run ended."""

    params: Array
    steps: Array
    converged: Array


class _History(NamedTuple):
    """The last accepted step, and how images and residuals changed on the way to it."""

    step: Step
    residual: Array
    image_changes: Array
    residual_changes: Array
    slowness: Array  # the largest estimate so far of 1 / (1 - rate)

    def after(self, step: Step, residual: Array) -> "_History":
        first = jnp.isinf(self.step.loss)
        images = jnp.where(first, 0, step.params - self.step.params)
        residuals = jnp.where(first, 0, residual - self.residual)
        size = nonzero(jnp.linalg.norm(residuals))
        return _History(
            step,
            residual,
            jnp.roll(self.image_changes, 1, 0).at[0].set(images / size),
            jnp.roll(self.residual_changes, 1, 0).at[0].set(residuals / size),
            jnp.maximum(self.slowness, jnp.linalg.norm(images - residuals) / size),
        )

    def forgotten(self) -> "_History":
        none = jnp.zeros_like(self.image_changes)
        return self._replace(image_changes=none, residual_changes=none)

    def extrapolated(self) -> Array:
        """The mix of recent images whose residuals, mixed alike, are least."""
        changes = self.residual_changes
        factor = cholesky(changes @ changes.T + _RIDGE * jnp.eye(len(changes), dtype=changes.dtype))
        return (
            self.step.params - solve_factored(factor, changes @ self.residual) @ self.image_changes
        )


class _State(NamedTuple):
    history: _History
    trial: Array
    steps: Array
    least_move: Array
    waited: Array  # steps since then
    converged: Array
    failed: Array


def iterate(step: Callable[[Array], Step], start: Array, max_steps: Array | int) -> FixedPoint:
    """Find where ``step`` stops moving. An extrapolation that raises the loss is taken back.

    Such maps converge linearly, at times so slowly that one small move proves little. So this
    stops on the sum of the moves still to come, at the slowest rate that it has seen, or once the
    moves are down to their rounding and no longer shrink.
    """
    tolerance = eps(start) ** (2 / 3)

    def advance(state: _State) -> _State:
        new, old = step(state.trial), state.history
        plain = ~old.residual_changes.any()  # The trial was not extrapolated.
        finite = jnp.isfinite(new.move + new.loss)
        good = finite & (plain | (new.loss <= old.step.loss + old.step.rounding))
        history = choose(good, old.after(new, new.params - state.trial), old.forgotten())
        move, rounding = history.step.move, history.step.rounding
        waited = jnp.where(move < state.least_move, 0, state.waited + 1)
        near = (state.steps > 0) & (move * jnp.maximum(history.slowness, 1) < tolerance)
        stuck = (waited >= _PATIENCE) & (move <= rounding)
        return _State(
            history,
            steps=state.steps + 1,
            least_move=jnp.minimum(move, state.least_move),
            waited=waited,
            converged=(move == 0) | near | stuck,
            failed=plain & ~finite,
            trial=history.extrapolated(),
        )

    def unfinished(state: _State) -> Array:
        return ~state.converged & ~state.failed & (state.steps < max_steps)

    zero, none, no = jnp.zeros((), start.dtype), jnp.int32(0), jnp.array(False)
    far, changes = zero + jnp.inf, jnp.zeros((min(_MEMORY, len(start)), len(start)), start.dtype)
    history = _History(Step(start, far, far, zero), 0 * start, changes, changes, zero)
    first = _State(history, start, steps=none, least_move=far, waited=none, converged=no, failed=no)
    end = jax.lax.while_loop(unfinished, advance, first)
    return FixedPoint(end.history.step.params, end.steps, end.converged)
