"""A least-squares fit, and inference from it."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.calls.padding import padded_fit, padded_queries
from gaussjax.core.calls.public import public, public_property
from gaussjax.core.calls.pytree import saved_as, static
from gaussjax.core.checks.arguments import Data, Parameter, Rows, Weights
from gaussjax.core.checks.arrays import ArrayLike
from gaussjax.core.checks.faults import FaultError, require
from gaussjax.core.checks.rounding import eps, given_eps
from gaussjax.core.checks.shapes import expect_columns, expect_shape
from gaussjax.core.checks.values import check_mass
from gaussjax.core.numerics.floats import LOG_2PI, safe_sqrt
from gaussjax.core.numerics.roots import rank_revealing_root, triangularise
from gaussjax.core.numerics.special import central_reach, f_tail
from gaussjax.core.transforms.blocks import map_in_blocks
from gaussjax.core.transforms.control import rarely
from gaussjax.distributions.covariance.dense import Dense
from gaussjax.distributions.gaussian import Gaussian
from gaussjax.distributions.prediction import Prediction
from gaussjax.regression.design import LinearFit
from gaussjax.regression.estimable import RowSpace
from gaussjax.regression.faults import RegressionFault
from gaussjax.regression.leverage import whiten
from gaussjax.regression.rounding import half_ulps
from gaussjax.regression.sandwich import FarRows
from gaussjax.regression.summary import Summary, summarise
from gaussjax.regression.wald import Restrictions


@saved_as("regression.FTest")
class FTest(NamedTuple):
    statistic: Array
    p_value: Array


@saved_as("regression.OLSFit")
class OLSFit(LinearFit):
    """A least-squares fit. Inference is on ``params``: the intercept, if any, and then ``coef``.

    Attributes:
        rss: The weighted residual sum of squares.
        r_squared: The share of the variance that is explained. It is about the mean if there is
            an intercept or the columns span a constant, and otherwise about 0.
        rank: How many parameters the data determine.
        residual_df: The number of rows less ``rank``.
        undetermined: Which of ``params`` could be traded against others without changing the fit.
            Their values are the least in standardised units, and their errors are NaN.
    """

    rss: Array
    r_squared: Array
    rank: Array
    residual_df: Array
    undetermined: Array
    _mass: Array  # the sum of the weights
    _log_weights: Array
    _inverse_root: Array
    _spread: Array  # the covariance of the parameters of the whitened rows, less ``_far``
    has_intercept: bool = static()
    robust: str | None = static()
    _space: RowSpace | None = None
    _far: FarRows | None = None
    # Without an intercept, the whitened parameters that fit a constant, or 0 if none do.
    _constant: Array | None = None

    @public_property
    def params(self) -> Array:
        """The intercept, if there is one, and then ``coef``."""
        return self._params()

    @public_property
    def noise(self) -> Array:
        """The unbiased estimate of the noise variance."""
        return self.rss / self._df()

    @public_property
    def adjusted_r_squared(self) -> Array:
        """``r_squared``, with each sum of squares divided by its degrees of freedom."""
        count = (self.residual_df + self.rank).astype(self.rss.dtype)
        return 1 - (1 - self.r_squared) * (count - self._constants()) / self._df()

    @public_property
    def log_likelihood(self) -> Array:
        """The Gaussian log likelihood at its maximum."""
        n = (self.residual_df + self.rank).astype(self.rss.dtype)
        return (self._log_weights - n * (LOG_2PI + 1 + jnp.log(self.rss / n))) / 2

    @public_property
    def std_errors(self) -> Array:
        """The standard error of each of ``params``."""
        return self._std_errors()

    @public_property
    def t_values(self) -> Array:
        """``params`` over their standard errors."""
        return self._params() / self._std_errors()

    @public_property
    def p_values(self) -> Array:
        """The two-sided Student-t test that each parameter is 0."""
        return f_tail((self._params() / self._std_errors()) ** 2, 1, self._df())

    @public
    def conf_int(self, mass: Parameter = 0.95) -> tuple[Array, Array]:
        """Confidence intervals ``params ± t std_errors``, as ``(lower, upper)``.

        A Student-t with ``residual_df`` degrees of freedom has probability ``mass`` within ±t.

        Examples:
            >>> fit = gj.ols([0.0, 1.0, 2.0, 3.0], [1.1, 2.9, 5.1, 6.9])
            >>> lower, upper = fit.conf_int()
            >>> print(f"The slope is from {lower[1]:.2f} to {upper[1]:.2f}")
            The slope is from 1.72 to 2.20
        """
        check_mass(mass)
        half_width = central_reach(mass, self._df()) * self._std_errors()
        return self._params() - half_width, self._params() + half_width

    @public_property
    def sampling_distribution(self) -> Gaussian:
        """The Gaussian about ``params`` with their estimated covariance."""
        require(~self.undetermined, RegressionFault.UNDETERMINED)
        self._df()
        require(~self._rest_on_exact(self._loadings()), RegressionFault.FULL_LEVERAGE)
        factor = triangularise(self._loadings() @ self._spread_root())
        return Gaussian._of(self._params(), Dense(factor))

    @public
    def f_test(self, matrix: Data = None, values: Data = 0.0) -> FTest:
        """Test ``matrix @ params == values``; by default, that the fit is no more than a constant.

        For q restrictions ``R β = r``, and the estimated covariance V of the parameters β,
        ``F = (R β - r)ᵀ inv(R V Rᵀ) (R β - r) / q``.

        The data must determine each row's value, as they do a contrast between dummies. Rows that
        follow from the others add no degree of freedom. If the model holds no constant, the
        default test is that the fit is 0.

        Args:
            matrix: R, ``(m, p)`` or ``(p,)``, with a column for each of ``params``.
            values: r, a number or one for each row. Without ``matrix``, the ``coef`` to test.

        Examples:
            >>> fit = gj.ols([0.0, 1.0, 2.0, 3.0], [1.1, 2.9, 5.1, 6.9])
            >>> test = fit.f_test([0.0, 1.0], 2.0)  # Could the slope be 2?
            >>> print(f"F = {test.statistic:.2f}, p = {test.p_value:.2f}")
            F = 0.50, p = 0.55
        """
        params, loadings, free = self._params(), self._loadings(), None
        if matrix is None:
            matrix, values, rounding, free = self._slopes_restricted(values)
        else:
            p = len(params)
            expect_shape("matrix", matrix, ("m", p), (p,), because="It acts on `params`.")
            matrix = jnp.atleast_2d(matrix)
            expect_shape("values", values, (len(matrix),), ())
            rounding = half_ulps(matrix, given_eps("matrix"))
            require(~self._excludes(matrix, rounding), RegressionFault.UNDETERMINED)
        values = jnp.broadcast_to(values, len(matrix))
        rounding = jnp.column_stack([rounding, half_ulps(values, given_eps("values"))])
        restrictions = Restrictions.of(matrix, loadings, params, values, rounding)
        count = restrictions.live.sum(dtype=params.dtype)
        count -= 0 if free is None else self._constants()
        df = self._df()
        require(count > 0, RegressionFault.UNDETERMINED)
        require(~self._rest_on_exact(restrictions.rows), RegressionFault.FULL_LEVERAGE)
        statistic = restrictions.chi_squared(self._spread_root(), free) / count
        return FTest(statistic, f_tail(statistic, count, df))

    @public
    @padded_queries(lambda fit: len(fit._centre))
    def predictive(self, x: Rows) -> Prediction:
        """Fitted values, with Student-t confidence (``latent_``) and prediction intervals.

        At a row z of ``x``, with a 1 in front for an intercept, the latent variance is ``zᵀ V z``,
        where V is the estimated covariance of ``params``. An observation adds ``noise``. At a row
        that breaks a dependence among the columns, the variances are infinite.

        Examples:
            >>> fit = gj.ols([0.0, 1.0, 2.0, 3.0], [1.1, 2.9, 5.1, 6.9])
            >>> at = fit.predictive([1.5])  # At the mean of x, the variance is noise / n.
            >>> print(f"{at.mean[0]:.1f} {at.latent_var[0]:.3f} {at.observed_var[0]:.3f}")
            4.0 0.004 0.020
        """
        mean, spacing = self._predict(x), given_eps("x")

        def variance(x: Array) -> Array:
            var = self._variance(self._whiten(x - self._centre))
            return jnp.where(self._excludes_rows(x, spacing), jnp.inf, var)

        var = map_in_blocks(variance, x, x.shape[1])
        return Prediction(mean, var, var + self.rss / self._df(), self._df())

    @public
    @padded_fit(answers=0)
    def leverage(self, x: Rows, *, weights: Weights = None) -> Array:
        """The diagonal of the hat matrix, ``hᵢ = wᵢ xᵢᵀ inv(Xᵀ W X) xᵢ``.

        Pass the rows ``x`` and the ``weights`` that were fitted. X includes any intercept's column.

        Examples:
            >>> fit = gj.ols([0.0, 1.0, 2.0, 3.0], [1.1, 2.9, 5.1, 6.9])
            >>> print(fit.leverage([0.0, 1.0, 2.0, 3.0]).round(2))
            [0.7 0.3 0.3 0.7]
        """
        expect_columns(x, len(self.coef))
        lengths = map_in_blocks(
            lambda x: (self._whiten(x - self._centre) ** 2).sum(1), x, x.shape[1]
        )
        return weights * lengths

    def summary(self, mass: float = 0.95) -> Summary:
        """A table to print, of the parameters, their tests and intervals of probability ``mass``.

        Examples:
            >>> fit = gj.ols([0.0, 1.0, 2.0, 3.0], [1.1, 2.9, 5.1, 6.9])
            >>> print(fit.summary())  # doctest: +ELLIPSIS
            Least squares on 4 rows, R² 0.9983, adjusted 0.9975
            Residual std 0.1265 on 2 degrees of freedom
            <BLANKLINE>
                         estimate   std error           t           p        2.5%       97.5%
            intercept        1.06      0.1058       10.02 ...
            x0               1.96     0.05657       34.65 ...
        """
        if self.status.ndim:
            raise ValueError("This is a batch. Take one fit with fits[i].")
        if self.status:
            raise FaultError(int(self.status))
        names = ["intercept"] * self.has_intercept
        names += self.columns or [f"x{j}" for j in range(len(self.coef))]
        columns: dict[str, ArrayLike] = {"estimate": self.params}
        df = self.residual_df
        heading = [f"Least squares on {self.rank + df:,} rows, R² {self.r_squared:.4f}"]
        if df > 0:
            tails = f"{50 * (1 - mass):.4g}%", f"{50 * (1 + mass):.4g}%"
            columns |= {"std error": self.std_errors, "t": self.t_values, "p": self.p_values}
            columns |= dict(zip(tails, self.conf_int(mass), strict=True))
            heading[0] += f", adjusted {self.adjusted_r_squared:.4f}"
            heading += [f"Residual std {float(self.noise) ** 0.5:.4g} on {df:,} degrees of freedom"]
            heading[1] += f", {self.robust} errors" if self.robust else ""
        return summarise(heading, names, columns, self.undetermined)

    def _df(self) -> Array:
        require(self.residual_df > 0, RegressionFault.NO_RESIDUAL_DF)
        return self.residual_df.astype(self.rss.dtype)

    def _params(self) -> Array:
        return jnp.append(self.intercept, self.coef) if self.has_intercept else self.coef

    def _constants(self) -> Array:
        """1 if the model holds a constant, and else 0."""
        held = self.has_intercept if self._constant is None else (self._constant != 0).any()
        return jnp.asarray(held, self.rss.dtype)

    def _whiten(self, centred: Array) -> Array:
        return whiten(centred, self._inverse_root, self._mass, self.has_intercept)

    def _loadings(self) -> Array:
        """The matrix that takes those coordinates' parameters to ``params``."""
        slopes = jnp.pad(self._inverse_root, ((0, 0), (int(self.has_intercept), 0)))
        return jnp.vstack([self._whiten(-self._centre[None])] * self.has_intercept + [slopes])

    def _slopes_restricted(self, values: Array) -> tuple[Array, Array, Array, Array | None]:
        """The default test's matrix, its values and its rounding, and the direction left free."""
        expect_shape("values", values, self.coef.shape, ())
        if self._space is None:
            require(~self.undetermined, RegressionFault.UNDETERMINED)
            slopes = jnp.eye(len(self.coef), dtype=self.rss.dtype)
        else:
            slopes = self._space.basis
        values = slopes @ jnp.broadcast_to(values, self.coef.shape)
        matrix = jnp.pad(slopes, ((0, 0), (int(self.has_intercept), 0)))
        return matrix, values, jnp.zeros_like(matrix), self._constant

    def _excludes(self, matrix: Array, rounding: Array, of_rows: bool = False) -> Array:
        """Whether each row of ``matrix @ params`` is not estimable."""
        if self._space is None:
            return (self.undetermined & (matrix != 0)).any(1)
        matrix, first = jax.lax.stop_gradient(matrix), int(self.has_intercept)
        level, centre = matrix[:, :first].sum(1, keepdims=True), self._centre[None]
        rounding = rounding[:, first:] + jnp.abs(centre) * (
            rounding[:, :first].sum(1, keepdims=True) + 4 * eps(centre) * jnp.abs(level)
        )
        loose = self.undetermined[None, first:]
        slopes = jnp.where(loose, matrix[:, first:] - level * centre, 0)
        lengths = jnp.linalg.norm(slopes @ self._inverse_root, axis=1)
        # The centre has the rounding of a mean. One row may have that of all the rows together.
        lengths += jnp.sqrt((self._space.count if of_rows else level[:, 0] ** 2) / self._mass)
        return self._space.excludes(slopes, lengths, jnp.where(loose, rounding, 0))

    def _excludes_rows(self, x: Array, spacing: float) -> Array:
        """Whether the fitted value at each row is not estimable."""

        def look() -> Array:
            rows = jnp.pad(x, ((0, 0), (int(self.has_intercept), 0)), constant_values=1)
            return self._excludes(rows, half_ulps(rows, spacing), of_rows=True)

        none = jnp.zeros(len(x), bool)
        return none if self._space is None else rarely(self.undetermined.any(), look, none)

    def _variance(self, whitened: Array) -> Array:
        """That of each function of the whitened parameters, or NaN if it has no estimate."""
        spread = whitened @ self._spread if self.robust else whitened * self._spread
        var = jnp.maximum((spread * whitened).sum(1), 0)
        far = self._far
        if far is None:
            return var

        def with_far_rows() -> Array:
            whole = var + ((whitened @ far.terms.T) ** 2).sum(1)
            return jnp.where(far.rest_on_exact(whitened), jnp.nan, whole)

        return rarely((far.terms != 0).any() | (far.exact != 0).any(), with_far_rows, var)

    def _rest_on_exact(self, whitened: Array) -> Array:
        return jnp.array(False) if self._far is None else self._far.rest_on_exact(whitened)

    def _spread_root(self) -> Array:
        if not self.robust:
            size = self._inverse_root.shape[1] + self.has_intercept
            return safe_sqrt(self._spread) * jnp.eye(size, dtype=self.rss.dtype)
        root = rank_revealing_root("cov", self._spread)
        return root if self._far is None else jnp.hstack([self._far.terms.T, root])

    def _std_errors(self) -> Array:
        self._df()
        var = self._variance(self._loadings())
        unknown = self.undetermined | jnp.isnan(var)
        return jnp.where(unknown, jnp.nan, safe_sqrt(jnp.where(unknown, 1, var)))
