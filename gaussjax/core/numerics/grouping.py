"""Sums over each of several groups of rows, in the time of one sum over all of them."""

import functools
import math

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.numerics.floats import nonzero
from gaussjax.core.numerics.moments import mirrored, scatter, upper_scatter
from gaussjax.core.transforms import tuning
from gaussjax.core.transforms.blocks import sum_in_blocks
from gaussjax.core.transforms.derivatives import derived_as
from gaussjax.core.transforms.devices import by_device
from gaussjax.core.transforms.tuning import block_size


def group_counts(groups: Array, weights: Array, count: int) -> Array:
    """The weight in each group. It goes by blocks, as one running sum of many rows would drift."""
    return sum_in_blocks(lambda k, w: jax.ops.segment_sum(w, k, count), groups, weights)


def group_means(rows: Array, groups: Array, weights: Array, count: int) -> tuple[Array, Array]:
    """Each group's weight and mean. The mean of a group without rows is some other row."""
    # Offsets from a row of each group keep a column that is constant in it exactly so.
    kept = jnp.where(weights > 0, jnp.arange(len(rows)), 0)
    anchors = jax.lax.stop_gradient(rows[jax.ops.segment_max(kept, groups, count).clip(0)])
    counts = group_counts(groups, weights, count)
    return counts, anchors + group_powers(rows, groups, weights, anchors, 1) / nonzero(counts)[
        :, None
    ]


def group_powers(rows: Array, groups: Array, weights: Array, centres: Array, power: int) -> Array:
    """For each group and column, the weighted sum of a power of the offsets from its centre."""
    on_cpu = tuning.on_cpu()

    def block(rows: tuple[Array, Array], weights: Array) -> Array:
        x, groups = rows
        powers = (x - centres[groups]) ** power
        if on_cpu:
            return jax.ops.segment_sum(weights[:, None] * powers, groups, len(centres))
        # A GPU would add to a few sums atomically, in an order that changes from run to run.
        return jnp.where(groups == jnp.arange(len(centres))[:, None], weights, 0) @ powers

    return sum_in_blocks(block, (rows, groups), weights, 0 if on_cpu else max(centres.shape))


def group_scatters(rows: Array, groups: Array, weights: Array, centres: Array) -> Array:
    """Each group's scatter about its centre."""
    inputs = rows, groups, weights, centres
    if len(centres) * rows.size < tuning.MASKED_GROUP_ENTRIES:
        return _masking(None, *inputs)
    *fixed, centres = jax.lax.stop_gradient(inputs)
    sums = by_device(functools.partial(_sorting, centres=centres), *fixed).sum(0)
    return derived_as(_masking, mirrored(sums), *inputs)


def _masking(_: object, rows: Array, groups: Array, weights: Array, centres: Array) -> Array:
    """Every group reads all the rows. Derivatives do too, since a gather's would be no faster."""

    def one(group: tuple[Array, Array]) -> Array:
        return scatter(rows, jnp.where(groups == group[0], weights, 0), group[1])

    return jax.lax.map(jax.checkpoint(one), (jnp.arange(len(centres)), centres))


def _sorting(rows: Array, groups: Array, weights: Array, centres: Array) -> Array:
    """Cut the sorted rows into equal blocks, none of which spans two groups."""
    n, (count, d) = len(rows), centres.shape
    size = min(block_size(d) // 2, max(math.ceil(n / count / 4), 8))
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
        return sums.at[group].add(upper_scatter(rows[index] - centres[group], share))

    return jax.lax.fori_loop(0, ends[-1], add, jnp.zeros((count, d, d), rows.dtype))
