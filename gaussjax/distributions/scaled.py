"""What the distributions with degrees of freedom and a scale matrix have in common."""

import inspect
from typing import Any, Self

import numpy as np
from jax import Array

from gaussjax.core.faults import Fault, require
from gaussjax.core.public import public, public_property
from gaussjax.core.result import Result, shown
from gaussjax.core.shapes import BATCH_HINT, expect_shape
from gaussjax.distributions import factors, resolution


def require_df(df: Array, above: int) -> None:
    expect_shape("df", df, (), because=BATCH_HINT)
    require(df > above, Fault.DF_TOO_SMALL, above)


class Scaled(Result):
    """A distribution with ``df`` and ``scale``, which it holds as a factor."""

    df: Array
    _factor: Array

    @public_property
    def scale(self) -> Array:
        """The scale matrix."""
        return factors.covariance(self._factor)

    def replace(self, **changes: Any) -> Self:
        """A copy with some parameters changed, checked as a new one is."""
        # The constructor checks the changes, beside a stand-in for a scale that stays as it is.
        names = [name for name in inspect.signature(type(self)).parameters if name != "scale"]
        stand_in: Any = np.ones(self._factor.shape[-1], int)
        new = type(self)(
            **{name: getattr(self, name) for name in names} | {"scale": stand_in} | changes
        )
        kept = [name for name in names if name not in changes] + ["_factor"] * (
            "scale" not in changes
        )
        return new._keeping(self, tuple(kept))._with(columns=self.columns)

    @public
    def _keeping(self, old: Any, names: tuple[str, ...]) -> Self:
        """With those fields of ``old``, in all their digits."""
        return self._with(**{name: vars(old)[name] for name in names})

    def _rounding_shows(self) -> bool:
        centre = vars(self).get("loc", 0.0)
        return bool(self._status.ndim) or resolution.rounding_shows(centre, self._factor)

    def _shown(self) -> dict[str, Any]:
        names = inspect.signature(type(self)).parameters
        if self._factor.ndim == self.df.ndim + 1:  # A diagonal scale may be too large to fill in.
            return {
                n: shown(self._factor) ** 2 if n == "scale" else getattr(self, n) for n in names
            }
        return {name: getattr(self, name) for name in names}
