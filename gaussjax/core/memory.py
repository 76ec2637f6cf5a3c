"""Refusing work that the memory of the device cannot hold."""

import math
import os
from typing import Any

import jax
import numpy as np


def device_bytes() -> float:
    """The memory of the default device. On the CPU that is physical memory."""
    if stats := jax.local_devices()[0].memory_stats():
        return stats["bytes_limit"]
    if not hasattr(os, "sysconf"):  # Windows
        return math.inf
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")


def refuse_oversized(
    what: str, n: int, dtype: Any, matrices: float, unit: str = "rows", remedy: str = ""
) -> None:
    """Raise if so many ``n`` by ``n`` matrices exceed the device's memory."""
    per_entry, available = matrices * np.dtype(dtype).itemsize, device_bytes()
    if per_entry * n**2 > available:
        raise ValueError(
            f"{what} on {n:,} {unit} needs about {per_entry * n**2 / 1e9:,.1f} GB of memory, and "
            f"the device has {available / 1e9:,.1f} GB. Use at most "
            f"{math.isqrt(int(available / per_entry)):,} {unit}. {remedy}".strip()
        )
