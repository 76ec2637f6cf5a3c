"""Kernels of the inner product of two points."""

from typing import Self

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.calls.model import ArrayField, positive
from gaussjax.core.calls.pytree import saved_as
from gaussjax.core.numerics.floats import nonzero, safe_sqrt
from gaussjax.core.numerics.moments import weighted_mean
from gaussjax.kernels.base import Features, Kernel


@saved_as("kernels.Linear")
class Linear(Kernel):
    """Linear functions through the origin: ``sum(variance * a * b)``.

    ``variance`` is the prior variance of the slopes: one number, or one a column.

    Examples:
        >>> print(gj.kernels.Linear(2.0)([3.0], [4.0]))
        [[24.]]
    """

    variance: ArrayField = positive(1.0, per_column=True)

    def evaluate(self, a: Array, b: Array) -> Array:
        return (self.variance * a) @ b

    def random_features(self, key: Array, origin: Array, count: int) -> Features:
        slopes = jax.random.normal(key, (len(origin), count), origin.dtype)
        return lambda x: (jnp.sqrt(self.variance) * x) @ slopes

    def scaled_to_data(self, x: Array, weights: Array, variance: Array, reach: Array) -> Self:
        power = weighted_mean(x**2, weights)
        power = power if self.variance.ndim else power.mean()
        return self._with(variance=variance / (x.shape[1] * nonzero(power)))


@saved_as("kernels.Polynomial")
class Polynomial(Kernel):
    """Polynomials up to ``degree``: ``variance * (offset + a @ b) ** degree``.

    Args:
        degree: A positive integer, which is static.
        offset: The weight of the lower powers. It may be 0.
        variance: The scale of the whole.

    Examples:
        >>> print(gj.kernels.Polynomial(degree=2)([1.0], [2.0]))
        [[9.]]
    """

    degree: int = 2
    offset: ArrayField = positive(1.0, allow_zero=True, scalar=True)
    variance: ArrayField = positive(1.0, scalar=True)

    def __post_init__(self) -> None:
        if self.degree < 1 or self.degree % 1:
            raise ValueError(f"`degree` must be a positive integer, but is {self.degree}.")
        super().__post_init__()

    def evaluate(self, a: Array, b: Array) -> Array:
        return self.variance * (self.offset + a @ b) ** int(self.degree)

    def random_features(self, key: Array, origin: Array, count: int) -> Features:
        lines = jax.random.normal(key, (int(self.degree), len(origin) + 1, count), origin.dtype)
        levels = safe_sqrt(self.offset) * lines[:, :1]
        return lambda x: jnp.sqrt(self.variance) * (levels + x @ lines[:, 1:]).prod(0)

    def scaled_to_data(self, x: Array, weights: Array, variance: Array, reach: Array) -> Self:
        balanced = self._with(offset=weighted_mean(x**2, weights).sum())
        return Kernel.scaled_to_data(balanced, x, weights, variance, reach)
