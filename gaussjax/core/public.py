"""The wrapper that converts, checks, compiles and reports for every public call."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, NamedTuple, ParamSpec, TypeVar, get_args

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from gaussjax.core import arrays, faults
from gaussjax.core.arguments import DATA_KINDS, Kind, as_operand, is_static, is_training, prepare
from gaussjax.core.constants import fresh
from gaussjax.core.control import skipping_rare_branches
from gaussjax.core.devices import partitioned_by_xla
from gaussjax.core.entrywise import entrywise
from gaussjax.core.float64 import FLOAT32, FLOAT64, on_device, on_host
from gaussjax.core.labels import count_labels
from gaussjax.core.model import Model, check_parameters
from gaussjax.core.names import agreed_columns, check_order, coordinate_names
from gaussjax.core.precision import Precision, choose_precision, stated_precision
from gaussjax.core.pytree import Pytree
from gaussjax.core.result import Fitted, Result, is_result, mark, results_in, shown
from gaussjax.core.rounding import given_as
from gaussjax.core.settings import is_traced, is_transforming, pinned, x64_is_on

P = ParamSpec("P")
T = TypeVar("T")

_NEEDS_RARE = -1  # the status of a program that left out a branch which its data take


class _Setting(NamedTuple):
    """All of a call that is fixed at compile time."""

    options: tuple[tuple[str, Any], ...]
    precision: Precision
    columns: tuple[str, ...] | None
    written_out: bool
    skips_rare: bool = False


def public(function: Callable[P, T]) -> Callable[P, T]:
    """Make a formula into a public call.

    Arguments annotated with a kind from ``gaussjax.core.arguments``, gaussjax values and keys
    are traced; all others are static. The body runs compiled, in one precision, with exact matrix
    products, and states what it needs with ``gaussjax.core.faults.require``.
    """
    return _wrap(function, _Call(function, written_out=False))


def public_entrywise(function: Callable[P, T]) -> Callable[P, T]:
    """As ``public``, for a call that is often mapped over a large batch of tiny arguments."""
    return _wrap(function, _Call(function, written_out=True))


def _wrap(function: Callable[P, T], call: "_Call") -> Callable[P, T]:
    @functools.wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> T:
        given = call.bind(args, kwargs)
        result, status = call.run(given)
        if _is_plain(result, status):
            if code := on_host(status):
                raise ValueError(faults.explain(code))
            if given.get("max_steps") is None and not getattr(result, "converged", True):
                raise faults.ConvergenceError(result)
        return result

    return wrapper


def public_property(function: Callable[[Any], T]) -> T:
    """A computed attribute of a result. As with a field, it reads NaN after an earlier fault."""
    call = _Call(function, written_out=True)

    @functools.wraps(function)
    def getter(self: Result) -> T:
        result, status = call.run({"self": self})
        if _is_plain(result, status) and (code := on_host(status)) and not self._status:
            raise ValueError(faults.explain(code))
        return result

    return property(getter)  # type: ignore[return-value]


def _is_plain(result: Any, status: Array) -> bool:
    """Whether this is one model's call, outside any transformation."""
    return not status.ndim and not is_traced((result, status))


