"""Kernels of the inner product of two points."""

from typing import Any, Self

import jax.numpy as jnp
from jax import Array

from gaussjax.core.model import positive
from gaussjax.core.moments import weighted_mean
from gaussjax.kernels.base import Kernel


class Linear(Kernel):
    """Linear functions through the origin: ``sum(variance * a * b)``.

    ``variance`` is the prior variance of the slopes: one number, or one a column.
    """

    variance: Any = positive(1.0, per_column=True)

    def evaluate(self, a: Array, b: Array) -> Array:
        return (self.variance * a) @ b

    def _scaled_to(self, x: Array, weights: Array, variance: Array, reach: Array) -> Self:
        power = weighted_mean(x**2, weights)
        power = power if self.variance.ndim else power.mean()
        return self._with(variance=variance / (x.shape[1] * jnp.where(power > 0, power, 1)))


class Polynomial(Kernel):
    """Polynomials up to ``degree``: ``variance * (offset + a @ b) ** degree``."""

    degree: int = 2
    offset: Any = positive(1.0, allow_zero=True)
    variance: Any = positive(1.0)

    def __post_init__(self) -> None:
        if self.degree < 1 or self.degree % 1:
            raise ValueError(f"`degree` must be a positive integer, but is {self.degree}.")
        super().__post_init__()

    def evaluate(self, a: Array, b: Array) -> Array:
        return self.variance * (self.offset + a @ b) ** int(self.degree)

    def _scaled_to(self, x: Array, weights: Array, variance: Array, reach: Array) -> Self:
        balanced = self._with(offset=weighted_mean(x**2, weights).sum())
        return Kernel._scaled_to(balanced, x, weights, variance, reach)
