"""Handing NumPy arrays to XLA with one cheap copy.

JAX takes an array as it is only if it is in C order and aligned. Its own copy is several times
slower than NumPy's.
"""

import math
import os
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
from jax.typing import DTypeLike

from gaussjax.core.transforms import tuning

_ALIGNMENT = 64  # bytes


def aligned_copy(rows: np.ndarray, dtype: DTypeLike, length: int) -> np.ndarray:
    """With ``length`` rows. Beyond the given ones, it starts again from the first."""
    shape, n = (length, *rows.shape[1:]), min(len(rows), length)
    size = math.prod(shape) * np.dtype(dtype).itemsize
    space = np.empty(size + _ALIGNMENT, np.uint8)
    start = -space.ctypes.data % _ALIGNMENT
    copy = space[start : start + size].view(dtype).reshape(shape)
    step = max(tuning.COPIED_ENTRIES // max(math.prod(shape[1:]), 1), 1)

    def copy_block(first: int) -> None:
        block = slice(first, min(first + step, n))
        with np.errstate(over="ignore"):  # A row of weight 0 may hold anything.
            copy[block] = rows[block]

    if n <= step:
        copy_block(0)
    else:  # Fresh pages, and turning a frame's columns into rows, both keep a core busy.
        with ThreadPoolExecutor(os.cpu_count()) as threads:
            list(threads.map(copy_block, range(0, n, step)))
    while 0 < n < length:
        more = min(n, length - n)
        copy[n : n + more], n = copy[:more], n + more
    return copy


def handed_over(array: np.ndarray, dtype: DTypeLike) -> np.ndarray:
    """In that dtype, and if it is large, in the form that JAX need not copy."""
    if array.size > tuning.FEW_ENTRIES and tuning.on_cpu():
        return aligned_copy(array, dtype, len(array))
    return array.astype(dtype, copy=False)


def is_movable(array: np.ndarray | jax.Array) -> bool:
    """Whether it can go through the host at little cost, and with no loss of its placement."""
    if not isinstance(array, jax.Array):
        return True
    return not array.committed and array.size <= tuning.MOVABLE_ENTRIES
