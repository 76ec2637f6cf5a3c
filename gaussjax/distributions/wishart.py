"""Distributions over positive definite matrices, through Bartlett's triangular decomposition."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.calls.public import public, public_property
from gaussjax.core.calls.pytree import saved_as
from gaussjax.core.checks.arguments import Data, Parameter
from gaussjax.core.checks.arrays import ArrayLike
from gaussjax.core.checks.faults import require
from gaussjax.core.checks.loops import map_checked
from gaussjax.core.checks.shapes import BATCH_HINT, draw_shape, expect_shape
from gaussjax.core.numerics.floats import LOG_2PI
from gaussjax.core.numerics.lapack import solve_lower
from gaussjax.core.numerics.linalg import diagonal, half_log_det, whiten_rows
from gaussjax.core.numerics.special import stirling_error
from gaussjax.distributions.covariance import given
from gaussjax.distributions.covariance.dense import Dense
from gaussjax.distributions.faults import DistributionFault
from gaussjax.distributions.scaled import Scaled, require_df


class _MatrixDistribution(Scaled, ABC):
    _scale: Dense

    def __init__(self, df: ArrayLike, scale: ArrayLike) -> None:
        vars(self).update(vars(_build(type(self), df, scale)))

    @public
    def log_prob(self, x: Data) -> Array:
        """The log density at ``x``, which is ``(..., d, d)`` and positive definite.

        The class's docstring has the formula.

        Examples:
            >>> print(f"{gj.Wishart(df=2.0, scale=1.0).log_prob([[2.0]]):.3f}")  # χ²(2): -1 - log 2
            -1.693
        """
        d = self._scale.size
        expect_shape("x", x, (..., d, d))
        values = map_checked(
            lambda x: self._log_prob(given.factorised("x", x).cholesky()), x.reshape(-1, d, d)
        )
        return values.reshape(x.shape[:-2])

    @public
    def sample(self, key: Array, shape: int | Sequence[int] = ()) -> Array:
        """Draws, by Bartlett's decomposition. They are differentiable in both parameters.

        Args:
            key: A JAX random key.
            shape: The leading axes of the result, which is ``(*shape, d, d)``.

        Examples:
            >>> gj.Wishart(df=3.0, scale=[1.0, 4.0]).sample(jax.random.key(0), 5).shape
            (5, 2, 2)
        """
        roots = self._sample_roots(key, draw_shape(shape))
        return roots @ roots.mT

    def _log_prob(self, factor: Array) -> Array:
        """The log density at the matrix with this factor."""
        d, ratio = len(factor), self._ratio(factor)
        lag = jnp.arange(d, dtype=factor.dtype) / 2
        shape, value = self.df / 2 - lag, diagonal(ratio) ** 2 / 2
        # Gamma densities about their peaks, where terms of size df log df have cancelled exactly.
        relative = value / shape
        gammas = shape * (jnp.log(relative) - (relative - 1)) - stirling_error(shape)
        gammas += (jnp.log(shape) - LOG_2PI) / 2 + lag * jnp.log(value)
        normals = -(jnp.tril(ratio, -1) ** 2).sum() / 2 - d * (d - 1) / 4 * math.log(math.pi)
        return gammas.sum() + normals - (d + 1) * half_log_det(diagonal(factor))

    def _sample_roots(self, key: Array, shape: tuple[int, ...]) -> Array:
        d, dtype, (first, second) = self._scale.size, self.df.dtype, jax.random.split(key)
        halves = (self.df - jnp.arange(d, dtype=dtype)) / 2
        chi = jnp.exp((jax.random.loggamma(first, halves, (*shape, d), dtype) + math.log(2)) / 2)
        below = jnp.tril(jax.random.normal(second, (*shape, d, d), dtype), -1)
        standard = below + chi[..., None] * jnp.eye(d, dtype=dtype)
        return jnp.vectorize(self._root, signature="(d,d)->(d,d)")(standard)

    @abstractmethod
    def _ratio(self, factor: Array) -> Array:
        """The triangle whose squares sum to the trace in the density."""

    @abstractmethod
    def _root(self, standard: Array) -> Array:
        """A root of a draw, from the factor of a Wishart draw of unit scale."""


@saved_as("distributions.Wishart")
class Wishart(_MatrixDistribution):
    """The distribution of ``Σ xᵢ xᵢᵀ``, the scatter matrix of ν rows drawn from N(0, S).

        p(X) ∝ det(X)^((ν - d - 1) / 2) exp(-tr(inv(S) X) / 2)

    Args:
        df: The degrees of freedom ν, any number above ``d - 1``.
        scale: S: a ``(d, d)`` matrix, its diagonal, or a scalar if d is 1.

    Examples:
        >>> print(gj.Wishart(df=3.0, scale=[1.0, 4.0]).mean.diagonal())
        [ 3. 12.]
    """

    __init__ = _MatrixDistribution.__init__

    @public_property
    def mean(self) -> Array:
        """``df * scale``."""
        return self.df * self._scale.matrix()

    @public_property
    def mode(self) -> Array:
        """``(df - d - 1) * scale``, if ``df >= d + 1``."""
        least = self._scale.size + 1
        require(self.df >= least, DistributionFault.DF_TOO_SMALL, least)
        return (self.df - least) * self._scale.matrix()

    def _ratio(self, factor: Array) -> Array:
        return solve_lower(self._scale.factor, factor)

    def _root(self, standard: Array) -> Array:
        return self._scale.cholesky() @ standard


@saved_as("distributions.InverseWishart")
class InverseWishart(_MatrixDistribution):
    """The conjugate prior of a covariance matrix X, whose inverse is ``Wishart(ν, inv(S))``.

        p(X) ∝ det(X)^(-(ν + d + 1) / 2) exp(-tr(S inv(X)) / 2)

    Args:
        df: The degrees of freedom ν, any number above ``d - 1``.
        scale: S: a ``(d, d)`` matrix, its diagonal, or a scalar if d is 1.

    Examples:
        >>> print(gj.InverseWishart(df=5.0, scale=[1.0, 4.0]).mean.diagonal())  # S / (ν - d - 1)
        [0.5 2. ]
    """

    __init__ = _MatrixDistribution.__init__

    @public_property
    def mean(self) -> Array:
        """``scale / (df - d - 1)``, if ``df > d + 1``."""
        require_df(self.df, above=self._scale.size + 1)
        return self._scale.matrix() / (self.df - self._scale.size - 1)

    @public_property
    def mode(self) -> Array:
        """``scale / (df + d + 1)``."""
        return self._scale.matrix() / (self.df + self._scale.size + 1)

    def _ratio(self, factor: Array) -> Array:
        return solve_lower(factor, self._scale.cholesky())

    def _root(self, standard: Array) -> Array:
        return whiten_rows(standard, self._scale.cholesky())


@public
def _build(kind: type[_MatrixDistribution], df: Parameter, scale: Data) -> _MatrixDistribution:
    d = len(jnp.atleast_1d(scale))
    expect_shape("scale", scale, (d, d), (d,), (), because=BATCH_HINT)
    require_df(df, above=d - 1)
    factor = given.factorised("scale", jnp.atleast_1d(scale)).cholesky()
    return kind._assemble(df=df, _scale=Dense(factor))
