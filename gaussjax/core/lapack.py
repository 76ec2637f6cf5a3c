"""The library's factorisations and solves, in forms that are safe to map on every jaxlib.

Before 0.11.2, a batched LAPACK call on a CPU holds one of XLA's threads while it waits for the
others. Once as many such calls run as there are threads, the program hangs for ever. There, these
functions go through a batch one matrix at a time. Derivatives must too, so the two that JAX would
differentiate into more such calls are primitives, under the names that JAX gives its own.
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

from gaussjax.core.devices import by_device, lanes_in_turn

_LOWER = {"left_side": True, "lower": True, "unit_diagonal": False}
_exactly = functools.partial(jnp.matmul, precision="highest")


def _batches_hang() -> bool:
    return jaxlib.version.__version_info__ < (0, 11, 2) and jax.default_backend() == "cpu"


def cholesky(matrix: Array) -> Array:
    """The factor of a matrix that is symmetric by construction. It holds NaN if there is none."""
    return (_cholesky.bind if _batches_hang() else _library_cholesky)(matrix)


def solve_lower(factor: Array, right: Array, *, transpose: bool = False) -> Array:
    """``inv(L) @ right``, or ``inv(L.T) @ right``."""
    solve = _solve.bind if _batches_hang() else jax.lax.linalg.triangular_solve
    columns = right[:, None] if right.ndim < factor.ndim else right
    return solve(factor, columns, transpose_a=transpose, **_LOWER).reshape(right.shape)


def decompose(method: Callable[..., Any], matrix: Array, **options: Any) -> Any:
    """``method(matrix)``, such as ``jnp.linalg.svd``, with no derivative."""
    run = functools.partial(method, jax.lax.stop_gradient(matrix), **options)
    return lanes_in_turn(run) if _batches_hang() else run()


def _library_cholesky(matrix: Array) -> Array:
    return jax.lax.linalg.cholesky(matrix, symmetrize_input=False)


def _in_turn(name: str, library: Callable[..., Array]) -> Primitive:
    """A primitive whose result is like its last operand. All have the same leading axes."""

    def looped(*arrays: Array, **options: Any) -> Array:
        if arrays[0].ndim == 2:
            return library(*arrays, **options)

        def local(*arrays: Array) -> Array:
            return jax.lax.map(lambda each: looped(*each, **options), arrays)

        return by_device(local, *arrays).reshape(arrays[-1].shape)

    primitive = Primitive(name)
    primitive.def_impl(looped)
    primitive.def_abstract_eval(lambda *arrays, **_: arrays[-1].update(weak_type=False))
    mlir.register_lowering(primitive, mlir.lower_fun(looped, multiple_results=False))
    return primitive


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
