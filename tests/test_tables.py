"""Every fit against an independent float64 answer, in all three ways, on tables like real ones."""

import numpy as np
import pytest
import tables
import textbook
from oracles import assert_close
from scipy import optimize

import gaussjax as gj

SEEDS = [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 4))]


@pytest.fixture(params=tables.KINDS, ids=lambda kind: kind.__name__)
def kind(request):
    return request.param


@pytest.fixture(params=SEEDS)
def table(request, kind, way):
    return tables.make(kind, request.param).exact(way)


def assert_fitted(way, found, expected, residual):
    """Fitted values are right to a small share of the noise, or else to the precision given."""
    assert found.dtype == way(0).dtype
    assert_close(found, expected, way.rtol(1e-12, 2e-7), atol=way.rtol(1e-6, 1e-3) * residual.std())


def test_ols(table, way):
    x, y = way(table.x), way(table.y)
    fit, expected = gj.ols(x, y, robust="HC3"), textbook.least_squares(table.free, table.y)
    assert_fitted(way, fit.predict(x), expected, table.y - expected)
    assert fit.rank == table.rank + 1
    assert_close(fit.rss, ((table.y - expected) ** 2).sum(), way.rtol(1e-8, 1e-5))
    known = np.flatnonzero(~np.asarray(fit.undetermined)[1:])
    assert (len(known) == tables.D) == (table.rank == tables.D)
    slopes, errors = (f(table.free, table.y) for f in (textbook.slopes, textbook.jackknife_errors))
    assert_close(fit.coef[known] / errors[known], (slopes / errors)[known], way.rtol(), atol=1e-5)
    assert_close(fit.std_errors[1 + known], errors[known], way.rtol(1e-6, 1e-5))


def test_ridge(table, way):
    x, y = way(table.x), way(table.y)
    expected = textbook.ridge(table.x, table.y, 3.0)
    assert_fitted(way, gj.ridge(x, y, 3.0).predict(x), expected, table.y - expected)


def test_ridge_cv(table, way):
    fit = gj.ridge_cv(way(table.x), way(table.y))
    error = textbook.ridge_loo_error(table.x, table.y, float(fit.penalty))
    assert_close(fit.errors.min(), error, way.rtol(1e-6, 1e-4))
    beyond = float(fit.penalties.min()) / 100, float(fit.penalties.max()) * 100
    assert error < 1.002 * min(textbook.ridge_loo_error(table.x, table.y, p) for p in beyond)


def test_lasso(table, way):
    x, y = way(table.x), way(table.y)
    penalty = float(way(table.y.std()))
    expected = textbook.lasso(table.x, table.y, penalty)
    assert_fitted(way, gj.lasso(x, y, penalty).predict(x), expected, table.y - expected)


def test_lasso_cv(table, way):
    x, y, folds = way(table.x), way(table.y), np.arange(tables.N) % 3 != np.arange(3)[:, None]

    def error(penalty):
        fits = ((table.x[k], table.y[k], 2 / 3 * float(penalty), table.x[~k]) for k in folds)
        return np.mean((table.y.reshape(-1, 3).T - [textbook.lasso(*each) for each in fits]) ** 2)

    fit = gj.lasso_cv(x, y, folds=folds)
    expected = textbook.lasso(table.x, table.y, float(fit.penalty))
    assert_fitted(way, fit.predict(x), expected, table.y - expected)
    assert_close(fit.errors.min(), error(fit.penalty), way.rtol(1e-6, 1e-4))
    assert fit.errors.min() < 1.01 * error(fit.penalties.min() / 100)


def test_bayesian_regression(table, way):
    x, y = way(table.x), way(table.y)
    fit = gj.bayesian_regression(x, y)
    variance, noise = float(fit.prior.std[0]) ** 2, float(fit.noise)
    expected = textbook.ridge(table.x, table.y, noise / variance)
    assert_fitted(way, fit.predict(x), expected, table.y - expected)

    def loss(logs):
        return -textbook.linear_evidence(table.x, table.y, *np.exp(logs))

    assert_close(fit.log_evidence, -loss(np.log([variance, noise])), way.rtol())
    for log_variance in range(-60, 30, 15):
        best = optimize.minimize(loss, [log_variance, np.log(noise)], method="Nelder-Mead")
        assert fit.log_evidence > -best.fun - 1e-3


def test_fit_gaussian(table, way):
    x = way(table.free)
    found = gj.fit_gaussian(x).log_prob(x)
    assert_close(found, textbook.gaussian(table.free), atol=way.rtol(1e-7, 2e-4))
    if table.rank < tables.D:
        with pytest.raises(ValueError, match="determine"):
            gj.fit_gaussian(way(table.x))


