import jax
import mpmath
import numpy as np
import pytest
import textbook
from oracles import assert_close, peak_bytes
from sklearn.linear_model import Ridge

import gaussjax as gj

shapes = pytest.mark.parametrize("shape", [(30, 5), (12, 40)], ids=["tall", "wide"])


def data(rng, shape):
    x = rng.normal(size=shape) * rng.uniform(0.5, 3, shape[1]) + 2
    return x, x[:, 0] - x[:, 1] + rng.normal(size=len(x)), rng.uniform(0.5, 2, len(x))


@pytest.mark.quick
@shapes
@pytest.mark.parametrize("intercept", [True, False])
def test_ridge_matches_scikit_learn(rng, shape, intercept):
    x, y, weights = data(rng, shape)
    fit = gj.ridge(x, y, 3.0, weights=weights, intercept=intercept)
    peer = Ridge(3.0, fit_intercept=intercept).fit(x, y, weights)
    assert_close((fit.coef, fit.intercept), (peer.coef_, peer.intercept_))
    centred = np.sqrt(weights)[:, None] * (x - intercept * np.average(x, 0, weights))
    power = np.linalg.svdvals(centred) ** 2
    assert_close(fit.effective_df, (power / (power + 3)).sum())


@shapes
def test_leave_one_out_is_that_of_refits(rng, shape):
    (x, y, weights), penalties = data(rng, shape), np.array([1e-9, 2.0, 50.0])
    weights[3] = 0

    def refit(penalty, i):
        fit = gj.ridge(x, y, penalty, weights=weights * (np.arange(len(x)) != i), intercept=True)
        return (y[i] - fit.predict(x)[i]) ** 2

    errors = [np.average([refit(p, i) for i in range(len(x))], 0, weights) for p in penalties]
    fit = gj.ridge_cv(x, y, penalties, weights=weights)
    assert_close(fit.errors, np.array(errors), 1e-8)
    assert fit.penalty == penalties[np.argmin(errors)]


@shapes
def test_columns_of_very_different_sizes_keep_their_digits(rng, shape):
    x, y, _ = data(rng, shape)
    x *= np.where(np.arange(shape[1]) == 2, 1e8, 0.1)
    with mpmath.workdps(60):
        centred = mpmath.matrix(x - x.mean(0))
        system = centred.T * centred + 0.01 * mpmath.eye(shape[1])
        exact = np.array(mpmath.lu_solve(system, centred.T * mpmath.matrix(y)).tolist(), float)[
            :, 0
        ]
    assert_close(gj.ridge(x, y, 0.01).coef * x.std(0), exact * x.std(0), 1e-6)


def test_errors_have_derivatives_at_repeated_singular_values(rng):
    x, y = np.vstack([np.eye(4), -np.eye(4)]), rng.normal(size=8)
    way = rng.normal(size=x.shape)

    def error(step):
        return gj.ridge_cv(x + step * way, y, [0.5]).errors[0]

    assert_close(jax.grad(error)(0.0), (error(1e-6) - error(-1e-6)) / 2e-6, 1e-6)


def test_default_penalties_follow_the_units(rng):
    x, y, _ = data(rng, (30, 5))
    fit, scaled = gj.ridge_cv(x, y), gj.ridge_cv(1e6 * x, y)
    assert fit.penalties[0] < fit.penalty < fit.penalties[-1]
    assert_close(1e6 * scaled.coef, fit.coef)
    with pytest.raises(ValueError, match="`penalty` must be finite and not negative"):
        gj.ridge(x, y, -1.0)


@pytest.mark.parametrize(
    "fit",
    [gj.ridge_cv, lambda x, y: gj.lasso(x, y, 1.0), gj.bayesian_regression],
    ids=["ridge", "lasso", "bayesian"],
)
def test_a_wide_fit_is_linear_in_memory(fit):
    assert peak_bytes(fit, (200, 200_000), (200,)) < 1.8e9


def test_among_equal_errors_the_largest_penalty_is_chosen(rng):
    x, y, _ = data(rng, (30, 5))
    fit = gj.ridge_cv(x, y, weights=np.arange(30) < 2)
    assert fit.penalty == fit.penalties.max()


