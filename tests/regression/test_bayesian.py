import jax
import numpy as np
import pytest
from oracles import assert_close, random_cov
from scipy import optimize, stats

import gaussjax as gj

shapes = pytest.mark.parametrize("shape", [(30, 4), (12, 300)], ids=["tall", "wide"])


def data(rng, shape):
    x = rng.normal(size=shape) + 1
    return x, 2 * x[:, 0] - x[:, 1] + 0.5 * rng.normal(size=len(x)) + 4


def evidence(x, y, mean, cov, noise, weights=None):
    weights = np.ones(len(x)) if weights is None else weights
    x, y = x - np.average(x, 0, weights), y - np.average(y, 0, weights)
    marginal = stats.multivariate_normal(x @ mean, x @ cov @ x.T + np.diag(noise / weights))
    return marginal.logpdf(y) + np.log(2 * np.pi * noise / weights.sum()) / 2


@pytest.mark.quick
@shapes
def test_posterior_evidence_and_updates_are_the_textbook_ones(rng, shape):
    (x, y), (n, d) = data(rng, shape), shape
    mean, cov, weights = rng.normal(size=d), random_cov(rng, d), rng.uniform(0.5, 2, n)
    design = np.column_stack([np.ones(n), x])
    before = np.pad(np.linalg.inv(cov), ((1, 0), (1, 0)))
    after = np.linalg.inv(before + design.T * weights @ design / 0.3)
    centre = after @ (design.T @ (weights * y) / 0.3 + before[:, 1:] @ mean)

    prior, first = gj.Gaussian(mean, cov), np.arange(n) < 3
    whole = gj.bayesian_regression(x, y, prior, 0.3, weights=weights)
    start = gj.bayesian_regression(x, y, prior, 0.3, weights=weights * first)
    for fit in (whole, start.update(x, y, weights=weights * ~first)):
        assert_close((fit.posterior.mean, fit.posterior.cov), (centre, after), 1e-8)
        assert_close(fit.log_evidence, evidence(x, y, mean, cov, 0.3, weights))
        prediction = fit.predictive(x)
        assert_close(prediction.mean, design @ centre, 1e-8)
        assert_close(prediction.observed_var, np.diag(design @ after @ design.T) + 0.3, 1e-8)


@shapes
def test_it_agrees_with_ridge_and_with_a_linear_kernel(rng, shape):
    x, y = data(rng, shape)
    prior = gj.Gaussian(np.zeros(shape[1]), 2.0)
    assert_close(gj.bayesian_regression(x, y, prior, 0.5).coef, gj.ridge(x, y, 0.25).coef)
    fit = gj.bayesian_regression(x, y, prior, 0.5, intercept=False)
    posterior = gj.GP(gj.kernels.Linear(2.0), 0.5).condition(x, y)
    assert_close(fit.log_evidence, posterior.log_evidence)
    assert_close(fit.predictive(x + 1), posterior.predict(x + 1))


def test_updates_can_be_the_carry_of_a_scan(rng):
    (x, y), prior = data(rng, (30, 4)), gj.Gaussian(np.zeros(4), 1.0)
    start = gj.bayesian_regression(x[:1], y[:1], prior, 0.3)
    end, _ = jax.lax.scan(
        lambda fit, row: (fit.update(*row), None), start, (x[1:, None], y[1:, None])
    )
    assert_close(end.log_evidence, evidence(x, y, np.zeros(4), np.eye(4), 0.3))


@shapes
@pytest.mark.parametrize("given", [None, "noise", "prior"])
def test_what_is_not_given_maximises_the_evidence(rng, shape, given):
    (x, y), d = data(rng, shape), shape[1]
    known = {"noise": 0.4, "prior": gj.Gaussian(np.zeros(d), 0.003)}

    def loss(logs):
        variance = 0.003 if given == "prior" else np.exp(logs[0])
        noise = 0.4 if given == "noise" else np.exp(logs[1]) + 1e-6
        return -evidence(x, y, np.zeros(d), variance * np.eye(d), noise)

    best = min(optimize.minimize(loss, [start, 0], method="Nelder-Mead").fun for start in (-6, 0))
    fit = gj.bayesian_regression(x, y, **{given: known[given]} if given else {})
    assert -best - 1e-6 <= fit.log_evidence <= -best + 1e-3


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_ard_prunes_useless_columns_in_any_units(rng, dtype):
    x, y = data(rng, (200, 10))
    units = 10 ** rng.uniform(-3, 3, 10)
    fit = gj.bayesian_regression((x * units).astype(dtype), y.astype(dtype), ard=True)
    std, coef = fit.prior.std * units, fit.coef * units
    assert_close(std[:2], np.array([2.0, 1.0]), 0.05)
    # At a peak of the evidence, each prior variance is the posterior mean square.
    assert_close(std, np.hypot(coef, fit.posterior.std[1:] * units), 3e-3)
    assert (np.abs(coef) < 1e-3).sum() >= 3
    assert fit.log_evidence > gj.bayesian_regression(x, y).log_evidence + 5


