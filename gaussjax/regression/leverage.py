"""Residuals and leverages h, for formulas that divide by 1 - h.

Near h = 1, both 1 - h and the residual are small differences of large numbers. But with r the
residuals of the fit to a target that is 1 in row i and 0 elsewhere, ``1 - hᵢ = rᵀr`` and
``eᵢ = rᵀe``, and these sums do not cancel.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.checks.rounding import eps
from gaussjax.core.numerics.floats import safe_sqrt
from gaussjax.core.numerics.linalg import times
from gaussjax.core.transforms.blocks import reduce_in_blocks, sum_in_blocks
from gaussjax.regression.design import Design

# Below this leverage, 1 - h loses one digit at most. It picks a method, and changes no answer.
_HIGH = 0.9


class _Rows(NamedTuple):
    x: Array
    y: Array
    numbers: Array


class Cases(NamedTuple):
    """Some rows of a fit, each multiplied by the root of its weight."""

    influence: Array  # the change in the whitened parameters for each unit of the row's target
    residuals: Array
    one_minus_h: Array  # where h is the leverage


class Hat(NamedTuple):
    """A fit with these ridge ``penalties``, whose system is whitened by ``root``."""

    design: Design
    root: Array
    coef: Array
    penalties: Array

    @property
    def most_high(self) -> int:
        """How many leverages can be high, given that they add up to the rank."""
        size = self.root.shape[1] + self.design.intercept
        return min(math.ceil(size / _HIGH), len(self.design.x))

    def sum[T](self, function: Callable[[Cases], T], width: int = 0) -> tuple[T, Array]:
        """The sum of ``function`` over blocks of rows, and whether a leverage is too high for it.

        Rows that do not count have no influence and no residual.
        """

        def block(cases: Cases, _: Array) -> tuple[T, Array]:
            high = cases.one_minus_h < 1 - _HIGH
            return function(_without(cases, high)), high.sum(dtype=self.coef.dtype)

        total, count = self._sum(block, width)
        return total, count > 0

    def split[T](self, function: Callable[[Cases], T], width: int = 0) -> tuple[T, Cases, Array]:
        """The same sum without the rows of highest leverage; those rows; and their rounding.

        That is the error in each ``influence``. A row within it of leverage 1 gets exactly that.
        """
        rows, index = self._highest()
        influence = self._solved(rows)
        slopes = influence[:, self.design.intercept :] @ self.root.T

        def block(cases: Cases, numbers: Array) -> tuple[T, Array, Array]:
            own = numbers[:, None] == index
            r = own.astype(rows.dtype) - cases.influence @ influence.T
            return function(_without(cases, own.any(1))), cases.residuals @ r, (r**2).sum(0)

        total, residuals, one_minus_h = self._sum(block, max(width, len(index)))
        residuals += slopes @ (self.penalties * self.coef)
        one_minus_h = jnp.where(index < 0, 1, one_minus_h + slopes**2 @ self.penalties)
        rounding = self._rounding(influence)
        free = one_minus_h > rounding**2
        kept = (jnp.where(free, part, 0) for part in (residuals, one_minus_h))
        return total, Cases(influence, *kept), rounding

    def _cases(self, rows: _Rows, weights: Array) -> tuple[Cases, Array]:
        """A block of rows, and their numbers, which are -1 where the weight is 0."""
        design, roots = self.design, safe_sqrt(weights)
        x, y = rows.x - design.centre, rows.y - design.level
        whitened = roots[:, None] * whiten(x, self.root, design.weights.sum(), design.intercept)
        cases = Cases(whitened, roots * (y - times(x, self.coef)), 1 - (whitened**2).sum(1))
        return cases, jnp.where(weights > 0, rows.numbers, -1)

    @property
    def _rows(self) -> _Rows:
        return _Rows(self.design.x, self.design.y, jnp.arange(len(self.design.x), dtype=jnp.int32))

    def _sum[T](self, function: Callable[[Cases, Array], T], width: int = 0) -> T:
        def block(rows: _Rows, weights: Array) -> T:
            return function(*self._cases(rows, weights))

        return sum_in_blocks(block, self._rows, self.design.weights, width)

    def _highest(self) -> tuple[Array, Array]:
        """The whitened rows of highest leverage, and their numbers."""
        size = self.root.shape[1] + self.design.intercept
        count = self.most_high

        def block(rows: _Rows, weights: Array) -> tuple[Array, Array]:
            cases, numbers = self._cases(rows, weights)
            return cases.influence, numbers

        def merge(*both: tuple[Array, Array]) -> tuple[Array, Array]:
            rows, numbers = (jnp.concatenate(parts) for parts in zip(*both, strict=True))
            best = jnp.argsort(-(jax.lax.stop_gradient(rows) ** 2).sum(1))[:count]
            return rows[best], numbers[best]

        none = jnp.zeros((count, size), self.coef.dtype), jnp.full(count, -1, jnp.int32)
        rows, numbers = reduce_in_blocks(merge, block, none, self._rows, self.design.weights)
        return rows, jnp.where(numbers < 0, -2, numbers)  # A place left empty matches no row.

    def _solved(self, rows: Array) -> Array:
        """``rows`` over the whitened system, which is the identity only to rounding."""
        slopes = jnp.pad(self.root, ((0, 0), (int(self.design.intercept), 0)))
        system = self._sum(lambda cases, _: cases.influence.T @ cases.influence)
        system += slopes.T @ (self.penalties[:, None] * slopes)
        return jax.lax.fori_loop(0, 8, lambda _, found: found + (rows - found @ system), rows)

    def _rounding(self, influence: Array) -> Array:
        design, root, influence = jax.lax.stop_gradient((self.design, self.root, influence))
        lengths = jnp.sqrt(sum_in_blocks(lambda x, w: w @ x**2, design.x, design.weights))
        # A constant column is centred exactly.
        lengths = jnp.where(design.sum(lambda x, _, w: w @ x**2) > 0, lengths, 0)
        return (
            8 * eps(root) * (1 + jnp.abs(influence[:, design.intercept :]) @ (lengths @ abs(root)))
        )


def whiten(centred: Array, root: Array, mass: Array, intercept: bool) -> Array:
    """Centred rows in the coordinates in which the design, intercept first, is orthonormal."""
    first = jnp.full((len(centred), int(intercept)), jax.lax.rsqrt(mass))
    return jnp.hstack([first, centred @ root])


def _without(cases: Cases, left_out: Array) -> Cases:
    return Cases(
        jnp.where(left_out[:, None], 0, cases.influence),
        jnp.where(left_out, 0, cases.residuals),
        jnp.where(left_out, 1, cases.one_minus_h),
    )
