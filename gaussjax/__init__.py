"""Fast, differentiable Gaussian models on JAX."""

from gaussjax import kernels
from gaussjax.core.faults import ConvergenceError, explain
from gaussjax.distributions.gaussian import Gaussian
from gaussjax.distributions.prediction import Prediction
from gaussjax.gp.exact import GP, Posterior
from gaussjax.gp.fit import GPFit, fit_gp
from gaussjax.optim.unconstrained import unconstrain

__all__ = [
    "GP",
    "ConvergenceError",
    "GPFit",
    "Gaussian",
    "Posterior",
    "Prediction",
    "explain",
    "fit_gp",
    "kernels",
    "unconstrain",
]
