"""The exact Gaussian process."""

from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.control import choose
from gaussjax.core.floats import LOG_2PI, nonzero, safe_sqrt
from gaussjax.core.lapack import solve_lower
from gaussjax.core.linalg import invert_lower, solve_factored, whiten_queries
from gaussjax.core.memory import refuse_oversized
from gaussjax.core.model import Function, positive
from gaussjax.gp import evidence
from gaussjax.gp.posterior import Posterior
from gaussjax.gp.process import Process
from gaussjax.gp.tiles import Grid
from gaussjax.gp.trend import Design, Trend
from gaussjax.kernels import Kernel


class GP(Process):
    """A Gaussian process prior, observed with noise.

    Attributes:
        kernel: The covariance function.
        noise: The variance of the noise. A row of weight w has ``noise / w``.
        mean: ``None`` for zero, a ``Trend``, a constant, or a function or module that maps one
            point to a number. A constant and a module's arrays are parameters.

    Examples:
        >>> gp = gj.GP(gj.kernels.RBF(lengthscale=2.0), noise=0.1)
        >>> posterior = gp.condition([0.0, 1.0, 3.0], [0.2, 0.9, -0.4])
        >>> print(f"{posterior.predict([2.0]).mean[0]:.3f}")
        0.294
    """

    kernel: Kernel
    noise: Any = positive(allow_zero=True, scalar=True)
    mean: Any = Function()

    def _refuse_oversized(self, x: Any) -> None:
        remedy = "For more, use gj.SparseGP, as gj.fit_gp(x, y, num_inducing=256) does."
        refuse_oversized("An exact GP", len(x), x.dtype, matrices=4, remedy=remedy)

    def _system(
        self, x: Array, y: Array, weights: Array, tiled: bool
    ) -> tuple[Grid, evidence.System]:
        """The tiles of ``K + noise / weights``, and the residual.

        Padding and rows of weight 0 become rows of the identity, with a residual of 0.
        """
        grid, kept = Grid.covering(len(x)) if tiled else Grid(1, max(len(x), 1)), weights > 0
        residual = grid.split(jnp.where(kept, y - self._mean_at(x), 0), 0).ravel()
        noise = grid.split(jnp.where(kept, self.noise / nonzero(weights), 1), 1)
        points, kept = grid.split(x, x[0] if len(x) else 1).mT, grid.split(kept, False)
        on_diagonal = jnp.eye(grid.size, dtype=bool)

        def tile(i: Array, j: Array) -> Array:
            gram = self.kernel._matrix(points[i], points[j]).astype(x.dtype)
            gram = jnp.where(kept[i][:, None] & kept[j], gram, 0)
            return gram + jnp.where(on_diagonal & (i == j), noise[i], 0)

        return grid, evidence.System(grid.build(tile), residual, kept.sum().astype(x.dtype))

    def _log_evidence(self, x: Array, y: Array, weights: Array, tiled: bool) -> Array:
        if not isinstance(self.mean, Trend):
            return evidence.log_density(*self._system(x, y, weights, tiled))
        design = Design.of(self.mean, x, y, weights)
        grid, system = self._system(x, jnp.zeros_like(y), weights, tiled)
        columns = jax.lax.collapse(grid.split(design.columns(x, y, weights), 0), 0, 2)
        log_normaliser, gram = evidence.normaliser_and_gram(grid, system, columns)
        return log_normaliser + design.regress(gram).score

    def _condition(self, x: Array, y: Array, weights: Array, tiled: bool) -> "ExactPosterior":
        n, order = len(x), jnp.argsort(weights == 0).astype(jnp.int32)
        system = self._system(x[order], y[order], weights[order], tiled)
        factor, whitened, value = evidence.factorise(*system)
        alpha = solve_lower(factor[:n, :n], whitened[:n], transpose=True)
        return ExactPosterior(value, self, x, y, weights, alpha, order, factor[:n, :n])


