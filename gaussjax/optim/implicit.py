"""Derivatives of an optimum, from the condition that the gradient there is zero."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.checks.rounding import eps
from gaussjax.core.numerics.floats import nonzero
from gaussjax.core.numerics.lapack import decompose
from gaussjax.core.transforms.derivatives import Push, motion, with_rule
from gaussjax.core.transforms.internals import hoisted


def at_minimum(loss: Callable[[Array], Array], params: Array) -> Array:
    """``params``, a vector that minimises ``loss``, differentiable in all that it closes over.

    It changes by ``-inv(H) dg``, with H the Hessian and dg the change in the gradient. However
    ``params`` was found, those iterations are not differentiated.
    """
    explicit, inputs = hoisted(loss, params)
    grad = jax.grad(explicit, 1)

    def rule(push: Push, params: Array, inputs: list[Any]) -> Array:
        _, curvature = jax.linearize(functools.partial(grad, inputs), params)
        # A column at a time, so that memory is that of one derivative.
        hessian = jax.lax.map(curvature, jnp.eye(len(params), dtype=params.dtype))
        gradient_change = push(lambda inputs: grad(inputs, params))
        return -_pseudoinverse((hessian + hessian.T) / 2) @ gradient_change

    return with_rule(rule, params, inputs)


def at_minimum_in_any_units(loss: Callable[[Array], Array], params: Array, gain: Array) -> Array:
    """As ``at_minimum``, where rounding may hide the Hessian's least eigenvalues, as raw years do.

    It is measured again along its own eigenvectors, which resolves them. The derivative is NaN
    if the gradient is not 0: if a Newton step promises more than ``gain``.
    """
    explicit, inputs = hoisted(loss, params)
    grad = jax.grad(explicit, 1)

    def rule(push: Push, params: Array, inputs: list[Any], gain: Array) -> Array:
        slope, curvature = jax.linearize(functools.partial(grad, inputs), params)
        rough = jax.lax.map(curvature, jnp.eye(len(params), dtype=params.dtype))
        diagonal = jnp.abs(jnp.diag(rough := jax.lax.stop_gradient(rough)))
        scales = jax.lax.rsqrt(nonzero(diagonal))
        axes = scales[:, None] * whitening(scales[:, None] * rough * scales)[1]
        hessian = jax.lax.map(curvature, axes.T) @ axes
        inverse = _symmetric_pseudoinverse((hessian + hessian.T) / 2)
        promised, straight = slope @ axes @ inverse @ (slope @ axes) / 2, diagonal == 0
        kink = (promised > gain) | (straight & (slope != 0)).any()
        gradient_change, change = push(
            lambda inputs, _: (grad(inputs, params), explicit(inputs, params))
        )
        return jnp.where(kink, jnp.nan, 0) * change - axes @ (inverse @ (gradient_change @ axes))

    return with_rule(rule, params, inputs, jax.lax.stop_gradient(gain))


def whitening(hessian: Array) -> tuple[Array, Array]:
    """The eigenvalues of a Hessian with a unit diagonal, and axes on which each is about ±1."""
    values, vectors = decompose(jnp.linalg.eigh, hessian)
    return values, vectors * jax.lax.rsqrt(jnp.maximum(jnp.abs(values), eps(hessian) ** (3 / 4)))


def at_quadratic_minimum(
    gradient: Callable[[Array], Array], params: Array, solve: Callable[[Array], Array]
) -> Array:
    """As ``at_minimum``, for a quadratic loss that is too large for a dense Hessian.

    ``solve`` applies the Hessian's inverse, and is never differentiated.
    """
    slope, curvature = jax.linearize(gradient, params)
    step = jax.lax.custom_linear_solve(
        curvature, motion(slope), lambda _, right: solve(right), symmetric=True
    )
    return params - step


def _pseudoinverse(hessian: Array) -> Array:
    """An inverse that leaves out flat directions, judged apart from each parameter's units."""
    diagonal = jax.lax.stop_gradient(jnp.abs(jnp.diag(hessian)))
    live = diagonal > eps(hessian) ** 2 * diagonal.max(initial=0)
    scale = jnp.where(live, jax.lax.rsqrt(diagonal), 0)
    scale = jnp.outer(scale, scale)
    return scale * _symmetric_pseudoinverse(scale * hessian)


def _symmetric_pseudoinverse(matrix: Array) -> Array:
    def rule(push: Push, inverse: Array, matrix: Array) -> Array:
        change = push(lambda matrix: matrix)
        turning = inverse @ inverse @ (change - change @ matrix @ inverse)  # of the null space
        return turning + turning.T - inverse @ change @ inverse

    values, vectors = decompose(jnp.linalg.eigh, matrix)
    live = jnp.abs(values) > eps(matrix) ** (2 / 3) * jnp.abs(values).max(initial=0)
    return with_rule(rule, vectors * jnp.where(live, 1 / values, 0) @ vectors.T, matrix)
