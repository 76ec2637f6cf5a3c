"""The posterior of a standard normal u, given ``b = A u`` plus standard normal noise.

Every linear Gaussian update takes this form, once its prior and its noise are whitened:

    precision = I + AᵀA        mean = inv(precision) Aᵀb        misfit = bᵀ inv(I + A Aᵀ) b

All three can be read from the Cholesky factor of ``I + [A b]ᵀ[A b]``. There are three ways to that
factor, which trade time for digits.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.numerics.gram import gram_root, reflected, reflected_columns
from gaussjax.core.numerics.lapack import cholesky, decompose, solve_lower
from gaussjax.core.numerics.linalg import diagonal, half_log_det, invert_lower
from gaussjax.core.numerics.roots import householder
from gaussjax.core.transforms.control import when
from gaussjax.core.transforms.derivatives import derived_as, motion

# For rows that are ``root @ transform``, the Gram matrix that has the root's derivatives, and that
# transform.
Source = tuple[Array, Array] | None


class Whitened(NamedTuple):
    """The blocks of that factor."""

    factor: Array  # L, of the precision
    projected: Array  # inv(L) Aᵀb
    misfit: Array

    @staticmethod
    def from_sums(gram: Array, cross: Array, energy: Array) -> "Whitened":
        """From ``AᵀA``, ``Aᵀb`` and ``bᵀb``. The misfit is a difference, which may cancel."""
        factor = cholesky(jnp.eye(len(gram), dtype=gram.dtype) + gram)
        projected = solve_lower(factor, cross)
        return Whitened(factor, projected, energy - projected @ projected)

    @staticmethod
    def from_rows(rows: Array, source: Source = None) -> "Whitened":
        """From ``[A b]``: by its Gram matrix if that keeps enough digits, and else by QR."""
        return _blocks(plus_identity(rows, source))

    @staticmethod
    def by_reflections(rows: Array) -> "Whitened":
        """From ``[A b]`` by QR alone, which has no branch for a filter's loop to compile."""
        identity = jnp.eye(rows.shape[1], dtype=rows.dtype)
        return _blocks(householder(jnp.vstack([rows, identity])).T)

    @property
    def mean(self) -> Array:
        return solve_lower(self.factor, self.projected, transpose=True)

    def log_evidence(self, log_volume: Array) -> Array:
        """That of the readings, given ``log det(2π noise)``."""
        return -(self.misfit + log_volume) / 2 - half_log_det(diagonal(self.factor))


def _blocks(whole: Array) -> Whitened:
    return Whitened(whole[:-1, :-1], whole[-1, :-1], whole[-1, -1] ** 2 - 1)


def plus_identity(rows: Array, source: Source = None, wide: bool = False) -> Array:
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
