"""Fast, differentiable Gaussian models on JAX."""

from gaussjax import basis, kernels
from gaussjax.bias_variance import BiasVariance, bias_variance, exact_bias_variance
from gaussjax.core.faults import ConvergenceError, explain
from gaussjax.core.folds import fold_weights
from gaussjax.distributions.divergences import kl_divergence, wasserstein_distance
from gaussjax.distributions.gaussian import Gaussian
from gaussjax.distributions.prediction import Prediction
from gaussjax.distributions.student_t import StudentT
from gaussjax.distributions.wishart import InverseWishart, Wishart
from gaussjax.estimation.conjugate import NormalInverseWishart, cov_posterior, mean_posterior
from gaussjax.estimation.fit import fit_gaussian
from gaussjax.estimation.missing import EMFit, fit_gaussian_em
from gaussjax.estimation.sensors import SensorFusion, fuse_sensors
from gaussjax.gp.exact import GP, Posterior
from gaussjax.gp.fit import GPFit, fit_gp
from gaussjax.optim.proximal import ProximalState, proximal_gradient, soft_threshold
from gaussjax.optim.unconstrained import unconstrain
from gaussjax.regression.bayesian import BayesianFit, bayesian_regression
from gaussjax.regression.lasso.fits import (
    LassoCVFit,
    LassoFit,
    LassoPath,
    lasso,
    lasso_cv,
    lasso_path,
)
from gaussjax.regression.ols import OLSFit, ols
from gaussjax.regression.ridge import RidgeCVFit, RidgeFit, ridge, ridge_cv

__all__ = [
    "GP",
    "BayesianFit",
    "BiasVariance",
    "ConvergenceError",
    "EMFit",
    "GPFit",
    "Gaussian",
    "InverseWishart",
    "LassoCVFit",
    "LassoFit",
    "LassoPath",
    "NormalInverseWishart",
    "OLSFit",
    "Posterior",
    "Prediction",
    "ProximalState",
    "RidgeCVFit",
    "RidgeFit",
    "SensorFusion",
    "StudentT",
    "Wishart",
    "basis",
    "bayesian_regression",
    "bias_variance",
    "cov_posterior",
    "exact_bias_variance",
    "explain",
    "fit_gaussian",
    "fit_gaussian_em",
    "fit_gp",
    "fold_weights",
    "fuse_sensors",
    "kernels",
    "kl_divergence",
    "lasso",
    "lasso_cv",
    "lasso_path",
    "mean_posterior",
    "ols",
    "proximal_gradient",
    "ridge",
    "ridge_cv",
    "soft_threshold",
    "unconstrain",
    "wasserstein_distance",
]
