"""The compiled part of a public call: its checks, its formula, and the marking of its faults."""

import functools
import inspect
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from gaussjax.core.calls.model import Model, check_parameters
from gaussjax.core.calls.precision import Precision
from gaussjax.core.calls.pytree import Pytree
from gaussjax.core.calls.result import Fitted, Result, is_result, mark, results_in
from gaussjax.core.checks import arrays, faults
from gaussjax.core.checks.arguments import (
    DATA_KINDS,
    Kind,
    is_training,
    prepare,
    refuse_visible_faults,
)
from gaussjax.core.checks.rounding import given_as
from gaussjax.core.transforms import tuning
from gaussjax.core.transforms.constants import fresh
from gaussjax.core.transforms.control import skipping_rare_branches
from gaussjax.core.transforms.devices import partitioned_by_xla
from gaussjax.core.transforms.entrywise import entrywise
from gaussjax.core.transforms.float64 import FLOAT32, FLOAT64, on_device, on_host
from gaussjax.core.transforms.internals import (
    is_traced,
    is_transforming,
    outside_transformations,
)
from gaussjax.core.transforms.settings import pinned, x64_is_on

_NEEDS_RARE = -1  # the status of a program that left out a branch which its data take


class Setting(NamedTuple):
    """All of a call that is fixed at compile time."""

    options: tuple[tuple[str, Any], ...]
    precision: Precision
    columns: tuple[str, ...] | None
    written_out: bool
    skips_rare: bool = False
    can_widen: bool = False
    overwritten: bool = False  # whether the host has put other rows in place of those of weight 0
    plain: bool = False


class Program:
    """A formula whose arguments have these ``kinds``."""

    def __init__(self, function: Callable[..., Any], kinds: dict[str, Kind]) -> None:
        self.function, self.kinds = function, kinds
        parameters = inspect.signature(function).parameters
        self.training = is_training(self.kinds)
        self.reads_data = "key" in parameters or any(
            kind in DATA_KINDS for kind in self.kinds.values()
        )
        self.searches = "max_steps" in parameters

    def compiled(self, setting: Setting, operands: dict[str, Any]) -> tuple[Any, Array]:
        leaves, structure = jax.tree.flatten(operands)
        return self._kept(setting, structure, leaves).run(*leaves)

    def _kept(self, setting: Setting, structure: Any, leaves: list[Any]) -> "_Compiled":
        kept = _kept_searches if self.searches else _kept_programs
        return kept(self, setting, structure, *(getattr(leaf, "shape", ()) for leaf in leaves))

    def run(self, setting: Setting, operands: dict[str, Any]) -> tuple[Any, Array]:
        """Run the compiled call, without letting JAX narrow what it needs in float64."""
        run = self.compiled if (transforming := is_transforming()) else self._run_plainly
        if setting.precision.working == FLOAT32:
            result, status = run(setting._replace(can_widen=not transforming), operands)
            if transforming or not faults.needs_float64(status):
                return result, status
            # Float32 arithmetic may fail on data whose own digits do determine the answer.
            setting = setting._replace(precision=setting.precision._replace(working=FLOAT64))
        operands = fresh(operands)
        if x64_is_on():
            return run(setting, operands)
        # Such a result stays a constant, which keeps its digits or is found not to need them.
        if not transforming or self._is_constant(operands):
            with jax.enable_x64(True), outside_transformations():
                result, status = self._run_plainly(setting, operands)
            if not transforming or not on_host(status).any():
                return result, status
        return self.compiled(setting, on_device(operands))

    def _run_plainly(self, setting: Setting, operands: dict[str, Any]) -> tuple[Any, Array]:
        """First without the rare branches, unless running twice would repeat a long search."""
        leaves, structure = jax.tree.flatten(operands)
        setting = setting._replace(plain=True)
        usual = self._kept(setting._replace(skips_rare=not self.searches), structure, leaves)
        if self.training and not usual.has_run:
            refuse_visible_faults(self.kinds, operands)
        if not usual.needs_rare:
            result, status = usual.run(*leaves)
            usual.has_run = True
            if self.searches or not (on_host(status) == _NEEDS_RARE).any():
                return result, status
            usual.needs_rare = True
        return self.compiled(setting, operands)

    def _is_constant(self, operands: dict[str, Any]) -> bool:
        """Whether a call is on constants, and only reads a field or works on a distribution."""
        if self.training or "key" in operands or is_traced(operands):
            return False
        models = any(isinstance(value, Fitted | Model) for value in operands.values())
        return not (models and self.reads_data)

    def _given_dtypes(self, operands: dict[str, Any]) -> dict[str, np.dtype]:
        """Those of the data, of what each result holds, and of the arrays in a model's fields."""
        dtypes: dict[str, np.dtype] = {}
        for name, value in operands.items():
            if isinstance(value, Model):
                fields = vars(value).items()
                dtypes |= {f"{name}.{k}": v.dtype for k, v in fields if isinstance(v, Array)}
            elif isinstance(value, Result):
                dtypes[name] = value._held_in
            elif self.kinds.get(name) in DATA_KINDS:
                dtypes[name] = value.dtype
        return dtypes

    def _trace_partitioned(self, setting: Setting, operands: dict[str, Any]) -> tuple[Any, Array]:
        rows = next((operands[n] for n in operands if self.kinds.get(n) in DATA_KINDS), None)
        return partitioned_by_xla(functools.partial(self._trace, setting), operands, rows)

    def _trace(self, setting: Setting, operands: dict[str, Any]) -> tuple[Any, Array]:
        for name, value in operands.items():
            if isinstance(value, Result) and value._status.ndim:
                return self._trace_batch(setting, operands, name)
        checked: Any = functools.partial(self._checked, setting)
        marked: Any = functools.partial(_marked, setting)
        if setting.written_out:
            # A constructor fuses into the call after it. The marking is apart from the formula,
            # in which a product with a known 0 is folded and would lose its NaN.
            checked = entrywise(checked, staged=bool(results_in(operands)))
            marked = entrywise(marked, staged=False)
        with jax.default_matmul_precision("highest"):
            result, status = checked(operands)
        return marked(result, status), status

    def _checked(self, setting: Setting, operands: dict[str, Any]) -> tuple[Any, Array]:
        dtype = setting.precision.working
        given = self._given_dtypes(operands)
        skipping = skipping_rare_branches(setting.skips_rare)
        rounding = given_as(given, setting.can_widen)
        with faults.recording() as statuses, rounding, skipping as skipped:
            values = arrays.cast(values_in(operands), dtype)
            for value in values.values():
                if isinstance(value, Model):
                    check_parameters(value)
                elif isinstance(value, Result):
                    faults.inherit(value._status)
            prepared = prepare(self.kinds, operands, dtype, setting.overwritten)
            result = self.function(**dict(setting.options) | operands | values | prepared)
            for inner in results_in(result):
                faults.inherit(inner._status)
        rounded = dtype == FLOAT32 or FLOAT32 in given.values()
        void = [jnp.where(needed, jnp.int32(_NEEDS_RARE), 0) for needed in skipped]
        return result, faults.first_fault(void + statuses, single=rounded)

    def _trace_batch(self, setting: Setting, operands: dict[str, Any], name: str) -> Any:
        """Map over a batch of results, if nothing else could be meant to line up with it."""
        if self.reads_data or name != "self":
            raise ValueError(
                f"This {type(operands[name]).__name__} is a batch of shape "
                f"{operands[name]._status.shape}. Make this call under jax.vmap."
            )
        return jax.vmap(lambda one: self._trace(setting, operands | {name: one}))(operands[name])


