"""Bayesian linear regression."""

import jax.numpy as jnp
from jax import Array

from gaussjax.core.calls.padding import padded_fit, padded_queries
from gaussjax.core.calls.public import public, public_property
from gaussjax.core.calls.pytree import saved_as
from gaussjax.core.checks.arguments import (
    Integers,
    Parameter,
    Rows,
    Targets,
    UncheckedRows,
    Weights,
)
from gaussjax.core.checks.faults import InputFault, require
from gaussjax.core.checks.memory import refuse_oversized
from gaussjax.core.checks.shapes import BATCH_HINT, expect_columns, expect_shape
from gaussjax.core.checks.values import check_rows
from gaussjax.core.numerics.floats import nonzero
from gaussjax.core.numerics.linalg import whiten_rows
from gaussjax.core.numerics.roots import triangularise
from gaussjax.core.transforms.blocks import map_in_blocks
from gaussjax.distributions.covariance.dense import Dense
from gaussjax.distributions.covariance.diagonal import Diagonal
from gaussjax.distributions.covariance.factored import Factored
from gaussjax.distributions.gaussian import Gaussian
from gaussjax.distributions.prediction import Prediction
from gaussjax.regression.design import LinearFit, column_scale
from gaussjax.regression.digest import Digest, count_copies
from gaussjax.regression.empirical.search import maximise_evidence
from gaussjax.regression.evidence import Belief, infer, standardised
from gaussjax.regression.faults import RegressionFault

_MAX_STEPS = 2000


@saved_as("regression.BayesianFit")
class BayesianFit(LinearFit):
    """A Bayesian linear regression. ``coef`` and ``intercept`` are posterior means.

    Attributes:
        prior: The Gaussian over the coefficients, as given or as chosen.
        noise: The noise variance, likewise.
        log_evidence: The log marginal likelihood of all the rows so far.
        converged: Whether the search for a prior or a noise had nothing left to gain.
        steps: How many updates that search made.
    """

    prior: Gaussian
    noise: Array
    log_evidence: Array
    converged: Array
    steps: Array
    _digest: Digest
    _belief: Belief
    _interpolates: Array | None = None  # whether the search left no residual to show the noise

    @public_property
    def posterior(self) -> Gaussian:
        """The Gaussian over the intercept, if there is one, and then the coefficients."""
        self._require_noise()
        refuse_oversized("A joint posterior", len(self.coef), self.coef.dtype, 4, "columns")
        belief, singular = self._belief, self.prior.allow_singular
        if self._digest.gram is None:
            belief = infer(self._digest, *_parts(self.prior), self.noise, dense=True)
        mean, root = self.coef, whiten_rows(belief.factor, self.prior.cholesky)
        if self._digest.intercept:
            level = jnp.append(jnp.sqrt(self.noise / self._digest.mass), -self._centre @ root)
            root = jnp.vstack([level, jnp.pad(root, ((0, 0), (1, 0)))])
            mean = jnp.append(self.intercept, mean)
        return Gaussian._of(mean, Dense(triangularise(root, singular=singular)), singular)

    @public
    @padded_queries(lambda fit: len(fit._centre))
    def predictive(self, x: Rows) -> Prediction:
        """The posterior mean ``zᵀm`` and variance ``zᵀ S z`` at each row z of ``x``.

        ``N(m, S)`` is ``posterior``, so z has a 1 in front for an intercept. An observation adds
        ``noise`` to the variance.

        Examples:
            >>> fit = gj.bayesian_regression([0, 1, 2], [0, 2, 4], gj.Gaussian(0, 1), noise=2)
            >>> at = fit.predictive([1.0])  # At the mean of x, the variance is noise / n.
            >>> print(f"{at.mean[0]:.2f} {at.latent_var[0]:.2f} {at.observed_var[0]:.2f}")
            2.00 0.67 2.67
        """
        self._require_noise()
        mean, cov, wide = self._predict(x), self.prior._factored, None
        if self._digest.gram is None:
            wide = standardised(self._digest.rows, self.prior.mean, cov)[0] / jnp.sqrt(self.noise)

        def variance(x: Array) -> Array:
            return self._belief.variance(cov.loadings(x - self._centre), wide)

        var = map_in_blocks(variance, x, x.shape[1])
        var += self._digest.intercept * self.noise / nonzero(self._digest.mass)
        return Prediction(mean, var, var + self.noise)

    @public
    @padded_fit()
    def update(self, x: UncheckedRows, y: Targets, *, weights: Weights = None) -> "BayesianFit":
        """The fit after these rows too, with the same ``prior`` and ``noise``.

        ``x``, ``y`` and ``weights`` are as for ``bayesian_regression``.

        Examples:
            >>> fit = gj.bayesian_regression([0, 1, 2], [0, 2, 4], gj.Gaussian(0, 1), noise=2)
            >>> print(fit.coef.round(2), fit.update([0, 1, 2], [0, 2, 4]).coef.round(2))
            [1.] [1.33]
        """
        expect_columns(x, len(self.coef))
        digest = self._digest.merged(Digest.of(x, y, weights, self._digest.intercept))
        fit = _fit(digest, self.prior, self.noise, self.converged, self.steps)
        return fit._with(_interpolates=self._interpolates)

    def _require_noise(self) -> None:
        if self._interpolates is not None:
            require(~self._interpolates, RegressionFault.INTERPOLATES)