class ExactPosterior(Posterior):
    """It takes the rows in ``_order``, with those of weight 0 last, so that a new row appends."""

    _order: Array
    _factor: Array  # of C, the kernel matrix plus noise

    def _cross(self, kernel: Kernel, x: Array) -> Array:
        cross = kernel._matrix(x.T, self._x[self._order].T)
        return jnp.where(self._weights[self._order] > 0, cross, 0)

    def _roots(self, cross: Array) -> tuple[Array, Array]:
        return whiten_queries(self._factor, cross), cross[:, :0]

    def _solve(self, columns: Array) -> tuple[Array, Array]:
        whitened = solve_lower(self._factor, columns[self._order])
        return solve_lower(self._factor, whitened, transpose=True), whitened.T @ whitened

    def _grown(self, extra: int) -> Self:
        n = len(self._order)
        factor = jnp.eye(n + extra, dtype=self._factor.dtype).at[:n, :n].set(self._factor)
        order = jnp.append(self._order, n + jnp.arange(extra, dtype=jnp.int32))
        grown = Posterior._grown(self, extra)
        if trend := self._trend:
            alphas = jnp.pad(trend.alphas, ((0, extra), (0, 0)))
            grown = grown._with(_trend=trend._with(alphas=alphas))
        return grown._with(_alpha=jnp.pad(self._alpha, (0, extra)), _order=order, _factor=factor)

    def _residuals(self) -> Array:
        alpha = jnp.zeros_like(self._alpha).at[self._order].set(self._alpha)
        return alpha * self._gp.noise / nonzero(self._weights)

    def _loo(self) -> tuple[Array, Array]:
        back = jnp.argsort(self._order)
        precision = (invert_lower(self._factor) ** 2).sum(0)
        if trend := self._trend:
            precision -= (solve_lower(trend.factor, trend.alphas.T) ** 2).sum(0)
        observed = 1 / nonzero(precision[back])
        latent = observed - self._gp.noise / nonzero(self._weights)
        return self._y - self._alpha[back] * observed, latent

    def _extended(self, x: Array, y: Array, weights: Array, stored: dict[str, Array]) -> Self:
        gp, after = self._gp, self._with(**stored)
        places = jnp.arange(len(self._order))

        def append(state: tuple[Array, Array, Array, Array], row: Any) -> Any:
            (factor, alpha, value, count), (point, target, weight) = state, row
            cross = jnp.where(places < count, after._cross(gp.kernel, point[None])[0], 0)
            whitened, noise = solve_lower(factor, cross), gp.noise / nonzero(weight)
            prior = gp.kernel._diagonal(point[None])[0]
            var = noise + jnp.maximum(prior - whitened @ whitened, 0)
            # Laxer than in a factorisation, so that a noise fitted at its floor lasts as rows come.
            resolved = var > evidence.rounding_level(count.astype(x.dtype)) * (prior + noise) / 2
            var = jnp.where(weight > 0, var * jnp.where(resolved, 1, jnp.nan), 1)
            surprise, new = target - gp._mean_at(point[None])[0] - cross @ alpha, places == count
            last = jnp.where(weight > 0, jnp.where(new, jnp.sqrt(var), whitened), factor[count])
            gain = new - solve_lower(factor, whitened, transpose=True)
            alpha_after = alpha + surprise / var * gain
            rest = alpha_after, value - (surprise**2 / var + jnp.log(var) + LOG_2PI) / 2, count + 1
            return (factor.at[count].set(last), *choose(weight > 0, rest, state[1:])), None

        start = self._factor, self._alpha, self.log_evidence, (self._weights > 0).sum()
        (factor, alpha, value, _), _ = jax.lax.scan(append, start, (x, y, weights))
        return after._with(_factor=factor, _alpha=alpha, log_evidence=value)

    def _drawn_alpha(self, key: Array, prior_draw: Callable[[Array], Array]) -> Array:
        x, weights = self._x[self._order], self._weights[self._order]
        white = jax.random.normal(key, (len(x),), x.dtype)
        observed = prior_draw(x) + safe_sqrt(self._gp.noise / nonzero(weights)) * white
        return self._alpha - solve_factored(self._factor, jnp.where(weights > 0, observed, 0))