@pytest.mark.parametrize(("dtype", "gap"), [("float32", 1e-4), ("float64", 1e-8)])
def test_a_large_constant_beside_nearly_equal_columns_gets_no_coefficient(rng, dtype, gap):
    first, second, y = rng.normal(size=(3, 20)).astype(dtype)
    x = np.column_stack([first, first + gap * second, np.ones_like(y)])
    expected = gj.ridge(x[:, :2], y, gap / 100)
    for constant in 1.234 * 10.0 ** np.arange(0, 19, 2):
        fit = gj.ridge(x * np.array([1, 1, constant], dtype), y, gap / 100)
        assert fit.coef[2] == 0
        assert_close((fit.coef[:2], fit.intercept), (expected.coef, expected.intercept), gap**0.5)


def refitted_errors(x, y, penalties):
    """By an SVD without each row in turn."""
    misses = []
    for i in range(len(x)):
        others, targets = np.delete(x, i, 0), np.delete(y, i)
        u, s, vt = np.linalg.svd(others - others.mean(0), full_matrices=False)
        gains = s[:, None] / (s[:, None] ** 2 + penalties)
        moves = (vt @ (x[i] - others.mean(0)) * ((targets - targets.mean()) @ u)) @ gains
        misses.append(y[i] - targets.mean() - moves)
    return np.mean(np.square(misses), 0)


@pytest.mark.parametrize("code", [99999, 9999999, 1e9])
@pytest.mark.parametrize("columns", [[0], [0, 1]])
def test_leave_one_out_with_a_far_row_and_a_lone_dummy(rng, code, columns):
    (x, y, _), penalties = data(rng, (30, 5)), np.array([1e-9, 2.0, 50.0])
    x[0, columns], x[:, 4] = code, np.arange(30) == 1
    assert_close(gj.ridge_cv(x, y, penalties).errors, refitted_errors(x, y, penalties), 1e-5)
    assert gj.ridge_cv(x, y, 0 * penalties).errors[0] == np.inf


@pytest.mark.parametrize("shape", [(60, 40), (30, 80)], ids=["tall", "wide"])
@pytest.mark.parametrize("noise", [1e-7, 1e-3, np.inf])
def test_the_default_search_finds_the_best_penalty_for_spectra(rng, way, shape, noise):
    peaks = np.exp(-(((np.linspace(0, 1, shape[1]) - np.linspace(0, 1, 12)[:, None]) / 0.3) ** 2))
    amounts = rng.uniform(size=(shape[0], 12))
    x = way(amounts @ peaks + 1e-9 * rng.normal(size=shape))
    y = way(amounts[:, 5] / noise + rng.normal(size=shape[0]))
    fit, x, y = gj.ridge_cv(x, y), way.exact(x), way.exact(y)
    best = refitted_errors(x, y, np.geomspace(1e-22, 1e10, 200)).min()
    assert fit.errors.min() < 1.02 * best
    assert_close(fit.errors.min(), refitted_errors(x, y, np.array([float(fit.penalty)]))[0], 1e-4)


def test_a_column_that_varies_only_by_rounding_is_not_standardised_into_data(rng):
    x, y, _ = data(rng, (30, 5))
    x[:, 4] = np.where(y > np.median(y), 0.3, 0.1 + 0.2)
    expected = Ridge(1.0).fit(x[:, :4] / x[:, :4].std(0), y).predict(x[:, :4] / x[:, :4].std(0))
    assert_close(gj.ridge(x, y, 1.0, standardize=True).predict(x), expected)


def test_leave_one_out_with_every_dummy_lone_categories_and_raw_units():
    rng = np.random.default_rng(4)
    groups = np.eye(45)[np.append(np.arange(45), rng.integers(4, 45, 375))]
    x = np.column_stack([rng.lognormal([8, 5, 2, 8.5], 1, (420, 4)) * 1e4, groups])
    y = x[:, 2] / x[:, 2].std() + groups @ rng.normal(size=45) + rng.normal(size=420)
    expected = textbook.ridge_loo_error(x, y, 1.5)
    for _ in range(60):  # The order decides the rounding in the direction that has no length.
        order = rng.permutation(420)
        assert_close(gj.ridge_cv(x[order], y[order], [1.5]).errors[0], expected)
