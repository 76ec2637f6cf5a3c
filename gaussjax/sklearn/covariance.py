"""Covariance estimators. ``score``, ``mahalanobis`` and ``error_norm`` are scikit-learn's own."""

import functools
from typing import Any, Self

import jax
import numpy as np
import sklearn.covariance
from sklearn.utils.validation import validate_data

import gaussjax as gj
from gaussjax.core.checks.arrays import ArrayLike
from gaussjax.sklearn.base import AS_FLOATS, Estimator, padded


@functools.partial(jax.jit, static_argnums=2)
def _shrunk(
    x: jax.Array, weights: jax.Array, rule: str | None, share: ArrayLike | None
) -> tuple[ArrayLike | None, gj.Gaussian]:
    """The share of shrinkage and the fit, in one program to share their passes over the rows."""
    options: dict[str, Any] = {"weights": weights, "target": "identity"}
    share = gj.shrinkage_intensity(x, rule, **options) if rule else share
    return share, gj.fit_gaussian(x, shrinkage=share, allow_singular=True, **options)


def _precision(factor: np.ndarray) -> np.ndarray:
    """The inverse covariance, from the Cholesky factor, in which the fit has settled the rank.

    If it is singular, this pseudo-inverts the correlations, so a column in small units is not lost.
    """
    std = np.linalg.norm(factor, axis=1)
    std += std == 0
    inverse = np.linalg.pinv(factor[:, np.diag(factor) > 0] / std[:, None], rtol=0) / std
    return inverse.T @ inverse


class EmpiricalCovariance(Estimator, sklearn.covariance.EmpiricalCovariance):
    """The covariance S of greatest likelihood, which divides by n: ``gaussjax.fit_gaussian``.

    Args:
        assume_centered: Whether to take the mean as 0, and not estimate it.

    Examples:
        >>> from gaussjax.sklearn import EmpiricalCovariance
        >>> x = [[-2.0, 0.0], [2.0, 0.0], [0.0, -1.0], [0.0, 1.0]]
        >>> print(EmpiricalCovariance().fit(x).covariance_.diagonal().round(2))
        [2.  0.5]
    """

    _shrinkage: Any = 0.0
    store_precision = True

    def __init__(self, *, assume_centered: bool = False) -> None:
        self.assume_centered = assume_centered

    def fit(self, X: ArrayLike, y: None = None) -> Self:
        """Fit to the rows ``X``."""
        x = validate_data(self, X, **AS_FLOATS)
        # With its mirror image, at half weight, a sample has mean 0 and the same moments about it.
        return (
            self._train(np.vstack([x, -x]), None, 0.5)
            if self.assume_centered
            else self._train(x, None)
        )

    def _fit(self, x: np.ndarray, y: None, weights: np.ndarray) -> gj.Gaussian:
        rule = self._shrinkage if isinstance(self._shrinkage, str) else None
        x, weights = padded(x, x.shape[1]), padded(weights, x.shape[1], zeros=True)
        share, gaussian = _shrunk(x, weights, rule, None if rule else self._shrinkage)
        if rule:
            self.shrinkage_ = float(share)
        return gaussian

    def _attributes(self, model: gj.Gaussian) -> dict[str, Any]:
        return {
            "location_": model.mean * (not self.assume_centered),
            "covariance_": model.cov,
            "precision_": _precision(np.asarray(model.cholesky)),
        }


class ShrunkCovariance(EmpiricalCovariance):
    """``(1 - shrinkage) S + shrinkage m I``, for the sample covariance S with mean variance m.

    Args:
        assume_centered: Whether to take the mean as 0, and not estimate it.
        shrinkage: A share from 0 to 1.

    Examples:
        >>> from gaussjax.sklearn import ShrunkCovariance
        >>> x = [[-2.0, 0.0], [2.0, 0.0], [0.0, -1.0], [0.0, 1.0]]
        >>> print(ShrunkCovariance(shrinkage=1.0).fit(x).covariance_.diagonal().round(2))
        [1.25 1.25]
    """

    def __init__(self, *, assume_centered: bool = False, shrinkage: float = 0.1) -> None:
        self.assume_centered, self.shrinkage = assume_centered, shrinkage

    @property
    def _shrinkage(self) -> float:
        return self.shrinkage


class LedoitWolf(EmpiricalCovariance):
    """``ShrunkCovariance``, with the share ``shrinkage_`` chosen by the rule of Ledoit and Wolf.

    Args:
        assume_centered: Whether to take the mean as 0, and not estimate it.

    Examples:
        >>> from gaussjax.sklearn import LedoitWolf
        >>> x = [[-2.0, 0.0], [2.0, 0.0], [0.0, -1.0], [0.0, 1.0]]
        >>> round(LedoitWolf().fit(x).shrinkage_, 2)
        0.94
    """

    _shrinkage = "ledoit-wolf"


class OAS(EmpiricalCovariance):
    """``ShrunkCovariance``, with ``shrinkage_`` chosen by oracle approximating shrinkage.

    Args:
        assume_centered: Whether to take the mean as 0, and not estimate it.

    Examples:
        >>> from gaussjax.sklearn import OAS
        >>> x = [[-2.0, 0.0], [2.0, 0.0], [0.0, -1.0], [0.0, 1.0]]
        >>> round(OAS().fit(x).shrinkage_, 2)
        1.0
    """

    _shrinkage = "oas"
