"""Factors of estimated covariances, and which columns the others determine.

Forming a covariance squares the condition number. Where that leaves doubt, the factor comes from
the rows instead, and a column is dependent only if the others explain it to within its rounding.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.linalg import block_diag

from gaussjax.core.checks.rounding import eps
from gaussjax.core.numerics.floats import nonzero
from gaussjax.core.numerics.gram import differentiable_factor
from gaussjax.core.numerics.lapack import cholesky
from gaussjax.core.numerics.linalg import invert_lower, solve_factored
from gaussjax.core.transforms.control import rarely
from gaussjax.core.transforms.derivatives import derived_as, motion

_SAMPLE = 33  # rows, whose median is among the bulk even if a fifth of all rows are far off
_PRINTED = 16  # roundings of float64 in a number that was written with 15 digits
_ARITHMETIC = 32  # roundings of a column's length that a QR factorisation may lose
_DETAIL = 1 / 32  # A share of a column's spread that is never put down to rounding.


def typical(x: Array, weights: Array) -> tuple[Array, Array]:
    """A centre and a spread for each column that a few far rows do not move.

    They are the median of some rows, and the geometric mean of the gaps from it that are not 0.
    """
    x, weights = jax.lax.stop_gradient((x, weights))
    places = np.linspace(0, len(x) - 1, min(len(x), _SAMPLE)).astype(int)
    centre = jnp.sort(x[places], 0)[len(places) // 2] if len(x) else x.sum(0)
    gaps = jnp.abs(x - centre)
    real = (weights[:, None] > 0) & (gaps > _PRINTED * eps(x) * jnp.abs(centre))
    return centre, jnp.exp(jnp.log(jnp.where(real, gaps, 1)).sum(0) / nonzero(real.sum(0)))


class Rounding(NamedTuple):
    """How far rounding may have moved each column of some data."""

    relative: Array  # to the size of its entries
    limit: Array  # in its own units

    @classmethod
    def of(cls, x: Array, weights: Array, given_eps: float) -> "Rounding":
        """For rows that arrived in floats with this spacing, which hold small integers exactly."""
        x = jax.lax.stop_gradient(x)
        exact = ((x == jnp.rint(x)) & (jnp.abs(x) < 1 / given_eps)).all(0)
        relative = jnp.maximum(jnp.where(exact, 0, given_eps), _PRINTED * eps(x))
        return cls(relative, _DETAIL * typical(x, weights)[1])


class Elimination(NamedTuple):
    """What is left of each column of a root, once the independent ones before it are taken out."""

    factor: Array  # of the independent columns, with the identity in the others
    dependent: Array
    slopes: Array  # column j has those of a dependent column j on the independent ones
    slack: Array  # the deviation from that relation which rounding explains

    @classmethod
    def of(cls, root: Array, noise: Array, limit: Array | float = jnp.inf) -> "Elimination":
        """Modified Gram-Schmidt on the columns of ``root``, each of which is off by ``noise``."""
        root, noise, limit = jax.lax.stop_gradient((root, noise, limit))
        (m, d), lengths = root.shape, jnp.linalg.norm(root, axis=0)
        # Each column goes with its mix of the original ones. One product then measures its length,
        # and the rounding that the data and the arithmetic have put in it.
        errors = jnp.stack([noise, _ARITHMETIC * eps(root) * lengths]) ** 2
        measures = block_diag(jnp.ones((1, m), root.dtype), errors)

        def step(columns: Array, part: tuple[Array, Array]) -> tuple[Array, Array]:
            j, limit = part
            pivot, given, made = jnp.sqrt(measures @ columns[j] ** 2)
            slack = jnp.minimum(given, limit) + made
            unit = jnp.where(pivot <= slack, 0, columns[j] / pivot)
            shares = columns[:, :m] @ unit[:m]
            return columns - jnp.outer(shares * (jnp.arange(d) > j), unit), jnp.append(
                shares, slack
            )

        start = jnp.hstack([root.T, jnp.eye(d, dtype=root.dtype)])
        end, found = jax.lax.scan(
            step, start, (jnp.arange(d), jnp.minimum(limit, _DETAIL * lengths))
        )
        upper, slack, mixes = jnp.triu(found[:, :d]), found[:, d], end[:, m:]
        dependent = jnp.diag(upper) == 0
        slopes = jnp.where(~dependent[:, None] & dependent, -mixes.T, 0)
        return cls(restricted(upper.T, ~dependent), dependent, slopes, slack)

    @classmethod
    def of_clear(cls, cov: Array, sizes: Array, given_eps: float) -> tuple["Elimination", Array]:
        """By Cholesky's method, and whether that is accurate and leaves no column in doubt.

        ``sizes`` are the root mean squares of the columns before they were centred.
        """
        cov, sizes = jax.lax.stop_gradient((cov, sizes))
        factor, none = cholesky(cov), jnp.zeros_like(sizes)
        precisions = (invert_lower(factor) ** 2).sum(0)
        noise = len(cov) * (max(given_eps, _PRINTED * eps(cov)) * sizes) ** 2
        clear = precisions * jnp.maximum(eps(cov) ** 0.4 * jnp.diag(cov), noise) < 1
        return cls(factor, none > 0, jnp.zeros_like(cov), none), clear.all()

    def moving_with(self, cov: Array) -> "Elimination":
        """With the derivatives in ``cov``, among matrices that have these dependent columns."""
        factor = differentiable_factor(self.factor.T, restricted(cov, ~self.dependent))

        def regressed(slopes: Array, factor: Array, cov: Array, dependent: Array) -> Array:
            left = motion(cov) @ (jnp.diag(dependent) - slopes)
            return slopes + solve_factored(factor, jnp.where(dependent[:, None], 0, left))

        slopes = derived_as(regressed, self.slopes, factor, cov, self.dependent)
        return self._replace(factor=factor, slopes=slopes)

    @property
    def singular_factor(self) -> Array:
        """The factor of all the columns, in which the dependent ones have pivots of 0."""
        return (jnp.diag(~self.dependent) + self.slopes.T) @ self.factor


def restricted(cov: Array, kept: Array) -> Array:
    """A matrix or a vector of variances, with the identity in the columns that are not ``kept``."""
    if cov.ndim == 1:
        return jnp.where(kept, cov, 1)
    return jnp.where(kept[:, None] & kept, cov, jnp.eye(len(kept), dtype=cov.dtype))


def eliminated(
    cov: Array,
    sizes: Array,
    given_eps: float,
    from_rows: Callable[[], tuple[Array, Rounding]],
) -> Elimination:
    """Factor an estimated covariance. ``from_rows`` gives a root of it, and runs only in doubt."""

    def accurately() -> Elimination:
        root, rounding = from_rows()
        return Elimination.of(root, rounding.relative * sizes, rounding.limit)

    found, clear = Elimination.of_clear(cov, sizes, given_eps)
    return rarely(~clear, accurately, found).moving_with(cov)
