"""Running a formula under the JAX settings that it was written for, whatever the user's are.

A context around a traced call is not enough: JAX differentiates, batches and lowers the call after
the context has ended. So the call becomes one primitive, each of whose rules enters it again.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.transforms import internals
from gaussjax.core.transforms.internals import Traced, Zero, as_function, is_traced

_config: Any = jax.config


def x64_is_on() -> bool:
    return _config.jax_enable_x64


@contextlib.contextmanager
def _settings(x64: bool) -> Iterator[None]:
    with (
        jax.enable_x64(x64),
        jax.numpy_dtype_promotion("standard"),
        jax.numpy_rank_promotion("allow"),
    ):
        yield


def pinned[T](function: Callable[..., T], *args: Any, float64: bool) -> T:
    """``function(*args)`` with NumPy's rules of promotion, and x64 on if it needs ``float64``."""
    promotion = _config.jax_numpy_dtype_promotion, _config.jax_numpy_rank_promotion
    if promotion == ("standard", "allow") and (x64_is_on() or not float64):
        return function(*args)
    return _bind(function, *args, x64=float64 or x64_is_on())


def _bind[T](function: Callable[..., T], *args: Any, x64: bool) -> T:
    with _settings(x64):
        closed, structure = internals.trace(function, *args)
    # Tracers that it closes over become operands, so that they are differentiated and mapped too.
    traced = {k: const for k, const in enumerate(closed.consts) if is_traced(const)}
    if traced:

        def explicit(traced: dict[int, Array], leaves: list[Array]) -> T:
            consts = [traced.get(k, const) for k, const in enumerate(closed.consts)]
            return jax.tree.unflatten(structure, internals.evaluate(closed, consts, *leaves))

        return _bind(explicit, traced, jax.tree.leaves(args), x64=x64)
    operands = jax.tree.leaves(args)
    outputs = list(_pinned.bind(*operands, jaxpr=closed, x64=x64))
    # An operand that comes back unchanged is plainly so, or a loop would keep a copy for each step.
    for output, operand in internals.unchanged_outputs(closed).items():
        outputs[output] = operands[operand]
    return jax.tree.unflatten(structure, outputs)


def _of_some(jaxpr: Traced, operands: Sequence[Any], some: dict[int, Any]) -> dict[int, Any]:
    """The results by position, with ``some`` in place of those operands."""
    return dict(enumerate(as_function(jaxpr)(*(dict(enumerate(operands)) | some).values())))


def _is_live(change: Any) -> bool:
    return not isinstance(change, Zero) and jnp.issubdtype(change.dtype, jnp.floating)


def _jvp(primals: Any, tangents: Any, *, jaxpr: Traced, x64: bool) -> tuple[list[Any], list[Any]]:
    """One call for the values and one for the linear map, so a backward pass repeats nothing."""
    changes = {k: change for k, change in enumerate(tangents) if _is_live(change)}

    def linearised(*primals: Any) -> Any:
        moving = {k: primals[k] for k in changes}
        return jax.linearize(functools.partial(_of_some, jaxpr, primals), moving)

    values, push = _bind(linearised, *primals, x64=x64)
    with _settings(x64):
        moved = internals.dependent_outputs(internals.trace(push, changes)[0])

    def pushed(push: Any, changes: dict[int, Any]) -> dict[int, Any]:
        return {k: change for k, change in push(changes).items() if k in moved}

    found = _bind(pushed, push, changes, x64=x64)
    zeros = {k: Zero(aval.to_tangent_aval()) for k, aval in enumerate(jaxpr.out_avals)}
    return list(values.values()), list((zeros | found).values())


def _transpose(cotangents: Any, *operands: Any, jaxpr: Traced, x64: bool) -> list[Any]:
    linear = {k: each.aval for k, each in enumerate(operands) if internals.is_linear_operand(each)}
    known = [None if k in linear else each for k, each in enumerate(operands)]
    given = {k: each for k, each in enumerate(cotangents) if _is_live(each)}

    def pulled(known: list[Any], given: dict[int, Any]) -> dict[int, Any]:
        def wanted(some: dict[int, Any]) -> dict[int, Any]:
            return {k: each for k, each in _of_some(jaxpr, known, some).items() if k in given}

        return jax.linear_transpose(wanted, linear)(given)[0]

    found = _bind(pulled, known, given, x64=x64) if given else {}
    return [found.get(k) for k in range(len(operands))]


def _batch(
    mesh_axis: Any, operands: Any, axes: Any, *, jaxpr: Traced, x64: bool
) -> tuple[Any, Any]:
    """Results that are the same in every lane stay shared, as a factorisation often is."""
    mapped = [k for k, each in enumerate(axes) if each is not None]

    def batched(*operands: Any) -> tuple[dict[int, Any], dict[int, Any]]:
        shared: dict[int, Any] = {}

        def lane(*operands: Any) -> dict[int, Any]:
            outputs, in_lanes = _of_some(jaxpr, operands, {}), type(operands[mapped[0]])
            shared.update({k: out for k, out in outputs.items() if type(out) is not in_lanes})
            return {k: out for k, out in outputs.items() if k not in shared}

        return jax.vmap(lane, tuple(axes), spmd_axis_name=mesh_axis)(*operands), shared

    # Without jit, vmap hands over the user's NumPy arrays, which it has yet to narrow.
    each, shared = _bind(batched, *map(jnp.asarray, operands), x64=x64)
    order = range(len(jaxpr.out_avals))
    return [(each | shared)[k] for k in order], [0 if k in each else None for k in order]


_pinned = internals.call_primitive(
    "pinned", _settings, batch=_batch, jvp=_jvp, transpose=_transpose
)
