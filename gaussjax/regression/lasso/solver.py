"""Solving for many penalties: in warm-started blocks, on working sets of columns.

The penalties go in blocks, and every lane of a block starts at the last solution of the block
before. A round picks columns, descends on them, and then checks each lane against all the columns.
A block repeats rounds in each of these stages, and leaves once every lane is done or the steps run
out. A stage that the shape of the problem has no use for is not compiled.

    trial set: a third of the working set, by proximal gradient alone
        │
        │  a lane was slow, or the set is filling up
        ▼
    working set: enough columns for any lasso's support, with an exact finish
        │
        │  the support of the first unfinished lane has outgrown it
        ▼
    all the columns, with an exact finish

A lane is done when it is optimal, or has stalled at the level of rounding.
"""

import math
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.transforms import tuning
from gaussjax.core.transforms.control import choose
from gaussjax.regression.lasso.descent import Round, descend
from gaussjax.regression.lasso.hessians import Stored, step_size
from gaussjax.regression.lasso.optimality import Point
from gaussjax.regression.lasso.problem import Problem, largest_set

_MAX_ROUNDS = 500
# The most by which one round on a working set lowers the penalty. Far below where it starts, a lane
# would fill the set with columns that it must drop again.
_MAX_PENALTY_DROP = 8
# A round can only bring in columns for which the set has places, so it is full with this few left.
_SPARE_COLUMNS = 16
# The trial ends when this share of its set is in use, while the rest can still hold newcomers.
_TRIAL_FULL = 0.6
# A trial is one more loop to compile. It is for working sets that are large enough to be costly,
# and for blocks of few enough lanes that their supports may fit in a third of one.
_TRIAL_ABOVE_COLUMNS = 256
_TRIAL_BELOW_LANES = 64
# ``Point.rounding`` is an estimate, and a lane may never get below it. Within this factor of it, a
# round that fails to halve the violation shows that the lane has stalled.
_STALLED_WITHIN = 32


class Solved(NamedTuple):
    coef: Array  # by lane
    gap: Array
    steps: Array
    converged: Array


class _Block(NamedTuple):
    """What changes from round to round. The first three fields go by lane."""

    point: Point
    done: Array
    violation: Array  # of the conditions for a minimum, after the last round
    steps: Array
    rounds: Array
    needs_finish: Array  # whether a trial should hand over


class _Stage(NamedTuple):
    size: int | None  # of the working set, or None for all the columns
    trial: bool = False  # A trial has no exact finish, which would be slow to compile.


def solve(problem: Problem, penalties: Array, tol: Array | None, max_steps: Array) -> Solved:
    """Solve for each row of ``penalties``. They should fall, so that each starts near the last."""
    count, stored = len(penalties), isinstance(problem.hessian, Stored)
    blocks = math.ceil(count / tuning.penalties_at_once(stored))
    lanes = math.ceil(count / blocks)
    padded = jnp.pad(penalties, ((0, blocks * lanes - count), (0, 0)), mode="edge")
    tol = jnp.zeros((), penalties.dtype) if tol is None else tol
    rate = step_size(problem.hessian, problem.origin.correlations[None]) if stored else None

    def solve_block(start: Point, penalties: Array) -> tuple[Point, Solved]:
        task = _Task(problem, problem.thresholds(penalties), tol, max_steps, rate)
        block = task.run(start)
        gaps = block.point.gap(task.thresholds)
        found = Solved(block.point.coef, gaps, block.steps, block.done.all())
        return jax.tree.map(lambda part: part[-1], block.point), found

    _, found = jax.lax.scan(solve_block, problem.origin, padded.reshape(blocks, lanes, -1))
    coef, gap = (part.reshape(-1, *part.shape[2:])[:count] for part in (found.coef, found.gap))
    return Solved(coef, gap, found.steps.sum(dtype=jnp.int32), found.converged.all())


def _stages(problem: Problem, lanes: int) -> list[_Stage]:
    """What to try in turn. With many columns, only a ridge term or copies can need all of them."""
    n, d = problem.design.x.shape
    size, stages = min(d, largest_set(n)), []
    if size > _TRIAL_ABOVE_COLUMNS and lanes < _TRIAL_BELOW_LANES:
        third = size // 3
        stages.append(_Stage(third - third % 8, trial=True))
    if size < d:
        stages.append(_Stage(size))
    return [*stages, _Stage(None)]


