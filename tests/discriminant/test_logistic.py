import numpy as np
import pytest
from oracles import assert_close
from sklearn import datasets
from sklearn.linear_model import LogisticRegression

import gaussjax as gj


def peer(x, labels, alpha, weights=None):
    model = LogisticRegression(solver="newton-cholesky", tol=1e-13)
    # scikit-learn 1.10 replaced C with alpha.
    strength = (
        {"alpha": alpha} if hasattr(model, "alpha") else {"C": 1 / alpha if alpha else np.inf}
    )
    return model.set_params(**strength).fit(x, labels, weights)


@pytest.mark.parametrize(("d", "penalty"), [(4, 0.0), (4, 3.0), (100, 3.0)])
def test_it_matches_scikit_learn(rng, d, penalty):
    x, weights = rng.normal(size=(80, d)) * rng.uniform(0.1, 9, d), rng.uniform(0.5, 2, 80)
    labels = (x[:, :3] / x[:, :3].std(0) + rng.gumbel(size=(80, 3))).argmax(1)
    fit = gj.logistic_regression(x, labels, penalty, weights=weights)
    other = peer(x, labels, penalty, weights)
    assert_close(fit.predict_proba(x), other.predict_proba(x), 1e-6)
    assert_close(fit.coef, other.coef_ - other.coef_.mean(0), 1e-6)


@pytest.mark.parametrize(("dtype", "rtol"), [("float64", 1e-6), ("float32", 2e-3)])
def test_raw_units_and_an_empty_class(dtype, rtol):
    x, labels = datasets.load_breast_cancer(return_X_y=True)
    proba = gj.logistic_regression(x.astype(dtype), 2 * labels, 0.5).predict_proba(x)
    assert_close(proba[:, ::2], peer(x, labels, 0.5 / 2).predict_proba(x), rtol)
    assert not proba[:, 1].any()


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_separable_classes_need_a_penalty_and_nearly_separable_ones_do_not(dtype):
    x, labels = datasets.load_iris(return_X_y=True)
    with pytest.raises(ValueError, match=r"separates.*penalty"):
        gj.logistic_regression(x.astype(dtype), labels, weights=labels >= 0)
    fit = gj.logistic_regression(x.astype(dtype), labels, weights=labels > 0)
    assert_close(fit.coef[2] - fit.coef[1], peer(x[50:], labels[50:], 1e-12).coef_[0], 1e-3)
