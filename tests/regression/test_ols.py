import jax
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from oracles import assert_close
from scipy import stats

import gaussjax as gj

NIST = ["norris", "pontius", "noint1", "noint2", "filip", "longley"]
NIST += [f"wampler{k}" for k in range(1, 6)]


@pytest.fixture
def data(rng):
    x = rng.normal(size=(40, 3))
    return x, x @ [1.0, 0.0, -2.0] + 3 + (1 + x[:, 0] ** 2) * rng.normal(size=40)


@pytest.mark.parametrize("name", NIST)
def test_nist_coefficients_have_the_digits_that_the_data_hold(reference, name):
    entry = reference.published[f"nist_{name}"]
    table = reference.table(f"nist_{name}").to_numpy(float)
    x = np.hstack([table[:, 1:] ** (k + 1) for k in range(entry["degree"])])
    fit = gj.ols(x, table[:, 0], intercept=entry["intercept"])
    digits = 7.5 if name == "filip" else 13
    np.testing.assert_allclose(fit.params, entry["checks"]["coefficients"]["expected"], 10**-digits)
    assert_close(fit.r_squared, entry["checks"]["r_squared"]["expected"])


def test_prostate_tables(reference):
    table = reference.table("prostate")
    x, y, train = table.iloc[:, :8], table.lpsa, table.train == 1
    x = (x - x.mean()) / x.std()
    fit = gj.ols(x, y, weights=train)
    reference.check("prostate", "ols_coefficients", fit.params)
    reference.check("prostate", "ols_standard_errors", fit.std_errors)
    reference.check("prostate", "ols_z_scores", fit.t_values)
    reference.check(
        "prostate", "ols_test_mse", ((y - np.array(fit.predict(x))) ** 2)[~train].mean()
    )
    dropped = np.eye(9)[[3, 6, 7, 8]]
    reference.check("prostate", "f_drop_age_lcp_gleason_pgg45", fit.f_test(dropped).statistic)
    for check, other in {
        "ridge_lambda_24": gj.ridge(x, y, 24, weights=train),
        "lasso_alpha_0.2": gj.lasso(x, y, 2 * 67 * 0.2, weights=train),
    }.items():
        reference.check("prostate", check, np.append(other.intercept, other.coef))


@pytest.mark.quick
@pytest.mark.parametrize(
    ("robust", "intercept"), [(None, True), (None, False), ("HC1", True), ("HC2", True)]
)
def test_inference_matches_statsmodels(data, rng, robust, intercept):
    (x, y), weights = data, rng.uniform(0.5, 2, 40)
    design = sm.add_constant(x) if intercept else x
    peer = sm.WLS(y, design, weights).fit(cov_type=robust or "nonrobust", use_t=True)
    fit = gj.ols(x, y, weights=weights, intercept=intercept, robust=robust)
    assert_close((fit.params, fit.std_errors, fit.p_values), (peer.params, peer.bse, peer.pvalues))
    assert_close(np.transpose(fit.conf_int(0.9)), peer.conf_int(0.1))
    assert_close(fit.sampling_distribution.cov, peer.cov_params())
    assert_close(tuple(fit.f_test()), (peer.fvalue, peer.f_pvalue))
    assert_close(
        (fit.noise, fit.r_squared, fit.adjusted_r_squared, fit.log_likelihood),
        (peer.scale, peer.rsquared, peer.rsquared_adj, peer.llf),
    )
    theirs, ours = peer.get_prediction(design), fit.predictive(x)
    assert_close(np.transpose(ours.latent_interval()), theirs.conf_int())
    assert_close(np.transpose(ours.observed_interval()), theirs.conf_int(obs=True))
    assert_close(ours.log_prob(y), stats.t(peer.df_resid, ours.mean, ours.observed_std).logpdf(y))
    hat = sm.OLS(y, np.sqrt(weights)[:, None] * design).fit().get_influence().hat_matrix_diag
    assert_close(fit.leverage(x, weights=weights), hat)


