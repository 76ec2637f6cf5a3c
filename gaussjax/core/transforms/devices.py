"""Working with arrays that are sharded over a mesh. XLA's partitioner does the moving."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.sharding import PartitionSpec

from gaussjax.core.transforms import tuning
from gaussjax.core.transforms.derivatives import detached
from gaussjax.core.transforms.internals import hoisted


def _mesh(tree: object) -> Any:
    """The abstract mesh that some array in ``tree`` lives on. It is empty if none does."""
    meshes = [jax.typeof(leaf).sharding.mesh for leaf in jax.tree.leaves(tree)]
    return next((mesh for mesh in meshes if not mesh.empty), jax.sharding.get_abstract_mesh())


def on_a_mesh(tree: object) -> bool:
    """Whether several devices may each hold a part."""
    return bool((mesh := _mesh(tree)).auto_axes or mesh.explicit_axes) and mesh.size > 1


def device_count(rows: Any) -> int:
    """Into how many equal parts a mesh may have cut the first axis."""
    mesh, n = _mesh(rows), len(jax.tree.leaves(rows)[0])
    return math.gcd(math.prod(mesh.shape[name] for name in mesh.auto_axes), n) if n else 1


def by_device[T](function: Callable[..., T], *rows: Any) -> T:
    """``function`` of each device's rows, stacked, so that its loops and sorts stay local."""
    count = device_count(rows)
    if count == 1:
        return jax.tree.map(lambda part: part[None], function(*rows))
    parts = jax.tree.map(lambda array: array.reshape(count, -1, *array.shape[1:]), rows)
    return jax.vmap(function)(*parts)


def row_at(rows: Array, index: Array) -> Array:
    """``rows[index]``, without gathering the rows. They may hold NaN."""
    if device_count(rows) == 1:
        return rows[index]
    wanted = jnp.arange(len(rows)) == index
    return jnp.where(wanted.reshape(-1, *[1] * (rows.ndim - 1)), rows, 0).sum(0, dtype=rows.dtype)


def partitioned_by_xla[T](function: Callable[[Any], T], operands: Any, rows: Any) -> T:
    """``function(operands)``. On a mesh with explicit axes, they count as automatic inside.

    Results that are as long as the array ``rows`` are then sharded as it is, and others replicated.
    """
    mesh = _mesh(operands)
    if not mesh.explicit_axes:
        return function(operands)
    spec = jax.typeof(rows).sharding.spec[:1] if rows is not None else ()

    def placed(result: Any) -> PartitionSpec:
        return PartitionSpec(*spec if spec and result.shape[:1] == rows.shape[:1] else ())

    def run(operands: Any, out_sharding: Any = PartitionSpec()) -> T:  # noqa: B008
        automatic = jax.sharding.auto_axes(function, axes=mesh.explicit_axes)
        return automatic(operands, out_sharding=out_sharding)

    with jax.sharding.use_abstract_mesh(mesh):
        return run(operands, jax.tree.map(placed, jax.eval_shape(run, operands)))


def lanes_in_turn[T](function: Callable[[], T]) -> T:
    """``function()``, which on a CPU a ``vmap`` runs for one lane after another.

    A loop then stops when its own lane does, and works in the cache. Lanes that a mesh may
    have spread still run together. The result has no derivative.
    """
    if not tuning.on_cpu():
        return detached(function)()
    explicit, inputs = hoisted(function)
    run = jax.custom_batching.custom_vmap(explicit)

    @run.def_vmap
    def _(size: int, batched: Any, inputs: list[Any]) -> tuple[T, T]:
        (mapped,) = batched
        lanes = [part if wanted else None for part, wanted in zip(inputs, mapped, strict=True)]

        def merged(lane: list[Any]) -> list[Any]:
            return [
                whole if part is None else part for part, whole in zip(lane, inputs, strict=True)
            ]

        if on_a_mesh(inputs):
            outputs = jax.vmap(lambda lane: explicit(merged(lane)))(lanes)
        else:
            outputs = jax.lax.map(lambda lane: run(merged(lane)), lanes)
        return outputs, jax.tree.map(lambda _: True, outputs)

    return run(jax.lax.stop_gradient(inputs))
