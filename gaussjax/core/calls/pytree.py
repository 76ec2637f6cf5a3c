"""The base class of every value: a frozen dataclass that JAX can take apart."""

import dataclasses
import functools
import itertools
import math
import textwrap
from collections.abc import Callable, Iterable
from types import EllipsisType
from typing import Any, ClassVar, Self, dataclass_transform

import jax
import jax.numpy as jnp
import numpy as np

from gaussjax.core.transforms.float64 import is_float64, on_device, on_host
from gaussjax.core.transforms.internals import Tracer, is_traced
from gaussjax.core.transforms.settings import pinned

Index = int | slice | EllipsisType | list[int] | np.ndarray | jax.Array
SAVED_TYPES: dict[str, type] = {}  # by tag


def saved_as[Value](tag: str) -> Callable[[type[Value]], type[Value]]:
    """Give a class the name by which files know it. That stays if the class moves or is renamed."""

    def register(kind: type[Value]) -> type[Value]:
        if SAVED_TYPES.setdefault(tag, kind) is not kind:
            raise ValueError(f"{SAVED_TYPES[tag].__name__} already has the tag {tag!r}.")
        return kind

    return register


def static(default: object = dataclasses.MISSING, *, kw_only: bool = False) -> Any:
    """Declare a field that is part of the structure, so that a new value recompiles.

    Args:
        default: Its value when none is given. Every value must be hashable.
        kw_only: Whether it must be passed by name.

    Examples:
        >>> class Column(gj.kernels.Kernel):
        ...     position: int = gj.kernels.static(0)
        ...
        ...     def evaluate(self, a, b):
        ...         return a[self.position] * b[self.position]
        >>> jax.tree.leaves(Column(1))
        []
    """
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
        super().__init_subclass__()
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

    def __getitem__(self, index: Index | tuple[Index, ...]) -> Self:
        """One model of a batch from ``jax.vmap``, or for a slice or an array a smaller batch.

        Examples:
            >>> batch = jax.vmap(gj.Gaussian)(jnp.arange(3.0), jnp.ones(3))
            >>> batch[-1]
            Gaussian(mean=[2], cov=[1])
        """
        shape = self._batch_shape
        if not shape or any(
            np.shape(leaf)[: len(shape)] != shape for leaf in jax.tree.leaves(self)
        ):
            raise TypeError(
                f"This {type(self).__name__} is not a batch along its first axes, as jax.vmap "
                "makes one, so it cannot be indexed."
            )
        # NumPy refuses an index that is out of range, where JAX would clamp it.
        places = np.arange(math.prod(shape), dtype=np.int32).reshape(shape)
        chosen = jnp.asarray(places)[index] if is_traced(index) else places[index]
        return _indexed(on_device(self), chosen, len(shape))

    @property
    def _batch_shape(self) -> tuple[int, ...]:
        """The leading axes that all its arrays share."""
        axes = zip(*map(np.shape, jax.tree.leaves(self)), strict=False)
        return tuple(sizes[0] for sizes in itertools.takewhile(lambda s: len(set(s)) == 1, axes))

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


@functools.partial(jax.jit, static_argnums=2)
def _indexed[Value](batch: Value, index: jax.Array, axes: int) -> Value:
    def pick(batch: Value, index: jax.Array) -> Value:
        return jax.tree.map(lambda leaf: jax.lax.collapse(leaf, 0, axes)[index], batch)

    return pinned(pick, batch, index, float64=any(map(is_float64, jax.tree.leaves(batch))))


def _is_value(node: object) -> bool:
    return isinstance(node, Pytree)


class _Float64:
    """A JAX array in a pickle. JAX would narrow its own if they are unpickled without x64."""

    def __init__(self, array: jax.Array) -> None:
        self.array = array

    def __reduce__(self) -> Any:
        return on_device, (on_host(self.array),)


def _pickled(leaf: Any) -> Any:
    known = isinstance(leaf, jax.Array) and not isinstance(leaf, Tracer)
    return _Float64(leaf) if known and is_float64(leaf) else leaf


def _format(value: object) -> str:
    if isinstance(value, Tracer):
        return f"traced {value.dtype}{list(value.shape)}"
    if not isinstance(value, jax.Array | np.ndarray | np.generic):
        return repr(value)
    if value.size > 16:
        return f"{value.dtype}{list(value.shape)}"
    text = np.array2string(
        on_host(value), separator=", ", formatter={"float_kind": "{:.6g}".format}
    )
    return " ".join(text.split())
