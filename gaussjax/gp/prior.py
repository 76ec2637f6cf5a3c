"""A Gaussian process before it meets data."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.calls.model import Model
from gaussjax.core.calls.public import public
from gaussjax.core.checks.arguments import Rows
from gaussjax.core.checks.faults import require
from gaussjax.core.checks.memory import refuse_oversized
from gaussjax.core.checks.rounding import given_eps
from gaussjax.core.checks.shapes import BATCH_HINT, expect_shape
from gaussjax.core.numerics.linalg import jittered_cholesky
from gaussjax.core.transforms import tuning
from gaussjax.core.transforms.blocks import map_in_blocks
from gaussjax.core.transforms.constants import isolated
from gaussjax.distributions.covariance.dense import Dense
from gaussjax.distributions.faults import DistributionFault
from gaussjax.distributions.gaussian import Gaussian
from gaussjax.gp.faults import GPFault
from gaussjax.gp.solvers.base import Solver, Training
from gaussjax.gp.trend import Trend
from gaussjax.kernels import Kernel
from gaussjax.kernels.faults import KernelFault


class Prior(Model, ABC):
    """A prior over functions, observed with noise."""

    if TYPE_CHECKING:  # Subclasses declare these, each in its own order.

        @property
        def kernel(self) -> Kernel: ...
        @property
        def noise(self) -> Array: ...
        @property
        def mean(self) -> Any: ...

    def __post_init__(self) -> None:
        if not isinstance(self.kernel, Kernel):
            raise ValueError(f"`kernel` must be a kernel such as RBF(), but is {self.kernel!r}.")
        super().__post_init__()

    @property
    @abstractmethod
    def solver(self) -> Solver:
        """How it meets data. A subclass may give a ``Solver`` of its own."""

    @public
    def joint(self, x: Rows, noisy: bool = False) -> Gaussian:
        """The prior over the function at ``x``, or over observations there if ``noisy``.

        It is ``N(mean(x), K)``, with ``noise`` added to the diagonal for observations.

        Examples:
            >>> print(gj.GP(gj.kernels.RBF(), noise=1.0).joint([0.0], noisy=True).cov.round(3))
            [[2.]]
        """
        if isinstance(self.mean, Trend):
            raise ValueError(
                "A Trend's flat prior has no Gaussian. Condition on data first, or use "
                "gp.replace(mean=None) for the prior about the trend."
            )
        self._check(x)
        return self._joint(x, self._mean_at(x), self.kernel.evaluate_matrix(x, x), noisy)

    def _needs_float64(self) -> bool:
        return True  # A kernel matrix is as ill conditioned as its noise is small.

    def _training(self, x: Array, weights: Array) -> Training:
        return Training(self.kernel, self.noise, x, weights)

    def _residual(self, x: Array, y: Array) -> Array:
        """``y`` less the known part of the mean. A module's layers need scratch for each row."""
        if callable(self.mean):
            return y - map_in_blocks(self._mean_at, x, tuning.MEAN_SCRATCH)
        return y - self._mean_at(x)

    def _check(self, x: Array) -> None:
        """Check that the model suits ``x``."""
        self.kernel.check_inputs(x)
        defined = jnp.isfinite(self._mean_at(x) + self.kernel.evaluate_diagonal(x))
        require(defined, KernelFault.FUNCTION_NOT_FINITE)
        if given_eps("self.mean") > given_eps("y"):  # A transformation has narrowed the mean alone.
            variance = self.kernel.evaluate_diagonal(x) + self.noise
            require(
                (100 * given_eps("self.mean") * self.mean) ** 2 <= variance,
                DistributionFault.COARSE_MEAN,
            )

    def _mean_at(self, x: Array) -> Array:
        """The known part of the mean, which a ``Trend`` is not."""
        mean = None if isinstance(self.mean, Trend) else self.mean
        if callable(mean):
            values = isolated(jax.vmap(lambda point: jnp.asarray(mean(point), x.dtype)), x)
            expect_shape(
                "mean(x)", values, ("n",), ("n", 1), because="It maps a point to a number."
            )
            return values.reshape(len(x))
        constant = jnp.asarray(0 if mean is None else mean, x.dtype)
        expect_shape("mean", constant, (), because=BATCH_HINT)
        return jnp.full(len(x), constant)

    def _joint(self, x: Array, mean: Array, cov: Array, noisy: bool) -> Gaussian:
        refuse_oversized("A joint Gaussian", len(x), x.dtype, matrices=4)
        cov += noisy * self.noise * jnp.eye(len(x), dtype=x.dtype)
        factor = jittered_cholesky(cov, self.kernel.evaluate_diagonal(x), try_without=noisy)
        require(jnp.isfinite(jnp.diag(factor)), GPFault.KERNEL_INDEFINITE)
        return Gaussian._of(mean, Dense(factor))
