"""Values that public calls return, and how a fault marks them."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.pytree import Pytree, static


@jax.jit
def _as_integers(status: Array) -> Array:
    return status.astype(jnp.int32)


class Result(Pytree):
    """A value that carries a status.

    Attributes:
        columns: The column names of the DataFrame that it was fitted on, if any.
    """

    # A float, in the value's precision: an integer leaf would keep the value out of ``grad``.
    _status: Array = dataclasses.field(default=0.0, kw_only=True)  # type: ignore[assignment]
    columns: tuple[str, ...] | None = static(default=None, kw_only=True)

    @property
    def status(self) -> Array:
        """0, or a fault that ``gaussjax.explain`` puts into words."""
        return _as_integers(self._status)

    def _shown(self) -> dict[str, Any]:
        return {name: value for name, value in super()._shown().items() if value is not None}


class Fitted(Result):
    """A result that answers queries in the precision of the rows that it was fitted to."""


def is_result(value: Any) -> bool:
    return isinstance(value, Result)


def results_in(tree: Any) -> list[Result]:
    """The outermost results in a pytree."""
    return list(filter(is_result, jax.tree.leaves(tree, is_leaf=is_result)))


def mark(tree: Any, status: Array, dtype: Any, columns: tuple[str, ...] | None) -> Any:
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
