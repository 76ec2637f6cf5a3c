"""The wrapper that converts, checks, compiles and reports for every public call."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, get_args, get_origin

import numpy as np
from jax import Array

from gaussjax.core.calls.names import agreed_columns, check_order, coordinate_names
from gaussjax.core.calls.padding import Arguments, Padding
from gaussjax.core.calls.precision import Precision, choose_precision, stated_precision
from gaussjax.core.calls.program import Program, Setting, values_in
from gaussjax.core.calls.pytree import Pytree
from gaussjax.core.calls.result import Result, shown
from gaussjax.core.checks import faults
from gaussjax.core.checks.arguments import DATA_KINDS, Kind, accepted_type, as_operand, is_static
from gaussjax.core.checks.labels import count_labels
from gaussjax.core.transforms.float64 import FLOAT32, on_host
from gaussjax.core.transforms.host import handed_over
from gaussjax.core.transforms.internals import is_traced, is_transforming


def public[**P, T](function: Callable[P, T]) -> Callable[P, T]:
    """Make a formula into a public call.

    Arguments annotated with a kind from ``checks.arguments``, gaussjax values and keys are traced;
    all others are static. The body runs compiled, in one precision, with exact matrix products,
    and states what it needs with ``require``.
    """
    return _wrap(function, _Call(function, written_out=False))


def public_entrywise[**P, T](function: Callable[P, T]) -> Callable[P, T]:
    """As ``public``, for a call that is often mapped over a large batch of tiny arguments."""
    return _wrap(function, _Call(function, written_out=True))


def _wrap[**P, T](function: Callable[P, T], call: "_Call") -> Callable[P, T]:
    @functools.wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> T:
        given = call.bind(args, kwargs)
        result, status = call.run(given)
        if _is_plain(result, status):
            if code := on_host(status):
                raise faults.FaultError(int(code))
            if given.get("max_steps") is None and not getattr(result, "converged", True):
                raise faults.ConvergenceError(result)
        return result

    shown_signature = call.shown_signature()
    vars(wrapper)["__signature__"] = shown_signature
    wrapper.__annotations__ = function.__annotations__ | {
        name: shown_signature.parameters[name].annotation for name in call.kinds
    }
    return wrapper


def public_property[T](function: Callable[[Any], T]) -> T:
    """A computed attribute of a result. As with a field, it reads NaN after an earlier fault."""
    call = _Call(function, written_out=True)

    @functools.wraps(function)
    def getter(self: Result) -> T:
        result, status = call.run({"self": self})
        if _is_plain(result, status) and (code := on_host(status)) and not self._status:
            raise faults.FaultError(int(code))
        return result

    return property(getter)  # type: ignore[return-value]


def _is_plain(result: Any, status: Array) -> bool:
    """Whether this is one model's call, outside any transformation."""
    return not status.ndim and not is_traced((result, status))


