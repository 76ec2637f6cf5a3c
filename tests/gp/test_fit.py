import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pytest
from oracles import assert_close, gp_evidence
from scipy import optimize
from statsmodels.datasets import co2

import gaussjax as gj
from gaussjax.kernels import RBF, Constant, Linear, Periodic

DEFAULT_START = gj.GP(RBF(), noise=1.0)


@pytest.fixture
def wave(rng):
    x = rng.uniform(0, 13, 50)
    return x, np.sin(x) + 0.1 * rng.normal(size=50)


def peak(x, y, start):
    """The evidence of an RBF model at its peak near ``start``, and the parameters there."""

    def loss(logs):
        return -gp_evidence(gj.GP(RBF(*np.exp(logs[:2])), np.exp(logs[2])), x, y)

    best = optimize.minimize(loss, np.log(start), method="Nelder-Mead", tol=1e-8)
    return -best.fun, tuple(np.exp(best.x))


@pytest.mark.quick
@pytest.mark.parametrize(("x_unit", "y_unit"), [(1, 1), (1.5e4, 1e6), (1e-6, 1e-9)])
def test_the_peak_is_found_from_default_values_in_any_units(x_unit, y_unit, wave):
    x, y = x_unit * wave[0], y_unit * wave[1]
    fit = gj.fit_gp(x, y, DEFAULT_START)
    evidence, parameters = peak(x, y, [2 * x_unit, y_unit**2, 0.01 * y_unit**2])
    assert fit.converged
    assert_close(fit.log_evidence, evidence, atol=1e-6)
    assert_close(fit.gp, parameters, 1e-3)


def split_co2(rule):
    series = co2.load_pandas().data["co2"].resample(rule).mean().dropna()
    time = series.index.year + (series.index.day_of_year - 1) / 365.25
    held_out = np.random.default_rng(0).permutation(len(series)) < len(series) // 5
    return time.to_numpy(), series.to_numpy(), held_out


def rmse(prediction, y):
    return np.sqrt(np.mean((prediction.mean - y) ** 2))


@pytest.mark.parametrize(("dtype", "wrap"), [("float64", lambda f: f), ("float32", jax.jit)])
def test_the_default_fit_finds_the_seasonal_cycle(dtype, wrap):
    time, ppm, held_out = split_co2("MS")
    fit = wrap(gj.fit_gp)(time[~held_out].astype(dtype), ppm[~held_out].astype(dtype))
    assert fit.converged
    assert fit.log_evidence.dtype == dtype
    assert rmse(fit.predict(time[held_out]), ppm[held_out]) < 0.5


def test_ragged_series_fit_under_vmap(x64_off):
    time, ppm, held_out = split_co2("MS")
    within = np.arange(len(time)) < np.array([[len(time)], [300], [140]])
    kept = within & ~held_out
    fit_all = jax.vmap(lambda x, y, weights: gj.fit_gp(x, y, weights=weights))
    fits = fit_all(np.where(kept, time, 0), np.where(kept, ppm, np.nan), kept)
    means = jax.vmap(lambda fit: fit.predict(time).mean)(fits)
    assert fits.converged.all()
    assert (np.mean(np.square(np.asarray(means) - ppm), 1, where=within & held_out) < 0.25).all()


def test_the_survey_of_a_long_series_sees_its_short_cycle(capsys):
    time, ppm, held_out = split_co2("2W")
    fit = gj.fit_gp(time[~held_out], ppm[~held_out], progress=True)
    assert rmse(fit.predict(time[held_out]), ppm[held_out]) < 0.5
    assert f"{fit.log_evidence:.3f}  converged" in capsys.readouterr().err


def test_given_values_beat_a_survey_that_did_worse(rng):
    x = rng.uniform(0, 13, 800)
    y = np.sin(x) + 0.1 * rng.normal(size=800)
    best = gj.fit_gp(x, y, DEFAULT_START, max_steps=100)
    assert gj.fit_gp(x, y, best.gp, max_steps=0).log_evidence > best.log_evidence - 1e-6


