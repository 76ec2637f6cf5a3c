"""The multivariate Student-t distribution."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.arguments import Data, Parameter
from gaussjax.core.public import public, public_property
from gaussjax.core.shapes import draw_shape
from gaussjax.core.special import log_kernel, log_unit_gamma
from gaussjax.distributions import factors
from gaussjax.distributions.scaled import Scaled, require_df


class StudentT(Scaled):
    """A Gaussian whose variance is uncertain, which gives it heavy tails.

    Args:
        df: The degrees of freedom, above 0.
        loc: The centre, ``(d,)`` or a scalar.
        scale: A matrix, its diagonal or a scalar. The covariance is ``df / (df - 2)`` times it.
    """

    loc: Array

    def __init__(self, df: Any, loc: Any, scale: Any) -> None:
        vars(self).update(vars(_build(df, loc, scale)))

    @public_property
    def mean(self) -> Array:
        """``loc``, if ``df > 1``."""
        require_df(self.df, above=1)
        return self.loc

    @property
    def mode(self) -> Array:
        """``loc``."""
        return self.loc

    @public_property
    def cov(self) -> Array:
        """The covariance matrix, if ``df > 2``."""
        require_df(self.df, above=2)
        return self.df / (self.df - 2) * factors.covariance(self._factor)

    @public
    def log_prob(self, x: Data) -> Array:
        """The log density at ``x``, which is ``(..., d)``."""
        d = len(self.loc)
        factors.require_resolved(self.loc, self._factor)
        squared = factors.squared_distance(self._factor, self.loc, factors.as_points(x, d))
        return log_kernel(squared, d, self.df) - factors.half_log_det(self._factor)

    @public
    def sample(self, key: Array, shape: int | Sequence[int] = ()) -> Array:
        """Draws, of shape ``(*shape, d)``. They are differentiable in all three parameters."""
        shape, (first, second), half = draw_shape(shape), jax.random.split(key), self.df / 2
        white = jax.random.normal(first, (*shape, len(self.loc)), half.dtype)
        log_precision = log_unit_gamma(second, half, white[..., :1])
        return self.loc + factors.colour(self._factor, white) * jnp.exp(-log_precision / 2)


@public
def _build(df: Parameter, loc: Data, scale: Data) -> StudentT:
    require_df(df, above=0)
    loc, scale = factors.broadcast("loc", loc, "scale", scale)
    return StudentT._assemble(df=df, loc=loc, _factor=factors.of_covariance("scale", scale))
