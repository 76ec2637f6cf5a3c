"""Every use of JAX's internals: tracers, jaxprs and primitives.

They change between releases of JAX, so the rest of the package meets them only through these names.
A ``Traced`` is a jaxpr with the values that it closes over.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
from jax.extend import core
from jax.interpreters import ad, batching, mlir

Traced = core.Jaxpr
Primitive = core.Primitive
Rule = Callable[..., Any]

Tracer = jax.core.Tracer
Zero = ad.Zero  # a tangent or a cotangent that is known to be 0
as_function = core.jaxpr_as_fun
current_trace = core.get_opaque_trace_state
is_linear_operand = ad.is_undefined_primal
outside_transformations = jax.core.eval_context
with_zeros = ad.instantiate_zeros


def is_traced(tree: object) -> bool:
    return any(isinstance(leaf, Tracer) for leaf in jax.tree.leaves(tree))


def is_transforming() -> bool:
    """Whether some transformation, such as ``jit``, encloses the caller."""
    here = current_trace()
    with outside_transformations():
        return here != current_trace()


def trace(function: Callable[..., object], *args: object) -> tuple[Traced, Any]:
    """``function`` on the leaves of arguments like these, and the structure of its result."""
    traced, shapes = jax.make_jaxpr(function, return_shape=True)(*args)
    return traced, jax.tree.structure(shapes)


def evaluate(traced: Traced, closed_over: Sequence[object], *leaves: object) -> list[jax.Array]:
    """Run it, with these in place of the values that it closes over."""
    return jax.core.eval_jaxpr(traced, closed_over, *leaves)


def evaluate_copying(traced: Traced, copy: Callable[[Any], object]) -> list[jax.Array]:
    """Run a function of no arguments on a ``copy`` of each of its constants."""

    def operand(var: Any) -> Any:
        return core.Literal(copy(var.val), var.aval) if isinstance(var, core.Literal) else var

    eqns = [eqn.replace(invars=list(map(operand, eqn.invars))) for eqn in traced.eqns]
    return jax.core.eval_jaxpr(traced.replace(eqns=eqns), list(map(copy, traced.consts)))


def check_types(traced: Traced) -> None:
    """Raise a ``TypeError`` if some operand has another type than its operation expects."""
    core.check_jaxpr(traced)


def hoisted[T](
    function: Callable[..., T], *like: object
) -> tuple[Callable[..., T], list[jax.Array]]:
    """``function``, with all that it closes over as a first argument, and those values."""
    traced, structure = trace(function, *like)
    # The function outlives the trace, so it must not hold those values.
    jaxpr = traced.replace(constvars=[], invars=traced.constvars + traced.invars)

    def explicit(inputs: list[jax.Array], *arguments: object) -> T:
        return jax.tree.unflatten(structure, jax.core.eval_jaxpr(jaxpr, [], *inputs, *arguments))

    return explicit, list(traced.consts)


def unchanged_outputs(traced: Traced) -> dict[int, int]:
    """For each result that is an argument as it came, the position of that argument."""
    places = {id(var): k for k, var in enumerate(traced.invars)}
    return {k: places[id(var)] for k, var in enumerate(traced.outvars) if id(var) in places}


def dependent_outputs(traced: Traced) -> set[int]:
    """The positions of the results that depend on some argument."""
    dependent = set(map(id, traced.invars))
    for eqn in traced.eqns:
        if not dependent.isdisjoint(map(id, eqn.invars)):
            dependent.update(map(id, eqn.outvars))
    return {k for k, var in enumerate(traced.outvars) if id(var) in dependent}


class Operation(NamedTuple):
    """One equation of a jaxpr. ``inputs`` and ``outputs`` have a shape and a dtype each."""

    name: str
    params: dict[str, Any]
    inputs: list[Any]
    outputs: list[Any]
    multiple_results: bool
    run: Callable[..., list[jax.Array]]


def interpret[T](
    traced: Traced,
    inputs: Sequence[T],
    constant: Callable[[Any, Any, bool], T],
    apply: Callable[[Operation, list[T]], Sequence[T]],
) -> list[T]:
    """Run a traced function on values of another kind. Calls of ``jit`` are inlined.

    ``constant`` gets a value, its shape and dtype, and whether it is written into the code.
    """
    values = dict(zip(traced.invars, inputs, strict=True))
    for var, value in zip(traced.constvars, traced.consts, strict=True):
        values[var] = constant(value, var.aval, False)

    def read(var: Any) -> T:
        return constant(var.val, var.aval, True) if isinstance(var, core.Literal) else values[var]

    for eqn in traced.eqns:
        name, operands = eqn.primitive.name, list(map(read, eqn.invars))
        results: Sequence[T]
        if name == "jit":
            results = interpret(eqn.params["jaxpr"], operands, constant, apply)
        else:
            types = [var.aval for var in eqn.invars], [var.aval for var in eqn.outvars]
            run, several = (
                functools.partial(_run_alone, traced, eqn),
                eqn.primitive.multiple_results,
            )
            results = apply(Operation(name, eqn.params, *types, several, run), operands)
        values.update(zip(eqn.outvars, results, strict=True))
    return list(map(read, traced.outvars))


def _run_alone(jaxpr: core.Jaxpr, eqn: core.JaxprEqn, *operands: object) -> list[jax.Array]:
    pairs = zip(eqn.invars, operands, strict=True)
    given = {var: value for var, value in pairs if not isinstance(var, core.Literal)}
    alone = jaxpr.replace(constvars=[], invars=list(given), outvars=eqn.outvars, eqns=[eqn])
    return jax.core.eval_jaxpr(alone, [], *given.values())


def primitive(
    name: str,
    run: Rule,
    *,
    shapes: Rule,
    batch: Rule,
    jvp: Rule | None = None,
    transpose: Rule | None = None,
    multiple_results: bool = True,
) -> Primitive:
    """An operation that JAX transforms by these rules, and compiles as ``run``.

    ``batch`` gets the operands and their mapped axes, of which at least one is not ``None``.
    """
    made = _declared(name, run, lambda _, *a, **k: batch(*a, **k), multiple_results)
    made.def_abstract_eval(shapes)
    mlir.register_lowering(made, mlir.lower_fun(run, multiple_results))
    if jvp:
        ad.primitive_jvps[made] = jvp
    if transpose:
        ad.primitive_transposes[made] = transpose
    return made


def call_primitive(
    name: str, context: Rule, *, batch: Rule, jvp: Rule, transpose: Rule
) -> Primitive:
    """An operation that runs its parameter ``jaxpr`` within ``context`` of its other parameters.

    ``batch`` gets the name of the mesh axis that is mapped, if any, before the usual arguments.
    """

    def run(*operands: object, jaxpr: Traced, **params: object) -> list[jax.Array]:
        with context(**params):
            return as_function(jaxpr)(*operands)

    def lower(lowering: Any, *operands: Any, jaxpr: Traced, **params: object) -> Any:
        with context(**params):
            return mlir.lower_fun(as_function(jaxpr))(lowering, *operands)

    made = _declared(name, run, lambda axis, *a, **k: batch(axis.spmd_name, *a, **k), True)
    made.def_effectful_abstract_eval(lambda *_, jaxpr, **__: (jaxpr.out_avals, jaxpr.effects))
    mlir.register_lowering(made, lower)
    # Running or lowering it expands JAX's high-level primitives inside, so no caller has to.
    vars(made)["is_high"] = lambda *_, **__: False
    ad.primitive_jvps[made], ad.primitive_transposes[made] = jvp, transpose
    return made


def _declared(name: str, run: Rule, batch: Rule, multiple_results: bool) -> Primitive:
    made = Primitive(name)
    made.multiple_results = multiple_results
    made.def_impl(run)

    def batched(axis: object, operands: Any, axes: Any, **params: object) -> Any:
        if any(each is not None for each in axes):
            return batch(axis, operands, axes, **params)
        results = made.bind(*operands, **params)
        return results, [None] * len(results) if multiple_results else None

    batching.fancy_primitive_batchers[made] = batched
    return made
