"""Fast, differentiable Gaussian models on JAX."""

from gaussjax import basis, kernels
from gaussjax.bias_variance import BiasVariance, bias_variance, exact_bias_variance
from gaussjax.core.checks.faults import ConvergenceError, Fault, FaultError, explain
from gaussjax.discriminant.centroids import ShrunkenCentroids, shrunken_centroids
from gaussjax.discriminant.classifier import Classifier, GenerativeClassifier
from gaussjax.discriminant.linear import LinearClassifier, diagonal_lda, lda
from gaussjax.discriminant.logistic import LogisticClassifier, logistic_regression
from gaussjax.discriminant.quadratic import QuadraticClassifier, bayesian_qda, naive_bayes, qda, rda
from gaussjax.discriminant.screening import d_prime, mutual_information, smooth_max
from gaussjax.distributions.covariance import Covariance
from gaussjax.distributions.divergences import kl_divergence, wasserstein_distance
from gaussjax.distributions.gaussian import Gaussian
from gaussjax.distributions.prediction import Prediction
from gaussjax.distributions.student_t import StudentT
from gaussjax.distributions.wishart import InverseWishart, Wishart
from gaussjax.estimation.conjugate import NormalInverseWishart, cov_posterior, mean_posterior
from gaussjax.estimation.fit import fit_gaussian
from gaussjax.estimation.missing import EMFit, fit_gaussian_em
from gaussjax.estimation.sensors import SensorFusion, fuse_sensors
from gaussjax.estimation.shrinkage import shrinkage_intensity
from gaussjax.folds import fold_weights
from gaussjax.gp.fitting.fit import GPFit, fit_gp
from gaussjax.gp.posterior import Posterior, SamplePath
from gaussjax.gp.process import GP, SparseGP
from gaussjax.gp.solvers.base import Solution, Solver, Training
from gaussjax.gp.trend import Trend
from gaussjax.optim.minimize import Minimum, minimize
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
from gaussjax.storage import load, save

__all__ = [
    "GP",
    "BayesianFit",
    "BiasVariance",
    "Classifier",
    "ConvergenceError",
    "Covariance",
    "EMFit",
    "Fault",
    "FaultError",
    "GPFit",
    "Gaussian",
    "GenerativeClassifier",
    "InverseWishart",
    "LassoCVFit",
    "LassoFit",
    "LassoPath",
    "LinearClassifier",
    "LogisticClassifier",
    "Minimum",
    "NormalInverseWishart",
    "OLSFit",
    "Posterior",
    "Prediction",
    "ProximalState",
    "QuadraticClassifier",
    "RidgeCVFit",
    "RidgeFit",
    "SamplePath",
    "SensorFusion",
    "ShrunkenCentroids",
    "Solution",
    "Solver",
    "SparseGP",
    "StudentT",
    "Training",
    "Trend",
    "Wishart",
    "basis",
    "bayesian_qda",
    "bayesian_regression",
    "bias_variance",
    "cov_posterior",
    "d_prime",
    "diagonal_lda",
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
    "lda",
    "load",
    "logistic_regression",
    "mean_posterior",
    "minimize",
    "mutual_information",
    "naive_bayes",
    "ols",
    "proximal_gradient",
    "qda",
    "rda",
    "ridge",
    "ridge_cv",
    "save",
    "shrinkage_intensity",
    "shrunken_centroids",
    "smooth_max",
    "soft_threshold",
    "unconstrain",
    "wasserstein_distance",
]
