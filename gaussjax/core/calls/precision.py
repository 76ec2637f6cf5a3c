"""Choosing the precision in which a call computes, and that in which it answers."""

from typing import Any, NamedTuple

import jax
import numpy as np

from gaussjax.core.calls.pytree import Pytree
from gaussjax.core.calls.result import Fitted, Result
from gaussjax.core.transforms.float64 import FLOAT32, FLOAT64
from gaussjax.core.transforms.internals import is_traced
from gaussjax.core.transforms.settings import x64_is_on

_SPREADS = ("cov", "scale", "precision", "factor")  # Unlike a location, these need few digits.


class Precision(NamedTuple):
    """The float types of one call."""

    working: np.dtype  # of its arithmetic
    answer: np.dtype  # of the arrays that it returns
    value: np.dtype  # in which the values that it returns show their fields
    keeps_digits: bool  # whether those values come from one that float32 cannot hold


def stated_precision(value: object, array: Any) -> np.dtype | None:
    """The float type that ``value`` asks for. Python numbers, lists and integers ask for none."""
    if array.dtype.kind in "iub":
        return None
    from_python = type(value) in (float, list, tuple) or getattr(array, "weak_type", False)
    if array.dtype.itemsize >= 8:
        return None if from_python else FLOAT64
    return None if from_python and not isinstance(array, jax.Array) else FLOAT32


def choose_precision(data: dict[str, Any], values: dict[str, Pytree], fits_rows: bool) -> Precision:
    """Answers follow the data, or else the values at hand. Only batch inference computes so too.

    Args:
        data: For each data argument by name, the precision that it states, and the array.
        values: The gaussjax values among the arguments, by name.
        fits_rows: Whether the call reads training rows.
    """
    results = [value for value in values.values() if isinstance(value, Result)]
    at_hand = [(value._status.dtype, value._status) for value in results]
    stating = [(dtype, array) for dtype, array in data.values() if dtype is not None]
    dtype = FLOAT32 if {dtype for dtype, _ in stating or at_hand} == {FLOAT32} else FLOAT64
    if isinstance(owner := values.get("self"), Fitted):
        own = owner._status.dtype
        return Precision(FLOAT64, own if x64_is_on() or dtype == FLOAT64 else dtype, own, False)
    answer = dtype
    # What a transformation has narrowed stays so, as a loop's carry must, unless digits are lost.
    narrowed = any(stated == FLOAT32 and is_traced(array) for stated, array in stating + at_hand)
    if narrowed and not (fits_rows or x64_is_on()):
        places = [array for name, (_, array) in data.items() if name not in _SPREADS]
        answer = dtype if any(map(_has_more_digits, places)) else FLOAT32
    wide = [value for value in values.values() if answer == FLOAT32 and value._needs_float64()]
    kept = [value._status.dtype for value in wide if isinstance(value, Result)]
    working = FLOAT64 if fits_rows or wide else dtype
    return Precision(working, answer, max(kept, default=answer), bool(kept))


def _has_more_digits(array: Any) -> bool:
    """Whether float32 would change an array from the host."""
    with np.errstate(over="ignore"):
        return isinstance(array, np.ndarray) and not np.array_equal(
            array, array.astype(FLOAT32), True
        )
