"""What single columns say about the lengthscales and periods that measure them."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from gaussjax.core.checks.rounding import eps
from gaussjax.core.numerics.floats import nonzero
from gaussjax.core.numerics.moments import spread, weighted_mean


@dataclasses.dataclass
class Columns:
    """Some columns of the kernels' inputs, each sorted, with the rows of weight 0 last."""

    measures: np.ndarray  # for each column, a mask of the parameter that measures it
    order: Array
    values: Array
    count: Array  # of the rows that have weight

    @staticmethod
    def of(measures: list[np.ndarray], columns: list[Array], weights: Array) -> "Columns":
        values = jnp.where(weights[:, None] > 0, jnp.stack(columns, 1), jnp.inf)
        order = jnp.argsort(values, 0)
        values, count = jnp.take_along_axis(values, order, 0), (weights > 0).sum()
        values = jnp.where(jnp.isinf(values), values[count - 1], values)
        return Columns(np.array(measures), order, values, count.astype(values.dtype))

    @property
    def entries(self) -> np.ndarray:
        """The position of each column's parameter in the vector."""
        return self.measures.argmax(1)

    @property
    def kept(self) -> Array:
        return (jnp.arange(len(self.values)) < self.count).astype(self.values.dtype)

    @property
    def std(self) -> Array:
        return spread(self.values, self.kept)

    @property
    def least_gap(self) -> Array:
        """Between values that differ by more than rounding. A constant column has infinity."""
        gaps = jnp.diff(self.values, axis=0)
        return jnp.min(gaps, 0, where=gaps > self._rounding, initial=jnp.inf)

    @property
    def _rounding(self) -> Array:
        return 16 * eps(self.values) * jnp.abs(self.values).max(0)

    def log_norms(self, distances: Array) -> Array:
        """For each parameter, the log norm of its columns' ``distances``, or NaN if that is 0."""
        squares = (distances[:, None] ** 2 * self.measures).sum(0)
        return jnp.where(squares > 0, jnp.log(nonzero(squares)) / 2, jnp.nan)

    def _across(self, table: Array, rows: Array) -> tuple[Array, Array]:
        """The changes in ``table`` over runs of so many ``rows``, and which runs fit."""
        ahead = jnp.arange(len(table))[:, None] + jnp.round(rows).astype(int)
        ahead = jnp.broadcast_to(ahead, table.shape)
        return jnp.take_along_axis(table, ahead, 0, mode="clip") - table, ahead < self.count

    def span(self, rows: Array) -> Array:
        """The typical distance that so many neighbouring rows cover, or 0 for a constant column.

        It is a geometric mean, so a stray value or a long gap in the data hardly moves it.
        """
        gaps, fits = self._across(self.values, jnp.clip(rows, 1, self.count - 1))
        apart = fits & (gaps > self._rounding)
        logs = jnp.log(jnp.where(apart, gaps, 1)).sum(0) / nonzero(apart.sum(0))
        return jnp.where(apart.any(0), jnp.exp(logs), 0)

    def structure(self, residuals: Array) -> tuple[Array, Array]:
        """How clearly ``residuals`` vary with each column, as a z-score, and over what distance.

        The sum of w independent ones has variance w. This is the variance ratio test, on runs of
        neighbours in the column, at the best of w = 2, 4, 8 and so on.
        """
        values = residuals[self.order]
        values = (values - weighted_mean(values, self.kept)) / nonzero(spread(values, self.kept))
        values = self.kept[:, None] * jnp.clip(values, -3, 3)
        totals, variance = jnp.cumsum(values, 0), nonzero((values**2).sum(0) / self.count)

        def z_score(rows: Array) -> Array:
            sums, fits = self._across(totals, rows)
            ratio = (fits * sums**2).sum(0) / nonzero(fits.sum(0)) / (rows * variance)
            z = (ratio - 1) * jnp.sqrt(3 * rows * self.count / (2 * (2 * rows - 1) * (rows - 1)))
            return jnp.where(3 * rows <= self.count, z, 0)

        runs = jnp.asarray(2.0 ** np.arange(1, max((len(values) // 3).bit_length(), 2)))
        scores = jax.lax.map(z_score, runs)
        return scores.max(0), self.span(runs[scores.argmax(0)])
