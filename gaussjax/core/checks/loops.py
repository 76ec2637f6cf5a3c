"""JAX's loops and maps, for bodies that call ``require``.

No value can leave a traced body except as its result, so these carry the first fault out.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.checks.faults import first_fault, inherit, recording


def _checked[Y](earlier: Array, function: Callable[..., Y], *arguments: object) -> tuple[Y, Array]:
    """The result, and the first fault so far."""
    with recording() as statuses:
        return function(*arguments), first_fault([earlier, *statuses])


def scan[Carry, X, Y](
    step: Callable[[Carry, X], tuple[Carry, Y]], start: Carry, inputs: X, **options: Any
) -> tuple[Carry, Y]:
    """``jax.lax.scan``. The first fault in any step is the caller's."""

    def checked(state: tuple[Carry, Array], each: X) -> tuple[tuple[Carry, Array], Y]:
        (carry, output), status = _checked(state[1], step, state[0], each)
        return (carry, status), output

    (carry, status), outputs = jax.lax.scan(checked, (start, jnp.int32(0)), inputs, **options)
    inherit(status)
    return carry, outputs


def while_loop[Carry](
    goes_on: Callable[[Carry], Array], step: Callable[[Carry], Carry], start: Carry
) -> Carry:
    """``jax.lax.while_loop``. It stops at the first fault in a step, which is the caller's."""
    carry, status = jax.lax.while_loop(
        lambda state: goes_on(state[0]) & (state[1] == 0),
        lambda state: _checked(state[1], step, state[0]),
        (start, jnp.int32(0)),
    )
    inherit(status)
    return carry


def map_checked[Y](function: Callable[..., Y], *arrays: object, in_turn: bool = False) -> Y:
    """``jax.vmap``, or ``jax.lax.map`` if ``in_turn``. A fault in any lane is the caller's."""

    def lane(entries: tuple[object, ...]) -> tuple[Y, Array]:
        return _checked(jnp.int32(0), function, *entries)

    values, statuses = jax.lax.map(lane, arrays) if in_turn else jax.vmap(lane)(arrays)
    inherit(statuses.max(initial=0))
    return values
