"""Keeping the user's NumPy arrays apart from code that runs with x64 on.

JAX remembers how it converted each NumPy array, for as long as some program holds the result, and
does not look at the x64 flag again. An array that meets both settings then has the wrong dtype in
one of them, and the call fails.
"""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from gaussjax.core.transforms import internals


def fresh[T](tree: T) -> T:
    """With new views of its NumPy arrays, which JAX has not seen."""
    return jax.tree.map(lambda a: a.view(np.ndarray) if isinstance(a, np.ndarray) else a, tree)


def isolated[T](function: Callable[..., T], *args: Any) -> T:
    """Call a user's function, with copies of the NumPy arrays that it closes over."""
    try:
        traced, structure = internals.trace(lambda: function(*args))
        internals.check_types(traced)
    except TypeError:
        # A program of the user's holds one in float32. Outside jit, that is promoted as it is used.
        with jax.disable_jit():
            traced, structure = internals.trace(lambda: function(*args))
    return jax.tree.unflatten(structure, internals.evaluate_copying(traced, _copied))


def _copied(value: object) -> Any:
    return value if isinstance(value, jax.Array | int | float) else np.array(value)
