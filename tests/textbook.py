"""Every fit as a textbook has it, in NumPy and SciPy. Each answers at its own training rows."""

import itertools

import numpy as np
from scipy import linalg, optimize, special
from scipy.spatial.distance import cdist


def standardised(x):
    return (x - x.mean(0)) / x.std(0)


def orthonormal(x):
    """A constant, and then columns that span the rest of what a line in ``x`` can be."""
    return np.linalg.qr(np.column_stack([np.ones(len(x)), standardised(x)]))[0]


def least_squares(x, y):
    basis = orthonormal(x)
    return y.mean() + basis @ (basis.T @ (y - y.mean()))


def slopes(x, y):
    return np.linalg.lstsq(standardised(x), y - y.mean())[0] / x.std(0)


def jackknife_errors(x, y):
    """HC3's errors are those of the slopes when each row is left out in turn."""
    moves = [slopes(np.delete(x, i, 0), np.delete(y, i)) - slopes(x, y) for i in range(len(x))]
    return np.linalg.norm(moves, axis=0)


def ridge(x, y, penalty, at=None):
    centre, scale = x.mean(0), np.where(x.std(0) > 0, x.std(0), 1)
    stacked = np.vstack([(x - centre) / scale, np.diag(penalty**0.5 / scale)])
    q, r = np.linalg.qr(stacked)
    coef = linalg.solve_triangular(r, q[: len(x)].T @ (y - y.mean()))
    return y.mean() + ((x if at is None else at) - centre) / scale @ coef


def ridge_loo_error(x, y, penalty):
    others = ((np.delete(x, i, 0), np.delete(y, i), penalty, x[i]) for i in range(len(x)))
    return np.mean((y - [ridge(*each) for each in others]) ** 2)


def lasso(x, y, penalty, at=None):
    """The best of the solutions for every pattern of signs."""
    z, scale, best = standardised(x), x.std(0), (np.inf, None)
    for signs in map(np.array, itertools.product([0, 1, -1], repeat=x.shape[1])):
        coef, used = np.zeros(len(signs)), signs != 0
        inverse = np.linalg.pinv(z[:, used], 1e-12)
        slopes = penalty * (signs / scale)[used] / 2
        coef[used] = inverse @ (y - y.mean() - inverse.T @ slopes)
        if (np.sign(coef) != signs).any():  # Under a small penalty, its value may still tie.
            continue
        value = ((y - y.mean() - z @ coef) ** 2).sum() + penalty * np.abs(coef / scale).sum()
        best = min(best, (value, coef), key=lambda pair: pair[0])
    return y.mean() + ((x if at is None else at) - x.mean(0)) / scale @ best[1]


def linear_evidence(x, y, variance, noise):
    """With a flat prior on the intercept."""
    n, scale = len(x), x.std(0)
    rows = np.column_stack([standardised(x), y - y.mean()]) / noise**0.5
    prior = np.column_stack([np.diag(variance**-0.5 / scale), 0 * scale])
    pivots = np.abs(np.diag(np.linalg.qr(np.vstack([rows, prior]), mode="r")))
    volume = (n - 1) * np.log(2 * np.pi * noise) + np.log(n)
    return -(pivots[-1] ** 2 + volume) / 2 - np.log(pivots[:-1] * scale * variance**0.5).sum()


def log_density(gaps, root, df=None):
    """Of a normal or a Student-t whose scale matrix is ``root.T @ root``."""
    upper, d = np.linalg.qr(root, mode="r"), gaps.shape[1]
    squared = (linalg.solve_triangular(upper, gaps.T, trans=1) ** 2).sum(0)
    log_scale = np.log(np.abs(np.diag(upper))).sum()
    if df is None:
        return -(squared + d * np.log(2 * np.pi)) / 2 - log_scale
    gammas = special.gammaln((df + d) / 2) - special.gammaln(df / 2) - d / 2 * np.log(df * np.pi)
    return gammas - (df + d) / 2 * np.log1p(squared / df) - log_scale


def gaussian(x):
    return log_density(x - x.mean(0), (x - x.mean(0)) / len(x) ** 0.5)


def monotone_em(x, seen):
    """The mean of the last column, which only the first ``seen`` rows have."""
    rest, last = x[:, :-1], x[:seen, -1]
    return last.mean() + (rest.mean(0) - rest[:seen].mean(0)) @ slopes(rest[:seen], last)


