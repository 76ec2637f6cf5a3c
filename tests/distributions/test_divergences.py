import jax
import numpy as np
import pytest
from oracles import assert_close, random_cov
from scipy import linalg

import gaussjax as gj


@pytest.mark.parametrize("d", [1, 3, 12])
def test_divergences_follow_their_formulas(d, rng):
    a, b, gap = random_cov(rng, d), random_cov(rng, d), rng.normal(size=d)
    p, q, ratio = gj.Gaussian(gap, a), gj.Gaussian(0, b), np.linalg.solve(b, a)
    kl = np.trace(ratio) - d - np.linalg.slogdet(ratio)[1] + gap @ np.linalg.solve(b, gap)
    assert_close(gj.kl_divergence(p, q), kl / 2)
    squared = gap @ gap + np.trace(a + b - 2 * linalg.sqrtm(a @ b).real)
    assert_close(gj.wasserstein_distance(p, q), np.sqrt(squared))


def test_close_gaussians_keep_their_digits(rng):
    cov = random_cov(rng, 3)
    p, q = gj.Gaussian(0, cov), gj.Gaussian(0, (1 + 1e-9) ** 2 * cov)
    assert_close(gj.wasserstein_distance(p, q), 1e-9 * np.sqrt(np.trace(cov)), 1e-5)
    assert 0 <= gj.kl_divergence(p, q) < 1e-15


def test_wasserstein_has_two_derivatives_between_spheres():
    def distance(scale):
        return gj.wasserstein_distance(gj.Gaussian(0, scale * np.eye(4)), gj.Gaussian(0, np.eye(4)))

    assert_close((jax.grad(distance)(4.0), jax.hessian(distance)(4.0)), (1 / 2, -1 / 16))


def test_singular_gaussians():
    line = gj.Gaussian(0, np.ones((2, 2)), allow_singular=True)
    across = gj.Gaussian(0, [[1, -1], [-1, 1]], allow_singular=True)
    assert_close(gj.wasserstein_distance(line, across), 2.0)
    assert gj.kl_divergence(line, gj.Gaussian(0, np.eye(2))) == np.inf
    with pytest.raises(ValueError, match="singular"):
        gj.kl_divergence(across, line)
