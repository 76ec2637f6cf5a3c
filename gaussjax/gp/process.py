"""What the exact and the sparse Gaussian process have in common."""

from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.arguments import Rows, Targets, Weights
from gaussjax.core.constants import isolated
from gaussjax.core.faults import Fault, require
from gaussjax.core.linalg import jittered_cholesky
from gaussjax.core.memory import refuse_oversized
from gaussjax.core.model import Model
from gaussjax.core.public import public
from gaussjax.core.rounding import given_eps
from gaussjax.core.shapes import BATCH_HINT, expect_shape
from gaussjax.distributions.gaussian import Gaussian
from gaussjax.gp.trend import Trend
from gaussjax.kernels import Kernel

if TYPE_CHECKING:
    from gaussjax.gp.posterior import Posterior


class Process(Model):
    """A prior over functions, observed with noise. Subclasses say how it meets data."""

    _called = "GP or a SparseGP"

    if TYPE_CHECKING:  # Subclasses declare these, each in its own order.

        @property
        def kernel(self) -> Kernel: ...
        @property
        def noise(self) -> Any: ...
        @property
        def mean(self) -> Any: ...

    def __post_init__(self) -> None:
        if not isinstance(self.kernel, Kernel):
            raise ValueError(f"`kernel` must be a kernel such as RBF(), but is {self.kernel!r}.")
        super().__post_init__()

    @public
    def log_evidence(self, x: Rows, y: Targets, *, weights: Weights = None) -> Array:
        """``log N(y | mean, K + noise / weights)``, or for a sparse GP its lower bound."""
        self._refuse_oversized(x)
        self._check(x)
        value = self._log_evidence(x, y, weights, tiled=True)
        require(~jnp.isnan(value), Fault.GRAM_SINGULAR)
        return value

    @public
    def condition(
        self, x: Rows, y: Targets, *, weights: Weights = None, capacity: int | None = None
    ) -> "Posterior":
        """The posterior, given ``y`` at ``x``. It has room for ``capacity`` rows in all."""
        if capacity is not None and capacity < len(x):
            raise ValueError(f"`capacity` is {capacity}, but there are already {len(x)} rows.")
        self._refuse_oversized(jax.ShapeDtypeStruct((capacity or len(x), 1), x.dtype))
        self._check(x)
        posterior = self._posterior(x, y, weights, tiled=True)
        require(~jnp.isnan(posterior.log_evidence), Fault.GRAM_SINGULAR)
        return posterior if capacity is None else posterior._grown(capacity - len(x))

    @public
    def joint(self, x: Rows, noisy: bool = False) -> Gaussian:
        """The prior over the function at ``x``, or over observations there if ``noisy``."""
        if isinstance(self.mean, Trend):
            raise ValueError(
                "A Trend's flat prior has no Gaussian. Condition on data first, or use "
                "gp.replace(mean=None) for the prior about the trend."
            )
        self._check(x)
        return self._joint(x, self._mean_at(x), 0, noisy)

    def _needs_float64(self) -> bool:
        return True  # A kernel matrix is as ill conditioned as its noise is small.

    def _refuse_oversized(self, x: Any) -> None:
        """Raise if the device cannot hold the matrices of a factorisation or a gradient."""
        raise NotImplementedError

    def _log_evidence(self, x: Array, y: Array, weights: Array, tiled: bool) -> Array:
        """NaN if singular. Without ``tiled`` it compiles sooner, and on many rows runs slower."""
        return self._posterior(x, y, weights, tiled).log_evidence

    def _posterior(self, x: Array, y: Array, weights: Array, tiled: bool) -> "Posterior":
        if isinstance(self.mean, Trend):
            return self._condition(x, jnp.zeros_like(y), weights, tiled)._with_trend(y)
        return self._condition(x, y, weights, tiled)

    def _condition(self, x: Array, y: Array, weights: Array, tiled: bool) -> "Posterior":
        """The posterior, with any ``Trend`` taken to be 0."""
        raise NotImplementedError

    def _check(self, x: Array) -> None:
        """Check that the model suits ``x``."""
        self.kernel._check(x)
        defined = jnp.isfinite(self._mean_at(x) + self.kernel._diagonal(x))
        require(defined, Fault.FUNCTION_NOT_FINITE)
        if given_eps("self.mean") > given_eps("y"):  # A transformation has narrowed the mean alone.
            variance = self.kernel._diagonal(x) + self.noise
            require((100 * given_eps("self.mean") * self.mean) ** 2 <= variance, Fault.COARSE_MEAN)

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

    def _joint(self, x: Array, mean: Array, explained: Any, noisy: bool) -> Gaussian:
        refuse_oversized("A joint Gaussian", len(x), x.dtype, matrices=4)
        prior = self.kernel._matrix(x.T, x.T)
        cov = prior - explained + noisy * self.noise * jnp.eye(len(x), dtype=x.dtype)
        factor = jittered_cholesky(cov, jnp.diag(prior), try_without=noisy)
        require(jnp.isfinite(jnp.diag(factor)), Fault.KERNEL_INDEFINITE)
        return Gaussian._from_factor(mean, factor)
