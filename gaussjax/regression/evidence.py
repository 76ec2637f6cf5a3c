"""The evidence and the posterior of a linear model, from rows that may have been compressed."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.floats import LOG_2PI
from gaussjax.core.gram import differentiable_factor, gram_root, reflected, reflected_columns
from gaussjax.core.lapack import solve_lower
from gaussjax.core.linalg import solve_factored, times, whiten_queries
from gaussjax.distributions import factors
from gaussjax.regression.digest import Digest


def standardised(rows: Array, mean: Array, factor: Array) -> tuple[Array, Array]:
    """Rows ``[x | y]`` as ``A`` and ``b``, for the u in ``coef = mean + factor @ u``."""
    return factors.loadings(factor, rows[:, :-1]), rows[:, -1] - times(rows, jnp.append(mean, 0))


def _plus_identity(rows: Array, gram: Array | None, wide: bool = False) -> Array:
    """The factor of ``I + rowsᵀ rows``, or if ``wide`` of ``I + rows rowsᵀ``.

    If ``gram`` is given, derivatives come from that.
    """
    product, reflect = (rows @ rows.T, reflected_columns) if wide else (rows.T @ rows, reflected)
    identity = jnp.eye(len(product), dtype=rows.dtype)
    root = gram_root(product + identity, lambda: reflect(rows, identity))
    return differentiable_factor(root.upper, (product if gram is None else gram) + identity)


class Belief(NamedTuple):
    """The posterior of u, whose prior is standard normal, given ``b = A u`` plus unit noise.

    ``factor`` is that of its precision ``I + AᵀA``. For a wide digest it is that of ``I + A Aᵀ``.
    """

    mean: Array
    factor: Array
    log_evidence: Array

    def variance(self, loadings: Array, wide: Array | None) -> Array:
        """That of ``loadings @ u``, for each row of ``loadings``. ``wide`` is A, if it is."""
        if wide is None:
            return (whiten_queries(self.factor, loadings) ** 2).sum(1)
        # As a sum of squares: the prior less what is explained would cancel.
        gain = solve_factored(self.factor, wide @ loadings.T)
        return ((loadings - gain.T @ wide) ** 2).sum(1) + (gain**2).sum(0)


def infer(digest: Digest, mean: Array, factor: Array, noise: Array, dense: bool = False) -> Belief:
    """Update the prior with this ``mean`` and ``factor``. ``dense`` forms the d by d precision."""
    a, b = (part * jax.lax.rsqrt(noise) for part in standardised(digest.rows, mean, factor))
    if (gram := digest.gram) is not None or dense:
        if gram is not None:
            half = jnp.column_stack(standardised(gram, mean, factor))
            gram = jnp.column_stack(standardised(half.T, mean, factor)) / noise
        whole = _plus_identity(jnp.column_stack([a, b]), gram)
        lower, misfit = whole[:-1, :-1], whole[-1, -1] ** 2 - 1
        shift = solve_lower(lower, whole[-1, :-1], transpose=True)
    else:
        lower = _plus_identity(a, None, wide=True)
        misfit, shift = (solve_lower(lower, b) ** 2).sum(), times(solve_factored(lower, b), a)
    volume = (digest.count - digest.intercept) * (LOG_2PI + jnp.log(noise)) - digest.log_weights
    volume += jnp.log(digest.mass) if digest.intercept else 0
    return Belief(shift, lower, -(misfit + volume) / 2 - factors.half_log_det(lower))
