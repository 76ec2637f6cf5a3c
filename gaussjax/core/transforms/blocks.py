"""Passes over many rows, in blocks that stay in the cache. Their derivatives go by blocks too.

Blocks are read and written where they lie. The transpose of each such slice would be as large as
all the rows, so derivatives go through a stack of the blocks, which is itself never computed.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.transforms.derivatives import derived_as, detached, moving_as
from gaussjax.core.transforms.devices import by_device, device_count
from gaussjax.core.transforms.internals import hoisted
from gaussjax.core.transforms.tuning import block_size


def strips(d: int, least: int) -> list[tuple[int, int]]:
    """The edges of up to four strips of a triangle, on which products can skip its zeros."""
    width = 8 * math.ceil(d / max(min(d // least, 4), 1) / 8)
    return [(start, min(start + width, d)) for start in range(0, d, max(width, 1))]


def _scan(
    step: Callable[..., Any], function: Callable[..., Any], start: Any, rows: Any, size: int
) -> Any:
    """Scan ``step`` over ``function(block, begin, fresh)`` of each block.

    The last block slides back to fit, and ``fresh`` is false for the rows that it repeats.
    """
    n = len(jax.tree.leaves(rows)[0])
    firsts, fixed = jnp.arange(0, n, size), jax.lax.stop_gradient(rows)

    def stacked(array: Array) -> Array:
        whole = jnp.concatenate([array[: (len(firsts) - 1) * size], array[n - size :]])
        return whole.reshape(len(firsts), size, *array.shape[1:])

    @functools.partial(jax.checkpoint, prevent_cse=False)
    def one(first: Array, copies: Any) -> Any:
        begin = jnp.minimum(first, n - size)

        def cut(array: Array, copy: Array) -> Array:
            return moving_as(jax.lax.dynamic_slice_in_dim(array, begin, size), copy)

        return function(jax.tree.map(cut, fixed, copies), begin, begin + jnp.arange(size) >= first)

    parts = firsts, jax.tree.map(stacked, rows)
    return jax.lax.scan(lambda carry, part: step(carry, one(*part)), start, parts)


def _even(n: int, width: int) -> int:
    """The size of the fewest equal blocks that cover ``n`` rows."""
    return math.ceil(n / max(math.ceil(n / block_size(width)), 1))


def map_in_blocks[T](function: Callable[[Array], T], rows: Array, width: int) -> T:
    """``function(rows)``, a block at a time, for a function that needs ``width`` numbers a row."""

    def place(whole: T, found: tuple[T, Array]) -> tuple[T, T]:
        parts, begin = found
        put = functools.partial(jax.lax.dynamic_update_slice_in_dim, start_index=begin, axis=0)
        return jax.tree.map(put, whole, jax.lax.stop_gradient(parts)), parts

    def with_derivative(whole: Array, stack: Array) -> Array:
        most = jax.lax.collapse(stack[:-1], 0, 2)
        return moving_as(whole, jnp.concatenate([most, stack[-1, len(most) - len(whole) :]]))

    def local(rows: Array) -> T:
        if (size := _even(len(rows), width)) == len(rows):
            return function(rows)
        start = _zeros(function, rows)
        found = _scan(place, lambda block, begin, _: (function(block), begin), start, rows, size)
        return jax.tree.map(with_derivative, *found)

    return jax.tree.map(lambda parts: jax.lax.collapse(parts, 0, 2), by_device(local, rows))


def _sum_size(rows: Any, width: int) -> int:
    arrays = jax.tree.leaves(rows)
    width = width or sum(math.prod(array.shape[1:]) for array in arrays)
    # Narrow rows get short blocks too, because one long running sum would lose digits.
    return _even(len(arrays[0]), max(width, 32))


def reduce_in_blocks[T](
    merge: Callable[[T, T], T],
    function: Callable[[Any, Array], T],
    start: T,
    rows: Any,
    weights: Array,
    width: int = 0,
) -> T:
    """Merge ``function(rows, weights)`` of each block into ``start``, which must be neutral."""

    def part(block: tuple[Any, Array], _: Array, fresh: Array) -> T:
        return function(block[0], jnp.where(fresh, block[1], 0))

    def local(rows: Any, weights: Array) -> T:
        if (size := _sum_size(rows, width)) == len(weights):
            return merge(start, function(rows, weights))
        return _scan(lambda *both: (merge(*both), None), part, start, (rows, weights), size)[0]

    leaves, structure = jax.tree.flatten(by_device(local, rows, weights))
    parts = (jax.tree.unflatten(structure, part) for part in zip(*leaves, strict=True))
    return functools.reduce(merge, parts)


def _add[T](first: T, second: T) -> T:
    # XLA would scatter a block's rows straight into the total, which makes one long running sum.
    return jax.tree.map(jnp.add, first, jax.lax.optimization_barrier(second))


def _zeros[T](function: Callable[..., T], *arguments: Any) -> T:
    return jax.tree.map(jnp.zeros_like, jax.eval_shape(function, *arguments))


def sum_in_blocks[T](
    function: Callable[[Any, Array], T], rows: Any, weights: Array, width: int = 0
) -> T:
    """``function(rows, weights)``, a weighted sum over rows, a block at a time.

    ``rows`` may be a tuple of arrays. ``width`` is how many numbers of scratch a row needs, by
    default its own size.
    """
    if _sum_size(rows, width) == len(weights):
        return function(rows, weights)
    return reduce_in_blocks(_add, function, _zeros(function, rows, weights), rows, weights, width)


def sum_over_few[T](
    function: Callable[[Any, Array], T], rows: Any, weights: Array, width: int = 0
) -> T:
    """As ``sum_in_blocks``, in time that follows how many rows have a weight above 0."""
    if (size := _sum_size(rows, width)) == len(weights) or device_count(rows) > 1:
        return sum_in_blocks(function, rows, weights, width)
    size, zeros = math.ceil(size / 2), _zeros(function, rows, weights)
    used, (order,) = (weights > 0).sum(), jnp.nonzero(weights, size=len(weights) + size)

    def add(k: Array, total: T) -> T:
        index = jax.lax.dynamic_slice_in_dim(order, k * size, size)
        share = jnp.where(k * size + jnp.arange(size) < used, weights[index], 0)
        return _add(total, function(jax.tree.map(lambda array: array[index], rows), share))

    sums = detached(lambda: jax.lax.fori_loop(0, -(-used // size), add, zeros))()
    over_all, inputs = hoisted(lambda: sum_in_blocks(function, rows, weights, width))
    return derived_as(lambda _, inputs: over_all(inputs), sums, inputs)
