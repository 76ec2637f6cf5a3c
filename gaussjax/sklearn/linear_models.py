"""Linear regressors."""

from abc import abstractmethod
from collections.abc import Iterable
from typing import Any, Self

import jax
import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.model_selection import BaseCrossValidator, check_cv
from sklearn.utils.validation import validate_data

import gaussjax as gj
from gaussjax.core.calls.result import Result
from gaussjax.core.checks.arrays import ArrayLike
from gaussjax.core.transforms.float64 import on_host
from gaussjax.sklearn.base import AS_FLOATS, Estimator, padded


class _Regressor(RegressorMixin, Estimator):
    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to the rows ``X`` and the targets ``y``."""
        several = isinstance(self, MultiOutputMixin)
        x, targets = validate_data(
            self, X, y, **AS_FLOATS, y_numeric=True, multi_output=several, ensure_min_samples=2
        )
        return self._train(x, targets.astype(float), sample_weight)

    def _fit(self, x: np.ndarray, y: np.ndarray, weights: np.ndarray) -> Result:
        def one(y: ArrayLike) -> Result:
            return self._solve(x, y, weights=weights, intercept=self.fit_intercept)

        if y.ndim == 1:
            return one(y)
        if len(x) > (d := x.shape[1]) + 1:
            x, y, weights = padded(x, d), padded(y, d), padded(weights, d, zeros=True)
        return jax.vmap(one)(y.T)

    @abstractmethod
    def _solve(self, x: np.ndarray, y: ArrayLike, **options: Any) -> Result:
        """The fit to one target. ``options`` has the ``weights`` and ``intercept``."""

    def _attributes(self, model: Any) -> dict[str, Any]:
        return {"coef_": model.coef, "intercept_": model.intercept}


class _Linear(_Regressor):
    def predict(self, X: ArrayLike) -> np.ndarray:
        """The fitted value at each row."""
        return self._ask(_predict, X)


def _predict(model: Any, x: np.ndarray) -> Any:
    if model.coef.ndim == 1:
        return model.predict(x)
    rows = padded(x, x.shape[1])
    return on_host(jax.vmap(lambda one: one.predict(rows))(model)).T[: len(x)]


class LinearRegression(MultiOutputMixin, _Linear):
    """Least squares: ``gaussjax.ols``.

    Columns that depend on each other share their coefficient, in standardised units.

    Args:
        fit_intercept: Whether to fit an intercept.

    Examples:
        >>> from gaussjax.sklearn import LinearRegression
        >>> x, y = [[0.0], [1.0], [2.0], [3.0]], [1.0, 3.0, 5.0, 7.0]
        >>> print(LinearRegression().fit(x, y).coef_.round(1))
        [2.]
    """

    def __init__(self, *, fit_intercept: bool = True) -> None:
        self.fit_intercept = fit_intercept

    def _solve(self, x: np.ndarray, y: ArrayLike, **options: Any) -> Result:
        return gj.ols(x, y, **options)


class Ridge(MultiOutputMixin, _Linear):
    """``gaussjax.ridge``, which minimises ``RSS + alpha ‖coef_‖²``.

    Args:
        alpha: The penalty.
        fit_intercept: Whether to fit an intercept, which has no penalty.

    Examples:
        >>> from gaussjax.sklearn import Ridge
        >>> x, y = [[0.0], [1.0], [2.0], [3.0]], [1.0, 3.0, 5.0, 7.0]
        >>> print(Ridge(alpha=5.0).fit(x, y).coef_.round(1))
        [1.]
    """

    def __init__(self, alpha: float = 1.0, *, fit_intercept: bool = True) -> None:
        self.alpha, self.fit_intercept = alpha, fit_intercept

    def _solve(self, x: np.ndarray, y: ArrayLike, **options: Any) -> Result:
        return gj.ridge(x, y, self.alpha, **options)


class RidgeCV(_Linear):
    """``Ridge``, with the ``alpha_`` of least leave-one-out error: ``gaussjax.ridge_cv``.

    Args:
        alphas: The penalties to try. By default, the whole range over which the fit changes.
        fit_intercept: Whether to fit an intercept, which has no penalty.

    Examples:
        >>> from gaussjax.sklearn import RidgeCV
        >>> x, y = [[0.0], [1.0], [2.0], [3.0]], [1.0, 3.0, 5.0, 7.0]
        >>> print(RidgeCV(alphas=[0.1, 10.0]).fit(x, y).alpha_)
        0.1
    """

    def __init__(self, alphas: ArrayLike | None = None, *, fit_intercept: bool = True) -> None:
        self.alphas, self.fit_intercept = alphas, fit_intercept

    def _solve(self, x: np.ndarray, y: ArrayLike, **options: Any) -> Result:
        return gj.ridge_cv(x, y, self.alphas, **options)

    def _attributes(self, model: Any) -> dict[str, Any]:
        return super()._attributes(model) | {
            "alpha_": model.penalty,
            "best_score_": -model.errors.min(),
        }


def _stopping(estimator: "ElasticNet | LassoCV") -> dict[str, Any]:
    """scikit-learn's ``tol`` is for half of the duality gap that ``gaussjax.lasso`` reports."""
    return {
        "tol": None if estimator.tol is None else 2 * estimator.tol,
        "max_steps": estimator.max_iter,
    }


