"""A covariance with no structure."""

import functools
import math
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
import scipy.linalg
from jax import Array

from gaussjax.core.calls.pytree import saved_as
from gaussjax.core.checks.faults import require
from gaussjax.core.checks.rounding import eps
from gaussjax.core.numerics.lapack import cholesky
from gaussjax.core.numerics.linalg import (
    diagonal,
    invert_lower,
    solve_factored,
    take,
    whiten_queries,
    whiten_rows,
)
from gaussjax.core.numerics.roots import gram_schmidt, triangularise
from gaussjax.core.transforms import tuning
from gaussjax.core.transforms.blocks import map_in_blocks, strips
from gaussjax.core.transforms.entrywise import entrywise
from gaussjax.core.transforms.float64 import FLOAT32, on_host
from gaussjax.core.transforms.tuning import is_tiny
from gaussjax.distributions import resolution
from gaussjax.distributions.covariance import rotations
from gaussjax.distributions.covariance.base import Covariance
from gaussjax.distributions.covariance.factored import Factored, Split
from gaussjax.distributions.faults import DistributionFault


@saved_as("covariance.Dense")
class Dense(Factored):
    """``factor`` is L. Only its triangle is read, so that a gradient step leaves it a factor."""

    def matrix(self) -> Array:
        return self.cholesky() @ self.cholesky().T

    def cholesky(self) -> Array:
        return jnp.tril(self.factor)

    def precision(self) -> Array:
        inverse = invert_lower(self.factor)
        return inverse.T @ inverse

    def variances(self) -> Array:
        return (self.cholesky() ** 2).sum(1)

    def pivots(self) -> Array:
        return diagonal(self.factor)

    def plus_on_pivots(self, extra: Array | float) -> Self:
        on_pivots = np.eye(self.size, dtype=bool)
        return self._with(factor=jnp.where(on_pivots, self.factor + extra, self.factor))

    def colour(self, white: Array) -> Array:
        return white @ self.cholesky().T

    def whiten(self, points: Array) -> Array:
        return whiten_rows(self.factor, points)

    def whiten_queries(self, points: Array) -> Array:
        return whiten_queries(self.factor, points)

    def loadings(self, matrix: Array) -> Array:
        return matrix @ self.cholesky()

    def solve(self, rows: Array) -> Array:
        return solve_factored(self.factor, rows.T).T

    def squared_distance(self, points: Array, centre: Array) -> Array:
        d, count = self.size, math.prod(points.shape[:-1])
        if count <= d:
            return _by_substitution(self.factor, centre, points)
        each = (
            jax.vmap(entrywise(_by_substitution), (None, None, 0)) if is_tiny(d) else _by_products
        )
        return each(self.factor, centre, points.reshape(count, d)).reshape(points.shape[:-1])

    def marginal(self, index: Array, singular: bool) -> Self:
        return self._with(factor=triangularise(take(self.cholesky(), index), singular=singular))

    def split_at(self, count: int) -> Split[Factored]:
        known, rest = self.factor[:count, :count], self.factor[count:, count:]
        return Split(Dense(known), lambda white: self.factor[count:, :count] @ white, Dense(rest))

    def split_by(self, seen: Array, singular: bool) -> Split[Array]:
        """The rows of L for the seen coordinates are projected out of the others."""
        loadings, _, rest = gram_schmidt(self.cholesky(), seen, singular=singular)
        known = Dense(jnp.where(seen[:, None], jnp.tril(loadings), 0))
        left = jnp.where(seen, 0, (rest**2).sum(1))
        return Split(known, lambda white: loadings @ white, left)

    def of_seen(self, seen: Array) -> Self:
        """It forms the matrix, so it is for a factor that ``can_be_squared``."""
        identity = jnp.eye(self.size, dtype=self.factor.dtype)
        return self._with(factor=cholesky(jnp.where(seen[:, None] & seen, self.matrix(), identity)))

    def can_be_squared(self) -> Array:
        """Whether differences of its covariances keep two thirds of their digits."""
        growth = resolution.amplification(self.factor, jnp.sqrt(self.variances()))
        return growth <= eps(self.factor) ** (-1 / 6)

    def flipped_inverse(self) -> Self:
        return self._with(factor=jnp.flip(invert_lower(self.factor)).T)

    def axes(self) -> tuple[Array, Array]:
        # The factor's singular values keep the small variances that its square would round away.
        return rotations.left_singular(self.cholesky())

    def half_log_pseudo_det(self) -> Array:
        # The null coordinates follow the free ones with these slopes, which stretches the support.
        identity, filled = jnp.eye(self.size, dtype=self.factor.dtype), self.filled()
        slopes = jnp.where(self.pivots() == 0, identity - invert_lower(filled.factor).T, 0)
        stretch = Dense(triangularise(jnp.hstack([slopes, identity])))
        return filled.half_log_det() + stretch.half_log_det()

    def spread_rounding(self, rounding: Array) -> Array:
        return rounding @ jnp.abs(invert_lower(self.factor)).T

    def whitened_shear(self, other: Self) -> Array:
        return (jnp.triu(self.whiten(other.cholesky().T), 1) ** 2).sum()

    def squared_bures(self, other: Self) -> Array:
        # The usual trace formula is the same, but loses half the digits between close covariances.
        a, b = self.factor, other.factor
        return ((a - b @ rotations.nearest_rotation(b.T @ a)) ** 2).sum()

    def require_resolved(self, centre: Array) -> None:
        """In float32, the narrowest direction counts too."""
        if self.factor.dtype != FLOAT32:
            return super().require_resolved(centre)
        # In standard deviations, the mean may move by a tenth, and arithmetic by far less.
        offsets, spread = 10 * jnp.abs(centre), 128 * jnp.sqrt(self.variances())
        moves = resolution.amplification(self.factor, jnp.maximum(offsets, spread))
        coarse = eps(self.factor) * moves > 1
        require(~coarse | (offsets > spread).any(), DistributionFault.SINGULAR)
        require(~coarse, DistributionFault.COARSE_MEAN)

    def rounding_shows(self, centre: Array | float) -> bool:
        factor = on_host(self.factor)

        def whitened(sizes: np.ndarray) -> np.ndarray:
            errors = sizes[:, None] * resolution.typical_errors(self.size)
            moves, singular = scipy.linalg.lapack.dtrtrs(factor.T, errors, trans=1)
            return np.full(1, np.inf) if singular else moves

        with np.errstate(all="ignore"):
            std = np.linalg.norm(np.tril(factor), axis=1)
        return resolution.rounding_shows(centre, std, whitened)

    def printed(self) -> None:
        return None


def as_factored(cov: Covariance) -> Factored:
    """The form that can be conditioned."""
    return cov if isinstance(cov, Factored) else Dense(cov.cholesky())


def _by_substitution(factor: Array, centre: Array, points: Array) -> Array:
    return (whiten_rows(factor, points - centre) ** 2).sum(-1)


def _by_products(factor: Array, centre: Array, rows: Array) -> Array:
    """With many rows, one inversion buys matrix products."""
    inverse, edges = invert_lower(factor).T, strips(len(factor), tuning.STRIP)

    def block(rows: Array) -> Array:
        gaps = rows - centre  # Each strip of the inverse ends where its triangle does.
        parts = (gaps[:, :stop] @ inverse[:stop, start:stop] for start, stop in edges)
        return functools.reduce(jnp.add, ((part**2).sum(1) for part in parts))

    # XLA fuses one strip into a single pass. Several share their gaps, which must stay in cache.
    return block(rows) if len(edges) == 1 else map_in_blocks(block, rows, len(factor))
