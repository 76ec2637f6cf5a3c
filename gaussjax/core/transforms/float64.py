"""Holding float64 arrays, and handing them to a user, while x64 is off.

JAX then passes a float64 array of its own through every transformation, but warns of arithmetic on
it. With NumPy's it is the other way round. So values hold the first kind, and show the second.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from gaussjax.core.transforms.constants import fresh
from gaussjax.core.transforms.internals import is_traced, outside_transformations
from gaussjax.core.transforms.settings import x64_is_on

FLOAT32, FLOAT64 = np.dtype("float32"), np.dtype("float64")


class HostArray(np.ndarray):
    """A NumPy array that also answers what ``jax.numpy`` code expects of a JAX array."""

    @property
    def at(self) -> Any:
        return jnp.asarray(self).at

    def block_until_ready(self) -> "HostArray":
        return self

    def __getitem__(self, index: Any) -> Any:
        return jnp.asarray(self)[index] if is_traced(index) else super().__getitem__(index)

    def __round__(self, digits: int | None = None) -> Any:
        return round(self.item()) if digits is None else self.round(digits)

    def __repr__(self) -> str:
        return repr(np.asarray(self))

    def __reduce_ex__(self, protocol: Any) -> Any:
        return np.asarray(self).__reduce_ex__(protocol)

    def _rebind(self, _: object) -> Any:
        """As with a JAX array, ``a += b`` makes a new one."""
        return NotImplemented

    __iadd__ = __isub__ = __imul__ = __itruediv__ = __ipow__ = __imatmul__ = _rebind


def is_float64(leaf: object) -> bool:
    return hasattr(leaf, "dtype") and leaf.dtype == FLOAT64


def on_host(array: Any) -> np.ndarray:
    """As ``np.asarray``, which itself waits for ever if the program ran out of memory."""
    return np.asarray(array.block_until_ready() if isinstance(array, jax.Array) else array)


def on_device(tree: object) -> Any:
    """With JAX arrays in place of NumPy's, in the same dtypes."""
    with jax.enable_x64(True), outside_transformations():
        return jax.tree.map(
            lambda leaf: (
                jax.device_put(leaf) if isinstance(leaf, np.ndarray | np.generic) else leaf
            ),
            fresh(tree),
        )


def rounded(leaf: Any) -> Any:
    """A float64 array in float32. One that is known stays so inside ``jit``."""
    if not is_float64(leaf):
        return leaf
    if is_traced(leaf):
        return leaf.astype(FLOAT32)
    with outside_transformations():
        return jnp.asarray(leaf, FLOAT32)


def usable(leaf: object) -> Any:
    """An array as the user's own ``jax.numpy`` code can take it, with the most digits."""
    if x64_is_on() or not is_float64(leaf):
        return leaf
    return rounded(leaf) if is_traced(leaf) else on_host(leaf).view(HostArray)
