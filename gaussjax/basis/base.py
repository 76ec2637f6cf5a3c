"""What all bases share."""

import dataclasses
import functools
from abc import ABC, abstractmethod
from typing import Self

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.basis.faults import BasisFault
from gaussjax.basis.levels import few_levels, snapped
from gaussjax.core.calls.padding import padded_queries
from gaussjax.core.calls.public import public
from gaussjax.core.calls.result import Result
from gaussjax.core.checks.arguments import RowsWithGaps
from gaussjax.core.checks.faults import require
from gaussjax.core.checks.rounding import eps
from gaussjax.core.checks.shapes import expect_columns
from gaussjax.core.checks.values import check_rows, require_resolved
from gaussjax.core.transforms.control import rarely


class Basis(Result, ABC):
    """Functions of ``x``, without a constant one. It keeps its placement for new data.

    Except in ``Radial``, each column of ``x`` gets its own functions, which come together in
    the result. A linear fit to them is then an additive model.
    """

    _levels: Array | None = dataclasses.field(default=None, kw_only=True)

    @public
    @padded_queries(lambda _: 32)
    def __call__(self, x: RowsWithGaps) -> Array:
        """The functions at each row of ``x``. NaN stays NaN, for the fit's ``weights`` to mask.

        Examples:
            >>> print(gj.basis.Polynomial(0.0, 4.0, 2)([4.0, np.nan]))
            [[ 1.  1.]
             [nan nan]]
        """
        gaps = jnp.isnan(x)
        x = self._snapped(jnp.where(gaps, 0, x))
        features = self._features(x)
        require_resolved(x, self._detail() / 100, BasisFault.COARSE_FOR_BASIS)
        return jnp.where(gaps.any(1, keepdims=True), jnp.nan, features)

    def _on(self, x: Array, size: int) -> Self:
        """This basis of ``size`` functions, knowing the levels of the rows that placed it."""
        return self._with(_levels=few_levels(x, size + 1))

    def _snapped(self, x: Array) -> Array:
        if self._levels is None:
            return x
        expect_columns(x, self._levels.shape[-1])
        blurred = (self._levels[:, 0] < self._levels[:, 1]).any()
        return rarely(blurred, functools.partial(snapped, x, self._levels), x)

    @abstractmethod
    def _features(self, x: Array) -> Array:
        """The functions at finite rows."""

    @abstractmethod
    def _detail(self) -> Array:
        """For each column, the distance over which the finest function changes."""


class ByColumn(Basis):
    """A basis in which each column gets its own functions."""

    def _features(self, x: Array) -> Array:
        placement = [vars(self)[name] for name in self._dynamic if not name.startswith("_")]
        expect_columns(x, placement[0].shape[-1])
        each = jax.vmap(self._expand, -1, 1)(x, *placement)
        return each.reshape(len(x), each.shape[1] * each.shape[2])

    @abstractmethod
    def _expand(self, x: Array, *placement: Array) -> Array:
        """One column's functions, given that column's part of each field."""


def check_size(size: int, least: int) -> None:
    if not isinstance(size, int) or size < least:
        raise ValueError(f"`size` is {size!r}, but should be a whole number, at least {least}.")


def extent(x: Array, weights: Array) -> tuple[Array, Array]:
    """The least and the greatest of each column. Rows of weight 0 hold copies of others."""
    check_rows(x, weights)
    return x.min(0), x.max(0)


def has_range(low: Array, high: Array) -> Array:
    """Whether the ends of each column differ by more than rounding."""
    return high - low > 8 * eps(low) * jnp.maximum(-low, high)


def varying_extent(x: Array, weights: Array) -> tuple[Array, Array]:
    """The ``extent`` of columns that must each have a range."""
    low, high = extent(x, weights)
    varies = has_range(low, high)
    require(varies, BasisFault.NO_RANGE, jnp.argmin(varies))
    return low, high


def checked_range(low: Array, high: Array) -> dict[str, Array]:
    low, high = jnp.broadcast_arrays(jnp.atleast_1d(low), jnp.atleast_1d(high))
    require(low < high, BasisFault.NO_RANGE, jnp.argmin(low < high))
    return {"low": low, "high": high}
