"""Which peak of the evidence a Bayesian regression finds."""

import jax
import numpy as np
import pytest
from oracles import assert_close
from scipy import linalg, optimize

import gaussjax as gj


def evidence(x, y, variances, noise, weights=None):
    """The log density of the contrasts of y, less a constant that depends on the weights."""
    root = np.ones(len(x)) if weights is None else np.sqrt(weights)
    contrasts = linalg.null_space(root[None]).T * root
    a, b = contrasts @ (x - x.mean(0)) * np.sqrt(variances), contrasts @ (y - y.mean())
    upper = np.linalg.qr(np.vstack([a.T, np.sqrt(noise) * np.eye(len(b))]), mode="r")
    whitened = linalg.solve_triangular(upper, b, trans="T")
    return -whitened @ whitened / 2 - np.log(np.abs(np.diag(upper))).sum()


def spectra(rng, n, d):
    """Smooth curves with a little roughness, and targets whose noise is 1."""
    waves = np.cos(np.pi * np.arange(12)[:, None] * np.linspace(0, 1, d))
    scores = rng.normal(size=(n, 12))
    x = scores * 0.5 ** np.arange(12) @ waves + 1e-4 * rng.normal(size=(n, d))
    return x, scores[:, :4] @ [3, -2, 2, 1] + rng.normal(size=n)


def coverage(fit, x, y):
    low, high = fit.predictive(x).observed_interval(0.95)
    return np.mean((low < y) & (y < high))


def years(rng, unit=1.0):
    """Raw powers of the year, none of which says much of the targets without the others."""
    t, others = 1990 + np.arange(120) % 30.0, rng.normal(size=(120, 5))
    y = 0.1 * (t - 2004.5) ** 2 + others[:, :2] @ [12, -8] + 5 * rng.normal(size=120)
    return np.column_stack([(unit * t[:, None]) ** [1, 2, 3], others]), y


@pytest.mark.parametrize(("d", "copies"), [(60, 4), (60, 40), (300, 15)])
def test_copies_of_wide_rows_are_weights(rng, d, copies):
    x, y = spectra(rng, 540, d)
    rows = rng.permutation(np.append(np.arange(40), rng.integers(0, 40, copies)))
    best = optimize.minimize(
        lambda logs: -evidence(x[:40], y[:40], *np.exp(logs), np.bincount(rows)),
        [0, 0],
        method="Nelder-Mead",
        options={"xatol": 1e-7, "fatol": 1e-11},
    )
    fit = gj.bayesian_regression(x[rows], y[rows])
    assert_close(np.array([fit.prior.std[0] ** 2, fit.noise]), np.exp(best.x), 1e-5)
    assert coverage(fit, x[40:], y[40:]) > 0.9


@pytest.mark.parametrize("chosen", ["ard", "noise"])
def test_copies_do_not_hide_the_noise_from_any_search(rng, chosen):
    (x, y), rows = spectra(rng, 40, 60), np.arange(44) % 40
    options = {"ard": True} if chosen == "ard" else {"prior": gj.Gaussian(np.zeros(60), 1.0)}
    fit = gj.bayesian_regression(x[rows], y[rows], **options)
    best = optimize.minimize_scalar(
        lambda log: -evidence(x, y, fit.prior.std**2, np.exp(log), np.bincount(rows))
    )
    assert_close(fit.noise, np.exp(best.x), 1e-4)
    assert 0.4 < fit.noise < 2


def test_copies_are_found_among_padding_and_under_transformations(rng):
    (x, y), rows = spectra(rng, 40, 60), np.arange(200) % 40
    masks = np.arange(200) < np.array([[40], [50]])

    def noise(scale, rows, weights):
        return gj.bayesian_regression(x[rows], scale * y[rows], weights=weights).noise

    expected = np.array([noise(1.0, np.arange(40), np.bincount(rows[mask])) for mask in masks])
    assert_close(noise(1.0, rows, masks[1]), expected[1], 1e-5)
    batched = jax.jit(jax.vmap(jax.value_and_grad(lambda s, mask: noise(s, rows, mask)), (None, 0)))
    assert_close(batched(1.0, masks), (expected, 2 * expected), 1e-5)


@pytest.mark.parametrize(("distinct", "n"), [(5, 10), (5, 100), (6, 8)])
def test_noiseless_tall_data_with_repeats_have_no_noise(rng, distinct, n):
    x = rng.normal(size=(distinct, 4))[np.arange(n) % distinct]
    fit = gj.bayesian_regression(x, x @ [1, 2, 3, 4])
    assert_close(fit.coef, np.arange(1.0, 5))
    assert fit.noise < 1e-20


def test_repeats_are_measurements_if_some_of_them_differ(rng):
    (x, y), rows = spectra(rng, 40, 60), np.arange(44) % 40
    x, y = x[rows], y[rows] + (np.arange(44) == 43)
    fit = gj.bayesian_regression(x, y)
    best = optimize.minimize_scalar(lambda log: -evidence(x, y, fit.prior.std**2, np.exp(log)))
    assert_close(fit.noise, np.exp(best.x), 1e-5)


@pytest.mark.parametrize("unit", [1, 1e-3])
def test_ard_keeps_columns_that_only_matter_together(rng, unit):
    x, y = years(rng, unit)
    fit = gj.bayesian_regression(x, y, ard=True)
    truth = np.array([400.9 / unit, 0.1 / unit**2, 0, 12, 8, 0, 0, 0])
    assert evidence(x, y, fit.prior.std**2, fit.noise) > evidence(x, y, truth**2, 25)
    assert 18 < fit.noise < 32


@pytest.mark.parametrize("kind", ["years", "spectra"])
def test_ard_beats_a_shared_variance_and_no_column_can_improve_it(rng, kind):
    x, y = years(rng) if kind == "years" else spectra(rng, 44, 60)
    fit = gj.bayesian_regression(x, y, ard=True)
    for standardize in (False, True):
        assert fit.log_evidence > gj.bayesian_regression(x, y, standardize=standardize).log_evidence
    variances = np.asarray(fit.prior.std) ** 2
    reached = evidence(x, y, variances, fit.noise)
    for column, scale in zip(np.eye(x.shape[1]), x.var(0), strict=True):
        for variance in np.logspace(-3, 9, 13) / scale:
            changed = np.where(column, variance, variances)
            assert evidence(x, y, changed, fit.noise) < reached + 1e-4


def test_wide_ard_has_no_error_bars_if_it_has_fitted_the_noise(rng):
    x = rng.normal(size=(60, 100))
    with pytest.raises(ValueError, match="noise of 0"):
        gj.bayesian_regression(x, x[:, :3].sum(1) + rng.normal(size=60), ard=True).predictive(x)
    noiseless = gj.bayesian_regression(x, x[:, :3].sum(1), ard=True).predictive(-x)
    assert_close(noiseless.mean, -x[:, :3].sum(1), atol=1e-12)
