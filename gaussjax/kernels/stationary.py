"""Kernels of the difference between two points."""

import math
from abc import abstractmethod
from collections.abc import Callable
from typing import Self

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.calls.model import ArrayField, positive
from gaussjax.core.calls.pytree import saved_as
from gaussjax.core.checks.values import require_resolved
from gaussjax.core.numerics.floats import safe_sqrt
from gaussjax.core.numerics.moments import spread
from gaussjax.core.numerics.special import log_unit_gamma
from gaussjax.core.transforms.constants import isolated
from gaussjax.kernels.base import Features, Kernel
from gaussjax.kernels.faults import KernelFault
from gaussjax.kernels.radial import matern, squared_distance, sum_over_columns


def _waves(key: Array, origin: Array, frequencies: Array, variance: Array) -> Features:
    """Cosines with random phases, one for each row of ``frequencies``."""
    phases = jax.random.uniform(key, frequencies.shape[:1], origin.dtype, maxval=2 * math.pi)
    return lambda x: jnp.sqrt(2 * variance) * jnp.cos((x - origin) @ frequencies.T + phases)


def _inverse_gamma(order: float) -> Callable[[Array, Array], Array]:
    """The mixture of RBF kernels that makes a Matérn kernel."""
    return lambda key, like: -log_unit_gamma(key, order, like)


class Stationary(Kernel):
    """``variance * profile(r²)``, with r the Euclidean distance in lengthscales.

    ``lengthscale`` is one number, or one a column. A subclass defines ``profile``.
    """

    lengthscale: ArrayField = positive(1.0, per_column=True)
    variance: ArrayField = positive(1.0, scalar=True)

    @abstractmethod
    def profile(self, squared: Array, /) -> Array:
        """The correlation at a squared distance."""

    def evaluate(self, a: Array, b: Array) -> Array:
        return self.variance * isolated(self.profile, squared_distance(a, b, self.lengthscale))

    def evaluate_matrix(self, a: Array, b: Array) -> Array:
        return self.evaluate(a.T[:, :, None], b.T[:, None, :])

    def fourier_features(
        self, key: Array, origin: Array, count: int, log_precisions: Callable[[Array, Array], Array]
    ) -> Features:
        """``random_features``, if the profile is the mean of ``exp(-τ r² / 2)`` over a random τ.

        ``log_precisions(key, like)`` draws log τ, in the shape and dtype of ``like``.
        """
        keys = jax.random.split(key, 3)
        white = jax.random.normal(keys[0], (count, len(origin)), origin.dtype)
        frequencies = white * jnp.exp(log_precisions(keys[1], white[:, :1]) / 2) / self.lengthscale
        return _waves(keys[2], origin, frequencies, self.variance)

    def check_inputs(self, x: Array) -> None:
        super().check_inputs(x)
        require_resolved(x, self.lengthscale / 10, KernelFault.COARSE_INPUTS)

    def scaled_to_data(self, x: Array, weights: Array, variance: Array, reach: Array) -> Self:
        widths = spread(x, weights)
        width = (
            math.sqrt(len(widths)) * widths if self.lengthscale.ndim else jnp.linalg.norm(widths)
        )
        # A constant column has no say in the kernel, and any lengthscale that it resolves will do.
        any_width = 1 + jnp.abs(x).max(0 if self.lengthscale.ndim else None)
        lengthscale = jnp.where(width > 0, reach * width, any_width)
        return self._with(lengthscale=lengthscale, variance=variance)


@saved_as("kernels.RBF")
class RBF(Stationary):
    """Infinitely smooth functions: ``exp(-r² / 2)``.

    Args:
        lengthscale: The unit of the distance r: one number, or one a column.
        variance: The variance of the function, which multiplies that correlation.

    Examples:
        >>> print(gj.kernels.RBF(lengthscale=2.0)([0.0], [0.0, 2.0]).round(3))
        [[1.    0.607]]
    """

    def profile(self, squared: Array) -> Array:
        return jnp.exp(-squared / 2)

    def random_features(self, key: Array, origin: Array, count: int) -> Features:
        return self.fourier_features(key, origin, count, lambda _, like: jnp.zeros_like(like))


