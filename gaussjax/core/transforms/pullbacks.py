"""Giving a forward derivative a backward pass of its own.

``jax.custom_vjp`` would rule out forward derivatives, and ``linear_call`` cannot be mapped.
"""

from collections.abc import Callable
from typing import Any

import jax
from jax import Array

from gaussjax.core.transforms.internals import Zero, is_linear_operand, primitive

Backward = Callable[[list[Array], dict[int, Array]], list[Array]]
"""From the inputs, and those cotangents of the results that are not 0, to those of the changes."""


def pulled_back_by(
    backward: Backward, results: list[Array], inputs: list[Array], changes: list[Array]
) -> list[Array]:
    """``results``, which are linear in ``changes``, with ``backward`` as the transpose of that map.

    ``backward`` must not close over tracers. It is only ever a faster way to the same numbers, so
    it is dropped from higher derivatives, and from a batch whose lanes share some change.
    """
    return _pulled.bind(
        *results, *inputs, *changes, backward=backward, sizes=(len(results), len(inputs))
    )


def _parts(operands: Any, sizes: tuple[int, int]) -> tuple[list[Any], list[Any], list[Any]]:
    first, second = sizes[0], sum(sizes)
    return list(operands[:first]), list(operands[first:second]), list(operands[second:])


def _results(*operands: Any, sizes: tuple[int, int], **_: object) -> list[Any]:
    return list(operands[: sizes[0]])


def _jvp(primals: Any, tangents: Any, **options: Any) -> tuple[list[Array], list[Any]]:
    return _results(*primals, **options), _results(*tangents, **options)


def _transpose(
    cotangents: Any, *operands: Any, backward: Backward, sizes: tuple[int, int]
) -> list[Any]:
    _, inputs, changes = _parts(operands, sizes)
    given = {k: each for k, each in enumerate(cotangents) if not isinstance(each, Zero)}
    found = backward(inputs, given) if given else [None] * len(changes)
    pairs = zip(changes, found, strict=True)
    return [None] * sum(sizes) + [b if is_linear_operand(a) else None for a, b in pairs]


def _batch(operands: Any, axes: Any, *, backward: Backward, sizes: tuple[int, int]) -> Any:
    result_axes, input_axes, change_axes = _parts(axes, sizes)
    if None in change_axes:  # JAX adds up the lanes as early as it can, and so does less work.
        return _results(*operands, sizes=sizes), result_axes
    size = operands[-1].shape[axes[-1]]

    def mapped(inputs: list[Array], cotangents: dict[int, Array]) -> list[Array]:
        in_axes = input_axes, {k: result_axes[k] for k in cotangents}
        return jax.vmap(backward, in_axes, change_axes, axis_size=size)(inputs, cotangents)

    return _pulled.bind(*operands, backward=mapped, sizes=sizes), result_axes


_pulled = primitive(
    "pulled_back_by", _results, shapes=_results, batch=_batch, jvp=_jvp, transpose=_transpose
)
