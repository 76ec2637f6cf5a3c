"""Covariance functions for Gaussian processes."""

from gaussjax.core.calls.model import positive
from gaussjax.core.calls.pytree import static
from gaussjax.kernels.base import Constant, Kernel, OnColumns, Product, Sum, Warped
from gaussjax.kernels.dot_product import Linear, Polynomial
from gaussjax.kernels.stationary import (
    RBF,
    Cosine,
    Matern12,
    Matern32,
    Matern52,
    Periodic,
    RationalQuadratic,
    Spherical,
    Stationary,
)

__all__ = [
    "RBF",
    "Constant",
    "Cosine",
    "Kernel",
    "Linear",
    "Matern12",
    "Matern32",
    "Matern52",
    "OnColumns",
    "Periodic",
    "Polynomial",
    "Product",
    "RationalQuadratic",
    "Spherical",
    "Stationary",
    "Sum",
    "Warped",
    "positive",
    "static",
]
