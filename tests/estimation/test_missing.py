import numpy as np
import pytest
from oracles import assert_close, random_cov
from scipy import optimize, stats

import gaussjax as gj
from gaussjax.estimation import missing


@pytest.mark.parametrize("name", ["cholesterol", "apple", "cement"])
def test_published_estimates(name, reference):
    fit = gj.fit_gaussian_em(reference.table(name))
    reference.check(name, "mean", fit.gaussian.mean)
    reference.check(name, "covariance", fit.gaussian.cov)
    reference.check(name, "log_likelihood", fit.log_likelihood)
    single = gj.fit_gaussian_em(reference.table(name).astype("float32"))
    assert_close(single.gaussian.cov, fit.gaussian.cov, 1e-3)


def test_complete_rows_give_the_plain_fit(rng):
    x = rng.normal(size=(20, 3))
    fit = gj.fit_gaussian_em(np.vstack([x, np.full(3, np.nan)]))
    assert_close(fit.gaussian, gj.fit_gaussian(x))
    assert_close(fit.log_likelihood, fit.gaussian.log_prob(x).sum())


@pytest.mark.parametrize("n", [40, 40_001])
def test_a_monotone_pattern_gives_the_regression_estimate(n, rng):
    x = rng.multivariate_normal([1e6, -3], random_cov(rng, 2), n)
    seen = x[:, 0] < np.quantile(x[:, 0], 0.6)
    fit = gj.fit_gaussian_em(np.c_[x[:, 0], np.where(seen, x[:, 1], np.nan)])
    given = gj.fit_gaussian(x[seen]).condition(0, 1e6)
    assert_close(fit.gaussian.marginal(0), gj.fit_gaussian(x[:, 0]), 1e-8)
    assert_close(fit.gaussian.condition(0, 1e6), given, 1e-8)


def by_regressions(x, weights):
    """The maximum for a monotone pattern: each column regressed on those before it."""
    mean, cov = np.zeros(0), np.zeros((0, 0))
    for j, seen in enumerate(~np.isnan(x.T)):
        design, root = np.c_[np.ones(len(x)), x[:, :j]][seen], weights[seen] ** 0.5
        line = np.linalg.lstsq(root[:, None] * design, root * x[seen, j])[0]
        noise = np.average((x[seen, j] - design @ line) ** 2, weights=weights[seen])
        cross = cov @ line[1:]
        mean = np.append(mean, line[0] + line[1:] @ mean)
        cov = np.block([[cov, cross[:, None]], [cross, noise + cross @ line[1:]]])
    return mean, cov


@pytest.mark.parametrize("counts", [(2000, 2000, 100), (2000, 2000, 20), (200, 60, 15)])
def test_columns_seen_only_in_the_top_rows(counts, rng, way):
    x, weights = rng.multivariate_normal(np.ones(10), random_cov(rng, 10), 2000), rng.random(2000)
    x = x[np.argsort(-x[:, 0])]
    x[:, 7:] = np.where(np.arange(2000)[:, None] < counts, x[:, 7:], np.nan)
    fit = gj.fit_gaussian_em(way(x[:, ::-1]), weights=weights)
    mean, cov = by_regressions(way.exact(x), weights)
    assert_close(
        (fit.gaussian.mean[::-1], fit.gaussian.cov[::-1, ::-1]), (mean, cov), way.rtol(1e-8, 1e-4)
    )
    assert fit.steps < 50


def test_more_columns_than_newton_takes(rng, monkeypatch):
    monkeypatch.setattr(missing, "_NEWTON_COLUMNS", 0)
    x = rng.multivariate_normal([1, 2, 3], random_cov(rng, 3), 1001)
    x = x[np.argsort(-x[:, 0])]
    x[50:, 2] = np.nan
    fit = gj.fit_gaussian_em(x).gaussian
    assert_close((fit.mean, fit.cov), by_regressions(x, np.ones(1001)), 1e-7)


def test_no_search_improves_on_a_pattern_that_is_not_monotone(rng):
    x = rng.multivariate_normal([1, 2, 3], random_cov(rng, 3), 50)
    x = x[np.argsort(-x[:, 0])]
    x[12:, 1] = x[:5, 2] = x[20:, 2] = x[8, 0] = np.nan

    def loss(params):
        mean, root = params[:3], params[3:].reshape(3, 3)
        return -sum(
            stats.multivariate_normal(mean[seen], root[seen] @ root[seen].T)
            .logpdf(x[(~np.isnan(x) == seen).all(1)][:, seen])
            .sum()
            for seen in np.unique(~np.isnan(x), axis=0)
        )

    fit = gj.fit_gaussian_em(x)
    found = np.append(fit.gaussian.mean, fit.gaussian.cholesky)
    assert_close(fit.log_likelihood, -loss(found))
    assert optimize.minimize(loss, found).fun > loss(found) - 1e-9


def test_timestamps_and_raw_powers_with_x64_off(rng, x64_off):
    t = rng.integers(0, 50, 50) * 1.0
    x = np.c_[1.7e9 + t, (1970 + t) ** 2, np.where(t < 30, t / 9 + rng.normal(size=50), np.nan)]
    offsets = np.array([1.7e9, 1970**2, 0])
    mean, cov = by_regressions(x - offsets, np.ones(50))
    fit = gj.fit_gaussian_em(x).gaussian
    assert_close((fit.mean, fit.cov), (mean + offsets, cov), 1e-7)


def test_likelihoods_without_a_single_maximum(rng, way):
    x, first = rng.normal(size=(50, 3)), np.arange(50) < 25
    apart = np.where(np.c_[first | ~first, first, np.arange(50) > 30], x, np.nan)
    only_if = np.c_[first, x[:, 1], np.where(first, x[:, 2], np.nan)]
    three_rows = np.c_[x[:, :2], np.where(np.arange(50) < 3, x[:, 2], np.nan)]
    for rows in (apart, only_if, three_rows):
        with pytest.raises(ValueError, match="no single maximum: column 2"):
            gj.fit_gaussian_em(way(rows))
    total = np.where(rng.random((50, 3)) < 0.1, np.nan, 100 + np.c_[x[:, :2], x[:, :2].sum(1)])
    with pytest.raises(ValueError, match="determine another"):
        gj.fit_gaussian_em(way(total))


def test_a_budget_returns_the_iterate(rng):
    x = np.where(rng.random((50, 3)) < 0.3, np.nan, rng.normal(size=(50, 3)))
    early, final = gj.fit_gaussian_em(x, max_steps=2), gj.fit_gaussian_em(x)
    assert (early.steps, early.converged, final.converged) == (2, False, True)
    assert early.log_likelihood < final.log_likelihood


@pytest.mark.parametrize(
    ("rows", "column", "value", "words"),
    [
        (slice(None), 1, np.nan, "Column 1 of `x` has no two values"),
        (slice(2, None), 2, np.nan, "no single maximum: column 2"),
        (slice(3, None), slice(None), np.nan, "too few rows"),
        (0, 0, np.inf, "`x` holds infinity"),
    ],
)
def test_impossible_fits_are_named(rows, column, value, words, rng):
    x = rng.normal(size=(20, 3))
    x[rows, column] = value
    with pytest.raises(ValueError, match=words):
        gj.fit_gaussian_em(x)
