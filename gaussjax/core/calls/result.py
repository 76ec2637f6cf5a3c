"""Values that public calls return, how they show their fields, and how a fault marks them."""

import dataclasses
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from gaussjax.core.calls.pytree import Pytree, static
from gaussjax.core.transforms.float64 import FLOAT32, FLOAT64, is_float64, rounded, usable
from gaussjax.core.transforms.internals import is_traced
from gaussjax.core.transforms.settings import x64_is_on


@jax.jit
def _as_integers(status: Array) -> Array:
    return status.astype(jnp.int32)


class _Field:
    """A public field of a result, which may hold more digits than it shows."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __get__(self, result: "Result | None", owner: type) -> Any:
        if result is None:
            raise AttributeError(self.name)
        return shown(vars(result)[self.name], single=result._is_single)

    def __set__(self, result: "Result", value: object) -> None:
        vars(result)[self.name] = value


class Result(Pytree):
    """A value that carries a status.

    Attributes:
        columns: The column names of the DataFrame that it was fitted on, if any.
    """

    # A float, in its answers' precision: an integer leaf would keep the value out of ``grad``.
    _status: Array = dataclasses.field(default=0.0, kw_only=True)  # type: ignore[assignment]
    columns: tuple[str, ...] | None = static(default=None, kw_only=True)

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        for name in cls._dynamic:
            if not name.startswith("_"):
                setattr(cls, name, _Field(name))

    @property
    def status(self) -> Array:
        """0, or a fault that ``gaussjax.explain`` puts into words."""
        return _as_integers(self._status)

    @property
    def _is_single(self) -> bool:
        return hasattr(self._status, "dtype") and self._status.dtype == FLOAT32

    @property
    def _held_in(self) -> np.dtype:
        return FLOAT64 if any(map(is_float64, jax.tree.leaves(self))) else FLOAT32

    @property
    def _batch_shape(self) -> tuple[int, ...]:
        return np.shape(self._status)

    @property
    def _row_count(self) -> int:
        """For a result with a row for each given one, how many it has."""
        return 0

    @property
    def _is_resizable(self) -> bool:
        """Whether those rows can be padded on the host."""
        return False

    def _resized(self, rows: int) -> Self:
        """With those rows cut or padded to so many. It is known, and one model."""
        return self

    def _for_queries(self) -> Self:
        """One that gives the same answers at new rows, and has one of a few shapes."""
        return self

    @property
    def _always_float64(self) -> bool:
        """Whether it keeps float64 fields, and computes in them, whatever data it meets."""
        return False

    def _needs_float64(self) -> bool:
        if self._always_float64 or self._held_in == FLOAT32:
            return self._always_float64
        if is_traced(self):  # They are there for a reason, unless float64 is simply the default.
            return self._is_single or not x64_is_on()
        return self._rounding_shows()

    def _rounding_shows(self) -> bool:
        """Whether these known float64 fields have digits that its answers need."""
        return not self._is_single

    def _shown(self) -> dict[str, Any]:
        return {name: value for name, value in super()._shown().items() if value is not None}


class Fitted(Result):
    """A result that holds float64, and answers in the precision of its training rows."""

    @property
    def _always_float64(self) -> bool:
        return True


def is_result(value: object) -> bool:
    return isinstance(value, Result)


def results_in(tree: object) -> list[Result]:
    """The outermost results in a pytree."""
    return list(filter(is_result, jax.tree.leaves(tree, is_leaf=is_result)))


def shown(tree: Any, single: bool = False, keep_digits: bool = False) -> Any:
    """``tree`` as a user gets it: in float32 if ``single``, and else as the x64 flag allows.

    A result that needs its digits keeps them, and shows each field in this way when it is read.
    """
    if x64_is_on() and not single:
        return tree

    def visit(node: Any) -> Any:
        if not is_result(node):
            return rounded(node) if single else usable(node)
        if keep_digits or node._always_float64 or node._held_in == FLOAT32:
            return node
        if is_traced(node) or node._status.ndim:
            return jax.tree.map(rounded, node) if single else node
        return node if node._rounding_shows() else jax.tree.map(visit, node)

    return jax.tree.map(visit, tree, is_leaf=is_result)


def mark(tree: Any, status: Array, dtype: DTypeLike, columns: tuple[str, ...] | None) -> Any:
    """Give every result in ``tree`` its status and, after a fault, spoil all that can be read.

    Private fields are left alone. They are only read by public calls, which inherit the status,
    and leaving them lets ``vmap`` share a factorisation between lanes that may fail separately.
    """
    ok = status == 0

    def visit(node: Any) -> Any:
        if is_result(node):
            public = [name for name in node._dynamic if not name.startswith("_")]
            fields = {name: mark(vars(node)[name], status, dtype, columns) for name in public}
            if columns is not None:
                fields["columns"] = columns
            return node._with(**fields, _status=status.astype(dtype))
        node = jnp.asarray(node)
        if jnp.issubdtype(node.dtype, jnp.floating):
            # A product, because where(ok, node, nan) has a plausible derivative of 0.
            return node * jnp.where(ok, 1, jnp.nan).astype(node.dtype)
        if jnp.issubdtype(node.dtype, jnp.signedinteger):
            return jnp.where(ok, node, -1)
        return node & ok if node.dtype == bool else node

    return jax.tree.map(visit, tree, is_leaf=is_result)