@pytest.mark.parametrize(("offset", "scale"), [(1.7e12, 8.64e7), (0, 1e-30), (-1e6, 1e-3)])
def test_origin_and_units_of_a_column_cost_no_digits(data, offset, scale):
    x, y = data
    moved = x * [scale, 1, 0.01] + [offset, 0, 0]
    x = (moved - [offset, 0, 0]) / [scale, 1, 0.01]
    plain = gj.ols(x, y)
    fit = gj.ols(moved, y)
    assert_close(fit.coef * np.array([scale, 1, 0.01]), plain.coef)
    assert_close(fit.predict(moved), plain.predict(x), atol=1e-7)  # the mean's rounding, in y


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize(
    ("third", "loose"),
    [
        (lambda x: 1.8 * x[:, 1] + 32, [1, 0, 1, 1]),
        (lambda x: x[:, 0] - x[:, 1], [0, 1, 1, 1]),
        (lambda x: 0 * x[:, 0] + 0.1, [1, 0, 0, 1]),
        (lambda x: 0 * x[:, 0], [0, 0, 0, 1]),
    ],
)
def test_dependent_columns_predict_rightly_and_are_named(data, third, loose, dtype):
    x, y = data
    peer = sm.OLS(y, sm.add_constant(x[:, :2])).fit()
    x = np.column_stack([x[:, :2], third(x)]).astype(dtype)
    fit, rtol = gj.ols(x, y.astype(dtype)), 1e-9 if dtype == "float64" else 1e-5
    assert fit.undetermined.tolist() == loose
    assert np.isnan(fit.std_errors).tolist() == loose
    assert_close((fit.predict(x), fit.noise), (peer.fittedvalues, peer.scale), rtol)
    sure = ~np.array(loose[:3], bool)
    assert_close(fit.std_errors[:3][sure], peer.bse[sure], rtol)
    assert np.abs(fit.coef).max() < 5


def test_with_more_columns_than_rows_it_interpolates_but_has_no_noise(rng):
    x, y = rng.normal(size=(5, 9)) * rng.uniform(1, 100, 9), rng.normal(size=5)
    fit = gj.ols(x, y)
    least = np.linalg.pinv((x - x.mean(0)) / x.std(0), rtol=1e-10) @ y / x.std(0)
    assert_close((fit.predict(x), fit.coef), (y, least))
    assert (fit.rank, fit.undetermined.all()) == (5, True)
    with pytest.raises(ValueError, match="no more rows than parameters"):
        fit.conf_int()


def test_summary_uses_column_names(data):
    x, y = data
    frame = pd.DataFrame({"dose": x[:, 0], "celsius": x[:, 1], "fahrenheit": 1.8 * x[:, 1]})
    fit = gj.ols(frame, y[:, None])
    lines = {line.split()[0]: line for line in fit.summary().splitlines() if line}
    assert f"{fit.std_errors[1]:.4g}" in lines["dose"]
    assert "undetermined" in lines["celsius"]
    with pytest.raises(ValueError, match="columns"):
        fit.predict(frame.iloc[:, ::-1])


def test_many_rows_go_in_blocks_in_float32(rng):
    x = (rng.normal(size=(30_001, 3)) + 1000).astype("float32")
    y = (x @ [1, 2, -3] + rng.normal(size=len(x))).astype("float32")
    fit, peer = gj.ols(x, y), sm.OLS(y.astype(float), sm.add_constant(x.astype(float))).fit()
    assert_close((fit.coef, fit.std_errors, fit.rss), (peer.params[1:], peer.bse, peer.ssr), 1e-5)
    assert_close(fit.p_values[0], peer.pvalues[0], 1e-3)


@pytest.mark.parametrize(
    "fit", [gj.ols, gj.ridge_cv, lambda x, y: gj.lasso(x, y, 1.0), gj.bayesian_regression]
)
def test_bad_rows_are_named(data, fit):
    x, y = data
    for rows, words in [
        ((x, y[1:]), r"`y` has shape \(39,\)"),
        ((x, np.where(y > 5, np.nan, y)), "`y` holds NaN"),
        ((x, np.column_stack([y, y])), "vmap"),
        ((x * 1e200, y), "overflow"),
        ((x[:0], y[:0]), "no rows"),
    ]:
        with pytest.raises(ValueError, match=words):
            fit(*rows)


def test_vmap_over_targets(data):
    x, y = data
    fits = jax.vmap(gj.ols, (None, 0))(x, np.stack([y, 2 * y]))
    assert_close(fits.t_values, np.stack(2 * [gj.ols(x, y).t_values]))


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_a_full_set_of_dummies_on_many_rows_is_dependent_not_doubtful(rng, dtype):
    groups = rng.integers(12, size=100_000)
    y = (groups + rng.normal(size=len(groups))).astype(dtype)
    fit = gj.ols(np.eye(12, dtype=dtype)[groups], y)
    assert fit.rank == 12
    assert_close(fit.predict(np.eye(12)), np.bincount(groups, y) / np.bincount(groups), 1e-5)
