"""The usual NumPy and SciPy code, as the peer of calls that no library offers."""

import numpy as np
from scipy import linalg, optimize


def _by_pattern(x):
    patterns, which = np.unique(np.isnan(x), axis=0, return_inverse=True)
    return [(gaps, np.flatnonzero(which == k)) for k, gaps in enumerate(patterns)]


def _filled(x, mean, cov, groups):
    """The rows with conditional means in their gaps, and the sum of the conditional covariances."""
    filled, doubt = x.copy(), np.zeros_like(cov)
    for gaps, rows in groups:
        cross, block = cov[np.ix_(~gaps, gaps)], np.ix_(gaps, gaps)
        gain = np.linalg.solve(cov[np.ix_(~gaps, ~gaps)], cross)
        filled[np.ix_(rows, gaps)] = mean[gaps] + (x[np.ix_(rows, ~gaps)] - mean[~gaps]) @ gain
        doubt[block] += len(rows) * (cov[block] - cross.T @ gain)
    return filled, doubt


def impute(x, mean, cov):
    return _filled(x, mean, cov, _by_pattern(x))[0]


def em(x):
    mean, cov, groups, move = np.nanmean(x, 0), np.diag(np.nanvar(x, 0)), _by_pattern(x), 1
    while move > 1e-10:
        filled, doubt = _filled(x, mean, cov, groups)
        mean, old, cov = filled.mean(0), cov, np.cov(filled.T, bias=True) + doubt / len(x)
        move = np.abs(cov - old).max()
    return cov


def conjugate_scale(x):
    """For a prior with mean 0, count 1 and the identity as its scale."""
    centred, n = x - (mean := x.mean(0)), len(x)
    return np.eye(len(mean)) + centred.T @ centred + n / (n + 1) * np.outer(mean, mean)


def posterior_mean(x, cov):
    """For a standard normal prior."""
    return np.linalg.solve(cov / len(x) + np.eye(len(cov)), x.mean(0))


def fused(readings, sensors):
    counts = np.bincount(sensors)
    means = np.bincount(sensors, readings) / counts
    variances = np.bincount(sensors, (readings - means[sensors]) ** 2) / counts

    def slope(at):
        return counts @ ((at - means) / (variances + (at - means) ** 2))

    return optimize.brentq(slope, means.min(), means.max())


def wasserstein(a, b):
    values, vectors = np.linalg.eigh(a)
    root = vectors * np.sqrt(values)
    return np.sqrt(np.trace(a + b) - 2 * np.sqrt(np.linalg.eigvalsh(root.T @ b @ root)).sum())


def gp_loo(factor, y, alpha):
    return y - alpha / np.diag(linalg.lapack.dpotri(factor, lower=True)[0])


def gp_add(factor, cross, variance, y):
    """The evidence after one more row, from the factor of those before it."""
    row = linalg.solve_triangular(factor, cross, lower=True, check_finite=False)
    factor = np.block([[factor, 0 * row[:, None]], [row, np.sqrt(variance - row @ row)]])
    alpha = linalg.cho_solve((factor, True), y, check_finite=False)
    return -(y @ alpha + len(y) * np.log(2 * np.pi)) / 2 - np.log(np.diag(factor)).sum()
