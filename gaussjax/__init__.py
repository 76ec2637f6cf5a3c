"""Fast, differentiable Gaussian models on JAX."""

from gaussjax import kernels
from gaussjax.core.faults import ConvergenceError, explain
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
from gaussjax.optim.unconstrained import unconstrain

__all__ = [
    "GP",
    "ConvergenceError",
    "EMFit",
    "GPFit",
    "Gaussian",
    "InverseWishart",
    "NormalInverseWishart",
    "Posterior",
    "Prediction",
    "SensorFusion",
    "StudentT",
    "Wishart",
    "cov_posterior",
    "explain",
    "fit_gaussian",
    "fit_gaussian_em",
    "fit_gp",
    "fuse_sensors",
    "kernels",
    "kl_divergence",
    "mean_posterior",
    "unconstrain",
    "wasserstein_distance",
]
