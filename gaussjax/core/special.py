"""Special functions that JAX lacks, or has only in forms that cancel for large arguments."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.special import gammainc, gammaincc, gammaln

from gaussjax.core.linalg import LOG_2PI


def stirling_error(a: Array) -> Array:
    """``log Γ(a) - (a - 1/2) log a + a - log(2π) / 2``, which is near ``1 / (12 a)``."""
    large = a > 12
    big, small = jnp.where(large, a, 12), jnp.where(large, 1, a)
    series = jnp.array([1 / 1188, -1 / 1680, 1 / 1260, -1 / 360, 1 / 12], a.dtype)
    direct = gammaln(small) - (small - 1 / 2) * jnp.log(small) + small - LOG_2PI / 2
    return jnp.where(large, jnp.polyval(series, (1 / big) ** 2) / big, direct)


def log_gamma_ratio(a: Array, b: Array | float) -> Array:
    """``log Γ(a + b) - log Γ(a) - b log a``, accurate however large ``a`` is."""
    return (a + b - 1 / 2) * jnp.log1p(b / a) - b + stirling_error(a + b) - stirling_error(a)


def chi_squared_quantile(mass: Array, df: Array) -> Array:
    """The value below which a χ² variable falls with probability ``mass``."""
    shape = jnp.maximum(df, 1).astype(mass.dtype) / 2

    def excess(log_value: Array) -> Array:
        value = jnp.exp(log_value)  # Each tail is accurate where it is the small one.
        return jnp.where(
            mass < 1 / 2, gammainc(shape, value) - mass, 1 - mass - gammaincc(shape, value)
        )

    def halve(_: int, bounds: tuple[Array, Array]) -> tuple[Array, Array]:
        middle = (bounds[0] + bounds[1]) / 2
        above = jax.lax.stop_gradient(excess(middle)) > 0
        return jnp.where(above, bounds[0], middle), jnp.where(above, middle, bounds[1])

    bounds = jnp.full_like(shape, -80), jnp.log(2 * shape + 100)
    root = jax.lax.fori_loop(0, 32, halve, bounds)[1]
    for _ in range(2):  # Newton's method finishes, and each step carries one order of derivative.
        root -= excess(root) / jnp.exp(shape * root - jnp.exp(root) - gammaln(shape))
    return jnp.where(mass > 0, 2 * jnp.exp(root), 0)
