"""Solving with the Hessian of a loss in log odds.

A far row can be so stiff that adding its curvature would round away that of all the others. Such
rows are kept out of the sums, and reflected into the factor as square roots.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.checks.rounding import eps
from gaussjax.core.numerics.floats import nonzero
from gaussjax.core.numerics.lapack import cholesky, decompose
from gaussjax.core.numerics.linalg import solve_factored
from gaussjax.core.transforms import tuning
from gaussjax.core.transforms.blocks import sum_in_blocks
from gaussjax.core.transforms.control import when
from gaussjax.discriminant.log_odds import Problem, Terms

_MAX_PRODUCTS = 1000
_STIFF = 1e3  # the curvature of one row, where that of all whitened rows is at most about 1
_NO_CURVATURE = 1e-60


class _Search(NamedTuple):
    """The state of conjugate gradients, with a preconditioner M."""

    solution: Array
    residual: Array
    direction: Array
    error: Array  # residualᵀ inv(M) residual
    steps: Array


class Hessian(NamedTuple):
    """The curvature of a problem's loss, where its rows have these terms."""

    problem: Problem
    terms: Terms

    def solve(self, right: Array, tolerance: Array | float) -> tuple[Array, Array]:
        """Its inverse times a centred table, and whether that is within a relative tolerance."""
        size = right.size
        if (
            size <= tuning.ALWAYS_FORMED
            or len(self.problem.features) * size**2 <= tuning.CHEAP_HESSIAN
        ):
            return self._by_cholesky(right)
        if size > tuning.NEVER_FORMED:
            return self._by_conjugate_gradients(right, tolerance, _MAX_PRODUCTS)
        found = self._by_conjugate_gradients(right, tolerance, max(size // 8, 24))
        return when(~found[1], lambda: self._by_cholesky(right), found)

    @property
    def _degrees(self) -> Array:
        """The diagonal of each row's Laplacian."""
        a, b = self.terms.a, self.terms.b
        degrees = a * (b.sum(1, keepdims=True) - b) + b * (a.sum(1, keepdims=True) - a)
        return self.problem.shares[:, None] * jnp.maximum(degrees, 0)

    @property
    def _stiff(self) -> Array:
        return self._degrees.sum(1) * self.problem.lengths**2 > _STIFF

    def _by_cholesky(self, right: Array) -> tuple[Array, Array]:
        problem, (count, width), size = self.problem, right.shape, right.size

        def block(rows: tuple[Array, ...], shares: Array) -> Array:
            features, a, b = rows
            a, b = ((part[..., None] * features[:, None]).reshape(-1, size) for part in (a, b))
            return (shares[:, None] * a).T @ b

        rows, stiff = (problem.features, self.terms.a, self.terms.b), self._stiff
        sums = sum_in_blocks(block, rows, ~stiff * problem.shares, 2 * size)
        sums, same = sums.reshape(count, width, count, width), jnp.eye(count)[:, None, :, None]
        edges = (1 - same) * (sums + sums.swapaxes(0, 2))
        penalty = problem.centred(jnp.eye(count))[:, None, :, None] * problem.stiffness[:, None]
        matrix = (same * edges.sum(2, keepdims=True) - edges + penalty).reshape(size, size)
        # The class with the most curvature stays where it is, which makes the solution unique.
        diagonal = jnp.diag(matrix)
        moving = jnp.repeat(jnp.arange(count) != jnp.argmax(diagonal[width - 1 :: width]), width)
        # The damping only slows steps in directions that are flat to rounding.
        damping = jnp.where(
            moving & (diagonal > 0), 4 * size * eps(right) * diagonal, _NO_CURVATURE
        )
        factor = cholesky(moving[:, None] * matrix * moving + jnp.diag(damping))
        found = solve_factored(self._stiffened(factor, stiff, moving), moving * right.ravel())
        return problem.centred((moving * found).reshape(right.shape)), jnp.array(True)

    def _stiffened(self, factor: Array, stiff: Array, moving: Array | bool = True) -> Array:
        """``factor`` with the stiff rows added. Only the likelihood's terms can be that stiff."""
        problem, count = self.problem, len(self.problem.present)
        size = min(2 * problem.features.shape[1], len(stiff))

        def add(carry: tuple[Array, Array]) -> tuple[Array, Array]:
            factor, left = carry
            taken, rows = jax.lax.top_k(left, size)
            p = self.terms.a[rows]
            roots = jnp.sqrt(taken[:, None] * p)[..., None] * (jnp.eye(count) - p[:, None])
            roots = roots[..., None] * problem.features[rows][:, None, None]
            stack = jnp.vstack([moving * roots.reshape(-1, len(factor)), factor.T])
            return decompose(jnp.linalg.qr, stack, mode="r").T, left.at[rows].set(0)

        start = factor, stiff * problem.shares
        return jax.lax.while_loop(lambda carry: carry[1].any(), add, start)[0]

    def _by_conjugate_gradients(
        self, right: Array, tolerance: Array | float, most: int
    ) -> tuple[Array, Array]:
        problem, b = self.problem, self.terms.b
        a, top = problem.shares[:, None] * self.terms.a, jnp.argmax(self.terms.a, 1, keepdims=True)
        total_a, total_b = a.sum(1, keepdims=True), b.sum(1, keepdims=True)

        def product(table: Array) -> Array:
            """The Hessian times a table, through the change in each row's slopes."""
            moves = problem.features @ table.T
            moves -= jnp.take_along_axis(moves, top, 1)
            slopes = a * (total_b * moves - (b * moves).sum(1, keepdims=True))
            slopes += b * (total_a * moves - (a * moves).sum(1, keepdims=True))
            return problem.centred(slopes.T @ problem.features + table @ problem.stiffness)

        formed = right.size <= tuning.NEVER_FORMED
        stiff = formed & self._stiff
        # Whitening shared a second moment of 1 in each column between the rows and the penalty.
        penalties = jnp.diag(problem.stiffness)
        moments = jnp.maximum(1 - len(right) * penalties, 0)
        diagonal = nonzero(jnp.outer(jnp.where(stiff, 0.0, 1) @ self._degrees, moments) + penalties)
        factor = self._stiffened(jnp.diag(jnp.sqrt(diagonal.ravel())), stiff) if formed else None

        def preconditioned(table: Array) -> Array:
            def with_stiff_rows() -> Array:
                return solve_factored(factor, table.ravel()).reshape(table.shape)  # type: ignore[arg-type]

            scaled = table / diagonal
            return problem.centred(when(stiff.any(), with_stiff_rows, scaled) if formed else scaled)

        def step(search: _Search) -> _Search:
            image = product(search.direction)
            curvature = jnp.vdot(search.direction, image)
            length = jnp.where(curvature > 0, search.error / curvature, 0)
            residual = search.residual - length * image
            scaled = preconditioned(residual)
            error = jnp.vdot(residual, scaled)
            steps = jnp.where(curvature > 0, search.steps + 1, most)
            solution = search.solution + length * search.direction
            direction = scaled + error / search.error * search.direction
            return _Search(solution, residual, direction, error, steps)

        direction = preconditioned(right)
        first = jnp.vdot(right, direction)
        last = jax.lax.while_loop(
            lambda search: (search.error > tolerance**2 * first) & (search.steps < most),
            step,
            _Search(0 * right, right, direction, first, jnp.int32(0)),
        )
        return last.solution, jnp.abs(last.error) <= tolerance**2 * first
