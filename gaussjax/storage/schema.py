"""The types that a file can ask for, and what their fields must hold."""

import collections
import dataclasses
from typing import Any

import jax
import numpy as np

from gaussjax.core.pytree import Pytree
from gaussjax.core.result import Result
from gaussjax.distributions.gaussian import Gaussian
from gaussjax.distributions.geometry import Ellipse, PrincipalAxes
from gaussjax.distributions.scaled import Scaled
from gaussjax.gp.sparse import Sums
from gaussjax.regression.evidence import Belief
from gaussjax.regression.ols import FTest

ARRAY_KINDS = "biufcmMSU"
SEQUENCES = {"tuple": tuple, "list": list}
MAPPINGS: dict[str, Any] = {
    kind.__name__: kind for kind in (dict, collections.OrderedDict, collections.defaultdict)
}
FACTORIES = {None: None} | {
    kind.__name__: kind for kind in (dict, float, int, list, set, str, tuple)
}
_NUMBERS = jax.Array | np.ndarray | np.generic | int | float


def known_types() -> dict[str, Any]:
    """The library's own types, each named after its folder."""
    kinds: list[Any] = [Pytree]
    for kind in kinds:
        kinds += [sub for sub in kind.__subclasses__() if sub.__module__.startswith("gaussjax.")]
    kinds += [Belief, Ellipse, FTest, PrincipalAxes, Sums]
    return {f"{kind.__module__.split('.')[1]}.{kind.__name__}": kind for kind in kinds}


def fields_of(value: Any) -> dict[str, Any]:
    """The fields of a value of a known type, with all their digits."""
    if not isinstance(value, Pytree):
        return value._asdict()
    return {field.name: vars(value)[field.name] for field in dataclasses.fields(value)}


def assemble(kind: Any, given: dict[str, Any]) -> Any:
    """A value from its fields. A file from before a field was added lacks it, and it is None."""
    if not issubclass(kind, Pytree):
        return kind(**given)
    fields = dataclasses.fields(kind)
    given = {field.name: None for field in fields if field.default is None} | given
    if set(given) != {field.name for field in fields}:
        raise ValueError(f"{sorted(given)} are not the fields of a {kind.__name__}.")
    return kind._assemble(**given)


def misfit(value: Any) -> str | None:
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
    return "_factor" if isinstance(value, Gaussian | Scaled) and not _factor_fits(value) else None


def _all_numbers(tree: Any) -> bool:
    def is_number(leaf: Any) -> bool:
        return isinstance(leaf, _NUMBERS) and _kind(leaf) not in "cmMSU"

    return all(is_key(leaf) or is_number(leaf) for leaf in jax.tree.leaves(tree))


def _kind(number: Any) -> str:
    return np.dtype(getattr(number, "dtype", type(number))).kind


def is_key(leaf: Any) -> bool:
    return isinstance(leaf, jax.Array) and jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def _is_plain(part: Any) -> bool:
    """Whether ``part`` can be in a pytree's structure."""
    if isinstance(part, tuple):
        return all(map(_is_plain, part))
    return part is None or isinstance(part, int | float | str | np.generic)


def _suits(field: dataclasses.Field[Any], part: Any) -> bool:
    """Whether ``part`` is of the field's declared type, where that is a simple one."""
    if part is None and field.default is None:
        return True
    if isinstance(field.type, type) and issubclass(field.type, Pytree):
        return isinstance(part, Pytree)
    simple: dict[Any, Any] = {jax.Array: _NUMBERS, int: _NUMBERS, bool: int | np.bool_, str: str}
    return isinstance(part, simple.get(field.type, object))


def _factor_fits(value: Gaussian | Scaled) -> bool:
    """Whether a distribution has a square or diagonal factor, of floats, as long as its centre."""
    state, batch = vars(value), collections.Counter(np.shape(value._status))
    parts = [state[name] for name in ("_factor", "mean", "loc") if name in state]
    # A batch may lie along any axes.
    factor, *centres = ([*(collections.Counter(np.shape(p)) - batch).elements()] for p in parts)
    square = len(factor) in ((1, 2) if centres else (2,)) and len(set(factor)) == 1
    floats = all(_kind(part) == "f" for part in parts)
    return square and floats and all(centre == factor[:1] for centre in centres)
