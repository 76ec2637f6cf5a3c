"""What every estimator does on the way into the core and out of it."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Self

import jax
import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

import gaussjax as gj
from gaussjax.core.calls.padding import resized
from gaussjax.core.checks.arrays import ArrayLike
from gaussjax.core.transforms import tuning
from gaussjax.core.transforms.float64 import on_host

# The core refuses NaN itself, in a pass that it makes anyway.
AS_FLOATS: dict[str, Any] = {"dtype": np.float64, "ensure_all_finite": False}


def padded(rows: np.ndarray, columns: int, zeros: bool = False) -> np.ndarray:
    """For a call under ``vmap`` or ``jit``, which the core does not pad. Weights get ``zeros``."""
    return on_host(resized(rows, tuning.padded_length(len(rows), columns), zeros))


def in_float64[Answer](function: Callable[..., Answer], *args: object) -> Answer:
    """Call with x64 on. The result has NumPy arrays, which JAX's settings cannot narrow later."""
    with jax.enable_x64(True):
        return jax.tree.map(np.array, jax.block_until_ready(function(*args)))


class Estimator(BaseEstimator, ABC):
    """Fits a gaussjax model, and keeps it as ``model_``."""

    model_: Any

    @abstractmethod
    def _fit(self, x: np.ndarray, y: Any, weights: np.ndarray) -> Any:
        """The model for these rows."""

    @abstractmethod
    def _attributes(self, model: Any) -> dict[str, Any]:
        """The fitted attributes, such as ``coef_``, under scikit-learn's names."""

    def _train(
        self, x: np.ndarray, y: np.ndarray | None, sample_weight: ArrayLike | None = None
    ) -> Self:
        weights = _weights(sample_weight, len(x))
        with jax.enable_x64(True):
            self.model_ = model = self._fit(x, y, weights)
        # Several targets are a batch, which cannot raise by itself.
        statuses = on_host(model._status)
        if statuses.any():
            raise gj.FaultError(int(statuses.max()), gj.explain(statuses))
        if hasattr(model, "steps"):
            self.n_iter_ = max(int(np.max(model.steps)), 1)
            if not np.all(model.converged):
                warnings.warn("The fit did not converge. Increase max_iter.", ConvergenceWarning, 2)
        for name, value in in_float64(self._attributes, model).items():
            setattr(self, name, value[()])
        return self

    def _rows(self, x: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        return validate_data(self, x, reset=False, **AS_FLOATS)

    def _ask(self, question: Callable[[Any, np.ndarray], Any], x: ArrayLike) -> Any:
        """``question(model, x)``, whose answers have one entry for each row."""
        rows = self._rows(x)  # first, as it checks that there is a model
        return in_float64(question, self.model_, rows)


def _weights(sample_weight: ArrayLike | None, n: int) -> np.ndarray:
    if sample_weight is None or np.isscalar(sample_weight):
        return np.full(n, 1 if sample_weight is None else sample_weight, float)
    weights = check_array(
        sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight"
    )
    if weights.shape != (n,):
        raise ValueError(f"`sample_weight` has shape {weights.shape}, but should be ({n},).")
    if not weights.any():
        raise ValueError("Every sample weight is zero.")
    return weights