class ElasticNet(MultiOutputMixin, _Linear):
    """``gaussjax.lasso``, with its penalties on scikit-learn's scale.

    It minimises ``RSS / 2n + alpha (l1_ratio ‖coef_‖₁ + (1 - l1_ratio) ‖coef_‖² / 2)``.

    Args:
        alpha: The penalty.
        l1_ratio: The share of it that is on the L1 norm.
        fit_intercept: Whether to fit an intercept, which has no penalty.
        tol: Stop at this duality gap. By default the fit goes on to the exact minimiser.
        max_iter: The most steps. If they run out, the fit warns and keeps its best iterate.

    Examples:
        >>> from gaussjax.sklearn import ElasticNet
        >>> x, y = [[0.0], [1.0], [2.0], [3.0]], [1.0, 3.0, 5.0, 7.0]
        >>> print(ElasticNet(alpha=1.25).fit(x, y).coef_.round(1))
        [1.]
    """

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        l1_ratio: float = 0.5,
        fit_intercept: bool = True,
        tol: float | None = None,
        max_iter: int | None = None,
    ) -> None:
        self.alpha, self.l1_ratio, self.fit_intercept = alpha, l1_ratio, fit_intercept
        self.tol, self.max_iter = tol, max_iter

    def _solve(self, x: np.ndarray, y: ArrayLike, **options: Any) -> Result:
        total = self.alpha * options["weights"].sum()
        l1, l2 = 2 * total * self.l1_ratio, total * (1 - self.l1_ratio)
        return gj.lasso(x, y, l1, l2=l2, **options, **_stopping(self))


class Lasso(ElasticNet):
    """``gaussjax.lasso``, scaled to minimise ``RSS / 2n + alpha ‖coef_‖₁``.

    Args:
        alpha: The penalty.
        fit_intercept: Whether to fit an intercept, which has no penalty.
        tol: Stop at this duality gap. By default the fit goes on to the exact minimiser.
        max_iter: The most steps. If they run out, the fit warns and keeps its best iterate.

    Examples:
        >>> from gaussjax.sklearn import Lasso
        >>> x, y = [[0.0], [1.0], [2.0], [3.0]], [1.0, 3.0, 5.0, 7.0]
        >>> print(Lasso(alpha=1.25).fit(x, y).coef_.round(1))
        [1.]
    """

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        fit_intercept: bool = True,
        tol: float | None = None,
        max_iter: int | None = None,
    ) -> None:
        super().__init__(
            alpha, l1_ratio=1.0, fit_intercept=fit_intercept, tol=tol, max_iter=max_iter
        )


