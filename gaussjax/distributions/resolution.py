"""How far rounding moves the whitened points of a distribution."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.linalg
from jax import Array

from gaussjax.core.entrywise import MAX_SIDE
from gaussjax.core.float64 import FLOAT32, on_host
from gaussjax.core.floats import eps
from gaussjax.core.lapack import solve_lower
from gaussjax.core.linalg import diagonal
from gaussjax.core.roots import in_turn

_UNSEEN_ROUNDINGS = 256  # of float32, which make 2e-5 standard deviations


def least_share(cov: Array) -> float:
    """The least eigenvalue of the correlations at which a float32 factor keeps three digits."""
    return 512 * eps(cov) if cov.dtype == FLOAT32 else 0.0


def amplification(factor: Array, sizes: Array) -> Array:
    """About the largest entry of ``inv(L) e``, for errors e of these ``sizes``.

    Coordinates with a pivot of 0 are left out.
    """
    factor, sizes = jax.lax.stop_gradient(jnp.tril(factor)), jax.lax.stop_gradient(sizes)
    d, live = len(factor), diagonal(factor) != 0
    if not 0 < d <= MAX_SIDE:
        solver = jnp.where(live[:, None], factor, jnp.eye(d, dtype=factor.dtype))
        errors = (live * sizes)[:, None] * _errors(d).astype(sizes.dtype)
        return jnp.abs(solve_lower(solver, errors)).max(initial=0)

    def substitute(sums: Array, k: int) -> tuple[Array, Array]:
        """Each error takes the sign that adds to those before it, as in LINPACK's estimate."""
        error = jnp.where(sums[k] < 0, -sizes[k], sizes[k])
        move = jnp.where(live[k], (sums[k] + error) / factor[k, k], 0)
        return sums - move * jnp.where(np.arange(d) > k, factor[:, k], 0), jnp.abs(move)

    return in_turn(substitute, jnp.zeros_like(sizes), d, unrolled=True)[1].max()


def _errors(d: int) -> np.ndarray:
    """Three columns of errors up to 1, of both signs, as rounding makes them."""
    return np.cos(np.outer(np.arange(d) ** 2, [0, 3, 7]))


def rounding_shows(centre: Any, factor: Any) -> bool:
    """Whether float32 would visibly move the whitened points of a known distribution."""
    if not (factor := on_host(factor)).size:
        return False
    with np.errstate(all="ignore"):
        std = np.linalg.norm(np.tril(factor), axis=1) if factor.ndim == 2 else factor
        # A mean that float32 holds exactly counts for less, but points near it are still rounded.
        centre = on_host(centre)
        sizes = (
            np.abs(centre) / np.where(centre == centre.astype(FLOAT32), _UNSEEN_ROUNDINGS, 1) + std
        )
        if not ((std > 1e-15) & (sizes < 1e15)).all():  # Its squares are out of range.
            return True
        if factor.ndim == 1:
            return bool((sizes / std).max() > _UNSEEN_ROUNDINGS)
        errors = sizes[:, None] * _errors(len(std))
        moves, singular = scipy.linalg.lapack.dtrtrs(factor.T, errors, trans=1)
        return bool(singular or not np.abs(moves).max() <= _UNSEEN_ROUNDINGS)
