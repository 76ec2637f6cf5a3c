"""The types that a file can ask for, and what their fields must hold."""

import collections
import dataclasses
from types import UnionType
from typing import Any, get_args, get_origin

import jax
import numpy as np

from gaussjax.core.calls.pytree import SAVED_TYPES, Pytree
from gaussjax.core.calls.result import Result
from gaussjax.distributions.covariance.base import Covariance
from gaussjax.distributions.covariance.dense import Dense
from gaussjax.distributions.covariance.factored import Factored
from gaussjax.distributions.gaussian import Gaussian
from gaussjax.distributions.scaled import Scaled

ARRAY_KINDS = "biufcmMSU"
SEQUENCES = {"tuple": tuple, "list": list}
MAPPINGS: dict[str, Any] = {
    kind.__name__: kind for kind in (dict, collections.OrderedDict, collections.defaultdict)
}
FACTORIES = {None: None} | {
    kind.__name__: kind for kind in (dict, float, int, list, set, str, tuple)
}
_NUMBERS = jax.Array | np.ndarray | np.generic | int | float


class UnknownError(ValueError):
    """A file has a type or a field that a later version may have added."""


def fields_of(value: Any) -> dict[str, Any]:
    """The fields of a value of a known type, with all their digits."""
    if not isinstance(value, Pytree):
        return value._asdict()
    return {field.name: vars(value)[field.name] for field in dataclasses.fields(value)}


def assemble(tag: str, given: dict[str, Any]) -> object:
    """A value from its fields. A file from before a field was added lacks it, and it is None."""
    if (kind := SAVED_TYPES.get(tag)) is None:
        raise UnknownError(f"the type {tag!r}")
    if not issubclass(kind, Pytree):
        return kind(**given)
    fields = dataclasses.fields(kind)
    given = {field.name: None for field in fields if field.default is None} | given
    names = {field.name for field in fields}
    if set(given) > names:
        raise UnknownError(f"the fields {sorted(set(given) - names)} of a {kind.__name__}")
    if set(given) != names:
        raise ValueError(f"{sorted(given)} are not the fields of a {kind.__name__}.")
    return kind._assemble(**given)


def misfit(value: object) -> str | None:
    """The name of a field that holds what no value of this known type could."""
    given = fields_of(value)
    if not isinstance(value, Pytree):
        return next((name for name in given if not _all_numbers(given[name])), None)
    for field in dataclasses.fields(value):
        part, dynamic = given[field.name], field.name in value._dynamic
        if not (_all_numbers(part) if dynamic else _is_plain(part)) or not _suits(field, part):
            return field.name
    if not isinstance(value, Result):
        return None
    if _kind(value._status) != "f":
        return "_status"
    names = value.columns
    if not (names is None or (type(names) is tuple and all(type(n) is str for n in names))):
        return "columns"
    held = (
        "_cov" if isinstance(value, Gaussian) else "_scale" if isinstance(value, Scaled) else None
    )
    return held if held and not _covariance_fits(value, given[held]) else None


def _all_numbers(tree: object) -> bool:
    def is_number(leaf: object) -> bool:
        return isinstance(leaf, _NUMBERS) and _kind(leaf) not in "cmMSU"

    return all(is_key(leaf) or is_number(leaf) for leaf in jax.tree.leaves(tree))


def _kind(number: Any) -> str:
    return np.dtype(getattr(number, "dtype", type(number))).kind


def is_key(leaf: object) -> bool:
    return isinstance(leaf, jax.Array) and jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def _is_plain(part: object) -> bool:
    """Whether ``part`` can be in a pytree's structure."""
    if isinstance(part, tuple):
        return all(map(_is_plain, part))
    return part is None or isinstance(part, int | float | str | np.generic)


def _suits(field: dataclasses.Field[Any], part: object) -> bool:
    """Whether ``part`` is of the field's declared type, where that is a simple one."""
    if part is None and field.default is None:
        return True
    options = get_args(field.type) if isinstance(field.type, UnionType) else [field.type]
    classes = [get_origin(option) or getattr(option, "__bound__", option) for option in options]
    if all(isinstance(each, type) and issubclass(each, Pytree) for each in classes):
        return isinstance(part, Pytree)
    simple: dict[Any, Any] = {jax.Array: _NUMBERS, int: _NUMBERS, bool: int | np.bool_, str: str}
    return isinstance(part, simple.get(field.type, object))


def _covariance_fits(value: Result, cov: object) -> bool:
    """Whether a distribution has a covariance, and any factor is of floats that suit its centre."""
    if not isinstance(cov, Factored):
        return isinstance(cov, Covariance)
    state, batch = vars(value), collections.Counter(np.shape(value._status))
    parts = [cov.factor, *(state[name] for name in ("mean", "loc") if name in state)]
    # A batch may lie along any axes.
    factor, *centres = ([*(collections.Counter(np.shape(p)) - batch).elements()] for p in parts)
    dense = isinstance(cov, Dense)
    square = len(factor) == 1 + dense and len(set(factor)) == 1 and (dense or bool(centres))
    floats = all(_kind(part) == "f" for part in parts)
    return square and floats and all(centre == factor[:1] for centre in centres)
