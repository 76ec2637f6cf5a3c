import numpy as np
import pytest
from oracles import assert_close, random_cov

import gaussjax as gj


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


def test_gaps_do_not_hide_timestamps_from_the_narrowing_check(rng, x64_off):
    x = rng.normal(size=(20, 2)) + np.array([0, 1.7e9])
    x[3, 1] = np.nan
    with pytest.raises(ValueError, match="lose its detail"):
        gj.fit_gaussian_em(x)


def test_a_budget_returns_the_iterate(rng):
    x = np.where(rng.random((50, 3)) < 0.3, np.nan, rng.normal(size=(50, 3)))
    early, final = gj.fit_gaussian_em(x, max_steps=2), gj.fit_gaussian_em(x)
    assert (early.steps, early.converged, final.converged) == (2, False, True)
    assert early.log_likelihood < final.log_likelihood


@pytest.mark.parametrize(
    ("rows", "column", "value", "words"),
    [
        (slice(None), 1, np.nan, "Column 1 of `x` has no two values"),
        (slice(2, None), 2, np.nan, "singular"),
        (slice(3, None), slice(None), np.nan, "too few rows"),
        (0, 0, np.inf, "`x` holds infinity"),
    ],
)
def test_impossible_fits_are_named(rows, column, value, words, rng):
    x = rng.normal(size=(20, 3))
    x[rows, column] = value
    with pytest.raises(ValueError, match=words):
        gj.fit_gaussian_em(x)
