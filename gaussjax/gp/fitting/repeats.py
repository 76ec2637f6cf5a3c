"""Ties in the data, on which the evidence would rise for ever as the noise falls to 0."""

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.checks.rounding import given_eps
from gaussjax.core.numerics.floats import nonzero
from gaussjax.kernels import Kernel

_FEW = 0.1
_MIXER = 0x9E3779B97F4A7C15


def _hashes(x: Array) -> Array:
    """A number for each row, the same for equal rows, and for others only by a 63-bit chance."""
    bits = jax.lax.bitcast_convert_type(jnp.where(x == 0, 0, x), jnp.uint64)
    bits += jnp.uint64(_MIXER) * jnp.arange(x.shape[1], dtype=jnp.uint64)
    for _ in range(3):
        bits = (bits ^ (bits >> 32)) * jnp.uint64(_MIXER)
    return bits.sum(1) >> 1


def without_copies(kernel: Kernel, x: Array, y: Array, weights: Array) -> Array:
    """``weights``, with 0 for each copy of a row, if nearly all repeated points have one ``y``.

    Such rows are copies, or readings of a function with no noise, and the others tell which. Only
    the columns that the kernel sees count.
    """
    (kernel, x, y), kept = jax.lax.stop_gradient((kernel, x, y)), weights > 0
    seen = jnp.hstack([inputs for _, _, inputs in kernel.basic_kernels(x)])
    keys = jnp.where(kept, _hashes(seen), ~jnp.uint64(0))
    order = jnp.lexsort((y, keys))
    repeats = (jnp.diff(keys[order]) == 0) & kept[order[1:]]
    copies = repeats & (jnp.diff(y[order]) <= 16 * given_eps("y") * jnp.abs(y[order[1:]]))
    repeated_points = (repeats & ~jnp.roll(repeats, 1).at[:1].set(False)).sum()
    copies &= (repeats & ~copies).sum() <= _FEW * repeated_points
    return jnp.where(jnp.zeros_like(kept).at[order[1:]].set(copies), 0, weights)


def rounding_variance(y: Array, weights: Array) -> Array:
    """``step² / 12`` if ``y`` keeps to a few evenly spaced levels, as ratings do, and else 0."""
    values = jnp.sort(jnp.where(weights > 0, y, jnp.nan))
    gaps, rounding = jnp.diff(values), 16 * given_eps("y") * jnp.nanmax(jnp.abs(values))
    apart = gaps > rounding
    step, levels = jnp.min(gaps, where=apart, initial=jnp.inf), apart.sum() + 1
    steps = jnp.where(apart, gaps / nonzero(step), 0)
    even = (jnp.abs(steps - jnp.round(steps)) < 0.01).all() & (steps.sum() < 2 * levels)
    return jnp.where(even & (levels > 1) & (2 * levels <= (weights > 0).sum()), step**2 / 12, 0)
