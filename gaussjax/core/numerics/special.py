"""Special functions that JAX lacks, or has only in forms that cancel for large arguments."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.special import gammainc, gammaincc, gammaln, ndtri

from gaussjax.core.checks.rounding import eps
from gaussjax.core.numerics.floats import LOG_2PI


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


def log_kernel(squared: Array, d: Any, df: Array | None) -> Array:
    """The log density of a standard Student-t, or else normal, at a squared distance."""
    if df is None:
        return -(squared + d * LOG_2PI) / 2
    decay = (df + d) / 2 * jnp.log1p(squared / df)
    return log_gamma_ratio(df / 2, d / 2) - d * LOG_2PI / 2 - decay


def log_unit_gamma(key: Array, shape: Any, like: Array) -> Array:
    """The logarithms of gamma draws of mean 1, one for each entry of ``like``."""
    shape = jnp.asarray(shape, like.dtype)
    return jax.random.loggamma(key, shape, like.shape, like.dtype) - jnp.log(shape)


def _root(excess: Callable[[Array], Array], low: Array, high: Array) -> Array:
    """Where an increasing function is 0, with two orders of derivative."""

    def halve(_: int, bounds: tuple[Array, Array]) -> tuple[Array, Array]:
        middle = (bounds[0] + bounds[1]) / 2
        above = jax.lax.stop_gradient(excess(middle)) > 0
        return jnp.where(above, bounds[0], middle), jnp.where(above, middle, bounds[1])

    root = jax.lax.fori_loop(0, 32, halve, jax.lax.stop_gradient((low, high)))[1]
    for _ in range(2):  # Newton's method finishes, and each step carries one order of derivative.
        value, slope = jax.jvp(excess, (root,), (jnp.ones_like(root),))
        root -= value / slope
    return root


def chi_squared_quantile(mass: Array, df: Array) -> Array:
    """The value below which a χ² variable falls with probability ``mass``."""
    shape = jnp.maximum(df, 1).astype(mass.dtype) / 2

    def excess(log_value: Array) -> Array:
        value = jnp.exp(log_value)  # Each tail is accurate where it is the small one.
        return jnp.where(
            mass < 1 / 2, gammainc(shape, value) - mass, 1 - mass - gammaincc(shape, value)
        )

    root = _root(excess, jnp.full_like(shape, -80), jnp.log(2 * shape + 100))
    return jnp.where(mass > 0, 2 * jnp.exp(root), 0)


def f_tail(value: Array, df_above: Any, df_below: Array) -> Array:
    """The probability that an F variable exceeds ``value``. The square of a Student-t is F(1, df).

    This integrates the beta density of the smaller tail in its logarithm, by a double-exponential
    rule. JAX's ``betainc`` has lost all its digits by a million rows in float32.
    """
    info = jnp.finfo(value.dtype)
    bounded, upper = jnp.clip(value, info.eps**2, info.max**0.4), value >= 1
    odds = bounded * df_above / df_below
    a, b = jnp.where(upper, df_below, df_above) / 2, jnp.where(upper, df_above, df_below) / 2
    large, small = jnp.where(a > b, a, b), jnp.where(a > b, b, a)
    log_beta = gammaln(small) - log_gamma_ratio(large, small) - small * jnp.log(large)
    width = 1 / a + jnp.sqrt(b / (a + b) / a)

    steps = jnp.linspace(-4, 4.5, 86, dtype=value.dtype).reshape(-1, *[1] * value.ndim)
    nodes = width * jnp.exp(steps - jnp.exp(-steps))
    u = jnp.log1p(jnp.where(upper, odds, 1 / odds)) + nodes
    rest = jnp.where(u < 1, jnp.log(-jnp.expm1(-u)), jnp.log1p(-jnp.exp(-jnp.maximum(u, 1 / 2))))
    density = jnp.exp((b - 1) * rest - a * u - log_beta)
    tail = (density * nodes * (1 + jnp.exp(-steps))).sum(0) / 10
    return jnp.where(upper, tail, 1 - tail) * (value != jnp.inf)


def central_reach(mass: Array, df: Array | None) -> Array:
    """The half-width of the interval that holds ``mass`` of a Student-t, or else of a normal."""
    if df is None:
        return -ndtri((1 - mass) / 2)

    def excess(log_reach: Array) -> Array:
        return 1 - jnp.maximum(mass, 8 * eps(mass)) - f_tail(jnp.exp(2 * log_reach), 1, df)

    far = -jnp.log(jnp.full_like(mass, eps(mass)))
    return jnp.where(mass > 0, jnp.exp(_root(excess, -far, far)), 0)
