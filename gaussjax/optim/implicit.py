"""Derivatives of an optimum, from the condition that the gradient there is zero."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.linalg import eps

_Loss = Callable[[Array], Array]
T = TypeVar("T")


def argmin(loss: _Loss, like: Array, solve: Callable[[_Loss], tuple[Array, T]]) -> tuple[Array, T]:
    """Find the minimiser of ``loss``, differentiable in all that ``loss`` closes over.

    Args:
        loss: A smooth function of a vector.
        like: A vector of the right shape and dtype.
        solve: Takes a copy of the loss that carries no derivatives. Gives its minimiser, and
            anything else to pass on. Its iterations are never differentiated.
    """
    closed = jax.make_jaxpr(loss)(like)

    def explicit(params: Array, inputs: list[Any]) -> Array:
        return jax.core.eval_jaxpr(closed.jaxpr, inputs, params)[0]

    inputs = list(closed.consts)
    frozen = functools.partial(explicit, inputs=jax.lax.stop_gradient(inputs))
    params, rest = jax.lax.stop_gradient(solve(frozen))
    return _at_optimum(explicit, params, inputs), rest


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _at_optimum(loss: Callable[..., Array], params: Array, inputs: list[Any]) -> Array:
    return params


@_at_optimum.defjvp
def _at_optimum_jvp(loss: Callable[..., Array], primals: Any, tangents: Any) -> tuple[Array, Array]:
    params, inputs = _at_optimum(loss, *primals), primals[1]
    grad = jax.grad(loss)
    with jax.default_matmul_precision("highest"):
        _, curvature = jax.linearize(lambda params: grad(params, inputs), params)
        # A column at a time, so that memory is that of one derivative.
        hessian = jax.lax.map(curvature, jnp.eye(len(params), dtype=params.dtype))
        _, push = jax.jvp(lambda inputs: grad(params, inputs), (inputs,), (tangents[1],))
        return params, -_pseudoinverse((hessian + hessian.T) / 2) @ push


def _pseudoinverse(hessian: Array) -> Array:
    """An inverse that leaves out flat directions, judged apart from each parameter's units."""
    diagonal = jax.lax.stop_gradient(jnp.abs(jnp.diag(hessian)))
    live = diagonal > eps(hessian) ** 2 * diagonal.max(initial=0)
    scale = jnp.where(live, jax.lax.rsqrt(diagonal), 0)
    scale = jnp.outer(scale, scale)
    return scale * jnp.linalg.pinv(scale * hessian, rtol=eps(hessian) ** (2 / 3), hermitian=True)
