"""Second derivatives through loops, which must keep a custom rule."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from oracles import assert_close

import gaussjax as gj

_rng = np.random.default_rng(0)
MANY = _rng.normal(size=(9001, 2))
X, Y = MANY[:20], MANY[:20, 0] + _rng.normal(size=20)


def bent(x, t):
    return x + t * x**2


def assert_curvature_matches_slopes(function):
    both = jax.jit(jax.value_and_grad(jax.grad(function)))
    above, below = both(0.3 + 1e-5)[0], both(0.3 - 1e-5)[0]
    assert_close(both(0.3)[1], (above - below) / 2e-5, 1e-6)


def tiny(t):
    return gj.Gaussian(0.0, t * np.ones(2)).observe(np.zeros(2), X[:2], 1.0).log_prob(X[3])


IN_A_LOOP = {
    "ridge": lambda t: gj.ridge(bent(X, t), Y, 1.0).coef[0],
    "gp": lambda t: gj.GP(gj.kernels.Matern52(t), 0.1).log_evidence(X, Y),
    "tiny": tiny,
}
SLOW = {
    "lasso": lambda t: gj.lasso(bent(X, t), Y, 1.0).coef[0],
    "logistic": lambda t: gj.logistic_regression(bent(X, t), Y > 0, 1.0).coef[0, 0],
    "bayesian": lambda t: gj.bayesian_regression(bent(X, t), Y).coef[0],
    "fisher": lambda t: gj.lda(bent(X, t), np.arange(20) % 3).scalings[0, 0],
    "qr": lambda t: gj.Gaussian(0.0, np.ones(2)).observe(Y, bent(X, t), 1.0).mean[0],
}


@pytest.mark.parametrize(
    "function",
    [
        pytest.param(f, id=k, marks=[pytest.mark.slow] * (k in SLOW))
        for k, f in (IN_A_LOOP | SLOW).items()
    ],
)
def test_second_derivatives_hold_inside_a_scan(function):
    assert_curvature_matches_slopes(
        lambda t: jax.lax.map(function, t * jnp.array([1.0, 2.0])).sum() ** 2
    )


def test_second_derivatives_hold_on_rows_that_go_in_blocks():
    fit = gj.GP(gj.kernels.RBF(), 0.1).condition(MANY[:40], MANY[:40, 0])

    def function(t):
        mean = fit.predict(bent(MANY, t)).mean
        return jnp.log(gj.fit_gaussian(jnp.sin(mean)).cov[0, 0])

    assert_curvature_matches_slopes(function)
