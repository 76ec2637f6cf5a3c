"""Running array code on tiny arrays one entry at a time.

A library call on a 4 by 4 matrix is nearly all overhead, and under ``vmap`` each step writes a
batch of matrices to memory. Written out in scalars, the same arithmetic compiles to one loop over
the batch. This module does the writing out, so that formulas stay ordinary array code.

An array becomes a NumPy array of objects: constants, and nodes on a tape of scalar operations.
An operation without a rule in ``gaussjax.core.transforms.entrywise_rules`` runs on whole arrays.
"""

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import SymbolicZero

from gaussjax.core.transforms import internals, tuning
from gaussjax.core.transforms.derivatives import moving_as
from gaussjax.core.transforms.entrywise_rules import RULES, Node, Tape, boxed
from gaussjax.core.transforms.internals import Operation, Traced, Tracer, as_function
from gaussjax.core.transforms.pullbacks import pulled_back_by


def entrywise[T](
    function: Callable[..., T], *, staged: bool = True, plain: list[int] | None = None
) -> Callable[..., T]:
    """The same function of pytrees of arrays, written out in scalars if those are all tiny.

    It must not close over tracers. Without ``staged`` it stores nothing, and is left to fuse into
    whatever uses its results. ``plain`` has the positions of the leaves that a batch or a loop is
    likely to share: by default, the arrays that are not fields of an object.
    """

    def wrapper(*args: Any) -> T:
        leaves = jax.tree.leaves(args)
        if not all(tuning.is_tiny(max(np.shape(leaf), default=0)) for leaf in leaves):
            return function(*args)
        closed, structure = internals.trace(function, *args)
        on_arrays, shared = as_function(closed), _plain_leaves(args) if plain is None else plain

        @jax.custom_jvp
        def written_out(*leaves: Any) -> list[Any]:
            tape = Tape()
            inputs = [tape.whole(leaf) for leaf in leaves]
            outputs = [_whole(tape, value) for value in _record(tape, closed, inputs)]
            if len(nodes := tape.needed_for(outputs)) > tuning.MOST_OPERATIONS:
                return on_arrays(*leaves)
            return _run(nodes, outputs, staged, _on_one_of({inputs[k] for k in shared}, nodes))

        # The values must not come from the arrays: vmap assumes that both lay out a batch alike.
        @functools.partial(written_out.defjvp, symbolic_zeros=True)
        def _(primals: Any, tangents: Any) -> Any:
            return written_out(*primals), _changes(closed, primals, tangents, staged, shared)

        return jax.tree.unflatten(structure, written_out(*leaves))

    return wrapper


def _plain_leaves(args: Any) -> list[int]:
    paths = [path for path, _ in jax.tree.leaves_with_path(args)]
    keys = jax.tree_util.DictKey, jax.tree_util.SequenceKey
    return [k for k, path in enumerate(paths) if all(isinstance(key, keys) for key in path)]


def _changes(
    closed: Traced, primals: Any, tangents: Any, staged: bool, plain: list[int]
) -> list[Any]:
    """The forward derivative, on arrays, with a backward pass that is written out."""
    moving = [k for k, tangent in enumerate(tangents) if not isinstance(tangent, SymbolicZero)]

    def formula(inputs: Any, wanted: Any) -> tuple[Callable[..., Any], list[Any]]:
        def of_moving(*moved: Any) -> dict[int, Any]:
            given = dict(enumerate(inputs)) | dict(zip(moving, moved, strict=True))
            outputs = as_function(closed)(*given.values())
            return {k: outputs[k] for k in wanted}

        return of_moving, [inputs[k] for k in moving]

    def backward(inputs: Any, cotangents: dict[int, Any]) -> list[Any]:
        function, point = formula(inputs, cotangents)
        return list(jax.vjp(function, *point)[1](cotangents))

    inputs, changes = list(map(jnp.asarray, primals)), [tangents[k] for k in moving]
    results = jax.jvp(*formula(inputs, range(len(closed.out_avals))), changes)[1]
    written_out = entrywise(backward, staged=staged, plain=plain)
    return pulled_back_by(written_out, list(results.values()), inputs, changes)


def _run(nodes: list[Node], outputs: list[Node], staged: bool, early: set[Node]) -> list[Any]:
    """Carry out a tape: what is ``early``, then stages that store what later ones need."""
    computed = _computed(nodes, outputs)
    staged, long = staged and tuning.on_cpu(), len(nodes) > tuning.ONE_LOOP
    work = [node for node in nodes if node in computed and node not in early]
    last_use = {operand: k for k, node in enumerate(work) for operand in computed[node]}
    marked = {value for node in work if _values_marked(node) for value in computed[node]}
    stacks = {node for node in work if node.function is _stack and len(node.inputs) > 1}
    ends = (stacks - marked).union(_narrowest(work, last_use) if long else ()) if staged else ()
    place = {node: k for k, node in enumerate(work)}
    values: dict[Node, Any] = {}
    fresh: list[Node] = []
    for node in sorted(nodes, key=lambda node: node not in early):
        if node in ends:
            if len(live := [done for done in fresh if last_use.get(done, 0) >= place[node]]) > 2:
                values.update(zip(live, _in_one_loop(*map(values.get, live)), strict=True))
            fresh = []
        value = node.function(*(values[a] if isinstance(a, Node) else a for a in node.operands))
        is_scalar = isinstance(value, jax.Array) and not value.shape and _has_few_entries(value)
        if is_scalar and node in place and (long or node.function is not _entry):
            fresh.append(node)
        values[node] = value
    return [values[node] for node in outputs]


