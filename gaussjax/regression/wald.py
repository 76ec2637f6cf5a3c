"""Wald's test of linear restrictions, some of which may follow from the others."""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.checks.faults import require
from gaussjax.core.checks.rounding import eps
from gaussjax.core.numerics.floats import nonzero
from gaussjax.core.numerics.lapack import decompose, solve_lower
from gaussjax.core.numerics.roots import triangularise
from gaussjax.distributions.faults import DistributionFault


class Restrictions(NamedTuple):
    """Independent restrictions on the whitened parameters. The rows that are not ``live`` are 0."""

    rows: Array  # orthonormal
    gaps: Array  # by how much the estimate misses each
    live: Array

    @classmethod
    def of(
        cls, matrix: Array, loadings: Array, params: Array, values: Array, rounding: Array
    ) -> Self:
        """From ``matrix @ params == values``, with ``params`` as ``loadings`` of whitened ones.

        ``rounding`` is that of each entry of ``[matrix | values]``. No statistic depends on how
        the restrictions are combined, so the combinations need no derivative.
        """
        rows, sizes = matrix @ loadings, jnp.abs(jax.lax.stop_gradient(loadings))
        lengths = nonzero(jnp.linalg.norm(jnp.abs(jax.lax.stop_gradient(matrix)) @ sizes, axis=1))
        square = jnp.pad(rows, ((0, 0), (0, max(len(rows) - rows.shape[1], 0))))
        vectors, spread, _ = decompose(
            jnp.linalg.svd, square / lengths[:, None], full_matrices=False
        )
        noise = 8 * eps(rows) + jnp.linalg.norm(rounding[:, :-1] @ sizes, axis=1) / lengths
        live = spread > noise @ jnp.abs(vectors) + 4 * eps(rows) * spread[0]
        inverse = jnp.where(live, 1 / nonzero(spread), 0)

        # A restriction that follows from the others must ask for the value that they imply.
        wanted = values / lengths
        slack = jnp.linalg.norm(noise) * jnp.linalg.norm(inverse * (wanted @ vectors))
        slack += jnp.linalg.norm(rounding[:, -1] / lengths + eps(rows) * jnp.abs(wanted))
        require(
            live | (jnp.abs(wanted @ vectors) <= 4 * slack),
            DistributionFault.IMPOSSIBLE_VALUES,
            "values",
        )

        combine = inverse[:, None] * vectors.T / lengths
        return cls(combine @ rows, combine @ (matrix @ params - values), live)

    def chi_squared(self, root: Array, free: Array | None = None) -> Array:
        """The squared Mahalanobis length of ``gaps``, given a root of the parameters' covariance.

        The parameters may move at no cost along the direction ``free``.
        """
        spread = jnp.hstack([self.rows @ root, jnp.diag(~self.live).astype(root.dtype)])
        factor = triangularise(spread)
        rounding = 4 * eps(root) * jnp.linalg.norm(jax.lax.stop_gradient(spread), axis=1)
        require(jnp.diag(factor) > rounding, DistributionFault.SINGULAR)
        gaps = solve_lower(factor, self.gaps)
        if free is not None:
            along = solve_lower(factor, self.rows @ free)
            gaps -= along * (along @ gaps) / nonzero(along @ along)
        return gaps @ gaps
