"""A regression in the solver's units."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.numerics.floats import nonzero, safe_sqrt
from gaussjax.regression.design import Design, varies
from gaussjax.regression.lasso.hessians import Implicit, Stored
from gaussjax.regression.lasso.optimality import Point

Moments = Callable[[Design], tuple[Array, Array]]
"""Gives ``XᵀX`` and ``Xᵀy``."""


def largest_set(n: int) -> int:
    """The size of a working set that holds any support of a lasso on ``n`` rows, and newcomers."""
    return 8 * ((n + max(n // 4, 64)) // 8)


def has_few_columns(design: Design) -> bool:
    return design.x.shape[1] <= largest_set(len(design.x))


class Problem(NamedTuple):
    """With few columns this stores their Hessian, and with many it stores the rows."""

    design: Design
    squares: Array  # of each column
    scale: Array  # what each coefficient is multiplied by in the penalties
    cross: Array  # Xᵀy
    per_unit: Array  # what each column is multiplied by
    size: Array  # what y is divided by
    ridge: Array
    hessian: Stored | Implicit

    @classmethod
    def of(
        cls, design: Design, l2: Array, standardize: bool, moments: Moments = Design.moments
    ) -> "Problem":
        """``moments(design)`` is called only if there are few columns."""
        few = has_few_columns(design)
        if few:
            gram, cross = moments(design)
            squares = jnp.diag(gram)
        else:
            rows, squares, cross = design.centred()
        scale = design.scale(squares) if standardize else jnp.ones_like(squares)
        used = varies(squares, design.centre, design.weights.sum())
        per_unit = jnp.where(used, jax.lax.rsqrt(nonzero(squares + l2 * scale**2)), 0)
        ridge = l2 * (scale * per_unit) ** 2
        if few:
            hessian: Stored | Implicit = Stored(
                per_unit[:, None] * gram * per_unit + jnp.diag(ridge)
            )
        else:
            hessian = Implicit(rows, per_unit, ridge)
        size = nonzero(safe_sqrt(design.energy))
        return cls(design, squares, scale, cross, per_unit, size, ridge, hessian)

    @property
    def max_penalty(self) -> Array:
        return 2 * jnp.where(self.per_unit > 0, jnp.abs(self.cross) / self.scale, 0).max()

    def thresholds(self, penalties: Array) -> Array:
        """For a row of penalties in each lane. A constant column gets one that keeps it out."""
        return jnp.where(
            self.per_unit > 0, penalties * self.scale * self.per_unit / self.size / 2, 1
        )

    def in_data_units(self, coef: Array) -> Array:
        return coef * (self.per_unit * self.size)

    def in_solver_units(self, coef: Array) -> Array:
        return coef / nonzero(self.per_unit * self.size)

    @property
    def origin(self) -> Point:
        correlations = self.cross * self.per_unit / self.size
        return Point(jnp.zeros_like(correlations), correlations, jnp.ones_like(self.size))

    def at(self, coef: Array, within: Array | None) -> Point:
        """The point at ``coef``, which is 0 outside any columns ``within``."""
        hessian = self.hessian
        if isinstance(hessian, Stored):
            return self.origin.moved_to(coef, hessian)
        used = slice(None) if within is None else within
        part = Implicit(hessian.rows[:, used], hessian.per_unit[used], hessian.ridge[used])
        residuals = self.design.target / self.size - part.fitted(coef[:, used])
        shrinking = self.ridge[None] * coef
        rss = (residuals**2).sum(-1) + (shrinking * coef).sum(-1)
        return Point(coef, hessian.correlate(residuals) - shrinking, rss)
