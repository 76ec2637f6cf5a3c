import jax
import numpy as np
import pytest
from oracles import assert_close
from scipy import stats

import gaussjax as gj


@pytest.fixture
def prediction():
    return gj.GP(gj.kernels.RBF(), 0.25).condition([0.0, 1.0], [1.0, 2.0]).predict([0.5, 3.0])


def test_intervals_and_densities_match_scipy(prediction):
    latent = stats.norm(prediction.mean, np.sqrt(prediction.latent_var))
    observed = stats.norm(prediction.mean, np.sqrt(prediction.latent_var + 0.25))
    assert_close(prediction.latent_interval(0.5), latent.interval(0.5))
    assert_close(prediction.observed_interval(), observed.interval(0.95))
    assert_close(prediction.log_prob([1.0, 0.0]), observed.logpdf([1.0, 0.0]))


def test_misuse_is_named(prediction):
    with pytest.raises(ValueError, match="`mass` must lie between 0 and 1"):
        prediction.observed_interval(95)
    with pytest.raises(ValueError, match="one value for each point"):
        prediction.log_prob([1.0])


def test_a_sharp_prediction_from_float32_rows_is_scored_rightly_or_refused(rng):
    x = rng.normal(size=30).astype("float32")
    y = (1e6 + x + 0.1 * rng.normal(size=30)).astype("float32")
    fit, expected = gj.ols(x, y), gj.ols(x.astype(float), y).predictive(x).log_prob(y)
    assert_close(fit.predictive(x).log_prob(y), expected, 1e-6)
    with pytest.raises(ValueError, match=r"near the mean.*float32"):
        jax.jit(fit.predictive)(x).log_prob(y)