class _Task(NamedTuple):
    """What stays the same while one block is solved."""

    problem: Problem
    thresholds: Array
    tol: Array
    max_steps: Array
    rate: Array | None  # the step size for all the columns, if that was cheap to find

    def run(self, start: Point) -> _Block:
        """Take every lane from ``start`` through the stages."""
        lanes = len(self.thresholds)
        point = jax.tree.map(lambda part: jnp.broadcast_to(part, (lanes, *part.shape)), start)
        done, zero = point.is_optimal(self.thresholds, self.tol), jnp.int32(0)
        violation = point.rss + jnp.inf
        block = _Block(point, done, violation, zero, zero, needs_finish=jnp.array(False))
        for stage in _stages(self.problem, lanes):
            stays, one_round = partial(self._stays_in, stage), partial(self._round, stage)
            block = jax.lax.while_loop(stays, one_round, block)
        return block

    def _stays_in(self, stage: _Stage, block: _Block) -> Array:
        going = ~block.done.all() & (block.steps < self.max_steps) & (block.rounds < _MAX_ROUNDS)
        if stage.size is None:
            return going
        if stage.trial:
            going &= ~block.needs_finish
            return going & (_in_use(block).sum() < _TRIAL_FULL * stage.size)
        support = block.point.coef[jnp.argmin(block.done)] != 0  # of the first unfinished lane
        return going & (support.sum() < stage.size - _SPARE_COLUMNS)

    def _round(self, stage: _Stage, block: _Block) -> _Block:
        found, columns = self._descend(stage, block)
        point = jax.vmap(choose)(block.done, block.point, self.problem.at(found.coef, columns))

        violation = point.violation(self.thresholds)
        stalled = (violation > block.violation / 2) & (violation < _STALLED_WITHIN * point.rounding)
        finished = stalled | point.is_optimal(self.thresholds, self.tol)
        return _Block(
            point=point,
            done=block.done | finished,
            violation=violation,
            steps=block.steps + found.steps,
            rounds=block.rounds + 1,
            needs_finish=found.slow.any() | finished.all(),
        )

    def _descend(self, stage: _Stage, block: _Block) -> tuple[Round, Array | None]:
        """A descent on this stage's columns, and which they were, or ``None`` for all."""
        hessian = self.problem.hessian
        run = partial(
            descend,
            tol=self.tol,
            done=block.done,
            exact=not stage.trial,
            budget=self.max_steps - block.steps,
        )
        if stage.size is None:
            rate = step_size(hessian, block.point.correlations) if self.rate is None else self.rate
            return run(hessian, block.point, self.thresholds, rate), None

        point = _fitting_in(stage.size, block)
        thresholds = _within_reach(self.thresholds, point)
        columns = _working_set(block._replace(point=point), thresholds, stage.size)
        part = hessian.on(columns)
        start = Point(point.coef[:, columns], point.correlations[:, columns], point.rss)
        found = run(part, start, thresholds[:, columns], step_size(part, start.correlations))
        coef = jnp.zeros_like(point.coef).at[:, columns].set(found.coef, unique_indices=True)
        return found._replace(coef=coef), columns


def _in_use(block: _Block) -> Array:
    """Whether each column is in the support of some unfinished lane."""
    return ((block.point.coef != 0) & ~block.done[:, None]).any(0)


def _fitting_in(size: int, block: _Block) -> Point:
    """The lanes' points. If their supports overfill a set, the unfinished take the first one's."""
    reset = ~block.done & (_in_use(block).sum() >= size - _SPARE_COLUMNS)
    first = jax.tree.map(lambda part: part[jnp.argmin(block.done)], block.point)
    return jax.vmap(choose, (0, None, 0))(reset, first, block.point)


def _within_reach(thresholds: Array, point: Point) -> Array:
    """``thresholds``, raised for this round in the lanes that are still far above them."""
    overshoot = point.overshoot(jnp.where(thresholds > 0, thresholds, jnp.inf))
    return thresholds * jnp.maximum(overshoot / _MAX_PENALTY_DROP, 1)[:, None]


def _working_set(block: _Block, thresholds: Array, size: int) -> Array:
    """The columns in use, and then those whose correlation most exceeds its threshold."""
    done, correlations = block.done[:, None], block.point.correlations
    excess = jnp.where(done, -jnp.inf, jnp.abs(correlations) - thresholds).max(0)
    return jax.lax.top_k(jnp.where(_in_use(block), jnp.inf, excess).astype(jnp.float32), size)[1]
