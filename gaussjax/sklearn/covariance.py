"""Covariance estimators. ``score``, ``mahalanobis`` and ``error_norm`` are scikit-learn's own."""

from typing import Any, Self

import numpy as np
import sklearn.covariance
from sklearn.utils.validation import validate_data

import gaussjax as gj
from gaussjax.sklearn.base import AS_FLOATS, Estimator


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
        share = self._shrinkage
        if isinstance(share, str):
            share = self.shrinkage_ = float(
                gj.shrinkage_intensity(x, share, weights=weights, target="identity")
            )
        return gj.fit_gaussian(
            x, weights=weights, shrinkage=share, target="identity", allow_singular=True
        )

    def _attributes(self, model: Any) -> dict[str, Any]:
        cov = np.asarray(model.cov)
        # The pseudoinverse is that of the correlations, so a column in small units is not lost.
        scale = np.outer(*2 * [np.sqrt(np.diag(cov)) + (np.diag(cov) == 0)])
        precision = np.linalg.pinv(cov / scale, rtol=1e-14, hermitian=True) / scale
        return {
            "location_": model.mean * (not self.assume_centered),
            "covariance_": cov,
            "precision_": precision,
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
