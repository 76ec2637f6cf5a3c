"""Saving values as ``.npz`` files that describe themselves and hold no code.

A file has one array for each leaf, named by its path, and a JSON text under ``__gaussjax__`` with
the format's version and the tree of types and fields.
"""

import dataclasses
import json
import os
import uuid
import zipfile
from pathlib import Path
from typing import Any

import jax
import numpy as np

from gaussjax.core.float64 import on_device
from gaussjax.core.pytree import Pytree
from gaussjax.core.result import shown
from gaussjax.distributions.geometry import Ellipse, PrincipalAxes
from gaussjax.gp.sparse import Sums
from gaussjax.regression.evidence import Belief
from gaussjax.regression.ols import FTest

FORMAT = 1
_HEADER = "__gaussjax__"
_SEQUENCES = {"tuple": tuple, "list": list}


def _known_types() -> dict[str, Any]:
    """The only types that a file can ask for, each named after its folder."""
    kinds: list[Any] = [Pytree]
    for kind in kinds:
        kinds += [sub for sub in kind.__subclasses__() if sub.__module__.startswith("gaussjax.")]
    kinds += [Belief, Ellipse, FTest, PrincipalAxes, Sums]
    return {f"{kind.__module__.split('.')[1]}.{kind.__name__}": kind for kind in kinds}


def _field_names(kind: Any) -> list[str]:
    return [f.name for f in dataclasses.fields(kind)] if issubclass(kind, Pytree) else kind._fields


def _absent(kind: Any) -> dict[str, None]:
    """The fields that default to ``None``, which a file from before they were added lacks."""
    fields = dataclasses.fields(kind) if issubclass(kind, Pytree) else ()
    return {field.name: None for field in fields if field.default is None}


class _Writer:
    """Takes a value apart into a description, its arrays and the structures of the user's parts."""

    def __init__(self) -> None:
        self.names = {kind: name for name, kind in _known_types().items()}
        self.arrays: dict[str, Any] = {}
        self.foreign: list[tuple[Any, str]] = []

    def describe(self, value: Any, path: str) -> Any:
        kind = type(value)
        if value is None or kind in (bool, int, float, str):
            return value
        if isinstance(value, jax.Array | np.ndarray | np.generic):
            name = f"{path}#{len(self.arrays)}" if path in self.arrays else path
            self.arrays[name] = value
            return {"array": name, "host": not isinstance(value, jax.Array)}
        if kind in (tuple, list):
            return {kind.__name__: [self.describe(v, f"{path}.{k}") for k, v in enumerate(value)]}
        if kind is dict and all(isinstance(key, str) for key in value):
            return {"dict": {k: self.describe(v, f"{path}.{k}") for k, v in value.items()}}
        if kind in self.names:
            state = vars(value) if isinstance(value, Pytree) else value._asdict()
            fields = {name: state[name] for name in _field_names(kind)}
            return {"type": self.names[kind], "fields": self.describe(fields, path)}
        leaves, structure = jax.tree.flatten(value)
        if len(leaves) == 1 and leaves[0] is value:
            raise ValueError(f"`{path}` is a {kind.__name__}, which cannot be saved.")
        # A plain function is wrapped, as the value of a node without leaves.
        label = getattr(getattr(value, "value", None), "__name__", kind.__name__)
        if (structure, label) not in self.foreign:
            self.foreign.append((structure, label))
        number = self.foreign.index((structure, label))
        return {"foreign": label, "number": number, "leaves": self.describe(leaves, path)}


def save(path: str | os.PathLike[str], value: Any) -> None:
    """Write any gaussjax value, a batch of them, or a tuple, list or dict of them and of arrays.

    The file replaces ``path`` whole or not at all. Of a user's own kernel, function or module, only
    the arrays are saved.
    """
    writer, path = _Writer(), Path(path).resolve()
    header = json.dumps({"format": FORMAT, "value": writer.describe(value, "value")})
    arrays: dict[str, Any] = {name: np.asarray(array) for name, array in writer.arrays.items()}
    for name, array in arrays.items():
        if array.dtype.kind not in "biufU":
            raise ValueError(f"`{name}` has dtype {array.dtype}, which cannot be saved.")
    arrays[_HEADER] = np.array(header.encode())
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
    try:
        with draft.open("xb") as file:
            np.savez(file, **arrays)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def load(path: str | os.PathLike[str], like: Any = None) -> Any:
    """Read what ``save`` wrote. No code in the file is run.

    Args:
        path: The file.
        like: Needed if the value holds your own kernel, function or module: any value with the same
            ones in the same order, such as the model that was fitted. Its arrays are not used.
    """
    with open(path, "rb") as file:
        try:
            with np.lib.npyio.NpzFile(file) as archive:
                arrays = dict(archive)
            header = json.loads(arrays[_HEADER].item())
            version, description = int(header["format"]), header["value"]
        except (zipfile.BadZipFile, EOFError, KeyError, OSError, TypeError, ValueError) as error:
            raise ValueError(f"{path} is truncated, damaged or not a gaussjax file.") from error
    if version > FORMAT:
        raise ValueError(
            f"{path} has format {version}, and this version of gaussjax reads up to {FORMAT}. "
            "Upgrade gaussjax."
        )
    model = _Writer()
    model.describe(like, "like")
    try:
        return shown(_Reader(arrays, model.foreign, _known_types()).build(description))
    except (KeyError, TypeError) as error:
        raise ValueError(f"{path} is damaged: its description is wrong at {error}.") from error


@dataclasses.dataclass
class _Reader:
    arrays: dict[str, np.ndarray]
    foreign: list[tuple[Any, str]]
    types: dict[str, Any]

    def build(self, node: Any) -> Any:
        if not isinstance(node, dict):
            return node
        if "array" in node:
            return self._array(self.arrays[node["array"]], node["host"])
        if "dict" in node:
            return {key: self.build(part) for key, part in node["dict"].items()}
        if "type" in node:
            kind, fields = self.types[node["type"]], self.build(node["fields"])
            fields = _absent(kind) | fields
            fields = {name: fields[name] for name in _field_names(kind)}
            return kind._assemble(**fields) if issubclass(kind, Pytree) else kind(**fields)
        if "foreign" in node:
            return self._foreign(node["foreign"], node["number"], self.build(node["leaves"]))
        ((name, parts),) = node.items()
        return _SEQUENCES[name](map(self.build, parts))

    def _array(self, array: np.ndarray, host: bool) -> Any:
        return array if host else on_device(array)

    def _foreign(self, label: str, number: int, leaves: list[Any]) -> Any:
        for structure, given in self.foreign[number : number + 1]:
            if (given, structure.num_leaves) == (label, len(leaves)):
                return jax.tree.unflatten(structure, leaves)
        raise ValueError(
            f"The value holds your own code, {label}, which a file does not keep. "
            "Pass the model that holds it as `like`."
        )
