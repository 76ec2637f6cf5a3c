"""Conjugate posteriors for the mean of a Gaussian, its covariance, and both.

A row of weight w counts w times. Scatter is added in square-root form, so a prior that is far
from the data does not round their spread away.
"""

import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.calls.padding import padded_fit
from gaussjax.core.calls.public import public
from gaussjax.core.calls.pytree import saved_as
from gaussjax.core.checks.arguments import Data, Parameter, Rows, UncheckedRows, Weights
from gaussjax.core.checks.arrays import ArrayLike
from gaussjax.core.checks.faults import InputFault, require
from gaussjax.core.checks.loops import map_checked
from gaussjax.core.checks.shapes import BATCH_HINT, draw_shape, expect_columns, expect_shape
from gaussjax.core.checks.values import all_finite
from gaussjax.core.numerics.floats import LOG_2PI, safe_sqrt
from gaussjax.core.numerics.linalg import checked_cholesky
from gaussjax.core.numerics.moments import scatter, variance, weighted_mean
from gaussjax.core.numerics.roots import add_scatter
from gaussjax.core.numerics.special import log_gamma_ratio
from gaussjax.core.transforms.control import when
from gaussjax.distributions import linear_system
from gaussjax.distributions.covariance import given
from gaussjax.distributions.covariance.dense import Dense
from gaussjax.distributions.covariance.diagonal import Diagonal
from gaussjax.distributions.covariance.factored import Factored
from gaussjax.distributions.gaussian import Gaussian
from gaussjax.distributions.resolution import require_fine_mean
from gaussjax.distributions.scaled import Scaled, require_df
from gaussjax.distributions.student_t import StudentT
from gaussjax.distributions.wishart import InverseWishart
from gaussjax.estimation.faults import EstimationFault


@public
@padded_fit()
def mean_posterior(
    prior: Gaussian, x: UncheckedRows, cov: Parameter, *, weights: Weights = None
) -> Gaussian:
    """The posterior ``N(m, V)`` of the mean of N rows, whose covariance Σ is known.

        inv(V) = inv(V₀) + N inv(Σ)        m = V (inv(V₀) m₀ + N inv(Σ) x̄)

    Args:
        prior: ``N(m₀, V₀)``.
        x: The rows, ``(n, d)`` or ``(n,)``, with mean x̄.
        cov: Σ: a matrix, a vector of variances or one variance.
        weights: How many times each row counts.

    Examples:
        >>> gj.mean_posterior(gj.Gaussian(0.0, 1.0), [2.0, 4.0, 6.0], cov=1.0)
        Gaussian(mean=[3], cov=[[0.25]])
    """
    d = len(prior.mean)
    expect_columns(x, d)
    _, cov = given.broadcast("mean", prior.mean, "cov", cov)
    noise = given.factorised("cov", cov)
    # The sample mean is one reading with noise cov / N. Whitened, that noise is 1 / N.
    matrix = noise.whiten(jnp.eye(d, dtype=x.dtype)).T
    reading = noise.whiten(_checked_mean(x, weights) - prior.mean)
    shift, root = linear_system.update(
        jnp.zeros_like(reading),
        prior._cov.cholesky(),
        reading,
        matrix,
        jnp.full(d, weights.sum()),
        jnp.ones_like(reading),
    )
    return prior._with(mean=prior.mean + shift, _cov=Dense(root))


@public
@padded_fit()
def cov_posterior(
    prior: InverseWishart, x: Rows, mean: Parameter, *, weights: Weights = None
) -> InverseWishart:
    """The posterior of the covariance of N rows, whose mean μ is known.

        df = ν₀ + N        scale = S₀ + Σ wᵢ (xᵢ - μ) (xᵢ - μ)ᵀ

    Args:
        prior: ``InverseWishart(ν₀, S₀)``.
        x: The rows, ``(n, d)`` or ``(n,)``.
        mean: μ, ``(d,)`` or a scalar.
        weights: How many times each row counts.

    Examples:
        >>> gj.cov_posterior(gj.InverseWishart(df=3.0, scale=1.0), [2.0, 4.0, 6.0], mean=4.0)
        InverseWishart(df=6, scale=[[9]])
    """
    d = prior._scale.size
    expect_columns(x, d)
    expect_shape("mean", mean, (d,), (), because=f"The prior has {d} coordinates.")
    factor = add_scatter(prior._scale.factor, x, weights, mean)
    return prior._with(df=prior.df + weights.sum(), _scale=Dense(factor))


