"""Polynomials, waves and bumps."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.basis.base import Basis, check_size, checked_range, extent
from gaussjax.basis.centres import farthest_rows
from gaussjax.core.arguments import Data, Parameter, Rows, Weights
from gaussjax.core.faults import Fault, require
from gaussjax.core.floats import nonzero
from gaussjax.core.moments import spread
from gaussjax.core.public import public
from gaussjax.core.pytree import static
from gaussjax.core.shapes import expect_columns, expect_shape
from gaussjax.kernels import RBF


class Polynomial(Basis):
    """The polynomials of degree 1 to ``size``.

    They are Legendre's, on ``low`` to ``high``: these span what the powers do, and stay distinct.

    Examples:
        >>> print(gj.basis.Polynomial.from_data([0.0, 4.0], 2)([2.0, 4.0]))
        [[ 0.  -0.5]
         [ 1.   1. ]]
    """

    low: Array
    high: Array
    size: int = static()

    def __init__(self, low: Any, high: Any, size: int) -> None:
        vars(self).update(vars(_polynomial(low, high, size)))

    @staticmethod
    @public
    def from_data(x: Rows, size: int, *, weights: Weights = None) -> "Polynomial":
        """On the range of each column."""
        return Polynomial(*extent(x, weights), size)

    def _detail(self) -> Array:
        return (self.high - self.low) / self.size

    def _expand(self, x: Array, low: Array, high: Array) -> Array:  # type: ignore[override]
        t = 2 * (x - low) / (high - low) - 1

        def raised(terms: tuple[Array, Array], k: Array) -> tuple[tuple[Array, Array], Array]:
            before, last = terms
            return (last, ((2 * k + 1) * t * last - k * before) / (k + 1)), last

        degrees = jnp.arange(1, self.size + 1, dtype=t.dtype)
        return jax.lax.scan(raised, (jnp.ones_like(t), t), degrees)[1].T


@public
def _polynomial(low: Data, high: Data, size: int) -> Polynomial:
    check_size(size, 1)
    return Polynomial._assemble(**checked_range(low, high), size=size)


class Fourier(Basis):
    """A sine and a cosine of each harmonic of ``period`` in turn, ``size`` functions in all."""

    period: Array
    origin: Array
    size: int = static()

    def __init__(self, period: Any, size: int, origin: Any = 0.0) -> None:
        vars(self).update(vars(_fourier(period, size, origin)))

    @staticmethod
    @public
    def from_data(
        x: Rows, size: int, period: Parameter = None, *, weights: Weights = None
    ) -> "Fourier":
        """By default the period is the range plus one mean gap, so a regular grid is one cycle."""
        low, high = extent(x, weights)
        if period is None:
            checked_range(low, high)
            period = (high - low) * (1 + 1 / ((weights > 0).sum().astype(x.dtype) - 1))
        return Fourier(period, size, low)

    def _detail(self) -> Array:
        return self.period / self.size

    def _expand(self, x: Array, period: Array, origin: Array) -> Array:  # type: ignore[override]
        k = jnp.arange(self.size)
        angles = 2 * math.pi * ((x - origin) / period % 1)[:, None] * (k // 2 + 1).astype(x.dtype)
        return jnp.where(k % 2, jnp.cos(angles), jnp.sin(angles))


@public
def _fourier(period: Data, size: int, origin: Data) -> Fourier:
    check_size(size, 1)
    require(period > 0, Fault.NOT_POSITIVE, "period")
    period, origin = jnp.broadcast_arrays(jnp.atleast_1d(period), origin)
    return Fourier._assemble(period=period, origin=origin, size=size)


class Radial(Basis):
    """A bump ``exp(-‖(x - centre) / width‖² / 2)`` at each row of ``centres``.

    ``width`` is one number, or one a column.
    """

    centres: Array
    width: Array

    def __init__(self, centres: Any, width: Any) -> None:
        vars(self).update(vars(_radial(centres, width)))

    @staticmethod
    @public
    def from_data(x: Rows, size: int, *, weights: Weights = None) -> "Radial":
        """Centres at rows that lie far apart, and about as wide as the gaps between them."""
        check_size(size, 1)
        extent(x, weights)
        unit = nonzero(spread(x, (weights > 0).astype(x.dtype)))
        centres, gap = farthest_rows(x, weights, unit, size)
        return Radial(centres, 1.5 * unit * nonzero(gap))

    def _detail(self) -> Array:
        return self.width

    def _features(self, x: Array) -> Array:
        expect_columns(x, self.centres.shape[1])
        return RBF(self.width, jnp.ones((), x.dtype))._matrix(x.T, self.centres.T)


@public
def _radial(centres: Rows, width: Parameter) -> Radial:
    expect_shape("width", width, (), centres.shape[1:])
    require(width > 0, Fault.NOT_POSITIVE, "width")
    return Radial._assemble(centres=centres, width=width)