@saved_as("kernels.Matern12")
class Matern12(Stationary):
    """Continuous functions with no derivative: ``exp(-r)``.

    Args:
        lengthscale: The unit of the distance r: one number, or one a column.
        variance: The variance of the function, which multiplies that correlation.

    Examples:
        >>> print(gj.kernels.Matern12(lengthscale=2.0)([0.0], [0.0, 2.0]).round(3))
        [[1.    0.368]]
    """

    def profile(self, squared: Array) -> Array:
        return matern(1 / 2, squared)

    def random_features(self, key: Array, origin: Array, count: int) -> Features:
        return self.fourier_features(key, origin, count, _inverse_gamma(1 / 2))


@saved_as("kernels.Matern32")
class Matern32(Stationary):
    """Functions with one derivative: ``(1 + s) exp(-s)``, where ``s = √3 r``.

    Args:
        lengthscale: The unit of the distance r: one number, or one a column.
        variance: The variance of the function, which multiplies that correlation.

    Examples:
        >>> print(gj.kernels.Matern32(lengthscale=2.0)([0.0], [0.0, 2.0]).round(3))
        [[1.    0.483]]
    """

    def profile(self, squared: Array) -> Array:
        return matern(3 / 2, 3 * squared)

    def random_features(self, key: Array, origin: Array, count: int) -> Features:
        return self.fourier_features(key, origin, count, _inverse_gamma(3 / 2))


@saved_as("kernels.Matern52")
class Matern52(Stationary):
    """Functions with two derivatives: ``(1 + s + s² / 3) exp(-s)``, where ``s = √5 r``.

    Args:
        lengthscale: The unit of the distance r: one number, or one a column.
        variance: The variance of the function, which multiplies that correlation.

    Examples:
        >>> print(gj.kernels.Matern52(lengthscale=2.0)([0.0], [0.0, 2.0]).round(3))
        [[1.    0.524]]
    """

    def profile(self, squared: Array) -> Array:
        return matern(5 / 2, 5 * squared)

    def random_features(self, key: Array, origin: Array, count: int) -> Features:
        return self.fourier_features(key, origin, count, _inverse_gamma(5 / 2))


@saved_as("kernels.RationalQuadratic")
class RationalQuadratic(Stationary):
    """A mixture of RBF kernels of many lengthscales: ``(1 + r² / (2 alpha)) ** -alpha``.

    Args:
        lengthscale: The unit of the distance r: one number, or one a column.
        variance: The variance of the function, which multiplies that correlation.
        alpha: The larger it is, the more alike those lengthscales are.

    Examples:
        >>> print(gj.kernels.RationalQuadratic(lengthscale=2.0)([0.0], [0.0, 2.0]).round(3))
        [[1.    0.667]]
    """

    alpha: ArrayField = positive(1.0, scalar=True)

    def profile(self, squared: Array) -> Array:
        return jnp.exp(-self.alpha * jnp.log1p(squared / (2 * self.alpha)))

    def random_features(self, key: Array, origin: Array, count: int) -> Features:
        return self.fourier_features(
            key, origin, count, lambda key, like: log_unit_gamma(key, self.alpha, like)
        )


