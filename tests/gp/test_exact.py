"""The prior and the posterior, on ordinary inputs and on those that break other libraries."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from oracles import assert_close, gp_evidence, gp_posterior, gram

import gaussjax as gj
from gaussjax.kernels import RBF, Kernel, Linear, Matern32, Matern52, Periodic


def check_posterior(gp, x, y, x_new, mean_tolerance=1e-8, var_tolerance=1e-8):
    """Compare with the textbook, in the units of the prior."""
    prediction = gp.condition(x, y).predict(x_new)
    mean, var = gp_posterior(gp, x, y, x_new)
    assert prediction.mean.dtype == y.dtype
    assert_close(prediction.mean, mean, 0, mean_tolerance * gp.kernel.variance**0.5)
    assert_close(prediction.latent_var, var, 0, var_tolerance * gp.kernel.variance)
    assert (prediction.latent_var >= 0).all()


@pytest.mark.quick
@pytest.mark.parametrize(
    ("kernel", "d"), [(Matern32(1.4), 3), (Periodic(1.2, period=2.0), 2), (RBF([0.5, 2.0], 3.0), 2)]
)
def test_posterior_and_evidence_on_several_columns(kernel, d, rng):
    x, x_new = rng.uniform(0, 4, (2, 67, d))
    gp, y = gj.GP(kernel, 0.0025), np.cos(x.sum(1)) + 0.05 * rng.normal(size=67)
    check_posterior(gp, x, y, x_new)
    assert_close(gp.log_evidence(x, y), gp_evidence(gp, x, y))
    assert_close(gp.condition(x, y).log_evidence, gp_evidence(gp, x, y))


@pytest.mark.parametrize("kind", [RBF, Matern52])
@pytest.mark.parametrize(
    ("origin", "x_unit", "y_unit"),
    [(1.7e9, 45, 1), (1.7e15, 4.5e7, 1), (0, 1, 1e-6), (0, 1e-9, 1e9)],
)
def test_timestamps_and_extreme_units(kind, origin, x_unit, y_unit, rng):
    t = rng.uniform(0, 13, 40)
    x, y = origin + x_unit * t, y_unit * (np.sin(t) + 0.1 * rng.normal(size=40))
    gp = gj.GP(kind(x_unit, y_unit**2), 0.01 * y_unit**2)
    check_posterior(gp, x, y, origin + x_unit * np.linspace(0, 13, 9))
    assert_close(gp.log_evidence(x, y), gp_evidence(gp, x, y))


def test_timestamps_narrowed_by_jit_are_a_fault(rng, x64_off):
    x = 1.7e9 + rng.uniform(0, 600, (40, 2)) * [1000, 1]
    for kernel in (RBF([1e5, 45.0]), Linear().on(0) + Periodic(period=[1e6, 60.0])):
        posterior = jax.jit(gj.GP(kernel, 0.01).condition)(x, np.ones(40))
        assert np.isnan(posterior.log_evidence)
        assert "tenth of a lengthscale apart, in column 1" in gj.explain(posterior.status)
        assert "jax_enable_x64" in gj.explain(posterior.status)


@pytest.mark.parametrize(("sites", "repeats"), [(8, 5), (30, 3)])
def test_repeated_inputs_with_tiny_noise_act_as_their_averages(sites, repeats, rng):
    x, x_new = np.arange(float(sites)), np.arange(0, sites - 0.5, 0.5)
    y = np.sin(x)[:, None] + 1e-5 * rng.normal(size=(sites, repeats))
    prediction = gj.GP(RBF(), 1e-10).condition(x.repeat(repeats), y.ravel()).predict(x_new)
    mean, var = gp_posterior(gj.GP(RBF(), 1e-10 / repeats), x, y.mean(1), x_new)
    np.testing.assert_allclose(prediction.mean, mean, rtol=0, atol=1e-7)
    np.testing.assert_allclose(prediction.latent_var, var, rtol=1e-6, atol=1e-12)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_conflicting_duplicates_without_noise_are_refused(dtype, rng):
    for _ in range(20):  # Rounding leaves a pivot that is sometimes positive.
        x, y = rng.uniform(0, 4, (2, 5)).astype(dtype)
        x[3] = x[1]
        gp = gj.GP(Matern32(0.7, rng.uniform(0.1, 10)), noise=0)
        for call in (gp.condition, gp.log_evidence):
            with pytest.raises(ValueError, match="Increase the noise") as error:
                call(x, y)
            assert ("float32" in str(error.value)) == (dtype == "float32")


def test_noise_that_float32_arithmetic_cannot_resolve(rng):
    x, gp = np.sort(rng.uniform(0, 6, 1000)).astype("float32"), gj.GP(RBF(), 1e-5)
    assert_close(gp.log_evidence(x, np.sin(x)), gp_evidence(gp, x, np.sin(x)), 2e-7)


def test_zero_noise_interpolates_with_finite_gradients():
    x, y = np.array([0.0, 1.0, 2.5]), np.array([0.3, -1.0, 0.4])
    posterior = gj.GP(RBF(), noise=0).condition(x, y)
    assert_close(posterior.predict(x).mean, y)
    assert np.isfinite(jax.grad(lambda x: posterior.predict(x).latent_std.sum())(x)).all()


@pytest.mark.parametrize(("n", "variance"), [(200, 1.0), (200, 1e-8), (120, 1e6)])
def test_float32_prior_draws_on_a_fine_grid_stay_smooth(n, variance):
    x, gp = np.linspace(0, 4, n, dtype="float32"), gj.GP(RBF(variance=variance), 0)
    draws = np.asarray(gp.joint(x).sample(jax.random.key(0), 4000), float) / variance**0.5
    assert_close(np.mean(draws**2), 1.0, 0.1)
    assert_close(np.mean(np.diff(draws) ** 2), 2 - 2 * np.exp(-((x[1] - x[0]) ** 2) / 2), 0.1)


def test_float32_posterior_draws_at_repeated_and_training_points(rng):
    x = rng.uniform(0, 4, 50).astype("float32")
    posterior = gj.GP(RBF(), 1e-3).condition(x, np.sin(x))
    x_new = np.concatenate([x, x, np.linspace(-1, 5, 100, dtype="float32")])
    draws = posterior.joint(x_new).sample(jax.random.key(0), 100)
    assert np.abs(draws[:, :50] - draws[:, 50:100]).max() < 0.03


def test_float32_variance_at_training_points_is_not_negative(rng):
    x = (np.arange(40) + rng.uniform(-0.2, 0.2, 40)).astype("float32")
    check_posterior(gj.GP(Matern52(1.5, 4.0), 1e-8), x, np.sin(x), x, 2e-7, 1e-14)


def test_float32_keeps_its_digits_in_products(rng):
    x, x_new = rng.uniform(-1, 1, (2, 256, 4)).astype("float32")
    y = (np.sin(x.sum(1)) + 0.1 * rng.normal(size=256)).astype("float32")
    check_posterior(gj.GP(RBF(1.5), 0.01), x, y, x_new, 2e-7, 1e-8)


@pytest.mark.parametrize("x_new", [np.eye(3, 1), np.ones(3), np.ones((2, 4))])
def test_points_of_the_wrong_width_are_refused(x_new, rng):
    posterior = gj.GP(RBF(), 0.1).condition(rng.normal(size=(20, 3)), np.ones(20))
    for call in (posterior.predict, posterior.joint):
        with pytest.raises(ValueError, match="has 3 columns"):
            call(x_new)


def test_many_test_points(rng):
    x = rng.uniform(0, 10, 20)
    check_posterior(gj.GP(Matern32(2.0), 0.05), x, np.sin(x), np.linspace(0, 10, 100_003))


def test_a_million_predictions_and_their_gradients_take_linear_memory(rng):
    posterior = gj.GP(RBF(), 0.1).condition(rng.normal(size=(1000, 2)), np.ones(1000))
    slopes = jax.grad(lambda posterior, x: posterior.predict(x).latent_std.sum(), 1)

    def scratch(function, points):
        x = jax.ShapeDtypeStruct((points, 2), float)
        return jax.jit(function).lower(posterior, x).compile().memory_analysis().temp_size_in_bytes

    for function in (gj.Posterior.predict, slopes):
        assert scratch(function, 2 * 10**6) - scratch(function, 10**6) < 200 * 10**6


def test_noise_is_on_the_diagonal_of_the_noisy_covariance_only():
    gp, x, x_new = gj.GP(RBF(0.9, 2.0), 0.3), [0.0, 1.0, 2.0], [1.0, 1.6, 1.6]
    posterior, cross = gp.condition(x, [0.5, -0.2, 0.9]), gram(gp.kernel, x, x_new)
    prior = gram(gp.kernel, x_new, x_new)
    cov = prior - cross.T @ np.linalg.solve(gram(gp.kernel, x, x) + 0.3 * np.eye(3), cross)
    assert_close(posterior.joint(x_new).cov, cov)
    assert_close(posterior.joint(x_new, noisy=True).cov, cov + 0.3 * np.eye(3))
    assert_close(gp.joint(x_new, noisy=True).cov, prior + 0.3 * np.eye(3))
    assert_close(posterior.predict(x_new).observed_var, np.diag(cov) + 0.3)


def test_weights_divide_the_noise(rng):
    gp, (x, y, weights) = gj.GP(RBF(), 0.2), rng.uniform(0.1, 3, (3, 9))
    assert_close(gp.log_evidence(x, y, weights=weights), gp_evidence(gp, x, y, weights))


@pytest.mark.parametrize("n", [0, 3])
def test_no_rows_leave_the_prior(n):
    gp = gj.GP(RBF(variance=2.0), 0.1, mean=5)
    posterior = gp.condition(np.full(n, np.nan), np.full(n, np.nan), weights=np.zeros(n))
    assert posterior.log_evidence == 0
    assert_close(
        posterior.predict([1.0]), gj.Prediction(np.array([5.0]), np.array([2.0]), np.array([2.1]))
    )


def test_a_mean_function_shifts_the_targets(rng):
    x, y = rng.uniform(1, 3, (2, 6))
    centred = gj.GP(RBF(), 0.1).condition(x, y - np.log(x))
    posterior = gj.GP(RBF(), 0.1, mean=jnp.log).condition(x, y)
    assert_close(posterior.predict([2.0]).mean, centred.predict([2.0]).mean + np.log(2))
    with pytest.raises(ValueError, match="mean gives NaN"):
        posterior.predict([-1.0])


def test_a_linear_kernel_is_bayesian_regression(rng):
    x, y = rng.normal(size=(9, 3)), rng.normal(size=9)
    slopes = gj.Gaussian(np.zeros(3), 2.0).observe(y, x, 0.3)
    joint = gj.GP(Linear(2.0), 0.3).condition(x, y).joint(np.eye(3))
    assert_close((joint.mean, joint.cov), (slopes.mean, slopes.cov))


def test_an_invalid_kernel_is_refused():
    class Distance(Kernel):
        def evaluate(self, a, b):
            return 1 + jnp.abs(a - b).sum()

    gp = gj.GP(Distance(), 0.01)
    for call in (lambda: gp.joint([0.0, 1.0]), lambda: gp.condition([0.0, 1.0], [0.0, 1.0])):
        with pytest.raises(ValueError, match="valid covariance function"):
            call()


def test_vmap_over_targets_shares_the_factorisation(rng):
    x, ys, gp = rng.normal(size=10), rng.normal(size=(7, 10)), gj.GP(RBF(), 0.1)
    means = jax.jit(jax.vmap(lambda y: gp.condition(x, y).predict(x).observed_interval()))
    assert "7x10x10" not in means.lower(ys).as_text()


def test_an_oversized_gp_is_refused_with_its_size():
    x, gp = np.zeros(3_000_000), gj.GP(RBF(), 0.1)
    for call in (gp.log_evidence, gp.condition, gj.fit_gp, lambda x, y: gp.joint(x)):
        with pytest.raises(ValueError, match=r"3,000,000 rows needs about [\d,.]+ GB"):
            call(x, x)
