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
        """The log density at ``x``, which is ``(..., d, d)`` and positive definite."""
        d = self._scale.size
        expect_shape("x", x, (..., d, d))
        values = map_checked(
            lambda x: self._log_prob(given.factorised("x", x).cholesky()), x.reshape(-1, d, d)
        )
        return values.reshape(x.shape[:-2])

    @public
    def sample(self, key: Array, shape: int | Sequence[int] = ()) -> Array:
        """Draws, of shape ``(*shape, d, d)``. They are differentiable in both parameters."""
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
    """The scatter matrix of ``df`` Gaussian rows with covariance ``scale``. Any ``df > d - 1``."""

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
    """The conjugate prior of a covariance matrix. Any ``df > d - 1``."""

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