def conjugate_predictive(x, rows, variances):
    """At ``x`` after ``rows``, from the weakly informative prior about the mean of ``x``."""
    n, gap = len(rows), rows.mean(0) - x.mean(0)
    count, df = n + 0.01, n + 3
    root = np.vstack(
        [np.diag(variances**0.5), rows - rows.mean(0), (0.01 * n / count) ** 0.5 * gap]
    )
    return log_density(x - x.mean(0) - n / count * gap, root * ((1 + 1 / count) / df) ** 0.5, df)


def class_means(x, labels):
    return np.array([x[labels == k].mean(0) for k in range(labels.max() + 1)])


def bayes_rule(log_densities, labels):
    return special.softmax(np.transpose(log_densities) + np.log(np.bincount(labels)), axis=1)


def discriminant(x, labels, pooling, shrinkage):
    means = class_means(x, labels)
    residuals, densities = x - means[labels], []
    for k, mean in enumerate(means):
        shares = pooling / len(x) + (1 - pooling) * (labels == k) / (labels == k).sum()
        root = shares[:, None] ** 0.5 * residuals
        target = np.diag(np.linalg.norm(root, axis=0))
        root = np.vstack([(1 - shrinkage) ** 0.5 * root, shrinkage**0.5 * target])
        densities.append(log_density(x - mean, root))
    return bayes_rule(densities, labels)


def bayesian_qda(x, labels):
    variances = ((x - class_means(x, labels)[labels]) ** 2).mean(0)
    each = [conjugate_predictive(x, x[labels == k], variances) for k in range(labels.max() + 1)]
    return bayes_rule(each, labels)


def shrunken_centroids(x, labels, threshold):
    means, counts = class_means(x, labels), np.bincount(labels)
    std = np.sqrt(((x - means[labels]) ** 2).sum(0) / (len(x) - len(counts)))
    std, errors = std + np.median(std), np.sqrt(1 / counts - 1 / len(x))[:, None]
    scores = (means - x.mean(0)) / std / errors
    shrunk = errors * np.sign(scores) * np.maximum(np.abs(scores) - threshold, 0)
    return bayes_rule(-cdist(shrunk, (x - x.mean(0)) / std, "sqeuclidean") / 2, labels)


def logistic(x, labels, penalty):
    """With the penalty on standardised columns, by Newton's method."""
    design, own = np.column_stack([np.ones(len(x)), standardised(x)]), np.eye(3)[labels]
    stiffness = np.tile(penalty * (np.arange(design.shape[1]) > 0), 3)
    table = np.zeros(len(stiffness))
    for _ in range(60):
        proba = special.softmax(design @ table.reshape(3, -1).T, axis=1)
        slope = ((proba - own).T @ design).ravel() + stiffness * table
        spread = proba[:, :, None] * (np.eye(3) - proba[:, None])
        hessian = np.einsum("nab,ni,nj->aibj", spread, design, design).reshape(len(table), -1)
        table -= np.linalg.lstsq(hessian + np.diag(stiffness), slope, 1e-13)[0]
    return proba


def fused(readings, sensors):
    def loss(at):
        squares = [((readings[sensors == k] - at) ** 2).sum() for k in range(sensors.max() + 1)]
        return np.bincount(sensors) @ np.log(squares)

    def slope(at):
        parts = (readings[sensors == k] - at for k in range(sensors.max() + 1))
        return sum(len(gaps) * gaps.sum() / (gaps @ gaps) for gaps in parts)

    grid = np.linspace(readings.min(), readings.max(), 500)
    best = np.argmin([loss(at) for at in grid])
    return optimize.brentq(slope, grid[best - 1], grid[best + 1], rtol=1e-15, xtol=1e-300)


def matern(a, b, lengthscale, variance):
    s = 5**0.5 * cdist((a - b[0]) / lengthscale, (b - b[0]) / lengthscale)
    return variance * (1 + s + s * s / 3) * np.exp(-s)


def gp(x, y, lengthscale, variance, noise, mean, inducing=None):
    """The evidence of a Matérn-5/2 GP, or Titsias's bound on it, and the posterior mean."""
    cov = matern(x, x, lengthscale, variance)
    if inducing is not None:
        factor = np.linalg.cholesky(matern(inducing, inducing, lengthscale, variance))
        root = linalg.solve_triangular(
            factor, matern(inducing, x, lengthscale, variance), lower=True
        )
        cov = root.T @ root
    factor = np.linalg.cholesky(cov + noise * np.eye(len(x)))
    evidence = (
        log_density((y - mean)[None], factor.T)[0] - (variance - np.diag(cov)).sum() / noise / 2
    )
    return evidence, y - noise * linalg.cho_solve((factor, True), y - mean)
