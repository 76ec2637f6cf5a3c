"""Choosing a few rows that cover the rest."""

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.numerics.moments import weighted_mean


def farthest_rows(x: Array, weights: Array, unit: Array, size: int) -> tuple[Array, Array]:
    """``size`` rows, each as far as can be from those before it, and the distance of the last.

    The first is the row nearest the mean. Distances are in ``unit``. Once every row has been
    chosen, the rest are repeats, and the distance is that of the last new one.
    """

    def squared_from(point: Array) -> Array:
        return (((x - point) / unit) ** 2).sum(1)

    def add(squared: Array, _: None) -> tuple[Array, tuple[Array, Array]]:
        chosen = jnp.argmax(squared)
        return jnp.minimum(squared, squared_from(x[chosen])), (x[chosen], squared[chosen])

    kept = weights > 0
    first = x[jnp.argmin(jnp.where(kept, squared_from(weighted_mean(x, weights)), jnp.inf))]
    _, (rows, squares) = jax.lax.scan(add, jnp.where(kept, squared_from(first), -1), length=size)
    squares = squares[: max(size - 1, 1)]
    least = jnp.where(squares > 0, squares, jnp.inf).min()
    return jnp.vstack([first, rows[:-1]]), jnp.sqrt(jnp.where(least < jnp.inf, least, 1))
