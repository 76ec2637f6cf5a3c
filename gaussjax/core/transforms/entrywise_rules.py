"""A tape of scalar operations, and how JAX's array operations are written out on it."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from jax import lax

from gaussjax.core.transforms.internals import Operation


class Node:
    """The result of an operation that has not run yet."""

    def __init__(self, function: Callable[..., Any], operands: tuple[Any, ...]) -> None:
        self.function, self.operands = function, operands
        self.inputs = [operand for operand in operands if isinstance(operand, Node)]


class Tape:
    """Operations in the order in which they were asked for. Repeated ones are recorded once."""

    def __init__(self) -> None:
        self.nodes: dict[Any, Node] = {}

    def add(self, function: Callable[..., Any], *operands: Any) -> Node:
        key = function, *((type(operand), operand) for operand in operands)
        return self.nodes.setdefault(key, Node(function, operands))

    def whole(self, array: Any) -> Node:
        return self.add(lambda: array)

    def pick(self, node: Node, k: int) -> Node:
        return self.add(operator.getitem, node, k)

    def apply(self, function: Callable[..., Any], *operands: Any) -> Any:
        """A scalar operation. Constants fold, so the zeros of a triangle cost nothing."""
        known = [not isinstance(operand, Node) for operand in operands]
        if all(known) and function in _FOLDS:
            return _FOLDS[function](*operands)
        if function is lax.select_n and known[0]:
            return operands[1 + int(operands[0])]
        if function is lax.select_n and len({(type(case), case) for case in operands[1:]}) == 1:
            return operands[1]
        for k in np.flatnonzero(known):
            if (function is lax.mul and operands[k] == 0) or operands[k] is _DECIDING.get(function):
                return operands[k]
            if operands[k] == _NEUTRAL.get((function, k), np.nan):
                return operands[1 - k]
        return self.add(function, *operands)

    def dot(self, a: Sequence[Any], b: Sequence[Any]) -> Any:
        products = (self.apply(lax.mul, *pair) for pair in zip(a, b, strict=True))
        return functools.reduce(functools.partial(self.apply, lax.add), products)

    def less_dot(self, value: object, a: Any, b: Any) -> Any:
        return self.apply(lax.sub, value, self.dot(a, b)) if len(a) else value

    def needed_for(self, outputs: list[Node]) -> list[Node]:
        needed = set(outputs)
        for node in reversed(self.nodes.values()):
            if node in needed:
                needed.update(node.inputs)
        return [node for node in self.nodes.values() if node in needed]


def boxed(value: Any) -> np.ndarray:
    """An array of objects, in which constants keep their dtypes."""
    if isinstance(value, np.ndarray) and value.dtype == object:
        return value
    if isinstance(value, Node):
        return np.array(value, object)
    result = np.empty(np.size(value), object)
    result[:] = list(np.ravel(value))
    return result.reshape(np.shape(value))


_FOLDS: dict[Any, Callable[..., Any]] = {
    getattr(lax, name): getattr(operator, name)
    for name in ("add", "sub", "mul", "neg", "abs", "eq", "ne", "lt", "le", "gt", "ge")
} | {lax.bitwise_and: operator.and_, lax.bitwise_or: operator.or_, lax.bitwise_not: operator.inv}
_FOLDS |= {lax.max: np.maximum, lax.is_finite: np.isfinite, lax.stop_gradient: lambda known: known}
# The truth values that are the result, whatever the other operand is.
_DECIDING: dict[Any, np.bool_] = {lax.bitwise_and: np.False_, lax.bitwise_or: np.True_}
# The constants that leave the other operand as it is, by operation and position.
_NEUTRAL: dict[Any, int] = {(lax.sub, 1): 0, (lax.div, 1): 1} | {
    (function, k): value
    for function, value in [(lax.add, 0), (lax.mul, 1), (lax.bitwise_and, 1), (lax.bitwise_or, 0)]
    for k in (0, 1)
}


def _each(function: Callable[..., Any], *arrays: np.ndarray) -> np.ndarray:
    together = np.broadcast_arrays(*arrays)
    result = np.empty(together[0].shape, object)
    for at in np.ndindex(result.shape):
        result[at] = function(*(array[at] for array in together))
    return result


def _elementwise(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda tape, op, *arrays: _each(functools.partial(tape.apply, function), *arrays)


def _convert(tape: Tape, op: Operation, array: np.ndarray) -> np.ndarray:
    dtype = op.params["new_dtype"]

    def one(entry: Any) -> Any:
        if not isinstance(entry, Node):
            return dtype.type(entry)
        return tape.add(lax.convert_element_type, entry, dtype)

    return array if dtype == op.inputs[0].dtype else _each(one, array)


def _power(tape: Tape, op: Operation, array: np.ndarray) -> np.ndarray:
    y = op.params.get("y", 2)
    return _each(lambda a: tape.add(lax.integer_pow, a, y) if isinstance(a, Node) else a**y, array)


def _reduction(function: Callable[..., Any]) -> Callable[..., Any]:
    def rule(tape: Tape, op: Operation, array: np.ndarray) -> np.ndarray:
        axes, combine = op.params["axes"], functools.partial(tape.apply, function)
        parts = np.moveaxis(array, axes, range(len(axes))).reshape(-1, *op.outputs[0].shape)
        return _each(lambda *entries: functools.reduce(combine, entries), *map(boxed, parts))

    return rule


def _broadcast(array: np.ndarray, shape: Any, dimensions: Sequence[int]) -> np.ndarray:
    sizes = dict(zip(dimensions, array.shape, strict=True))
    return np.broadcast_to(array.reshape([sizes.get(k, 1) for k in range(len(shape))]), shape)


def _iota(tape: Tape, op: Operation) -> np.ndarray:
    shape, axis = op.params["shape"], op.params["dimension"]
    return _broadcast(np.arange(shape[axis], dtype=op.params["dtype"]), shape, [axis])


def _slice(tape: Tape, op: Operation, array: np.ndarray) -> np.ndarray:
    starts, limits = op.params["start_indices"], op.params["limit_indices"]
    return array[tuple(map(slice, starts, limits, op.params["strides"] or [1] * array.ndim))]


def _pad(tape: Tape, op: Operation, array: np.ndarray, fill: np.ndarray) -> np.ndarray:
    padded = np.full(op.outputs[0].shape, fill)
    for at in np.ndindex(array.shape):
        pairs = zip(at, op.params["padding_config"], strict=True)
        place = tuple(low + k * (between + 1) for k, (low, _, between) in pairs)
        if all(0 <= k < size for k, size in zip(place, padded.shape, strict=True)):
            padded[place] = array[at]
    return padded


def _split(tape: Tape, op: Operation, array: np.ndarray) -> list[np.ndarray]:
    return np.split(array, np.cumsum(op.params["sizes"])[:-1], op.params["axis"])


def _reshape(tape: Tape, op: Operation, array: np.ndarray) -> np.ndarray:
    order = op.params["dimensions"] if op.name == "reshape" else None
    return array.transpose(order or range(array.ndim)).reshape(op.outputs[0].shape)


def _dot_general(tape: Tape, op: Operation, *arrays: np.ndarray) -> np.ndarray:
    (summed, batched), flat = op.params["dimension_numbers"], []
    for array, inner, outer in zip(arrays, summed, batched, strict=True):
        free = [axis for axis in range(array.ndim) if axis not in (*inner, *outer)]
        sizes = [
            int(np.prod([array.shape[axis] for axis in axes])) for axes in (outer, free, inner)
        ]
        flat.append(array.transpose(*outer, *free, *inner).reshape(sizes))
    entries = [tape.dot(u, v) for a, b in zip(*flat, strict=True) for u in a for v in b]
    return np.array(entries, object).reshape(op.outputs[0].shape)


def _cholesky(tape: Tape, op: Operation, matrices: np.ndarray) -> np.ndarray:
    factors = boxed(np.zeros(matrices.shape, op.outputs[0].dtype))
    for at in np.ndindex(matrices.shape[:-2]):
        matrix, factor = matrices[at], factors[at]
        for j in range(len(matrix)):
            rest = [
                tape.less_dot(matrix[i, j], factor[i, :j], factor[j, :j])
                for i in range(j, len(matrix))
            ]
            scale = tape.apply(lax.rsqrt, rest[0])
            factor[j:, j] = [tape.apply(lax.mul, entry, scale) for entry in rest]
    return factors


def _triangular_solve(
    tape: Tape, op: Operation, triangles: np.ndarray, rights: np.ndarray
) -> np.ndarray:
    left, solutions = op.params["left_side"], rights.copy()
    flipped = bool(op.params["transpose_a"]) == left
    for at in np.ndindex(rights.shape[:-2]):
        # Views on which the system is lower triangular, with a right-hand side in each column.
        matrix = triangles[at].T if flipped else triangles[at]
        solution = solutions[at] if left else solutions[at].T
        if op.params["lower"] == flipped:
            matrix, solution = matrix[::-1, ::-1], solution[::-1]
        for i, k in np.ndindex(solution.shape):
            solution[i, k] = tape.less_dot(solution[i, k], matrix[i, :i], solution[:i, k])
            if not op.params["unit_diagonal"]:
                inverse = tape.apply(lax.div, op.outputs[0].dtype.type(1), matrix[i, i])
                solution[i, k] = tape.apply(lax.mul, solution[i, k], inverse)
    return solutions


_ELEMENTWISE = (
    *("add", "sub", "mul", "div", "neg", "abs", "sign", "max", "min", "sqrt", "rsqrt", "log"),
    *("log1p", "exp", "eq", "ne", "lt", "le", "gt", "ge", "is_finite", "select_n", "stop_gradient"),
)
RULES: dict[str, Callable[..., Any]] = {
    **{name: _elementwise(getattr(lax, name)) for name in _ELEMENTWISE},
    **{name: _elementwise(getattr(lax, f"bitwise_{name}")) for name in ("and", "or", "not")},
    "convert_element_type": _convert,
    "integer_pow": _power,
    "square": _power,
    "reduce_sum": _reduction(lax.add),
    "reduce_max": _reduction(lax.max),
    "reduce_and": _reduction(lax.bitwise_and),
    "reduce_or": _reduction(lax.bitwise_or),
    "broadcast_in_dim": lambda _, op, array: _broadcast(
        array, op.params["shape"], op.params["broadcast_dimensions"]
    ),
    "iota": _iota,
    "slice": _slice,
    "pad": _pad,
    "split": _split,
    "add_any": _elementwise(lax.add),
    "reshape": _reshape,
    "squeeze": _reshape,
    "transpose": lambda _, op, array: array.transpose(op.params["permutation"]),
    "rev": lambda _, op, array: np.flip(array, op.params["dimensions"]),
    "concatenate": lambda _, op, *arrays: np.concatenate(arrays, op.params["dimension"]),
    "stack": lambda _, op, *arrays: np.stack(arrays, op.params["axis"]),
    "unstack": lambda _, op, array: list(np.moveaxis(array, op.params["axis"], 0)),
    "dot_general": _dot_general,
    "cholesky": _cholesky,
    "triangular_solve": _triangular_solve,
}
