"""The posterior through m inducing points, on the collapsed bound of Titsias (2009).

With L the factor of their covariance, their whitened values u are standard normal, and the function
at a point is about ``aᵀu``, where ``a = inv(L) k``. So u has a ``Whitened`` posterior. The bound is
that model's evidence, less half the variance that it leaves unexplained, over the noise.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.calls.pytree import saved_as
from gaussjax.core.checks.memory import refuse_oversized
from gaussjax.core.checks.rounding import eps
from gaussjax.core.numerics.floats import LOG_2PI, nonzero, safe_sqrt
from gaussjax.core.numerics.lapack import solve_lower
from gaussjax.core.numerics.linalg import (
    invert_lower,
    jittered_cholesky,
    solve_factored,
    times,
    whiten_queries,
)
from gaussjax.core.numerics.moments import gram
from gaussjax.core.numerics.whitened import Whitened
from gaussjax.core.transforms import tuning
from gaussjax.core.transforms.blocks import map_in_blocks, sum_in_blocks
from gaussjax.core.transforms.control import when
from gaussjax.core.transforms.derivatives import detached, moving_as
from gaussjax.core.transforms.float64 import FLOAT64
from gaussjax.gp.solvers.base import Solution, Solver, Training
from gaussjax.gp.solvers.evidence import rounding_level
from gaussjax.kernels import Kernel

_UNSEEN_NATS = 1e-7


@saved_as("gp.Sums")
class Sums(NamedTuple):
    """Weighted sums over rows, of which a is the whitened kernel with the inducing points."""

    gram: Array  # of a aᵀ
    cross: Array  # of a times the residual
    energy: Array  # of the squared residual
    unexplained: Array  # of k(x, x) - aᵀa
    rows: Array
    log_weights: Array


@saved_as("gp.InducingFactors")
class InducingFactors(NamedTuple):
    factor: Array  # of the inducing points' covariance
    inner: Array  # of the posterior precision of their whitened values
    sums: Sums


@dataclasses.dataclass(frozen=True)
class Sparse(Solver):
    """Its coefficients are the weights of kernels at the ``inducing`` points."""

    inducing: Array

    @property
    def points(self) -> Array:
        return self.inducing.reshape(len(self.inducing), -1)

    def condition(self, data: Training, y: Array) -> Solution:
        prior = data.kernel.evaluate_matrix(self.points, self.points)
        factor = jittered_cholesky(prior, jnp.diag(prior), try_without=False)
        return self._from_sums(data, y, factor, self._sums(data, y, factor))

    def predict(
        self, data: Training, state: InducingFactors, coefficients: Array, kernel: Kernel, x: Array
    ) -> tuple[Array, Array]:
        mean, unexplained, uncertain = self._moments(state, coefficients, kernel, x)
        return mean, jnp.maximum(unexplained, 0) + uncertain

    def covariance(self, data: Training, state: InducingFactors, x: Array) -> Array:
        features, root = _roots(state, data.kernel.evaluate_matrix(x, self.points))
        return data.kernel.evaluate_matrix(x, x) - (features @ features.T - root @ root.T)

    def leave_one_out(
        self, data: Training, state: InducingFactors, coefficients: Array, y: Array
    ) -> tuple[Array, Array, Array]:
        moments = functools.partial(self._moments, state, coefficients, data.kernel)
        mean, unexplained, uncertain = map_in_blocks(moments, data.x, len(self.inducing))
        leverage = uncertain * data.weights / data.noise
        inflation = 1 / nonzero(1 - leverage)
        precisions = (1 - leverage) * data.weights / data.noise
        return (y - mean) * inflation, unexplained + uncertain * inflation, precisions

    def solve(self, data: Training, state: InducingFactors, columns: Array) -> tuple[Array, Array]:
        """The Gram matrix is a sum of squares, of the residuals and of the whitened fits."""

        def crossed(rows: tuple[Array, Array], weights: Array) -> Array:
            kernels = data.kernel.evaluate_matrix(rows[0], self.points)
            return kernels.T @ (weights[:, None] * rows[1])

        def squares(rows: tuple[Array, Array], weights: Array) -> Array:
            residuals = rows[1] - data.kernel.evaluate_matrix(rows[0], self.points) @ alphas
            return residuals.T @ (weights[:, None] * residuals)

        rows = (data.x, columns), data.weights, len(self.inducing)
        cross = solve_lower(state.factor, sum_in_blocks(crossed, *rows))
        fits = solve_factored(state.inner, cross / data.noise)
        alphas = solve_lower(state.factor, fits, transpose=True)
        return alphas, sum_in_blocks(squares, *rows) / data.noise + fits.T @ fits

    def padded(self, before: Solution, data: Training, y: Array) -> Solution:
        return before

    def extended(
        self, before: Solution, data: Training, y: Array, new: Training, new_y: Array
    ) -> Solution:
        factor, _, sums = before.state
        sums = jax.tree.map(jnp.add, sums, self._sums(new, new_y, factor))
        return self._from_sums(data, y, factor, sums)

    def path_correction(
        self,
        data: Training,
        state: InducingFactors,
        key: Array,
        prior_draw: Callable[[Array], Array],
    ) -> Array:
        """From the prior draw's whitened inducing values to a draw of the posterior's."""
        white = jax.random.normal(key, (len(self.inducing),), self.points.dtype)
        wanted = solve_lower(state.inner, white, transpose=True)
        drawn = solve_lower(state.factor, prior_draw(self.points))
        return solve_lower(state.factor, wanted - drawn, transpose=True)

    def matrix_side(self, rows: int | Array) -> int:
        return len(self.inducing)

    def padded_length(self, rows: int) -> int:
        return tuning.padded_length(rows, 16 * len(self.inducing))

    def check_memory(self, rows: int) -> None:
        refuse_oversized("A sparse GP", len(self.inducing), FLOAT64, 12, "inducing points")

    def _moments(
        self, state: InducingFactors, alpha: Array, kernel: Kernel, x: Array
    ) -> tuple[Array, Array, Array]:
        """The mean, the variance that u does not explain, and that which comes of not knowing u."""
        features, root = _roots(state, cross := kernel.evaluate_matrix(x, self.points))
        unexplained = kernel.evaluate_diagonal(x) - (features**2).sum(1)
        return times(cross, alpha), unexplained, (root**2).sum(1)

    def _sums(self, data: Training, y: Array, factor: Array) -> Sums:
        # Whitening before the sum keeps the digits that the inducing points' condition would take.
        whitener, (kernel, _, x, weights) = invert_lower(factor).T, data

        def block(rows: tuple[Array, Array], weights: Array) -> tuple[Array, Array, Array, Array]:
            (x, y), root = rows, safe_sqrt(weights)
            features = (root[:, None] * kernel.evaluate_matrix(x, self.points)) @ whitener
            residual, prior = root * y, weights * kernel.evaluate_diagonal(x)
            products = gram(features)
            cross = times(residual, features)
            # By row, so that no large sums cancel. The trace has the cheaper derivative.
            unexplained = (prior - (features**2).sum(1)).sum()
            unexplained = moving_as(unexplained, prior.sum() - jnp.trace(products))
            return products, cross, residual @ residual, unexplained

        counts = (weights > 0).sum().astype(x.dtype), jnp.log(nonzero(weights)).sum()
        width = len(factor) * tuning.scratch_copies()
        return Sums(*sum_in_blocks(block, (x, y), weights, width), *counts)

    def _from_sums(self, data: Training, y: Array, factor: Array, sums: Sums) -> Solution:
        noise = data.noise
        whitened = Whitened.from_sums(sums.gram / noise, sums.cross / noise, sums.energy / noise)
        mean = whitened.mean
        alpha = solve_lower(factor, mean, transpose=True)

        # If that difference of sums cancels, the misfit is found again as a sum of squares.
        cancels = eps(y) * sums.energy / noise > _UNSEEN_NATS
        squares = detached(lambda: self._rss(data, y, alpha) / noise + mean @ mean)
        misfit = when(cancels, squares, jax.lax.stop_gradient(whitened.misfit))
        whitened = whitened._replace(misfit=moving_as(misfit, whitened.misfit))

        volume = sums.rows * (LOG_2PI + jnp.log(noise)) - sums.log_weights
        bound = whitened.log_evidence(volume) - sums.unexplained / noise / 2
        level = rounding_level(jnp.full_like(sums.rows, len(factor)))
        resolved = noise * sums.rows >= level * (jnp.trace(sums.gram) + sums.unexplained)
        bound *= jnp.where(resolved, 1, jnp.nan)
        return Solution(bound, alpha, InducingFactors(factor, whitened.factor, sums))

    def _rss(self, data: Training, y: Array, alpha: Array) -> Array:
        """The weighted squares of the residuals from the posterior mean."""

        def block(rows: tuple[Array, Array], weights: Array) -> Array:
            fitted = times(data.kernel.evaluate_matrix(rows[0], self.points), alpha)
            return weights @ (rows[1] - fitted) ** 2

        return sum_in_blocks(block, (data.x, y), data.weights, len(alpha))


def _roots(state: InducingFactors, cross: Array) -> tuple[Array, Array]:
    """The rows a, and a root of the posterior covariance of ``aᵀu``."""
    features = whiten_queries(state.factor, cross)
    return features, whiten_queries(state.inner, features)
