import jax
import numpy as np
import pytest
from oracles import assert_close, random_cov
from scipy import stats

import gaussjax as gj


@pytest.mark.quick
@pytest.mark.parametrize("d", [1, 3, 20])
def test_density_matches_scipy(d, rng):
    mean, cov, x = rng.normal(size=d), random_cov(rng, d), rng.normal(size=(2, 30, d))
    expected = stats.multivariate_normal(mean, cov).logpdf(x)
    assert_close(gj.Gaussian(mean, cov).log_prob(x), expected)
    assert_close(gj.Gaussian(mean, cov).log_prob(x[0, 0]), expected[0, 0])


def test_draws_have_the_right_moments(rng):
    mean, cov = rng.normal(size=3), random_cov(rng, 3)
    draws = gj.Gaussian(mean, cov).sample(jax.random.key(0), 100_000)
    assert_close((draws.mean(0), np.cov(draws.T)), (mean, cov), 0.02)
