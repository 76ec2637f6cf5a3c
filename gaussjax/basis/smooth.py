"""Polynomials, waves and bumps."""

import math

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.basis.base import (
    Basis,
    ByColumn,
    check_size,
    checked_range,
    extent,
    has_range,
    varying_extent,
)
from gaussjax.basis.centres import farthest_rows
from gaussjax.basis.levels import few_levels, snapped
from gaussjax.core.calls.padding import padded_fit
from gaussjax.core.calls.public import public
from gaussjax.core.calls.pytree import saved_as, static
from gaussjax.core.checks.arguments import Data, Parameter, Rows, Weights
from gaussjax.core.checks.arrays import ArrayLike
from gaussjax.core.checks.faults import InputFault, require
from gaussjax.core.checks.rounding import eps, given_eps
from gaussjax.core.checks.shapes import expect_columns, expect_shape
from gaussjax.core.numerics.floats import safe_sqrt
from gaussjax.core.numerics.moments import variance
from gaussjax.core.transforms.derivatives import moving_as
from gaussjax.kernels import RBF

_WIDTH_IN_GAPS = 1.5  # Neighbouring bumps overlap, so that their sums are smooth.


@saved_as("basis.Polynomial")
class Polynomial(ByColumn):
    """The polynomials of degree 1 to ``size``.

    They are Legendre's, ``Pₖ(t)`` for ``t = 2 (x - low) / (high - low) - 1``: these span what the
    powers do, and stay distinct. ``low`` and ``high`` are numbers, or one for each column.

    Examples:
        >>> print(gj.basis.Polynomial(0.0, 4.0, 2)([2.0, 4.0]))  # t and (3 t² - 1) / 2
        [[ 0.  -0.5]
         [ 1.   1. ]]
    """

    low: Array
    high: Array
    size: int = static()

    def __init__(self, low: ArrayLike, high: ArrayLike, size: int) -> None:
        vars(self).update(vars(_polynomial(low, high, size)))

    @staticmethod
    @public
    @padded_fit(passes=32)
    def from_data(x: Rows, size: int, *, weights: Weights = None) -> "Polynomial":
        """Degrees 1 to ``size``, on the range of each column of ``x``.

        Rows whose ``weights`` are 0 are ignored.

        Examples:
            >>> basis = gj.basis.Polynomial.from_data([0.0, 1.0, 4.0], 2)
            >>> print(basis.low, basis.high)
            [0.] [4.]
        """
        return Polynomial(*varying_extent(x, weights), size)._on(x, size)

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


@saved_as("basis.Fourier")
class Fourier(ByColumn):
    """``sin kθ`` and ``cos kθ`` for k = 1, 2, ... in turn, with ``θ = 2π (x - origin) / period``.

    Args:
        period: A number, or one for each column.
        size: The number of functions, sines and cosines together.
        origin: Where θ is 0: a number, or one for each column.

    Examples:
        >>> print(gj.basis.Fourier(4.0, 2)([0.0, 1.0]))
        [[0. 1.]
         [1. 0.]]
    """

    period: Array
    origin: Array
    size: int = static()

    def __init__(self, period: ArrayLike, size: int, origin: ArrayLike = 0.0) -> None:
        vars(self).update(vars(_fourier(period, size, origin)))

    @staticmethod
    @public
    @padded_fit(passes=32)
    def from_data(
        x: Rows, size: int, period: Parameter = None, *, weights: Weights = None
    ) -> "Fourier":
        """``size`` waves that start at the least value in each column of ``x``.

        By default ``period`` is the range plus one mean gap, so a regular grid is one cycle.
        Rows whose ``weights`` are 0 are ignored.

        Examples:
            >>> print(gj.basis.Fourier.from_data([0.0, 1.0, 2.0], 2).period)
            [3.]
        """
        low, high = (varying_extent if period is None else extent)(x, weights)
        if period is None:
            period = (high - low) * (1 + 1 / ((weights > 0).sum().astype(x.dtype) - 1))
        return Fourier(period, size, low)._on(x, size)

    def _detail(self) -> Array:
        return self.period / self.size

    def _expand(self, x: Array, period: Array, origin: Array) -> Array:  # type: ignore[override]
        k = jnp.arange(self.size)[None]
        harmonics = (k // 2 + 1).astype(x.dtype)
        # Remainders are exact, so whole numbers a period apart get the same functions.
        cycles = ((x - origin) % period)[:, None] * harmonics % period / period
        waves = jnp.where(k % 2, jnp.cos(2 * math.pi * cycles), jnp.sin(2 * math.pi * cycles))
        # A wave that is 0 at every row, such as the sixth sine on months, must not be left as
        # rounding, which a fit would scale up.
        whole = (x == jnp.rint(x)) & (origin == jnp.rint(origin))
        moved = jnp.where(whole, 0, given_eps("x") * jnp.maximum(jnp.abs(x), jnp.abs(origin)))
        rounding = 2 * math.pi * harmonics * (moved[:, None] / period + eps(x))
        return moving_as(jnp.where(jnp.abs(waves) <= rounding, 0, waves), waves)


@public
def _fourier(period: Data, size: int, origin: Data) -> Fourier:
    check_size(size, 1)
    require(period > 0, InputFault.NOT_POSITIVE, "period")
    period, origin = jnp.broadcast_arrays(jnp.atleast_1d(period), origin)
    return Fourier._assemble(period=period, origin=origin, size=size)


@saved_as("basis.Radial")
class Radial(Basis):
    """A bump ``exp(-‖(x - centre) / width‖² / 2)`` at each row of ``centres``.

    ``width`` is one number, or one a column.

    Examples:
        >>> print(gj.basis.Radial([0.0, 1.0], 1.0)([0.0]).round(2))  # 1 and exp(-1 / 2)
        [[1.   0.61]]
    """

    centres: Array
    width: Array

    def __init__(self, centres: ArrayLike, width: ArrayLike) -> None:
        vars(self).update(vars(_radial(centres, width)))

    @staticmethod
    @public
    @padded_fit(passes=32)
    def from_data(x: Rows, size: int, *, weights: Weights = None) -> "Radial":
        """``size`` bumps at rows of ``x`` that lie far apart, about as wide as the gaps between.

        Rows whose ``weights`` are 0 are ignored.

        Examples:
            >>> basis = gj.basis.Radial.from_data([0.0, 1.0, 4.0], 2)
            >>> print(basis.centres[:, 0])  # the row nearest the mean, and the farthest from that
            [1. 4.]
        """
        check_size(size, 1)
        low, high = extent(x, weights)
        # A column that is constant but for rounding must not be scaled up to look like data.
        level = jnp.maximum(-low, high)
        std = safe_sqrt(variance(x, (weights > 0).astype(x.dtype)))
        unit = jnp.where(has_range(low, high), std, jnp.maximum(level, 1))
        levels = few_levels(x, size + 1)
        centres, gap = farthest_rows(snapped(x, levels), weights, unit, size)
        return Radial(centres, _WIDTH_IN_GAPS * unit * gap)._with(_levels=levels)

    def _detail(self) -> Array:
        return self.width

    def _features(self, x: Array) -> Array:
        expect_columns(x, self.centres.shape[1])
        return RBF(self.width, jnp.ones((), x.dtype)).evaluate_matrix(x, self.centres)


@public
def _radial(centres: Rows, width: Parameter) -> Radial:
    expect_shape("width", width, (), centres.shape[1:])
    require(width > 0, InputFault.NOT_POSITIVE, "width")
    return Radial._assemble(centres=centres, width=width)
