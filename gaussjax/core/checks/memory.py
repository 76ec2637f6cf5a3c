"""Refusing work that the memory of the device cannot hold."""

import contextlib
import math
import os
from collections.abc import Iterator
from pathlib import Path

import jax
import numpy as np
from jax.typing import DTypeLike

_MEMBERSHIP, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
_LIMIT_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}  # in cgroups 2 and 1


def device_bytes() -> float:
    """The memory of the default device. On a CPU it is the share that the process may use."""
    if stats := jax.local_devices()[0].memory_stats():
        return stats["bytes_limit"]
    if not hasattr(os, "sysconf"):  # Windows
        return math.inf
    return min(
        os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"), *_cgroup_limits(), math.inf
    )


def _cgroup_limits() -> Iterator[int]:
    """Those that a container or a job scheduler has set on this process's group, or above it."""
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else []:
        _, controller, path = line.split(":", 2)
        if controller in _LIMIT_FILES:
            for group in (own := Path(path.lstrip("/")), *own.parents):
                with contextlib.suppress(OSError, ValueError):  # It is absent, or says "max".
                    yield int(
                        (_CGROUPS / controller / group / _LIMIT_FILES[controller]).read_text()
                    )


def refuse_oversized(
    what: str, n: int, dtype: DTypeLike, matrices: float, unit: str = "rows", remedy: str = ""
) -> None:
    """Raise if so many ``n`` by ``n`` matrices exceed the device's memory."""
    per_entry, available = matrices * np.dtype(dtype).itemsize, device_bytes()
    if per_entry * n**2 > available:
        raise ValueError(
            f"{what} on {n:,} {unit} needs about {per_entry * n**2 / 1e9:,.1f} GB of memory, and "
            f"the device has {available / 1e9:,.1f} GB. Use at most "
            f"{math.isqrt(int(available / per_entry)):,} {unit}. {remedy}".strip()
        )
