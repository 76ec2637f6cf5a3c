"""Rows that belong to groups numbered from 0."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from gaussjax.core.arrays import as_array
from gaussjax.core.faults import Fault, require


def count_labels(name: str, labels: Any, weights: Any) -> int:
    """How many groups there are, judged by the rows that are known to be kept."""
    labels = as_array(name, labels)
    if isinstance(labels, jax.core.Tracer):
        raise ValueError(f"`{name}` is traced, so pass the number of groups as well.")
    labels = np.asarray(labels, float).ravel()
    kept = np.isfinite(labels)
    if weights is not None and not isinstance(
        weights := as_array("weights", weights), jax.core.Tracer
    ):
        kept &= np.asarray(weights) > 0 if weights.shape == kept.shape else True
    return int(labels[kept].max(initial=0)) + 1


def memberships(name: str, labels: Array, weights: Array, count: int) -> Array:
    """``(count, n)``: each row's weight in its own group, and 0 in the others."""
    belongs = labels == jnp.arange(count)[:, None]
    require(belongs.any(0) | (weights == 0), Fault.BAD_LABEL, name)
    return jnp.where(belongs, weights, 0)