def test_fixed_parameters_and_shapes_are_kept(wave):
    gp = gj.GP(RBF([3.0]) * Periodic(period=2 * np.pi) + Linear(), noise=0.02, mean=0.0)
    fit = gj.fit_gp(*wave, gp, fixed=["period", "kernel.terms[0].terms[1].variance", "noise"])
    assert jax.tree.map(np.shape, fit.gp).__repr__() == jax.tree.map(np.shape, gp).__repr__()
    periodic = fit.gp.kernel.terms[0].terms[1]
    assert (periodic.period, periodic.variance, fit.gp.noise) == (2 * np.pi, 1, 0.02)
    assert fit.log_evidence > gp.log_evidence(*wave) + 1


def test_all_parameters_may_be_fixed(wave):
    fit = gj.fit_gp(*wave, DEFAULT_START, fixed=["kernel", "noise"])
    assert fit.converged
    assert_close(fit.log_evidence, DEFAULT_START.log_evidence(*wave))


def test_one_start_keeps_to_the_given_values(wave):
    fit = gj.fit_gp(*wave, DEFAULT_START, starts=1, max_steps=0)
    assert_close(fit.gp, DEFAULT_START)
    assert (fit.steps, fit.converged) == (0, False)
    assert gj.fit_gp(*wave, DEFAULT_START, starts=1, max_steps=3).steps == 3


@pytest.mark.parametrize(
    ("optimizer", "dtype"), [(optax.adam(0.1), "float64"), (optax.lbfgs(), "float32")]
)
def test_other_optimisers_reach_the_peak(optimizer, dtype, wave):
    fit = gj.fit_gp(*np.array(wave, dtype), DEFAULT_START, optimizer=optimizer, starts=1)
    assert_close(fit.log_evidence, peak(*wave, [2, 1, 0.01])[0], atol=0.01)


def test_running_out_of_the_default_budget_raises_with_the_result(wave):
    with pytest.raises(gj.ConvergenceError, match="2000 steps") as error:
        gj.fit_gp(*wave, DEFAULT_START, optimizer=optax.sgd(1e-6), starts=1)
    assert error.value.result.log_evidence > DEFAULT_START.log_evidence(*wave)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    "target",
    [
        lambda x: np.sin(x[:, 0]),
        lambda x: 3 * x[:, 0],
        lambda x: 0 * x[:, 0] + 2.5,
        lambda x: 0 * x[:, 0],
    ],
)
def test_noiseless_targets_with_a_constant_column_and_repeats(dtype, target, rng):
    x = np.column_stack([rng.uniform(0, 6, 30).repeat(2), np.full(60, 1e6)]).astype(dtype)
    fit = gj.fit_gp(x, target(x))
    prediction = fit.predict(x)
    assert_close(prediction.mean, target(x), np.finfo(dtype).eps, atol=2e-6 * target(x).std())
    assert np.isfinite(prediction.log_prob(target(x))).all()


def test_one_row():
    assert_close(gj.fit_gp([1.0], [3.0]).predict([1.0]).mean, np.array([3.0]))


def test_a_fit_on_a_frame_checks_its_columns(wave):
    fit = gj.fit_gp(pd.DataFrame({"time": wave[0]}), wave[1], DEFAULT_START)
    with pytest.raises(ValueError, match="fitted on"):
        fit.predict(pd.DataFrame({"depth": [1.0]}))


def test_a_module_is_fitted_and_comes_back_whole(wave):
    x, y = wave
    line = eqx.nn.Linear(1, "scalar", key=jax.random.key(0))
    fit = gj.fit_gp(x, y + 2 * x, gj.GP(RBF(), 0.1, mean=line), starts=2)
    assert isinstance(fit.gp.mean, eqx.nn.Linear)
    assert_close(fit.gp.mean.weight[0, 0], 2.0, 0.1)


