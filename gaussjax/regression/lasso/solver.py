"""Solving for many penalties: warm-started blocks of lanes, on working sets of columns."""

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
_REACH = 8  # the most by which one round on many columns lowers the penalty


class Solved(NamedTuple):
    coef: Array  # by lane
    gap: Array
    steps: Array
    converged: Array


class _Block(NamedTuple):
    point: Point
    done: Array
    imbalance: Array
    steps: Array
    rounds: Array
    needs_finish: Array


class _Stage(NamedTuple):
    """A size of working set, or ``None`` for all the columns."""

    size: int | None
    trial: bool = False  # A trial has no exact finish, which would be slow to compile.


def solve(problem: Problem, penalties: Array, tol: Array | None, max_steps: Array) -> Solved:
    """Solve for each row of ``penalties``. They should fall, so that each starts near the last."""
    count, few = len(penalties), isinstance(problem.hessian, Stored)
    widest = tuning.penalties_at_once(few)
    blocks = math.ceil(count / widest)
    lanes = math.ceil(count / blocks)
    padded = jnp.pad(penalties, ((0, blocks * lanes - count), (0, 0)), mode="edge")
    tol = jnp.zeros((), penalties.dtype) if tol is None else tol
    rate = step_size(problem.hessian, problem.origin.pull[None]) if few else None

    def run(last: Point, penalties: Array) -> tuple[Point, Solved]:
        task = _Task(problem, problem.thresholds(penalties), tol, max_steps, rate)
        point = jax.tree.map(lambda part: jnp.broadcast_to(part, (lanes, *part.shape)), last)
        done, zero = point.is_optimal(task.thresholds, tol), jnp.int32(0)
        block = _Block(point, done, point.rss + jnp.inf, zero, zero, jnp.array(False))
        for stage in _stages(problem, lanes):
            block = jax.lax.while_loop(
                partial(task.goes_on, stage), partial(task.round, stage), block
            )
        gaps = block.point.gap(task.thresholds)
        found = Solved(block.point.coef, gaps, block.steps, block.done.all())
        return jax.tree.map(lambda part: part[-1], block.point), found

    _, found = jax.lax.scan(run, problem.origin, padded.reshape(blocks, lanes, -1))
    coef, gap = (part.reshape(-1, *part.shape[2:])[:count] for part in found[:2])
    return Solved(coef, gap, found.steps.sum(dtype=jnp.int32), found.converged.all())


def _stages(problem: Problem, lanes: int) -> list[_Stage]:
    """What to try in turn. With many columns, only a ridge term or copies can need all of them."""
    n, d = problem.design.x.shape
    largest = min(d, largest_set(n))
    trial = [_Stage(8 * (largest // 24), trial=True)] * (largest > 256 and lanes < 64)
    return trial + [_Stage(largest)] * (largest < d) + [_Stage(None)]


def _in_use(block: _Block) -> Array:
    return ((block.point.coef != 0) & ~block.done[:, None]).any(0)


class _Task(NamedTuple):
    """What stays the same while one block is solved."""

    problem: Problem
    thresholds: Array
    tol: Array
    max_steps: Array
    rate: Array | None  # the step size for all the columns, if that was cheap to find

    def goes_on(self, stage: _Stage, block: _Block) -> Array:
        going = ~block.done.all() & (block.steps < self.max_steps) & (block.rounds < _MAX_ROUNDS)
        if stage.size is None:
            return going
        if stage.trial:
            return going & ~block.needs_finish & (_in_use(block).sum() < 0.6 * stage.size)
        return going & ((block.point.coef[jnp.argmin(block.done)] != 0).sum() < stage.size - 16)

    def round(self, stage: _Stage, block: _Block) -> _Block:
        (coef, steps, slow), index = self._descend(stage, block)
        point = self.problem.at(coef, index)
        point = jax.vmap(choose)(block.done, block.point, point)

        imbalance = point.imbalance(self.thresholds)
        stuck = (imbalance > block.imbalance / 2) & (imbalance < 32 * point.rounding)
        optimal = stuck | point.is_optimal(self.thresholds, self.tol)
        done = block.done | optimal
        counts = (block.steps + steps, block.rounds + 1)
        return _Block(point, done, imbalance, *counts, slow.any() | optimal.all())

    def _descend(self, stage: _Stage, block: _Block) -> tuple[Round, Array | None]:
        """One round, and the columns that it was on."""
        point, done, hessian = block.point, block.done, self.problem.hessian
        run = partial(
            descend,
            tol=self.tol,
            done=done,
            exact=not stage.trial,
            budget=self.max_steps - block.steps,
        )
        if stage.size is None:
            rate = step_size(hessian, point.pull) if self.rate is None else self.rate
            return run(hessian, point, self.thresholds, rate), None
        # If the lanes' supports do not fit together, all go back to the first one's.
        reset = ~done & (_in_use(block).sum() >= stage.size - 16)
        leader = jax.tree.map(lambda part: part[jnp.argmin(done)], point)
        point = jax.vmap(choose, (0, None, 0))(reset, leader, point)
        # Far below where it starts, a lane would fill the set with columns that it must drop again.
        overshoot = point.overshoot(jnp.where(self.thresholds > 0, self.thresholds, jnp.inf))
        eased = self.thresholds * jnp.maximum(overshoot / _REACH, 1)[:, None]
        index = _working_set(block._replace(point=point), eased, stage.size)
        part = hessian.on(index)
        within = Point(point.coef[:, index], point.pull[:, index], point.rss)
        found = run(part, within, eased[:, index], step_size(part, within.pull))
        whole = jnp.zeros_like(point.coef).at[:, index].set(found.coef, unique_indices=True)
        return found._replace(coef=whole), index


def _working_set(block: _Block, thresholds: Array, size: int) -> Array:
    """The columns in use, and then those whose pull most exceeds its threshold."""
    excess = jnp.where(block.done[:, None], -jnp.inf, jnp.abs(block.point.pull) - thresholds).max(0)
    return jax.lax.top_k(jnp.where(_in_use(block), jnp.inf, excess).astype(jnp.float32), size)[1]
