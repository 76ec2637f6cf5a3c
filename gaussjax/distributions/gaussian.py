"""The multivariate normal distribution."""

from collections.abc import Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from gaussjax.core.arguments import Data, Integers, Maskable, Parameter, Unchecked, Weights
from gaussjax.core.faults import Fault, require
from gaussjax.core.linalg import LOG_2PI, checked_cholesky, eps, solve_lower
from gaussjax.core.public import public, public_property
from gaussjax.core.result import Result
from gaussjax.core.roots import triangularise
from gaussjax.core.shapes import BATCH_HINT, expect_shape
from gaussjax.distributions import linear_system


class Gaussian(Result):
    """A multivariate normal distribution.

    Args:
        mean: ``(d,)``, or a scalar for all coordinates.
        cov: A ``(d, d)`` matrix, a vector of variances or one variance.

    >>> belief = gj.Gaussian([0.0, 0.0], [[2.0, 1.0], [1.0, 2.0]])
    >>> belief.condition(0, 1.0)
    Gaussian(mean=[0.5], cov=[[1.5]])
    """

    mean: Array
    _factor: Array  # lower triangular

    def __init__(self, mean: Any, cov: Any) -> None:
        vars(self).update(vars(_from_cov(mean, cov)))

    @classmethod
    def _from_factor(cls, mean: Array, factor: Array) -> Self:
        return cls._assemble(mean=mean, _factor=factor)

    def replace(self, **changes: Any) -> "Gaussian":
        """A copy with a new ``mean`` or ``cov``, checked as a new Gaussian is."""
        return Gaussian(**{"mean": self.mean, "cov": self.cov} | changes)

    def _shown(self) -> dict[str, Any]:
        return {"mean": self.mean, "cov": self.cov}

    @public_property
    def cov(self) -> Array:
        """The covariance matrix."""
        return self._factor @ self._factor.T

    @public
    def log_prob(self, x: Data) -> Array:
        """The log density at ``x``, which is ``(..., d)``."""
        d = len(self.mean)
        x = as_points(x, d)
        pivots, std = jnp.diag(self._factor), jnp.linalg.norm(self._factor, axis=1)
        require(pivots > 8 * eps(x) * std, Fault.SINGULAR)
        require(jnp.abs(self.mean) * eps(x) <= std / 10, Fault.COARSE_MEAN)
        whitened = solve_lower(self._factor, (x - self.mean).reshape(-1, d).T)
        squared = (whitened**2).sum(0).reshape(x.shape[:-1])
        return -(squared + d * LOG_2PI) / 2 - jnp.log(pivots).sum()

    @public
    def sample(self, key: Array, shape: int | Sequence[int] = ()) -> Array:
        """Draws, of shape ``(*shape, d)``. They are differentiable in the mean and covariance."""
        shape = (*np.atleast_1d(shape).astype(int).tolist(), len(self.mean))
        return self.mean + jax.random.normal(key, shape, self.mean.dtype) @ self._factor.T

    @public
    def marginal(self, index: Integers) -> "Gaussian":
        """The Gaussian of the coordinates at ``index``, in that order."""
        index = _positions(index, len(self.mean))
        return self._with(mean=self.mean[index], _factor=triangularise(self._factor[index]))

    @public
    def condition(self, index: Integers, values: Data) -> "Gaussian":
        """The Gaussian of the other coordinates, given ``values`` for those at ``index``."""
        d = len(self.mean)
        index, values = _positions(index, d), jnp.atleast_1d(values)
        k = len(index)
        expect_shape("values", values, (k,), because=f"`index` has {k} entries. {BATCH_HINT}")
        (rest,) = jnp.nonzero(jnp.ones(d, bool).at[index].set(False), size=d - k)
        factor = triangularise(self._factor[jnp.concatenate([index, rest])])
        whitened = solve_lower(factor[:k, :k], values - self.mean[index])
        return self._with(mean=self.mean[rest] + factor[k:, :k] @ whitened, _factor=factor[k:, k:])

    @public
    def affine(
        self, matrix: Parameter, noise: Parameter = None, offset: Parameter = None
    ) -> "Gaussian":
        """The distribution of ``y = matrix @ x + offset + noise``.

        ``noise`` is a covariance matrix, a vector of variances or one variance. It may be singular.
        """
        matrix = linear_system.check_system(len(self.mean), matrix, noise, offset)
        mean = matrix @ self.mean + (0 if offset is None else offset)
        factor = linear_system.push_forward(matrix @ self._factor, noise, False)
        return self._with(mean=mean, _factor=factor)

    @public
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
            noise: A positive definite covariance matrix, a vector of variances or one variance.
                A variance of 0 makes a reading exact. Without a matrix the cost is linear in m.
            offset: ``(m,)`` or a scalar.
            weights: They divide the noise, and 0 drops a reading whatever it holds.
        """
        matrix = linear_system.check_system(len(self.mean), matrix, noise, offset)
        m, y = len(matrix), jnp.atleast_1d(y)
        weights = jnp.ones(m, y.dtype) if weights is None else weights
        expect_shape("y", y, (m,), because=f"`matrix` has {m} rows. {BATCH_HINT}")
        expect_shape("weights", weights, (m,), (), because=f"`matrix` has {m} rows.")
        kept = jnp.broadcast_to(weights > 0, m)
        y, offset = jnp.where(kept, y, 0), jnp.where(kept, 0 if offset is None else offset, 0)
        matrix = jnp.where(kept[:, None], matrix, 0)
        for name, value in {"y": y, "matrix": matrix, "offset": offset}.items():
            require(jnp.isfinite(value), Fault.NOT_FINITE, name)
        innovation = y - offset - matrix @ self.mean
        weights = jnp.broadcast_to(weights, m)
        shift, factor = linear_system.update(self._factor, matrix, innovation, noise, weights)
        return self._with(mean=self.mean + shift, _factor=factor)


@public
def _from_cov(mean: Data, cov: Data) -> Gaussian:
    expect_shape("mean", mean, ("d",), (), because=BATCH_HINT)
    d = len(mean) if mean.ndim else len(jnp.atleast_1d(cov))
    expect_shape("cov", cov, (d, d), (d,), (), because=f"`mean` has {d} entries. {BATCH_HINT}")
    if cov.ndim < 2:
        cov = jnp.diag(jnp.broadcast_to(cov, d))
    return Gaussian._from_factor(jnp.broadcast_to(mean, d), checked_cholesky("cov", cov))


def as_points(x: Array, d: int) -> Array:
    """``x`` as ``(..., d)``. In one dimension the last axis may be left out."""
    if d == 1 and x.ndim < 2 and x.shape != (1,):
        return x[..., None]
    expect_shape("x", x, (..., d), because=f"The distribution has {d} coordinates.")
    return x


def _positions(index: Array, d: int) -> Array:
    """Distinct positions among ``d``, with negative ones counted from the end."""
    index = jnp.atleast_1d(index)
    expect_shape("index", index, ("k",))
    if len(index) > d:
        raise ValueError(f"`index` has {len(index)} entries, but there are {d} coordinates.")
    index = jnp.where(index < 0, index + d, index)
    require((index[:, None] == jnp.arange(d)).any(0).sum() == len(index), Fault.BAD_INDEX, "index")
    return index
