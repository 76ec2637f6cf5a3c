"""Shapes of arguments, and checks of them that name the argument."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import chex
import numpy as np
from jax import Array

BATCH_HINT = "For a batch of models, use jax.vmap."


def expect_shape(name: str, array: Any, *shapes: tuple[Any, ...], because: str = "") -> None:
    """Raise unless ``array`` has one of ``shapes``.

    In a shape, a string stands for any size and ``...`` for any leading axes.
    """
    with _asserting():
        if any(_has_shape(array, shape) for shape in shapes):
            return
    wanted = " or ".join(dict.fromkeys(map(_describe, shapes)))
    raise ValueError(f"`{name}` has shape {array.shape}, but should be {wanted}. {because}".strip())


def _has_shape(array: Any, shape: tuple[Any, ...]) -> bool:
    try:
        chex.assert_shape(array, [None if isinstance(n, str) else n for n in shape])
    except AssertionError:
        return False
    return True


@contextlib.contextmanager
def _asserting() -> Iterator[None]:
    """``chex.disable_asserts()`` must not turn a refusal of input into a wrong broadcast."""
    disabled = _has_shape(np.empty(0), ())
    chex.enable_asserts()
    try:
        yield
    finally:
        if disabled:
            chex.disable_asserts()


def expect_columns(x: Any, d: int) -> None:
    """Raise unless ``x`` has the columns of the model that it is given to."""
    expect_shape("x", x, ("n", d), because=f"The model has {d} columns.")


def as_points(x: Array, d: int) -> Array:
    """``x`` as ``(..., d)``. In one dimension the last axis may be left out."""
    if d == 1 and x.ndim < 2 and x.shape != (1,):
        return x[..., None]
    expect_shape("x", x, (..., d), because=f"The distribution has {d} coordinates.")
    return x


def _describe(shape: tuple[Any, ...]) -> str:
    return str(tuple(shape)).replace("Ellipsis", "...").replace("'", "") if shape else "a scalar"


def draw_shape(shape: int | Sequence[int]) -> tuple[int, ...]:
    """The leading axes of some draws."""
    return tuple(shape) if isinstance(shape, Sequence) else (shape,)
