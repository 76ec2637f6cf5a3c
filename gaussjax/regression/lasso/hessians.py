"""The Hessian of the smooth loss: stored for few columns, applied through the rows for many."""

import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from gaussjax.core.checks.rounding import eps
from gaussjax.core.numerics.lapack import cholesky
from gaussjax.core.numerics.linalg import solve_factored, times
from gaussjax.core.numerics.moments import column_scatter, gram

Solver = Callable[[Array], Array]

_POWER_STEPS = 14


class Stored(NamedTuple):
    matrix: Array

    def times(self, vectors: Array) -> Array:
        return times(vectors.astype(self.matrix.dtype), self.matrix).astype(vectors.dtype)

    def rough(self) -> "Stored":
        """A copy that a CPU applies twice as fast, for products of small moves."""
        return Stored(self.matrix.astype(jnp.float32))

    def on(self, index: Array) -> "Stored":
        """That of some of the columns."""
        return Stored(self.matrix[index][:, index])

    @property
    def damping(self) -> float:
        """The least eigenvalue that is more than rounding."""
        return max(eps(self.matrix) ** 0.8, 4 * math.sqrt(len(self.matrix)) * eps(self.matrix))

    def flat_direction(self, support: Array) -> Array:
        """The flattest direction on ``support``. Its length is near 1 if it has no curvature."""
        solve = self.solver(support)
        vector = solve(jnp.asarray(_arbitrary(len(support)), self.matrix.dtype))
        return self.damping * solve(vector / jnp.linalg.norm(vector))

    def solver(self, support: Array) -> Solver:
        """Solves the system on ``support``, damped a little so that it may be singular."""
        diagonal = jnp.diag(jnp.where(support, self.damping, 1).astype(self.matrix.dtype))
        # The transpose is the same matrix, laid out as LAPACK wants it.
        factor = cholesky((jnp.where(support[:, None] & support, self.matrix, 0) + diagonal).T)
        return lambda right: solve_factored(factor, jnp.where(support, right, 0))


class Implicit(NamedTuple):
    rows: Array
    per_unit: Array  # what each column is multiplied by
    ridge: Array

    def times(self, vectors: Array) -> Array:
        return self.correlate(self.fitted(vectors)) + self.ridge * vectors

    def fitted(self, vectors: Array) -> Array:
        return times(self.rows, (self.per_unit * vectors).T).T

    def correlate(self, residuals: Array) -> Array:
        return self.per_unit * times(residuals, self.rows)

    def rough(self) -> "Implicit":
        return self

    def on(self, index: Array) -> Stored:
        """That of some of the columns."""
        return Stored(
            gram(self.rows[:, index] * self.per_unit[index]) + jnp.diag(self.ridge[index])
        )

    def solver(self, support: Array) -> Solver:
        """By the Woodbury identity, which needs more damping."""
        damped = jnp.maximum(self.ridge, math.sqrt(eps(self.ridge)))
        inverse_ridge = jnp.where(support, 1 / damped, 0)
        inner = column_scatter(self.rows, inverse_ridge * self.per_unit**2)
        factor = cholesky(inner + jnp.eye(len(inner), dtype=inner.dtype))

        def solve(right: Array) -> Array:
            through_rows = solve_factored(factor, self.fitted(inverse_ridge * right))
            return inverse_ridge * (right - self.correlate(through_rows))

        return solve


def _arbitrary(size: int) -> np.ndarray:
    """A vector that has a part along every eigenvector."""
    return 1 + np.random.default_rng(0).normal(size=size)


def step_size(hessian: Stored | Implicit, near: Array) -> Array:
    """1 over the top eigenvalue, by the power method. FISTA survives one that is a third long.

    Starting from the current gradients ``near`` keeps XLA from running this for unused loops.
    """

    rough = hessian.rough()

    def grow(_: int, vectors: Array) -> Array:
        return rough.times(vectors / jnp.maximum(jnp.linalg.norm(vectors), 1))

    start = near + jnp.asarray(_arbitrary(near.shape[1]), near.dtype)
    top = jnp.linalg.norm(jax.lax.fori_loop(0, _POWER_STEPS, grow, start))
    return 1 / jnp.maximum(top, 1)
