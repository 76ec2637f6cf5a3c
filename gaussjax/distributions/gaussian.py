"""The multivariate normal distribution."""

import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from gaussjax.core.arguments import Data, Integers, Maskable, Parameter, Unchecked, Weights
from gaussjax.core.checks import check_mass
from gaussjax.core.faults import Fault, require
from gaussjax.core.floats import LOG_2PI, safe_sqrt
from gaussjax.core.linalg import invert_lower, take, whiten_queries
from gaussjax.core.public import public, public_entrywise, public_property
from gaussjax.core.pytree import static
from gaussjax.core.result import Result
from gaussjax.core.rounding import given_eps
from gaussjax.core.shapes import BATCH_HINT, draw_shape, expect_shape
from gaussjax.distributions import conditioning, factors, geometry, linear_system, resolution


class Gaussian(Result):
    """A multivariate normal distribution. Points are ``(..., d)``.

    Args:
        mean: ``(d,)``, or a scalar for all coordinates.
        cov: A ``(d, d)`` matrix, a vector of variances or one variance. The last two cost O(d).
        allow_singular: Whether ``cov`` may be singular. The density is then that on the support,
            and 0 off it.

    Examples:
        >>> belief = gj.Gaussian([0.0, 0.0], [[2.0, 1.0], [1.0, 2.0]])
        >>> belief.condition(0, 1.0)
        Gaussian(mean=[0.5], cov=[[1.5]])
    """

    mean: Array
    _factor: Array
    allow_singular: bool = static(default=False)

    def __init__(self, mean: Any, cov: Any, *, allow_singular: bool = False) -> None:
        vars(self).update(vars(_from_cov(mean, cov, allow_singular)))

    @staticmethod
    def _from_factor(mean: Array, factor: Array, allow_singular: bool = False) -> "Gaussian":
        return Gaussian._assemble(mean=mean, _factor=factor, allow_singular=allow_singular)

    @staticmethod
    @public_entrywise
    def from_precision(mean: Data, precision: Data) -> "Gaussian":
        """From the inverse of the covariance: a matrix, a vector or a scalar."""
        mean, precision = factors.broadcast("mean", mean, "precision", precision)
        if precision.ndim == 1:
            return Gaussian._from_factor(mean, 1 / factors.of_covariance("precision", precision))
        # In reverse order the precision's factor is upper, so the covariance's comes out lower.
        inverse = invert_lower(factors.of_covariance("precision", jnp.flip(precision)))
        return Gaussian._from_factor(mean, jnp.flip(inverse).T)

    @staticmethod
    @public_entrywise
    def from_cholesky(mean: Data, factor: Data) -> "Gaussian":
        """From a lower-triangular ``factor @ factor.T``, or from standard deviations."""
        mean, factor = factors.broadcast("mean", mean, "factor", factor)
        if factor.ndim == 2:
            require(jnp.triu(factor, 1) == 0, Fault.NOT_TRIANGULAR, "factor")
            factor = jnp.tril(factor)
        require(factors.pivots(factor) != 0, Fault.NOT_POSITIVE_DEFINITE, "factor")
        return Gaussian._from_factor(mean, factor * jnp.sign(factors.pivots(factor)))

    def replace(self, **changes: Any) -> "Gaussian":
        """A copy with a new ``mean``, ``cov`` or ``allow_singular``, checked as a new one is."""
        changes = {"allow_singular": self.allow_singular} | changes
        both = {"mean", "cov"} <= set(changes)
        return (Gaussian if both else self._replaced)(**changes)._with(columns=self.columns)

    def _shown(self) -> dict[str, Any]:
        singular = {"allow_singular": True} if self.allow_singular else {}
        return {"mean": self.mean, "cov": self._compact_cov} | singular

    def _rounding_shows(self) -> bool:
        mean = vars(self)["mean"]
        return bool(self._status.ndim) or resolution.rounding_shows(mean, self._factor)

    @property
    def _compact_cov(self) -> Array:
        return self.std**2 if self._factor.ndim == self.mean.ndim else self.cov

    @public_property
    def cov(self) -> Array:
        """The covariance matrix."""
        return factors.covariance(self._factor) + factors.null_slope(self._factor)

    @public_property
    def precision(self) -> Array:
        """The inverse of the covariance matrix."""
        require(factors.has_full_rank(self._factor), Fault.SINGULAR)
        return factors.inverse_covariance(self._factor)

    @public_property
    def cholesky(self) -> Array:
        """The lower-triangular L with ``L @ L.T == cov``."""
        return jnp.tril(factors.dense(self._factor))

    @public_property
    def std(self) -> Array:
        """The standard deviation of each coordinate."""
        return safe_sqrt(factors.variances(self._factor)) + factors.null_slope(self._factor)

    @public
    def dense(self) -> "Gaussian":
        """The same distribution in the full form that ``affine`` and ``observe`` return."""
        return self._from_factor(self.mean, factors.dense(self._factor), self.allow_singular)

    @public_entrywise
    def log_prob(self, x: Unchecked) -> Array:
        """The log density at each point."""
        return -(self._squared_distance(x) + self._rank() * LOG_2PI) / 2 - self._half_log_det()

    @public_entrywise
    def squared_mahalanobis(self, x: Unchecked) -> Array:
        """``(x - mean)ᵀ inv(cov) (x - mean)`` for each point. It is infinite off the support."""
        return self._squared_distance(x)

    @public_entrywise
    def whiten(self, x: Data) -> Array:
        """``inv(cholesky) (x - mean)``, which is standard normal if ``x`` is a draw."""
        x = self._points(x)
        if not self.allow_singular and self._factor.ndim == 2:
            return whiten_queries(self._factor, x - self.mean)
        if not self.allow_singular:
            return factors.whiten(self._factor, x - self.mean)
        white, possible = factors.whiten_on_support(self._factor, self.mean, x, given_eps("x"))
        require(possible, Fault.IMPOSSIBLE_VALUES, "x")
        return white

    @public_entrywise
    def sample(self, key: Array, shape: int | Sequence[int] = ()) -> Array:
        """Draws, of shape ``(*shape, d)``. They are differentiable in the mean and covariance."""
        white = jax.random.normal(key, (*draw_shape(shape), len(self.mean)), self.mean.dtype)
        return self.mean + factors.colour(self._factor, white)

    @public_entrywise
    def entropy(self) -> Array:
        """The differential entropy, in nats."""
        require(self.allow_singular | factors.has_full_rank(self._factor), Fault.SINGULAR)
        return self._rank() * (1 + LOG_2PI) / 2 + self._half_log_det()

    @public
    def principal_axes(self) -> geometry.PrincipalAxes:
        """``(variances, axes)``: the eigenvalues, largest first, and eigenvectors as columns."""
        return geometry.principal_axes(self._factor)

    @public
    def ellipse(self, mass: Parameter = 0.95) -> geometry.Ellipse:
        """``(centre, radii, axes)`` of the smallest region that holds ``mass``."""
        check_mass(mass)
        return geometry.ellipse(
            self.mean, self._factor, factors.has_full_rank(self._factor).sum(), mass
        )

    def marginal(self, index: Any) -> "Gaussian":
        """The Gaussian of the coordinates at ``index``: positions, a slice or a mask."""
        return self._marginal(conditioning.as_index(index, vars(self)["mean"], self.columns))

    def condition(self, index: Any, values: Any) -> "Gaussian":
        """The Gaussian of the other coordinates, given ``values`` for those at ``index``."""
        index = conditioning.as_index(index, mean := vars(self)["mean"], self.columns)
        conditioning.check_labels(values, index, mean.shape[-1], self.columns)
        return self._condition(index, values)

    @public
    def impute(self, x: Unchecked) -> tuple[Array, Array]:
        """Means and variances for the NaN in each row, given the rest of that row.

        Observed entries come back as they are, with variance 0. The pattern may be traced.
        """
        mean, var, log_prob = self._complete(x)
        require(log_prob > -jnp.inf, Fault.IMPOSSIBLE_VALUES, "x")
        return mean.reshape(x.shape), var.reshape(x.shape) + factors.null_slope(self._factor)

    @public
    def marginal_log_prob(self, x: Unchecked) -> Array:
        """The log density of the entries that are not NaN. It is 0 for a row that has none."""
        return self._complete(x)[2]

    @public_entrywise
    def affine(
        self, matrix: Parameter, noise: Parameter = None, offset: Parameter = None
    ) -> "Gaussian":
        """The distribution of ``y = matrix @ x + offset + noise``.

        ``noise`` is a covariance matrix, a vector of variances or one variance. It may be singular.
        """
        matrix = linear_system.check_system(len(self.mean), matrix, noise, offset)
        mean = matrix @ self.mean + (0 if offset is None else offset)
        factor = linear_system.push_forward(self._factor, matrix, noise, self.allow_singular)
        return self._derived(mean, factor)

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
        """The posterior of x, given the readings ``y = matrix @ x + offset + noise``.

        Args:
            y: The readings, ``(m,)``.
            matrix: ``(m, d)``.
            noise: A covariance matrix, a vector of variances or one variance. The last two cost
                O(m). It may be singular: a variance of 0 makes a reading exact.
            offset: ``(m,)`` or a scalar.
            weights: They divide the noise, and 0 drops a reading whatever it holds.
        """
        matrix = linear_system.check_system(len(self.mean), matrix, noise, offset)
        y, matrix, weights, offset = linear_system.check_readings(y, matrix, offset, weights)
        mean, factor = linear_system.update(
            self.mean, self._factor, y, matrix, weights, noise, offset, self.allow_singular
        )
        return self._derived(mean + factors.null_slope(self._factor), factor)

    @public
    def _replaced(self, allow_singular: bool, mean: Data = None, cov: Data = None) -> "Gaussian":
        mean, factor = self.mean if mean is None else mean, self._factor
        expect_shape("mean", mean, self.mean.shape, ())
        mean = jnp.broadcast_to(mean, self.mean.shape)
        if cov is not None:
            _, cov = factors.broadcast("mean", mean, "cov", cov)
            factor = factors.of_covariance("cov", cov, allow_singular)
        elif self.allow_singular and not allow_singular:
            require(factors.has_full_rank(factor), Fault.NOT_POSITIVE_DEFINITE, "cov")
        elif allow_singular and not self.allow_singular:
            factor = conditioning.select(factor, jnp.arange(len(mean)), singular=True)
        return self._from_factor(mean, factor, allow_singular)

    @public_entrywise
    def _marginal(self, index: Integers) -> "Gaussian":
        index, _ = conditioning.positions(index, len(self.mean))
        factor = conditioning.select(self._factor, index, self.allow_singular)
        return self._derived(take(self.mean, index), factor)

    @public_entrywise
    def _condition(self, index: Integers, values: Data) -> "Gaussian":
        index, rest = conditioning.positions(index, len(self.mean))
        values, hint = jnp.atleast_1d(values), f"`index` has {len(index)} entries. {BATCH_HINT}"
        expect_shape("values", values, index.shape, because=hint)
        mean, factor = conditioning.condition(
            self.mean, self._factor, index, rest, values, self.allow_singular
        )
        return self._derived(mean + factors.null_slope(self._factor), factor)

    def _derived(self, mean: Array, factor: Array) -> "Gaussian":
        """A Gaussian whose covariance comes from this one's."""
        on_pivots = np.eye(len(mean), dtype=bool) if factor.ndim == 2 else True
        factor = jnp.where(on_pivots, factor + factors.null_slope(self._factor), factor)
        return self._from_factor(mean, factor, self.allow_singular)

    def _points(self, x: Array) -> Array:
        """``x`` as points, at which this distribution must have a density."""
        require(self.allow_singular | factors.has_full_rank(self._factor), Fault.SINGULAR)
        factors.require_resolved(self.mean, self._factor)
        return factors.as_points(x, len(self.mean))

    def _squared_distance(self, x: Array) -> Array:
        x = self._points(x)
        if self.allow_singular:
            require(jnp.isfinite(x), Fault.MISSING_ENTRIES)
            white, possible = factors.whiten_on_support(self._factor, self.mean, x, given_eps("x"))
            return (white**2).sum(-1) + jnp.where(possible, 0, jnp.inf)
        squared = factors.squared_distance(self._factor, self.mean, x)
        require(~jnp.isnan(squared), Fault.MISSING_ENTRIES)  # This saves a pass over x.
        return squared

    def _rank(self) -> Any:
        if self.allow_singular:
            return (factors.pivots(self._factor) > 0).sum().astype(self.mean.dtype)
        return len(self.mean)

    def _half_log_det(self) -> Array:
        half = factors.half_log_pseudo_det if self.allow_singular else factors.half_log_det
        return half(self._factor)

    def _complete(self, x: Array) -> tuple[Array, Array, Array]:
        x = self._points(x)
        require(~jnp.isinf(x), Fault.INFINITE, "x")
        rows = x.reshape(math.prod(x.shape[:-1]), x.shape[-1])
        mean, var, log_prob = conditioning.complete_rows(
            self.mean, self._factor, rows, self.allow_singular
        )
        require(~jnp.isnan(log_prob), Fault.SINGULAR)
        return mean, var, log_prob.reshape(x.shape[:-1])


@public_entrywise
def _from_cov(mean: Data, cov: Data, allow_singular: bool) -> Gaussian:
    mean, cov = factors.broadcast("mean", mean, "cov", cov)
    factor = factors.of_covariance("cov", cov, allow_singular)
    return Gaussian._from_factor(mean, factor, allow_singular)
