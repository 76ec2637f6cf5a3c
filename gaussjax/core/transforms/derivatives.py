"""Giving derivatives to a value that was found in a fast or accurate way that has none.

This is a primitive, and not a ``custom_jvp``, so that ``entrywise`` can tell the operands that it
hands on from those that only its rule reads.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.transforms.internals import Zero, hoisted, primitive

Push = Callable[[Callable[..., Any]], Any]
"""Gives the change in a function of the inputs."""


def with_rule[T](rule: Callable[..., T], value: T, *inputs: Any) -> T:
    """``value``, which changes with the inputs by ``rule(push, value, *inputs)``.

    The rule runs only when a derivative is taken, and must not close over tracers. The value that
    it sees has this derivative too, so those of higher orders follow.
    """
    values, value_tree = jax.tree.flatten(jax.lax.stop_gradient(value))
    arrays, input_tree = jax.tree.flatten(inputs)

    def flat_rule(values: list[Array], arrays: list[Array], changes: dict[int, Array]) -> Any:
        def push(function: Callable[..., Any]) -> Any:
            def of_moving(moving: dict[int, Array]) -> Any:
                merged = [moving.get(k, array) for k, array in enumerate(arrays)]
                return function(*jax.tree.unflatten(input_tree, merged))

            return jax.jvp(of_moving, ({k: arrays[k] for k in changes},), (changes,))[1]

        inputs = jax.tree.unflatten(input_tree, arrays)
        with jax.default_matmul_precision("highest"):
            return jax.tree.leaves(rule(push, jax.tree.unflatten(value_tree, values), *inputs))

    operands = map(jnp.asarray, values + arrays)
    return jax.tree.unflatten(value_tree, _ruled.bind(*operands, rule=flat_rule, count=len(values)))


def derived_as[T](formula: Callable[..., T], value: T, *inputs: Any) -> T:
    """``value``, with the derivatives of ``formula(value, *inputs)`` in the inputs."""

    def rule(push: Push, value: T, *_: object) -> T:
        return push(functools.partial(formula, jax.lax.stop_gradient(value)))

    return with_rule(rule, value, *inputs)


def moving_as[T](value: T, copy: T) -> T:
    """``value``, with the derivatives of ``copy``, which itself need never be computed."""
    return derived_as(lambda _, copy: copy, value, copy)


def motion(value: Array) -> Array:
    """Zero, with the derivatives of ``value``."""
    return moving_as(jnp.zeros_like(value), value)


def detached[T](function: Callable[..., T], *like: object) -> Callable[..., T]:
    """A copy of ``function`` in which nothing that it closes over has a derivative."""
    explicit, inputs = hoisted(function, *like)
    return functools.partial(explicit, jax.lax.stop_gradient(inputs))


def _jvp(primals: Any, tangents: Any, *, rule: Any, count: int) -> tuple[list[Array], list[Any]]:
    values = _ruled.bind(*primals, rule=rule, count=count)
    changes = {k: t for k, t in enumerate(tangents[count:]) if not isinstance(t, Zero)}
    return values, rule(values, list(primals[count:]), changes)


def _batch(operands: Any, axes: Any, *, rule: Any, count: int) -> tuple[list[Array], list[int]]:
    values = jax.vmap(lambda *each: each[:count], tuple(axes))(*operands)

    def mapped(values: list[Array], arrays: list[Array], changes: dict[int, Array]) -> Any:
        in_axes = 0, list(axes[count:]), {k: axes[count + k] for k in changes}
        return jax.vmap(rule, in_axes)(values, arrays, changes)

    return _ruled.bind(*values, *operands[count:], rule=mapped, count=count), [0] * count


def _values(*operands: Any, rule: Any, count: int) -> list[Any]:
    return list(operands[:count])


_ruled = primitive("with_rule", _values, shapes=_values, batch=_batch, jvp=_jvp)