def test_noiseless_and_constant_targets(rng):
    x, _ = data(rng, (30, 4))
    assert_close(gj.bayesian_regression(x, x @ [1, 2, 3, 4]).coef, np.arange(1.0, 5))
    assert_close(gj.bayesian_regression(x, np.full(30, 2.5)).predict(x), np.full(30, 2.5))


@pytest.mark.parametrize("ard", [False, True])
@pytest.mark.parametrize("std", [1e-4, 1e-8, 1e-12, 1e-13])
@pytest.mark.parametrize("dummies", [False, True])
def test_the_noise_of_precise_data_is_found(rng, ard, std, dummies):
    x, errors = rng.normal(size=(200, 10)), std * rng.normal(size=200)
    if dummies:
        x[:, :3] = np.eye(3)[np.arange(200) % 3]
    y = x[:, :5] @ [3, 1, -1, 2, 0.5] + errors
    fit = gj.bayesian_regression(x, y, ard=ard)
    assert_close(fit.noise, errors.var(), 0.05)
    assert np.abs(fit.predict(x) - y).max() < 5 * std


@pytest.mark.parametrize("std", [1e-3, 1e-7, 1e-11])
def test_a_wide_precise_fit_has_the_posterior_of_its_few_columns(rng, std):
    x, variances = rng.normal(size=(12, 300)), np.where(np.arange(300) < 2, 1, 1e-50)
    y = x[:, :2] @ [2, -1] + std * rng.normal(size=12)
    wide = gj.bayesian_regression(x, y, gj.Gaussian(np.zeros(300), variances), std**2)
    coef, (rss,), *_ = np.linalg.lstsq(x[:, :2] - x[:, :2].mean(0), y - y.mean())
    assert np.abs(wide.coef[:2] - coef).max() < 0.01 * std

    def evidence(log_noise):
        prior = gj.Gaussian(np.zeros(300), variances)
        return gj.bayesian_regression(x, y, prior, std**2 * jax.numpy.exp(log_noise)).log_evidence

    assert_close(jax.grad(evidence)(0.0), (rss / std**2 - 9) / 2, atol=1e-2)


@pytest.mark.parametrize("std", [1e-2, 1e-6, 1e-11])
def test_wide_ard_recovers_a_sparse_precise_model(rng, std):
    x = rng.normal(size=(60, 300))
    y = x[:, :2] @ [2, -1] + std * rng.normal(size=60)
    fit = gj.bayesian_regression(x, y, ard=True)
    assert np.abs(fit.coef - np.pad([2, -1], (0, 298))).max() < 2 * std
    assert fit.noise < 2 * std**2


@pytest.mark.parametrize("std", [1e-2, 1e-7, 1e-11])
def test_derivatives_in_the_weights_of_precise_rows(rng, std):
    x, prior = rng.normal(size=(30, 4)), gj.Gaussian(np.zeros(4), 1.0)
    y, first = x @ [1, 2, 3, 4] + std * rng.normal(size=30), np.arange(30) < 12
    hat = (design := np.column_stack([np.ones(30), x])) @ np.linalg.pinv(design)
    expected = (1 - np.diag(hat) - ((y - hat @ y) / std) ** 2) / 2

    def evidence(weights):
        fit = gj.bayesian_regression(x, y, prior, std**2, weights=weights * first)
        return fit.update(x, y, weights=weights * ~first).log_evidence

    # Each is a difference of terms of order 1, and the prior moves the residuals by about `std`.
    assert_close(jax.grad(evidence)(np.ones(30)), expected, atol=3e-2)
