"""Ordinary least squares, with inference."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.arguments import Parameter, Rows, Targets, UncheckedRows, Weights
from gaussjax.core.blocks import map_in_blocks
from gaussjax.core.checks import check_choice, check_mass
from gaussjax.core.derivatives import derived_as
from gaussjax.core.faults import Fault, require
from gaussjax.core.floats import LOG_2PI, eps, nonzero, safe_sqrt
from gaussjax.core.lapack import cholesky, solve_lower
from gaussjax.core.linalg import times
from gaussjax.core.moments import mirrored, upper_scatter
from gaussjax.core.public import public, public_property
from gaussjax.core.pytree import static
from gaussjax.core.roots import triangularise
from gaussjax.core.shapes import expect_columns, expect_shape
from gaussjax.core.special import central_reach, f_tail
from gaussjax.distributions.gaussian import Gaussian
from gaussjax.distributions.prediction import Prediction
from gaussjax.regression.design import Design, LinearFit
from gaussjax.regression.normal_equations import at_solution, equations
from gaussjax.regression.refinement import refine
from gaussjax.regression.summary import Summary, summarise

# The power of 1 - leverage that divides each squared residual.
_ROBUST = {"HC0": 0, "HC1": 0, "HC2": 1, "HC3": 2}


class FTest(NamedTuple):
    statistic: Array
    p_value: Array


class OLSFit(LinearFit):
    """A least-squares fit. Inference is on ``params``: the intercept, if any, and then ``coef``.

    Attributes:
        rss: The weighted residual sum of squares.
        r_squared: The share of the variance that is explained; about 0 without an intercept.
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
    _spread: Array  # the covariance of the parameters of the whitened rows
    has_intercept: bool = static()
    robust: str | None = static()

    @property
    def params(self) -> Array:
        """The intercept, if there is one, and then ``coef``."""
        return jnp.concatenate([self.intercept[..., None]] * self.has_intercept + [self.coef], -1)

    @public_property
    def noise(self) -> Array:
        """The unbiased estimate of the noise variance."""
        return self.rss / self._df()

    @public_property
    def adjusted_r_squared(self) -> Array:
        """``r_squared``, with each sum of squares divided by its degrees of freedom."""
        return 1 - (1 - self.r_squared) * (self._df() + self.rank - self.has_intercept) / self._df()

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
        return self.params / self._std_errors()

    @public_property
    def p_values(self) -> Array:
        """The two-sided Student-t test that each parameter is 0."""
        return f_tail((self.params / self._std_errors()) ** 2, 1, self._df())

    @public
    def conf_int(self, mass: Parameter = 0.95) -> tuple[Array, Array]:
        """Student-t confidence intervals for ``params``, as ``(lower, upper)``."""
        check_mass(mass)
        reach = central_reach(mass, self._df()) * self._std_errors()
        return self.params - reach, self.params + reach

    @public_property
    def sampling_distribution(self) -> Gaussian:
        """The Gaussian about ``params`` with their estimated covariance."""
        require(~self.undetermined, Fault.UNDETERMINED)
        self._df()
        factor = triangularise(self._loadings() @ self._spread_root())
        return Gaussian._from_factor(self.params, factor)

    @public
    def f_test(self, matrix: Parameter = None, values: Parameter = 0.0) -> FTest:
        """Test ``matrix @ params == values``; by default, that every coefficient is 0."""
        p = len(self.params)
        if matrix is None:
            matrix = jnp.eye(p, dtype=self.rss.dtype)[self.has_intercept :]
        expect_shape("matrix", matrix, ("m", p), (p,), because="It acts on `params`.")
        matrix = jnp.atleast_2d(matrix)
        expect_shape("values", values, (len(matrix),), ())
        require(~self.undetermined | (matrix == 0), Fault.UNDETERMINED)
        factor = triangularise(matrix @ self._loadings() @ self._spread_root(), singular=True)
        require(jnp.diag(factor) > 0, Fault.SINGULAR)
        statistic = (solve_lower(factor, matrix @ self.params - values) ** 2).mean()
        return FTest(statistic, f_tail(statistic, len(matrix), self._df()))

    @public
    def predictive(self, x: Rows) -> Prediction:
        """Fitted values, with Student-t confidence (``latent_``) and prediction intervals."""
        mean = self._predict(x)
        var = map_in_blocks(lambda x: self._variance(self._whiten(x - self._centre)), x, x.shape[1])
        return Prediction(mean, var, var + self.rss / self._df(), self._df())

    @public
    def leverage(self, x: Rows, *, weights: Weights = None) -> Array:
        """The diagonal of the hat matrix, given the rows and the weights that were fitted."""
        expect_columns(x, len(self.coef))
        lengths = map_in_blocks(
            lambda x: (self._whiten(x - self._centre) ** 2).sum(1), x, x.shape[1]
        )
        return weights * lengths

    def summary(self, mass: float = 0.95) -> Summary:
        """A table of the parameters, their tests and their intervals, to print."""
        return summarise(self, mass)

    def _df(self) -> Array:
        require(self.residual_df > 0, Fault.NO_RESIDUAL_DF)
        return self.residual_df.astype(self.rss.dtype)

    def _whiten(self, centred: Array) -> Array:
        """Centred rows in the coordinates in which the design, intercept first, is orthonormal."""
        return _whiten(centred, self._inverse_root, self._mass, self.has_intercept)

    def _loadings(self) -> Array:
        """The matrix that takes those coordinates' parameters to ``params``."""
        slopes = jnp.pad(self._inverse_root, ((0, 0), (int(self.has_intercept), 0)))
        return jnp.vstack([self._whiten(-self._centre[None])] * self.has_intercept + [slopes])

    def _variance(self, whitened: Array) -> Array:
        spread = whitened @ self._spread if self.robust else whitened * self._spread
        return jnp.maximum((spread * whitened).sum(1), 0)

    def _spread_root(self) -> Array:
        if not self.robust:
            size = self._inverse_root.shape[1] + self.has_intercept
            return safe_sqrt(self._spread) * jnp.eye(size, dtype=self.rss.dtype)
        # A direction that no residual informs has no variance, and would have no factor.
        floor = eps(self.rss) * (len(self._spread) * jnp.diag(self._spread) + self.rss / self._df())
        return cholesky(self._spread + jnp.diag(floor))

    def _std_errors(self) -> Array:
        self._df()
        return jnp.where(self.undetermined, jnp.nan, safe_sqrt(self._variance(self._loadings())))


