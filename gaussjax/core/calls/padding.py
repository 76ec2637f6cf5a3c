"""Padding the rows of a plain call to one of a few lengths, so that it seldom compiles again.

The padding repeats the given rows, so every formula is defined on it. In a fit it has weight 0,
which is exact. It is cut from the answer on the host. A call declares which of its arguments and
results have rows, since their lengths cannot tell that when n equals d.
"""

import numbers
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from gaussjax.core.calls.result import Result, is_result
from gaussjax.core.checks.arguments import ROW_KINDS, Kind, is_training
from gaussjax.core.transforms import tuning
from gaussjax.core.transforms.float64 import is_float64, on_device, on_host
from gaussjax.core.transforms.host import aligned_copy, is_movable
from gaussjax.core.transforms.settings import x64_is_on

type Arguments = dict[str, Any]
type Length = Callable[[int, int, Arguments], int]
"""The padded number of rows, from the given numbers of rows and columns, and the arguments."""

_BY_ROW = (*ROW_KINDS, Kind.LABELS, Kind.WEIGHTS)


class Padding(NamedTuple):
    """How a call is padded. As a decorator, it goes between ``public`` and the formula.

    Attributes:
        length: How far to pad.
        answers: The axis on which its arrays have a row for each given one, if they do. A
            ``Result`` knows that for itself.
        also: The arguments that have rows, beside those whose kinds say so.
    """

    length: Length
    answers: int | None = None
    also: tuple[str, ...] = ()

    def __call__[F](self, formula: F) -> F:
        vars(formula)["padding"] = self
        return formula

    def names(self, kinds: dict[str, Kind], operands: Arguments) -> list[str]:
        """Those of the given arguments that have rows."""
        names = [*(name for name in kinds if kinds[name] in _BY_ROW), *self.also]
        return [name for name in names if name in operands]

    def rows(
        self, kinds: dict[str, Kind], given: Arguments, operands: Arguments
    ) -> "PaddedRows | None":
        """What to pad, or ``None``. The formula refuses arguments that do not line up."""
        names = self.names(kinds, operands)
        scalars = [name for name in names if name != "self" and not operands[name].ndim]
        if scalars == ["weights"] and not is_training(kinds):  # It stands for every new row.
            names.remove("weights")
        elif scalars:
            return None
        parts = [operands[name] for name in names]
        if not all(part._is_resizable if is_result(part) else is_movable(part) for part in parts):
            return None
        counts = {part._row_count if is_result(part) else len(part) for part in parts}
        table = operands["x"] if "x" in names else None
        if table is not None and kinds["x"] not in ROW_KINDS and table.ndim != 2:
            return None  # one point, or a stack of tables
        n, d = max(counts), table.shape[1] if table is not None and table.ndim == 2 else 1
        for name in (name for name in kinds if kinds[name] is Kind.FOLDS):
            if name in operands and is_movable(folds := operands[name]):
                counts.add(folds.shape[-1] if folds.ndim else -1)
            elif not isinstance(given[name], numbers.Integral) or given[name] > n:
                return None
        weights_in_a_table = "weights" in names and operands["weights"].ndim > 1
        if len(counts) > 1 or not n or weights_in_a_table:
            return None
        length = max(self.length(n, d, given | operands), n)
        return PaddedRows(names, n, length, self.answers, given.get("capacity") or n)


class PaddedRows(NamedTuple):
    """The arguments of one call that go from ``count`` rows to ``length``."""

    names: list[str]
    count: int  # type: ignore[assignment]
    length: int
    answers: int | None
    held: int  # the rows of a result, which may have been asked to hold more than were given

    def padded(
        self, kinds: dict[str, Kind], operands: Arguments, dtypes: dict[str, np.dtype]
    ) -> Arguments:
        """Those arguments, in these ``dtypes``, and the weights and the folds of a fit."""
        padded: Arguments = {}
        for name in self.names:
            if isinstance(value := operands[name], Result):
                padded[name] = value._resized(self.length)
            else:
                padded[name] = aligned_copy(
                    on_host(value), dtypes.get(name, value.dtype), self.length
                )
        if is_training(kinds):
            if "weights" in padded:
                _overwrite_dropped(
                    padded["weights"], [padded[n] for n in self.names if kinds[n] in ROW_KINDS]
                )
            else:
                padded["weights"] = aligned_copy(np.ones(1), float, self.length)
            padded["weights"][self.count :] = 0
        for name in (name for name in operands if kinds.get(name) is Kind.FOLDS):
            widths = [(0, 0)] * (operands[name].ndim - 1) + [(0, self.length - self.count)]
            padded[name] = np.pad(on_host(operands[name]).astype(float), widths)
        return padded

    def cut[T](self, answer: T) -> T:
        """The answer, without the padding."""

        def one(part: Any) -> Any:
            if isinstance(part, Result):
                return part._resized(self.held)
            if self.answers is None:
                return part
            given = on_host(part).swapaxes(0, self.answers)[: self.count].swapaxes(0, self.answers)
            shown_on_host = is_float64(given) and not x64_is_on()
            return given if shown_on_host else on_device(given)

        return jax.tree.map(one, answer, is_leaf=is_result)


def _overwrite_dropped(weights: np.ndarray, arrays: list[np.ndarray]) -> None:
    """As ``prepare`` would, but in place, where the compiled program would copy all the rows."""
    if not (kept := weights != 0).all():
        for array in arrays:
            array[~kept] = array[kept.argmax()] if kept.any() else 1


def padded_fit(passes: int = 1, answers: int | None = None) -> Padding:
    """For a call on training rows, which reads them about so many times.

    Rows that are wide, or nearly so, are left as they are. Their fits keep arrays of that length.
    """

    def length(n: int, d: int, _: Arguments) -> int:
        return tuning.padded_length(n, passes * d * (1 + d // 32)) if n > 9 / 8 * d + 2 else n

    return Padding(length, answers)


def padded_queries(
    work: Callable[[Any], int] = lambda _: 1, answers: int = 0, also: tuple[str, ...] = ()
) -> Padding:
    """For a method that answers row by row, with ``work(self)`` operations for each entry."""

    def length(n: int, d: int, arguments: Arguments) -> int:
        return tuning.padded_length(n, d * work(arguments["self"]))

    return Padding(length, answers, also)


def resized[T](arrays: T, length: int, zeros: bool = False) -> T:
    """A pytree of arrays, each cut to so many rows, or padded with its own or with ``zeros``."""

    def one(array: np.ndarray | jax.Array) -> np.ndarray:
        copy = aligned_copy(on_host(array), array.dtype, length)
        if zeros:
            copy[len(array) :] = 0
        return copy

    return on_device(jax.tree.map(one, arrays))
