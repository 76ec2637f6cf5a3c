"""Sums over each of several groups of rows, in the time of one sum over all of them."""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.blocks import block_size, sum_in_blocks
from gaussjax.core.control import derived_as
from gaussjax.core.devices import by_device

_Sum = Callable[[Array, Array, Array], Array]


def sum_by_group(function: _Sum, rows: Array, weights: Array, groups: Array, each: Array) -> Array:
    """``function(rows, weights, each[g])``, a weighted sum, over the rows of every group g."""
    inputs = rows, weights, groups, each
    if len(each) * rows.size < 2**16:
        return _masking(function, None, *inputs)
    *fixed, each = jax.lax.stop_gradient(inputs)
    sums = by_device(functools.partial(_sorting, function, each=each), *fixed).sum(0)
    return derived_as(functools.partial(_masking, function), sums, *inputs)


def _masking(
    function: _Sum, _: Any, rows: Array, weights: Array, groups: Array, each: Array
) -> Array:
    """Every group reads all the rows. Derivatives do too, since a gather's would be no faster."""

    def one(group: tuple[Array, Array]) -> Array:
        return sum_in_blocks(function, rows, jnp.where(groups == group[0], weights, 0), group[1])

    return jax.lax.map(jax.checkpoint(one), (jnp.arange(len(each)), each))


def _sorting(function: _Sum, rows: Array, weights: Array, groups: Array, each: Array) -> Array:
    """Cut the sorted rows into equal blocks, none of which spans two groups."""
    n, count = len(rows), len(each)
    size = min(block_size(rows.shape[1]) // 2, max(math.ceil(n / count / 4), 8))
    if count * n < 2**31:  # One sort of packed numbers is several times faster than an argsort.
        order = jnp.sort(groups * n + jnp.arange(n, dtype=jnp.int32), stable=False) % n
    else:
        order = jnp.argsort(groups)
    edges = jnp.searchsorted(groups[order], jnp.arange(count + 1))
    ends = jnp.cumsum(-(-jnp.diff(edges) // size))  # where each group's blocks end

    def add(k: Array, sums: Array) -> Array:
        group = (ends <= k).sum()
        places = edges[group + 1] - (ends[group] - k) * size + jnp.arange(size)
        index = order[jnp.maximum(places, edges[group])]
        share = jnp.where(places >= edges[group], weights[index], 0)
        return sums.at[group].add(function(rows[index], share, each[group]))

    shape = jax.eval_shape(function, rows, weights, each[0]).shape
    return jax.lax.fori_loop(0, ends[-1], add, jnp.zeros((count, *shape), rows.dtype))
