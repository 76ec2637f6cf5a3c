"""The Gaussian process regressor."""

from typing import Any, Self

import jax
import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import validate_data

import gaussjax as gj
from gaussjax.core.checks.arrays import ArrayLike
from gaussjax.sklearn.base import AS_FLOATS, Estimator, in_float64


def _mean_and_var(fit: gj.GPFit, x: np.ndarray) -> tuple[Any, Any]:
    prediction = fit.predict(x)
    return prediction.mean, prediction.latent_var


def _mean_and_cov(fit: gj.GPFit, x: np.ndarray) -> tuple[Any, Any]:
    joint = fit.posterior.joint(x)
    return joint.mean, joint.cov


class GaussianProcessRegressor(RegressorMixin, Estimator):
    """``gaussjax.fit_gp``. The fitted values are ``kernel_`` and ``noise_``.

    Args:
        kernel: One from ``gaussjax.kernels``. By default Matérn-5/2 with a lengthscale per column.
        alpha: A fixed noise variance, in the units of ``y``. By default the noise is fitted.
        optimizer: ``None`` keeps the kernel as it is, and anything else fits it by L-BFGS.
        n_restarts_optimizer: How many starts, scaled to the data, follow the given one.
        normalize_y: Whether to fit a constant mean. Nothing needs rescaling.
        num_inducing: If given, fit a sparse GP with this many inducing points.

    Examples:
        >>> from gaussjax.sklearn import GaussianProcessRegressor
        >>> model = GaussianProcessRegressor(alpha=1.0, optimizer=None, normalize_y=False)
        >>> print(model.fit([[0.0]], [4.0]).predict([[0.0]]).round(2))  # 4 * 1 / (1 + 1)
        [2.]
    """

    def __init__(
        self,
        kernel: gj.kernels.Kernel | None = None,
        *,
        alpha: float | None = None,
        optimizer: str | None = "fmin_l_bfgs_b",
        n_restarts_optimizer: int = 3,
        normalize_y: bool = True,
        num_inducing: int | None = None,
    ) -> None:
        self.kernel, self.alpha, self.optimizer = kernel, alpha, optimizer
        self.n_restarts_optimizer, self.normalize_y = n_restarts_optimizer, normalize_y
        self.num_inducing = num_inducing

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit to the rows ``X`` and the targets ``y``."""
        x, targets = validate_data(self, X, y, **AS_FLOATS, y_numeric=True)
        self._train(x, targets.astype(float))
        self.kernel_ = self.model_.gp.kernel
        return self

    def predict(
        self, X: ArrayLike, return_std: bool = False, return_cov: bool = False
    ) -> np.ndarray | tuple[np.ndarray, np.ndarray]:
        """The mean, and if asked the function's standard deviation or covariance, without noise."""
        if return_std and return_cov:
            raise ValueError("Ask for at most one of `return_std` and `return_cov`.")
        if return_cov:
            x = self._rows(X)
            return in_float64(_mean_and_cov, self.model_, x)
        mean, var = self._ask(_mean_and_var, X)
        return (mean, np.sqrt(var)) if return_std else mean

    def sample_y(
        self, X: ArrayLike, n_samples: int = 1, random_state: int | np.random.RandomState | None = 0
    ) -> np.ndarray:
        """Draws of the function at the rows ``X``, one in each of ``n_samples`` columns."""
        x, key = self._rows(X), jax.random.key(check_random_state(random_state).randint(2**31 - 1))
        return in_float64(lambda: self.model_.posterior.joint(x).sample(key, n_samples)).T

    def _fit(self, x: np.ndarray, y: np.ndarray, weights: np.ndarray) -> gj.GPFit:
        kernel = gj.kernels.Matern52(np.ones(x.shape[1])) if self.kernel is None else self.kernel
        if not isinstance(kernel, gj.kernels.Kernel):
            raise ValueError(f"`kernel` must come from gaussjax.kernels, but is {kernel!r}.")
        noise = (y.var() or 1) / 10 if self.alpha is None else self.alpha
        gp = gj.GP(kernel, noise, np.average(y, weights=weights) if self.normalize_y else None)
        fixed = ["noise"] * (self.alpha is not None) + ["kernel"] * (self.optimizer is None)
        options = {"starts": 1 + self.n_restarts_optimizer, "num_inducing": self.num_inducing}
        return gj.fit_gp(x, y, gp, weights=weights, fixed=fixed, **options)  # type: ignore[arg-type]

    def _attributes(self, model: gj.GPFit) -> dict[str, Any]:
        return {"noise_": model.gp.noise, "log_marginal_likelihood_value_": model.log_evidence}
