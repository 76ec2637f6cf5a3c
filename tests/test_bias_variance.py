import jax
import numpy as np
import pytest
from oracles import assert_close

import gaussjax as gj

X, X_TEST, NOISE = np.linspace(0, 3, 20), np.array([0.2, 1.5, 3.5]), 0.25
FITS = {
    "ols": gj.ols,
    "ridge": lambda x, y: gj.ridge(x, y, 5.0),
    "gp": gj.GP(gj.kernels.RBF(2.0), 0.5, mean=1.0).condition,
}


def draw(key):
    return X, np.sin(X) + NOISE**0.5 * jax.random.normal(key, X.shape)


@pytest.mark.parametrize("name", FITS)
def test_the_closed_form_matches_simulation(name):
    exact = gj.exact_bias_variance(FITS[name], X, X_TEST, np.sin, noise=NOISE)
    simulated = gj.bias_variance(
        jax.random.key(0), FITS[name], draw, X_TEST, np.sin, noise=NOISE, repeats=20_000
    )
    np.testing.assert_allclose(simulated.variance, exact.variance, rtol=0.04)
    np.testing.assert_allclose(simulated.squared_bias, exact.squared_bias, rtol=0.02, atol=1e-3)
    assert_close(exact.error, exact.squared_bias + exact.variance + NOISE)


def test_the_variance_of_least_squares_is_the_textbook_one():
    exact = gj.exact_bias_variance(gj.ols, X, X_TEST, lambda x: 2 * x, noise=NOISE)
    assert_close(exact.variance, NOISE * (1 + (X_TEST - X.mean()) ** 2 / X.var()) / 20)
    assert exact.squared_bias.max() < 1e-25


def test_faults_are_named():
    with pytest.raises(ValueError, match="not linear"):
        gj.exact_bias_variance(lambda x, y: gj.ols(x, y**2), X, X_TEST, np.sin, noise=NOISE)
    with pytest.raises(ValueError, match="`penalty` must be"):
        gj.bias_variance(
            jax.random.key(0), lambda x, y: gj.ridge(x, y, -1.0), draw, X_TEST, np.sin, noise=NOISE
        )
