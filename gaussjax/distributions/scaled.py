"""What the distributions with degrees of freedom and a scale matrix have in common."""

import inspect
from typing import Any, Self

import numpy as np
from jax import Array

from gaussjax.core.calls.public import public, public_property
from gaussjax.core.calls.result import Result
from gaussjax.core.checks.faults import require
from gaussjax.core.checks.shapes import BATCH_HINT, expect_shape
from gaussjax.distributions.covariance.base import Covariance
from gaussjax.distributions.faults import DistributionFault


def require_df(df: Array, above: int) -> None:
    expect_shape("df", df, (), because=BATCH_HINT)
    require(df > above, DistributionFault.DF_TOO_SMALL, above)


class Scaled(Result):
    """A distribution with ``df`` and ``scale``."""

    df: Array
    _scale: Covariance

    @public_property
    def scale(self) -> Array:
        """The scale matrix."""
        return self._scale.matrix()

    def replace(self, **changes: Any) -> Self:
        """A copy with some parameters changed, checked as a new one is."""
        # The constructor checks the changes, beside a stand-in for a scale that stays as it is.
        names = [name for name in inspect.signature(type(self)).parameters if name != "scale"]
        stand_in: Any = np.ones(self._scale.size, int)
        new = type(self)(
            **{name: getattr(self, name) for name in names} | {"scale": stand_in} | changes
        )
        kept = [name for name in names if name not in changes] + ["_scale"] * (
            "scale" not in changes
        )
        return new._keeping(self, tuple(kept))._with(columns=self.columns)

    @public
    def _keeping(self, old: Any, names: tuple[str, ...]) -> Self:
        """With those fields of ``old``, in all their digits."""
        return self._with(**{name: vars(old)[name] for name in names})

    def _rounding_shows(self) -> bool:
        return bool(self._status.ndim) or self._scale.rounding_shows(vars(self).get("loc", 0.0))

    def _shown(self) -> dict[str, Any]:
        names, scale = inspect.signature(type(self)).parameters, self._scale.printed()
        return {n: scale if n == "scale" and scale is not None else getattr(self, n) for n in names}