@saved_as("kernels.Spherical")
class Spherical(Stationary):
    """Rough functions, uncorrelated beyond a range: ``1 - 3r / 2 + r³ / 2`` up to ``r = 1``.

    It is a valid covariance on up to three columns.

    Args:
        lengthscale: That range: one number, or one a column.
        variance: The variance of the function, which multiplies that correlation.

    Examples:
        >>> print(gj.kernels.Spherical(lengthscale=2.0)([0.0], [1.0, 2.0]))
        [[0.3125 0.    ]]
    """

    def profile(self, squared: Array) -> Array:
        r = safe_sqrt(jnp.minimum(squared, 1))
        return (1 - r) ** 2 * (1 + r / 2)

    def random_features(self, key: Array, origin: Array, count: int) -> Features:
        """Turning bands: along a random direction, a ramp of random sign in each unit of length."""
        length, variance = jnp.asarray(self.lengthscale), jnp.asarray(self.variance)
        keys = jax.random.split(key, 3)
        directions = jax.random.normal(keys[0], (count, 3), origin.dtype)
        directions /= jnp.linalg.norm(directions, axis=1, keepdims=True)
        offsets = jax.random.uniform(keys[1], (count,), origin.dtype)

        def ramp(key: Array, place: Array) -> Array:
            band = jax.random.fold_in(key, jnp.floor(place).astype(jnp.int32))
            return jax.random.rademacher(band, dtype=place.dtype) * (place % 1 - 1 / 2)

        def features(x: Array) -> Array:
            places = (x - origin) / length @ directions[:, : len(origin)].T + offsets
            ramps = jax.vmap(jax.vmap(ramp), (None, 0))(jax.random.split(keys[2], count), places)
            return jnp.sqrt(12 * variance) * ramps

        return features

    def check_inputs(self, x: Array) -> None:
        if x.shape[1] > 3:
            raise ValueError(
                f"Spherical is a covariance on up to 3 columns, but `x` has {x.shape[1]}. "
                "Pick them with .on(columns), or use Matern12."
            )
        super().check_inputs(x)


@saved_as("kernels.Cosine")
class Cosine(Kernel):
    """A sine wave of unknown size and phase: ``variance * cos(2π Σ (a - b) / period)``.

    The sum is over columns. For a cycle that drifts, multiply it by another kernel.

    Args:
        period: One number, or one a column.
        variance: The variance of the function.

    Examples:
        >>> print(gj.kernels.Cosine(period=2.0)([0.0], [1.0, 2.0]).round(3))
        [[-1.  1.]]
    """

    period: ArrayField = positive(1.0, per_column=True)
    variance: ArrayField = positive(1.0, scalar=True)

    def evaluate(self, a: Array, b: Array) -> Array:
        turns = sum_over_columns(jnp.divide, *jnp.broadcast_arrays(a - b, self.period))
        return self.variance * jnp.cos(2 * math.pi * turns)

    def random_features(self, key: Array, origin: Array, count: int) -> Features:
        frequencies = jnp.broadcast_to(2 * math.pi / self.period, (count, len(origin)))
        return _waves(key, origin, frequencies, self.variance)

    def check_inputs(self, x: Array) -> None:
        super().check_inputs(x)
        require_resolved(x, self.period / (20 * math.pi), KernelFault.COARSE_INPUTS)


@saved_as("kernels.Periodic")
class Periodic(Kernel):
    """Functions that repeat: ``variance * exp(-2 Σ sin²(π (a - b) / period) / lengthscale²)``.

    The sum is over columns.

    Args:
        lengthscale: Smaller for more detail in a cycle. It has no units, and may be one a column.
        variance: The variance of the function.
        period: One number, or one a column.

    Examples:
        >>> print(gj.kernels.Periodic(period=2.0)([0.0], [1.0, 2.0]).round(3))
        [[0.135 1.   ]]
    """

    lengthscale: ArrayField = positive(1.0, per_column=True)
    variance: ArrayField = positive(1.0, scalar=True)
    period: ArrayField = positive(1.0, per_column=True)

    def evaluate(self, a: Array, b: Array) -> Array:
        def term(a: Array, b: Array, period: Array, lengthscale: Array) -> Array:
            return (jnp.sin(math.pi * ((a - b) / period)) / lengthscale) ** 2

        squared = sum_over_columns(term, *jnp.broadcast_arrays(a, b, self.period, self.lengthscale))
        return self.variance * jnp.exp(-2 * squared)

    def random_features(self, key: Array, origin: Array, count: int) -> Features:
        """The spectrum in harmonics is Skellam's distribution: a difference of Poisson counts."""
        first, second = jax.random.split(key)
        up, down = jax.random.poisson(first, 1 / (2 * self.lengthscale**2), (2, count, len(origin)))
        frequencies = 2 * math.pi * (up - down).astype(origin.dtype) / self.period
        return _waves(second, origin, frequencies, self.variance)

    def check_inputs(self, x: Array) -> None:
        super().check_inputs(x)
        lengthscale = self.period * jnp.minimum(self.lengthscale, 1) / (2 * math.pi)
        require_resolved(x, lengthscale / 10, KernelFault.COARSE_INPUTS)
