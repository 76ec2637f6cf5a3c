import pickle

import jax
import numpy as np
import pandas as pd
import pytest
from oracles import assert_close
from sklearn import covariance, datasets, discriminant_analysis, linear_model, naive_bayes
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import gaussjax as gj
from gaussjax import sklearn as ours

pytestmark = pytest.mark.usefixtures("x64_off")

WEIGHTS_REPEAT = "check_sample_weight_equivalence_on_dense_data"
EXEMPTIONS = {
    "BayesianRidge": {
        WEIGHTS_REPEAT: "A weight divides a row's noise, and does not repeat the row."
    },
    "RidgeCV": {WEIGHTS_REPEAT: "Leaving out a weighted row is not leaving out one of its copies."},
}
# Each check has its own shapes to compile, so the usual run takes one estimator of each base.
USUAL = ("Ridge", "GaussianNB", "OAS")


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=[pytest.mark.slow] * (name not in USUAL)) for name in ours.__all__],
)
def test_scikit_learns_own_checks(name):
    check_estimator(
        getattr(ours, name)(), expected_failed_checks=EXEMPTIONS.get(name), on_skip=None
    )


@pytest.fixture
def frame(rng):
    x = pd.DataFrame(rng.normal(size=(50, 3)) * [1, 5, 0.2], columns=["a", "b", "c"])
    return x, x.a - x.b / 4 + rng.normal(size=50) + 1e6


@pytest.mark.parametrize(
    ("name", "options", "theirs", "rtol"),
    [
        ("LinearRegression", {}, {}, 1e-9),
        ("RidgeCV", {"alphas": [0.1, 3.0, 90.0]}, {}, 1e-9),
        ("Lasso", {"alpha": 0.1}, {"tol": 1e-13}, 1e-9),
        ("ElasticNet", {"alpha": 0.1, "l1_ratio": 0.3}, {"tol": 1e-13}, 1e-9),
        ("LassoCV", {"alphas": [1, 0.1, 0.01], "cv": TimeSeriesSplit(3)}, {"tol": 1e-13}, 1e-9),
        ("BayesianRidge", {}, {"tol": 1e-10}, 1e-2),
    ],
)
def test_regressors_give_scikit_learns_numbers_in_float64(frame, name, options, theirs, rtol):
    fit = getattr(ours, name)(**options).fit(*frame)
    peer = getattr(linear_model, name)(**options, **theirs).fit(*frame)
    assert_close(fit.coef_, peer.coef_, rtol)
    assert_close(
        pickle.loads(pickle.dumps(fit)).predict(frame[0]), peer.predict(frame[0]), rtol / 1e5
    )
    assert not jax.config.jax_enable_x64


@pytest.mark.parametrize(
    ("module", "name", "options", "theirs"),
    [
        (
            discriminant_analysis,
            "LinearDiscriminantAnalysis",
            {"shrinkage": 0.2},
            {"solver": "lsqr"},
        ),
        (discriminant_analysis, "QuadraticDiscriminantAnalysis", {"reg_param": 0.1}, {}),
        (naive_bayes, "GaussianNB", {"var_smoothing": 0}, {}),
        (
            linear_model,
            "LogisticRegression",
            {"alpha" if hasattr(linear_model.LogisticRegression(), "alpha") else "C": 0.3},
            {"solver": "newton-cholesky", "tol": 1e-12},
        ),
    ],
)
def test_classifiers_take_string_labels(frame, module, name, options, theirs):
    x, labels = frame[0], np.where(frame[1] > 1e6, "high", "low")
    fit = getattr(ours, name)(**options).fit(x, labels)
    peer = getattr(module, name)(**options, **theirs).fit(x, labels)
    assert_close(fit.predict_proba(x), peer.predict_proba(x), 1e-7)
    assert (fit.predict(x) == peer.predict(x)).all()


def test_logistic_regression_takes_alpha_or_its_inverse(frame):
    x, labels = frame[0], frame[1] > 1e6
    by_alpha, by_c = (
        ours.LogisticRegression(**o).fit(x, labels) for o in ({"alpha": 4}, {"C": 0.25})
    )
    assert_close(by_alpha.coef_, by_c.coef_)
    for options in {"alpha": 4, "C": 0.25}, {"C": 0}:
        with pytest.raises(ValueError, match="either `alpha`"):
            ours.LogisticRegression(**options).fit(x, labels)


@pytest.mark.slow
def test_lasso_cv_takes_a_count_of_alphas(frame):
    fit, peer = (module.LassoCV(alphas=7).fit(*frame) for module in (ours, linear_model))
    assert_close(fit.alphas_, peer.alphas_)


def test_lda_takes_redundant_columns():
    x, labels = datasets.make_classification(60, 6, random_state=0)
    fit = ours.LinearDiscriminantAnalysis().fit(x, labels)
    peer = discriminant_analysis.LinearDiscriminantAnalysis("lsqr").fit(x, labels)
    assert_close(fit.predict_proba(x), peer.predict_proba(x))


@pytest.mark.parametrize("centred", [False, True])
def test_covariances(frame, centred):
    fit, peer = (
        module.LedoitWolf(assume_centered=centred).fit(frame[0]) for module in (ours, covariance)
    )
    assert_close(
        (fit.shrinkage_, fit.precision_, fit.score(frame[0])),
        (peer.shrinkage_, peer.precision_, peer.score(frame[0])),
    )


def test_the_gp(frame):
    x, y = frame[0], frame[1] - 1e6
    options = {"alpha": 0.5, "optimizer": None, "normalize_y": False}
    fit = ours.GaussianProcessRegressor(gj.kernels.RBF(2.0), **options).fit(x, y)
    peer = GaussianProcessRegressor(kernels.RBF(2.0), **options).fit(x, y)
    assert_close(fit.predict(x + 1, return_std=True), peer.predict(x + 1, return_std=True))


@pytest.mark.quick
def test_a_grid_search_over_folds_compiles_once(frame, compilations):
    pipeline = make_pipeline(StandardScaler(), ours.Lasso())
    with compilations() as names:
        search = GridSearchCV(pipeline, {"lasso__alpha": [1e-3, 0.1, 10]}, cv=7).fit(*frame)
    assert search.best_params_["lasso__alpha"] < 1
    assert sum("(lasso)" in name for name in names) <= 1
