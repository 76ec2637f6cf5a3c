"""Predictions at many points, each with its own variance."""

import math
from typing import Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from gaussjax.core.calls.padding import padded_queries, resized
from gaussjax.core.calls.public import public, public_property
from gaussjax.core.calls.pytree import saved_as
from gaussjax.core.calls.result import Result
from gaussjax.core.checks.arguments import Parameter, Unchecked, Weights
from gaussjax.core.checks.faults import InputFault, require
from gaussjax.core.checks.rounding import given_eps
from gaussjax.core.checks.shapes import expect_shape
from gaussjax.core.checks.values import check_mass
from gaussjax.core.numerics.floats import nonzero, safe_sqrt
from gaussjax.core.numerics.special import central_reach, log_kernel
from gaussjax.core.transforms.float64 import on_host
from gaussjax.core.transforms.host import is_movable
from gaussjax.distributions.faults import DistributionFault

_SHARP = 2**13  # standard deviations from 0, at which float32 moves a mean by 5e-4 of one


@saved_as("distributions.Prediction")
class Prediction(Result):
    """What a model expects at each of some points, taken one at a time.

    Every spread has a prefix: ``latent_`` is about the function itself, and ``observed_`` is about
    a new observation, so it includes the noise. That observation has weight 1, unless a GP's
    ``predict`` was given ``weights``. In its ``loo()``, it has that of the row that was left out.

    Attributes:
        df: For least squares, where the noise is an estimate: the degrees of freedom of the
            Student-t that intervals and densities use. The variances are its squared scales.
    """

    mean: Array
    latent_var: Array
    observed_var: Array
    df: Array | None = None
    _weights: Array | None = None  # those that ``observed_var`` is for, if not 1

    @public_property
    @padded_queries(also=("self",))
    def latent_std(self) -> Array:
        """The standard deviation of the function."""
        return safe_sqrt(self.latent_var)

    @public_property
    @padded_queries(also=("self",))
    def observed_std(self) -> Array:
        """The standard deviation of a new observation."""
        return safe_sqrt(self.observed_var)

    @public
    @padded_queries(also=("self",))
    def latent_interval(self, mass: Parameter = 0.95) -> tuple[Array, Array]:
        """The central ``(lower, upper)`` that holds the function with probability ``mass``.

        It is ``mean ± z latent_std``, for z the normal or Student-t quantile of ``(1 + mass) / 2``.

        Examples:
            >>> posterior = gj.GP(gj.kernels.RBF(), noise=1.0).condition([0.0], [2.0])
            >>> prediction = posterior.predict([0.0])
            >>> print(*np.round(prediction.latent_interval(0.95), 2))  # 1 ± 1.96 √0.5
            [-0.39] [2.39]
        """
        return self._interval(safe_sqrt(self.latent_var), mass)

    @public
    @padded_queries(also=("self",))
    def observed_interval(self, mass: Parameter = 0.95) -> tuple[Array, Array]:
        """The central ``(lower, upper)`` that holds a new observation with probability ``mass``.

        It is ``mean ± z observed_std``, with z as in ``latent_interval``.

        Examples:
            >>> posterior = gj.GP(gj.kernels.RBF(), noise=1.0).condition([0.0], [2.0])
            >>> prediction = posterior.predict([0.0])
            >>> print(*np.round(prediction.observed_interval(0.95), 2))  # 1 ± 1.96 √1.5
            [-1.4] [3.4]
        """
        return self._interval(safe_sqrt(self.observed_var), mass)

    @public
    @padded_queries(lambda _: 16, also=("self", "y"))
    def log_prob(self, y: Unchecked, *, weights: Weights = None) -> Array:
        """``log N(y | mean, observed_var)`` at each point, or the Student-t's if there is a ``df``.

        Args:
            y: An observation for each point, ``(n,)``.
            weights: They replace those that ``observed_var`` is for. A weight of 0 gives 0.

        Examples:
            >>> posterior = gj.GP(gj.kernels.RBF(), noise=1.0).condition([0.0], [2.0])
            >>> prediction = posterior.predict([0.0])
            >>> print(prediction.log_prob([1.0]).round(2))  # log N(1 | 1, 1.5)
            [-1.12]
        """
        n, var, kept = len(self.mean), self.observed_var, True
        own = jnp.ones_like(var) if self._weights is None else self._weights
        weights = self._weights if weights is None else weights
        expect_shape("y", y, (n,), (n, 1), because="It needs one value for each point.")
        if weights is not None:
            expect_shape("weights", weights, (n,))
            kept = weights > 0
            latent, observed = (jnp.where(kept, v, 1) for v in (self.latent_var, var))
            noise = jnp.where(observed < jnp.inf, observed - latent, jnp.inf)
            var = latent + noise * nonzero(own) / nonzero(weights)
        gaps = jnp.where(kept, y.ravel() - self.mean, 0)
        require(jnp.isfinite(gaps), InputFault.NOT_FINITE, "y")
        require(var > 0, DistributionFault.SINGULAR)
        if given_eps("self") > math.ulp(1):  # The mean was rounded to float32.
            require(
                kept * (10 * given_eps("self") * self.mean) ** 2 <= var,
                DistributionFault.COARSE_MEAN,
            )
        return kept * (log_kernel(gaps**2 / var, 1, self.df) - jnp.log(var) / 2)

    @property
    def _row_count(self) -> int:
        return len(vars(self)["mean"])

    @property
    def _is_resizable(self) -> bool:
        return is_movable(vars(self)["mean"])

    def _resized(self, rows: int) -> Self:
        names = "mean", "latent_var", "observed_var", "_weights"
        return self._with(**resized({name: vars(self)[name] for name in names}, rows))

    def _rounding_shows(self) -> bool:
        mean, var = (on_host(vars(self)[name]) for name in ("mean", "observed_var"))
        return super()._rounding_shows() or bool((np.abs(mean) > _SHARP * np.sqrt(var)).any())

    def _interval(self, std: Array, mass: Array) -> tuple[Array, Array]:
        check_mass(mass)
        reach = central_reach(mass, self.df) * std
        return self.mean - reach, self.mean + reach
