"""The exact Gaussian process: its prior, its evidence and its posterior."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.arguments import Rows, Targets, Weights
from gaussjax.core.faults import Fault, require
from gaussjax.core.linalg import jittered_cholesky, solve_lower, whiten_rows
from gaussjax.core.memory import map_in_blocks, refuse_oversized
from gaussjax.core.model import Function, Model, positive
from gaussjax.core.public import public, public_property
from gaussjax.core.result import Fitted
from gaussjax.core.shapes import BATCH_HINT, expect_columns, expect_shape
from gaussjax.core.tiles import Grid
from gaussjax.distributions.gaussian import Gaussian
from gaussjax.distributions.prediction import Prediction
from gaussjax.gp import evidence
from gaussjax.kernels import Kernel


def refuse_oversized_gp(x: Array) -> None:
    """Raise if the device cannot hold the matrices of a factorisation or a gradient."""
    refuse_oversized("An exact GP", len(x), x.dtype, matrices=4)


class GP(Model):
    """A Gaussian process prior, observed with noise.

    Attributes:
        kernel: The covariance function.
        noise: The variance of the noise. A row of weight w has ``noise / w``.
        mean: ``None`` for zero, a constant, or a function or module that maps one point to a
            number. A constant and a module's arrays are parameters.

    >>> gp = gj.GP(gj.kernels.RBF(lengthscale=2.0), noise=0.1)
    >>> posterior = gp.condition([0.0, 1.0, 3.0], [0.2, 0.9, -0.4])
    >>> print(f"{posterior.predict([2.0]).mean[0]:.3f}")
    0.294
    """

    kernel: Kernel
    noise: Any = positive(allow_zero=True)
    mean: Any = Function()

    def __post_init__(self) -> None:
        if not isinstance(self.kernel, Kernel):
            raise ValueError(f"`kernel` must be a kernel such as RBF(), but is {self.kernel!r}.")
        super().__post_init__()

    @public
    def log_evidence(self, x: Rows, y: Targets, *, weights: Weights = None) -> Array:
        """The log marginal likelihood, ``log N(y | mean, K + noise / weights)``."""
        self._check(x)
        value = self._log_evidence(Grid.covering(len(x)), x, y, weights)
        require(~jnp.isnan(value), Fault.GRAM_SINGULAR)
        return value

    @public
    def condition(self, x: Rows, y: Targets, *, weights: Weights = None) -> "Posterior":
        """The posterior, given ``y`` at ``x``."""
        self._check(x)
        return self._condition(Grid.covering(len(x)), x, y, weights)

    @public
    def joint(self, x: Rows, noisy: bool = False) -> Gaussian:
        """The prior over the function at ``x``, or over observations there if ``noisy``."""
        self._check(x)
        return self._joint(x, self._mean_at(x), 0, noisy)

    def _check(self, x: Array) -> None:
        """Check that the model suits ``x``, and that an n by n matrix fits on the device."""
        refuse_oversized_gp(x)
        self.kernel._check(x)
        defined = jnp.isfinite(self._mean_at(x) + self.kernel._diagonal(x))
        require(defined, Fault.FUNCTION_NOT_FINITE)

    def _mean_at(self, x: Array) -> Array:
        mean = self.mean
        if callable(mean):
            values = jax.vmap(lambda point: jnp.asarray(mean(point), x.dtype))(x)
            expect_shape(
                "mean(x)", values, ("n",), ("n", 1), because="It maps a point to a number."
            )
            return values.reshape(len(x))
        constant = jnp.asarray(0 if mean is None else mean, x.dtype)
        expect_shape("mean", constant, (), because=BATCH_HINT)
        return jnp.full(len(x), constant)

    def _system(self, grid: Grid, x: Array, y: Array, weights: Array) -> evidence.System:
        """The tiles of ``K + noise / weights``, and the residual.

        Padding and rows of weight 0 become rows of the identity, with a residual of 0.
        """
        kept = weights > 0
        residual = grid.split(jnp.where(kept, y - self._mean_at(x), 0), 0).ravel()
        noise = grid.split(jnp.where(kept, self.noise / jnp.where(kept, weights, 1), 1), 1)
        points, kept = grid.split(x, x[0] if len(x) else 1).mT, grid.split(kept, False)
        on_diagonal = jnp.eye(grid.size, dtype=bool)

        def tile(i: Array, j: Array) -> Array:
            gram = self.kernel._matrix(points[i], points[j]).astype(x.dtype)
            gram = jnp.where(kept[i][:, None] & kept[j], gram, 0)
            return gram + jnp.where(on_diagonal & (i == j), noise[i], 0)

        return evidence.System(grid.build(tile), residual, kept.sum().astype(x.dtype))

    def _log_evidence(self, grid: Grid, x: Array, y: Array, weights: Array) -> Array:
        return evidence.log_density(grid, self._system(grid, x, y, weights))

    def _condition(self, grid: Grid, x: Array, y: Array, weights: Array) -> "Posterior":
        factor, whitened, value = evidence.factorise(grid, self._system(grid, x, y, weights))
        require(~jnp.isnan(value), Fault.GRAM_SINGULAR)
        n = len(x)
        dense = factor[:n, :n]
        alpha = solve_lower(dense, whitened[:n], transpose=True)
        return Posterior(value, self, x.T, weights, dense, alpha)

    def _joint(self, x: Array, mean: Array, explained: Any, noisy: bool) -> Gaussian:
        prior = self.kernel._matrix(x.T, x.T)
        cov = prior - explained + noisy * self.noise * jnp.eye(len(x), dtype=x.dtype)
        factor = jittered_cholesky(cov, jnp.diag(prior), try_without=noisy)
        require(jnp.isfinite(jnp.diag(factor)), Fault.KERNEL_INDEFINITE)
        return Gaussian._from_factor(mean, factor)


class Posterior(Fitted):
    """A Gaussian process conditioned on data.

    Attributes:
        log_evidence: The log marginal likelihood of those data.
    """

    log_evidence: Array
    _gp: GP
    _points: Array  # one a column
    _weights: Array
    _factor: Array  # of C, the kernel matrix plus noise
    _alpha: Array  # inv(C) (y - mean)

    @public_property
    def gp(self) -> GP:
        """The prior."""
        return self._gp

    @public
    def predict(self, x: Rows) -> Prediction:
        """The mean and variance at each row of ``x``, in memory linear in their number."""
        expect_columns(x, len(self._points))

        def moments(x: Array) -> tuple[Array, Array]:
            mean, whitened = self._project(x)
            return mean, self._gp.kernel._diagonal(x) - (whitened**2).sum(1)

        mean, var = map_in_blocks(moments, x, width=len(self._alpha))
        require(jnp.isfinite(mean), Fault.FUNCTION_NOT_FINITE)
        var = jnp.maximum(var, 0)
        return Prediction(mean, var, var + self._gp.noise)

    @public
    def joint(self, x: Rows, noisy: bool = False) -> Gaussian:
        """The posterior over the function at ``x``, or over new observations if ``noisy``."""
        expect_columns(x, len(self._points))
        self._gp._check(x)
        mean, whitened = self._project(x)
        return self._gp._joint(x, mean, whitened @ whitened.T, noisy)

    def _project(self, x: Array) -> tuple[Array, Array]:
        """The mean at ``x``, and the whitened covariances of ``x`` with the training rows."""
        cross = jnp.where(self._weights > 0, self._gp.kernel._matrix(x.T, self._points), 0)
        return self._gp._mean_at(x) + cross @ self._alpha, whiten_rows(self._factor, cross)
