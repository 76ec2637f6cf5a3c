"""Building a value from its description. Any error but ``OtherCodeError`` means damage."""

import collections
import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from gaussjax.core.calls.result import shown
from gaussjax.core.transforms.float64 import HostArray, on_device
from gaussjax.storage import schema
from gaussjax.storage.fingerprint import fingerprint, same_code
from gaussjax.storage.writer import OwnCode


class OtherCodeError(ValueError):
    """``like`` does not hold the code that a file needs."""


@dataclasses.dataclass
class Reader:
    """Each of ``arrays`` must be used once, so a short description cannot multiply them."""

    arrays: dict[str, np.ndarray]
    like: OwnCode
    check_code: bool

    def read(self, description: object) -> Any:
        self.fingerprints = [fingerprint(part.structure) for part in self.like.parts]
        value = self._build(description, inside=False)
        if self.arrays:
            raise ValueError(f"Nothing refers to {list(self.arrays)}.")
        return value

    def _build(self, node: Any, inside: bool) -> Any:
        """``inside`` says that the node belongs to a value, which decides how to show it."""
        match node:
            case None | bool() | int() | float() | str():
                return node
            case {"array": str(), "host": bool()}:
                return _placed(self.arrays.pop(node["array"]), node, inside)
            case {"type": str(name), "fields": {"dict": dict()} as fields}:
                value = schema.assemble(name, self._build(fields, inside=True))
                if field := schema.misfit(value):
                    raise ValueError(f"`{field}` does not suit a {name}.")
                return value if inside else shown(value)
            case {"foreign": str(), "number": int(), "leaves": {"list": list()} as leaves}:
                leaves = self._build(leaves, inside=True)
                value = jax.tree.unflatten(self._structure(node, len(leaves)), leaves)
                return value if inside else shown(value)
        ((name, content),) = node.items()
        match name, content:
            case "dict", dict():
                return {key: self._build(part, inside) for key, part in content.items()}
            case "tuple" | "list", list():
                return schema.SEQUENCES[name](self._build(part, inside) for part in content)
            case "mapping", [kind, factory, items]:
                kind, items = schema.MAPPINGS[kind], self._build(items, inside)
                lazy = kind is collections.defaultdict
                return kind(schema.FACTORIES[factory], items) if lazy else kind(items)
            case "int", str():
                return int(content, 16)
            case "bits", {"array": array, "dtype": str(dtype)}:
                return _placed(self.arrays.pop(array).view(getattr(jnp, dtype)), content, inside)
            case "key", [str(implementation), data]:
                return jax.random.wrap_key_data(self._build(data, inside), impl=implementation)
            case "masked", dict():
                data, mask, fill = self._build(content, inside)
                return np.ma.MaskedArray(data, mask, fill_value=fill)
        raise ValueError(f"{name!r} is not a kind of node.")

    def _structure(self, node: dict[str, Any], count: int) -> Any:
        """The part of ``like`` with the saved code. Older files know only its place and name."""
        label, checked = node["foreign"], self.check_code and "code" in node
        for number, part in enumerate(self.like.parts if "code" in node else self.like.older):
            if checked:
                same = same_code(self.fingerprints[number], node["code"])
            else:
                same = number == node["number"] and (part.label == label or not self.check_code)
            if same and part.structure.num_leaves == count:
                return part.structure
        words = f"The value holds your own code, {label}, which a file does not keep. "
        if checked and self.like.parts:
            raise OtherCodeError(
                f"{words}`like` has other code, constants or static fields. Pass the model that "
                "was saved, or check_code=False if the change is meant."
            )
        raise OtherCodeError(f"{words}Pass the model that holds it as `like`.")


def _placed(array: np.ndarray, node: dict[str, Any], inside: bool) -> Any:
    """An array where it was saved from. Older files do not repeat its shape and dtype."""
    found = {"shape": list(array.shape), "dtype": array.dtype.name}
    plain = array.dtype.kind in schema.ARRAY_KINDS or "dtype" in node
    if not plain or any(node.get(name, found[name]) != found[name] for name in found):
        raise ValueError(f"{node['array']} is not the array that was saved.")
    if node["host"]:
        forms = {None: array, "scalar": array[()], "shown": array.view(HostArray)}
        return forms[node.get("form")]
    narrowed = jax.dtypes.canonicalize_dtype(array.dtype) != array.dtype
    return array.view(HostArray) if narrowed and not inside else on_device(array)
