"""Newton's method for logistic regression, and the test of whether there is a maximum.

Progress is judged in the log odds of every row, not in the loss. A far row can hold the
coefficients back while the gain from each step is tiny, but each step then moves its odds by e.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.checks.rounding import eps
from gaussjax.core.transforms.control import when
from gaussjax.discriminant.hessian import Hessian
from gaussjax.discriminant.log_odds import Problem, Terms
from gaussjax.optim.line_search import step_length

_LAST_MOVE = 1e-6  # in any log odds, relative to their size; the error after it is far smaller
_ROUNDED_MOVE = 0.05  # the most that is put down to the rounding of a far row's log odds
_SAFE_MOVE = 0.1  # changes the curvature so little that the step needs no search
_LAST_GRADIENT = 1e-10  # relative to the loss
_LONGEST_STEP = 16
_FLAT = 1e-8  # a curvature too small to show, by itself, that there is a minimum
_OVERLAP = 1e-9  # of classes across a plane, relative to their reach, that counts as none
_BARRIER_STEPS = 300


class Run(NamedTuple):
    """The state of Newton's method."""

    table: Array
    steps: Array
    converged: Array
    separated: Array  # whether it has met a plane that separates classes


def maximise_likelihood(problem: Problem, max_steps: Array | int) -> Run:
    """The best table, unless ``separated`` says that there is none. It has no derivative."""
    run = _descend(problem, max_steps, barrier=False)
    open_question = ~problem.stiffness.any() & ~run.separated
    firm = when(open_question & run.converged, lambda: _is_firm(problem, run.table), ~open_question)
    return run._replace(separated=when(~firm, lambda: _is_separable(problem), run.separated))


def _is_firm(problem: Problem, table: Array) -> Array:
    """Whether the Hessian H is far from singular: ``inv(H) v`` is not huge for an arbitrary v."""
    probe = jnp.cos(jnp.arange(table.size, dtype=table.dtype) ** 2).reshape(table.shape)
    probe = problem.centred(probe) * problem.features.any(0)
    terms = problem.likelihood(problem.log_odds(table, problem.log_priors))
    move, solved = Hessian(problem, terms).solve(probe, 1e-5)
    return solved & (_FLAT * jnp.linalg.norm(move) <= jnp.linalg.norm(probe))


def _is_separable(problem: Problem) -> Array:
    """Neither the lengths of the rows nor their weights have a say in that, so all get the same."""
    kept = problem.shares > 0
    even = problem._replace(
        features=problem.features / problem.lengths[:, None],
        lengths=jnp.ones_like(problem.lengths),
        shares=kept / kept.sum(dtype=problem.shares.dtype),
        log_priors=0 * problem.log_priors,
    )
    return ~_descend(even, _BARRIER_STEPS, barrier=True).converged


def _descend(problem: Problem, max_steps: Array | int, barrier: bool) -> Run:
    loss = problem.barrier if barrier else problem.likelihood
    lengths, rivals = problem.lengths, problem.rivals

    def advance(run: Run) -> Run:
        table, norm = run.table, jnp.linalg.norm
        odds = problem.log_odds(table, problem.log_priors)
        terms = loss(odds)
        gradient = problem.centred(problem.gradient(table, terms))
        value = problem.shares @ terms.losses + problem.penalty(table)
        # Rough steps do from afar, and again once the gradient is nearly gone.
        forcing = jnp.maximum(jnp.sqrt(norm(gradient)), _LAST_GRADIENT * value / norm(gradient))
        forcing = jnp.fmin(forcing, 0.1) if not barrier else jnp.asarray(_LAST_MOVE)
        step, solved = Hessian(problem, terms).solve(-gradient, forcing)
        moves, slope = problem.log_odds(step), jnp.vdot(gradient, step)

        def along(length: Array) -> tuple[Array, Array]:
            there, terms = table + length * step, loss(odds + length * moves)
            slope = problem.shares @ (terms.slopes * moves).sum(1)
            value = problem.shares @ terms.losses + problem.penalty(there)
            return value, slope + jnp.vdot(there @ problem.stiffness, step)

        rounding = 16 * eps(table) * lengths
        settled = solved & _is_settled(problem, terms, odds, moves, rounding * norm(table))
        if barrier:
            gains = jnp.where(rivals, -moves, 0)
            separated = ~settled & (gains.min() > -_OVERLAP * gains.max())
            blurred = jnp.array(False)
        else:
            separated = ~problem.stiffness.any() & rivals.any() & ((odds < -1) | ~rivals).all()
            # Only where the loss is flat to rounding can the slope's own rounding make a long step.
            blurred = -slope <= problem.shares * terms.slopes.sum(1) @ rounding / 16 * norm(step)
            blurred &= (-slope < eps(table)) & (norm(gradient) < _FLAT)
        whole = settled | (jnp.abs(moves).max() < _SAFE_MOVE)
        slope = jnp.where(whole | blurred, 0, slope)
        length = step_length(along, value, slope, 1 if barrier else _LONGEST_STEP)
        table += jnp.where(whole, 1, length) * step
        return Run(table, run.steps + 1, settled | blurred, separated)

    def unfinished(run: Run) -> Array:
        finite = jnp.isfinite(run.table).all()
        return ~run.converged & ~run.separated & (run.steps < max_steps) & finite

    start = jnp.zeros((len(problem.present), problem.features.shape[1]), lengths.dtype)
    no = jnp.array(False)
    return jax.lax.while_loop(unfinished, advance, Run(start, jnp.int32(0), no, no))


def _is_settled(
    problem: Problem, terms: Terms, odds: Array, moves: Array, rounding: Array
) -> Array:
    """Whether a step leaves all odds against each row's leading class as good as they were."""
    leading = jnp.argmax(terms.a, 1, keepdims=True)
    odds, moves = (part - jnp.take_along_axis(part, leading, 1) for part in (odds, moves))
    allowed = _LAST_MOVE * (1 + jnp.abs(odds)) + jnp.minimum(rounding, _ROUNDED_MOVE)[:, None]
    return ((jnp.abs(moves) <= allowed) | ~problem.present | (problem.shares[:, None] == 0)).all()
