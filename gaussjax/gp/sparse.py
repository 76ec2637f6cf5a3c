"""The sparse Gaussian process, on the collapsed bound of Titsias (2009)."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.arrays import as_array
from gaussjax.core.blocks import block_size, map_in_blocks, sum_in_blocks
from gaussjax.core.control import when
from gaussjax.core.derivatives import detached, moving_as
from gaussjax.core.floats import LOG_2PI, eps, nonzero, safe_sqrt
from gaussjax.core.lapack import cholesky, solve_lower
from gaussjax.core.linalg import (
    invert_lower,
    jittered_cholesky,
    solve_factored,
    times,
    whiten_queries,
)
from gaussjax.core.memory import refuse_oversized
from gaussjax.core.model import Function, positive
from gaussjax.core.moments import gram
from gaussjax.core.shapes import expect_shape
from gaussjax.distributions.factors import half_log_det
from gaussjax.gp.evidence import rounding_level
from gaussjax.gp.posterior import Posterior
from gaussjax.gp.process import Process
from gaussjax.kernels import Kernel

_UNSEEN_NATS = 1e-7


class Sums(NamedTuple):
    """Weighted sums over rows, of which a is the whitened kernel with the inducing points."""

    gram: Array  # of a aᵀ
    cross: Array  # of a times the residual
    energy: Array  # of the squared residual
    unexplained: Array  # of k(x, x) - aᵀa
    rows: Array
    log_weights: Array


class SparseGP(Process):
    """A Gaussian process that meets its data through its values at m inducing points.

    Time is O(n m²), and memory does not grow with n. It has the interface of ``GP``.

    Attributes:
        kernel: The covariance function.
        noise: The variance of the noise, above 0. A row of weight w has ``noise / w``.
        inducing: ``(m, d)``, or ``(m,)`` for one feature. They are parameters.
        mean: As in ``GP``.
    """

    kernel: Kernel
    noise: Any = positive(scalar=True)
    inducing: Any  # type: ignore[misc]
    mean: Any = Function()

    def __post_init__(self) -> None:
        vars(self)["inducing"] = as_array("inducing", self.inducing)
        super().__post_init__()

    @property
    def _points(self) -> Array:
        return self.inducing.reshape(len(self.inducing), -1)

    def _refuse_oversized(self, x: Any) -> None:
        refuse_oversized("A sparse GP", len(self.inducing), x.dtype, 12, "inducing points")

    def _check(self, x: Array) -> None:
        d = x.shape[1]
        shapes = [("m", d)] + [("m",)] * (d == 1)
        expect_shape("inducing", self.inducing, *shapes, because=f"`x` has {d} columns.")
        super()._check(x)

    def _condition(self, x: Array, y: Array, weights: Array, tiled: bool) -> "SparsePosterior":
        prior = self.kernel._matrix(self._points.T, self._points.T)
        factor = jittered_cholesky(prior, jnp.diag(prior), try_without=False)
        rows = {"_x": x, "_y": y, "_weights": weights}
        return self._from_sums(factor, self._sums(factor, x, y, weights), rows)

    def _sums(self, factor: Array, x: Array, y: Array, weights: Array) -> Sums:
        # Whitening before the sum keeps the digits that the inducing points' condition would take.
        whitener, points = invert_lower(factor).T, self._points.T

        def block(rows: tuple[Array, Array], weights: Array) -> tuple[Array, Array, Array, Array]:
            (x, y), root = rows, safe_sqrt(weights)
            features = (root[:, None] * self.kernel._matrix(x.T, points)) @ whitener
            residual, prior = root * (y - self._mean_at(x)), weights * self.kernel._diagonal(x)
            products = gram(features)
            cross = times(residual, features)
            # By row, so that no large sums cancel. The trace has the cheaper derivative.
            unexplained = (prior - (features**2).sum(1)).sum()
            unexplained = moving_as(unexplained, prior.sum() - jnp.trace(products))
            return products, cross, residual @ residual, unexplained

        counts = (weights > 0).sum().astype(x.dtype), jnp.log(nonzero(weights)).sum()
        # A derivative keeps several blocks of scratch, and a GPU's are large.
        width = len(factor) * max(block_size(1) // 2**23, 1)
        return Sums(*sum_in_blocks(block, (x, y), weights, width), *counts)

    def _from_sums(self, factor: Array, sums: Sums, rows: dict[str, Any]) -> "SparsePosterior":
        """With A the whitened kernels, the whitened inducing values have precision I + AᵀA / σ²."""
        inner = cholesky(jnp.eye(len(factor), dtype=factor.dtype) + sums.gram / self.noise)
        whitened = solve_lower(inner, sums.cross / self.noise)
        mean = solve_lower(inner, whitened, transpose=True)
        alpha = solve_lower(factor, mean, transpose=True)

        # rᵀ inv(Q + σ² I) r, as a difference of sums or, if that cancels, as a sum of squares.
        misfit = sums.energy / self.noise - whitened @ whitened
        cancels = eps(misfit) * sums.energy / self.noise > _UNSEEN_NATS
        squares = detached(lambda: self._rss(alpha, *rows.values()) / self.noise + mean @ mean)
        misfit = moving_as(when(cancels, squares, jax.lax.stop_gradient(misfit)), misfit)

        trace = sums.unexplained / self.noise
        volume = sums.rows * (LOG_2PI + jnp.log(self.noise)) - sums.log_weights
        value = -(misfit + trace + volume) / 2 - half_log_det(inner)
        level = rounding_level(jnp.full_like(sums.rows, len(factor)))
        resolved = self.noise * sums.rows >= level * (jnp.trace(sums.gram) + sums.unexplained)
        value *= jnp.where(resolved, 1, jnp.nan)
        return SparsePosterior(
            value, self, **rows, _alpha=alpha, _factor=factor, _inner=inner, _sums=sums
        )

    def _rss(self, alpha: Array, x: Array, y: Array, weights: Array) -> Array:
        """The weighted squares of the residuals from the posterior mean."""

        def block(rows: tuple[Array, Array], weights: Array) -> Array:
            fitted = times(self.kernel._matrix(rows[0].T, self._points.T), alpha)
            return weights @ (rows[1] - self._mean_at(rows[0]) - fitted) ** 2

        return sum_in_blocks(block, (x, y), weights, len(alpha))


class SparsePosterior(Posterior):
    """Its kernels sit at the inducing points."""

    _gp: SparseGP
    _factor: Array  # of the inducing points' covariance
    _inner: Array  # of the posterior precision of their whitened values
    _sums: Sums

    def _cross(self, kernel: Kernel, x: Array) -> Array:
        return kernel._matrix(x.T, self._gp._points.T)

    def _solve(self, columns: Array) -> tuple[Array, Array]:
        """The Gram matrix is a sum of squares, of the residuals and of the whitened fits."""
        gp, rows, width = self._gp, (self._x, columns), len(self._alpha)

        def crossed(rows: tuple[Array, Array], weights: Array) -> Array:
            return self._cross(gp.kernel, rows[0]).T @ (weights[:, None] * rows[1])

        cross = solve_lower(self._factor, sum_in_blocks(crossed, rows, self._weights, width))
        fits = solve_factored(self._inner, cross / gp.noise)
        alphas = solve_lower(self._factor, fits, transpose=True)

        def squares(rows: tuple[Array, Array], weights: Array) -> Array:
            residuals = rows[1] - self._cross(gp.kernel, rows[0]) @ alphas
            return residuals.T @ (weights[:, None] * residuals)

        misfit = sum_in_blocks(squares, rows, self._weights, width)
        return alphas, misfit / gp.noise + fits.T @ fits

    def _roots(self, cross: Array) -> tuple[Array, Array]:
        return (features := whiten_queries(self._factor, cross)), whiten_queries(
            self._inner, features
        )

    def _loo(self) -> tuple[Array, Array]:
        def moments(x: Array) -> tuple[Array, Array, Array]:
            mean, explained, doubted = self._project(x)
            return mean, self._gp.kernel._diagonal(x) - (explained**2).sum(1), (doubted**2).sum(1)

        mean, left, doubt = map_in_blocks(moments, self._x, len(self._alpha))
        room = nonzero(1 - doubt * self._weights / self._gp.noise)
        return self._y - (self._y - mean) / room, left + doubt / room

    def _extended(self, x: Array, y: Array, weights: Array, stored: dict[str, Array]) -> Self:
        sums = jax.tree.map(jnp.add, self._sums, self._gp._sums(self._factor, x, y, weights))
        after = vars(self._gp._from_sums(self._factor, sums, stored))
        return self._with(**after | {"columns": self.columns, "_missed": self._missed})

    def _drawn_alpha(self, key: Array, prior_draw: Callable[[Array], Array]) -> Array:
        white = jax.random.normal(key, self._alpha.shape, self._alpha.dtype)
        wanted = solve_lower(self._inner, white, transpose=True)
        drawn = solve_lower(self._factor, prior_draw(self._gp._points))
        return self._alpha + solve_lower(self._factor, wanted - drawn, transpose=True)