def test_the_derivative_of_a_fit_ignores_flat_directions(wave):
    x, y = wave

    def forecast(kernel):
        def function(shift):
            gp = gj.GP(kernel, 0.1, mean=lambda point: shift * jnp.cos(point[0]))
            return gj.fit_gp(x, y, gp, starts=1).predict([14.0]).mean[0]

        return jax.jit(jax.value_and_grad(function))(0.5)

    assert_close(forecast(Constant() * RBF()), forecast(RBF()), 1e-3)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"fixed": "periods"}, "no parameter 'periods'. It has: kernel.lengthscale, kernel.var"),
        ({"weights": np.zeros(3)}, "no rows"),
        ({"x": [], "y": []}, "no rows"),
        ({"starts": 0}, "`starts` must be at least 1"),
        ({"gp": RBF()}, "`gp` must be a GP"),
        ({"gp": gj.GP(RBF([1, 1]), 1)}, "`lengthscale` has shape"),
        ({"gp": gj.GP(RBF(), 0), "fixed": "noise"}, "noise is fixed"),
    ],
)
def test_impossible_fits_are_named(changes, words):
    with pytest.raises(ValueError, match=words):
        gj.fit_gp(**{"x": [0.0, 1.0, 1.0], "y": [0.0, 1.0, 2.0]} | changes)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_lengthscales_stop_where_whole_numbers_no_longer_tell_them_apart(dtype):
    y = np.tile([1, 2], 10).astype(dtype)
    for seed in range(12):
        x = np.floor(3 * np.random.RandomState(seed).uniform(size=(20, 5))).astype(dtype)
        fit = gj.fit_gp(x, y)
        assert fit.gp.kernel.lengthscale.min() > 1e-3
        assert np.isfinite(fit.predict(x + 100).mean).all()


def long_double_evidence(gp, x, y):
    """That of the default model on one column, by Gaussian elimination."""
    x, value = np.longdouble(x), 0
    s = np.sqrt(np.longdouble(5)) * np.abs(x[:, None] - x) / float(gp.kernel.lengthscale[0])
    cov = float(gp.kernel.variance) * (1 + s + s * s / 3) * np.exp(-s)
    cov, residual = cov + float(gp.noise) * np.eye(len(x)), np.longdouble(y) - float(gp.mean)
    while len(cov):
        value -= (residual[0] ** 2 / cov[0, 0] + np.log(2 * np.pi * cov[0, 0])) / 2
        gain = cov[1:, 0] / cov[0, 0]
        cov, residual = cov[1:, 1:] - np.outer(gain, cov[0, 1:]), residual[1:] - gain * residual[0]
    return float(value)


@pytest.mark.parametrize("num_inducing", [None, 30])
@pytest.mark.parametrize(("slope", "std"), [(300, 0.2), (30, 0.01), (3000, 0.5)])
def test_small_noise_on_a_steep_trend(slope, std, num_inducing, way, rng):
    x, errors = way.exact(np.sort(rng.uniform(0, 12, 200))), std * rng.normal(size=200)
    y = way.exact(slope * x + 5 * std * np.sin(x) + errors)
    fit = gj.fit_gp(way(x), way(y), num_inducing=num_inducing)
    assert_close(fit.gp.noise, errors.var(), 0.1)
    # Here the rounding of a float64 kernel matrix moves an evidence by a tenth of a nat either way.
    below, above = (1, 0.01) if num_inducing else (0.2, 0.2)
    assert -below < fit.log_evidence - long_double_evidence(fit.gp, x, y) < above


def test_a_straight_trend_does_not_inflate_the_noise(x64_off, rng):
    x, errors = np.sort(rng.uniform(0, 30, 100)), 0.01 * rng.normal(size=100)
    assert_close(gj.fit_gp(x, 300 * x + errors).gp.noise, errors.var(), 0.1)


def test_derivatives_hold_for_a_mean_on_timestamps(rng):
    t, direction = np.sort(rng.uniform(size=40)), rng.normal(size=40)
    y = 3 * t + np.sin(9 * t) + 0.1 * rng.normal(size=40)
    line = jax.tree_util.Partial(lambda a, b, x: a + b * x[0], np.zeros(()), np.zeros(()))

    def fitted(y, x):
        gp = gj.fit_gp(x, y, gj.GP(gj.kernels.RBF(200.0), 0.01, line), starts=1).gp
        return jnp.array([1e3 * gp.mean.args[1], gp.kernel.lengthscale / 1e3])

    slopes = jax.jit(lambda y, x: jax.jvp(lambda y: fitted(y, x), (y,), (direction,)))
    (above, _), (below, _) = (slopes(y + h * direction, 1e3 * t) for h in (1e-3, -1e-3))
    for origin in 0, 1.7e9:
        np.testing.assert_allclose(slopes(y, origin + 1e3 * t)[1], (above - below) / 2e-3, 1e-2)
