"""The kernel, covariance structure and solver of the architecture page, with public names only."""

import re
from pathlib import Path
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from oracles import assert_close, peak_bytes
from scipy import stats
from sklearn.metrics.pairwise import laplacian_kernel

import gaussjax as gj

X = np.linspace(0, 6, 24)[:, None]
Y = np.sin(X[:, 0]) + 0.3 * X[:, 0] + 0.2 * np.cos(np.arange(24.0) ** 2)
WEIGHTS = np.where(np.arange(24) % 7 == 3, 0, 1 + np.arange(24) % 3)
NEW = np.array([[0.4], [2.2], [7.0]])


@pytest.fixture(scope="module")
def page():
    text = (Path(__file__).parents[1] / "docs/architecture.md").read_text()
    code = "\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL))
    assert not re.search(r"\b_\w|from gaussjax", code)
    exec(code, names := {"__name__": __name__})
    return SimpleNamespace(**names)


def test_a_kernel_has_its_evidence_and_its_paths(page, x64_off):
    gp, gram = gj.GP(page.Laplace(2.0), 0.1), laplacian_kernel(X, gamma=1 / 2)
    expected = stats.multivariate_normal(cov=gram + 0.1 * np.eye(24)).logpdf(Y)
    assert_close(gp.log_evidence(X, Y), expected)
    posterior, keys = gp.condition(X, Y), jax.random.split(jax.random.key(0), 4000)
    draws = jax.vmap(lambda key: posterior.sample_path(key, 64)(NEW))(keys)
    prediction = posterior.predict(NEW)
    assert (np.abs(draws.mean(0) - prediction.mean) < 0.07 * prediction.latent_std).all()
    np.testing.assert_allclose(draws.var(0), prediction.latent_var, rtol=0.15)


def test_a_new_formula_from_a_mixin_voids_the_old_matrix_and_features():
    class Doubled:
        def evaluate(self, a, b):
            return 2 * jnp.exp(-jnp.abs(a - b).sum())

    class Mixed(Doubled, gj.kernels.RBF):
        pass

    assert_close(Mixed()(X), 2 * laplacian_kernel(X, gamma=1))
    with pytest.raises(ValueError, match="no random features"):
        gj.GP(Mixed(), 0.1).condition(X, Y).sample_path(jax.random.key(0))


@pytest.mark.parametrize(
    "kind", [gj.kernels.Kernel, gj.kernels.Stationary, gj.Covariance, gj.Solver]
)
def test_a_missing_method_is_named_at_once(kind):
    with pytest.raises(TypeError, match=r"evaluate|profile|matrix|condition"):
        type("Unfinished", (kind,), {})()


def test_a_covariance_answers_as_its_matrix_does(page, way, rng):
    mean, x, matrix = way(rng.normal(size=4)), way(rng.normal(size=(5, 4))), np.eye(4) + 0.5
    structure, rtol = page.Exchangeable(4, 0.5), 1e-5 if mean.dtype == "float32" else 1e-12
    ours, dense = gj.Gaussian(mean, structure), gj.Gaussian(mean, way(matrix))
    assert_close(ours.log_prob(x), stats.multivariate_normal(mean, matrix).logpdf(x), rtol)
    heavy = stats.multivariate_t(mean, matrix, 5)
    assert_close(gj.StudentT(5, mean, structure).log_prob(x), heavy.logpdf(x), rtol)

    def answers(belief):
        given, seen = belief.condition(1, x[0, 0]), belief.observe(x[0, :1], np.ones((1, 4)), 1.0)
        distance = gj.kl_divergence(belief, gj.Gaussian(0 * mean, 2))
        return given.mean, given.cov, seen.cov, belief.precision, belief.std, distance

    assert_close(answers(ours), answers(dense), rtol)
    in_float64, key = gj.Gaussian(np.float64(mean), matrix), jax.random.key(0)
    assert_close(ours.sample(key, 2), in_float64.sample(key, 2), rtol)


def test_a_covariance_is_differentiated_mapped_and_saved(page, tmp_path):
    def density(shared):
        return gj.Gaussian(0.0, page.Exchangeable(3, shared)).log_prob(Y[:3])

    def by_matrix(shared):
        return jax.scipy.stats.multivariate_normal.logpdf(Y[:3], np.zeros(3), jnp.eye(3) + shared)

    values = jnp.array([0.2, 3.0])
    assert_close(*(jax.vmap(jax.value_and_grad(f))(values) for f in (density, by_matrix)))
    assert np.isnan(jax.jit(density)(-1.0))
    gj.save(tmp_path / "file", gj.Gaussian(0.0, page.Exchangeable(3, 0.2)))
    loaded = gj.load(tmp_path / "file", like=page.Exchangeable(3, 1.0))
    assert_close(loaded.log_prob(Y[:3]), by_matrix(0.2))


