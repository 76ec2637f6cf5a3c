"""A diagonal covariance plus one of low rank, by the Woodbury identity."""

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.calls.pytree import saved_as
from gaussjax.core.numerics.linalg import diagonal, half_log_det, solve_factored, whiten_queries
from gaussjax.core.numerics.moments import gram
from gaussjax.core.numerics.whitened import plus_identity
from gaussjax.core.transforms.control import when
from gaussjax.distributions.covariance.base import Covariance

_LONG_ROWS = 1e3  # Beyond this length, a difference of squares would lose six digits.


@saved_as("covariance.LowRank")
class LowRank(Covariance):
    """``std (I + rowsᵀ rows) std``, for fewer rows than columns."""

    std: Array
    rows: Array
    inner: Array  # the factor of I + rows rowsᵀ

    @classmethod
    def of(cls, std: Array, rows: Array) -> "LowRank":
        return cls(std, rows, plus_identity(rows, wide=True))

    @property
    def size(self) -> int:
        return self.std.shape[-1]

    def squared_distance(self, points: Array, centre: Array) -> Array:
        white = ((points - centre) / self.std).reshape(-1, self.size)
        explained = whiten_queries(self.inner, white @ self.rows.T)
        difference = jnp.maximum((white**2).sum(-1) - (explained**2).sum(-1), 0)

        def as_a_sum() -> Array:
            """The least value of ``‖white - mix @ rows‖² + ‖mix‖²``, refined once."""
            mix = solve_factored(self.inner, self.rows @ white.T).T
            mix += solve_factored(self.inner, self.rows @ (white - mix @ self.rows).T - mix.T).T
            return ((white - mix @ self.rows) ** 2).sum(-1) + (mix**2).sum(-1)

        return when(jnp.abs(self.inner).max() > _LONG_ROWS, as_a_sum, difference).reshape(
            points.shape[:-1]
        )

    def solve(self, rows: Array) -> Array:
        white = rows / self.std
        return (white - solve_factored(self.inner, self.rows @ white.T).T @ self.rows) / self.std

    def half_log_det(self) -> Array:
        return half_log_det(self.std) + half_log_det(diagonal(self.inner))

    def of_seen(self, seen: Array) -> "LowRank":
        return self.of(jnp.where(seen, self.std, 1), jnp.where(seen, self.rows, 0))

    def draw(self, key: Array, shape: tuple[int, ...]) -> Array:
        n, d = self.rows.shape
        white = jax.random.normal(key, (*shape, d + n), self.std.dtype)
        return (white[..., :d] + white[..., d:] @ self.rows) * self.std

    def matrix(self) -> Array:
        return jnp.diag(self.std**2) + gram(self.rows * self.std)

    def variances(self) -> Array:
        return self.std**2 * (1 + (self.rows**2).sum(0))
