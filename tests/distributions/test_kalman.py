"""The Kalman filter of the manual, run from its page."""

import re
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from oracles import assert_close
from scipy import linalg, optimize
from statsmodels.datasets import nile
from statsmodels.tsa.statespace.structural import UnobservedComponents

import gaussjax as gj

FLOW = nile.load_pandas().data["volume"].to_numpy()


@pytest.fixture(scope="module")
def kalman_filter():
    page = (Path(__file__).parents[2] / "docs/gaussians.md").read_text()
    names = {"gj": gj, "jax": jax, "jnp": jnp}
    exec(re.search(r"def kalman_filter.*?\n\n\n", page, re.DOTALL)[0], names)
    return jax.jit(names["kalman_filter"])


def peer(flow):
    model = UnobservedComponents(flow, "local level", loglikelihood_burn=0)
    model.ssm.initialize_known(np.array([1000.0]), np.array([[1e7]]))
    return model


def local_level(kalman_filter, flow, variances):
    return kalman_filter(
        gj.Gaussian(1000.0, 1e7), flow[:, None], 1.0, variances[1], 1.0, variances[0]
    )


@pytest.mark.parametrize("gaps", [[], [0, *range(20, 40), 99]])
def test_the_nile_matches_statsmodels(gaps, kalman_filter):
    flow, variances = FLOW.copy(), np.array([15099.0, 1469.1])
    flow[gaps] = np.nan
    beliefs, log_likelihood = local_level(kalman_filter, flow, variances)
    expected = peer(flow).filter(variances)
    assert_close(beliefs.mean, expected.filtered_state.T)
    assert_close(beliefs.cov, expected.filtered_state_cov.T)
    assert_close(log_likelihood, expected.llf)


def test_the_filter_is_fitted_by_grad(kalman_filter):
    flow = np.where(np.arange(100) % 10 == 3, np.nan, FLOW)
    step = jax.value_and_grad(lambda logs: -local_level(kalman_filter, flow, jnp.exp(logs))[1])
    best = optimize.minimize(jax.jit(step), np.log([1e3, 1e3]), jac=True)
    expected = peer(flow).fit(method="nm", maxiter=500, xtol=1e-8, disp=False)
    assert_close(np.exp(best.x), expected.params, 1e-3)


def test_100_000_float32_steps_reach_the_steady_state(kalman_filter, rng, x64_off):
    motion, drift = np.array([[1, 0.1], [0, 1.0]]), np.diag([0, 1e-6])
    sensor, noise = np.array([[1.0, 0]]), np.array([[1e-6]])
    truth = np.sin(np.arange(100_000) / 1000)
    readings = (truth + 1e-3 * rng.normal(size=100_000))[:, None]
    readings[500:600] = np.nan
    prior = gj.Gaussian(np.zeros(2), 1e8)
    beliefs, log_likelihood = kalman_filter(prior, readings, motion, drift, sensor, noise)
    ahead = linalg.solve_discrete_are(motion.T, sensor.T, drift, noise)
    assert not beliefs.status.any()
    assert np.isfinite(log_likelihood)
    assert_close(
        beliefs.cov[-1], np.linalg.inv(np.linalg.inv(ahead) + sensor.T @ sensor / 1e-6), 1e-5
    )
    assert np.abs(beliefs.mean[1000:, 0] - truth[1000:]).max() < 5e-3


@pytest.mark.parametrize("form", [lambda q: q, lambda q: q * np.ones(2), lambda q: q * np.eye(2)])
def test_the_slope_in_a_process_noise_of_zero_is_that_of_the_covariance(form):
    motion, cov, y = np.array([[1.0, 1], [0, 1]]), np.array([[2.0, 1], [1, 3]]), np.array([1.0, -2])

    def ours(q):
        return gj.Gaussian(np.zeros(2), cov).affine(motion, form(q)).log_prob(y)

    def textbook(q):
        spread = motion @ cov @ motion.T + q * np.eye(2)
        return jax.scipy.stats.multivariate_normal.logpdf(y, np.zeros(2), spread)

    found = [jax.jit(jax.value_and_grad(jax.grad(f)))(0.0) for f in (ours, textbook)]
    assert_close(*found)
