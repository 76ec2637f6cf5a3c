"""What a conditioned Gaussian process answers."""

import math
from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.arguments import Rows, Targets, Weights
from gaussjax.core.blocks import map_in_blocks
from gaussjax.core.faults import Fault, require
from gaussjax.core.floats import eps, nonzero
from gaussjax.core.linalg import times
from gaussjax.core.public import public, public_property
from gaussjax.core.pytree import static
from gaussjax.core.result import Fitted
from gaussjax.core.rounding import given_eps
from gaussjax.core.shapes import expect_columns
from gaussjax.distributions.gaussian import Gaussian
from gaussjax.distributions.prediction import Prediction
from gaussjax.gp.process import Process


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

    @public_property
    def gp(self) -> Any:
        """The prior."""
        return self._gp

    @public
    def predict(self, x: Rows) -> Prediction:
        """The mean and variance at each row of ``x``, in memory linear in their number."""
        self._check_queries(x)

        def moments(x: Array) -> tuple[Array, Array]:
            mean, explained, doubted = self._project(x)
            left = jnp.maximum(self._gp.kernel._diagonal(x) - (explained**2).sum(1), 0)
            return mean, left + (doubted**2).sum(1)

        mean, var = map_in_blocks(moments, x, width=len(self._alpha))
        require(jnp.isfinite(mean), Fault.FUNCTION_NOT_FINITE)
        return Prediction(mean, var, var + self._gp.noise)

    @public
    def joint(self, x: Rows, noisy: bool = False) -> Gaussian:
        """The posterior over the function at ``x``, or over new observations if ``noisy``."""
        expect_columns(x, self._x.shape[1])
        self._gp._check(x)
        mean, explained, doubted = self._project(x)
        return self._gp._joint(x, mean, explained @ explained.T - doubted @ doubted.T, noisy)

    @public
    def loo(self) -> Prediction:
        """The prediction for each training row from all the others, in closed form.

        Each ``observed_var`` has the noise of that row's own weight. A row of weight 0 was not
        kept, so its variances are infinite.
        """
        (mean, var), kept = self._loo(), self._weights > 0
        var = jnp.where(kept, jnp.maximum(var, 0), jnp.inf)
        observed = var + self._gp.noise / nonzero(self._weights)
        return Prediction(jnp.where(kept, mean, 0), var, observed, _weights=self._weights)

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
        return path._with(_posterior=self._with(_alpha=self._drawn_alpha(second, path._prior_draw)))

    def _check_queries(self, x: Array) -> None:
        expect_columns(x, self._x.shape[1])
        if given_eps("x") > eps(x):  # JAX may have narrowed them, as it does timestamps.
            self._gp.kernel._check(x)

    def _project(self, x: Array) -> tuple[Array, Array, Array]:
        """The mean at ``x``, and roots of what the prior covariance loses and then regains."""
        cross = self._cross(x)
        return self._gp._mean_at(x) + times(cross, self._alpha), *self._roots(cross)

    def _grown(self, extra: int) -> Self:
        """With so many more rows of weight 0."""
        spare = jnp.broadcast_to(self._x[0] if len(self._x) else 1, (extra, self._x.shape[1]))
        y, weights = (jnp.pad(part, (0, extra)) for part in (self._y, self._weights))
        return self._with(_x=jnp.vstack([self._x, spare]), _y=y, _weights=weights)

    def _cross(self, x: Array) -> Array:
        """The kernels in the mean, at ``x``."""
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
        correction = map_in_blocks(lambda x: posterior._project(x)[0], x, len(posterior._alpha))
        values = self._prior_draw(x) + correction
        require(jnp.isfinite(values), Fault.FUNCTION_NOT_FINITE)
        return values

    def _prior_draw(self, x: Array) -> Array:
        rows, key = self._posterior._x, jax.random.wrap_key_data(self._key, impl="threefry2x32")
        origin = jax.lax.stop_gradient(rows[0]) if len(rows) else rows.sum(0) + 1
        features = self._posterior._gp.kernel._features(key, origin, self.features)
        sums = map_in_blocks(lambda x: features(x).sum(1), x, self.features)
        return sums / math.sqrt(self.features)
