"""Turning what users pass into arrays."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpy.typing
from jax.typing import DTypeLike

type ArrayLike = jax.Array | numpy.typing.ArrayLike
"""A number, a list, an array of NumPy's or JAX's, or a pandas or polars object."""


def as_array(name: str, value: object) -> Any:
    """A real NumPy or JAX array, from a number, a list, an array or a pandas object."""
    if not isinstance(value, jax.Array):
        try:
            value = _from_host(value)
        except jax.errors.TracerArrayConversionError:
            value = jnp.asarray(value)
        except (TypeError, ValueError) as error:
            raise ValueError(f"`{name}` must be an array of numbers: {error}") from None
    if value.dtype.kind not in "fiub" and not jnp.issubdtype(value.dtype, jnp.floating):
        dates = " Convert times to a number, such as days since the first."
        raise ValueError(
            f"`{name}` has dtype {value.dtype}, but must hold real numbers."
            + dates * (value.dtype.kind in "mM")
        )
    return value


def _from_host(value: object) -> np.ndarray:
    if value is None:
        raise TypeError("it is None")
    if isinstance(value, np.ma.MaskedArray):
        return np.ma.filled(value.astype(float), np.nan)
    array = np.asarray(value)
    if array.dtype == object:  # mixed or nullable columns, which pandas converts best itself
        array = np.asarray((value if hasattr(value, "astype") else array).astype(float))
    if array.dtype == float and "float32" in _column_types(value):
        # Whole-number columns widen a frame, which would hide how its others were rounded.
        with np.errstate(over="ignore"):
            if np.array_equal(single := array.astype(np.float32), array, equal_nan=True):
                return single
    return array


def _column_types(value: object) -> set[str]:
    dtypes = getattr(value, "dtypes", ()) if hasattr(value, "columns") else ()
    return {str(dtype).lower() for dtype in dtypes}


def cast(tree: object, dtype: DTypeLike) -> Any:
    """Cast the floating-point leaves of a pytree."""

    def one(leaf: object) -> Any:
        leaf = jnp.asarray(leaf)
        return leaf.astype(dtype) if jnp.issubdtype(leaf.dtype, jnp.floating) else leaf

    return jax.tree.map(one, tree)
