import jax
import numpy as np
import pytest
import statsmodels.api as sm
from oracles import assert_close
from scipy import optimize, special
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


@pytest.fixture
def rows(rng):
    x = rng.normal(size=(80, 4))
    return x, (x[:, :3] + rng.gumbel(size=(80, 3))).argmax(1)


@pytest.mark.parametrize("far", [99999, 1e9, 1e12])
@pytest.mark.parametrize("penalty", [0.0, 0.5])
def test_a_far_row_that_is_explained_leaves_the_others_to_decide(rows, way, far, penalty):
    x, labels = rows
    others = peer(way.exact(x[1:]), labels[1:], penalty).coef_
    x[0, 0], labels[0] = far, 0
    fit = gj.logistic_regression(way(x), labels, penalty)
    assert_close(fit.coef, others - others.mean(0), way.rtol(1e-7))


@pytest.mark.parametrize(("n", "d"), [(80, 4), (4000, 20)], ids=["cholesky", "conjugate gradients"])
def test_far_rows_in_every_class_hold_that_column_at_0(rng, n, d):
    """In the limit they are a group of their own, in which only the column's slopes matter."""
    x = rng.normal(size=(n, d))
    labels = (x[:, :3] + rng.gumbel(size=(n, 3))).argmax(1)
    x[:3], labels[:3] = 1e9 * np.eye(d)[0], range(3)
    fit, others = gj.logistic_regression(x, labels), peer(x[3:, 1:], labels[3:], 0).coef_
    assert_close(fit.coef[:, 1:], others - others.mean(0), 1e-5)
    assert_close(fit.predict_proba(x[:1]), np.full((1, 3), 1 / 3), 1e-5)


def test_a_far_row_on_the_wrong_side(rows):
    x, labels = rows[0], (rows[1] == 0) * 1
    x[0, 0], labels[0] = 1e9, 0
    fit, others = gj.logistic_regression(x, labels), peer(x[1:, 1:], labels[1:], 0)
    assert_close(np.diff(fit.coef, axis=0)[:, 1:], others.coef_, 1e-5)
    pull = x[1:, 0] @ (labels[1:] - others.predict_proba(x[1:, 1:])[:, 1])
    assert_close(fit.predict_log_proba(x)[0, 1], np.log(pull / 1e9), 1e-6)


def is_separable(x, labels):
    """By linear programming: whether some coefficients widen a margin and narrow none."""
    ones, rows = np.eye(3), np.c_[np.ones(len(x)), x]
    margins = ((ones[labels][:, None] - ones)[..., None] * rows[:, None, None]).reshape(-1, 15)
    return (
        optimize.linprog(-margins.sum(0), -margins, 0 * margins[:, 0], bounds=(-1, 1)).fun < -1e-6
    )


def test_it_refuses_just_when_there_is_no_maximum(rng):
    verdicts = []
    for trial in range(60):
        x = np.round(rng.normal(size=(80, 4)), trial % 3)
        labels = (rng.choice([1, 8, 25]) * x[:, :3] + rng.gumbel(size=(80, 3))).argmax(1)
        x[:, 3] = np.arange(80) < rng.integers(2, 12)
        raw = x * [1, 1e4, 1, 1] + [2000, 0, 0, 0]
        verdicts.append(is_separable(x, labels))
        if verdicts[-1]:
            with pytest.raises(ValueError, match="separates"):
                gj.logistic_regression(raw, labels)
        else:
            left = np.eye(3)[labels] - gj.logistic_regression(raw, labels).predict_proba(raw)
            assert np.abs(left.T @ x).max() < 1e-9
    assert 10 < sum(verdicts) < 50


def test_every_dummy_kept_and_labels_from_one(rows, way):
    x, labels = rows
    x[:, 1:] = np.eye(3)[np.arange(80) % 3]
    fit, kept = gj.logistic_regression(way(x), labels + 1), way.exact(x[:, :3])
    expected = peer(kept, labels, 0).predict_proba(kept)
    assert_close(fit.predict_proba(way(x))[:, 1:], expected, way.rtol(1e-7))


def test_a_tiny_penalty_on_separable_classes_and_its_derivative():
    x, labels, penalty = np.array([-1.0, 1.0]), np.array([0, 1]), 1e-20
    slope = optimize.brentq(lambda w: np.log(4 * special.expit(-w) / (penalty * w)), 1, 99)
    found = jax.value_and_grad(lambda p: 2 * gj.logistic_regression(x, labels, p).coef[1, 0])
    assert_close(found(penalty), (slope, -slope / (slope + 1) / penalty), 1e-7)


def test_the_rounding_in_a_total_is_not_a_feature(way, rng):
    parts = np.round(rng.lognormal([8, 3], 0.5, (120, 2)), 2)
    labels = parts[:, 1] + 20 * rng.normal(size=120) > 22
    x = way(np.column_stack([parts, parts.sum(1)]))
    expected = sm.Logit(labels, sm.add_constant(parts)).fit(disp=0).predict()
    assert_close(gj.logistic_regression(x, labels).predict_proba(x)[:, 1], expected, 1e-5)


def test_wide_rows_with_copies_are_fitted_as_their_weights_are(rng):
    x, labels, counts = rng.uniform(size=(15, 30)), np.arange(15) % 3, rng.integers(0, 4, 15)
    weighted = gj.logistic_regression(x, labels, 1.0, weights=counts)
    copied = gj.logistic_regression(x.repeat(counts, 0), labels.repeat(counts), 1.0)
    assert counts.sum() < 30
    assert_close(copied.predict_proba(x), weighted.predict_proba(x), 1e-10)
