"""How much of the function a sparse fit has taken for noise.

The bound cannot show it: with too few inducing points it is best at a smooth function and a large
noise, for which those points do suffice. But that noise is alike in neighbouring rows.
"""

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.numerics.floats import nonzero
from gaussjax.core.numerics.moments import spread
from gaussjax.gp.fitting.samples import scattered_rows
from gaussjax.gp.posterior import Posterior
from gaussjax.gp.process import Process

_PAIRS = 1024
_CLEAR = 4  # standard errors of a correlation, where some pairs come twice


def with_coarseness(
    posterior: Posterior[Process], weights: Array
) -> tuple[Posterior[Process], Array]:
    """The posterior with that share of its noise counted as function, and its coarseness.

    That is the same share or, if it is larger, that of the variance about the fit which the
    inducing points leave unexplained.
    """
    missed = _neighbour_correlation(posterior, weights)
    sums, noise = posterior._state.sums, posterior._gp.noise
    unexplained = sums.unexplained / (sums.unexplained + sums.rows * noise)
    return posterior._with(_missed=missed * noise), jnp.maximum(missed, unexplained)


def _neighbour_correlation(posterior: Posterior[Process], weights: Array) -> Array:
    """That of the residuals of nearest neighbours, or 0 if chance explains it.

    They are nearest under the kernel, in standard units or in one column, whichever shows most.
    The kernel knows which columns matter, unless it has given up on them.
    """
    x, y = posterior._x, posterior._y
    kernel, fixed, kept = jax.lax.stop_gradient((posterior._gp.kernel, x, weights > 0))
    variances, rates = kernel.evaluate_diagonal(fixed), 1 / nonzero(spread(fixed, 1.0 * kept))

    def neighbours(i: Array) -> Array:
        by_kernel = variances - 2 * kernel.evaluate_matrix(fixed[i, None], fixed)[0]
        by_column = ((fixed - fixed[i]) * rates).T ** 2
        others = kept & (jnp.arange(len(x)) != i)
        return jnp.where(
            others, jnp.vstack([by_kernel, by_column.sum(0), by_column]), jnp.inf
        ).argmin(1)

    rows = scattered_rows(weights, min(_PAIRS, len(x)))
    every = jnp.vstack([rows, jax.lax.map(neighbours, rows).T]).ravel()
    residuals = jnp.sqrt(nonzero(weights[every])) * (y[every] - posterior._mean(x[every]))
    own, near = jnp.split(kept[rows] * residuals.reshape(-1, len(rows)), [1])
    correlation = (2 * (own * near).sum(1) / nonzero((own**2 + near**2).sum(1))).max()
    return jnp.where(correlation > _CLEAR / jnp.sqrt(kept[rows].sum()), correlation, 0)
