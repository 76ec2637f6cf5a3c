"""The forms that one class's covariance takes. They have the same few methods."""

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.control import when
from gaussjax.core.gram import differentiable_factor, gram_root, reflected_columns
from gaussjax.core.linalg import solve_factored, whiten_queries
from gaussjax.core.moments import gram
from gaussjax.core.pytree import Pytree
from gaussjax.distributions import conditioning, factors

_LONG_ROWS = 1e3  # Beyond this length, a difference of squares would lose six digits.


class Factored(Pytree):
    """A Cholesky factor, or a vector of deviations."""

    factor: Array

    def squared(self, gaps: Array) -> Array:
        """The squared Mahalanobis length of each row."""
        return factors.squared_distance(
            self.factor, jnp.zeros_like(gaps, shape=len(self.factor)), gaps
        )

    def solve(self, rows: Array) -> Array:
        if self.factor.ndim == 1:
            return rows / self.factor / self.factor
        return solve_factored(self.factor, rows.T).T

    def half_log_det(self) -> Array:
        return factors.half_log_det(self.factor)

    def of_seen(self, seen: Array) -> "Factored":
        """The covariance of some columns, with the identity in place of the others."""
        return Factored(conditioning.factor_of_seen(self.factor, seen)[0])

    def is_delicate(self) -> Array:
        """Whether ``of_seen``, which forms the covariance, would lose over six digits."""
        return (factors.pivots(self.factor) ** 2 < 1e-6 * self.variances()).any()

    def draw(self, key: Array, count: int) -> Array:
        white = jax.random.normal(key, (count, len(self.factor)), self.factor.dtype)
        return factors.colour(self.factor, white)

    def dense(self) -> Array:
        return factors.covariance(self.factor)

    def variances(self) -> Array:
        return factors.variances(self.factor)


class LowRank(Pytree):
    """``std (I + rowsᵀ rows) std``, for fewer rows than columns."""

    std: Array
    rows: Array
    inner: Array  # the factor of I + rows rowsᵀ

    @classmethod
    def of(cls, std: Array, rows: Array) -> "LowRank":
        identity = jnp.eye(len(rows), dtype=rows.dtype)
        matrix = rows @ rows.T + identity
        root = gram_root(matrix, lambda: reflected_columns(rows, identity))
        return cls(std, rows, differentiable_factor(root.upper, matrix))

    def squared(self, gaps: Array) -> Array:
        white = gaps / self.std
        explained = whiten_queries(self.inner, white @ self.rows.T)
        difference = jnp.maximum((white**2).sum(-1) - (explained**2).sum(-1), 0)

        def as_a_sum() -> Array:
            """The least value of ``‖white - mix @ rows‖² + ‖mix‖²``, refined once."""
            mix = solve_factored(self.inner, self.rows @ white.T).T
            mix += solve_factored(self.inner, self.rows @ (white - mix @ self.rows).T - mix.T).T
            return ((white - mix @ self.rows) ** 2).sum(-1) + (mix**2).sum(-1)

        return when(jnp.abs(self.inner).max() > _LONG_ROWS, as_a_sum, difference)

    def solve(self, rows: Array) -> Array:
        white = rows / self.std
        return (white - solve_factored(self.inner, self.rows @ white.T).T @ self.rows) / self.std

    def half_log_det(self) -> Array:
        return factors.half_log_det(self.std) + factors.half_log_det(self.inner)

    def of_seen(self, seen: Array) -> "LowRank":
        return self.of(jnp.where(seen, self.std, 1), jnp.where(seen, self.rows, 0))

    def draw(self, key: Array, count: int) -> Array:
        n, d = self.rows.shape
        white = jax.random.normal(key, (count, d + n), self.std.dtype)
        return (white[:, :d] + white[:, d:] @ self.rows) * self.std

    def dense(self) -> Array:
        return jnp.diag(self.std**2) + gram(self.rows * self.std)

    def variances(self) -> Array:
        return self.std**2 * (1 + (self.rows**2).sum(0))
