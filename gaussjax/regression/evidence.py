"""The evidence and the posterior of a linear model, from rows that may have been compressed."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.control import motion
from gaussjax.core.floats import LOG_2PI, nonzero, safe_sqrt
from gaussjax.core.gram import differentiable_factor, gram_root, reflected, reflected_columns
from gaussjax.core.linalg import solve_factored, solve_lower, whiten_queries
from gaussjax.core.moments import scatter, weighted_mean
from gaussjax.core.pytree import Pytree, static
from gaussjax.distributions import factors

# Up to this many columns a digest is square, however few its rows, so that it can carry a scan.
_ALWAYS_SQUARE = 256


class Digest(Pytree):
    """All that a linear model needs of its data ``[x | y]``.

    ``rows`` have the scatter of the centred data. If those are tall, ``rows`` is a square root
    without a derivative, and ``gram`` is the scatter itself, with one.
    """

    rows: Array
    gram: Array | None
    centre: Array
    mass: Array  # the sum of the weights
    count: Array
    log_weights: Array
    intercept: bool = static()

    @classmethod
    def of(cls, x: Array, y: Array, weights: Array, intercept: bool) -> "Digest":
        centre, level = weighted_mean(x, weights) * intercept, weighted_mean(y, weights) * intercept
        root, kept = safe_sqrt(weights), weights > 0
        rows = jnp.column_stack([root[:, None] * (x - centre), root * (y - level)])
        sums = weights.sum(), kept.sum().astype(x.dtype), jnp.log(nonzero(weights)).sum()
        return cls(*_compressed(rows), jnp.append(centre, level), *sums, intercept)

    def merged(self, other: "Digest") -> "Digest":
        """The digest of both sets of rows."""
        mass, gap = self.mass + other.mass, other.centre - self.centre
        share = other.mass / nonzero(mass)
        rows, gram = _compressed(
            jnp.vstack([self.rows, other.rows, safe_sqrt(self.mass * share) * gap])
        )
        for part in (self, other):
            if gram is not None and part.gram is not None:
                gram += motion(part.gram)
        counts = self.count + other.count, self.log_weights + other.log_weights
        return Digest(rows, gram, self.centre + share * gap, mass, *counts, self.intercept)

    def standardised(self, mean: Array, factor: Array) -> tuple[Array, Array]:
        """The rows as ``A`` and ``b``, for the u in ``coef = mean + factor @ u``."""
        return _standardised(self.rows, mean, factor)


def _standardised(rows: Array, mean: Array, factor: Array) -> tuple[Array, Array]:
    return factors.loadings(factor, rows[:, :-1]), rows[:, -1] - rows @ jnp.append(mean, 0)


def _compressed(rows: Array) -> tuple[Array, Array | None]:
    if rows.shape[1] > max(len(rows), _ALWAYS_SQUARE):
        return rows, None
    gram = scatter(rows, jnp.ones(len(rows), rows.dtype), 0)
    return gram_root(gram, lambda: reflected(rows)).upper, gram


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
    a, b = (part * jax.lax.rsqrt(noise) for part in digest.standardised(mean, factor))
    if (gram := digest.gram) is not None or dense:
        if gram is not None:
            half = jnp.column_stack(_standardised(gram, mean, factor))
            gram = jnp.column_stack(_standardised(half.T, mean, factor)) / noise
        whole = _plus_identity(jnp.column_stack([a, b]), gram)
        lower, misfit = whole[:-1, :-1], whole[-1, -1] ** 2 - 1
        shift = solve_lower(lower, whole[-1, :-1], transpose=True)
    else:
        lower = _plus_identity(a, None, wide=True)
        misfit, shift = (solve_lower(lower, b) ** 2).sum(), solve_factored(lower, b) @ a
    volume = (digest.count - digest.intercept) * (LOG_2PI + jnp.log(noise)) - digest.log_weights
    volume += jnp.log(digest.mass) if digest.intercept else 0
    return Belief(shift, lower, -(misfit + volume) / 2 - factors.half_log_det(lower))