class _Call:
    """The part of a public function that runs on the host, and converts its arguments."""

    def __init__(self, function: Callable[..., Any], written_out: bool) -> None:
        self.written_out = written_out
        self.padding: Padding | None = vars(function).get("padding")
        signature = inspect.signature(function)
        self.signature = signature.replace(
            parameters=[
                _resolved(parameter, function) for parameter in signature.parameters.values()
            ]
        )
        self.kinds: dict[str, Kind] = {
            name: parameter.annotation.__metadata__[0]
            for name, parameter in self.signature.parameters.items()
            if hasattr(parameter.annotation, "__metadata__")
        }
        for name in self.kinds:
            faults.declare_name(name)
        self.classes: dict[str, tuple[Any, ...]] = {
            name: (option, *{str} & {*get_args(parameter.annotation)})
            for name, parameter in self.signature.parameters.items()
            for option in (parameter.annotation, *get_args(parameter.annotation))
            if isinstance(option, type) and issubclass(option, Pytree)
            if get_origin(parameter.annotation) is not type
        }
        self.program = Program(function, self.kinds)

    def shown_signature(self) -> inspect.Signature:
        """With the type that a user may pass in place of each kind."""

        def as_shown(name: str, parameter: inspect.Parameter) -> inspect.Parameter:
            if name not in self.kinds:
                return parameter
            accepted = int if name == "max_steps" else accepted_type(self.kinds[name])
            return parameter.replace(
                annotation=accepted | None if parameter.default is None else accepted
            )

        parameters = [as_shown(*item) for item in self.signature.parameters.items()]
        return self.signature.replace(parameters=parameters)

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
            if name in self.kinds and isinstance(value, Pytree):
                remedy = " Pass its matrix." * hasattr(value, "matrix")
                raise ValueError(
                    f"`{name}` must be an array, but is a {type(value).__name__}.{remedy}"
                )
            if name in self.kinds and not (omitted or fixed):
                operands[name] = as_operand(name, self.kinds[name], value)
            elif isinstance(value, Pytree) or name == "key":
                operands[name] = value
            else:
                options.append((name, _hashable(value)))
        check_order(given, self.kinds, columns := agreed_columns(given, self.kinds))
        precision = self._precision(given, operands)
        # A plain call is on one model, where writing out would only lengthen the compilation.
        traced = is_traced(operands)
        columns = columns if self.program.training else coordinate_names(given)
        setting = Setting(tuple(options), precision, columns, self.written_out and traced)
        dtypes = self._host_dtypes(given, operands, precision)
        plain = not (traced or is_transforming())
        if plain and (found := self._run_padded(setting, given, operands, dtypes)):
            result, status = found
        else:
            result, status = self.program.run(setting, _converted(operands, dtypes, plain))
        return shown(result, precision.answer == FLOAT32, precision.keeps_digits), status

    def _run_padded(
        self, setting: Setting, given: Arguments, operands: Arguments, dtypes: dict[str, np.dtype]
    ) -> tuple[Any, Array] | None:
        """The result and the status of a plain call, or ``None`` if it is not to be padded."""
        owner = operands.get("self")
        if not self.padding or (isinstance(owner, Result) and owner._status.ndim):
            return None
        if not (rows := self.padding.rows(self.kinds, given, operands)):
            return None
        padded = rows.padded(self.kinds, operands, dtypes)
        if isinstance(owner, Result) and "self" not in padded:
            padded["self"] = owner._for_queries()
        others = {name: value for name, value in operands.items() if name not in padded}
        setting = setting._replace(
            options=tuple(option for option in setting.options if option[0] not in padded),
            overwritten=True,
        )
        try:
            result, status = self.program.run(setting, _converted(others, dtypes, True) | padded)
        except faults.FaultError:
            raise
        except ValueError:  # Without the padding, the message has the shapes that were given.
            return None
        return result if rows.length == rows.count else rows.cut(result), status

    def _host_dtypes(
        self, given: Arguments, operands: Arguments, precision: Precision
    ) -> dict[str, np.dtype]:
        """The dtype in which each NumPy argument goes in. Float32 data show that they were so."""
        dtypes = {}
        for name, kind in self.kinds.items():
            if isinstance(array := operands.get(name), np.ndarray) and kind is not Kind.INTEGERS:
                single = kind in DATA_KINDS and stated_precision(given[name], array) == FLOAT32
                dtypes[name] = FLOAT32 if single else precision.working
        return dtypes

    def _precision(self, given: dict[str, Any], operands: dict[str, Any]) -> Precision:
        data = {
            name: (stated_precision(given[name], operands[name]), operands[name])
            for name, kind in self.kinds.items()
            if kind in DATA_KINDS and name in operands
        }
        return choose_precision(data, values_in(operands), self.program.training)


def _converted(operands: Arguments, dtypes: dict[str, np.dtype], plain: bool) -> Arguments:
    def one(array: np.ndarray, dtype: np.dtype) -> np.ndarray:
        with np.errstate(over="ignore"):  # A row of weight 0 may hold anything.
            return handed_over(array, dtype) if plain else array.astype(dtype, copy=False)

    return operands | {
        name: one(operands[name], dtypes[name]) for name in dtypes if name in operands
    }


def _resolved(parameter: inspect.Parameter, function: Callable[..., object]) -> inspect.Parameter:
    """With an annotation that is not text, as ``from __future__ import annotations`` makes it.

    ``typing.get_type_hints`` would fail on a method that returns its own, unfinished, class.
    """
    if not isinstance(parameter.annotation, str):
        return parameter
    return parameter.replace(annotation=eval(parameter.annotation, function.__globals__))


def _hashable(option: object) -> Any:
    if isinstance(option, np.generic):
        return option.item()
    return tuple(option) if isinstance(option, list | set) else option
