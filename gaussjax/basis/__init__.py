"""Basis expansions, which let a linear model fit curves."""

from gaussjax.basis.base import Basis
from gaussjax.basis.smooth import Fourier, Polynomial, Radial
from gaussjax.basis.splines import CubicSpline, NaturalSpline
from gaussjax.basis.wavelets import (
    Wavelet,
    inverse_wavelet_transform,
    wavelet_smooth,
    wavelet_transform,
)

__all__ = [
    "Basis",
    "CubicSpline",
    "Fourier",
    "NaturalSpline",
    "Polynomial",
    "Radial",
    "Wavelet",
    "inverse_wavelet_transform",
    "wavelet_smooth",
    "wavelet_transform",
]
