"""The multivariate normal distribution."""

import math
from collections.abc import Callable, Sequence

import jax.numpy as jnp
from jax import Array

from gaussjax.core.calls.padding import padded_queries
from gaussjax.core.calls.public import public, public_entrywise, public_property
from gaussjax.core.calls.pytree import saved_as, static
from gaussjax.core.calls.result import Result
from gaussjax.core.checks.arguments import Data, Integers, Maskable, Parameter, Unchecked, Weights
from gaussjax.core.checks.arrays import ArrayLike
from gaussjax.core.checks.faults import InputFault, require
from gaussjax.core.checks.rounding import given_eps
from gaussjax.core.checks.shapes import BATCH_HINT, as_points, draw_shape, expect_shape
from gaussjax.core.checks.values import check_mass
from gaussjax.core.numerics.floats import LOG_2PI, safe_sqrt
from gaussjax.core.numerics.linalg import take
from gaussjax.distributions import conditioning, geometry, linear_system
from gaussjax.distributions.completion import complete_rows
from gaussjax.distributions.covariance import given
from gaussjax.distributions.covariance.base import Covariance
from gaussjax.distributions.covariance.dense import Dense, as_factored
from gaussjax.distributions.covariance.factored import Factored
from gaussjax.distributions.faults import DistributionFault

_padded_points = padded_queries(lambda self: len(vars(self)["mean"]), also=("x",))
_padded_gaps = padded_queries(lambda self: 16 * len(vars(self)["mean"]) ** 2, also=("x",))


