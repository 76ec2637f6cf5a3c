"""A linear trend with a flat prior, integrated out: universal kriging.

With basis H and ``C = K + noise``, all follows from the Gram matrix of H and y under ``inv(C)``:

    [A   b]   [Hᵀ inv(C) H   Hᵀ inv(C) y]
    [bᵀ  c] = [yᵀ inv(C) H   yᵀ inv(C) y]

The coefficients are ``N(inv(A) b, inv(A))``, which is generalised least squares.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.calls.model import Model
from gaussjax.core.calls.pytree import Pytree, saved_as, static
from gaussjax.core.checks.faults import require
from gaussjax.core.checks.rounding import eps, given_eps
from gaussjax.core.checks.values import column_positions, select_columns
from gaussjax.core.numerics.floats import LOG_2PI, safe_sqrt
from gaussjax.core.numerics.lapack import cholesky, solve_lower
from gaussjax.core.numerics.linalg import invert_lower, solve_factored
from gaussjax.core.numerics.moments import weighted_mean
from gaussjax.core.numerics.roots import gram_schmidt, triangularise
from gaussjax.distributions.covariance.dense import Dense
from gaussjax.distributions.gaussian import Gaussian
from gaussjax.gp.faults import GPFault


@saved_as("gp.Trend")
class Trend(Model):
    """A GP's ``mean``: a constant plus a line, whose coefficients have a flat prior.

    They are integrated out, so the units and the origin of the columns do not matter. The evidence
    is the restricted likelihood, and predictions include the uncertainty of the line.

    Attributes:
        columns: The positions of the columns that get a slope: by default all, and ``[]`` for none.

    Examples:
        >>> gp = gj.GP(gj.kernels.RBF(), noise=0.1, mean=gj.Trend())
        >>> posterior = gp.condition([2020, 2021, 2022, 2023], [1.0, 3.0, 5.0, 7.0])
        >>> print(posterior.trend.mean.round(3))
        [-4.039e+03  2.000e+00]
    """

    columns: tuple[int, ...] | None = static(None)

    def __post_init__(self) -> None:
        if self.columns is not None:
            vars(self)["columns"] = column_positions(self.columns)

    def _select(self, x: Array) -> Array:
        return x if self.columns is None else select_columns("trend", x, self.columns)


@saved_as("gp.Design")
class Design(Pytree):
    """The basis of a trend, made orthonormal on the training rows, and y's least squares on it.

    No answer depends on that choice, so it has no derivative. It keeps the digits of a steep trend
    on calendar years. A column that those before it determine is left out.
    """

    trend: Trend
    centre: Array
    loadings: Array  # of the constant and the centred columns on the basis, lower triangular
    least_squares: Array

    @staticmethod
    def of(trend: Trend, x: Array, y: Array, weights: Array) -> "Design":
        x, y, weights = jax.lax.stop_gradient((x, y, weights))
        centre, root = weighted_mean(columns := trend._select(x), weights), safe_sqrt(weights)
        found = gram_schmidt(root * jnp.vstack([root**0, (columns - centre).T]), singular=True)
        return Design(trend, centre, jnp.tril(found.loadings), found.units @ (root * y))

    @property
    def used(self) -> Array:
        return jnp.diag(self.loadings) > 0

    @property
    def whitener(self) -> Array:
        return invert_lower(self.loadings + jnp.diag(~self.used))

    def _centred(self, x: Array) -> Array:
        return jnp.column_stack([jnp.ones(len(x), x.dtype), self.trend._select(x) - self.centre])

    def basis(self, x: Array) -> Array:
        return self.used * (self._centred(x) @ self.whitener.T)

    def residual(self, x: Array, y: Array) -> Array:
        return y - self.basis(x) @ self.least_squares

    def columns(self, x: Array, y: Array, weights: Array) -> Array:
        """H beside the residual, and 0 in the rows of weight 0."""
        return (weights > 0)[:, None] * jnp.column_stack([self.basis(x), self.residual(x, y)])

    def determines(self, x: Array) -> Array:
        """Whether each row keeps the relations that the training columns had among themselves."""
        rows, whitener = self._centred(x), self.whitener
        rounding = 4 * given_eps("x") * jnp.abs(jnp.append(0, self.centre))
        slack = (16 * max(math.sqrt(eps(x)), given_eps("x")) * jnp.abs(rows) + rounding) @ (
            jnp.abs(whitener).T
        )
        return (self.used | (jnp.abs(rows @ whitener.T) <= slack)).all(1)

    def regress(self, gram: Array) -> "Regression":
        """Generalised least squares, from the Gram matrix of ``columns``."""
        factor = cholesky(gram[:-1, :-1] + jnp.diag(~self.used))
        shift = solve_factored(factor, gram[:-1, -1])
        misfit = gram[-1, -1] - gram[:-1, -1] @ shift
        pivots = jnp.diag(factor) * jnp.where(self.used, jnp.diag(self.loadings), 1)
        score = (self.used.sum() * LOG_2PI - misfit) / 2 - jnp.log(pivots).sum()
        return Regression(shift, factor, score)


class Regression(NamedTuple):
    shift: Array  # of the coefficients, from ordinary least squares
    factor: Array  # of A
    score: Array  # the restricted log likelihood, less ``log N(0 | 0, C)``


@saved_as("gp.FittedTrend")
class FittedTrend(Pytree):
    """The posterior of a trend's coefficients on its orthonormal basis."""

    design: Design
    coef: Array
    factor: Array  # of their precision
    alphas: Array  # the solver's coefficients for each function of the basis, on the last axis
    log_normaliser: Array  # log N(0 | 0, C)

    def root(self, missed: Array) -> Array:
        """A root of the covariance that not knowing the coefficients adds to predictions.

        ``missed`` is the basis at those points, less the GP's own predictions of it.
        """
        return missed @ invert_lower(self.factor).T

    def draw(self, key: Array) -> Array:
        """A draw of the coefficients, less their mean."""
        white = jax.random.normal(key, self.coef.shape, self.coef.dtype)
        return self.design.used * solve_lower(self.factor, white, transpose=True)

    def gaussian(self) -> Gaussian:
        """The intercept and the slopes, in the units of the data."""
        design = self.design
        require(design.used, GPFault.UNDETERMINED_TREND)
        change = design.whitener.T.at[0].add(-design.centre @ design.whitener.T[1:])
        root = solve_lower(self.factor, change.T).T
        return Gaussian._of(change @ self.coef, Dense(triangularise(root)))
