"""The library's factorisations and solves, in forms that are safe to map on every jaxlib.

Before 0.11.2, a batched LAPACK call on a CPU holds one of XLA's threads while it waits for the
others. Once as many such calls run as there are threads, the program hangs for ever. There, these
functions are primitives that go through a batch one matrix at a time, once they are lowered for a
CPU. The two that have derivatives keep the names that JAX gives its own.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import jaxlib.version
from jax import Array

from gaussjax.core.transforms.devices import by_device
from gaussjax.core.transforms.internals import Primitive, Rule, Zero, primitive, trace

_LOWER = {"left_side": True, "lower": True, "unit_diagonal": False}
_exactly = functools.partial(jnp.matmul, precision="highest")
_BATCHES_HANG = jaxlib.version.__version_info__ < (0, 11, 2)


def cholesky(matrix: Array) -> Array:
    """The factor of a matrix that is symmetric by construction. It holds NaN if there is none."""
    return (_cholesky.bind if _BATCHES_HANG else _library_cholesky)(matrix)


def solve_lower(factor: Array, right: Array, *, transpose: bool = False) -> Array:
    """``inv(L) @ right``, or ``inv(L.T) @ right``."""
    solve = _solve.bind if _BATCHES_HANG else jax.lax.linalg.triangular_solve
    columns = right[:, None] if right.ndim < factor.ndim else right
    return solve(factor, columns, transpose_a=transpose, **_LOWER).reshape(right.shape)


def decompose(method: Callable[..., Any], matrix: Array, **options: Any) -> Any:
    """``method(matrix)``, such as ``jnp.linalg.svd``, with no derivative."""
    method, matrix = functools.partial(method, **options), jax.lax.stop_gradient(matrix)
    if not _BATCHES_HANG:
        return method(matrix)
    structure = jax.tree.structure(jax.eval_shape(method, matrix))
    return jax.tree.unflatten(structure, _decompose.bind(matrix, method=method))


def _library_cholesky(matrix: Array) -> Array:
    return jax.lax.linalg.cholesky(matrix, symmetrize_input=False)


def _library_decompose(matrix: Array, method: Callable[[Array], Any]) -> list[Array]:
    return jax.tree.leaves(method(matrix))


def _in_turn(name: str, library: Rule, **rules: Any) -> Primitive:
    """A primitive on matrices that all have the same leading axes."""

    def looped(*arrays: Array, **options: Any) -> Any:
        if arrays[0].ndim == 2:
            return library(*arrays, **options)

        def local(*arrays: Array) -> Any:
            return jax.lax.map(lambda each: looped(*each, **options), arrays)

        return jax.tree.map(lambda part: jax.lax.collapse(part, 0, 2), by_device(local, *arrays))

    return primitive(name, library, run_on_cpu=looped, **rules)


def _like_the_last(*arrays: Any, **_: object) -> Any:
    return arrays[-1].update(weak_type=False)


def _decompose_shapes(matrix: Any, method: Callable[[Array], Any]) -> list[Any]:
    return trace(method, matrix)[0].out_avals


def _decompose_batch(matrices: Any, axes: Any, method: Callable[[Array], Any]) -> Any:
    parts = _decompose.bind(jnp.moveaxis(matrices[0], axes[0], 0), method=method)
    return parts, [0] * len(parts)


def _cholesky_batch(matrices: Any, axes: Any) -> tuple[Array, int]:
    return cholesky(jnp.moveaxis(matrices[0], axes[0], 0)), 0


def _cholesky_jvp(matrices: Any, changes: Any) -> tuple[Array, Array]:
    factor = cholesky(*matrices)
    within = solve_lower(factor, solve_lower(factor, changes[0].mT).mT)
    return factor, _exactly(factor, (jnp.tril(within) + jnp.tril(within, -1)) / 2)


def _solve_jvp(operands: Any, changes: Any, **options: Any) -> tuple[Array, Array]:
    """``d(inv(L) b) = inv(L) (db - dL inv(L) b)``."""
    solution, (of_factor, moved) = _solve.bind(*operands, **options), changes
    if not isinstance(of_factor, Zero):
        of_factor = jnp.tril(of_factor).mT if options["transpose_a"] else jnp.tril(of_factor)
        lost = _exactly(of_factor, solution)
        moved = -lost if isinstance(moved, Zero) else moved - lost
    return solution, _solve.bind(operands[0], moved, **options)


def _solve_transpose(cotangent: Any, factor: Array, _: object, **options: Any) -> list[Any]:
    if isinstance(cotangent, Zero):
        return [None, None]
    return [None, solve_lower(factor, cotangent, transpose=not options["transpose_a"])]


def _solve_batch(operands: Any, axes: Any, **options: Any) -> tuple[Array, int]:
    if axes[0] is not None:
        return _solve.bind(*jax.vmap(lambda *pair: pair, tuple(axes))(*operands), **options), 0
    right = jnp.moveaxis(operands[1], axes[1], -2)  # One factor takes them all as more columns.
    solved = _solve.bind(operands[0], jax.lax.collapse(right, right.ndim - 2), **options)
    return solved.reshape(right.shape), right.ndim - 2


_one_result = functools.partial(_in_turn, shapes=_like_the_last, multiple_results=False)
_cholesky = _one_result("cholesky", _library_cholesky, batch=_cholesky_batch, jvp=_cholesky_jvp)
_solve = _one_result(
    "triangular_solve",
    jax.lax.linalg.triangular_solve,
    batch=_solve_batch,
    jvp=_solve_jvp,
    transpose=_solve_transpose,
)
_decompose = _in_turn(
    "decompose", _library_decompose, shapes=_decompose_shapes, batch=_decompose_batch
)
