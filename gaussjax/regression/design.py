"""The rows of a regression, and what every linear fit has."""

from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from gaussjax.core.calls.padding import padded_queries
from gaussjax.core.calls.public import public
from gaussjax.core.calls.pytree import Pytree, saved_as, static
from gaussjax.core.calls.result import Fitted
from gaussjax.core.checks.arguments import UncheckedRows
from gaussjax.core.checks.faults import InputFault, require
from gaussjax.core.checks.rounding import eps
from gaussjax.core.checks.shapes import expect_columns
from gaussjax.core.checks.values import check_rows, require_in_range
from gaussjax.core.numerics.floats import nonzero, safe_sqrt
from gaussjax.core.numerics.linalg import times
from gaussjax.core.numerics.moments import mean_and_rest, mirrored, upper_scatter
from gaussjax.core.transforms.blocks import map_in_blocks, sum_in_blocks, sum_over_few


def varies(squares: Array, centre: Array, mass: Array) -> Array:
    """Whether columns with these sums of squares about ``centre`` differ by more than rounding."""
    return jnp.sqrt(squares / mass) > 4 * eps(squares) * jnp.abs(centre)


def column_scale(squares: Array, centre: Array, mass: Array) -> Array:
    """Their standard deviations. A constant's rounding is not scaled up to look like data."""
    level = jnp.where(squares > 0, jnp.abs(centre), 1)
    return jnp.where(varies(squares, centre, mass), safe_sqrt(squares / mass), level)


@saved_as("regression.Design")
class Design(Pytree):
    """Weighted rows, with the point that a fit passes through: their mean, or else the origin."""

    x: Array
    y: Array
    weights: Array
    centre: Array
    level: Array
    # What rounding left of those, which a wide fit would try to explain.
    rests: tuple[Array | float, Array | float]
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
    def log_weights(self) -> Array:
        """What the weights add to twice a log likelihood."""
        return jnp.log(nonzero(self.weights)).sum()

    @property
    def target(self) -> Array:
        """``y``, centred and weighted."""
        return safe_sqrt(self.weights) * (self.y - self.level - self.rests[1])

    @property
    def energy(self) -> Array:
        """The sum of squares of ``target``."""
        return (self.target**2).sum()

    def centred(self) -> tuple[Array, Array, Array]:
        """For wide fits: ``x`` centred and weighted, the diagonal of ``XᵀX``, and ``Xᵀy``."""
        rows = safe_sqrt(self.weights)[:, None] * (self.x - self.centre - self.rests[0])
        # If it saw that these are added up later, XLA would store every square for both sums.
        return rows, jax.lax.optimization_barrier((rows**2).sum(0)), times(self.target, rows)

    def require_in_range(self, squares: Array) -> None:
        """Check the rows, given the diagonal of ``XᵀX``."""
        mass = nonzero(self.weights.sum())
        require_in_range("x", self.x, self.weights, self.centre, squares / mass)
        require_in_range("y", self.y, self.weights, self.level, self.energy / mass)

    def sum[T](self, function: Callable[[Array, Array, Array], T], width: int = 0) -> T:
        """``function(x, y, weights)`` on centred rows, summed over blocks of them."""

        def block(rows: tuple[Array, Array], weights: Array) -> T:
            return function(rows[0] - self.centre, rows[1] - self.level, weights)

        total = sum_over_few if self.mostly_masked else sum_in_blocks
        return total(block, (self.x, self.y), self.weights, width)

    def only(self, weights: Array) -> Self:
        """A few of the rows, with these weights, about the same point."""
        return self._with(weights=weights, mostly_masked=True)

    def moments(self) -> tuple[Array, Array]:
        """``XᵀX`` and ``Xᵀy``, centred and weighted."""

        def block(x: Array, y: Array, weights: Array) -> tuple[Array, Array]:
            root = safe_sqrt(weights)
            return upper_scatter(x, weights), times(root * y, root[:, None] * x)

        upper, cross = self.sum(block)
        return mirrored(upper), cross

    def scale(self, squares: Array) -> Array:
        """What standardises each column, given ``squares``."""
        return column_scale(squares, self.centre, self.weights.sum())

    def correlate(self, coef: Array) -> tuple[Array, Array]:
        """``Xᵀ residuals`` and the RSS. ``coef`` may have a leading axis."""

        def block(x: Array, y: Array, weights: Array) -> tuple[Array, Array]:
            residuals = y - times(x, coef.T).T
            return times(weights * residuals, x), residuals**2 @ weights

        return self.sum(block)

    def line(self, coef: Array) -> dict[str, Any]:
        """The fields of a ``LinearFit`` with these coefficients."""
        intercept = self.level - coef @ self.centre
        return {"coef": coef, "intercept": intercept, "_centre": self.centre, "_level": self.level}


@saved_as("regression.LinearFit")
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
    @padded_queries(lambda fit: np.size(vars(fit)["intercept"]), answers=-1)
    def predict(self, x: UncheckedRows) -> Array:
        """The fitted value, ``intercept + x @ coef``, at each row of ``x``.

        Examples:
            >>> fit = gj.ols([0.0, 1.0, 2.0, 3.0], [1.0, 3.0, 5.0, 7.0])
            >>> print(fit.predict([4.0, 5.0]).round(2))
            [ 9. 11.]
        """
        return self._predict(x)

    def _predict(self, x: Array) -> Array:
        expect_columns(x, len(self._centre))
        fitted = map_in_blocks(lambda x: times(x - self._centre, self.coef.T), x, x.shape[1])
        require(jnp.isfinite(fitted), InputFault.PARAMETER_NOT_FINITE, "x")
        return self._level + fitted.T
