import jax
import jax.numpy as jnp
import numpy as np
import pytest
from oracles import assert_close
from scipy import stats

import gaussjax as gj
from gaussjax import kernels

KERNEL = kernels.Matern32([1.0, 2.0], 1.5)
MODELS = {
    "exact": gj.GP(KERNEL, 0.1, mean=0.5),
    "sparse": gj.SparseGP(KERNEL, 0.1, [[0, 0], [1, -1], [-1, 2], [2, 1]], mean=0.5),
}
models = pytest.mark.parametrize("gp", MODELS.values(), ids=MODELS)


@pytest.fixture
def rows(rng):
    x = rng.normal(size=(12, 2))
    return x, np.sin(x.sum(1)), rng.uniform(0.5, 2, 12) * (np.arange(12) % 5 != 1)


@pytest.mark.quick
@models
def test_leave_one_out_is_that_of_refits(gp, rows):
    x, y, weights = rows
    left_out = gp.condition(x, y, weights=weights).loo()
    for i in np.flatnonzero(weights):
        refit = gp.condition(x, y, weights=weights * (np.arange(12) != i)).predict(x)
        var = refit.latent_var[i] + gp.noise / weights[i]
        assert_close((left_out.mean[i], left_out.observed_var[i]), (refit.mean[i], var))
        assert_close(left_out.log_prob(y)[i], stats.norm(refit.mean[i], var**0.5).logpdf(y[i]))
    assert_close(left_out.log_prob(y, weights=weights), left_out.log_prob(y))
    assert np.isinf(left_out.latent_var[weights == 0]).all()
    assert not left_out.log_prob(y)[weights == 0].any()


@models
def test_adding_rows_is_conditioning_on_all_of_them(gp, rows):
    x, y, weights = rows
    whole = gp.condition(x, y, weights=weights)
    start = gp.condition(x[:4], y[:4], weights=weights[:4], capacity=9)
    by_rows, _ = jax.lax.scan(
        lambda posterior, row: (posterior.add(*row[:2], weights=row[2]), None),
        start,
        (x[4:, None], y[4:, None], weights[4:, None]),
    )
    for posterior in (by_rows, start.add(x[4:], y[4:], weights=weights[4:])):
        assert_close(
            (posterior.log_evidence, posterior.predict(-x)), (whole.log_evidence, whole.predict(-x))
        )
        assert_close(np.sort(posterior.loo().mean), np.sort(whole.loo().mean[weights > 0]))
    with pytest.raises(ValueError, match="capacity"):
        by_rows.add(x[:1], y[:1])


def test_in_float32_clustered_points_keep_their_variances(rng):
    x = np.append(np.linspace(0, 1, 8), 0.3 + 1e-4 * rng.normal(size=92)).astype("float32")
    y = np.sin(5 * x)
    posterior = gj.fit_gp(x[:8], y[:8]).gp.condition(x[:8], y[:8], capacity=100)
    for point, target in zip(x[8:, None], y[8:, None], strict=True):
        posterior = posterior.add(point, target)
    for fitted in (posterior, gj.fit_gp(x, y).posterior):
        for prediction in (fitted.predict(x), fitted.loo()):
            assert (prediction.latent_var >= 0).all()
            assert_close(prediction.mean[8:], y[8:], 1e-2)


def assert_draws_follow(posterior, x):
    keys = jax.random.split(jax.random.key(0), 20_000)
    draws = jax.vmap(lambda key: posterior.sample_path(key, features=4)(x))(keys)
    joint = posterior.joint(x)
    assert_close(draws.mean(0), joint.mean, 0, 0.03 * joint.std.max())
    units = np.outer(joint.std, joint.std)  # in which the sampling error of each entry is alike
    assert_close(np.cov(draws.T) / units, joint.cov / units, 0, 0.05)


@models
def test_paths_have_the_posteriors_moments(gp, rows):
    x, y, weights = rows
    assert_draws_follow(gp.condition(x, y, weights=weights), x[:5] + 0.3)


@pytest.mark.parametrize(
    "kernel",
    [
        kernels.RBF(0.8) + kernels.Matern12(2.0).on(0) + 0.5,
        kernels.Periodic(0.9, period=[2.0, 3.0]) * kernels.RationalQuadratic(3.0, alpha=0.5),
        kernels.Polynomial(2, 0.5, 0.2)
        + kernels.Linear([1.0, 0.3]) * kernels.Matern52().warped(jnp.tanh),
    ],
    ids=["sum", "product", "dot"],
)
def test_paths_have_each_kernels_covariance(kernel, rows):
    x, y, _ = rows
    assert_draws_follow(gj.GP(kernel, 1e6).condition(x[:1], y[:1]), x[:6])


def test_a_path_is_one_differentiable_function(rows):
    x, y, _ = rows
    path = MODELS["exact"].condition(x, y).sample_path(jax.random.key(1))
    assert_close(path(x[:3]), path(x)[:3])
    slope = jax.grad(lambda step: path(x[:1] + step)[0])(0.0)
    assert_close(slope, (path(x[:1] + 1e-6) - path(x[:1] - 1e-6))[0] / 2e-6, 1e-6)


def test_a_subclass_with_its_own_formula_has_no_paths(rows):
    class Cauchy(kernels.RBF):
        def profile(self, squared):
            return 1 / (1 + squared)

    with pytest.raises(ValueError, match="no random features"):
        gj.GP(Cauchy(), 0.1).condition(*rows[:2]).sample_path(jax.random.key(0))
