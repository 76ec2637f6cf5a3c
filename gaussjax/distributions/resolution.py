"""How far rounding moves the whitened points of a distribution."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from gaussjax.core.checks.faults import require
from gaussjax.core.checks.rounding import eps, given_eps
from gaussjax.core.numerics.lapack import solve_lower
from gaussjax.core.numerics.linalg import diagonal
from gaussjax.core.numerics.roots import in_turn
from gaussjax.core.transforms.float64 import FLOAT32, on_host
from gaussjax.core.transforms.tuning import is_tiny
from gaussjax.distributions.faults import DistributionFault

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
    if not (d and is_tiny(d)):
        solver = jnp.where(live[:, None], factor, jnp.eye(d, dtype=factor.dtype))
        errors = (live * sizes)[:, None] * typical_errors(d).astype(sizes.dtype)
        return jnp.abs(solve_lower(solver, errors)).max(initial=0)

    def substitute(sums: Array, k: int) -> tuple[Array, Array]:
        """Each error takes the sign that adds to those before it, as in LINPACK's estimate."""
        error = jnp.where(sums[k] < 0, -sizes[k], sizes[k])
        move = jnp.where(live[k], (sums[k] + error) / factor[k, k], 0)
        return sums - move * jnp.where(np.arange(d) > k, factor[:, k], 0), jnp.abs(move)

    return in_turn(substitute, jnp.zeros_like(sizes), d, unrolled=True)[1].max()


def typical_errors(d: int) -> np.ndarray:
    """Three columns of errors up to 1, of both signs, as rounding makes them."""
    return np.cos(np.outer(np.arange(d) ** 2, [0, 3, 7]))


def require_fine_mean(mean: Array, variances: Array) -> None:
    """Check that floats near ``mean`` are fine enough to tell a distribution's points apart."""
    spacing = max(eps(mean), *map(given_eps, ("self", "p", "q")))  # in which it was held
    require(
        (variances == 0) | ((10 * spacing * mean) ** 2 <= variances), DistributionFault.COARSE_MEAN
    )


def rounding_shows(
    centre: Array | float, std: np.ndarray, whiten: Callable[[np.ndarray], np.ndarray]
) -> bool:
    """Whether float32 would visibly move the whitened points of a known distribution.

    ``whiten`` gives those moves, for errors of some sizes in the coordinates.
    """
    if not std.size:
        return False
    with np.errstate(all="ignore"):
        # A mean that float32 holds exactly counts for less, but points near it are still rounded.
        mean = on_host(centre)
        sizes = np.abs(mean) / np.where(mean == mean.astype(FLOAT32), _UNSEEN_ROUNDINGS, 1) + std
        in_range = ((std > 1e-15) & (sizes < 1e15)).all()  # Float32 must hold their squares.
        return not (in_range and np.abs(whiten(sizes)).max() <= _UNSEEN_ROUNDINGS)
