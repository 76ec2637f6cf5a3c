"""The library's factorisations and solves."""

from collections.abc import Callable
from typing import Any

import jax
from jax import Array


def cholesky(matrix: Array) -> Array:
    """The factor of a matrix that is symmetric by construction. It holds NaN if there is none."""
    return jax.lax.linalg.cholesky(matrix, symmetrize_input=False)


def solve_lower(factor: Array, right: Array, *, transpose: bool = False) -> Array:
    """``inv(L) @ right``, or ``inv(L.T) @ right``."""
    columns = right[:, None] if right.ndim < factor.ndim else right
    solved = jax.lax.linalg.triangular_solve(
        factor, columns, left_side=True, lower=True, transpose_a=transpose
    )
    return solved.reshape(right.shape)


def decompose(method: Callable[..., Any], matrix: Array, **options: object) -> Any:
    """``method(matrix)``, such as ``jnp.linalg.svd``, with no derivative."""
    return method(jax.lax.stop_gradient(matrix), **options)
