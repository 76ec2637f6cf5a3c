"""Taking a value apart into a description, its arrays and the structures of the user's parts."""

import re
from typing import Any, NamedTuple

import jax
import numpy as np

from gaussjax.core.calls.pytree import SAVED_TYPES
from gaussjax.core.calls.result import Result
from gaussjax.core.transforms.float64 import HostArray, on_host
from gaussjax.storage import schema
from gaussjax.storage.archive import MAX_DEPTH
from gaussjax.storage.fingerprint import fingerprint

_LONGEST_DECIMAL = 1024  # bits; Python limits the digits that it converts


class Part(NamedTuple):
    """A part of a value that is the user's own code."""

    structure: Any
    label: str


class Writer:
    """Describes a value in JSON, and collects what the description refers to."""

    def __init__(self, as_format_1: bool = False) -> None:
        self.as_format_1, self.mappings = as_format_1, {} if as_format_1 else schema.MAPPINGS
        self.names = {kind: name for name, kind in SAVED_TYPES.items()}
        self.arrays: dict[str, np.ndarray] = {}
        self.parts: list[Part] = []
        self.depth = 0

    def describe(self, value: object, path: str) -> Any:
        if 4 * (self.depth + 2) > MAX_DEPTH:
            raise ValueError(f"`{path}` is nested too deeply to be saved, or contains itself.")
        self.depth += 1
        node = self._node(value, path)
        self.depth -= 1
        return node

    def _node(self, value: Any, path: str) -> Any:
        kind = type(value)
        if kind is int and value.bit_length() > _LONGEST_DECIMAL:
            return {"int": hex(value)}
        if value is None or kind in (bool, int, float, str):
            return value
        if isinstance(value, jax.Array | np.ndarray | np.generic):
            return self._any_array(value, path)
        if kind in (tuple, list):
            return {kind.__name__: [self.describe(v, f"{path}.{k}") for k, v in enumerate(value)]}
        if kind is dict and all(type(key) is str for key in value):
            return {"dict": {k: self.describe(v, f"{path}.{k}") for k, v in value.items()}}
        factory = getattr(value, "default_factory", None)
        if kind in self.mappings.values() and factory in schema.FACTORIES.values():
            items = self.describe(list(value.items()), path)
            return {"mapping": [kind.__name__, factory and factory.__name__, items]}
        return self._known(value, path) if kind in self.names else self._foreign(value, path)

    def _any_array(self, value: Any, path: str) -> Any:
        if schema.is_key(value):
            data = self._array(jax.random.key_data(value), path)
            return {"key": [str(jax.random.key_impl(value)), data]}
        if type(value) is np.ma.MaskedArray:
            return {"masked": self.describe([value.data, value.mask, value.fill_value], path)}
        if isinstance(value, np.ndarray) and type(value) not in (np.ndarray, HostArray):
            raise ValueError(
                f"`{path}` is a {type(value).__name__}, which cannot be saved. Use np.asarray."
            )
        return self._array(value, path)

    def _array(self, value: object, path: str) -> Any:
        array, name = on_host(value), re.sub(r"[^\w.]", "_", path, flags=re.ASCII)[:200]
        if name in self.arrays or name.endswith(".npy"):  # NumPy takes that for another's suffix.
            name = f"{name}#{len(self.arrays)}"
        node = {"array": name, "host": not isinstance(value, jax.Array)}
        node |= {"shape": array.shape, "dtype": array.dtype.name}
        if isinstance(value, np.generic | HostArray):
            node["form"] = "scalar" if isinstance(value, np.generic) else "shown"
        if array.dtype.type.__module__ == "ml_dtypes":  # such as bfloat16, which .npy lacks
            self.arrays[name] = array.view(f"u{array.itemsize}")
            return {"bits": node}
        if array.dtype.kind not in schema.ARRAY_KINDS:
            raise ValueError(f"`{path}` has dtype {array.dtype}, which cannot be saved.")
        self.arrays[name] = array
        return node

    def _known(self, value: object, path: str) -> Any:
        fields = self.describe(schema.fields_of(value), path)
        if name := schema.misfit(value):
            kind = type(value).__name__
            raise ValueError(f"`{path}.{name}` does not suit a {kind}, so it cannot be saved.")
        return {"type": self.names[type(value)], "fields": fields}

    def _is_own_result(self, node: object) -> bool:
        return isinstance(node, Result) and type(node) in self.names

    def _foreign(self, value: object, path: str) -> Any:
        # The library's results inside it are described in turn, so that they can be migrated.
        leaves, structure = jax.tree.flatten(
            value, None if self.as_format_1 else self._is_own_result
        )
        if len(leaves) == 1 and leaves[0] is value:
            raise ValueError(f"`{path}` is a {type(value).__name__}, which cannot be saved.")
        # A plain function is wrapped, as the value of a node without leaves.
        label = getattr(getattr(value, "value", None), "__name__", type(value).__name__)
        if (part := Part(structure, label)) not in self.parts:
            self.parts.append(part)
        return {
            "foreign": label,
            "number": self.parts.index(part),
            "leaves": self.describe(leaves, path),
            "code": fingerprint(structure),
        }


class OwnCode(NamedTuple):
    """The user's own parts of a value, in the order in which a file numbers them."""

    parts: list[Part]
    older: list[Part]  # as in format 1, with no fingerprints, where most mappings are such parts

    @classmethod
    def of(cls, like: object) -> "OwnCode":
        writers = Writer(), Writer(as_format_1=True)
        for writer in writers:
            writer.describe(like, "like")
        return cls(*(writer.parts for writer in writers))