class LassoCV(_Linear):
    """``Lasso``, with the ``alpha_`` of least cross-validated error: ``gaussjax.lasso_cv``.

    Args:
        alphas: The penalties to try, or how many. By default ``lasso_cv`` chooses them.
        cv: A number of folds, by default 5; a splitter; or pairs of training and test positions.
        fit_intercept: Whether to fit an intercept, which has no penalty.
        tol: Stop at this duality gap. By default the fit goes on to the exact minimiser.
        max_iter: The most steps. If they run out, the fit warns and keeps its best iterate.

    Examples:
        >>> from gaussjax.sklearn import LassoCV
        >>> x, y = [[0.0], [1.0], [2.0], [3.0]], [1.0, 3.0, 5.0, 7.0]
        >>> print(LassoCV(alphas=[0.1, 10.0], cv=2).fit(x, y).alpha_.round(2))
        0.1
    """

    def __init__(
        self,
        *,
        alphas: ArrayLike | None = None,
        cv: int | BaseCrossValidator | Iterable[tuple[ArrayLike, ArrayLike]] | None = None,
        fit_intercept: bool = True,
        tol: float | None = None,
        max_iter: int | None = None,
    ) -> None:
        self.alphas, self.cv, self.fit_intercept = alphas, cv, fit_intercept
        self.tol, self.max_iter = tol, max_iter

    def _train(
        self, x: np.ndarray, y: np.ndarray | None, sample_weight: ArrayLike | None = None
    ) -> Self:
        self._splits = list(check_cv(self.cv).split(x, y))
        return super()._train(x, y, sample_weight)

    def _solve(self, x: np.ndarray, y: ArrayLike, **options: Any) -> Result:
        training, held_out = np.zeros((2, len(self._splits), len(x)))
        for fold, (train, test) in enumerate(self._splits):
            training[fold], held_out[fold, test] = np.bincount(train, minlength=len(x)), 1
        self._per_alpha = 2 * options["weights"].sum()  # gaussjax's penalty for an alpha of 1
        penalties = None if self.alphas is None else self._per_alpha * np.asarray(self.alphas)
        options |= {"folds": np.stack([training, held_out]), **_stopping(self)}
        if isinstance(self.alphas, int | np.integer):  # a count, over the default search's range
            usual = np.asarray(gj.lasso_cv(x, y, **options).penalties)
            penalties = np.geomspace(usual[0], usual[-1], self.alphas)
        return gj.lasso_cv(x, y, penalties, **options)

    def _attributes(self, model: Any) -> dict[str, Any]:
        alphas = {
            "alpha_": model.penalty / self._per_alpha,
            "alphas_": model.penalties / self._per_alpha,
        }
        return super()._attributes(model) | alphas


def _mean_and_std(fit: gj.BayesianFit, x: np.ndarray) -> tuple[jax.Array, jax.Array]:
    prediction = fit.predictive(x)
    return prediction.mean, prediction.observed_std


class BayesianRidge(_Regressor):
    """Ridge with error bars, and the penalty of greatest evidence: ``bayesian_regression``.

    ``alpha_`` is the precision (1 / variance) of the noise, and ``lambda_`` that of the prior on
    the coefficients.

    Args:
        fit_intercept: Whether to fit an intercept, which has no penalty.
        max_iter: The most steps. If they run out, the fit warns and keeps its best iterate.

    Examples:
        >>> from gaussjax.sklearn import BayesianRidge
        >>> x, y = [[0.0], [1.0], [2.0], [3.0]], [1.0, 3.1, 4.9, 7.0]
        >>> print(BayesianRidge().fit(x, y).coef_.round(1))
        [2.]
    """

    _ard = False

    def __init__(self, *, fit_intercept: bool = True, max_iter: int | None = None) -> None:
        self.fit_intercept, self.max_iter = fit_intercept, max_iter

    def predict(
        self, X: ArrayLike, return_std: bool = False
    ) -> np.ndarray | tuple[np.ndarray, np.ndarray]:
        """The posterior mean, and if asked the standard deviation of a new observation."""
        if not return_std:
            return self._ask(_predict, X)
        return self._ask(_mean_and_std, X)

    def _solve(self, x: np.ndarray, y: ArrayLike, **options: Any) -> Result:
        return gj.bayesian_regression(x, y, ard=self._ard, max_steps=self.max_iter, **options)

    def _attributes(self, model: Any) -> dict[str, Any]:
        precisions = np.asarray(model.prior.std) ** -2
        found = {"alpha_": 1 / model.noise, "lambda_": precisions if self._ard else precisions[0]}
        return super()._attributes(model) | found


class ARDRegression(BayesianRidge):
    """``BayesianRidge`` with a prior variance for each column, so that useless ones drop out.

    Args:
        fit_intercept: Whether to fit an intercept, which has no penalty.
        max_iter: The most steps. If they run out, the fit warns and keeps its best iterate.

    Examples:
        >>> from gaussjax.sklearn import ARDRegression
        >>> x, y = [[0.0], [1.0], [2.0], [3.0]], [1.0, 3.1, 4.9, 7.0]
        >>> print(ARDRegression().fit(x, y).coef_.round(1))
        [2.]
    """

    _ard = True

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:  # type: ignore[override]
        """Fit to the rows ``X`` and the targets ``y``."""
        return super().fit(X, y)
