"""Rows that belong to groups numbered from 0."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from gaussjax.core.checks.arrays import as_array
from gaussjax.core.checks.faults import NUMBER_LABELS, InputFault, require
from gaussjax.core.transforms.devices import row_at
from gaussjax.core.transforms.float64 import on_host
from gaussjax.core.transforms.internals import Tracer

_FEW_GROUPS = 100


def count_labels(name: str, labels: Any, weights: Any, option: str) -> int:
    """How many groups there are, judged by the rows that are known to be kept."""
    try:
        labels = as_array(name, labels)
    except ValueError as error:
        raise ValueError(f"{error} {NUMBER_LABELS}") from None
    if isinstance(labels, Tracer):
        raise ValueError(f"`{name}` is traced, so pass `{option}` as well.")
    weights = True if weights is None else as_array("weights", weights)
    if isinstance(weights, Tracer) or np.shape(weights) != labels.shape[:1]:
        weights = True
    if all(getattr(array, "is_fully_replicated", True) for array in (labels, weights)):
        count = int(_largest(np, on_host(labels), on_host(weights))) + 1
    else:  # Sharded labels stay where they are.
        with jax.ensure_compile_time_eval():
            count = int(jax.jit(_largest, static_argnums=0)(jnp, labels, weights)) + 1
    if count > max(len(labels), _FEW_GROUPS):
        raise ValueError(f"`{name}` goes up to {count - 1}, on {len(labels)} rows. {NUMBER_LABELS}")
    return count


def _largest(numbers: Any, labels: Any, weights: Any) -> Any:
    labels = labels.ravel()
    return numbers.where((labels < np.inf) & (weights > 0), labels, 0).max(initial=0)


def as_groups(name: str, labels: Array, weights: Array, count: int) -> Array:
    """Checked labels, as integers. A row of weight 0 gets that of the row that stands in for it."""
    valid = (labels == jnp.floor(labels)) & (labels >= 0) & (labels < count)
    require(valid | (weights == 0), InputFault.BAD_LABEL, name)
    groups = jnp.where(valid, labels, 0).astype(jnp.int32)
    return (
        jnp.where(weights > 0, groups, row_at(groups, jnp.argmax(weights > 0)))
        if len(groups)
        else groups
    )
