"""The evidence and the posterior of a linear model, from rows that may have been compressed."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.control import when
from gaussjax.core.derivatives import derived_as, motion
from gaussjax.core.floats import LOG_2PI
from gaussjax.core.gram import damped_factor, gram_root, reflected, reflected_columns
from gaussjax.core.lapack import cholesky, decompose, solve_lower
from gaussjax.core.linalg import invert_lower, solve_factored, times, whiten_queries
from gaussjax.distributions import factors
from gaussjax.regression.digest import Digest

# For rows that are ``root @ transform``, the Gram matrix that has the root's derivatives, and that
# transform.
Source = tuple[Array, Array] | None


def standardised(rows: Array, mean: Array, factor: Array) -> tuple[Array, Array]:
    """Rows ``[x | y]`` as ``A`` and ``b``, for the u in ``coef = mean + factor @ u``."""
    return factors.loadings(factor, rows[:, :-1]), rows[:, -1] - times(rows, jnp.append(mean, 0))


def _plus_identity(rows: Array, source: Source, wide: bool = False) -> Array:
    """The factor of ``I + rowsᵀ rows``, or if ``wide`` of ``I + rows rowsᵀ``."""
    product, reflect = (rows @ rows.T, reflected_columns) if wide else (rows.T @ rows, reflected)
    identity = jnp.eye(len(product), dtype=rows.dtype)
    root = gram_root(product + identity, lambda: reflect(rows, identity))

    def refactored(factor: Array, rows: Array, source: Source, clear: Array) -> Array:
        # Through the Q of a QR factorisation, as the Gram matrix's derivative has squared sizes.
        tall, inverse = rows.T if wide else rows, invert_lower(factor)
        fixed, change = jax.lax.stop_gradient(tall), motion(tall) @ inverse.T
        q = when(~clear, lambda: _orthonormal_part(fixed), fixed @ inverse.T)
        half = (q + change / 2).T @ change
        within = half + half.T
        if source is not None:
            whitening = source[1] @ inverse.T
            within += whitening.T @ motion(source[0]) @ whitening
        return factor @ cholesky(jnp.eye(len(factor), dtype=factor.dtype) + within)

    factor = root.upper.T * jnp.sign(jnp.diag(root.upper))[None]
    return derived_as(refactored, factor, rows, source, root.clear)


def _orthonormal_part(tall: Array) -> Array:
    """The rows of Q that belong to ``tall``, where it stands on the identity."""
    q, r = decompose(jnp.linalg.qr, jnp.vstack([tall, jnp.eye(tall.shape[1], dtype=tall.dtype)]))
    return q[: len(tall)] * jnp.sign(jnp.diag(r))[None]


def _wide_mean(a: Array, b: Array, lower: Array) -> Array:
    """``Aᵀα``, for ``α = inv(I + A Aᵀ) b``.

    A's long directions multiply the rounding in α. They are corrected by solves that are damped,
    so that the short directions do not bring the same error back.
    """
    alpha, fixed = solve_factored(lower, b), jax.lax.stop_gradient(lower)
    damped = damped_factor(fixed @ fixed.T)
    mean = times(alpha, a)
    for _ in range(2):
        # The correction must be added to the very number that it was found for.
        mean = jax.lax.optimization_barrier(mean)
        mean += times(solve_factored(damped, b - times(a, mean) - alpha), a)
    return mean


def sparsity_and_quality(a: Array, b: Array, variances: Array) -> tuple[Array, Array]:
    """Tipping and Faul's ``aᵀ inv(C) a`` and ``aᵀ inv(C) b``, for each column a of A.

    ``C = I + A diag(variances) Aᵀ`` is the covariance of b.
    """
    lower = _plus_identity(a * jnp.sqrt(variances), None, wide=True)
    whitened = solve_lower(lower, a)
    return (whitened**2).sum(0), times(solve_lower(lower, b), whitened)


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
    if digest.gram is not None or dense:
        source = None
        if digest.gram is not None:
            identity = jnp.eye(len(digest.gram), dtype=b.dtype)
            transform = jnp.column_stack(standardised(identity, mean - digest.origin, factor))
            source = digest.gram, transform * jax.lax.rsqrt(noise)
        whole = _plus_identity(jnp.column_stack([a, b]), source)
        lower, misfit = whole[:-1, :-1], whole[-1, -1] ** 2 - 1
        shift = solve_lower(lower, whole[-1, :-1], transpose=True)
    else:
        lower = _plus_identity(a, None, wide=True)
        misfit, shift = (solve_lower(lower, b) ** 2).sum(), _wide_mean(a, b, lower)
    volume = (digest.count - digest.intercept) * (LOG_2PI + jnp.log(noise)) - digest.log_weights
    volume += jnp.log(digest.mass) if digest.intercept else 0
    return Belief(shift, lower, -(misfit + volume) / 2 - factors.half_log_det(lower))