def _narrowest(work: list[Node], last_use: dict[Node, int]) -> Iterator[Node]:
    """Nodes that are one to two stages apart, before which the fewest values are in use."""
    in_use = np.zeros(len(work), int)
    for k, node in enumerate(work):
        in_use[k + 1 : last_use.get(node, 0) + 1] += 1
    start = 0
    while len(window := in_use[start + tuning.STAGE : start + 2 * tuning.STAGE]):
        start += tuning.STAGE + int(window.argmin())
        yield work[start]


def _on_one_of(arguments: set[Node], nodes: list[Node]) -> set[Node]:
    """The work that prepares one argument to meet the others, such as factoring a noise matrix.

    A batch or a loop often shares that argument. Stored with other values, it would be repeated.
    """
    sources: dict[Node, set[Node]] = {}
    for node in nodes:
        inherited = (sources[operand] for operand in node.inputs)
        sources[node] = set().union(*inherited) if node.operands else {node}
    return {node for node in nodes if len(sources[node]) <= 1 and sources[node] <= arguments}


def _computed(nodes: list[Node], outputs: list[Node]) -> dict[Node, list[Node]]:
    """The nodes that XLA will run, with their inputs. The rest only feed derivative rules."""
    wanted, inputs = set(outputs), {}
    for node in reversed(nodes):
        if node in wanted:
            inputs[node] = node.inputs[: _values_marked(node) or None]
            wanted.update(inputs[node])
    return inputs


def _values_marked(node: Node) -> int:
    """How many of its inputs a ``with_rule`` hands on, or 0 for any other operation."""
    operation = node.function.args[0] if isinstance(node.function, functools.partial) else None
    return operation.params["count"] if operation and operation.name == "with_rule" else 0


def _in_one_loop(*entries: Any) -> Any:
    """The entries, unchanged, as a reduction over two copies of each.

    On a CPU, XLA gives each stored value its own loop, and repeats the work that they share. A
    reduction of several operands is the one loop that may have several outputs.
    """

    # Not jnp.where: XLA crashes on an unused reduction whose body calls a function.
    def either(firsts: Any, seconds: Any) -> Any:
        return jax.tree.map(
            lambda first, second: jax.lax.select(first == 0, second, first), firsts, seconds
        )

    twice = [jnp.broadcast_to(entry, 2) for entry in jax.lax.stop_gradient(entries)]
    zeros = [np.zeros((), entry.dtype) for entry in twice]
    return moving_as(list(jax.lax.reduce(twice, zeros, either, (0,))), list(entries))


def _record(tape: Tape, closed: Traced, inputs: list[Any]) -> list[Any]:
    """Put a jaxpr on the tape. A value is an array of entries, or one node for a whole array."""

    def constant(value: Any, like: Any, in_code: bool) -> Any:
        known = in_code or (not isinstance(value, Tracer) and _has_few_entries(like))
        return boxed(np.asarray(value, like.dtype)) if known else tape.whole(value)

    def apply(op: Operation, operands: list[Any]) -> list[Any]:
        if op.name in RULES and all(map(_has_few_entries, op.inputs + op.outputs)):
            pairs = zip(operands, op.inputs, strict=True)
            entries = RULES[op.name](tape, op, *(_entries(tape, a, like) for a, like in pairs))
            return [boxed(each) for each in (entries if op.multiple_results else [entries])]
        node = tape.add(functools.partial(_on_arrays, op), *(_whole(tape, a) for a in operands))
        return [tape.pick(node, k) for k in range(len(op.outputs))]

    return internals.interpret(closed, inputs, constant, apply)


def _on_arrays(operation: Operation, *operands: jax.Array) -> list[jax.Array]:
    return operation.run(*operands)


def _has_few_entries(aval: Any) -> bool:
    return 0 < math.prod(aval.shape) <= tuning.MOST_ENTRIES and isinstance(aval.dtype, np.dtype)


# XLA cancels a flat stack against the slices that undo it, so calls in a row fuse with each other.


def _entries(tape: Tape, value: Any, aval: Any) -> np.ndarray:
    if not isinstance(value, Node):
        return value
    if not aval.shape:
        return boxed(value)
    flat = tape.add(jnp.ravel, value)
    entries = [tape.add(_entry, flat, k) for k in range(math.prod(aval.shape))]
    return np.array(entries, object).reshape(aval.shape)


def _entry(flat: Any, k: int) -> Any:
    return jax.lax.index_in_dim(flat, k, keepdims=False)


def _whole(tape: Tape, value: Any) -> Node:
    return value if isinstance(value, Node) else tape.add(_stack, value.shape, *value.flat)


def _stack(shape: tuple[int, ...], *entries: Any) -> Any:
    return jnp.stack(entries).reshape(shape) if shape else jnp.asarray(entries[0])
