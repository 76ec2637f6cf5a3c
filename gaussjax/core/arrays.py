"""Turning what users pass into arrays, and choosing the precision to compute in."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from gaussjax.core.faults import USE_FLOAT64

_FLOAT32, _FLOAT64 = np.dtype("float32"), np.dtype("float64")


def as_array(name: str, value: Any) -> Any:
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


def _from_host(value: Any) -> np.ndarray:
    if value is None:
        raise TypeError("it is None")
    if isinstance(value, np.ma.MaskedArray):
        return np.ma.filled(value.astype(float), np.nan)
    array = np.asarray(value)
    if array.dtype == object:  # mixed or nullable columns, which pandas converts best itself
        return np.asarray((value if hasattr(value, "astype") else array).astype(float))
    return array


def stated_precision(value: Any, array: Any) -> np.dtype | None:
    """The float type that ``value`` asks for. Python numbers, lists and integers ask for none."""
    if type(value) in (float, list, tuple) or getattr(array, "weak_type", False):
        return None
    if array.dtype.kind in "iub":
        return None
    return _FLOAT64 if array.dtype.itemsize >= 8 else _FLOAT32


def widest(dtypes: list[np.dtype]) -> np.dtype:
    """The widest of ``dtypes`` that JAX's settings allow, or its default if there are none."""
    single = not jax.config.jax_enable_x64 or (dtypes and _FLOAT64 not in dtypes)  # type: ignore[attr-defined]
    return _FLOAT32 if single else _FLOAT64


def cast(tree: Any, dtype: Any) -> Any:
    """Cast the floating-point leaves of a pytree."""

    def one(leaf: Any) -> Any:
        leaf = jnp.asarray(leaf)
        return leaf.astype(dtype) if jnp.issubdtype(leaf.dtype, jnp.floating) else leaf

    return jax.tree.map(one, tree)


def refuse_lossy_narrowing(name: str, rows: Any, weights: Any) -> None:
    """Raise if rounding ``rows`` to float32 moves a column by a thousandth of its spread."""
    if isinstance(rows, jax.core.Tracer) or rows.ndim == 0 or rows.dtype == _FLOAT32:
        return
    rows = np.asarray(rows)
    if isinstance(weights, jax.Array | np.ndarray) and weights.shape == rows.shape[:1]:
        rows = rows if isinstance(weights, jax.core.Tracer) else rows[np.asarray(weights) > 0]
    # A sample of the rows clears most data at little cost.
    if rows.size and _is_lossy(rows[:: 1 + len(rows) // 64]) and _is_lossy(rows, exact=True):
        raise ValueError(
            f"`{name}` is {rows.dtype}, and would lose its detail in float32: a column varies "
            "little beside its size, as timestamps do, or is out of range. Subtract an offset "
            f"from it or rescale it. {USE_FLOAT64}"
        )


def _is_lossy(rows: np.ndarray, exact: bool = False) -> bool:
    with np.errstate(all="ignore"):
        rows = rows.astype(float, copy=False)
        if exact:  # Gaps must not hide the rest of their column.
            rows = np.where(np.isnan(rows), np.fmax.reduce(rows), rows)
        error = rows.astype(np.float32) - rows
        if not exact:
            return not (np.abs(error).max(0) <= 1e-5 * np.ptp(rows, axis=0)).all()
        spread = rows.std(0)
        varies = spread > 1e-15 * np.abs(rows).max(0)
        return bool((varies & ~(error.std(0) <= 1e-3 * spread)).any())
