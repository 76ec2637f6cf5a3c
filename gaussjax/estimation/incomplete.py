"""The likelihood of rows with gaps, with its EM step and its observed information.

A Gaussian is held as the lower-triangular matrix that takes ``(1, x)`` to ``(1, u)``, with u
standard normal. Each of its rows is a regression on the columns before it. If those are seen
whenever it is, the loss is convex in that matrix.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from gaussjax.core.checks.rounding import eps
from gaussjax.core.numerics.lapack import cholesky, solve_lower
from gaussjax.core.numerics.linalg import diagonal, half_log_det
from gaussjax.core.transforms.blocks import map_in_blocks, sum_in_blocks
from gaussjax.core.transforms.entrywise import entrywise
from gaussjax.estimation.dependence import restricted
from gaussjax.optim.damped_newton import Quadratic
from gaussjax.optim.fixed_point import Step


class Incomplete(NamedTuple):
    """Standardised rows in which NaN marks a gap, and the share of the weight that each has."""

    rows: Array
    shares: Array

    def loss(self, whitener: Array) -> Array:
        """Minus the mean log likelihood, less its terms in log 2π."""
        return self.shares @ map_in_blocks(
            lambda rows: _completed(whitener, rows)[2], self.rows, whitener.size
        )

    def em_step(self, flat: Array) -> Step:
        """Whiten again by the expected moments of the whitened rows."""
        whitener = flat.reshape(self.rows.shape[1] + 1, -1)

        def block(rows: Array, shares: Array) -> tuple[Array, Array]:
            means, covs, losses = _completed(whitener, rows)
            return _expected(means, covs, losses, shares)

        loss, moments = sum_in_blocks(block, self.rows, self.shares, whitener.size)
        factor = cholesky(moments / moments[0, 0])
        move = jnp.abs(factor - jnp.eye(len(factor))).max()
        return Step(solve_lower(factor, whitener).ravel(), move, loss, _rounding(whitener, loss))

    def quadratic(self, whitener: Array) -> Quadratic:
        """The loss in the steps of ``moved``. Its Hessian is by Louis's formula (1982).

        That is the information of complete rows, less the covariance of their scores ``uⱼ uₐ``
        given what is seen. With u of mean m and covariance C, and ``S = C / 2 + m mᵀ``, Isserlis's
        theorem makes that covariance ``Cⱼₖ Sₐₑ + Sⱼₖ Cₐₑ + Cⱼₑ Sₐₖ + Sⱼₑ Cₐₖ``.
        """
        pairs = np.tril_indices(len(whitener))

        def block(rows: Array, shares: Array) -> tuple[Array, Array, Array]:
            means, covs, losses = _completed(whitener, rows)
            c = covs[:, *pairs]
            s = c / 2 + means[:, pairs[0]] * means[:, pairs[1]]
            return *_expected(means, covs, losses, shares), (shares[:, None] * c).T @ s

        loss, moments, products = sum_in_blocks(block, self.rows, self.shares, whitener.size)
        # Behind a barrier, or XLA would work out tables of indices while it compiles.
        k, e = jax.lax.optimization_barrier([jnp.asarray(part[1:], jnp.int32) for part in pairs])
        j, a, products = k[:, None], e[:, None], products + products.T
        missing = products[_place(j, k), _place(a, e)] + products[_place(j, e), _place(a, k)]
        complete = (j == k) * (moments[a, e] + ((j == a) & (k == e)))
        gradient = moments[k, e] - (k == e)
        return Quadratic(loss, gradient, complete - missing, _rounding(whitener, loss))


def lower(step: Array, size: int) -> Array:
    """A step as a lower-triangular matrix, whose first row is 0."""
    return jnp.zeros((size, size), step.dtype).at[np.tril_indices(size)].set(jnp.pad(step, (1, 0)))


def moved(whitener: Array, step: Array) -> Array:
    """The whitener after a step, which is itself in whitened units."""
    return whitener + lower(step, len(whitener)) @ whitener


def _place(i: Array, j: Array) -> Array:
    """Of an entry of a symmetric matrix, in the list of its lower triangle."""
    row = jnp.maximum(i, j)
    return row * (row + 1) // 2 + jnp.minimum(i, j)


def _rounding(whitener: Array, loss: Array) -> Array:
    return eps(loss) * (16 * (len(whitener) + jnp.abs(loss)) + (whitener**2).sum())


def _expected(means: Array, covs: Array, losses: Array, shares: Array) -> tuple[Array, Array]:
    """The loss, and the expected second moments of ``(1, u)``."""
    return shares @ losses, means.T * shares @ means + jnp.tensordot(shares, covs, 1)


@jax.jit
def _completed(whitener: Array, rows: Array) -> tuple[Array, Array, Array]:
    """For each row, the mean and covariance of ``(1, u)`` given what is seen, and the loss."""
    offset, slopes = whitener[1:, 0], jnp.tril(whitener[1:, 1:])
    one = jax.vmap(entrywise(_complete), (None, None, None, 0))
    means, covs, losses = one(offset, slopes, slopes.T @ slopes, rows)
    means = jnp.pad(means, ((0, 0), (1, 0)), constant_values=1)
    return means, jnp.pad(covs, ((0, 0), (1, 0), (1, 0))), losses - jnp.log(diagonal(slopes)).sum()


def _complete(offset: Array, slopes: Array, precision: Array, row: Array) -> tuple[Array, ...]:
    """The gaps leave u free in the span of their slopes. There it is still standard normal."""
    gaps = jnp.isnan(row)
    factor = cholesky(restricted(precision, gaps))
    basis = solve_lower(factor, jnp.where(gaps[:, None], slopes.T, 0))
    white = slopes @ jnp.where(gaps, 0, row) + offset
    for _ in range(2):  # The second pass takes out the rounding of the first.
        white -= basis @ white @ basis
    return white, basis.T @ basis, white @ white / 2 + half_log_det(diagonal(factor))