class _Compiled:
    """A program for one setting and one set of shapes. Once this is dropped, JAX frees its code."""

    def __init__(
        self, program: Program, setting: Setting, structure: Any, *shapes: tuple[int, ...]
    ) -> None:
        def traced(*leaves: Array) -> tuple[Any, Array]:
            whole = functools.partial(program._trace_partitioned, setting)
            operands = jax.tree.unflatten(structure, leaves)
            return pinned(whole, operands, float64=setting.precision.working == FLOAT64)

        traced.__name__ = program.function.__name__
        largest = max(map(math.prod, shapes), default=0)
        options = tuning.compiler_options(largest) if setting.plain else None
        self.run = jax.jit(traced, compiler_options=options)
        self.has_run = self.needs_rare = False


_kept_programs = functools.lru_cache(tuning.KEPT_PROGRAMS)(_Compiled)
_kept_searches = functools.lru_cache(tuning.KEPT_SEARCHES)(_Compiled)


def values_in(operands: dict[str, Any]) -> dict[str, Pytree]:
    return {name: value for name, value in operands.items() if isinstance(value, Pytree)}


def _marked(setting: Setting, result: Any, status: Array) -> Any:
    """The result with its status, and its plain arrays in the precision of the answer."""
    precision = setting.precision

    def finished(part: object) -> Any:
        lasting = isinstance(part, Fitted) or precision.keeps_digits
        part = mark(part, status, precision.value if lasting else precision.answer, setting.columns)
        return part if isinstance(part, Result) else arrays.cast(part, precision.answer)

    return jax.tree.map(finished, result, is_leaf=is_result)