@saved_as("distributions.Gaussian")
class Gaussian(Result):
    """The multivariate normal distribution N(μ, Σ). Points are ``(..., d)``.

        p(x) = exp(-(x - μ)ᵀ inv(Σ) (x - μ) / 2) / √det(2π Σ)

    Args:
        mean: μ, ``(d,)``, or a scalar for all coordinates.
        cov: Σ: a ``(d, d)`` matrix, a vector of variances or one variance. The last two cost O(d).
            It may also be a ``Covariance`` of your own.
        allow_singular: Whether ``cov`` may be singular. The density is then that on the support,
            and 0 off it.

    Examples:
        >>> belief = gj.Gaussian([0.0, 0.0], [[2.0, 1.0], [1.0, 2.0]])
        >>> belief.condition(0, 1.0)
        Gaussian(mean=[0.5], cov=[[1.5]])
    """

    mean: Array
    _cov: Covariance
    allow_singular: bool = static(default=False)

    def __init__(
        self, mean: ArrayLike, cov: ArrayLike | Covariance, *, allow_singular: bool = False
    ) -> None:
        build: Callable[..., Gaussian] = (
            _from_structure if isinstance(cov, Covariance) else _from_cov
        )
        vars(self).update(vars(build(mean, cov, allow_singular)))

    @staticmethod
    def _of(mean: Array, cov: Covariance, allow_singular: bool = False) -> "Gaussian":
        """Without the constructor's checks."""
        return Gaussian._assemble(mean=mean, _cov=cov, allow_singular=allow_singular)

    @staticmethod
    @public_entrywise
    def from_precision(mean: Data, precision: Data) -> "Gaussian":
        """``N(mean, inv(precision))``, from ``mean`` and a matrix, vector or scalar ``precision``.

        Examples:
            >>> gj.Gaussian.from_precision([1.0, 2.0], [4.0, 0.25])
            Gaussian(mean=[1, 2], cov=[0.25, 4])
        """
        mean, precision = given.broadcast("mean", mean, "precision", precision)
        # In reverse order the precision's factor is upper, so the covariance's comes out lower.
        return Gaussian._of(
            mean, given.factorised("precision", jnp.flip(precision)).flipped_inverse()
        )

    @staticmethod
    @public_entrywise
    def from_cholesky(mean: Data, factor: Data) -> "Gaussian":
        """``N(mean, L Lᵀ)``.

        Args:
            mean: ``(d,)`` or a scalar.
            factor: The lower-triangular L, or standard deviations.

        Examples:
            >>> gj.Gaussian.from_cholesky([0.0, 0.0], [[2.0, 0.0], [1.0, 1.0]])
            Gaussian(mean=[0, 0], cov=[[4, 2], [2, 2]])
        """
        mean, factor = given.broadcast("mean", mean, "factor", factor)
        if factor.ndim == 2:
            require(jnp.triu(factor, 1) == 0, DistributionFault.NOT_TRIANGULAR, "factor")
            factor = jnp.tril(factor)
        cov = given.with_factor(factor)
        require(cov.pivots() != 0, InputFault.NOT_POSITIVE_DEFINITE, "factor")
        return Gaussian._of(mean, cov.scaled(jnp.sign(cov.pivots())))

    def replace(self, **changes: ArrayLike | Covariance) -> "Gaussian":
        """A copy with ``changes`` to ``mean``, ``cov`` or ``allow_singular``, checked anew.

        Examples:
            >>> gj.Gaussian(0.0, 4.0).replace(mean=1.0)
            Gaussian(mean=[1], cov=[4])
        """
        changes = {"allow_singular": self.allow_singular} | changes
        if isinstance(changes.get("cov"), Covariance):
            changes = {"mean": self.mean} | changes
        both = {"mean", "cov"} <= set(changes)
        build: Callable[..., Gaussian] = Gaussian if both else self._replaced
        return build(**changes)._with(columns=self.columns)

    def _shown(self) -> dict[str, object]:
        singular = {"allow_singular": True} if self.allow_singular else {}
        cov = self._cov.printed()
        return {"mean": self.mean, "cov": self.cov if cov is None else cov} | singular

    @property
    def _always_float64(self) -> bool:
        return self._cov._needs_float64()

    def _rounding_shows(self) -> bool:
        return bool(self._status.ndim) or self._cov.rounding_shows(vars(self)["mean"])

    @property
    def _factored(self) -> Factored:
        return as_factored(self._cov)

    @public_property
    def cov(self) -> Array:
        """The covariance matrix."""
        return self._cov.matrix() + self._cov.null_slope()

    @public_property
    def precision(self) -> Array:
        """The inverse of the covariance matrix."""
        require(self._cov.has_full_rank(), DistributionFault.SINGULAR)
        return self._cov.precision()

    @public_property
    def cholesky(self) -> Array:
        """The lower-triangular L with ``L @ L.T == cov``."""
        return self._cov.cholesky()

    @public_property
    def std(self) -> Array:
        """The standard deviation of each coordinate."""
        return safe_sqrt(self._cov.variances()) + self._cov.null_slope()

    @public
    def dense(self) -> "Gaussian":
        """The same distribution in the full form that ``affine`` and ``observe`` return.

        Examples:
            >>> gj.Gaussian([0.0, 0.0], [1.0, 4.0]).dense()
            Gaussian(mean=[0, 0], cov=[[1, 0], [0, 4]])
        """
        return self._of(self.mean, Dense(self._cov.cholesky()), self.allow_singular)

    @public_entrywise
    @_padded_points
    def log_prob(self, x: Unchecked) -> Array:
        """The log density at each point of ``x``, which is ``(..., d)``.

            log p(x) = -((x - μ)ᵀ inv(Σ) (x - μ) + log det Σ + d log 2π) / 2

        Examples:
            >>> print(f"{gj.Gaussian(0.0, 1.0).log_prob(0.0):.3f}")  # -log(2π) / 2
            -0.919
        """
        return -(self._squared_distance(x) + self._rank() * LOG_2PI) / 2 - self._half_log_det()

    @public_entrywise
    @_padded_points
    def squared_mahalanobis(self, x: Unchecked) -> Array:
        """``(x - μ)ᵀ inv(Σ) (x - μ)`` for each point of ``x``. It is infinite off the support.

        Examples:
            >>> print(gj.Gaussian([0.0, 0.0], [1.0, 4.0]).squared_mahalanobis([3.0, 4.0]))
            13.0
        """
        return self._squared_distance(x)

    @public_entrywise
    @_padded_points
    def whiten(self, x: Data) -> Array:
        """``inv(L) (x - μ)``, with L the Cholesky factor. It is standard normal if ``x`` is a draw.

        Examples:
            >>> print(gj.Gaussian([0.0, 0.0], [1.0, 4.0]).whiten([3.0, 4.0]))
            [3. 2.]
        """
        x = self._points(x)
        if not self.allow_singular:
            return self._factored.whiten_queries(x - self.mean)
        white, possible = self._factored.whiten_on_support(x, self.mean, given_eps("x"))
        require(possible, DistributionFault.IMPOSSIBLE_VALUES, "x")
        return white

    @public_entrywise
    def sample(self, key: Array, shape: int | Sequence[int] = ()) -> Array:
        """Draws ``μ + L z``, with z standard normal. They are differentiable in μ and Σ.

        Args:
            key: A JAX random key.
            shape: The leading axes of the result, which is ``(*shape, d)``.

        Examples:
            >>> gj.Gaussian([0.0, 0.0], [1.0, 4.0]).sample(jax.random.key(0), 5).shape
            (5, 2)
        """
        return self.mean + self._cov.draw(key, draw_shape(shape))

    @public_entrywise
    def entropy(self) -> Array:
        """The differential entropy ``log det(2πe Σ) / 2``, in nats.

        Examples:
            >>> print(f"{gj.Gaussian(0.0, 1.0).entropy():.3f}")
            1.419
        """
        require(self.allow_singular | self._cov.has_full_rank(), DistributionFault.SINGULAR)
        return self._rank() * (1 + LOG_2PI) / 2 + self._half_log_det()

    @public
    def principal_axes(self) -> geometry.PrincipalAxes:
        """``(variances, axes)``: Σ's eigenvalues, largest first, and its eigenvectors as columns.

        Examples:
            >>> belief = gj.Gaussian([0.0, 0.0], [[2.0, 1.0], [1.0, 2.0]])
            >>> print(belief.principal_axes().variances.round(3))
            [3. 1.]
        """
        return geometry.principal_axes(self._factored)

    @public
    def ellipse(self, mass: Parameter = 0.95) -> geometry.Ellipse:
        """``(centre, radii, axes)`` of the smallest region that holds the probability ``mass``.

        The radii are ``√(q λ)``, for Σ's eigenvalues λ and the chi-squared quantile q of ``mass``.

        Examples:
            >>> print(gj.Gaussian([0.0, 0.0], [1.0, 4.0]).ellipse(0.95).radii.round(2))  # q = 5.99
            [4.9  2.45]
        """
        check_mass(mass)
        return geometry.ellipse(self.mean, self._factored, mass)

    def marginal(self, index: ArrayLike | slice) -> "Gaussian":
        """``N(μ₁, Σ₁₁)``, where 1 is the coordinates at ``index``: positions, a slice or a mask.

        Examples:
            >>> gj.Gaussian([1.0, 5.0], [[2.0, 1.0], [1.0, 4.0]]).marginal(1)
            Gaussian(mean=[5], cov=[[4]])
        """
        return self._marginal(conditioning.as_index(index, vars(self)["mean"], self.columns))

    def condition(self, index: ArrayLike | slice, values: ArrayLike) -> "Gaussian":
        """The Gaussian of the other coordinates x₂, given the coordinates x₁.

            mean = μ₂ + Σ₂₁ inv(Σ₁₁) (x₁ - μ₁)
            cov  = Σ₂₂ - Σ₂₁ inv(Σ₁₁) Σ₁₂

        Args:
            index: Which coordinates are known: positions, a slice or a mask.
            values: x₁, in the order of ``index``.

        Examples:
            >>> gj.Gaussian([0.0, 0.0], [[2.0, 1.0], [1.0, 2.0]]).condition(0, 1.0)
            Gaussian(mean=[0.5], cov=[[1.5]])
        """
        mean = vars(self)["mean"]
        index = conditioning.as_index(index, mean, self.columns)
        conditioning.check_labels(values, index, mean.shape[-1], self.columns)
        return self._condition(index, values)

    @public
    @_padded_gaps
    def impute(self, x: Unchecked) -> tuple[Array, Array]:
        """Means and variances for the NaN in each row of ``x``, by ``condition`` on the rest of it.

        Observed entries come back as they are, with variance 0. The pattern may be traced.

        Examples:
            >>> belief = gj.Gaussian([0.0, 0.0], [[2.0, 1.0], [1.0, 2.0]])
            >>> means, variances = belief.impute([1.0, np.nan])
            >>> print(means.round(3), variances.round(3))
            [1.  0.5] [0.  1.5]
        """
        mean, var, log_prob = self._complete(x)
        require(log_prob > -jnp.inf, DistributionFault.IMPOSSIBLE_VALUES, "x")
        return mean.reshape(x.shape), var.reshape(x.shape) + self._cov.null_slope()

    @public
    @_padded_gaps
    def marginal_log_prob(self, x: Unchecked) -> Array:
        """The log density of the entries of ``x`` that are not NaN. It is 0 for a row with none.

        Examples:
            >>> belief = gj.Gaussian([0.0, 0.0], [1.0, 4.0])
            >>> print(f"{belief.marginal_log_prob([0.0, np.nan]):.3f}")  # log N(0 | 0, 1)
            -0.919
        """
        _, _, log_prob = self._complete(x)
        return log_prob

    @public_entrywise
    def affine(
        self, matrix: Parameter, noise: Parameter = None, offset: Parameter = None
    ) -> "Gaussian":
        """The distribution ``N(A μ + b, A Σ Aᵀ + R)`` of ``y = A x + b + noise``.

        Args:
            matrix: A, ``(m, d)``.
            noise: R: a covariance matrix, a vector of variances or one variance. It may be
                singular.
            offset: b, ``(m,)`` or a scalar.

        Examples:
            >>> gj.Gaussian([1.0, 2.0], [1.0, 4.0]).affine([[1.0, 1.0]], noise=4.0)
            Gaussian(mean=[3], cov=[[9]])
        """
        matrix = linear_system.check_system(len(self.mean), matrix, noise, offset)
        mean = matrix @ self.mean + (0 if offset is None else offset)
        factor = linear_system.push_forward(self._factored, matrix, noise, self.allow_singular)
        return self._derived(mean, Dense(factor))

    @public_entrywise
    def observe(
        self,
        y: Unchecked,
        matrix: Maskable,
        noise: Maskable,
        offset: Maskable = None,
        *,
        weights: Weights = None,
    ) -> "Gaussian":
        """The posterior of x, given the readings ``y = A x + b + noise``: the Kalman update.

            gain = Σ Aᵀ inv(A Σ Aᵀ + R)
            mean = μ + gain (y - A μ - b)
            cov  = Σ - gain A Σ

        Args:
            y: The readings, ``(m,)``.
            matrix: A, ``(m, d)``.
            noise: R: a covariance matrix, a vector of variances or one variance. The last two cost
                O(m). It may be singular: a variance of 0 makes a reading exact.
            offset: b, ``(m,)`` or a scalar.
            weights: They divide the noise, and 0 drops a reading whatever it holds.

        Examples:
            >>> gj.Gaussian(0.0, 1.0).observe(y=4.0, matrix=1.0, noise=3.0)  # The gain is 1/4.
            Gaussian(mean=[1], cov=[[0.75]])
        """
        matrix = linear_system.check_system(len(self.mean), matrix, noise, offset)
        y, matrix, weights, offset = linear_system.check_readings(y, matrix, offset, weights)
        mean, factor = linear_system.update(
            self.mean, self._cov.cholesky(), y, matrix, weights, noise, offset, self.allow_singular
        )
        return self._derived(mean + self._cov.null_slope(), Dense(factor))

    @public
    def _replaced(self, allow_singular: bool, mean: Data = None, cov: Data = None) -> "Gaussian":
        mean, new = self.mean if mean is None else mean, self._cov
        expect_shape("mean", mean, self.mean.shape, ())
        mean = jnp.broadcast_to(mean, self.mean.shape)
        if cov is not None:
            _, cov = given.broadcast("mean", mean, "cov", cov)
            new = given.factorised("cov", cov, allow_singular)
        elif self.allow_singular and not allow_singular:
            require(new.has_full_rank(), InputFault.NOT_POSITIVE_DEFINITE, "cov")
        elif allow_singular and not self.allow_singular:
            new = self._factored.marginal(jnp.arange(len(mean)), singular=True)
        return self._of(mean, new, allow_singular)

    @public_entrywise
    def _marginal(self, index: Integers) -> "Gaussian":
        index, _ = conditioning.positions(index, len(self.mean))
        cov = self._factored.marginal(index, self.allow_singular)
        return self._derived(take(self.mean, index), cov)

    @public_entrywise
    def _condition(self, index: Integers, values: Data) -> "Gaussian":
        index, rest = conditioning.positions(index, len(self.mean))
        values, hint = jnp.atleast_1d(values), f"`index` has {len(index)} entries. {BATCH_HINT}"
        expect_shape("values", values, index.shape, because=hint)
        mean, cov = conditioning.condition(
            self.mean, self._factored, index, rest, values, self.allow_singular
        )
        return self._derived(mean + self._cov.null_slope(), cov)

    def _derived(self, mean: Array, cov: Factored) -> "Gaussian":
        """A Gaussian whose covariance comes from this one's."""
        return self._of(mean, cov.plus_on_pivots(self._cov.null_slope()), self.allow_singular)

    def _points(self, x: Array) -> Array:
        """``x`` as points, at which this distribution must have a density."""
        require(self.allow_singular | self._cov.has_full_rank(), DistributionFault.SINGULAR)
        self._cov.require_resolved(self.mean)
        return as_points(x, len(self.mean))

    def _squared_distance(self, x: Array) -> Array:
        x = self._points(x)
        if self.allow_singular:
            require(jnp.isfinite(x), DistributionFault.MISSING_ENTRIES)
            white, possible = self._factored.whiten_on_support(x, self.mean, given_eps("x"))
            return (white**2).sum(-1) + jnp.where(possible, 0, jnp.inf)
        squared = self._cov.squared_distance(x, self.mean)
        require(~jnp.isnan(squared), DistributionFault.MISSING_ENTRIES)  # This saves a pass over x.
        return squared

    def _rank(self) -> Array | int:
        if self.allow_singular:
            return (self._factored.pivots() > 0).sum().astype(self.mean.dtype)
        return len(self.mean)

    def _half_log_det(self) -> Array:
        return (
            self._factored.half_log_pseudo_det()
            if self.allow_singular
            else self._cov.half_log_det()
        )

    def _complete(self, x: Array) -> tuple[Array, Array, Array]:
        x = self._points(x)
        require(~jnp.isinf(x), InputFault.INFINITE, "x")
        rows = x.reshape(math.prod(x.shape[:-1]), x.shape[-1])
        mean, var, log_prob = complete_rows(self.mean, self._factored, rows, self.allow_singular)
        require(~jnp.isnan(log_prob), DistributionFault.SINGULAR)
        return mean, var, log_prob.reshape(x.shape[:-1])


@public_entrywise
def _from_cov(mean: Data, cov: Data, allow_singular: bool) -> Gaussian:
    mean, cov = given.broadcast("mean", mean, "cov", cov)
    return Gaussian._of(mean, given.factorised("cov", cov, allow_singular), allow_singular)


@public
def _from_structure(mean: Data, cov: Covariance, allow_singular: bool) -> Gaussian:
    if not allow_singular:
        return Gaussian._of(given.broadcast_to_structure("mean", mean, cov), cov)
    mean, matrix = given.broadcast("mean", mean, "cov", cov.matrix())
    return Gaussian._of(mean, given.factorised("cov", matrix, singular=True), allow_singular=True)
