"""Keeping rare work, and work that only derivatives need, off the usual path."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array

T = TypeVar("T")


@jax.custom_batching.custom_vmap
def _in_any_lane(condition: Array) -> Array:
    return condition


@_in_any_lane.def_vmap
def _(size: int, batched: Any, condition: Array) -> tuple[Array, bool]:
    return _in_any_lane(condition.any()), False


def choose(condition: Array, yes: T, no: T) -> T:
    """``jnp.where`` on pytrees."""
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), yes, no)


def when(condition: Array, compute: Callable[[], T], otherwise: T) -> T:
    """A branch that ``vmap`` skips too, if no lane takes it."""
    return jax.lax.cond(
        _in_any_lane(condition), lambda: choose(condition, compute(), otherwise), lambda: otherwise
    )


@jax.custom_jvp
def motion(value: Array) -> Array:
    """Zero, with the derivatives of ``value``, which itself need never be computed."""
    # Plain zeros would not be batched under vmap, as their derivative is.
    return jnp.where(False, value, 0)


motion.defjvp(lambda primals, tangents: (motion(*primals), tangents[0]))


def hoisted(function: Callable[..., T], *like: Any) -> tuple[Callable[..., T], list[Any]]:
    """``function``, with all that it closes over as a first argument, and those values."""
    closed, shapes = jax.make_jaxpr(function, return_shape=True)(*like)

    def explicit(inputs: list[Any], *arguments: Any) -> T:
        outputs = jax.core.eval_jaxpr(closed.jaxpr, inputs, *arguments)
        return jax.tree.unflatten(jax.tree.structure(shapes), outputs)

    return explicit, list(closed.consts)


def detached(function: Callable[..., T], *like: Any) -> Callable[..., T]:
    """A copy of ``function`` in which nothing that it closes over has a derivative."""
    explicit, inputs = hoisted(function, *like)
    return functools.partial(explicit, jax.lax.stop_gradient(inputs))


def derived_as(formula: Callable[..., T], value: T, *inputs: Any) -> T:
    """``value``, with the derivatives of ``formula(value, *inputs)`` in the inputs.

    So a value can be found in a way that is fast or accurate but has no derivative. The formula
    runs only when one is taken, and must not close over tracers.
    """
    return _derived_as(formula, jax.lax.stop_gradient(value), inputs)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _derived_as(formula: Callable[..., T], value: T, inputs: Any) -> T:
    return value


@_derived_as.defjvp
def _derived_as_jvp(formula: Callable[..., T], primals: Any, tangents: Any) -> tuple[T, T]:
    value, inputs = primals
    with jax.default_matmul_precision("highest"):
        slope = jax.jvp(functools.partial(formula, value), inputs, tangents[1])[1]
    return _derived_as(formula, value, inputs), slope
