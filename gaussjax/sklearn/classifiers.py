"""Classifiers."""

from abc import abstractmethod
from typing import Any, Self

import jax
import numpy as np
from sklearn.base import ClassifierMixin, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

import gaussjax as gj
from gaussjax.core.checks.arrays import ArrayLike
from gaussjax.sklearn.base import AS_FLOATS, Estimator


class _Classifier(ClassifierMixin, Estimator):
    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit to the rows ``X`` and the labels ``y``, which may be of any type."""
        return self._train_on_labels(X, y, None)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The most probable label of each row."""
        positions = self._ask(gj.Classifier.predict, X)
        return self.classes_[positions]

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """The probability of each of ``classes_``."""
        return self._ask(gj.Classifier.predict_proba, X)

    def predict_log_proba(self, X: ArrayLike) -> np.ndarray:
        """The log probability of each of ``classes_``."""
        return self._ask(gj.Classifier.predict_log_proba, X)

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """The log probabilities, or for two classes the log odds of the second."""
        scores = self.predict_log_proba(X)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def _train_on_labels(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None) -> Self:
        x, y = validate_data(self, X, y, **AS_FLOATS, ensure_min_samples=2)
        check_classification_targets(y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        return self._train(x, labels, sample_weight)

    def _fit(self, x: np.ndarray, y: np.ndarray, weights: np.ndarray) -> Any:
        return self._solve(x, y, weights=weights, num_classes=len(self.classes_))

    @abstractmethod
    def _solve(self, x: np.ndarray, labels: np.ndarray, **options: Any) -> gj.Classifier:
        """The classifier. ``options`` has the ``weights`` and ``num_classes``."""

    def _attributes(self, model: Any) -> dict[str, Any]:
        return {"priors_": model.priors, "means_": model.means}


class _Weighted(_Classifier):
    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to the rows ``X`` and the labels ``y``. A row of weight w counts w times."""
        return self._train_on_labels(X, y, sample_weight)


def _coefficients(model: gj.LinearClassifier | gj.LogisticClassifier) -> dict[str, jax.Array]:
    """``coef_`` and ``intercept_``. For two classes, scikit-learn keeps only their difference."""
    parts = {"coef_": model.coef, "intercept_": model.intercept}
    return {name: part[1:] - part[:1] if len(part) == 2 else part for name, part in parts.items()}


@jax.jit
def _directions(model: gj.LinearClassifier) -> dict[str, jax.Array]:
    return _coefficients(model) | {
        "scalings_": model.scalings,
        "explained_variance_ratio_": model.explained_ratio,
    }


def _shrinking(shrinkage: float | str | None) -> dict[str, Any]:
    if shrinkage == "auto":
        return {"shrinkage": "ledoit-wolf", "target": "diagonal"}
    return {"shrinkage": shrinkage or 0.0, "target": "identity"}


class LinearDiscriminantAnalysis(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _Classifier):
    """A Gaussian for each class, all with one covariance: ``gaussjax.lda``.

    Args:
        shrinkage: The share of the way to move the covariance to a scaled identity. ``"auto"``
            moves it towards its diagonal, by the share of Ledoit and Wolf.
        priors: The probability of each class, by default its frequency.
        n_components: How many directions ``transform`` keeps, by default all.

    Examples:
        >>> from gaussjax.sklearn import LinearDiscriminantAnalysis
        >>> x, y = [[0.0], [1.0], [4.0], [5.0]], ["low", "low", "high", "high"]
        >>> LinearDiscriminantAnalysis().fit(x, y).predict([[2.0], [3.0]]).tolist()
        ['low', 'high']
    """

    def __init__(
        self,
        *,
        shrinkage: float | str | None = None,
        priors: ArrayLike | None = None,
        n_components: int | None = None,
    ) -> None:
        self.shrinkage, self.priors, self.n_components = shrinkage, priors, n_components

    def transform(self, X: ArrayLike) -> np.ndarray:
        """The coordinates along the leading discriminant directions."""
        return self._ask(gj.LinearClassifier.transform, X)[:, : self.n_components]

    def _solve(self, x: np.ndarray, labels: np.ndarray, **options: Any) -> gj.Classifier:
        return gj.lda(x, labels, priors=self.priors, **_shrinking(self.shrinkage), **options)

    def _attributes(self, model: Any) -> dict[str, Any]:
        count = self.n_components or model.rank
        if not 0 <= count <= model.rank:
            raise ValueError(f"`n_components` is {count}, but there are {model.rank} directions.")
        found = jax.device_get(_directions(model)) | {"_n_features_out": count}
        found["explained_variance_ratio_"] = found["explained_variance_ratio_"][:count]
        return super()._attributes(model) | found


class QuadraticDiscriminantAnalysis(_Classifier):
    """A Gaussian for each class, with its own covariance: ``gaussjax.qda``.

    Args:
        priors: The probability of each class, by default its frequency.
        reg_param: The share of the identity in each covariance.

    Examples:
        >>> from gaussjax.sklearn import QuadraticDiscriminantAnalysis
        >>> x, y = [[0.0], [1.0], [4.0], [5.0]], ["low", "low", "high", "high"]
        >>> QuadraticDiscriminantAnalysis().fit(x, y).predict([[2.0], [3.0]]).tolist()
        ['low', 'high']
    """

    def __init__(self, *, priors: ArrayLike | None = None, reg_param: float = 0.0) -> None:
        self.priors, self.reg_param = priors, reg_param

    def _solve(self, x: np.ndarray, labels: np.ndarray, **options: Any) -> gj.Classifier:
        return gj.rda(x, labels, 0.0, self.reg_param, target="unit", priors=self.priors, **options)


class RegularizedDiscriminantAnalysis(_Weighted):
    """A blend of quadratic and linear discriminant analysis: ``gaussjax.rda``.

    Args:
        pooling: The share of the way to move each class's covariance to the pooled one.
        shrinkage: The share of the way to move it on to ``target``.
        target: As in ``rda``. The default, each column's variance over all the rows, suits even a
            column that is constant within each class.
        priors: The probability of each class, by default its frequency.

    Examples:
        >>> from gaussjax.sklearn import RegularizedDiscriminantAnalysis
        >>> x, y = [[0.0], [1.0], [4.0], [5.0]], ["low", "low", "high", "high"]
        >>> RegularizedDiscriminantAnalysis().fit(x, y).predict([[2.0], [3.0]]).tolist()
        ['low', 'high']
    """

    def __init__(
        self,
        *,
        pooling: float = 0.5,
        shrinkage: float = 0.1,
        target: str = "total",
        priors: ArrayLike | None = None,
    ) -> None:
        self.pooling, self.shrinkage, self.target, self.priors = pooling, shrinkage, target, priors

    def _solve(self, x: np.ndarray, labels: np.ndarray, **options: Any) -> gj.Classifier:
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
    """QDA with its parameters integrated out: ``gaussjax.bayesian_qda`` with its default prior.

    Args:
        priors: The probability of each class, by default its frequency.

    Examples:
        >>> from gaussjax.sklearn import BayesianQDA
        >>> x, y = [[0.0], [1.0], [4.0], [5.0]], ["low", "low", "high", "high"]
        >>> BayesianQDA().fit(x, y).predict([[2.0], [3.0]]).tolist()
        ['low', 'high']
    """

    def __init__(self, *, priors: ArrayLike | None = None) -> None:
        self.priors = priors

    def _solve(self, x: np.ndarray, labels: np.ndarray, **options: Any) -> gj.Classifier:
        return gj.bayesian_qda(x, labels, priors=self.priors, **options)


class GaussianNB(_Weighted):
    """A Gaussian for each class, with independent columns: ``gaussjax.naive_bayes``.

    Args:
        priors: The probability of each class, by default its frequency.
        var_smoothing: The share of a column's variance over all the rows in each class's variance.

    Examples:
        >>> from gaussjax.sklearn import GaussianNB
        >>> x, y = [[0.0], [1.0], [4.0], [5.0]], ["low", "low", "high", "high"]
        >>> GaussianNB().fit(x, y).predict([[2.0], [3.0]]).tolist()
        ['low', 'high']
    """

    def __init__(self, *, priors: ArrayLike | None = None, var_smoothing: float = 1e-9) -> None:
        self.priors, self.var_smoothing = priors, var_smoothing

    def _solve(self, x: np.ndarray, labels: np.ndarray, **options: Any) -> gj.Classifier:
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
    """The class with the nearest mean: ``gaussjax.shrunken_centroids``.

    Distances are in each column's standard deviations. scikit-learn's ``predict`` has raw ones.

    Args:
        shrink_threshold: How far to move each class's mean towards the overall one, in standard
            errors. ``"cv"`` chooses it by cross-validation.
        priors: The probability of each class, ``"uniform"``, or ``"empirical"`` for its frequency.

    Examples:
        >>> from gaussjax.sklearn import NearestCentroid
        >>> x, y = [[0.0], [1.0], [4.0], [5.0]], ["low", "low", "high", "high"]
        >>> NearestCentroid().fit(x, y).predict([[2.0], [3.0]]).tolist()
        ['low', 'high']
    """

    def __init__(
        self, *, shrink_threshold: float | str | None = None, priors: ArrayLike | str = "uniform"
    ) -> None:
        self.shrink_threshold, self.priors = shrink_threshold, priors

    def _solve(self, x: np.ndarray, labels: np.ndarray, **options: Any) -> gj.Classifier:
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
    """``gaussjax.logistic_regression``, which minimises ``-log likelihood + alpha ‖coef_‖² / 2``.

    Args:
        alpha: The penalty.
        C: Its inverse, to give in place of ``alpha``.
        max_iter: The most steps. If they run out, the fit warns and keeps its best iterate.

    Examples:
        >>> from gaussjax.sklearn import LogisticRegression
        >>> x, y = [[0.0], [1.0], [4.0], [5.0]], ["low", "low", "high", "high"]
        >>> LogisticRegression().fit(x, y).predict([[2.0], [3.0]]).tolist()
        ['low', 'high']
    """

    def __init__(
        self, *, alpha: float = 1.0, C: float | None = None, max_iter: int | None = None
    ) -> None:
        self.alpha, self.C, self.max_iter = alpha, C, max_iter

    def _solve(self, x: np.ndarray, labels: np.ndarray, **options: Any) -> gj.Classifier:
        if self.C is not None and not (self.C > 0 and self.alpha == 1):
            raise ValueError("Set either `alpha`, or a positive `C`, which is 1 / alpha.")
        alpha = self.alpha if self.C is None else 1 / self.C
        # For two classes, the rows of `coef` are ±w/2, whose squares add up to half of ‖w‖².
        penalty = (2 if len(self.classes_) == 2 else 1) * alpha
        return gj.logistic_regression(x, labels, penalty, max_steps=self.max_iter, **options)

    def _attributes(self, model: Any) -> dict[str, Any]:
        return _coefficients(model)
