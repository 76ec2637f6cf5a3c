"""A value of each kind, and a question to ask it.

Run as a script, this writes the files that are missing: all of them for a new format, and else
those of new kinds, in `added`. The files of a released version never change.
"""

from pathlib import Path

import jax
import numpy as np
import pandas as pd

import gaussjax as gj
from gaussjax import basis, kernels, storage

FOLDER = Path(__file__).with_name("saved")
X = np.cos(np.arange(24.0).reshape(12, 2) ** 2)
Y = X @ [1, 2] + np.sin(np.arange(12)) / 3
LABELS = np.arange(12) % 2
WIDE = np.cos(X @ np.arange(600.0).reshape(2, -1))
COV = [[2, 1], [1, 3]]


def gp():
    stationary = (
        kernels.RBF() * kernels.Periodic() + kernels.Matern12().on(0) + kernels.RationalQuadratic()
    )
    return gj.GP(
        stationary + kernels.Matern32() * kernels.Linear() + kernels.Polynomial() + 1, 0.1, 1.0
    )


def sparse():
    return gj.SparseGP(kernels.RBF(), 0.1, X[:3]).condition(X, Y)


def trend_fit():
    gp = gj.GP(kernels.Spherical() + kernels.Cosine(), 0.1, gj.Trend([0]))
    return gj.fit_gp(X, Y, gp, num_inducing=6, starts=1, max_steps=3)


def density(value):
    return value.log_prob(X)


def predict(value):
    return jax.tree.leaves(value.predict(X))


def proba(value):
    return value.predict_proba(X)


def call(value):
    return value(X)


KINDS = {
    "gaussians": (lambda: jax.vmap(gj.Gaussian, (0, None))(X, COV), lambda batch: batch.entropy()),
    "student_t": (lambda: gj.StudentT(3, [0, 1], COV), density),
    "wishart": (lambda: gj.Wishart(3, COV), lambda value: value.mean),
    "inverse_wishart": (lambda: gj.InverseWishart(5, COV), lambda value: value.mean),
    "normal_inverse_wishart": (
        lambda: gj.NormalInverseWishart([0, 1], 1, 4, COV),
        lambda value: value.mode().cov,
    ),
    "em": (lambda: gj.fit_gaussian_em(X), lambda fit: density(fit.gaussian)),
    "sensors": (lambda: gj.fuse_sensors(Y, LABELS), lambda fusion: fusion.log_prob(Y)),
    "gp": (gp, lambda gp: gp.kernel(X[:2])),
    "gp_fit": (lambda: gj.fit_gp(X, Y), predict),
    "trend_fit": (trend_fit, lambda fit: [*predict(fit), fit.posterior.trend.cov]),
    "minimum": (
        lambda: gj.minimize(lambda p: p["a"] ** 4 - p["a"], {"a": 1.0}),
        lambda m: m.params,
    ),
    "sparse_posterior": (sparse, predict),
    "sample_path": (lambda: sparse().sample_path(jax.random.key(0), 8), call),
    "prediction": (lambda: gj.ols(X, Y).predictive(X), lambda prediction: prediction.log_prob(Y)),
    "ols": (
        lambda: gj.ols(pd.DataFrame(X, columns=["a", "b"]), Y, robust="HC1"),
        lambda fit: fit.std_errors,
    ),
    "ridge": (lambda: gj.ridge(X, Y, 1), predict),
    "ridge_cv": (lambda: gj.ridge_cv(X, Y), predict),
    "lasso": (lambda: gj.lasso(X, Y, 1), predict),
    "lasso_cv": (lambda: gj.lasso_cv(X, Y, [1, 2]), lambda fit: predict(fit.path)),
    "bayesian": (lambda: gj.bayesian_regression(X, Y), lambda fit: fit.predictive(X).latent_var),
    "bias_variance": (
        lambda: gj.exact_bias_variance(gj.ols, Y, Y, np.sin, noise=1),
        lambda parts: parts.error,
    ),
    "wide_lda": (
        lambda: gj.lda(WIDE[:, :70], LABELS, shrinkage=0.9),
        lambda fit: fit.log_density(WIDE[:, :70]),
    ),
    "bayesian_qda": (lambda: gj.bayesian_qda(X, LABELS), proba),
    "shrunken_centroids": (lambda: gj.shrunken_centroids(X, LABELS), proba),
    "logistic": (lambda: gj.logistic_regression(X, LABELS, 1), proba),
    **{
        f"basis_{name.lower()}": (lambda name=name: getattr(basis, name).from_data(X, 3), call)
        for name in ("Polynomial", "CubicSpline", "NaturalSpline", "Radial", "Fourier", "Wavelet")
    },
}

if __name__ == "__main__":
    jax.config.update("jax_enable_x64", True)
    current = FOLDER / f"v{storage.FORMAT}"
    (folder := FOLDER / "added" if current.exists() else current).mkdir(exist_ok=True)
    for name, (build, ask) in KINDS.items():
        if not any((place / f"{name}.npz").exists() for place in (current, folder)):
            gj.save(folder / f"{name}.npz", {"value": (value := build()), "answer": ask(value)})
