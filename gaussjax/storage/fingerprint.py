"""Telling whether two values hold the same code, in any two processes.

A fingerprint digests the code, and all that it can reach: the constants that it closes over, the
globals and helpers that it names, the methods of its classes and the static fields of its modules.
Libraries count by name. It is taken twice: from bytecode, which a function typed at a prompt has
too, and from source, which is the same under every version of Python.
"""

import dataclasses
import hashlib
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

from gaussjax.core.transforms.float64 import on_host
from gaussjax.storage import listing
from gaussjax.storage.schema import is_key

_LIBRARIES = sys.stdlib_module_names | {
    *("chex", "equinox", "flax", "gaussjax", "haiku", "jax", "jaxlib", "jaxtyping", "ml_dtypes"),
    *("numpy", "optax", "pandas", "polars", "scipy", "sklearn"),
}
# What Python writes into a class, and the methods that loading and predicting never run.
_IGNORED = {"_abc_impl", "_asdict", "_field_defaults", "_make", "_replace"}
_IGNORED |= {"__init__", "__post_init__", "__repr__", "__str__"}
_MAX_DEPTH = 100


def fingerprint(structure: Any) -> dict[str, str | None]:
    """Both digests of a pytree's structure. That of the source is None if some is missing."""
    compiled = _Digest(lambda function: listing.bytecode(function.__code__))
    written = _Digest(listing.source)
    by_source = written.of(structure)
    return {"bytecode": compiled.of(structure), "source": by_source if written.whole else None}


def same_code(ours: dict[str, str | None], saved: dict[str, str | None]) -> bool:
    return any(digest is not None and digest == saved[form] for form, digest in ours.items())


class _Digest:
    """A walk over Python objects, with one way to put a function's own code into words."""

    def __init__(self, words: Callable[[types.FunctionType], str | None]) -> None:
        self.words, self.whole, self.depth = words, True, 0
        self.seen: dict[int, tuple[Any, str]] = {}  # An object that is held keeps its id.

    def of(self, value: object) -> str:
        if value is None or type(value) in (bool, float, complex, str, bytes):
            return repr(value)
        if type(value) is int:
            return hex(value)
        if id(value) not in self.seen and self.depth < _MAX_DEPTH:
            self.seen[id(value)], self.depth = (value, "itself"), self.depth + 1
            text = ",".join(map(self.of, self._parts(value)))
            self.seen[id(value)] = value, hashlib.sha256(text.encode()).hexdigest()
            self.depth -= 1
        return self.seen.get(id(value), (value, "too deep"))[1]

    def _parts(self, value: Any) -> Any:
        """All that decides what ``value`` does."""
        if type(value) in (tuple, list):
            return type(value).__name__, *value
        if type(value) in (set, frozenset):
            return "set", *sorted(map(self.of, value))
        if type(value) in (dict, types.MappingProxyType):
            return "dict", *value.items()
        if isinstance(value, jax.Array | np.ndarray | np.generic):
            return _contents(value)
        if isinstance(value, jax.tree_util.PyTreeDef):
            return value.node_data(), *value.children()
        if isinstance(value, types.ModuleType):
            return "module", value.__name__
        if name := _library_name(value):
            return name
        if isinstance(value, type):
            return value.__name__, value.__bases__, sorted(_members(value), key=lambda m: m[0])
        if isinstance(value, types.FunctionType):
            return self._function(value)
        if isinstance(value, property):
            return (value.fget,)
        if _is_library(type(value)) and hasattr(value, "__wrapped__"):  # such as jit's result
            return (value.__wrapped__,)
        return type(value), *_state(value)

    def _function(self, function: types.FunctionType) -> Any:
        code = function.__code__
        reached = dict(_closure(function))
        defaults = function.__defaults__, function.__kwdefaults__
        # A wrapper takes the module of what it wraps, so only its globals say whose it is.
        if (package := _package(function.__globals__.get("__name__"))) in _LIBRARIES:
            return package, code.co_qualname, defaults, list(reached.values())
        self.whole &= (words := self.words(function)) is not None
        names = listing.global_names(code) & function.__globals__.keys()
        reached |= {name: function.__globals__[name] for name in names}
        attributes = sorted({name for inner in listing.nested(code) for name in inner.co_names})
        used = [(name, _used(reached[name], attributes, ())) for name in sorted(reached)]
        return words, defaults, used


def _package(module: object) -> str:
    return str(module).partition(".")[0]


def _is_library(value: object) -> bool:
    return _package(getattr(value, "__module__", None)) in _LIBRARIES


def _library_name(value: object) -> tuple[str, str] | None:
    """The package and name of a library's class or function. Its inner modules come and go."""
    name = getattr(value, "__qualname__", getattr(value, "__name__", None))
    if not isinstance(name, str):
        return None
    if isinstance(value, jax.numpy.ufunc) and getattr(jax.numpy, name, None) is value:
        return "jax", name
    if not _is_library(value):
        return None
    found: Any = sys.modules.get(value.__module__)
    for step in name.split("."):
        found = getattr(found, step, None)
    named = found is value or isinstance(value, type)
    return (_package(value.__module__), name) if named else None


def _contents(array: Any) -> Any:
    values = on_host(jax.random.key_data(array) if is_key(array) else array)
    if values.dtype.kind in "OT":
        return values.shape, values.tolist()
    if isinstance(array, jax.Array) and values.dtype.kind in "iuf":  # whatever the x64 flag made it
        values = values.astype(np.float32 if values.dtype.kind == "f" else np.int64)
    return values.shape, values.dtype.str, hashlib.sha256(values.tobytes()).hexdigest()


def _closure(function: types.FunctionType) -> Iterator[tuple[str, Any]]:
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            yield name, cell.cell_contents
        except ValueError:  # The variable has no value yet.
            continue


def _used(value: object, attributes: list[str], outer: tuple[Any, ...]) -> Any:
    """``value``, or of the user's own module, those of the ``attributes`` that it has."""
    is_own = isinstance(value, types.ModuleType) and _package(value.__name__) not in _LIBRARIES
    if not is_own or value in outer:
        return value
    members = vars(value)
    return [(n, _used(members[n], attributes, (*outer, value))) for n in attributes if n in members]


def _members(kind: type) -> Iterator[tuple[str, Any]]:
    """The methods and constants in a class's body. The default of a field is not one."""
    fields = [f.name for f in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
    fields += kind._fields if issubclass(kind, tuple) and hasattr(kind, "_fields") else []
    for name, member in vars(kind).items():
        written = getattr(getattr(member, "__code__", None), "co_qualname", "")
        special = name.startswith("__") and name != "__call__"
        inherited = callable(member) and any(vars(b).get(name) is member for b in kind.__mro__[1:])
        if (
            name not in (*_IGNORED, *fields)
            and not inherited
            and (not special or written.endswith(f"{kind.__name__}.{name}"))
        ):
            yield name, member


def _state(value: object) -> Any:
    """What pickle would keep of an object, or else its attributes."""
    try:
        reduced = value.__reduce_ex__(2)
    except Exception:  # Each type that cannot be pickled says so in its own way.
        return (getattr(value, "__dict__", None),)
    if isinstance(reduced, str):
        return (reduced,)
    return [list(part) if isinstance(part, Iterator) else part for part in reduced]
