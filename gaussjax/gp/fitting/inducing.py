"""Choosing inducing points among the rows."""

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.numerics.floats import nonzero
from gaussjax.core.numerics.linalg import times
from gaussjax.gp.fitting.samples import scattered_rows
from gaussjax.gp.solvers.evidence import rounding_level
from gaussjax.kernels import Kernel

_CANDIDATES = 16  # for each point


def choose_inducing(kernel: Kernel, x: Array, weights: Array, count: int) -> Array:
    """Rows of ``x``, each the one of which those before it leave the most variance.

    This is a pivoted Cholesky factorisation (Burt, Rasmussen and van der Wilk, 2020).
    """
    candidates = scattered_rows(weights, min(len(x), _CANDIDATES * count))
    kernel, points, kept = jax.lax.stop_gradient((kernel, x[candidates], weights[candidates] > 0))
    prior = kernel.evaluate_diagonal(points)
    # With a little noise, points go on spreading out after the variance has fallen to rounding.
    noise = 8 * rounding_level(jnp.asarray(count, x.dtype)) * nonzero(prior.max())

    def add(state: tuple[Array, Array], k: Array) -> tuple[tuple[Array, Array], Array]:
        rows, left = state
        chosen = jnp.argmax(left)
        column = kernel.evaluate_matrix(points[chosen, None], points)[0]
        column -= times(rows[:, chosen], rows)
        column *= jax.lax.rsqrt(jnp.maximum(left[chosen], 0) + noise) * (left[chosen] > -jnp.inf)
        return (rows.at[k].set(column), (left - column**2).at[chosen].set(-jnp.inf)), chosen

    start = jnp.zeros((count, len(points)), x.dtype), jnp.where(kept, prior, -jnp.inf)
    return x[candidates[jax.lax.scan(add, start, jnp.arange(count))[1]]]
