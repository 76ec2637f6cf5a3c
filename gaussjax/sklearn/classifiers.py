"""Classifiers."""

from typing import Any, Self

import jax
import numpy as np
from sklearn.base import ClassifierMixin, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

import gaussjax as gj
from gaussjax.sklearn.base import AS_FLOATS, Estimator


class _Classifier(ClassifierMixin, Estimator):
    def fit(self, X: Any, y: Any) -> Self:
        """Fit to the rows ``X`` and the labels ``y``, which may be of any type."""
        return self._train_on_labels(X, y, None)

    def predict(self, X: Any) -> np.ndarray:
        """The most probable label of each row."""
        positions = self._ask(gj.Classifier.predict, X)
        return self.classes_[positions]

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each of ``classes_``."""
        return self._ask(gj.Classifier.predict_proba, X)

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """Their logarithms."""
        return self._ask(gj.Classifier.predict_log_proba, X)

    def decision_function(self, X: Any) -> np.ndarray:
        """The log probabilities, or for two classes the log odds of the second."""
        scores = self.predict_log_proba(X)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def _train_on_labels(self, x: Any, y: Any, sample_weight: Any) -> Self:
        x, y = validate_data(self, x, y, **AS_FLOATS, ensure_min_samples=2)
        check_classification_targets(y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        return self._train(x, labels, sample_weight)

    def _fit(self, x: np.ndarray, y: Any, weights: np.ndarray) -> Any:
        return self._solve(x, y, weights=weights, num_classes=len(self.classes_))

    def _solve(self, x: np.ndarray, labels: np.ndarray, **options: Any) -> Any:
        raise NotImplementedError

    def _attributes(self, model: Any) -> dict[str, Any]:
        return {"priors_": model.priors, "means_": model.means}


class _Weighted(_Classifier):
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to the rows ``X`` and the labels ``y``. A row of weight w counts w times."""
        return self._train_on_labels(X, y, sample_weight)


def _line(model: Any) -> dict[str, Any]:
    """scikit-learn keeps one row for two classes."""
    parts = {"coef_": model.coef, "intercept_": model.intercept}
    return {name: part[1:] - part[:1] if len(part) == 2 else part for name, part in parts.items()}


@jax.jit
def _directions(model: Any) -> dict[str, Any]:
    return _line(model) | {
        "scalings_": model.scalings,
        "explained_variance_ratio_": model.explained_ratio,
    }


def _shrinking(shrinkage: float | str | None) -> dict[str, Any]:
    if shrinkage == "auto":
        return {"shrinkage": "ledoit-wolf", "target": "diagonal"}
    return {"shrinkage": shrinkage or 0.0, "target": "identity"}


class LinearDiscriminantAnalysis(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _Classifier):
    """``gaussjax.lda``. ``shrinkage`` is a number or ``"auto"``."""

    def __init__(
        self,
        *,
        shrinkage: float | str | None = None,
        priors: Any = None,
        n_components: int | None = None,
    ) -> None:
        self.shrinkage, self.priors, self.n_components = shrinkage, priors, n_components

    def transform(self, X: Any) -> np.ndarray:
        """The coordinates along the leading discriminant directions."""
        return self._ask(gj.LinearClassifier.transform, X)[:, : self.n_components]

    def _solve(self, x: np.ndarray, labels: np.ndarray, **options: Any) -> Any:
        return gj.lda(x, labels, priors=self.priors, **_shrinking(self.shrinkage), **options)

    def _attributes(self, model: Any) -> dict[str, Any]:
        if not 0 <= (count := self.n_components or model.rank) <= model.rank:
            raise ValueError(f"`n_components` is {count}, but there are {model.rank} directions.")
        found = jax.device_get(_directions(model)) | {"_n_features_out": count}
        found["explained_variance_ratio_"] = found["explained_variance_ratio_"][:count]
        return super()._attributes(model) | found


