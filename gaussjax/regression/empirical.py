"""Choosing a linear model's prior and noise by their evidence."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.derivatives import detached
from gaussjax.core.floats import eps, nonzero
from gaussjax.core.gram import gram_root, reflected_columns
from gaussjax.core.lapack import decompose
from gaussjax.optim.implicit import at_minimum
from gaussjax.optim.minimise import minimise
from gaussjax.regression.digest import Digest
from gaussjax.regression.evidence import infer, standardised


class Choice(NamedTuple):
    factor: Array  # of the prior
    noise: Array
    converged: Array
    steps: Array


def maximise_evidence(
    digest: Digest,
    mean: Array,
    factor: Array,
    noise: Array | None,
    *,
    free_scale: bool,
    ard: bool,
    max_steps: Any,
) -> Choice:
    """Fit the noise if it is ``None``, and a multiple of ``factor``, or with ``ard`` one a column.

    A standard deviation is fitted through its inverse hyperbolic sine. That is a logarithm when it
    is large, and makes 0, where the evidence often peaks, an ordinary point.
    """
    fixed, centre, root, given = jax.lax.stop_gradient((digest, mean, factor, noise))
    a, b = standardised(fixed.rows, centre, root)
    df, energy = jnp.maximum(fixed.count - fixed.intercept, 1), b @ b
    spread = jnp.where(energy > 0, energy / df, nonzero(fixed.centre[-1] ** 2))
    floor, least = eps(spread) * spread, eps(spread) ** 2

    def noise_at(log_noise: Array, given: Array | None) -> Array:
        return floor + spread * jnp.exp(log_noise) if given is None else given

    def gain_at(angles: Array, unit: Array) -> Array:
        return unit * (jnp.sinh(angles) ** 2 + least) if free_scale else jnp.ones_like(angles)

    # With one multiple, the singular values make each evaluation O(d).
    power, along, rest = _spectrum(a, b)

    def quick(log_noise: Array, gain: Array) -> Array:
        noise = noise_at(log_noise, given)
        ratio = gain * power / noise
        misfit = ((along / (1 + ratio)).sum() + rest) / noise
        return (misfit + jnp.log1p(ratio).sum() + df * jnp.log(noise / spread)) / 2

    log_noise, gain = _survey(quick, spread * df / nonzero(power.sum()), free_scale)
    unit = noise_at(log_noise, given) / nonzero(power.max())
    start = jnp.stack([log_noise, jnp.arcsinh(jnp.sqrt(gain / unit))])

    def decode(params: Array) -> tuple[Array, Array]:
        return factor * jnp.sqrt(gain_at(params[1:], unit)), noise_at(params[0], noise)

    def loss(params: Array) -> Array:
        return -infer(digest, mean, *decode(params)).log_evidence / df

    def by_spectrum(params: Array) -> Array:
        return quick(params[0], gain_at(params[1], unit))

    # Curvatures are of order 1 in the whole evidence, not in its mean over rows.
    def scaled(loss: Callable[[Array], Array], start: Array) -> Any:
        stretch = jnp.ones_like(start).at[0].set(jax.lax.rsqrt(jnp.sqrt(df)))
        found = minimise(lambda p: loss(stretch * p), start / stretch, max_steps, tolerance=1e-13)
        return found._replace(params=stretch * found.params)

    if ard:
        # Each column starts well clear of 0, where its slope would vanish.
        unit = noise_at(log_noise, given) / nonzero((a**2).sum(0))
        start = jnp.append(log_noise, jnp.maximum(jnp.arcsinh(jnp.sqrt(gain / unit)), 1))
        best = scaled(detached(loss, start), start)
    else:
        best = scaled(lambda params: by_spectrum(params) / df, start)
    return Choice(*decode(at_minimum(loss, best.params)), best.converged, best.steps)


def _spectrum(rows: Array, b: Array) -> tuple[Array, Array, Array]:
    """The squares of the singular values, of the parts of ``b`` along them, and of the rest."""
    a = rows
    if a.shape[1] > len(a):
        a = gram_root(rows @ rows.T, lambda: reflected_columns(rows)).upper.T
    longest_first = a[:, jnp.argsort(-(a**2).sum(0))]
    vectors, values, _ = decompose(jnp.linalg.svd, longest_first, full_matrices=False)
    return values**2, (b @ vectors) ** 2, ((b - vectors @ (b @ vectors)) ** 2).sum()


def _survey(loss: Callable[[Array, Array], Array], typical: Array, free_scale: bool) -> Any:
    """The best log noise and gain on a grid, since the evidence can have several peaks."""
    span = -math.log(eps(typical))
    log_noises = jnp.linspace(-span, 1, 48, dtype=typical.dtype)
    gains = typical * jnp.exp(jnp.linspace(-12, 1.5 * span, 48, dtype=typical.dtype))
    gains = gains if free_scale else jnp.ones_like(gains[:1])
    values = jax.vmap(jax.vmap(loss, (None, 0)), (0, None))(log_noises, gains)
    i, j = jnp.unravel_index(jnp.argmin(values), values.shape)
    return log_noises[i], gains[j]
