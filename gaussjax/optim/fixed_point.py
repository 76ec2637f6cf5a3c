"""Iterating a map that improves its argument, as EM does, until it stops moving."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.floats import eps

_PATIENCE = 20


class FixedPoint(NamedTuple):
    params: Array
    steps: Array
    converged: Array


def iterate(
    step: Callable[[Array], tuple[Array, Array]],
    start: Array,
    max_steps: Any,
    condition: Callable[[Array], Any] = lambda _: 1,
) -> FixedPoint:
    """Repeat ``step``, which gives the next iterate and how far it moved, in natural units.

    Such maps converge linearly, at times so slowly that one small move proves little. So this
    stops on the sum of the moves still to come, or when rounding keeps them from shrinking.
    ``condition`` gives the factor by which an iterate magnifies that rounding.
    """
    tolerance = eps(start) ** (2 / 3)

    def advance(carry: tuple[FixedPoint, Array, Array, Array]) -> Any:
        point, last, least, waited = carry
        params, move = step(point.params)
        waited = jnp.where(move < least, 0, waited + 1)
        noise = jnp.maximum(eps(start) ** (1 / 3), 16 * eps(start) * condition(params))
        stuck = (waited >= _PATIENCE) & (move < noise)
        near = (move == 0) | ((point.steps > 0) & (move < tolerance * (1 - move / last)))
        return (
            FixedPoint(params, point.steps + 1, near | stuck),
            move,
            jnp.minimum(move, least),
            waited,
        )

    def unfinished(carry: tuple[FixedPoint, Array, Array, Array]) -> Array:
        return ~carry[0].converged & (carry[0].steps < max_steps) & ~jnp.isnan(carry[1])

    far, none = jnp.array(jnp.inf, start.dtype), jnp.int32(0)
    first = FixedPoint(start, none, jnp.array(False)), far, far, none
    return jax.lax.while_loop(unfinished, advance, first)[0]
