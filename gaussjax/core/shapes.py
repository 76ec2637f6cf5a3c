"""Shapes of arguments, and checks of them that name the argument."""

from collections.abc import Sequence
from typing import Any

import chex

# The unwrapped assertion, because chex.disable_asserts() must not turn off input checks.
_assert_shape = chex.assert_shape.__wrapped__

BATCH_HINT = "For a batch of models, use jax.vmap."


def expect_shape(name: str, array: Any, *shapes: tuple[Any, ...], because: str = "") -> None:
    """Raise unless ``array`` has one of ``shapes``.

    In a shape, a string stands for any size and ``...`` for any leading axes.
    """
    for shape in shapes:
        try:
            return _assert_shape(array, [None if isinstance(n, str) else n for n in shape])
        except AssertionError:
            continue
    wanted = " or ".join(dict.fromkeys(map(_describe, shapes)))
    raise ValueError(f"`{name}` has shape {array.shape}, but should be {wanted}. {because}".strip())


def expect_columns(x: Any, d: int) -> None:
    """Raise unless ``x`` has the columns of the model that it is given to."""
    expect_shape("x", x, ("n", d), because=f"The model has {d} columns.")


def _describe(shape: tuple[Any, ...]) -> str:
    return str(tuple(shape)).replace("Ellipsis", "...").replace("'", "") if shape else "a scalar"


def draw_shape(shape: int | Sequence[int]) -> tuple[int, ...]:
    """The leading axes of some draws."""
    return tuple(shape) if isinstance(shape, Sequence) else (shape,)
