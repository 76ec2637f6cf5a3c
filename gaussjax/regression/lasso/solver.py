"""Solving for many penalties: warm-started blocks of lanes, on working sets of columns."""

import functools
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.control import choose
from gaussjax.regression.lasso.descent import descend
from gaussjax.regression.lasso.hessians import Stored
from gaussjax.regression.lasso.optimality import Point
from gaussjax.regression.lasso.problem import Problem, largest_set

_MAX_ROUNDS = 500
_POLISH_ROUNDS = 24
_EASY_STEPS = 50  # To finish in so few, a problem must be well conditioned.
_REACH = 8  # the most by which one round on many columns lowers the penalty


class Solved(NamedTuple):
    coef: Array  # by lane, in the solver's units
    gap: Array
    steps: Array
    converged: Array


class _Block(NamedTuple):
    point: Point
    done: Array
    polish: Array  # how many more rounds a lane gets, beyond optimal, as long as they move it
    imbalance: Array
    steps: Array
    rounds: Array
    needs_finish: Array


def solve(problem: Problem, penalties: Array, tol: Array | None, max_steps: Array) -> Solved:
    """Solve for each row of ``penalties``. They should fall, so that each starts near the last."""
    count, few = len(penalties), isinstance(problem.hessian, Stored)
    widest = 10 if jax.default_backend() == "cpu" else 128 if few else 25
    blocks = math.ceil(count / widest)
    lanes = math.ceil(count / blocks)
    padded = jnp.pad(penalties, ((0, blocks * lanes - count), (0, 0)), mode="edge")
    # In float32, a gradient near its rounding can hide a long way to go along a flat direction.
    careful = tol is None and penalties.dtype == jnp.float32
    tol = jnp.zeros((), penalties.dtype) if tol is None else tol

    def run(last: Point, penalties: Array) -> tuple[Point, Solved]:
        thresholds = problem.thresholds(penalties)
        point = jax.tree.map(lambda part: jnp.broadcast_to(part, (lanes, *part.shape)), last)
        done, zero = point.is_optimal(thresholds, tol), jnp.int32(0)
        polish = jnp.full(lanes, _POLISH_ROUNDS * (careful and count == 1), jnp.int32)
        block = _Block(point, done, polish, point.rss + jnp.inf, zero, zero, jnp.array(False))
        for size in _set_sizes(problem):
            block = jax.lax.while_loop(
                functools.partial(_goes_on, problem, size, max_steps),
                functools.partial(_round, problem, size, thresholds, tol, max_steps, careful),
                block,
            )
        found = Solved(block.point.coef, block.point.gap(thresholds), block.steps, block.done.all())
        return jax.tree.map(lambda part: part[-1], block.point), found

    _, found = jax.lax.scan(run, problem.origin, padded.reshape(blocks, lanes, -1))
    coef, gap = (part.reshape(-1, *part.shape[2:])[:count] for part in found[:2])
    return Solved(coef, gap, found.steps.sum(dtype=jnp.int32), found.converged.all())


def _set_sizes(problem: Problem) -> list[int | None]:
    """The working sets to try in turn. The last is all the columns, which a ridge term can need."""
    if isinstance(problem.hessian, Stored):
        return [None]
    largest = largest_set(len(problem.design.y))
    return [8 * (largest // 24)] * (largest > 256) + [largest, None]


def _is_trial(problem: Problem, size: int | None) -> bool:
    """Whether this is the small set. It has no exact finish, which would be slow to compile."""
    return size is not None and size < largest_set(len(problem.design.y))


def _in_use(block: _Block) -> Array:
    return ((block.point.coef != 0) & ~block.done[:, None]).any(0)


def _goes_on(problem: Problem, size: int | None, max_steps: Array, block: _Block) -> Array:
    going = ~block.done.all() & (block.steps < max_steps) & (block.rounds < _MAX_ROUNDS)
    if size is None:
        return going
    if _is_trial(problem, size):
        return going & ~block.needs_finish & (_in_use(block).sum() < 0.7 * size)
    return going & ((block.point.coef[jnp.argmin(block.done)] != 0).sum() < size - 16)


def _round(
    problem: Problem,
    size: int | None,
    thresholds: Array,
    tol: Array,
    max_steps: Array,
    careful: bool,
    block: _Block,
) -> _Block:
    point, done, owed = block.point, block.done, block.polish > 0
    polish = None if _is_trial(problem, size) else owed
    run = functools.partial(
        descend, tol=tol, done=done, polish=polish, budget=max_steps - block.steps
    )
    if size is None:
        coef, steps, slow = run(problem.hessian, point, thresholds)
        point = problem.at(coef, (slow | owed).any() if careful else None)
    else:
        # If the lanes' supports do not fit together, all go back to the first one's.
        reset = ~done & (_in_use(block).sum() >= size - 16)
        leader = jax.tree.map(lambda part: part[jnp.argmin(done)], point)
        point = jax.vmap(choose, (0, None, 0))(reset, leader, point)
        # Far below where it starts, a lane would fill the set with columns that it must drop again.
        overshoot = point.overshoot(jnp.where(thresholds > 0, thresholds, jnp.inf))
        eased = thresholds * jnp.maximum(overshoot / _REACH, 1)[:, None]
        index = _working_set(block._replace(point=point), eased, size)
        columns = problem.columns.on(index)
        within = Point(point.coef[:, index], point.pull[:, index], point.rss)
        coef, steps, slow = run(columns.stored(), within, eased[:, index])
        whole = jnp.zeros_like(point.coef).at[:, index].set(coef, unique_indices=True)
        point = problem.given(whole, columns.fitted(coef))

    point = jax.vmap(choose)(done, block.point, point)
    imbalance = point.imbalance(thresholds)
    stuck = (imbalance > block.imbalance / 2) & (imbalance < 32 * point.rounding)
    optimal = stuck | point.is_optimal(thresholds, tol)
    left = jnp.where(careful & (slow | (steps > _EASY_STEPS)), _POLISH_ROUNDS, block.polish)
    if polish is not None:
        moved = jnp.linalg.norm(point.coef - block.point.coef, axis=1) > 32 * point.rounding
        left = jnp.where(optimal & owed, moved * (block.polish - 1), left)
    counts = block.steps + steps, block.rounds + 1
    done |= optimal & (left == 0)
    return _Block(point, done, left, imbalance, *counts, slow.any() | optimal.all())


def _working_set(block: _Block, thresholds: Array, size: int) -> Array:
    """The columns in use, and then those whose pull most exceeds its threshold."""
    excess = jnp.where(block.done[:, None], -jnp.inf, jnp.abs(block.point.pull) - thresholds).max(0)
    return jax.lax.top_k(jnp.where(_in_use(block), jnp.inf, excess).astype(jnp.float32), size)[1]