@saved_as("estimation.NormalInverseWishart")
class NormalInverseWishart(Scaled):
    """The conjugate prior of a Gaussian's mean μ and covariance Σ together.

        Σ ~ InverseWishart(ν, S)        μ | Σ ~ N(m, Σ / κ)

    Args:
        loc: m, ``(d,)`` or a scalar.
        count: κ, above 0: how many rows the belief in m is worth.
        df: ν, above ``d - 1``.
        scale: S: a matrix, its diagonal or a scalar.

    Examples:
        >>> prior = gj.NormalInverseWishart(loc=0.0, count=1.0, df=5.0, scale=40.0)
        >>> prior.update([2.0, 4.0, 6.0]).predictive()
        StudentT(df=8, loc=[3], scale=[[9.375]])
    """

    _scale: Factored
    loc: Array
    count: Array

    def __init__(self, loc: ArrayLike, count: ArrayLike, df: ArrayLike, scale: ArrayLike) -> None:
        vars(self).update(vars(_build(loc, count, df, scale)))

    @staticmethod
    @public
    @padded_fit()
    def weakly_informative(x: Rows, *, weights: Weights = None) -> "NormalInverseWishart":
        """A prior in the units of ``x``, worth a hundredth of a row for the mean.

        It has ``df = d + 2``, the least whole number at which the covariance has a mean. That mean
        is the diagonal matrix of the columns' variances.

        Args:
            x: The rows, ``(n, d)`` or ``(n,)``.
            weights: How many times each row counts.

        Examples:
            >>> gj.NormalInverseWishart.weakly_informative([2.0, 6.0])
            NormalInverseWishart(loc=[4], count=0.01, df=3, scale=[4])
        """
        require((weights > 0).any(), InputFault.NO_ROWS)
        variances = variance(x, weights)
        require(variances > 0, EstimationFault.CONSTANT_COLUMN, jnp.argmin(variances))
        return NormalInverseWishart._around(weighted_mean(x, weights), variances)

    @classmethod
    def _around(cls, loc: Array, variances: Array) -> "NormalInverseWishart":
        count, df = (jnp.asarray(value, loc.dtype) for value in (0.01, len(loc) + 2))
        return cls._assemble(loc=loc, count=count, df=df, _scale=Diagonal(jnp.sqrt(variances)))

    @public
    @padded_fit()
    def update(self, x: UncheckedRows, *, weights: Weights = None) -> "NormalInverseWishart":
        """The posterior after N rows. Updating in batches equals updating at once.

            count = κ + N        loc   = (κ m + N x̄) / (κ + N)
            df    = ν + N        scale = S + scatter + κ N / (κ + N) (x̄ - m) (x̄ - m)ᵀ

        Args:
            x: The rows, ``(n, d)`` or ``(n,)``, with mean x̄ and that scatter about it.
            weights: How many times each row counts.

        Examples:
            >>> prior = gj.NormalInverseWishart(loc=0.0, count=1.0, df=5.0, scale=40.0)
            >>> prior.update([2.0, 4.0, 6.0])
            NormalInverseWishart(loc=[3], count=4, df=8, scale=[[60]])
        """
        return self._update(x, weights)

    @public
    @padded_fit()
    def log_evidence(self, x: UncheckedRows, *, weights: Weights = None) -> Array:
        """The log density of all the rows together, with mean and covariance integrated out.

        With primes for the posterior's parameters, and Γ the d-variate gamma function:

            p(x) = π^(-N d / 2) (κ / κ')^(d / 2) Γ(ν' / 2) / Γ(ν / 2) √(det(S)^ν / det(S')^ν')

        Args:
            x: The rows, ``(n, d)`` or ``(n,)``.
            weights: How many times each row counts.

        Examples:
            >>> prior = gj.NormalInverseWishart(loc=0.0, count=1.0, df=5.0, scale=40.0)
            >>> print(f"{prior.log_evidence([2.0]):.3f} {prior.predictive().log_prob(2.0):.3f}")
            -2.501 -2.501
        """
        after, n, d = self._update(x, weights), weights.sum(), len(self.loc)
        shapes = (self.df - jnp.arange(d, dtype=x.dtype)) / 2
        gammas = log_gamma_ratio(shapes, n / 2) + n / 2 * jnp.log(shapes / math.pi)
        growth = jnp.log(after._scale.pivots() / self._scale.pivots()).sum()
        volume = self.df * growth + n * after._scale.half_log_det()
        return gammas.sum() - volume - d / 2 * jnp.log1p(n / self.count)

    @public
    def predictive(self) -> StudentT:
        """The distribution of a new row: ``StudentT(ν - d + 1, m, (1 + 1 / κ) S / (ν - d + 1))``.

        Examples:
            >>> gj.NormalInverseWishart(loc=0.0, count=1.0, df=5.0, scale=40.0).predictive()
            StudentT(df=5, loc=[0], scale=[16])
        """
        return self._student_t(1 + 1 / self.count)

    @public
    def mean_marginal(self) -> StudentT:
        """The distribution of the mean: ``StudentT(ν - d + 1, m, S / (κ (ν - d + 1)))``.

        Examples:
            >>> gj.NormalInverseWishart(loc=0.0, count=1.0, df=5.0, scale=40.0).mean_marginal()
            StudentT(df=5, loc=[0], scale=[8])
        """
        return self._student_t(1 / self.count)

    @public
    def cov_marginal(self) -> InverseWishart:
        """The distribution of the covariance: ``InverseWishart(ν, S)``.

        Examples:
            >>> gj.NormalInverseWishart(loc=0.0, count=1.0, df=5.0, scale=40.0).cov_marginal()
            InverseWishart(df=5, scale=[[40]])
        """
        return self._cov_marginal()

    @public
    def mode(self) -> Gaussian:
        """The Gaussian with the most probable pair of mean and covariance: m and S / (ν + d + 2).

        Examples:
            >>> gj.NormalInverseWishart(loc=0.0, count=1.0, df=5.0, scale=40.0).mode()
            Gaussian(mean=[0], cov=[5])
        """
        cov = self._scale.scaled(jax.lax.rsqrt(self._mode_divisor(0 * self.df)))
        return Gaussian._of(self.loc, cov)._with(columns=self.columns)

    @public
    def log_prob(self, mean: Data, cov: Data) -> Array:
        """The joint log density ``log N(μ | m, Σ / κ) + log InverseWishart(Σ | ν, S)``.

        Args:
            mean: μ, ``(..., d)``.
            cov: Σ, ``(..., d, d)``.

        Examples:
            >>> prior = gj.NormalInverseWishart(loc=0.0, count=1.0, df=2.0, scale=2.0)
            >>> print(f"{prior.log_prob([0.0], [[1.0]]):.3f}")  # -log(2π) / 2 - 1
            -1.919
        """
        d = len(self.loc)
        expect_shape("mean", mean, (..., d))
        expect_shape("cov", cov, (*mean.shape, d))

        def one(mean: Array, cov: Array) -> Array:
            dense = Dense(checked_cholesky("cov", cov))
            require_fine_mean(self.loc, dense.variances() / self.count)
            squared = self.count * dense.squared_distance(mean, self.loc)
            normal = -(squared + d * (LOG_2PI - jnp.log(self.count))) / 2
            return normal - dense.half_log_det() + self._cov_marginal()._log_prob(dense.factor)

        return map_checked(one, mean.reshape(-1, d), cov.reshape(-1, d, d)).reshape(mean.shape[:-1])

    @public
    def sample(self, key: Array, shape: int | Sequence[int] = ()) -> tuple[Array, Array]:
        """Draws of ``(mean, cov)`` from a JAX random ``key``, each with the leading axes ``shape``.

        Examples:
            >>> prior = gj.NormalInverseWishart(loc=0.0, count=1.0, df=5.0, scale=40.0)
            >>> means, covs = prior.sample(jax.random.key(0), 5)
            >>> means.shape, covs.shape
            ((5, 1), (5, 1, 1))
        """
        first, second = jax.random.split(key)
        roots = self._cov_marginal()._sample_roots(first, draw_shape(shape))
        white = jax.random.normal(second, roots.shape[:-1], roots.dtype)
        return self.loc + jnp.matvec(roots, white) / jnp.sqrt(self.count), roots @ roots.mT

    def _given_mean(self, n: Array, mean: Array) -> tuple[Array, Array, Array]:
        """The posterior's ``loc``, the gap ``x̄ - m``, and the weight ``κ N / (κ + N)``.

        The scale gains that weight times the gap's outer product.
        """
        gap, prior_share = mean - self.loc, self.count / (self.count + n)
        # From the nearer end, so that the distance to the other does not round the result.
        loc = jnp.where(
            prior_share < 1 / 2, mean - prior_share * gap, self.loc + (1 - prior_share) * gap
        )
        return loc, gap, n * prior_share

    def _given_moments(self, n: Array, mean: Array, scatter: Array) -> tuple[Array, Array]:
        """The posterior's ``loc`` and ``scale``; its diagonal, if ``scatter`` is one."""
        loc, gap, weight = self._given_mean(n, mean)
        if scatter.ndim == 1:
            return loc, self._scale.variances() + scatter + weight * gap**2
        return loc, self._scale.matrix() + scatter + weight * jnp.outer(gap, gap)

    def _given_root(self, n: Array, mean: Array, root: Array) -> Array:
        """A root of the posterior's ``scale``, from the R with ``RᵀR`` the scatter."""
        _, gap, weight = self._given_mean(n, mean)
        return jnp.vstack([self._scale.cholesky().T, root, jnp.sqrt(weight) * gap])

    def _update(self, x: Array, weights: Array) -> "NormalInverseWishart":
        expect_columns(x, len(self.loc))
        n, mean = weights.sum(), _checked_mean(x, weights)
        loc, gap, weight = self._given_mean(n, mean)
        factor = add_scatter(self._scale.cholesky(), x, weights, mean, safe_sqrt(weight) * gap)
        return self._with(loc=loc, count=self.count + n, df=self.df + n, _scale=Dense(factor))

    def _posterior_mode(self, x: Array, weights: Array, diagonal: bool) -> tuple[Array, Array]:
        """The MAP mean and covariance; or variances, if each column has its marginal of this."""
        expect_columns(x, len(self.loc))
        n, mean = weights.sum(), weighted_mean(x, weights)
        sums = n * variance(x, weights) if diagonal else scatter(x, weights, mean)
        loc, scale = self._given_moments(n, mean, sums)
        return loc, scale / self._mode_divisor(n, diagonal)

    def _mode_divisor(self, n: Array, diagonal: bool = False) -> Array:
        """What the scale after ``n`` more rows is divided by, for the most probable covariance."""
        d = len(self.loc)
        return self.df + n + (4 - d if diagonal else d + 2)

    def _student_t(self, inflation: Array) -> StudentT:
        df = self.df - (len(self.loc) - 1)
        scale = self._scale.scaled(jnp.sqrt(inflation / df))
        return StudentT._assemble(df=df, loc=self.loc, _scale=scale, columns=self.columns)

    def _cov_marginal(self) -> InverseWishart:
        return InverseWishart._assemble(df=self.df, _scale=Dense(self._scale.cholesky()))


def _checked_mean(x: Array, weights: Array) -> Array:
    """The mean of unchecked rows, which are read again only if it is not finite."""
    mean = weighted_mean(x, weights)
    finite = jnp.isfinite(mean).all()
    rows = jax.lax.stop_gradient(x)
    require(when(~finite, lambda: all_finite(rows), finite), InputFault.NOT_FINITE, "x")
    require(finite, InputFault.OVERFLOW, "x")
    return mean


@public
def _build(loc: Data, count: Parameter, df: Parameter, scale: Data) -> NormalInverseWishart:
    loc, scale = given.broadcast("loc", loc, "scale", scale)
    expect_shape("count", count, (), because=BATCH_HINT)
    require(count > 0, InputFault.NOT_POSITIVE, "count")
    require_df(df, above=len(loc) - 1)
    return NormalInverseWishart._assemble(
        loc=loc, count=count, df=df, _scale=given.factorised("scale", scale)
    )