class Decaying(gj.Covariance):
    times: jax.Array

    def matrix(self):
        return jnp.exp(-jnp.abs(self.times[:, None] - self.times) / 450)


def test_a_covariance_keeps_its_digits_beside_float32(page, x64_off):
    times, y, zeros = 150.0 * np.arange(12), Y[:12].astype("float32"), jnp.zeros(12)
    structure = Decaying(pd.Series(1.7e9 + times))
    matrix = np.exp(-np.abs(times[:, None] - times) / 450)
    expected = stats.multivariate_normal(cov=matrix).logpdf(y)

    def density(mean):
        return gj.Gaussian(mean, structure).log_prob(y)

    passed = jax.jit(lambda belief: belief.log_prob(y))(gj.Gaussian(zeros, structure))
    assert_close([density(zeros), jax.jit(density)(zeros), passed], [expected] * 3, 1e-6)
    assert_close(jax.grad(density)(zeros), np.linalg.solve(matrix, y), 1e-5)
    heavy = gj.StudentT(3, zeros, structure).replace(df=4)
    assert_close(heavy.log_prob(y), stats.multivariate_t(shape=matrix, df=4).logpdf(y), 1e-6)
    steep = gj.Gaussian(zeros, page.Exchangeable(12, 1e8)).log_prob(y + 1e4)
    assert_close(steep, stats.multivariate_normal(cov=np.eye(12) + 1e8).logpdf(y + 1e4), 1e-5)


def test_a_new_matrix_voids_the_old_solve(page):
    class Noisier(page.Exchangeable):
        def matrix(self):
            return super().matrix() + jnp.eye(self.d)

    expected = stats.multivariate_normal(cov=2 * np.eye(3) + 0.5).logpdf(Y[:3])
    assert_close(gj.Gaussian(0.0, Noisier(3, 0.5)).log_prob(Y[:3]), expected)


def test_slips_with_a_covariance_are_named(page):
    class Unsummed(page.Exchangeable):
        def half_log_det(self):
            return jnp.log(self.variances()) / 2

    with pytest.raises(ValueError, match=r"Unsummed.half_log_det\(\)` has shape"):
        gj.Gaussian(0.0, Unsummed(3, 0.5))
    with pytest.raises(ValueError, match="Pass its matrix"):
        gj.Wishart(4, page.Exchangeable(3, 0.5))
    with pytest.raises(ValueError, match="allow_singular=True"):
        gj.Gaussian(0.0, Decaying([1.0, 1.0]))
    assert_close(gj.Gaussian(0.0, Decaying([1.0, 1.0]), allow_singular=True).cov, np.ones((2, 2)))


def test_a_covariance_with_its_own_solve_never_forms_its_matrix(page):
    x = jnp.ones(1_000_000)
    assert peak_bytes(page.wide.log_prob, x.shape) < 10 * x.nbytes
    expected = -(1e6 / (1 + 5e5) + np.log1p(5e5) + 1e6 * np.log(2 * np.pi)) / 2
    assert_close(page.wide.log_prob(x), expected)


@pytest.mark.parametrize("mean", [0.5, gj.Trend()], ids=["constant", "trend"])
def test_a_solver_of_two_methods_answers_as_the_exact_one(page, mean, x64_off):
    def answers(kind):
        gp = kind(gj.kernels.Matern32(2.0) + gj.kernels.RBF(0.5, 0.1), 0.05, mean)
        posterior = gp.condition(X, Y, weights=WEIGHTS, capacity=26)
        grown, path = posterior.add(NEW[:2], [1.0, 2.0]), posterior.sample_path(jax.random.key(1))
        predictions = posterior.predict(NEW), *posterior.components(NEW), grown.predict(NEW)
        evidence = gp.log_evidence(X, Y, weights=WEIGHTS), grown.log_evidence
        return evidence, [(each.mean, each.latent_var) for each in predictions], path(NEW)

    assert_close(answers(page.BalancedGP), answers(gj.GP), 1e-8)


def test_a_solver_is_fitted_saved_and_told_what_it_lacks(page, tmp_path, x64_off):
    ours, exact = (
        gj.fit_gp(X, Y, kind(gj.kernels.RBF(), 0.1, gj.Trend()), weights=WEIGHTS, starts=1)
        for kind in (page.BalancedGP, gj.GP)
    )
    assert type(ours.gp) is page.BalancedGP
    assert_close(ours.log_evidence, exact.log_evidence, 1e-6)
    gj.save(tmp_path / "fit", ours)
    loaded = gj.load(tmp_path / "fit", like=ours.gp)
    assert_close(loaded.predict(NEW).mean, exact.predict(NEW).mean, 1e-4)
    with pytest.raises(ValueError, match="Balanced to define leave_one_out"):
        ours.posterior.loo()