class _Call:
    """One public function, split into the part on the host and the part that is compiled."""

    def __init__(self, function: Callable[..., Any], written_out: bool) -> None:
        self.function = function
        self.written_out = written_out
        self.signature = inspect.signature(function)
        self.kinds: dict[str, Kind] = {
            name: parameter.annotation.__metadata__[0]
            for name, parameter in self.signature.parameters.items()
            if hasattr(parameter.annotation, "__metadata__")
        }
        self.classes: dict[str, tuple[Any, ...]] = {
            name: (option, *{str} & {*get_args(parameter.annotation)})
            for name, parameter in self.signature.parameters.items()
            for option in (parameter.annotation, *get_args(parameter.annotation))
            if isinstance(option, type) and issubclass(option, Pytree)
        }
        self.training = is_training(self.kinds)
        self.reads_data = "key" in self.signature.parameters or any(
            kind in DATA_KINDS for kind in self.kinds.values()
        )

        def traced(setting: _Setting, operands: dict[str, Any]) -> tuple[Any, Array]:
            whole = functools.partial(self._trace_partitioned, setting)
            return pinned(whole, operands, float64=setting.precision.working == FLOAT64)

        traced.__name__ = function.__name__
        self.compiled = jax.jit(traced, static_argnums=0)
        self.needed_rare: set[Any] = set()  # the settings and shapes of such calls

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        bound = self.signature.bind(*args, **kwargs)
        bound.apply_defaults()
        given = bound.arguments
        for name, kind in self.kinds.items():
            if kind is Kind.GROUP_COUNT and given[name] is None:
                labels = next(other for other in given if self.kinds.get(other) is Kind.LABELS)
                given[name] = count_labels(labels, given[labels], given["weights"], name)
        return given

    def run(self, given: dict[str, Any]) -> tuple[Any, Array]:
        operands, options = {}, []
        for name, value in given.items():
            omitted = value is None and self.signature.parameters[name].default is None
            fixed = is_static(self.kinds.get(name), value)
            if name in self.classes and not (omitted or isinstance(value, self.classes[name])):
                base = self.classes[name][0]
                wanted = getattr(base, "_called", base.__name__)
                raise ValueError(f"`{name}` must be a {wanted}, but is a {type(value).__name__}.")
            if name in self.kinds and not (omitted or fixed):
                operands[name] = as_operand(name, self.kinds[name], value)
            elif isinstance(value, Pytree) or name == "key":
                operands[name] = value
            else:
                options.append((name, _hashable(value)))
        check_order(given, self.kinds, columns := agreed_columns(given, self.kinds))
        precision = self._precision(given, operands)
        for name, kind in self.kinds.items():
            if isinstance(array := operands.get(name), np.ndarray) and kind is not Kind.INTEGERS:
                single = kind in DATA_KINDS and stated_precision(given[name], array) == FLOAT32
                with np.errstate(over="ignore"):  # A row of weight 0 may hold anything.
                    operands[name] = array.astype(
                        FLOAT32 if single else precision.working, copy=False
                    )
        # A plain call is on one model, where writing out would only lengthen the compilation.
        written_out = self.written_out and is_traced(operands)
        columns = columns if self.training else coordinate_names(given)
        result, status = self._execute(
            _Setting(tuple(options), precision, columns, written_out), operands
        )
        return shown(result, precision.answer == FLOAT32, precision.keeps_digits), status

    def _precision(self, given: dict[str, Any], operands: dict[str, Any]) -> Precision:
        data = {
            name: (stated_precision(given[name], operands[name]), operands[name])
            for name, kind in self.kinds.items()
            if kind in DATA_KINDS and name in operands
        }
        return choose_precision(data, _values(operands), self.training)

    def _execute(self, setting: _Setting, operands: dict[str, Any]) -> tuple[Any, Array]:
        """Run the compiled call, without letting JAX narrow what it needs in float64."""
        run = self.compiled if (transforming := is_transforming()) else self._run_plainly
        if setting.precision.working == FLOAT32:
            result, status = run(setting, operands)
            if transforming or not faults.is_fault(status, faults.Fault.NOT_POSITIVE_DEFINITE):
                return result, status
            # Float32 arithmetic may fail on a matrix whose own digits do determine the answer.
            setting = setting._replace(precision=setting.precision._replace(working=FLOAT64))
        operands = fresh(operands)
        if x64_is_on():
            return run(setting, operands)
        # Such a result stays a constant, which keeps its digits or is found not to need them.
        if not transforming or self._is_constant(operands):
            with jax.enable_x64(True), jax.core.eval_context():
                result, status = self._run_plainly(setting, operands)
            if not transforming or not on_host(status).any():
                return result, status
        return self.compiled(setting, on_device(operands))

    def _run_plainly(self, setting: _Setting, operands: dict[str, Any]) -> tuple[Any, Array]:
        """First without the rare branches, unless running twice would repeat a long search."""

        def program() -> Any:
            return setting, *map(np.shape, jax.tree.leaves(operands))

        searches = "max_steps" in self.signature.parameters
        if not (searches or (self.needed_rare and program() in self.needed_rare)):
            result, status = self.compiled(setting._replace(skips_rare=True), operands)
            if not (on_host(status) == _NEEDS_RARE).any():
                return result, status
            self.needed_rare.add(program())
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

    def _trace_partitioned(self, setting: _Setting, operands: dict[str, Any]) -> tuple[Any, Array]:
        rows = next((operands[n] for n in operands if self.kinds.get(n) in DATA_KINDS), None)
        return partitioned_by_xla(functools.partial(self._trace, setting), operands, rows)

    def _trace(self, setting: _Setting, operands: dict[str, Any]) -> tuple[Any, Array]:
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

    def _checked(self, setting: _Setting, operands: dict[str, Any]) -> tuple[Any, Array]:
        dtype = setting.precision.working
        given = self._given_dtypes(operands)
        skipping = skipping_rare_branches(setting.skips_rare)
        with faults.recording() as statuses, given_as(given), skipping as skipped:
            values = arrays.cast(_values(operands), dtype)
            for value in values.values():
                if isinstance(value, Model):
                    check_parameters(value)
                elif isinstance(value, Result):
                    faults.inherit(value._status)
            prepared = prepare(self.kinds, operands, dtype)
            result = self.function(**dict(setting.options) | operands | values | prepared)
            for inner in results_in(result):
                faults.inherit(inner._status)
        rounded = dtype == FLOAT32 or FLOAT32 in given.values()
        void = [jnp.where(needed, jnp.int32(_NEEDS_RARE), 0) for needed in skipped]
        return result, faults.first_fault(void + statuses, single=rounded)

    def _trace_batch(self, setting: _Setting, operands: dict[str, Any], name: str) -> Any:
        """Map over a batch of results, if nothing else could be meant to line up with it."""
        if self.reads_data or name != "self":
            raise ValueError(
                f"This {type(operands[name]).__name__} is a batch of shape "
                f"{operands[name]._status.shape}. Make this call under jax.vmap."
            )
        return jax.vmap(lambda one: self._trace(setting, operands | {name: one}))(operands[name])


def _values(operands: dict[str, Any]) -> dict[str, Pytree]:
    return {name: value for name, value in operands.items() if isinstance(value, Pytree)}


def _marked(setting: _Setting, result: Any, status: Array) -> Any:
    """The result with its status, and its plain arrays in the precision of the answer."""
    precision = setting.precision

    def finished(part: Any) -> Any:
        lasting = isinstance(part, Fitted) or precision.keeps_digits
        part = mark(part, status, precision.value if lasting else precision.answer, setting.columns)
        return part if isinstance(part, Result) else arrays.cast(part, precision.answer)

    return jax.tree.map(finished, result, is_leaf=is_result)


def _hashable(option: Any) -> Any:
    if isinstance(option, np.generic):
        return option.item()
    return tuple(option) if isinstance(option, list | set) else option