def test_em(table, way):
    rows = np.column_stack([table.x[:, : tables.D - 1], table.y])
    gappy = rows.copy()
    gappy[40:, -1] = np.nan
    found = gj.fit_gaussian_em(way(gappy)).gaussian
    expected = textbook.monotone_em(rows, 40)
    assert_close(found.mean[-1], expected, way.rtol(), atol=1e-6 * float(found.std[-1]))


def test_conjugate_updates(table, way):
    x, rows = way(table.x), table.x
    prior = gj.NormalInverseWishart.weakly_informative(x)
    expected = textbook.conjugate_predictive(rows, rows, rows.var(0))
    assert_close(prior.update(x).predictive().log_prob(x), expected, atol=way.rtol(1e-8, 2e-4))
    mean = gj.mean_posterior(gj.Gaussian(x[0], way(rows.var(0))), x, rows.var(0)).mean
    assert_close(mean, np.vstack([rows, rows[0]]).mean(0), way.rtol(1e-9, 1e-5))
    scale = gj.cov_posterior(gj.InverseWishart(9, way(rows.var(0))), x, rows.mean(0)).scale
    unit = np.outer(rows.std(0), rows.std(0))
    expected = np.eye(tables.D) + tables.N * np.corrcoef(rows.T)
    assert_close(np.asarray(scale) / unit, expected, atol=way.rtol(1e-9, 5e-5))


def test_fuse_sensors(table, way):
    found = gj.fuse_sensors(way(table.y), table.labels).estimate
    assert_close(found, textbook.fused(table.y, table.labels), way.rtol())


CLASSIFIERS = {
    "lda": (gj.lda, lambda t: textbook.discriminant(t.free, t.labels, 1, 0)),
    "qda": (gj.qda, lambda t: textbook.discriminant(t.free, t.labels, 0, 0)),
    "rda": (
        lambda *rows: gj.rda(*rows, 0.5, 0.25),
        lambda t: textbook.discriminant(t.x, t.labels, 0.5, 0.25),
    ),
    "naive_bayes": (gj.naive_bayes, lambda t: textbook.discriminant(t.x, t.labels, 0, 1)),
    "diagonal_lda": (gj.diagonal_lda, lambda t: textbook.discriminant(t.x, t.labels, 1, 1)),
    "bayesian_qda": (gj.bayesian_qda, lambda t: textbook.bayesian_qda(t.x, t.labels)),
    "centroids": (
        lambda *rows: gj.shrunken_centroids(*rows, 0.5),
        lambda t: textbook.shrunken_centroids(t.x, t.labels, 0.5),
    ),
    "logistic": (
        lambda *rows: gj.logistic_regression(*rows, 0.25, standardize=True),
        lambda t: textbook.logistic(t.x, t.labels, 0.25),
    ),
}


@pytest.mark.parametrize(("fit", "expected"), CLASSIFIERS.values(), ids=CLASSIFIERS)
def test_classifier(fit, expected, table, way):
    found = fit(way(table.x), table.labels).predict_proba(way(table.x))
    assert_close(found, expected(table), atol=way.rtol(1e-7, 2e-5))


def hyperparameters(gp):
    values = gp.kernel.lengthscale, gp.kernel.variance, gp.noise, gp.mean
    return [np.asarray(value, float) for value in values]


def test_fit_gp(table, way):
    x, y = way(table.x), way(table.y)
    fit = gj.fit_gp(x, y)
    lengthscale, variance, noise, mean = hyperparameters(fit.gp)
    evidence, fitted = textbook.gp(table.x, table.y, lengthscale, variance, noise, mean)
    # Both lose the rounding of the prior variance, which on a steep trend is 1e11 times the noise.
    rounding = 1e-15 * tables.N * variance / noise
    assert_close(fit.log_evidence, evidence, way.rtol(), atol=rounding)
    assert_close(fit.predict(x).mean, fitted, way.rtol(), atol=(1e-5 + rounding) * noise**0.5)
    for share in (0.9, 1.1):
        other = textbook.gp(table.x, table.y, lengthscale, variance, share * noise, mean)[0]
        assert other < evidence + 1e-3 + rounding


def test_sparse_gp(table, way):
    lengthscale, variance = 3 * table.x.std(0), table.y.var()
    values = lengthscale, variance, variance / 100, table.y.mean()
    inducing = np.unique(table.x, axis=0)[::6][:15]
    gp = gj.SparseGP(gj.kernels.Matern52(lengthscale, variance), values[2], inducing, values[3])
    posterior = gp.condition(way(table.x), way(table.y))
    bound, fitted = textbook.gp(table.x, table.y, *values, inducing)
    assert_close(posterior.log_evidence, bound, way.rtol())
    assert_fitted(way, posterior.predict(way(table.x)).mean, fitted, table.y - fitted)
