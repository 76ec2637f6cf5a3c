"""What a conditioned Gaussian process answers."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.arguments import Parameter, Rows, Targets, UncheckedRows, Weights
from gaussjax.core.blocks import map_in_blocks
from gaussjax.core.checks import all_finite
from gaussjax.core.faults import Fault, require
from gaussjax.core.floats import eps, nonzero
from gaussjax.core.linalg import times
from gaussjax.core.public import public, public_property
from gaussjax.core.pytree import static
from gaussjax.core.result import Fitted
from gaussjax.core.rounding import given_eps
from gaussjax.core.shapes import expect_columns, expect_shape
from gaussjax.distributions.gaussian import Gaussian
from gaussjax.distributions.prediction import Prediction
from gaussjax.gp.process import Process
from gaussjax.gp.trend import Design, FittedTrend
from gaussjax.kernels import Kernel


class Posterior(Fitted):
    """A Gaussian process conditioned on data. Its mean is the prior's plus a sum of kernels.

    Attributes:
        log_evidence: The log marginal likelihood of those data, or a sparse GP's bound on it.
    """

    log_evidence: Array
    _gp: Process
    _x: Array
    _y: Array
    _weights: Array
    _alpha: Array  # the weight of each kernel in the mean
    _trend: FittedTrend | None = dataclasses.field(default=None, kw_only=True)
    # The part of a coarse fit's noise that is detail of the function.
    _missed: Array | None = dataclasses.field(default=None, kw_only=True)

    @public_property
    def gp(self) -> Any:
        """The prior."""
        return self._gp

    @public_property
    def trend(self) -> Gaussian:
        """The posterior of a ``Trend``'s coefficients: the intercept, and then each slope."""
        if self._trend is None:
            raise ValueError("This GP has no trend. Give it mean=gj.Trend().")
        return self._trend.gaussian()

    @public
    def predict(self, x: UncheckedRows, weights: Parameter = None) -> Prediction:
        """The mean and variance at each row of ``x``, in memory linear in their number.

        A new observation has noise ``noise / weights``. At weight 0 that is infinite, and the row
        may hold anything.
        """
        expect_columns(x, self._x.shape[1])
        usable = jnp.array(True)
        if weights is not None:
            expect_shape("weights", weights, (len(x),), (), because=f"`x` has {len(x)} rows.")
            require(weights >= 0, Fault.NEGATIVE, "weights")
            weights = jnp.broadcast_to(weights, len(x))
            usable = (weights > 0) | jnp.isfinite(x).all(1)
            x = jnp.where(usable[:, None], x, jax.lax.stop_gradient(self._some_row))
        require(all_finite(x), Fault.PARAMETER_NOT_FINITE, "x")
        mean, var = self._moments(x)
        var = jnp.where(usable & self._determines(x), var, jnp.inf)
        return self._prediction(jnp.where(usable, mean, 0), var, weights)

    @public
    def components(self, x: Rows) -> tuple[Prediction, ...]:
        """A prediction for each term of a sum of kernels, such as a slow change and a season.

        Their means add up to that of ``predict``, less the prior mean or the trend. Their variances
        do not add up, because the data tell less about each term than about the sum.
        """
        moments = (self._moments(x, term) for term in self._gp.kernel._addends())
        return tuple(Prediction(mean, var, var + self._gp.noise) for mean, var in moments)

    @public
    def joint(self, x: Rows, noisy: bool = False) -> Gaussian:
        """The posterior over the function at ``x``, or over new observations if ``noisy``."""
        expect_columns(x, self._x.shape[1])
        self._gp._check(x)
        require(self._determines(x), Fault.UNDETERMINED_TREND)
        mean, explained, doubted = self._project(x)
        lost = explained @ explained.T - doubted @ doubted.T
        if self._missed is not None and not noisy:
            lost -= self._missed * jnp.eye(len(x), dtype=x.dtype)
        return self._gp._joint(x, mean, lost, noisy)

    @public
    def loo(self) -> Prediction:
        """The prediction for each training row from all the others, in closed form.

        Each ``observed_var`` has the noise of that row's own weight. A row of weight 0 was not
        kept, so its variances are infinite, as are those of a row that a ``Trend`` rests on.
        """
        (mean, var), kept = self._loo(), self._predictable()
        var = jnp.where(kept, jnp.maximum(var, 0), jnp.inf)
        return self._prediction(jnp.where(kept, mean, 0), var, self._weights)

    @public
    def add(self, x: Rows, y: Targets, *, weights: Weights = None) -> Self:
        """The posterior after these rows too. Each fills a row of weight 0, so no shape changes.

        For an exact GP each costs O(n²). To make room, give ``condition`` a ``capacity``.
        """
        expect_columns(x, self._x.shape[1])
        self._gp._check(x)
        require((weights > 0).sum() <= (self._weights == 0).sum(), Fault.NO_ROOM)
        if not len(self._x):
            return self
        slots = jnp.nonzero(self._weights == 0, size=len(x))[0][jnp.cumsum(weights > 0) - 1]
        slots = jnp.where(weights > 0, slots, len(self._x))
        rows = zip(("_x", "_y", "_weights"), (x, y, weights), strict=True)
        stored = {name: vars(self)[name].at[slots].set(new, mode="drop") for name, new in rows}
        if trend := self._trend:
            zeros = {"_y": jnp.zeros_like(self._y)}
            bare = self._with(
                log_evidence=trend.log_normaliser, _alpha=0 * self._alpha, _trend=None
            )
            posterior = bare._extended(x, 0 * y, weights, stored | zeros)._with_trend(stored["_y"])
        else:
            posterior = self._extended(x, y, weights, stored)
        require(~jnp.isnan(posterior.log_evidence), Fault.GRAM_SINGULAR)
        return posterior

    @public
    def sample_path(self, key: Array, features: int = 1024) -> "SamplePath":
        """A draw of the function, which can be evaluated and differentiated anywhere.

        It is a draw from the prior, made of so many random ``features``, and then corrected by the
        data (Wilson et al., 2020). Over draws, its mean and covariance are exactly the posterior's.
        """
        first, second = jax.random.split(key)
        path = SamplePath(
            self, jax.random.bits(first, (2,), "uint32"), features, columns=self.columns
        )
        drawn = self._with(_alpha=self._drawn_alpha(second, path._prior_draw))
        if trend := self._trend:
            shift = trend.draw(jax.random.fold_in(second, 1))
            alpha, coef = drawn._alpha - trend.alphas @ shift, trend.coef + shift
            drawn = drawn._with(_alpha=alpha, _trend=trend._with(coef=coef))
        return path._with(_posterior=drawn)

    def _check_queries(self, x: Array) -> None:
        expect_columns(x, self._x.shape[1])
        if given_eps("x") > eps(x):  # JAX may have narrowed them, as it does timestamps.
            self._gp.kernel._check(x)

    def _determines(self, x: Array) -> Array:
        return self._trend.design.determines(x) if self._trend else jnp.array(True)

    def _predictable(self) -> Array:
        """The training rows that have weight, unless their leverage in a trend is 1."""
        if self._trend is None:
            return self._weights > 0
        leverage = self._weights * (self._trend.design.basis(self._x) ** 2).sum(1)
        return (self._weights > 0) & (1 - leverage > 64 * len(self._trend.coef) * eps(leverage))

    def _prediction(self, mean: Array, var: Array, weights: Array | None) -> Prediction:
        missed = 0 if self._missed is None else self._missed
        noise = self._gp.noise - missed
        if weights is not None:
            noise = jnp.where(weights > 0, noise / nonzero(weights), jnp.inf)
        return Prediction(mean, var + missed, var + missed + noise, _weights=weights)

    def _moments(self, x: Array, term: Kernel | None = None) -> tuple[Array, Array]:
        """The means and variances of the function, or of the part with that ``term``'s kernel."""
        self._check_queries(x)

        def moments(x: Array) -> tuple[Array, Array]:
            mean, explained, doubted = self._project(x, term)
            left = jnp.maximum((term or self._gp.kernel)._diagonal(x) - (explained**2).sum(1), 0)
            return mean, left + (doubted**2).sum(1)

        mean, var = map_in_blocks(moments, x, width=len(self._alpha))
        require(jnp.isfinite(mean), Fault.FUNCTION_NOT_FINITE)
        return mean, var

    def _mean(self, x: Array) -> Array:
        return map_in_blocks(lambda x: self._project(x)[0], x, len(self._alpha))

    def _project(self, x: Array, term: Kernel | None = None) -> tuple[Array, Array, Array]:
        """The mean at ``x``, and E and D such that the covariance is ``K - E Eᵀ + D Dᵀ``."""
        cross = self._cross(term or self._gp.kernel, x)
        mean, (explained, doubted) = times(cross, self._alpha), self._roots(cross)
        if trend := self._trend:
            doubted = jnp.hstack([doubted, trend.root(None if term else x, cross)])
        if term is None:
            mean += trend.design.basis(x) @ trend.coef if trend else self._gp._mean_at(x)
        return mean, explained, doubted

    def _with_trend(self, y: Array) -> Self:
        """The posterior given ``y`` under the GP's ``Trend``, from this one given zeros."""
        design = Design.of(self._gp.mean, self._x, y, self._weights)
        alphas, gram = self._solve(design.columns(self._x, y, self._weights))
        shift, factor, score = design.regress(gram)
        coef, alpha = design.least_squares + shift, alphas[:, -1] - alphas[:, :-1] @ shift
        trend = FittedTrend(design, coef, factor, alphas[:, :-1], self.log_evidence)
        return self._with(log_evidence=self.log_evidence + score, _y=y, _alpha=alpha, _trend=trend)

    @property
    def _some_row(self) -> Array:
        """A point at which the model is known to be defined."""
        return self._x[0] if len(self._x) else jnp.ones(self._x.shape[1], self._x.dtype)

    def _grown(self, extra: int) -> Self:
        """With so many more rows of weight 0."""
        spare = jnp.broadcast_to(self._some_row, (extra, self._x.shape[1]))
        y, weights = (jnp.pad(part, (0, extra)) for part in (self._y, self._weights))
        return self._with(_x=jnp.vstack([self._x, spare]), _y=y, _weights=weights)

    def _cross(self, kernel: Kernel, x: Array) -> Array:
        """The kernels in the mean, or one term of each, at ``x``."""
        raise NotImplementedError

    def _solve(self, columns: Array) -> tuple[Array, Array]:
        """The kernels' weights if each of the columns V were y, and ``Vᵀ inv(C) V``."""
        raise NotImplementedError

    def _roots(self, cross: Array) -> tuple[Array, Array]:
        raise NotImplementedError

    def _loo(self) -> tuple[Array, Array]:
        """The means and latent variances, which are arbitrary where the weight is 0."""
        raise NotImplementedError

    def _extended(self, x: Array, y: Array, weights: Array, stored: dict[str, Array]) -> Self:
        """After these rows. ``stored`` has the fields that hold all the rows, these included."""
        raise NotImplementedError

    def _drawn_alpha(self, key: Array, prior_draw: Callable[[Array], Array]) -> Array:
        """The weights of the kernels that turn a draw from the prior into one from this."""
        raise NotImplementedError


class SamplePath(Fitted):
    """One function from a posterior. Call it on rows."""

    _posterior: Posterior
    _key: Array  # the data of a Threefry key, whatever kind the user's was
    features: int = static()

    @public
    def __call__(self, x: Rows) -> Array:
        """The function's value at each row."""
        posterior = self._posterior
        posterior._check_queries(x)
        require(posterior._determines(x), Fault.UNDETERMINED_TREND)
        values = self._prior_draw(x) + posterior._mean(x)
        require(jnp.isfinite(values), Fault.FUNCTION_NOT_FINITE)
        return values

    def _prior_draw(self, x: Array) -> Array:
        key = jax.random.wrap_key_data(self._key, impl="threefry2x32")
        origin = jax.lax.stop_gradient(self._posterior._some_row)
        features = self._posterior._gp.kernel._features(key, origin, self.features)
        sums = map_in_blocks(lambda x: features(x).sum(1), x, self.features)
        return sums / math.sqrt(self.features)