class QuadraticDiscriminantAnalysis(_Classifier):
    """``gaussjax.qda``. ``reg_param`` is the share of the identity in each covariance."""

    def __init__(self, *, priors: Any = None, reg_param: float = 0.0) -> None:
        self.priors, self.reg_param = priors, reg_param

    def _solve(self, x: np.ndarray, labels: np.ndarray, **options: Any) -> Any:
        return gj.rda(x, labels, 0.0, self.reg_param, target="unit", priors=self.priors, **options)


class RegularizedDiscriminantAnalysis(_Weighted):
    """``gaussjax.rda``. The default ``target`` suits even a column that each class fixes."""

    def __init__(
        self,
        *,
        pooling: float = 0.5,
        shrinkage: float = 0.1,
        target: str = "total",
        priors: Any = None,
    ) -> None:
        self.pooling, self.shrinkage, self.target, self.priors = pooling, shrinkage, target, priors

    def _solve(self, x: np.ndarray, labels: np.ndarray, **options: Any) -> Any:
        return gj.rda(
            x,
            labels,
            self.pooling,
            self.shrinkage,
            target=self.target,
            priors=self.priors,
            **options,
        )


class BayesianQDA(_Weighted):
    """``gaussjax.bayesian_qda``, with its default prior."""

    def __init__(self, *, priors: Any = None) -> None:
        self.priors = priors

    def _solve(self, x: np.ndarray, labels: np.ndarray, **options: Any) -> Any:
        return gj.bayesian_qda(x, labels, priors=self.priors, **options)


class GaussianNB(_Weighted):
    """``gaussjax.naive_bayes``. ``var_smoothing`` is a share of each column's own variance."""

    def __init__(self, *, priors: Any = None, var_smoothing: float = 1e-9) -> None:
        self.priors, self.var_smoothing = priors, var_smoothing

    def _solve(self, x: np.ndarray, labels: np.ndarray, **options: Any) -> Any:
        return gj.rda(
            x,
            labels,
            0.0,
            self.var_smoothing,
            target="total",
            structure="diagonal",
            priors=self.priors,
            **options,
        )

    def _attributes(self, model: Any) -> dict[str, Any]:
        return {
            "class_prior_": model.priors,
            "class_count_": model.counts,
            "theta_": model.means,
            "var_": model.variances,
        }


class NearestCentroid(_Classifier):
    """``gaussjax.shrunken_centroids``. A ``shrink_threshold`` of ``"cv"`` is chosen.

    Distances are in each column's deviations, where scikit-learn's ``predict`` has raw ones.
    """

    def __init__(
        self, *, shrink_threshold: float | str | None = None, priors: Any = "uniform"
    ) -> None:
        self.shrink_threshold, self.priors = shrink_threshold, priors

    def _solve(self, x: np.ndarray, labels: np.ndarray, **options: Any) -> Any:
        named = {"uniform": np.ones(len(self.classes_)), "empirical": None}
        priors = (
            named.get(self.priors, self.priors) if isinstance(self.priors, str) else self.priors
        )
        threshold = None if self.shrink_threshold == "cv" else self.shrink_threshold or 0.0
        return gj.shrunken_centroids(x, labels, threshold, priors=priors, **options)

    def _attributes(self, model: Any) -> dict[str, Any]:
        return {
            "centroids_": model.means,
            "class_prior_": model.priors,
            "selected_": model.selected,
        }


class LogisticRegression(_Weighted):
    """``gaussjax.logistic_regression``, with an L2 penalty of ``alpha``, or of ``1 / C``."""

    def __init__(
        self, *, alpha: float = 1.0, C: float | None = None, max_iter: int | None = None
    ) -> None:
        self.alpha, self.C, self.max_iter = alpha, C, max_iter

    def _solve(self, x: np.ndarray, labels: np.ndarray, **options: Any) -> Any:
        if self.C is not None and not (self.C > 0 and self.alpha == 1):
            raise ValueError("Set either `alpha`, or a positive `C`, which is 1 / alpha.")
        alpha = self.alpha if self.C is None else 1 / self.C
        penalty = (2 if len(self.classes_) == 2 else 1) * alpha
        return gj.logistic_regression(x, labels, penalty, max_steps=self.max_iter, **options)

    def _attributes(self, model: Any) -> dict[str, Any]:
        return _line(model)
