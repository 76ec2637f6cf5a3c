"""Checks of arguments that several families make."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from gaussjax.core.checks.faults import Fault, FaultError, InputFault, require, status_of
from gaussjax.core.checks.rounding import eps, given_eps
from gaussjax.core.checks.shapes import expect_shape
from gaussjax.core.transforms import tuning
from gaussjax.core.transforms.control import when


def check_rows(x: Array, weights: Array) -> None:
    """Check that there is something to fit."""
    if not len(x):
        raise FaultError(status_of(InputFault.NO_ROWS))
    if not x.size:
        raise ValueError(f"`x` has shape {x.shape}, but needs at least one column.")
    require((weights > 0).any(), InputFault.NO_ROWS)


def all_finite(rows: Array) -> Array:
    # A sum makes one pass over many rows, where a test of each would store its answers.
    return jnp.isfinite(rows).all() if rows.size < tuning.FEW_ENTRIES else (0 * rows).sum() == 0


def require_in_range(
    name: str, rows: Array, weights: Array, centre: Array, variances: Array
) -> None:
    """Check that ``rows`` are finite, and that their ``variances`` about ``centre`` fit in floats.

    Many rows are read again only if some variance is in doubt.
    """
    rows, centre, variances = jax.lax.stop_gradient((rows, centre, variances))
    small = variances < jnp.finfo(rows.dtype).tiny / eps(rows)

    def inspect() -> tuple[Array, Array]:
        kept = (weights > 0).reshape(-1, *[1] * centre.ndim)
        varies = (kept * jnp.abs(rows - centre)).sum(0) > 0
        return all_finite(rows), (small & varies).any()

    doubt, fine = (small | ~(variances < jnp.inf)).any(), (jnp.array(True), jnp.array(False))
    finite, vanished = inspect() if rows.size < tuning.FEW_ENTRIES else when(doubt, inspect, fine)
    require(finite, InputFault.NOT_FINITE, name)
    require(variances < jnp.inf, InputFault.OVERFLOW, name)
    require(~vanished, InputFault.UNDERFLOW, name)


def require_resolved(x: Array, step: Array, fault: Fault) -> None:
    """Check that floats near each column of ``x``, as it was given, are at most ``step`` apart."""
    spacing = jnp.spacing(jax.lax.stop_gradient(jnp.abs(x).max(0, initial=0)))
    fine = spacing * max(given_eps("x") / eps(x), 1) <= step
    require(fine, fault, jnp.argmin(fine))


def column_positions(columns: Any) -> tuple[int, ...]:
    positions = np.atleast_1d(columns)
    if positions.ndim != 1 or (positions.size and positions.dtype.kind not in "iu"):
        raise ValueError(f"`columns` must be integer positions, but is {columns!r}.")
    return tuple(positions.tolist())


def select_columns(owner: str, x: Array, columns: tuple[int, ...]) -> Array:
    """Those entries of the last axis, for the kernel or the trend that is their ``owner``."""
    d = x.shape[-1]
    if not all(-d <= column < d for column in columns):
        raise ValueError(f"The {owner} is on columns {columns}, but `x` has {d} columns.")
    return jnp.stack([x[..., column] for column in columns], -1) if columns else x[..., :0]


def check_mass(mass: Array) -> None:
    """Check the probability that an interval or a region is to hold."""
    expect_shape("mass", mass, ())
    require((mass >= 0) & (mass < 1), InputFault.NOT_A_PROBABILITY, "mass")


def check_share(name: str, share: Array) -> None:
    expect_shape(name, share, ())
    require((share >= 0) & (share <= 1), InputFault.NOT_A_PROBABILITY, name)


def check_choice(name: str, value: str, choices: Sequence[str]) -> None:
    if value not in choices:
        raise ValueError(f"`{name}` is {value!r}, but should be one of {choices}.")


def check_penalty(name: str, penalty: Array, *shapes: tuple[Any, ...]) -> None:
    expect_shape(name, penalty, *shapes)
    if not penalty.size:
        raise ValueError(f"`{name}` is empty.")
    require(penalty >= 0, InputFault.NEGATIVE, name)
