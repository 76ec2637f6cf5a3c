"""Refusing labels that contradict positions. Arguments line up by position alone."""

import itertools
from collections.abc import Iterable
from typing import Any

from gaussjax.core.calls.result import Result
from gaussjax.core.checks.arguments import ROW_KINDS, Kind

_BY_ROW = ("x", "y", "noise", "offset", "weights")  # whatever their kind
_PARAMETERS = ("mean", "loc", "cov", "scale", "precision")


def agreed_columns(given: dict[str, Any], kinds: dict[str, Kind]) -> tuple[str, ...] | None:
    """The column names of ``x`` and of the results beside it, which must all agree."""
    named = [value.columns for value in given.values() if isinstance(value, Result)]
    x: Any = given.get("x")
    if hasattr(x, "columns"):
        named.append(tuple(map(str, x.columns)))
    elif kinds.get("x") not in ROW_KINDS and len(axes := _axes(x)) == 1:
        # A Series is one point, unless the model has one column.
        one_point = any(len(names or ()) == len(x) > 1 for names in named)
        if one_point and list(axes[0]) != list(range(len(x))):
            named.append(tuple(map(str, axes[0])))
    elif len(_axes(x)) == 1 and isinstance(x.name, str):  # A named Series is one column.
        named += [(x.name,) for names in named if len(names or ()) == 1]
    fitted, *others = dict.fromkeys(filter(None, named)) or [None]
    if others:
        raise ValueError(f"The columns are {others[0]}, but the model was fitted on {fitted}.")
    return fitted


def coordinate_names(given: dict[str, Any]) -> tuple[str, ...] | None:
    """The names in the pandas mean or matrix from which a distribution is built, if any."""
    if any(isinstance(value, Result) for value in given.values()):
        return None
    axes = (axis for name in _PARAMETERS for axis in _axes(given.get(name)))
    return next((tuple(axis) for axis in axes if axis.inferred_type == "string"), None)


def check_order(
    given: dict[str, Any], kinds: dict[str, Kind], columns: tuple[str, ...] | None
) -> None:
    """Raise if two pandas axes that line up have the same labels in different orders."""
    by_row: list[tuple[str, Any]] = []
    others: list[tuple[str, Any]] = []
    for name, kind in kinds.items():
        axes = [(name, axis) for axis in _axes(given[name])]
        has_rows = kind in (*ROW_KINDS, Kind.LABELS, Kind.WEIGHTS) or name in _BY_ROW
        first = int(has_rows or (name == "matrix" and len(axes) == 2))
        by_row, others = by_row + axes[:first], others + axes[first:]
    if "b" in given:  # The rows of a kernel's two arguments have nothing to do with each other.
        by_row = []
    for (one, a), (other, b) in itertools.combinations(by_row, 2):
        if len(a) == len(b) and not a.equals(b) and a.isin(b).all() and b.isin(a).all():
            raise ValueError(
                f"`{other}` has the index of `{one}` in another order, and rows line up by "
                f"position. Pass {other}.loc[{one}.index], or arrays if the order is meant."
            )
    for (_, axis), (name, labels) in itertools.combinations(others, 2):
        refuse_reordered(name, labels, axis)
    for name, axis in others:
        positions = map(int, axis) if axis.dtype == bool else axis
        refuse_reordered(name, positions, range(len(axis)) if name == "priors" else columns or ())


def refuse_reordered(name: str, labels: Iterable[Any], expected: Iterable[Any]) -> None:
    """Raise if ``labels`` have the ``expected`` ones in another order."""
    labels, expected = list(map(str, labels)), list(map(str, expected))
    known = set(expected)
    shared = [label for label in labels if label in known]  # without an intercept's, say
    if shared != expected and sorted(shared) == sorted(expected):
        raise ValueError(
            f"`{name}` has the labels {labels} in its index or columns, but its entries are taken "
            f"by position, as {expected}. Put it in that order."
        )


def _axes(value: object) -> list[Any]:
    """The index and any columns of a pandas object."""
    return getattr(value, "axes", [])
