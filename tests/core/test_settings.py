"""Calls work under JAX's checking modes, and with any kind of key."""

import contextlib
import gc

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from contract import inputs
from oracles import assert_close

import gaussjax as gj
from gaussjax import kernels

X, Y = inputs(0)["x"], inputs(0)["y"]
LABELS = (Y > 0.5) * 1
GP = gj.GP(kernels.Matern52([1, 2]) + kernels.Periodic().on(0) * 2, 0.1, mean=1)

CALLS = {
    "observe": lambda x: gj.Gaussian(x[0], 1).observe(x[1], np.eye(2), 0.5).log_prob(x).sum(),
    "evidence": lambda x: GP.log_evidence(x, Y),
}
OTHERS = {
    "ols": lambda x: gj.ols(x, Y, robust="HC3").p_values.sum(),
    "ridge_cv": lambda x: gj.ridge_cv(x, Y).predict(x)[0],
    "lasso_cv": lambda x: gj.lasso_cv(x, Y).coef.sum(),
    "bayesian": lambda x: gj.bayesian_regression(x, Y).predictive(x).observed_std.sum(),
    "em": lambda x: gj.fit_gaussian_em(x).gaussian.ellipse().radii.sum(),
    "sensors": lambda x: gj.fuse_sensors(x[:, 0], LABELS).mean,
    "lda": lambda x: gj.lda(x, LABELS).transform(x)[0, 0],
    "qda": lambda x: gj.bayesian_qda(x, LABELS).predict_proba(x)[0, 0],
    "logistic": lambda x: gj.logistic_regression(x, LABELS, 1).coef[0, 0],
    "fit_gp": lambda x: gj.fit_gp(x, Y).gp.noise,
    "sparse": lambda x: gj.SparseGP(GP.kernel, 0.1, X[:4]).condition(x, Y).loo().mean.sum(),
    "spline": lambda x: gj.basis.NaturalSpline.from_data(x, 3)(x)[0].sum(),
    "free": lambda x: (pair := gj.unconstrain(GP))[1](pair[0]).log_evidence(x, Y),
}


@contextlib.contextmanager
def checking():
    gc.collect()
    gc.freeze()  # The check for leaks walks every object after every trace. Only new ones can leak.
    with (
        jax.checking_leaks(),
        jax.numpy_dtype_promotion("strict"),
        jax.numpy_rank_promotion("raise"),
    ):
        yield
    gc.unfreeze()


@pytest.mark.parametrize("x64", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    "call",
    [
        pytest.param(call, id=name, marks=pytest.mark.slow if name in OTHERS else pytest.mark.quick)
        for name, call in (CALLS | OTHERS).items()
    ],
)
def test_checking_modes_change_nothing(call, x64):
    def answers():
        return call(X), jax.jit(jax.vmap(jax.value_and_grad(call)))(np.stack([X, -X]))

    with jax.enable_x64(x64):
        with checking():
            found = answers()
        assert_close(found, answers(), 1e-5)


def test_an_iterative_fit_leaks_no_tracer(x64_off):
    with checking():
        assert gj.logistic_regression(X, LABELS, 1).converged


@pytest.mark.parametrize(
    "key",
    [
        lambda: jax.random.key(0, impl="rbg"),
        pytest.param(lambda: jax.random.key(0, impl="unsafe_rbg"), marks=pytest.mark.slow),
        pytest.param(lambda: np.asarray(jax.random.PRNGKey(0)), marks=pytest.mark.slow),
    ],
)
def test_any_kind_of_key_draws(key, x64_off):
    posterior = GP.replace(noise=1e-8).condition(X, Y)
    assert_close(posterior.sample_path(key(), 64)(X), Y, atol=1e-3)
    assert abs(gj.StudentT(30, 5.0, 1.0).sample(key(), 400).mean() - 5) < 0.25
    assert gj.fold_weights(key(), 6, 3).sum(1).tolist() == [4, 4, 4]


def test_the_default_kind_of_key_does_not_change_a_path(x64_off):
    path = GP.condition(X, Y).sample_path(jax.random.key(0), 64)
    expected = path(X)
    with jax.default_prng_impl("rbg"):
        assert_close(path(X), expected)


@pytest.mark.parametrize("mode", [contextlib.nullcontext, checking])
def test_the_proximal_state_can_be_donated(mode):
    optimizer = gj.proximal_gradient(gj.soft_threshold, 0.5)

    def step(params, state):
        updates, state = optimizer.update(params - jnp.array([3.0, 0.5]), state, params)
        return params + updates, state

    with mode():
        params, step = jnp.zeros(2), jax.jit(step, donate_argnums=(0, 1))
        state = optimizer.init(params)
        for _ in range(60):
            params, state = step(params, state)
    assert_close(state.iterate, np.array([2.0, 0.0]))
