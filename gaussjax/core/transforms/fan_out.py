"""A broadcast whose transpose makes all of its sums in one pass.

The gradient of a kernel matrix in d lengthscales is d sums over the same matrix. Left to itself,
XLA stores each summand and makes d passes. JAX lets only a primitive choose its transpose and
still work in forward mode, so this is one.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.transforms.internals import Zero, primitive, with_zeros


def fan_out(vector: Array, like: Array) -> list[Array]:
    """Each entry of ``vector``, broadcast to the shape of ``like``."""
    return _primitive.bind(vector, like)


def _broadcast(vector: Array, like: Array) -> list[Array]:
    batch = range(vector.ndim - 1)
    return [jax.lax.broadcast_in_dim(e, like.shape, batch) for e in jnp.unstack(vector, axis=-1)]


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _sums(axes: tuple[int, ...], arrays: list[Array]) -> Array:
    zeros = [jnp.zeros((), array.dtype) for array in arrays]
    sums = jax.lax.reduce(arrays, zeros, functools.partial(jax.tree.map, jax.lax.add), axes)
    return jnp.stack(sums, axis=-1)


@_sums.defjvp
def _sums_jvp(axes: tuple[int, ...], primals: Any, tangents: Any) -> tuple[Array, Array]:
    return _sums(axes, *primals), jnp.stack([dot.sum(axes) for dot in tangents[0]], axis=-1)


def _jvp(primals: Any, tangents: Any) -> tuple[list[Array], list[Any]]:
    outputs = fan_out(*primals)
    if isinstance(tangents[0], Zero):
        return outputs, [Zero(jax.typeof(output).to_tangent_aval()) for output in outputs]
    return outputs, fan_out(tangents[0], primals[1])


def _transpose(cotangents: list[Any], vector: Any, like: Array) -> list[Any]:
    arrays = [with_zeros(cotangent) for cotangent in cotangents]
    return [_sums(tuple(range(vector.aval.ndim - 1, like.ndim)), arrays), None]


def _batch(operands: Any, axes: Any) -> tuple[list[Array], list[int]]:
    outputs = fan_out(*jax.vmap(lambda *pair: pair, tuple(axes))(*operands))
    return outputs, [0] * len(outputs)


_primitive = primitive(
    "fan_out",
    _broadcast,
    shapes=lambda vector, like: [like] * vector.shape[-1],
    batch=_batch,
    jvp=_jvp,
    transpose=_transpose,
)
