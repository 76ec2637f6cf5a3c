"""The multivariate Student-t distribution."""

from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.calls.padding import padded_queries
from gaussjax.core.calls.public import public, public_property
from gaussjax.core.calls.pytree import saved_as
from gaussjax.core.checks.arguments import Data, Parameter
from gaussjax.core.checks.arrays import ArrayLike
from gaussjax.core.checks.shapes import as_points, draw_shape
from gaussjax.core.numerics.special import log_kernel, log_unit_gamma
from gaussjax.distributions.covariance import given
from gaussjax.distributions.covariance.base import Covariance
from gaussjax.distributions.scaled import Scaled, require_df


@saved_as("distributions.StudentT")
class StudentT(Scaled):
    """A Gaussian whose variance is uncertain, which gives it heavy tails.

        p(x) ∝ (1 + (x - μ)ᵀ inv(Σ) (x - μ) / ν)^(-(ν + d) / 2)

    Args:
        df: The degrees of freedom ν, above 0.
        loc: The centre μ, ``(d,)`` or a scalar.
        scale: Σ: a matrix, its diagonal, a scalar or a ``Covariance``. The covariance is
            ``df / (df - 2)`` times it.

    Examples:
        >>> print(gj.StudentT(df=4.0, loc=0.0, scale=1.0).cov)
        [[2.]]
    """

    loc: Array

    def __init__(self, df: ArrayLike, loc: ArrayLike, scale: ArrayLike | Covariance) -> None:
        build: Callable[..., StudentT] = (
            _from_structure if isinstance(scale, Covariance) else _build
        )
        vars(self).update(vars(build(df, loc, scale)))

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
        return self.df / (self.df - 2) * self._scale.matrix()

    @public
    @padded_queries(lambda self: len(vars(self)["loc"]), also=("x",))
    def log_prob(self, x: Data) -> Array:
        """The log density at ``x``, which is ``(..., d)``.

        With m the squared Mahalanobis distance ``(x - μ)ᵀ inv(Σ) (x - μ)``:

            p(x) = Γ((ν + d) / 2) / (Γ(ν / 2) √det(νπ Σ)) (1 + m / ν)^(-(ν + d) / 2)

        Examples:
            >>> cauchy = gj.StudentT(df=1.0, loc=0.0, scale=1.0)
            >>> print(f"{cauchy.log_prob(0.0):.3f}")  # -log π
            -1.145
        """
        d = len(self.loc)
        self._scale.require_resolved(self.loc)
        squared = self._scale.squared_distance(as_points(x, d), self.loc)
        return log_kernel(squared, d, self.df) - self._scale.half_log_det()

    @public
    def sample(self, key: Array, shape: int | Sequence[int] = ()) -> Array:
        """Draws ``μ + z √(ν / u)``, with z from N(0, Σ) and u from χ²(ν).

        They are differentiable in all three parameters.

        Args:
            key: A JAX random key.
            shape: The leading axes of the result, which is ``(*shape, d)``.

        Examples:
            >>> gj.StudentT(df=4.0, loc=0.0, scale=1.0).sample(jax.random.key(0), 5).shape
            (5, 1)
        """
        shape, (first, second), half = draw_shape(shape), jax.random.split(key), self.df / 2
        gaps = self._scale.draw(first, shape)
        return self.loc + gaps * jnp.exp(-log_unit_gamma(second, half, gaps[..., :1]) / 2)


@public
def _build(df: Parameter, loc: Data, scale: Data) -> StudentT:
    require_df(df, above=0)
    loc, scale = given.broadcast("loc", loc, "scale", scale)
    return StudentT._assemble(df=df, loc=loc, _scale=given.factorised("scale", scale))


@public
def _from_structure(df: Parameter, loc: Data, scale: Covariance) -> StudentT:
    require_df(df, above=0)
    loc = given.broadcast_to_structure("loc", loc, scale)
    return StudentT._assemble(df=df, loc=loc, _scale=scale)
