"""Distances and Matérn functions, with derivatives that are fast and right at distance 0."""

import functools
from collections.abc import Callable, Iterable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.custom_derivatives import SymbolicZero

from gaussjax.core.checks.rounding import eps
from gaussjax.core.transforms import tuning
from gaussjax.core.transforms.derivatives import motion
from gaussjax.core.transforms.fan_out import fan_out


def sum_over_columns(term: Callable[..., Array], *arrays: Array) -> Array:
    """Sum ``term`` over the first axis, written out so that a matrix is one fused loop."""
    return _sum_over_groups(lambda *group: map(term, *group), *arrays)


def _sum_over_groups(terms: Callable[..., Iterable[Array]], *arrays: Array) -> Array:
    def add(total: Array, group: Any) -> tuple[Array, None]:
        return sum(terms(*group), total) if len(group[0]) else total, None

    zero = jnp.zeros(jnp.broadcast_shapes(*(a.shape[1:] for a in arrays)), arrays[0].dtype)
    loops, rest = divmod(len(arrays[0]), tuning.COLUMNS_AT_ONCE)
    if loops < 2:
        return add(zero, arrays)[0]
    groups = [a[rest:].reshape(loops, tuning.COLUMNS_AT_ONCE, *a.shape[1:]) for a in arrays]
    first = add(zero, [a[:rest] for a in arrays])[0]
    return jax.lax.scan(jax.checkpoint(add, prevent_cse=False), first, groups)[0]


def squared_distance(a: Array, b: Array, lengthscale: Array) -> Array:
    """``r² = Σ ((a - b) / lengthscale)²`` over the first axis; any others broadcast."""
    if jnp.ndim(lengthscale):
        return _squared_gaps(a, b, jnp.broadcast_to(1 / lengthscale, len(a)))
    # r² is proportional to ℓ⁻². Taking the derivative in a single ℓ from that factor alone, whose
    # value is exactly 1, saves a pass over the columns.
    fixed = jax.lax.stop_gradient(lengthscale)
    relative = 1 + motion(jnp.asarray(lengthscale)) / fixed
    return relative**-2 * _squared_gaps(a, b, jnp.broadcast_to(1 / fixed, len(a)))


@jax.custom_jvp
def _squared_gaps(a: Array, b: Array, rate: Array) -> Array:
    """``Σ ((a - b) rate)²`` over the first axis; any others broadcast.

    Scaling before subtracting would round away the gap between points that are far from 0.
    """
    return sum_over_columns(lambda a, b, rate: ((a - b) * rate) ** 2, a, b, rate)


@functools.partial(_squared_gaps.defjvp, symbolic_zeros=True)
def _squared_gaps_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    """The gaps stay exact. Expanding the square into products cancels digits on long series."""
    (a, b, rate), (a_dot, b_dot, rate_dot) = primals, tangents
    rates = rate.reshape(-1, *[1] * (a.ndim - 1))
    value, gap, parts = _squared_gaps(a, b, rate), (a - b) * rates, []
    if not isinstance(a_dot, SymbolicZero):
        parts.append((gap * (rates * a_dot)).sum(0))
    if not isinstance(b_dot, SymbolicZero):
        parts.append((gap * (-rates * b_dot)).sum(0))
    if not isinstance(rate_dot, SymbolicZero):

        def terms(growth: Array, *columns: Array) -> Iterable[Array]:
            each = zip(fan_out(growth, value), *columns, strict=True)
            return (growth * ((a - b) * rate) ** 2 for growth, a, b, rate in each)

        parts.append(_sum_over_groups(terms, rate_dot / rate, a, b, rate))
    return value, 2 * functools.reduce(jnp.add, parts)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def matern(order: float, squared: Array) -> Array:
    """The Matérn correlation of order 1/2, 3/2 or 5/2, as a function of s²."""
    # Floored although there is a rule: inside loops, JAX may differentiate this body a second time.
    s = jnp.sqrt(jnp.maximum(squared, (eps(squared) / 4) ** 2))
    return jnp.exp(-s) * sum((1, s, squared / 3)[: round(order + 1 / 2)])


@matern.defjvp
def _matern_jvp(order: float, primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    """The slope in s² is the function of one order less, so no root is differentiated at 0."""
    (squared,), value = primals, matern(order, *primals)
    if order > 1:
        slope = -matern(order - 1, squared) / (4 * (order - 1))
    else:  # There is a cusp at 0, where the slope counts as 0.
        apart = squared > eps(squared) ** 2
        slope = jnp.where(apart, -value / (2 * jnp.sqrt(jnp.where(apart, squared, 1))), 0)
    return value, slope * tangents[0]