def _whiten(centred: Array, root: Array, mass: Array, intercept: bool) -> Array:
    first = jnp.full((len(centred), int(intercept)), jax.lax.rsqrt(mass))
    return jnp.hstack([first, centred @ root])


@public
def ols(
    x: UncheckedRows,
    y: Targets,
    *,
    weights: Weights = None,
    intercept: bool = True,
    robust: str | None = None,
) -> OLSFit:
    """Minimise the residual sum of squares, to all the digits that the data hold.

    Args:
        x: The rows, ``(n, d)`` or ``(n,)``. Columns may depend on each other.
        y: The targets, ``(n,)``.
        weights: Row i has noise ``noise / weights[i]``. Weight 0 removes it.
        intercept: Whether to fit one.
        robust: ``"HC0"`` to ``"HC3"``, for errors that allow each row its own noise.

    Examples:
        >>> fit = gj.ols([0.0, 1.0, 2.0, 3.0], [1.1, 2.9, 5.1, 6.9])
        >>> print(f"{fit.coef[0]:.2f} ± {fit.std_errors[1]:.2f}")
        1.96 ± 0.06
    """
    if robust is not None:
        check_choice("robust", robust, tuple(_ROBUST))
    design = Design.checked(x, y, weights, intercept)
    system, squares = equations(design, standardize=True)
    zero = jnp.zeros((), x.dtype)
    coef, rank, root, span, _ = system.solve(zero)
    if design.wide:
        line, rss = design.line(coef), design.correlate(coef)[1]
    else:
        exact = refine(design, coef, root, squares, zero)
        coef = at_solution(exact.coef, design, root, zero)
        line = design.line(coef)
        line["intercept"], rss = derived_as(
            lambda _, design, coef: (design.line(coef)["intercept"], design.correlate(coef)[1]),
            (exact.intercept, exact.rss),
            design,
            coef,
        )
    rank = jax.lax.stop_gradient(rank) + intercept
    df, total = design.count - rank, design.energy
    spread = rss / jnp.maximum(df, 1)
    if robust:
        spread = _sandwich(design, coef, root, _ROBUST[robust])
        spread *= design.count / jnp.maximum(df, 1) if robust == "HC1" else 1
    return OLSFit(
        **line,
        rss=rss,
        r_squared=1 - rss / nonzero(total),
        rank=rank.astype(jnp.int32),
        residual_df=(weights > 0).sum().astype(jnp.int32) - rank.astype(jnp.int32),
        undetermined=_undetermined(span, design.centre / system.scale)[1 - intercept :],
        _mass=weights.sum(),
        _log_weights=design.log_weights,
        _inverse_root=root,
        _spread=spread,
        has_intercept=intercept,
        robust=robust,
    )


def _undetermined(span: Array, centre: Array) -> Array:
    """Whether the intercept and each coefficient has a part outside the span of the rows."""
    tolerance = eps(span) ** (2 / 3)
    loose = 1 - (span**2).sum(1) > tolerance
    centre = jnp.where(loose, centre, 0)
    return jnp.append(((centre @ span) ** 2).sum() < (1 - tolerance) * (centre @ centre), loose)


def _sandwich(design: Design, coef: Array, root: Array, power: int) -> Array:
    """White's covariance of the whitened parameters."""

    def block(x: Array, y: Array, weights: Array) -> Array:
        whitened = _whiten(x, root, design.weights.sum(), design.intercept)
        room = 1 - weights * (whitened**2).sum(1)
        # A row of leverage 1 is fitted exactly, and says nothing about its noise.
        inflation = jnp.where(room > math.sqrt(eps(x)), room, 1) ** -power
        return upper_scatter(whitened, inflation * (weights * (y - times(x, coef))) ** 2)

    return mirrored(design.sum(block))
