"""Keeping rare work off the usual path."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array

T = TypeVar("T")


@jax.custom_batching.custom_vmap
def _in_any_lane(condition: Array) -> Array:
    return condition


@_in_any_lane.def_vmap
def _(size: int, batched: Any, condition: Array) -> tuple[Array, bool]:
    return _in_any_lane(condition.any()), False


def choose(condition: Array, yes: T, no: T) -> T:
    """``jnp.where`` on pytrees."""
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), yes, no)


def when(condition: Array, compute: Callable[[], T], otherwise: T) -> T:
    """A branch that ``vmap`` skips too, if no lane takes it."""
    return jax.lax.cond(
        _in_any_lane(condition), lambda: choose(condition, compute(), otherwise), lambda: otherwise
    )
