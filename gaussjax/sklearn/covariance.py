"""Covariance estimators. ``score``, ``mahalanobis`` and ``error_norm`` are scikit-learn's own."""

import functools
from typing import Any, Self

import jax
import numpy as np
import sklearn.covariance
from sklearn.utils.validation import validate_data

import gaussjax as gj
from gaussjax.sklearn.base import AS_FLOATS, Estimator


@functools.partial(jax.jit, static_argnums=2)
def _shrunk(x: Any, weights: Any, rule: str | None, share: Any) -> tuple[Any, gj.Gaussian]:
    """In one program, so that the rule and the fit can share their passes over the rows."""
    options: dict[str, Any] = {"weights": weights, "target": "identity"}
    share = gj.shrinkage_intensity(x, rule, **options) if rule else share
    return share, gj.fit_gaussian(x, shrinkage=share, allow_singular=True, **options)


def _precision(factor: np.ndarray) -> np.ndarray:
    """From the factor, in which the fit has settled the rank.

    A pseudoinverse is that of the correlations, so a column in small units is not lost.
    """
    std = np.linalg.norm(factor, axis=1)
    std += std == 0
    inverse = np.linalg.pinv(factor[:, np.diag(factor) > 0] / std[:, None], rtol=0) / std
    return inverse.T @ inverse


class EmpiricalCovariance(Estimator, sklearn.covariance.EmpiricalCovariance):
    """``gaussjax.fit_gaussian``."""

    _shrinkage: Any = 0.0
    store_precision = True

    def __init__(self, *, assume_centered: bool = False) -> None:
        self.assume_centered = assume_centered

    def fit(self, X: Any, y: None = None) -> Self:
        """Fit to the rows ``X``."""
        x = validate_data(self, X, **AS_FLOATS)
        # With its mirror image, at half weight, a sample has mean 0 and the same moments about it.
        return (
            self._train(np.vstack([x, -x]), None, 0.5)
            if self.assume_centered
            else self._train(x, None)
        )

    def _fit(self, x: np.ndarray, y: None, weights: np.ndarray) -> Any:
        rule = self._shrinkage if isinstance(self._shrinkage, str) else None
        share, gaussian = _shrunk(x, weights, rule, None if rule else self._shrinkage)
        if rule:
            self.shrinkage_ = float(share)
        return gaussian

    def _attributes(self, model: Any) -> dict[str, Any]:
        return {
            "location_": model.mean * (not self.assume_centered),
            "covariance_": model.cov,
            "precision_": _precision(np.asarray(model.cholesky)),
        }


class ShrunkCovariance(EmpiricalCovariance):
    """The covariance moved the share ``shrinkage`` of the way to a scaled identity."""

    def __init__(self, *, assume_centered: bool = False, shrinkage: float = 0.1) -> None:
        self.assume_centered, self.shrinkage = assume_centered, shrinkage

    @property
    def _shrinkage(self) -> float:
        return self.shrinkage


class LedoitWolf(EmpiricalCovariance):
    """The same, with the share ``shrinkage_`` of Ledoit and Wolf."""

    _shrinkage = "ledoit-wolf"


class OAS(EmpiricalCovariance):
    """The same, with the oracle approximating share."""

    _shrinkage = "oas"