def _parts(prior: Gaussian) -> tuple[Array, Factored]:
    return prior.mean, prior._factored


def _fit(
    digest: Digest, prior: Gaussian, noise: Array, converged: Array, steps: Array
) -> BayesianFit:
    mean, cov = _parts(prior)
    belief = infer(digest, mean, cov, noise)
    require(jnp.isfinite(belief.log_evidence), InputFault.OVERFLOW, "x")
    coef = mean + cov.colour(belief.mean)
    centre = digest.centre[:-1]
    level = digest.centre[-1]
    line = coef, level - centre @ coef, centre, level
    return BayesianFit(*line, prior, noise, belief.log_evidence, converged, steps, digest, belief)


@public
@padded_fit()
def bayesian_regression(
    x: UncheckedRows,
    y: Targets,
    prior: Gaussian | None = None,
    noise: Parameter = None,
    *,
    weights: Weights = None,
    intercept: bool = True,
    standardize: bool = False,
    ard: bool = False,
    max_steps: Integers = None,
) -> BayesianFit:
    """The posterior of a linear model. What is ``None`` is chosen to maximise the evidence.

    For ``y = X coef + N(0, σ² I)`` and the prior ``N(m₀, S₀)``, the posterior is ``N(m, S)``, with

        inv(S) = inv(S₀) + XᵀX / σ²,    m = S (inv(S₀) m₀ + Xᵀy / σ²).

    Where there are too few distinct rows to leave a residual, exact copies of a row count in that
    choice as more weight on it, and not as a sign that there is no noise.

    Args:
        x: The rows, ``(n, d)`` or ``(n,)``.
        y: The targets, ``(n,)``.
        prior: Any Gaussian over the d coefficients. By default it has mean 0 and one variance.
        noise: The noise variance.
        weights: Row i has noise ``noise / weights[i]``. Weight 0 removes it.
        intercept: Whether to fit one. Its prior is flat.
        standardize: Whether the one variance is that of standardised columns' coefficients.
        ard: Whether each column has its own prior variance. Useless columns get nearly 0.
        max_steps: The most updates for the search. Without it, a plain call that has not
            converged after 2,000 raises ``gaussjax.ConvergenceError``.

    Examples:
        >>> fit = gj.bayesian_regression([0, 1, 2], [0, 2, 4], gj.Gaussian(0, 1), noise=2)
        >>> print(fit.posterior.mean.round(3))
        [1. 1.]
    """
    check_rows(x, weights)
    d, digest = x.shape[1], Digest.of(x, y, weights, intercept)
    if noise is not None:
        expect_shape("noise", noise, (), because=BATCH_HINT)
        require(noise > 0, InputFault.NOT_POSITIVE, "noise")
    free = prior is None
    if prior is None:
        squares = (digest.rows**2).sum(0) if digest.gram is None else jnp.diag(digest.gram)
        scale = column_scale(squares, digest.centre, digest.mass)[:-1] if standardize or ard else 1
        prior = Gaussian._of(jnp.zeros(d, x.dtype), Diagonal(jnp.ones(d, x.dtype) / scale))
    elif ard or standardize:
        raise ValueError(
            "`ard` and `standardize` shape a chosen prior, and cannot go with one given."
        )
    hint = "It covers the coefficients alone. To go on from a posterior, use the fit's update."
    expect_shape("prior.mean", prior.mean, (d,), because=hint)
    prior = prior._with(_status=jnp.zeros((), x.dtype))
    if not free and noise is not None:
        return _fit(digest, prior, noise, jnp.array(True), jnp.int32(0))

    require(noise is not None or digest.count > intercept, RegressionFault.NO_RESIDUAL_DF)
    budget = _MAX_STEPS if max_steps is None else max_steps
    copies = count_copies(x, y, weights, intercept) if noise is None else 0
    found = maximise_evidence(
        digest, *_parts(prior), noise, copies=copies, free_scale=free, ard=ard, max_steps=budget
    )
    fit = _fit(digest, prior._with(_cov=found.cov), found.noise, found.converged, found.steps)
    return fit._with(_interpolates=found.interpolates)
