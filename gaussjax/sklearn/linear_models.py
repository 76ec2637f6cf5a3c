"""Linear regressors."""

from typing import Any, Self

import jax
import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.model_selection import check_cv
from sklearn.utils.validation import validate_data

import gaussjax as gj
from gaussjax.sklearn.base import AS_FLOATS, Estimator


class _Linear(RegressorMixin, Estimator):
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to the rows ``X`` and the targets ``y``."""
        several = isinstance(self, MultiOutputMixin)
        x, y = validate_data(
            self, X, y, **AS_FLOATS, y_numeric=True, multi_output=several, ensure_min_samples=2
        )
        return self._train(x, y.astype(float), sample_weight)

    def predict(self, X: Any) -> np.ndarray:
        """The fitted value at each row."""
        return self._ask(_predict, X)

    def _fit(self, x: np.ndarray, y: Any, weights: np.ndarray) -> Any:
        def one(y: Any) -> Any:
            return self._solve(x, y, weights=weights, intercept=self.fit_intercept)

        return one(y) if y.ndim == 1 else jax.vmap(one)(y.T)

    def _solve(self, x: np.ndarray, y: Any, **options: Any) -> Any:
        raise NotImplementedError

    def _attributes(self, model: Any) -> dict[str, Any]:
        return {"coef_": model.coef, "intercept_": model.intercept}


def _predict(model: Any, x: np.ndarray) -> Any:
    return (
        jax.vmap(lambda one: one.predict(x))(model).T if model.coef.ndim > 1 else model.predict(x)
    )


class LinearRegression(MultiOutputMixin, _Linear):
    """``gaussjax.ols``. Dependent columns share their coefficient in standardised units."""

    def __init__(self, *, fit_intercept: bool = True) -> None:
        self.fit_intercept = fit_intercept

    def _solve(self, x: np.ndarray, y: Any, **options: Any) -> Any:
        return gj.ols(x, y, **options)


class Ridge(MultiOutputMixin, _Linear):
    """``gaussjax.ridge``, with ``alpha`` as its penalty."""

    def __init__(self, alpha: float = 1.0, *, fit_intercept: bool = True) -> None:
        self.alpha, self.fit_intercept = alpha, fit_intercept

    def _solve(self, x: np.ndarray, y: Any, **options: Any) -> Any:
        return gj.ridge(x, y, self.alpha, **options)


class RidgeCV(_Linear):
    """``gaussjax.ridge_cv``. Without ``alphas``, it searches all that change the fit."""

    def __init__(self, alphas: Any = None, *, fit_intercept: bool = True) -> None:
        self.alphas, self.fit_intercept = alphas, fit_intercept

    def _solve(self, x: np.ndarray, y: Any, **options: Any) -> Any:
        return gj.ridge_cv(x, y, self.alphas, **options)

    def _attributes(self, model: Any) -> dict[str, Any]:
        return super()._attributes(model) | {
            "alpha_": model.penalty,
            "best_score_": -model.errors.min(),
        }


def _stopping(estimator: Any) -> dict[str, Any]:
    """scikit-learn's ``tol`` is on half of our gap."""
    return {
        "tol": None if estimator.tol is None else 2 * estimator.tol,
        "max_steps": estimator.max_iter,
    }


class ElasticNet(MultiOutputMixin, _Linear):
    """``gaussjax.lasso``, on scikit-learn's scale. By default it reaches the minimiser."""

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

    def _solve(self, x: np.ndarray, y: Any, **options: Any) -> Any:
        total = self.alpha * options["weights"].sum()
        l1, l2 = 2 * total * self.l1_ratio, total * (1 - self.l1_ratio)
        return gj.lasso(x, y, l1, l2=l2, **options, **_stopping(self))


class Lasso(ElasticNet):
    """``ElasticNet`` with ``l1_ratio=1``."""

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
    """``gaussjax.lasso_cv``. ``alphas`` and ``cv`` are anything that scikit-learn takes."""

    def __init__(
        self,
        *,
        alphas: Any = None,
        cv: Any = None,
        fit_intercept: bool = True,
        tol: float | None = None,
        max_iter: int | None = None,
    ) -> None:
        self.alphas, self.cv, self.fit_intercept = alphas, cv, fit_intercept
        self.tol, self.max_iter = tol, max_iter

    def _train(self, x: np.ndarray, y: Any, sample_weight: Any = None) -> Any:
        self._splits = list(check_cv(self.cv).split(x, y))
        return super()._train(x, y, sample_weight)

    def _solve(self, x: np.ndarray, y: Any, **options: Any) -> Any:
        training, held_out = np.zeros((2, len(self._splits), len(x)))
        for fold, (train, test) in enumerate(self._splits):
            training[fold], held_out[fold, test] = np.bincount(train, minlength=len(x)), 1
        self._unit = 2 * options["weights"].sum()
        penalties = None if self.alphas is None else self._unit * np.asarray(self.alphas)
        options |= {"folds": np.stack([training, held_out]), **_stopping(self)}
        if isinstance(self.alphas, int | np.integer):  # a count, over the default search's range
            usual = np.asarray(gj.lasso_cv(x, y, **options).penalties)
            penalties = np.geomspace(usual[0], usual[-1], self.alphas)
        return gj.lasso_cv(x, y, penalties, **options)

    def _attributes(self, model: Any) -> dict[str, Any]:
        alphas = {"alpha_": model.penalty / self._unit, "alphas_": model.penalties / self._unit}
        return super()._attributes(model) | alphas


class BayesianRidge(_Linear):
    """``gaussjax.bayesian_regression``. ``alpha_`` and ``lambda_`` are precisions."""

    _ard = False

    def __init__(self, *, fit_intercept: bool = True, max_iter: int | None = None) -> None:
        self.fit_intercept, self.max_iter = fit_intercept, max_iter

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The posterior mean, and if asked the standard deviation of a new observation."""
        if not return_std:
            return super().predict(X)
        return self._ask(lambda model, x: ((p := model.predictive(x)).mean, p.observed_std), X)

    def _solve(self, x: np.ndarray, y: Any, **options: Any) -> Any:
        return gj.bayesian_regression(x, y, ard=self._ard, max_steps=self.max_iter, **options)

    def _attributes(self, model: Any) -> dict[str, Any]:
        precisions = np.asarray(model.prior.std) ** -2
        found = {"alpha_": 1 / model.noise, "lambda_": precisions if self._ard else precisions[0]}
        return super()._attributes(model) | found


class ARDRegression(BayesianRidge):
    """The same, with a prior variance for each column."""

    _ard = True

    def fit(self, X: Any, y: Any) -> Self:  # type: ignore[override]
        """Fit to the rows ``X`` and the targets ``y``."""
        return super().fit(X, y)
