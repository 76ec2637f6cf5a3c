"""Choosing the precision in which a call computes, and that in which it answers."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, ParamSpec, TypeVar

import jax
import numpy as np

from gaussjax.core.constants import fresh
from gaussjax.core.float64 import FLOAT32, FLOAT64
from gaussjax.core.pytree import Pytree
from gaussjax.core.result import Fitted, Result, shown
from gaussjax.core.settings import is_traced, is_transforming, x64_is_on

P = ParamSpec("P")
T = TypeVar("T")


class Precision(NamedTuple):
    """The float types of one call."""

    working: np.dtype  # of its arithmetic
    answer: np.dtype  # of the arrays that it returns
    value: np.dtype  # in which the values that it returns show their fields
    keeps_digits: bool  # whether those values come from one that float32 cannot hold


def stated_precision(value: Any, array: Any) -> np.dtype | None:
    """The float type that ``value`` asks for. Python numbers, lists and integers ask for none."""
    if array.dtype.kind in "iub":
        return None
    from_python = type(value) in (float, list, tuple) or getattr(array, "weak_type", False)
    if array.dtype.itemsize >= 8:
        return None if from_python else FLOAT64
    return None if from_python and not isinstance(array, jax.Array) else FLOAT32


def choose_precision(
    data: list[tuple[np.dtype, Any]], values: dict[str, Pytree], fits_rows: bool
) -> Precision:
    """Answers follow the data, or else the values at hand. Only batch inference computes so too.

    Args:
        data: Each data argument that states a precision, after that precision.
        values: The gaussjax values among the arguments, by name.
        fits_rows: Whether the call reads training rows.
    """
    results = [value for value in values.values() if isinstance(value, Result)]
    at_hand = [(value._status.dtype, value._status) for value in results]
    stated = {dtype for dtype, _ in data or at_hand}
    dtype = FLOAT32 if stated == {FLOAT32} else FLOAT64
    if isinstance(owner := values.get("self"), Fitted):
        own = owner._status.dtype
        return Precision(FLOAT64, own if x64_is_on() or dtype == FLOAT64 else dtype, own, False)
    # With x64 off, what a transformation has narrowed stays so, as the carry of a loop must.
    narrowed = not x64_is_on() and any(d == FLOAT32 and is_traced(a) for d, a in data + at_hand)
    answer = FLOAT32 if narrowed else dtype
    wide = [v for v in values.values() if answer == FLOAT32 and v._needs_float64()]
    kept = [value._status.dtype for value in wide if isinstance(value, Result)]
    working = FLOAT64 if fits_rows or wide else dtype
    return Precision(working, answer, max(kept, default=answer), bool(kept))


def in_float64(function: Callable[P, T]) -> Callable[P, T]:
    """For a function that is not compiled as a whole: a plain call runs with x64 on."""

    @functools.wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> T:
        if x64_is_on() or is_transforming():
            return function(*args, **kwargs)
        with jax.enable_x64(True):
            result = function(*fresh(args), **fresh(kwargs))
        return shown(result)

    return wrapper
