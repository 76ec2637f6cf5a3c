"""Textbook formulas, written without gaussjax, for tests to compare against."""

import jax
import numpy as np
from scipy import stats
from scipy.spatial.distance import cdist
from sklearn.gaussian_process import kernels

ORDERS = {"RBF": np.inf, "Matern12": 0.5, "Matern32": 1.5, "Matern52": 2.5}


def gram(kernel, a, b):
    """The matrix of a built-in stationary kernel, in float64."""
    a, b = (np.asarray(points, float).reshape(len(points), -1) for points in (a, b))
    name = type(kernel).__name__
    if name == "Periodic":
        sines = np.sin(np.pi * (a[:, None] - b) / kernel.period) / kernel.lengthscale
        return kernel.variance * np.exp(-2 * (sines**2).sum(-1))
    a, b = (a - a[0]) / kernel.lengthscale, (b - a[0]) / kernel.lengthscale
    if name == "RationalQuadratic":
        squared = cdist(a, b, "sqeuclidean")
        return kernel.variance * (1 + squared / (2 * kernel.alpha)) ** -kernel.alpha
    return kernel.variance * kernels.Matern(nu=ORDERS[name])(a, b)


def gp_evidence(gp, x, y, weights=1.0):
    cov = gram(gp.kernel, x, x) + np.eye(len(x)) * gp.noise / weights
    return stats.multivariate_normal(
        cov=stats.Covariance.from_cholesky(np.linalg.cholesky(cov))
    ).logpdf(np.asarray(y, float))


def gp_posterior(gp, x, y, x_new):
    """The mean and the latent variance."""
    cross = gram(gp.kernel, x, x_new)
    solved = np.linalg.solve(gram(gp.kernel, x, x) + gp.noise * np.eye(len(x)), cross)
    return np.asarray(y, float) @ solved, gp.kernel.variance - (cross * solved).sum(0)


def random_cov(rng, d):
    root = rng.normal(size=(d, 2 * d))
    return root @ root.T / d


def assert_close(actual, expected, rtol=1e-9, atol=0.0):
    """Compare pytrees, each entry with a tolerance relative to its own size.

    An entry that cancels to nearly 0 may also miss by a few roundings of the largest in its leaf.
    """
    for got, want in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        assert np.shape(got) == np.shape(want)
        got, want = np.asarray(got), np.asarray(want)
        eps = np.finfo(np.float32 if got.dtype == np.float32 else float).eps
        rounding = min(rtol, 16 * eps) * np.abs(want[np.isfinite(want)]).max(initial=0)
        np.testing.assert_allclose(got, want, rtol=rtol, atol=atol + rounding, equal_nan=False)


def peak_bytes(function, *shapes):
    """The memory that XLA plans for a call on float64 arrays of these shapes, those included."""
    arrays = [jax.ShapeDtypeStruct(shape, float) for shape in shapes]
    plan = jax.jit(function).lower(*arrays).compile().memory_analysis()
    return plan.argument_size_in_bytes + plan.temp_size_in_bytes + plan.output_size_in_bytes
