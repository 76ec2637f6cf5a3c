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
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from gaussjax.core.devices import by_device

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


def _in_turn(name: str, library: Callable[..., Any], multiple_results: bool = False) -> Primitive:
    """A primitive on matrices that all have the same leading axes."""

    def looped(*arrays: Array, **options: Any) -> Any:
        if arrays[0].ndim == 2:
            return library(*arrays, **options)

        def local(*arrays: Array) -> Any:
            return jax.lax.map(lambda each: looped(*each, **options), arrays)

        return jax.tree.map(lambda part: jax.lax.collapse(part, 0, 2), by_device(local, *arrays))

    primitive = Primitive(name)
    primitive.multiple_results = multiple_results
    primitive.def_impl(looped)
    primitive.def_abstract_eval(lambda *arrays, **_: arrays[-1].update(weak_type=False))
    mlir.register_lowering(primitive, mlir.lower_fun(library, multiple_results))
    mlir.register_lowering(primitive, mlir.lower_fun(looped, multiple_results), platform="cpu")
    return primitive


def _decompose_shapes(matrix: Any, method: Callable[[Array], Any]) -> list[Any]:
    return jax.make_jaxpr(method)(matrix).out_avals


def _decompose_batch(matrices: Any, axes: Any, method: Callable[[Array], Any]) -> Any:
    parts = _decompose.bind(jnp.moveaxis(matrices[0], axes[0], 0), method=method)
    return parts, [0] * len(parts)


def _cholesky_jvp(change: Array, factor: Array, _: Array) -> Array:
    within = solve_lower(factor, solve_lower(factor, change.mT).mT)
    return _exactly(factor, (jnp.tril(within) + jnp.tril(within, -1)) / 2)


def _solve_jvp(change: Array, solution: Array, factor: Array, _: Array, **options: Any) -> Array:
    change = jnp.tril(change).mT if options["transpose_a"] else jnp.tril(change)
    return -_solve.bind(factor, _exactly(change, solution), **options)


def _solve_transpose(cotangent: Any, factor: Array, _: Any, **options: Any) -> list[Any]:
    if isinstance(cotangent, ad.Zero):
        return [None, None]
    return [None, solve_lower(factor, cotangent, transpose=not options["transpose_a"])]


def _solve_batch(operands: Any, axes: Any, **options: Any) -> tuple[Array, int]:
    if axes[0] is not None:
        return _solve.bind(*jax.vmap(lambda *pair: pair, tuple(axes))(*operands), **options), 0
    right = jnp.moveaxis(operands[1], axes[1], -2)  # One factor takes them all as more columns.
    solved = _solve.bind(operands[0], jax.lax.collapse(right, right.ndim - 2), **options)
    return solved.reshape(right.shape), right.ndim - 2


_cholesky = _in_turn("cholesky", _library_cholesky)
ad.defjvp2(_cholesky, _cholesky_jvp)
batching.primitive_batchers[_cholesky] = lambda matrices, axes: (
    cholesky(jnp.moveaxis(matrices[0], axes[0], 0)),
    0,
)

_solve = _in_turn("triangular_solve", jax.lax.linalg.triangular_solve)
ad.defjvp2(_solve, _solve_jvp, lambda change, _, a, b, **options: _solve.bind(a, change, **options))
ad.primitive_transposes[_solve] = _solve_transpose
batching.primitive_batchers[_solve] = _solve_batch

_decompose = _in_turn("decompose", _library_decompose, multiple_results=True)
_decompose.def_abstract_eval(_decompose_shapes)
batching.primitive_batchers[_decompose] = _decompose_batch
