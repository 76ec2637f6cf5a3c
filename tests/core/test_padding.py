"""Plain calls pad their rows. That saves compilations, and never shows."""

import gc
import weakref

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from oracles import assert_close

import gaussjax as gj
from gaussjax.core.calls.public import public
from gaussjax.core.checks.arguments import Data
from gaussjax.core.transforms import tuning

GP = gj.GP(gj.kernels.Matern32(2.0), 0.1, gj.Trend())
SPARSE = gj.SparseGP(gj.kernels.RBF(2.0), 0.1, np.eye(3), mean=0.5)


def table(n, d=3):
    rng = np.random.default_rng(n)
    x = rng.normal(size=(n, d))
    return x, x[:, 0] - x[:, 1] + rng.normal(size=n), np.arange(n) % 2


def gp_answers(gp, x, y, **options):
    posterior = gp.condition(x, y, weights=np.arange(len(x)) % 4 * 1.0, **options)
    state = posterior._coefficients, posterior._state, posterior._weights
    prediction = posterior.predict(x[:3], weights=np.array([1.0, 0, 2]))
    path = posterior.sample_path(jax.random.key(0), 16)
    state += path._posterior._coefficients, path(x)
    return state, posterior.loo(), prediction, posterior.components(x), posterior.joint(x[:3]).cov


CALLS = {
    "ols": lambda x, y, _: (
        (fit := gj.ols(x, y, robust="HC3")),
        fit.leverage(x),
        fit.predict(x[:3]),
    ),
    "prediction": lambda x, y, _: (
        (prediction := gj.bayesian_regression(x, y, noise=1.0).predictive(x)),
        prediction.observed_interval(),
        prediction.log_prob(y),
    ),
    "folds": lambda x, y, _: gj.lasso_cv(x, y, [0.1, 1, 9], folds=3).errors,
    "fold_matrix": lambda x, y, k: gj.lasso_cv(x, y, [0.1, 1], folds=jnp.stack([k, 1 - k])).errors,
    "path": lambda x, y, _: gj.lasso_path(x, y, [0.1, 1, 9]).predict(x[:3]),
    "lda": lambda x, _, k: ((fit := gj.lda(x, k, num_classes=2)), fit.loo(x, k), fit.predict(x)),
    "sensors": lambda _, y, k: gj.fuse_sensors(y, k, num_sensors=2).estimate,
    "density": lambda x, *_: ((fit := gj.fit_gaussian(x)).whiten(x[:3]), fit.log_prob(x[0])),
    "basis": lambda x, *_: gj.basis.CubicSpline.from_data(x, 4)(x),
    "gp": lambda x, y, _: gp_answers(GP, x, y),
    "gp_with_capacity": lambda x, y, _: gp_answers(GP, x, y, capacity=40),
    "sparse_gp": lambda x, y, _: gp_answers(SPARSE, x, y),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_plain_call_has_the_shapes_and_values_of_an_unpadded_one(name):
    rows = table(13)
    plain, unpadded = CALLS[name](*rows), jax.jit(CALLS[name])(*rows)
    assert jax.tree.structure(plain) == jax.tree.structure(unpadded)
    assert_close(plain, unpadded, 1e-7, atol=1e-9)


def test_a_fitted_gp_holds_only_its_rows(tmp_path, x64_off):
    x, y, _ = table(13)
    fit = gj.fit_gp(x, y, starts=1)
    gj.save(tmp_path / "fit", fit)
    assert max(max(array.shape, default=0) for array in np.load(tmp_path / "fit").values()) == 13
    assert_close(fit.log_evidence, fit.gp.log_evidence(x, y))
    with pytest.raises(gj.FaultError, match="capacity"):
        fit.posterior.add(x[:1], y[:1])


@pytest.mark.quick
def test_new_row_counts_seldom_compile(compilations, x64_off):
    with compilations() as names:
        for n in range(200, 400, 5):
            x, y, _ = table(n, 7)
            gj.ridge(pd.DataFrame(x).to_numpy(), y, 1.0).predict(x)
    assert len(names) == 2
    key = jax.random.key(0)
    with compilations() as names:
        for n in range(5, 33):
            x, y, _ = table(n)
            posterior = GP.condition(x, y)
            posterior.predict(x).observed_interval()
            posterior.sample_path(key)(x[:2])
            posterior.joint(x[:2])
            assert posterior.trend.mean.shape == (4,)
    assert 0 < len(names) <= 7


def test_errors_have_the_given_shapes():
    x, y, _ = table(13)
    with pytest.raises(ValueError, match=r"\(13, 2\)"):
        gj.ols(x, y).predict(x[:, :2])
    with pytest.raises(ValueError, match=r"\(12,\).*13 rows"):
        gj.ols(x, y[:12])
    with pytest.raises(ValueError, match=r"`y` has shape \(1,\).*13 rows"):
        gj.ridge(x, 1.0, 1.0)
    with pytest.raises(ValueError, match=r"`y` has shape \(13,\).*1 rows"):
        gj.ridge(1.0, y, 1.0)
    with pytest.raises(ValueError, match="the 13 rows"):
        gj.lasso_cv(x, y, folds=14)


def test_nan_in_the_rows_is_refused_before_compiling(compilations):
    x, y, _ = table(70, 9)
    y[3] = np.nan
    with compilations() as names, pytest.raises(gj.FaultError, match="`y` holds NaN"):
        gj.fit_gp(x, y)
    assert names == []


@pytest.mark.parametrize(
    "layout", [np.asfortranarray, pd.DataFrame, lambda x: x[::-1].copy()[::-1]]
)
def test_large_tables_in_any_layout_are_copied_whole(layout):
    x, y, _ = table(5001)
    expected = np.linalg.lstsq(np.column_stack([x, x[:, 0] ** 0]), y)[0]
    assert_close(
        gj.ols(layout(x), y).predict(layout(x)), x @ expected[:3] + expected[3], atol=1e-12
    )


def test_a_process_lets_go_of_programs_that_it_has_not_used_for_long():
    @public
    def scaled(values: Data, function):
        return function(values)

    functions = [lambda values: 2 * values for _ in range(tuning.KEPT_PROGRAMS + 1)]
    oldest = weakref.ref(functions[0])
    while functions:
        assert scaled(1.0, functions.pop(0)) == 2
    gc.collect()
    assert oldest() is None
