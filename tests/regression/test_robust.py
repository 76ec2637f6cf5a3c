"""Robust errors where leverages are near 1, or are 1."""

import jax
import mpmath
import numpy as np
import pytest
import statsmodels.api as sm
from oracles import assert_close

import gaussjax as gj

N = 40


@pytest.fixture
def data(rng):
    x = rng.normal(size=(N, 3))
    return x, 1 + x @ [1.0, 0.5, -2.0] + rng.normal(size=N), rng.uniform(0.5, 2, N)


@mpmath.workdps(80)
def textbook(x, y, weights, power):
    """The standard errors, and the F statistic of the slopes."""
    roots = mpmath.diag([mpmath.sqrt(weight) for weight in weights])
    x, y = roots * mpmath.matrix(sm.add_constant(x)), roots * mpmath.matrix(y)
    solver = (x.T * x) ** -1 * x.T
    params, hat = solver * y, x * solver
    scales = [e**2 / (1 - hat[i, i]) ** power for i, e in enumerate(y - x * params)]
    cov = solver * mpmath.diag(scales) * solver.T
    statistic = (params[1:, 0].T * cov[1:, 1:] ** -1 * params[1:, 0])[0] / 3
    return np.array([float(mpmath.sqrt(cov[j, j])) for j in range(4)]), float(statistic)


@pytest.mark.parametrize("power", [1, 2])
@pytest.mark.parametrize("code", [99, 99999, 9999999, 1e9])
@pytest.mark.parametrize(
    "cells", [([0], [0]), ([0, 0], [0, 1]), ([0, 1], [0, 2])], ids=["one", "row", "two rows"]
)
def test_errors_with_far_rows(data, way, power, code, cells):
    x, y, weights = map(way.exact, data)
    x[cells] = code
    fit = gj.ols(way(x), way(y), weights=way(weights), robust=f"HC{power + 1}")
    assert_close((fit.std_errors, fit.f_test().statistic), textbook(x, y, weights, power), 1e-5)


def test_derivatives_with_a_far_row(data, rng):
    (x, y, weights), change = data, rng.normal(size=(N, 3))
    x[0, 0] = 9999999

    def error(step):
        return gj.ols(x + step * change, y, weights=weights, robust="HC3").std_errors[1]

    above, below = (textbook(x + h * change, y, weights, 2)[0][1] for h in (1e-5, -1e-5))
    assert_close(jax.grad(error)(0.0), (above - below) / 2e-5, 1e-5)


@pytest.mark.parametrize("robust", ["HC2", "HC3"])
def test_only_what_rests_on_a_row_of_leverage_one_has_no_error(data, way, robust):
    x, y, weights = map(way.exact, data)
    x[:, 2] = np.arange(N) == 7
    others = np.arange(N) != 7
    peer = sm.WLS(y[others], sm.add_constant(x[others, :2]), weights[others]).fit(cov_type=robust)
    fit = gj.ols(way(x), way(y), weights=way(weights), robust=robust)
    assert_close(fit.std_errors[:3], peer.bse, way.rtol())
    assert_close(fit.f_test(np.eye(4)[1:3]).statistic, peer.fvalue, way.rtol())
    assert np.isnan(fit.std_errors[3])
    assert np.isnan(fit.predictive(way(x)).latent_var).tolist() == (~others).tolist()
    assert "leverage 1" in fit.summary().splitlines()[-1]
    for ask in (fit.f_test, lambda: fit.sampling_distribution):
        with pytest.raises(ValueError, match="passes through exactly"):
            ask()


def test_hc1_is_defined_at_a_leverage_of_one(data, way):
    x, y, weights = map(way.exact, data)
    x[:, 2] = np.arange(N) == 7
    fit = gj.ols(way(x), way(y), weights=way(weights), robust="HC1")
    peer = sm.WLS(y, sm.add_constant(x), weights).fit(cov_type="HC1")
    assert_close(fit.std_errors, peer.bse, way.rtol())


def test_far_rows_are_found_among_many_blocks(rng):
    x, y = rng.normal(size=(2, 20_001))
    x[-2] = 1e9
    slope = np.polyfit(np.delete(x, -2), np.delete(y, -2), 1)[0] - np.polyfit(x, y, 1)[0]
    assert_close(gj.ols(x, y, robust="HC3").std_errors[1], abs(slope), 1e-5)


def test_a_group_without_residuals_has_no_variance(rng):
    x = np.eye(2)[np.arange(N) % 2]
    y = x[:, 0] * rng.normal(size=N)
    cov = gj.ols(x, y, intercept=False, robust="HC0").sampling_distribution.cov
    assert_close(cov[0, 0], y[::2].var() / 20)
    assert cov[1, 1] == 0
