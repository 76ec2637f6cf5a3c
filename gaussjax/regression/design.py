"""The rows of a regression, and what every linear fit has."""

from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.arguments import UncheckedRows
from gaussjax.core.blocks import map_in_blocks, sum_in_blocks, sum_over_few
from gaussjax.core.checks import check_rows
from gaussjax.core.faults import Fault, require
from gaussjax.core.floats import nonzero, safe_sqrt
from gaussjax.core.moments import gram, mean_and_rest
from gaussjax.core.public import public
from gaussjax.core.pytree import Pytree, static
from gaussjax.core.result import Fitted
from gaussjax.core.shapes import expect_columns


class Design(Pytree):
    """Weighted rows, with the point that a fit passes through: their mean, or else the origin."""

    x: Array
    y: Array
    weights: Array
    centre: Array
    level: Array
    rests: tuple[Any, Any]  # what rounding left of those, which a wide fit would try to explain
    intercept: bool = static()
    mostly_masked: bool = static(default=False)

    @classmethod
    def of(cls, x: Array, y: Array, weights: Array, intercept: bool) -> Self:
        if not intercept:
            return cls(
                x, y, weights, jnp.zeros(x.shape[1], x.dtype), y[:0].sum(), (0.0, 0.0), False
            )
        (centre, x_rest), (level, y_rest) = mean_and_rest(x, weights), mean_and_rest(y, weights)
        return cls(x, y, weights, centre, level, (x_rest, y_rest), True)

    @classmethod
    def checked(cls, x: Array, y: Array, weights: Array, intercept: bool) -> Self:
        check_rows(x, weights)
        return cls.of(x, y, weights, intercept)

    @property
    def wide(self) -> bool:
        """Whether there are too few rows for the columns' Gram matrix to have full rank."""
        return self.x.shape[1] + self.intercept > len(self.x)

    @property
    def count(self) -> Array:
        return (self.weights > 0).sum().astype(self.x.dtype)

    @property
    def target(self) -> Array:
        """``y``, centred and weighted."""
        return safe_sqrt(self.weights) * (self.y - self.level - self.rests[1])

    def copy(self) -> tuple[Array, Array, Array]:
        """For wide fits: ``x`` centred and weighted, the diagonal of ``XᵀX``, and ``Xᵀy``."""
        rows = safe_sqrt(self.weights)[:, None] * (self.x - self.centre - self.rests[0])

        # A row at a time, because XLA would store all the squares before it summed them.
        def add(sums: tuple[Array, Array], row: tuple[Array, Array]) -> Any:
            return (sums[0] + row[0] ** 2, sums[1] + row[0] * row[1]), None

        zero = jnp.zeros_like(self.centre)
        return rows, *jax.lax.scan(add, (zero, zero), (rows, self.target))[0]

    def sum(self, function: Any, *shared: Any, width: int = 0) -> Any:
        """``function(x, y, weights, *shared)`` on centred rows, summed over blocks of them."""

        def block(rows: Any, weights: Array, centre: Array, level: Array, *shared: Any) -> Any:
            return function(rows[0] - centre, rows[1] - level, weights, *shared)

        total = sum_over_few if self.mostly_masked else sum_in_blocks
        return total(
            block, (self.x, self.y), self.weights, self.centre, self.level, *shared, width=width
        )

    def only(self, weights: Array) -> Self:
        """A few of the rows, with these weights, about the same point."""
        return self._with(weights=weights, mostly_masked=True)

    def moments(self) -> tuple[Array, Array]:
        """``XᵀX`` and ``Xᵀy``, centred and weighted."""

        def block(x: Array, y: Array, weights: Array) -> tuple[Array, Array]:
            root = safe_sqrt(weights)[:, None]
            return gram(root * x), (root * y[:, None] * (root * x)).sum(0)

        return self.sum(block)

    def squares(self) -> Array:
        """The diagonal of ``XᵀX``."""
        return self.sum(lambda x, _, weights: (weights[:, None] * x**2).sum(0))

    def scale(self, squares: Array) -> Array:
        """What standardises each column, given ``squares``."""
        return nonzero(safe_sqrt(squares / self.weights.sum()))

    def correlate(self, coef: Array) -> tuple[Array, Array]:
        """``Xᵀ residuals`` and the RSS. ``coef`` may have a leading axis."""

        def block(x: Array, y: Array, weights: Array, coef: Array) -> tuple[Array, Array]:
            residuals = y - coef @ x.T
            return (weights * residuals) @ x, residuals**2 @ weights

        return self.sum(block, coef)

    def line(self, coef: Array) -> dict[str, Any]:
        """The fields of a ``LinearFit`` with these coefficients."""
        intercept = self.level - coef @ self.centre
        return {"coef": coef, "intercept": intercept, "_centre": self.centre, "_level": self.level}


def require_in_range(design: Design, squares: Array) -> None:
    """Check that sums of squares neither overflowed nor vanished."""
    for name, sums, data in (("x", squares, design.x), ("y", (design.target**2).sum(), design.y)):
        require(sums < jnp.inf, Fault.OVERFLOW, name)
        info, size = jnp.finfo(data.dtype), jax.lax.stop_gradient(jnp.abs(data[:8]).max(0))
        lost = (sums < info.tiny / info.eps) & (size > 0) & (size**2 < info.tiny / info.eps)
        require(~lost, Fault.UNDERFLOW, name)


class LinearFit(Fitted):
    """A fitted linear function.

    Attributes:
        coef: One slope for each column.
        intercept: The value at the origin, which is 0 after ``intercept=False``.
    """

    coef: Array
    intercept: Array
    # Predictions start from here, so that data far from the origin keep their digits.
    _centre: Array
    _level: Array

    @public
    def predict(self, x: UncheckedRows) -> Array:
        """The fitted value at each row of ``x``."""
        return self._predict(x)

    def _predict(self, x: Array) -> Array:
        expect_columns(x, len(self._centre))
        fitted = map_in_blocks(lambda x: (x - self._centre) @ self.coef.T, x, x.shape[1])
        require(jnp.isfinite(fitted), Fault.PARAMETER_NOT_FINITE, "x")
        return self._level + fitted.T
