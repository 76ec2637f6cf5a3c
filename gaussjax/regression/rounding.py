"""How much of the data may be rounding. ``spacing`` is the epsilon of the floats they came in."""

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.checks.rounding import eps
from gaussjax.core.numerics.floats import nonzero
from gaussjax.core.numerics.gram import DATA_MARGIN, directions, reflected, rounding_along
from gaussjax.core.numerics.linalg import times
from gaussjax.core.transforms.blocks import sum_in_blocks
from gaussjax.regression.design import Design


def power_of_two_below(value: Array) -> Array:
    """The greatest power of 2 that is at most ``|value|``, or 0."""
    # By clearing the mantissa, since jnp.ldexp goes through a power, which need not be exact.
    size = jnp.abs(jax.lax.stop_gradient(value))
    word = jax.lax.bitcast_convert_type(size, f"int{8 * size.dtype.itemsize}")
    return jax.lax.bitcast_convert_type(word & -(1 << int(jnp.finfo(size.dtype).nmant)), size.dtype)


def half_ulps(values: Array, spacing: float) -> Array:
    """The most that rounding moved each entry. Whole numbers that floats hold were not moved."""
    return _half_ulps(values, spacing, values == jnp.rint(values))


def column_rounding(x: Array, weights: Array, spacing: float) -> Array:
    """The weighted length of each column's ``half_ulps``.

    Among fractions, an entry that is whole may be so by rounding.
    """

    def block(x: Array, weights: Array) -> Array:
        kinds = x != jnp.rint(x), _half_ulps(x, spacing, False), _half_ulps(x, spacing, True)
        return jnp.stack([weights @ kind.astype(x.dtype) ** 2 for kind in kinds])

    fractions, of_fractions, of_whole = sum_in_blocks(block, *jax.lax.stop_gradient((x, weights)))
    return jnp.sqrt(jnp.where(fractions > 0, of_fractions, of_whole))


def telling_rounding(design: Design, spacing: float) -> Array:
    """Each centred column's rounding, or 0 if it plays no part in any near dependence.

    A dependence holds row by row. So that is judged with far rows shrunk, whose rounding may be
    more than all the detail in the others.
    """
    x, weights = design.x, design.weights
    shrunk = Design.of(x, design.y, weights / _row_sizes(x, weights) ** 2, design.intercept)
    upper = reflected(x, weights=shrunk.weights, centre=shrunk.centre)
    norms = jnp.linalg.norm(upper, axis=0)
    unit = jnp.where(norms > 0, 1 / norms, 0)
    offsets = jnp.sqrt(shrunk.weights.sum()) * jnp.abs(shrunk.centre)
    values, vectors, arithmetic = directions(upper * unit, (weights > 0).sum(), offsets * unit)
    usual = rounding_along(vectors, column_rounding(x, shrunk.weights, spacing) * unit)[1]
    tells = ((values < DATA_MARGIN * usual) & (usual > arithmetic + 4 * eps(x) * values[0])).any()
    return jnp.where(tells & (norms > 0), column_rounding(x, weights, spacing), 0)


def _row_sizes(x: Array, weights: Array) -> Array:
    """The greatest of each row's entries over its column's geometric mean, and at least 1."""
    sizes = jnp.abs(x)
    logs, mass = times(weights, jnp.log(nonzero(sizes))), times(weights, jnp.sign(sizes))
    return (sizes * jnp.exp(-logs / nonzero(mass))).max(1, initial=1)


def _half_ulps(values: Array, spacing: float, whole: Array | bool) -> Array:
    exact = whole & (jnp.abs(values) < 2 / spacing)
    return jnp.where(exact, 0, power_of_two_below(values) * (spacing / 2))
