"""Fits see faulty rows in their own sums, so each must name them, on few rows and on many."""

import numpy as np
import pytest
from oracles import assert_close

import gaussjax as gj

FITS = {
    "ridge": lambda x, y: gj.ridge(x, y, 1.0),
    "gaussian": lambda x, y: gj.fit_gaussian(x, structure="diagonal", allow_singular=True),
    "lda": lambda x, y: gj.lda(x, y > 0),
}
OTHERS = {
    "ols": gj.ols,
    "ridge_cv": gj.ridge_cv,
    "lasso": lambda x, y: gj.lasso(x, y, 1.0),
    "lasso_cv": gj.lasso_cv,
    "bayesian": gj.bayesian_regression,
    "shrunk": lambda x, y: gj.fit_gaussian(x, shrinkage="oas", target="identity"),
    "qda": lambda x, y: gj.qda(x, y > 0),
    "bayesian_qda": lambda x, y: gj.bayesian_qda(x, y > 0),
    "diagonal_lda": lambda x, y: gj.diagonal_lda(x, y > 0),
    "centroids": lambda x, y: gj.shrunken_centroids(x, y > 0),
    "information": lambda x, y: gj.mutual_information(x, y > 0),
    "logistic": lambda x, y: gj.logistic_regression(x, y > 0, 1.0),
}


@pytest.mark.parametrize("n", [pytest.param(30, marks=pytest.mark.slow), 9001])
@pytest.mark.parametrize(
    "fit",
    [
        pytest.param(f, id=k, marks=[pytest.mark.slow] * (k in OTHERS))
        for k, f in (FITS | OTHERS).items()
    ],
)
def test_a_faulty_column_is_named_for_what_it_is(rng, fit, n):
    first, second, y = rng.normal(size=(3, n))
    last = np.arange(n) == n - 1
    for column, words in [
        (np.where(last, np.nan, second), "`x` holds NaN"),
        (np.where(last, -np.inf, second), "`x` holds NaN or infinity"),
        (1e160 * second, "squares of `x` overflow"),
        (1e-170 * second, "squares of `x` are too small"),
        (1e-144 + 1e-156 * second, "squares of `x` are too small"),
        (np.where(last, 1e-170, 0), "squares of `x` are too small"),
    ]:
        with pytest.raises(ValueError, match=words):
            fit(np.column_stack([first, column]), y)
    fit(np.column_stack([first, np.full(n, 1e-170)]), y)  # A constant loses nothing.


def test_a_wide_bayesian_fit_does_not_try_to_explain_a_rounded_mean(rng):
    x, y = np.round(8 * rng.normal(size=(7, 300))), np.round(8 * rng.normal(size=7))
    near, far = (
        gj.bayesian_regression(x + origin, y + origin, gj.Gaussian(np.zeros(300), 1.0), 1e-6)
        for origin in (0, 2.0**42)
    )
    assert_close((far.coef, far.log_evidence), (near.coef, near.log_evidence))


@pytest.mark.parametrize(
    "search",
    [
        lambda x, y: gj.shrunken_centroids(x, y > 0),
        pytest.param(gj.lasso_cv, marks=pytest.mark.slow),
    ],
)
def test_a_column_may_be_constant_in_one_fold(rng, search):
    y = rng.normal(size=30)
    assert np.isfinite(search(np.column_stack([y, np.arange(30) == 7]), y).errors).all()


@pytest.mark.parametrize(
    "update",
    [
        lambda x: gj.mean_posterior(gj.Gaussian(0.0, 1.0), x, 1.0),
        lambda x: gj.NormalInverseWishart(0.0, 1.0, 3.0, 1.0).update(x),
    ],
)
def test_a_conjugate_update_names_a_mean_that_is_not_finite(update):
    for last, words in [(np.nan, "`x` holds NaN"), (np.inf, "`x` holds NaN"), (1e308, "overflow")]:
        with pytest.raises(ValueError, match=words):
            update(np.array([-1e308, 0.0, last]))


PREDICTORS = ("ridge", "lda", "ols", "ridge_cv", "lasso", "lasso_cv", "bayesian", "qda")
PREDICTORS += ("bayesian_qda", "diagonal_lda", "centroids", "logistic")


@pytest.mark.parametrize(
    "name",
    [pytest.param(k, marks=[pytest.mark.slow] * ("ridge" not in k)) for k in PREDICTORS],
)
def test_a_constant_column_of_any_size_changes_no_prediction(rng, name):
    x, fit = rng.normal(size=(30, 2)), (FITS | OTHERS)[name]
    y = x[:, 0] + 2 * rng.normal(size=30)

    def predictions(x):
        return getattr(model := fit(x, y), "predict_proba", model.predict)(x)

    for constant in 1.234 * 10.0 ** np.arange(0, 20):
        found = predictions(np.column_stack([x, np.full(30, constant)]))
        assert_close(found, predictions(x), 1e-6)
