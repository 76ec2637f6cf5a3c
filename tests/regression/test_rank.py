"""Which columns depend on each other, and what can still be asked if some do."""

import numpy as np
import pytest
import statsmodels.api as sm
from oracles import assert_close
from scipy import stats

import gaussjax as gj

N = 120


def rss(x, y):
    return ((y - x @ np.linalg.lstsq(x, y)[0]) ** 2).sum()


@pytest.fixture
def groups(rng):
    """Three dummies and a covariate, and a target."""
    x = np.column_stack([np.eye(3)[np.arange(N) % 3], rng.normal(size=N)])
    return x, 50 + x @ [0, 0.3, 0.5, 0.2] + rng.normal(size=N)


@pytest.mark.parametrize("share", [1, 1e-3, 1e-5, 1e-8, 1e-11])
def test_every_part_of_a_total_is_undetermined_and_nothing_else(rng, way, share):
    share = max(share, 1e-5) if way.single else share
    parts, (other, y) = rng.lognormal(8, 0.5, (N, 2)) * [1, share], rng.normal(size=(2, N))
    fit = gj.ols(way(np.column_stack([parts, parts.sum(1), other])), way(y))
    assert fit.undetermined.tolist() == [False, True, True, True, False]
    peer = sm.OLS(y, sm.add_constant(np.column_stack([parts / [1, share], other]))).fit()
    assert_close(fit.std_errors[4], peer.bse[3], 1e-3 if share < 1e-4 else 1e-6)


def test_a_wide_fit_finds_the_column_that_it_determines(rng, way):
    x = rng.normal(size=(10, 3)) @ rng.normal(size=(3, 30))
    x[:, 0] = rng.normal(size=10)
    fit = gj.ols(way(x), way(rng.normal(size=10)))
    assert fit.rank == 5
    assert fit.undetermined[1:].tolist() == [False] + 29 * [True]


@pytest.mark.parametrize("first", [1967, 2006])
def test_raw_quartics_in_calendar_years(rng, first):
    year, y = rng.integers(first, 2016, N) * 1.0, rng.normal(size=N)
    x = year[:, None] ** np.arange(1, 5)
    fit, peer = gj.ols(x, y), sm.OLS(y, np.vander((year - 2010) / 10, 5)).fit()
    assert not fit.undetermined.any()
    assert_close(fit.r_squared, peer.rsquared, 1e-4)  # The condition number is up to 1e13.
    assert_close(fit.f_test().statistic, peer.fvalue, 1e-3)
    assert_close(fit.predict(x), peer.fittedvalues, atol=1e-4)  # Terms of 1e10 cancel.


def test_float32_is_dependent_then_refused_then_right_as_columns_part(rng):
    x, y = rng.uniform(1, 2, (N, 4)).astype("float32"), rng.normal(size=N).astype("float32")

    def apart_by(ulps):
        x[:, 3] = x[:, 2] + np.rint(ulps * np.random.default_rng(1).normal(size=N)) * 2.0**-23
        return gj.ols(x, y)

    assert apart_by(0.4).undetermined.tolist() == [False, False, False, True, True]
    with pytest.raises(ValueError, match=r"Column [23] .* combination .* float32"):
        apart_by(2)
    fit, exact = apart_by(5), x.astype(float)
    exact[:, 3] = (exact[:, 3] - exact[:, 2]) * 2**23
    assert_close(fit.coef[3], sm.OLS(y, sm.add_constant(exact)).fit().params[4] * 2**23, 1e-5)


def test_float32_timestamps_are_refused_but_whole_numbers_are_exact(rng):
    x, y = rng.normal(size=(N, 4)), rng.normal(size=N).astype("float32")
    steps = rng.integers(2, size=N)
    with pytest.raises(ValueError, match=r"Column 3 .* rounding.*float32"):
        gj.ols(np.column_stack([x[:, :3], 1.7e9 + 100 * steps]).astype("float32"), y)
    fit = gj.ols(np.column_stack([x[:, :3], 1.6e7 + steps]).astype("float32"), y)
    peer = sm.OLS(y, sm.add_constant(np.column_stack([x[:, :3], steps]))).fit()
    assert_close(fit.coef[3], peer.params[4], 1e-5)


@pytest.mark.parametrize("robust", [None, "HC3"])
@pytest.mark.parametrize("kind", ["ones", "dummies", "shares", "ones and dummies"])
def test_a_constant_among_the_columns_centres_r_squared(rng, way, groups, kind, robust):
    x, y = groups
    if kind == "shares":
        x[:, :3] = rng.dirichlet([1, 1, 1], N)
    if kind == "ones and dummies":
        x[:, 3] = 1
    peer = sm.OLS(y, sm.add_constant(x[:, 1 : 4 - (kind == "ones and dummies")]))
    peer = peer.fit(cov_type=robust or "nonrobust", use_t=True)
    if kind == "ones":
        x[:, 0] = 0.1
    fit = gj.ols(way(x), way(y), intercept=False, robust=robust)
    assert_close(
        (fit.r_squared, fit.adjusted_r_squared, *fit.f_test()),
        (peer.rsquared, peer.rsquared_adj, peer.fvalue, peer.f_pvalue),
        way.rtol(single=1e-3),
    )


def test_estimable_questions_are_answered_with_every_dummy_kept(way, groups):
    x, y = map(way.exact, groups)
    fit, full, rtol = gj.ols(way(x), way(y)), rss(x, y), way.rtol(single=1e-5)
    ones = np.ones((N, 1))
    pairs = [[0, 1, -1, 0, 0], [0, 0, 1, -1, 0], [0, 1, 0, -1, 0]]
    for test, restricted, count in [
        (fit.f_test(pairs[0]), rss(np.column_stack([x[:, 0] + x[:, 1], x[:, 2:]]), y), 1),
        (fit.f_test(pairs), rss(np.hstack([ones, x[:, 3:]]), y), 2),
        (
            fit.f_test(pairs, [0.1, 0.2, 0.3]),
            rss(np.hstack([ones, x[:, 3:]]), y - x @ [0.3, 0.2, 0, 0]),
            2,
        ),
        (fit.f_test([1, 1, 0, 0, 0], 50), rss(x[:, 1:], y - 50 * x[:, 0]), 1),
        (fit.f_test(), rss(ones, y), 3),
    ]:
        statistic = (restricted - full) / count / (full / (N - 4))
        assert_close(tuple(test), (statistic, stats.f.sf(statistic, count, N - 4)), rtol)
    assert fit.f_test(way([0, 1, -1 / 3, -2 / 3, 0])).statistic > 0
    with pytest.raises(ValueError, match="determine each other"):
        fit.f_test([0, 1, -0.999, 0, 0])
    with pytest.raises(ValueError, match="`values` contradicts"):
        fit.f_test(pairs, [0.1, 0.2, 0.31])


def test_a_row_that_breaks_the_dependence_has_no_bounded_interval(way, groups):
    x, y = groups
    new = np.array([[1, 0, 0, 2], [1 / 3, 1 / 3, 1 / 3, 0], [0, 0, 0, 1], [1, 1, 0, 0]])
    found = gj.ols(way(x), way(y)).predictive(way(new)).latent_var
    expected = sm.OLS(y, x).fit().get_prediction(new[:2]).var_pred_mean
    assert_close(found, np.append(expected, [np.inf, np.inf]), way.rtol(single=1e-5))
