"""Passes over many rows, in blocks that stay in the cache."""

import functools
import math
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.control import derived_as
from gaussjax.core.devices import by_device, device_count

T = TypeVar("T")


def block_size(width: int) -> int:
    """How many rows to take at a time, if each needs ``width`` numbers of scratch."""
    entries = 2**18 if jax.default_backend() == "cpu" else 2**28  # a CPU's blocks stay in cache
    width = max(width, 1)
    # Products need some rows to be fast, as long as those fit in memory at all.
    return max(entries // width, min(1024, 2**24 // width), 1)


def _block_count(rows: int, width: int) -> int:
    return math.ceil(rows / block_size(width))


def _as_blocks(rows: Any, width: int) -> Any:
    """Arrays of rows, each cut into equal blocks along a new first axis and padded with copies."""
    n = len(jax.tree.leaves(rows)[0])
    size = math.ceil(n / _block_count(n, width))
    # Blocks that divide the rows exactly need no padded copy of them.
    size = next((s for s in range(size, size // 2, -1) if n % s == 0), size)

    def cut(array: Array) -> Array:
        padding = [(0, -n % size)] + [(0, 0)] * (array.ndim - 1)
        return jnp.pad(array, padding, mode="edge").reshape(-1, size, *array.shape[1:])

    return jax.tree.map(cut, rows)


def _joined(parts: T) -> T:
    return jax.tree.map(
        lambda part: part.reshape(len(part) * part.shape[1], *part.shape[2:]), parts
    )


def map_in_blocks(function: Callable[[Array], T], rows: Array, width: int) -> T:
    """``function(rows)``, a block at a time, for a function that needs ``width`` numbers a row."""

    def local(rows: Array) -> T:
        if _block_count(len(rows), width) <= 1:
            return function(rows)
        mapped = jax.lax.map(jax.checkpoint(function, prevent_cse=False), _as_blocks(rows, width))
        return jax.tree.map(lambda part: part[: len(rows)], _joined(mapped))

    return _joined(by_device(local, rows))


def stream_sum(function: Callable[[Any, Array], T], rows: Any, weights: Array, width: int) -> T:
    """As ``sum_in_blocks``, for scratch so large that derivatives must go by blocks too."""
    width *= max(block_size(1) // 2**23, 1)  # They keep several blocks, and a GPU's are large.

    def local(rows: Any, weights: Array) -> T:
        if _block_count(len(weights), width) <= 1:
            return function(rows, weights)
        blocks, shares = _as_blocks((rows, weights), width)
        shares *= (jnp.arange(shares.size) < len(weights)).reshape(shares.shape)
        part = jax.checkpoint(function, prevent_cse=False)
        zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(function, rows, weights))

        def add(sums: T, block: tuple[Any, Array]) -> tuple[T, None]:
            return _add(sums, part(*block)), None

        return jax.lax.scan(add, zeros, (blocks, shares))[0]

    return jax.tree.map(lambda parts: parts.sum(0), by_device(local, rows, weights))


def _add(first: T, second: T) -> T:
    return jax.tree.map(jnp.add, first, second)


def sum_in_blocks(
    function: Callable[..., T], rows: Any, weights: Array, *shared: Any, width: int = 0
) -> T:
    """``function(rows, weights, *shared)``, a weighted sum over rows, a block at a time.

    ``rows`` may be a tuple of arrays. ``width`` is how many numbers of scratch a row needs, by
    default its own size.
    """
    if _sum_count(rows, width) <= 1:
        return function(rows, weights, *shared)
    return _sum_in_blocks(function, width, rows, weights, shared)


def sum_over_few(
    function: Callable[..., T], rows: Any, weights: Array, *shared: Any, width: int = 0
) -> T:
    """As ``sum_in_blocks``, in time that follows how many rows have a weight above 0."""

    def over_all(_: T, rows: Any, weights: Array, shared: Any) -> T:
        return sum_in_blocks(function, rows, weights, *shared, width=width)

    if (count := _sum_count(rows, width)) <= 1 or device_count(rows) > 1:
        return sum_in_blocks(function, rows, weights, *shared, width=width)
    size, inputs = math.ceil(len(weights) / count / 2), (rows, weights, shared)
    rows, weights, shared = jax.lax.stop_gradient(inputs)
    used, (order,) = (weights > 0).sum(), jnp.nonzero(weights, size=2 * count * size)

    def add(k: Array, total: T) -> T:
        index = jax.lax.dynamic_slice_in_dim(order, k * size, size)
        share = jnp.where(k * size + jnp.arange(size) < used, weights[index], 0)
        part = function(jax.tree.map(lambda array: array[index], rows), share, *shared)
        return _add(total, part)

    zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(function, rows, weights, *shared))
    return derived_as(over_all, jax.lax.fori_loop(0, -(-used // size), add, zeros), *inputs)


def _sum_count(rows: Any, width: int) -> int:
    arrays = jax.tree.leaves(rows)
    width = width or sum(math.prod(array.shape[1:]) for array in arrays)
    # Narrow rows get short blocks too, because one long running sum would lose digits.
    return _block_count(len(arrays[0]), max(width, 32))


def reduce_in_blocks(
    merge: Callable[[T, T], T],
    function: Callable[[Any, Array], T],
    start: T,
    rows: Any,
    weights: Array,
    width: int = 0,
) -> T:
    """Merge ``function(rows, weights)`` of each block into ``start``, which must be neutral."""
    parts = by_device(functools.partial(_reduce_here, merge, function, start, width), rows, weights)
    first, *others = (
        jax.tree.map(lambda part, k=k: part[k], parts) for k in range(device_count((rows, weights)))
    )
    return functools.reduce(merge, others, first)


def _reduce_here(merge: Any, function: Any, start: T, width: int, rows: Any, weights: Array) -> T:
    n, count = len(weights), _sum_count(rows, width)
    if count <= 1:
        return merge(start, function(rows, weights))
    size = math.ceil(n / count)

    def add(total: T, first: Array) -> tuple[T, None]:
        # The last block slides back to fit, and the rows that it repeats get weight 0.
        begin = jnp.minimum(first, n - size)
        block, share = jax.tree.map(
            lambda array: jax.lax.dynamic_slice_in_dim(array, begin, size), (rows, weights)
        )
        share = jnp.where(begin + jnp.arange(size) >= first, share, 0)
        return merge(total, function(block, share)), None

    return jax.lax.scan(add, start, jnp.arange(0, n, size))[0]


@functools.partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def _sum_in_blocks(
    function: Callable[..., T], width: int, rows: Any, weights: Array, shared: Any
) -> T:
    def one(rows: Any, weights: Array) -> T:
        return function(rows, weights, *shared)

    zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(one, rows, weights))
    with jax.default_matmul_precision("highest"):
        return reduce_in_blocks(_add, one, zeros, rows, weights, width)


@_sum_in_blocks.defjvp
def _sum_in_blocks_jvp(function: Callable[..., T], width: int, primals: Any, tangents: Any) -> Any:
    """All rows at once: the transpose of each slice would be as large as they are."""

    def at_once(rows: Any, weights: Array, shared: Any) -> T:
        return function(rows, weights, *shared)

    with jax.default_matmul_precision("highest"):
        return _sum_in_blocks(function, width, *primals), jax.jvp(at_once, primals, tangents)[1]
