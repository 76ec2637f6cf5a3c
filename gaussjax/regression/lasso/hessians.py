"""The Hessian of the smooth loss: stored for few columns, applied through the rows for many."""

import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from gaussjax.core.linalg import cholesky, eps, solve_factored

Solver = Callable[[Array], Array]


class Stored(NamedTuple):
    matrix: Array

    @classmethod
    def of(cls, columns: Array, ridge: Array) -> "Stored":
        return cls(columns @ columns.T + jnp.diag(ridge))

    def times(self, vectors: Array) -> Array:
        return vectors @ self.matrix

    def solver(self, support: Array) -> Solver:
        """Solves the system on ``support``, damped a little so that it may be singular."""
        damping = max(eps(self.matrix) ** 0.8, 4 * math.sqrt(len(support)) * eps(self.matrix))
        diagonal = jnp.diag(jnp.where(support, damping, 1).astype(self.matrix.dtype))
        # The transpose is the same matrix, laid out as LAPACK wants it.
        factor = cholesky((jnp.where(support[:, None] & support, self.matrix, 0) + diagonal).T)
        return lambda right: solve_factored(factor, jnp.where(support, right, 0))


class Implicit(NamedTuple):
    columns: Array  # one a row
    ridge: Array

    def times(self, vectors: Array) -> Array:
        return (vectors @ self.columns) @ self.columns.T + self.ridge * vectors

    def solver(self, support: Array) -> Solver:
        """By the Woodbury identity, which needs more damping."""
        give = jnp.where(support, 1 / jnp.maximum(self.ridge, math.sqrt(eps(self.ridge))), 0)
        inner = (give[:, None] * self.columns).T @ self.columns
        factor = cholesky(inner + jnp.eye(len(inner), dtype=inner.dtype))

        def solve(right: Array) -> Array:
            through_rows = solve_factored(factor, (give * right) @ self.columns)
            return give * (right - self.columns @ through_rows)

        return solve


def largest_curvature(hessian: Stored | Implicit, like: Array) -> Array:
    """The top eigenvalue, by the power method. FISTA survives an estimate that is a quarter low."""

    def grow(_: int, vector: Array) -> Array:
        return hessian.times(vector / jnp.maximum(jnp.linalg.norm(vector), 1))

    start = jnp.asarray(1 + np.random.default_rng(0).normal(size=len(like)), like.dtype)
    return jnp.maximum(jnp.linalg.norm(jax.lax.fori_loop(0, 16, grow, start)), 1)
