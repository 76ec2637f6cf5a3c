"""What the distributions with degrees of freedom and a scale matrix have in common."""

import inspect
from typing import Self

import numpy as np
from jax import Array

from gaussjax.core.calls.public import public, public_property
from gaussjax.core.calls.result import Result
from gaussjax.core.checks.arrays import ArrayLike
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

    def replace(self, **changes: ArrayLike | Covariance) -> Self:
        """A copy with ``changes`` to the constructor's arguments, checked as a new one is.

        Examples:
            >>> print(gj.StudentT(df=4.0, loc=0.0, scale=1.0).replace(df=10.0).df)
            10.0
        """
        # The constructor checks the changes, beside a stand-in for a scale that stays as it is.
        names = [name for name in inspect.signature(type(self)).parameters if name != "scale"]
        arguments = {name: getattr(self, name) for name in names}
        arguments["scale"] = np.ones(self._scale.size, int)
        arguments.update(changes)
        new = type(self)(**arguments)
        kept = [name for name in names if name not in changes]
        if "scale" not in changes:
            kept.append("_scale")
        return new._keeping(self, tuple(kept))._with(columns=self.columns)

    @public
    def _keeping(self, old: object, names: tuple[str, ...]) -> Self:
        """With those fields of ``old``, in all their digits."""
        return self._with(**{name: vars(old)[name] for name in names})

    @property
    def _always_float64(self) -> bool:
        return self._scale._needs_float64()

    def _rounding_shows(self) -> bool:
        return bool(self._status.ndim) or self._scale.rounding_shows(vars(self).get("loc", 0.0))

    def _shown(self) -> dict[str, object]:
        names, scale = inspect.signature(type(self)).parameters, self._scale.printed()
        return {n: scale if n == "scale" and scale is not None else getattr(self, n) for n in names}
