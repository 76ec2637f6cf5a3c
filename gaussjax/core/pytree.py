"""The base class of every value: a frozen dataclass that JAX can take apart."""

import dataclasses
import textwrap
from collections.abc import Iterable
from typing import Any, ClassVar, Self, dataclass_transform

import jax
import numpy as np

from gaussjax.core.float64 import is_float64, on_device, on_host


def static(default: Any = dataclasses.MISSING, *, kw_only: bool = False) -> Any:
    """Declare a field that is part of the structure, so that a new value recompiles."""
    return dataclasses.field(default=default, kw_only=kw_only, metadata={"static": True})


@dataclass_transform(frozen_default=True, field_specifiers=(dataclasses.field, static))
class Pytree:
    """Subclasses become frozen dataclasses, registered with JAX.

    Unflattening skips ``__init__``. JAX rebuilds values around placeholders and batches,
    on which a constructor's checks and factorisations would fail.
    """

    __dataclass_fields__: ClassVar[dict[str, dataclasses.Field[Any]]]
    _dynamic: ClassVar[tuple[str, ...]]

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(cls, frozen=True, eq=False, repr=False)
        fields = dataclasses.fields(cls)
        fixed = tuple(field.name for field in fields if cls._is_static(field))
        dynamic = cls._dynamic = tuple(field.name for field in fields if field.name not in fixed)
        keys = [jax.tree_util.GetAttrKey(name) for name in dynamic]

        def flatten(value: Pytree) -> tuple[list[Any], tuple[Any, ...]]:
            state = value.__dict__
            return [state[name] for name in dynamic], tuple([state[name] for name in fixed])

        def flatten_with_keys(value: Pytree) -> tuple[Iterable[Any], tuple[Any, ...]]:
            children, structure = flatten(value)
            return list(zip(keys, children, strict=True)), structure

        def unflatten(structure: tuple[Any, ...], children: Iterable[Any]) -> Pytree:
            value = object.__new__(cls)
            value.__dict__.update(zip(fixed + dynamic, (*structure, *children), strict=True))
            return value

        jax.tree_util.register_pytree_with_keys(cls, flatten_with_keys, unflatten, flatten)

    @classmethod
    def _is_static(cls, field: dataclasses.Field[Any]) -> bool:
        return "static" in field.metadata

    @classmethod
    def _assemble(cls, **fields: Any) -> Self:
        """Build a value straight from its fields, without the constructor."""
        value = object.__new__(cls)
        defaults = {field.name: field.default for field in dataclasses.fields(cls)}
        value.__dict__.update(defaults | fields)
        return value

    def _with(self, **changes: Any) -> Self:
        """Copy with some fields changed, without the constructor."""
        return self._assemble(**self.__dict__ | changes)

    def _needs_float64(self) -> bool:
        """Whether its answers would visibly change if it computed in float32."""
        return False

    def __copy__(self) -> Self:
        return self._with()

    def __getstate__(self) -> dict[str, Any]:
        return jax.tree.map(_pickled, vars(self), is_leaf=_is_value)

    def _shown(self) -> dict[str, Any]:
        """What ``repr`` lists."""
        names = [field.name for field in dataclasses.fields(self) if field.repr]
        return {name: getattr(self, name) for name in names if not name.startswith("_")}

    def __repr__(self) -> str:
        parts = [f"{name}={_format(value)}" for name, value in self._shown().items()]
        line = ", ".join(parts)
        if len(line) > 72 or "\n" in line:
            line = "\n" + "".join(textwrap.indent(f"{part},\n", "    ") for part in parts)
        return f"{type(self).__name__}({line})"


def _is_value(node: Any) -> bool:
    return isinstance(node, Pytree)


class _Float64:
    """A JAX array in a pickle. JAX would narrow its own if they are unpickled without x64."""

    def __init__(self, array: jax.Array) -> None:
        self.array = array

    def __reduce__(self) -> Any:
        return on_device, (on_host(self.array),)


def _pickled(leaf: Any) -> Any:
    known = isinstance(leaf, jax.Array) and not isinstance(leaf, jax.core.Tracer)
    return _Float64(leaf) if known and is_float64(leaf) else leaf


def _format(value: Any) -> str:
    if isinstance(value, jax.core.Tracer):
        return f"traced {value.dtype}{list(value.shape)}"
    if not isinstance(value, jax.Array | np.ndarray | np.generic):
        return repr(value)
    if value.size > 16:
        return f"{value.dtype}{list(value.shape)}"
    text = np.array2string(
        on_host(value), separator=", ", formatter={"float_kind": "{:.6g}".format}
    )
    return " ".join(text.split())
