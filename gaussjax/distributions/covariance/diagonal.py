"""Independent coordinates. All but the matrices costs O(d) a point."""

from typing import Self

import jax.numpy as jnp
from jax import Array

from gaussjax.core.calls.pytree import saved_as
from gaussjax.core.calls.result import shown
from gaussjax.core.numerics.linalg import diagonal_matrix, take
from gaussjax.core.transforms.float64 import on_host
from gaussjax.distributions import resolution
from gaussjax.distributions.covariance.factored import Factored, Split


@saved_as("covariance.Diagonal")
class Diagonal(Factored):
    """``factor`` is the vector of standard deviations."""

    def matrix(self) -> Array:
        return diagonal_matrix(self.factor**2)

    def cholesky(self) -> Array:
        return diagonal_matrix(self.factor)

    def precision(self) -> Array:
        return diagonal_matrix((1 / self.factor) ** 2)

    def variances(self) -> Array:
        return self.factor**2

    def pivots(self) -> Array:
        return self.factor

    def plus_on_pivots(self, extra: Array | float) -> Self:
        return self._with(factor=self.factor + extra)

    def colour(self, white: Array) -> Array:
        return white * self.factor

    def whiten(self, points: Array) -> Array:
        return points / self.factor

    def loadings(self, matrix: Array) -> Array:
        return matrix * self.factor

    def solve(self, rows: Array) -> Array:
        return rows / self.factor / self.factor

    def squared_distance(self, points: Array, centre: Array) -> Array:
        return (self.whiten(points - centre) ** 2).sum(-1)

    def marginal(self, index: Array, singular: bool) -> Self:
        return self._with(factor=take(self.factor, index))

    def split_at(self, count: int) -> Split[Factored]:
        known, rest = self.factor[:count], self.factor[count:]
        return Split(Diagonal(known), lambda _: jnp.zeros_like(rest), Diagonal(rest))

    def split_by(self, seen: Array, singular: bool) -> Split[Array]:
        known, rest = jnp.where(seen, self.factor, 0), jnp.where(seen, 0, self.factor**2)
        return Split(Diagonal(known), jnp.zeros_like, rest)

    def of_seen(self, seen: Array) -> Self:
        return self._with(factor=jnp.where(seen, self.factor, 1))

    def flipped_inverse(self) -> Self:
        return self._with(factor=1 / jnp.flip(self.factor))

    def axes(self) -> tuple[Array, Array]:
        order = jnp.argsort(-self.factor)
        return self.factor[order], jnp.eye(self.size, dtype=self.factor.dtype)[:, order]

    def half_log_pseudo_det(self) -> Array:
        return self.filled().half_log_det()

    def spread_rounding(self, rounding: Array) -> Array:
        return rounding

    def whitened_shear(self, other: Self) -> float:
        return 0.0

    def squared_bures(self, other: Self) -> Array:
        return ((self.factor - other.factor) ** 2).sum()

    def rounding_shows(self, centre: Array | float) -> bool:
        std = on_host(self.factor)
        return resolution.rounding_shows(centre, std, lambda sizes: sizes / std)

    def printed(self) -> object:
        return shown(self.factor) ** 2  # The matrix may be too large to fill in.
