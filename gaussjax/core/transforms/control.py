"""Keeping rare work off the usual path."""

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.transforms.internals import current_trace

# The trace whose rare branches are being left out, and their conditions.
_skipping: ContextVar[tuple[Any, list[Array]]] = ContextVar("skipping")


@jax.custom_batching.custom_vmap
def _in_any_lane(condition: Array) -> Array:
    return condition


@_in_any_lane.def_vmap
def _(size: int, batched: Any, condition: Array) -> tuple[Array, bool]:
    return _in_any_lane(condition.any()), False


def choose[T](condition: Array, yes: T, no: T) -> T:
    """``jnp.where`` on pytrees."""
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), yes, no)


def when[T](condition: Array, compute: Callable[[], T], otherwise: T) -> T:
    """A branch that ``vmap`` skips too, if no lane takes it."""
    return jax.lax.cond(
        _in_any_lane(condition), lambda: choose(condition, compute(), otherwise), lambda: otherwise
    )


def rarely[T](condition: Array, compute: Callable[[], T], otherwise: T) -> T:
    """``when``, for a large branch, which a plain call compiles only once it needs it."""
    trace, conditions = _skipping.get((None, []))
    if trace is None or trace != current_trace():  # Nothing can leave a nested loop.
        return when(condition, compute, otherwise)
    conditions.append(condition)
    return otherwise


@contextlib.contextmanager
def skipping_rare_branches(skip: bool) -> Iterator[list[Array]]:
    """Collect the conditions of the branches that are left out. If one holds, results are void."""
    token = _skipping.set((current_trace() if skip else None, []))
    try:
        yield _skipping.get()[1]
    finally:
        _skipping.reset(token)
