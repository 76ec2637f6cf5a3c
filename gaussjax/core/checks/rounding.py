"""How coarsely a call's data were rounded before it saw them.

Fits compute in float64, but float32 data hold seven digits however they are cast. A test that asks
whether a difference in the data is real needs their epsilon, not that of the arithmetic.
"""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

import jax.numpy as jnp
from jax import Array

_given: ContextVar[tuple[dict[str, Any], bool]] = ContextVar("given dtypes")


def eps(array: Array) -> float:
    """The relative spacing of floats in the precision of ``array``."""
    return float(jnp.finfo(array.dtype).eps)


@contextlib.contextmanager
def given_as(dtypes: dict[str, Any], can_widen: bool) -> Iterator[None]:
    """Record the dtype in which each argument of the enclosed formula arrived."""
    token = _given.set((dtypes, can_widen))
    try:
        yield
    finally:
        _given.reset(token)


def can_widen() -> bool:
    """Whether this is a plain call in float32, which a fault may send round again in float64."""
    return _given.get()[1]


def given_eps(name: str) -> float:
    """The relative spacing of the floats in which the argument ``name`` arrived.

    Read it in the formula itself: a derivative rule runs after the call has returned.
    """
    dtype = _given.get()[0].get(name, "float64")
    return float(jnp.finfo(dtype if jnp.issubdtype(dtype, jnp.floating) else "float64").eps)
