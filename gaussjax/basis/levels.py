"""The distinct values of a column, where 0.1 + 0.2 is the same as 0.3."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from gaussjax.core.checks.rounding import eps, given_eps
from gaussjax.core.transforms.derivatives import moving_as

# The share of a value that it may owe to having once been a float32.
_ONCE_SINGLE = 4 * float(np.finfo("float32").eps)
# The roundings of a column's size that are left by adding and subtracting numbers far larger.
_AFTER_CANCELLING = 2.0**16
# How many times wider than the gaps within levels those between them must be.
_SEPARATION = 100


def quantiles(x: Array, weights: Array, count: int) -> Array:
    """Quantiles of the distinct values, so that ties in the data give no tied knots."""

    def of_column(values: Array, low: Array, high: Array) -> Array:
        values = jnp.sort(jnp.where(weights > 0, values, jnp.inf))
        ranks = jnp.cumsum(_starts_level(values, low, high)) - 1
        whole, part = jnp.divmod(jnp.arange(count) * ranks[-1], count - 1)
        below, above = (
            values[jnp.searchsorted(ranks, rank)] for rank in (whole, whole + jnp.sign(part))
        )
        return below + part.astype(x.dtype) / (count - 1) * (above - below)

    return jax.vmap(of_column, (1, 0, 0), 1)(x, x.min(0), x.max(0))


def few_levels(x: Array, count: int) -> Array:
    """The least and the greatest value of each level, ``(count, 2, d)``. 0 if there are more.

    More functions than levels depend on each other, but only if each level's rows are the same.
    Otherwise a fit would use the rounding that tells them apart. Rows of weight 0 copy others.
    """
    x = jax.lax.stop_gradient(x)
    low, high = x.min(0), x.max(0)

    def level(first: Array, _: None) -> tuple[Array, Array]:
        width = jnp.minimum(_reach(first, low, high), (high - low) / _SEPARATION / count)
        within = x <= (first + width)[None]
        ends = jnp.stack([first, jnp.where(within, x, low[None]).max(0)])
        return jnp.where(within, high[None], x).min(0), ends

    _, levels = jax.lax.scan(level, low, length=count)
    return jnp.where((levels[-1, 1] == high)[None, None], levels, 0)


def snapped(x: Array, levels: Array) -> Array:
    """``x``, with values as near to one of ``few_levels`` as its own moved onto it."""

    def snap(found: Array, ends: Array) -> tuple[Array, None]:
        first, last = ends[:, None]
        return jnp.where(jnp.abs(found - first) <= 2 * (last - first), first, found), None

    return moving_as(jax.lax.scan(snap, *jax.lax.stop_gradient((x, levels)))[0], x)


def _own_rounding(values: Array, low: Array, high: Array) -> Array:
    return 2 * given_eps("x") * jnp.abs(values) + 64 * eps(values) * jnp.maximum(-low, high)


def _reach(values: Array, low: Array, high: Array) -> Array:
    """How far earlier arithmetic may have moved these values of a column from low to high."""
    size, span = jnp.maximum(-low, high), 16 * (high - low)
    cancelled = max(_AFTER_CANCELLING * eps(values), 8 * given_eps("x")) * jnp.minimum(size, span)
    single = _ONCE_SINGLE * jnp.minimum(jnp.abs(values), span)
    return _own_rounding(values, low, high) + cancelled + single


def _starts_level(values: Array, low: Array, high: Array) -> Array:
    """Whether each sorted value differs from the one before by more than rounding."""
    gaps = jnp.where(values[1:] < jnp.inf, jnp.diff(values), 0)
    # Values are not merged just for being dense: about one random gap in 16 is below this.
    dense = (high - low) / (16 * (gaps > 0).sum(dtype=gaps.dtype))
    apart = gaps > jnp.minimum(_own_rounding(values[:-1], low, high), dense)
    far = gaps > jnp.minimum(_reach(values[:-1], low, high), dense)
    within = jnp.where(far, 0, gaps).max(initial=0)
    between = jnp.where(far, gaps, jnp.inf).min(initial=jnp.inf)
    return jnp.append(True, jnp.where(between > _SEPARATION * within, far, apart))
