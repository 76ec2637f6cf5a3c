"""Keeping work within the memory of the device."""

import math
import os
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

T = TypeVar("T")


def device_bytes() -> float:
    """The memory of the default device. On the CPU that is physical memory."""
    if stats := jax.local_devices()[0].memory_stats():
        return stats["bytes_limit"]
    if not hasattr(os, "sysconf"):  # Windows
        return math.inf
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")


def refuse_oversized(what: str, n: int, dtype: Any, matrices: float) -> None:
    """Raise if so many ``n`` by ``n`` matrices exceed the device's memory."""
    per_entry, available = matrices * np.dtype(dtype).itemsize, device_bytes()
    if per_entry * n**2 > available:
        raise ValueError(
            f"{what} on {n:,} rows needs about {per_entry * n**2 / 1e9:,.1f} GB of memory, and "
            f"the device has {available / 1e9:,.1f} GB. Use at most "
            f"{math.isqrt(int(available / per_entry)):,} rows."
        )


def map_in_blocks(function: Callable[[Array], T], rows: Array, width: int) -> T:
    """``function(rows)``, a block at a time, for a function that needs ``width`` numbers a row."""
    entries = 2**20 if jax.default_backend() == "cpu" else 2**26
    count = math.ceil(len(rows) / max(entries // max(width, 1), 512))
    if count <= 1:
        return function(rows)
    size = math.ceil(len(rows) / count)
    padding = [(0, count * size - len(rows))] + [(0, 0)] * (rows.ndim - 1)
    blocks = jnp.pad(rows, padding, mode="edge").reshape(count, size, *rows.shape[1:])
    mapped = jax.lax.map(jax.checkpoint(function, prevent_cse=False), blocks)
    return jax.tree.map(lambda part: part.reshape(-1, *part.shape[2:])[: len(rows)], mapped)
