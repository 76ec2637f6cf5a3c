"""A default fit reaches the peak that a run from the true values does."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from oracles import assert_close, gp_evidence
from scipy import optimize

import gaussjax as gj
from gaussjax import kernels
from gaussjax.kernels import RBF, Cosine, Matern52, Periodic

N = 120


def peak(x, y, lengthscale, variance, noise):
    """The evidence of the default model, climbed by SciPy from these values."""

    def loss(logs):
        gp = gj.GP(Matern52(np.exp(logs[2:]), np.exp(logs[0])), np.exp(logs[1]))
        return -gp_evidence(gp, x, y - y.mean())

    start = np.log([variance, noise, *np.atleast_1d(lengthscale)])
    return -optimize.minimize(loss, start, method="Powell", options={"maxfev": 120}).fun


def spells(x):
    return np.sin(8 * x[:, 0]), x + [[1e5, 0, 0, 0]] * (x[:, :1] > 2), [0.4, 1e3, 1e3, 1e3], 1


def stray_input(x):
    y, x[0, 1] = np.sin(3 * x[:, 1]), 99999
    return y, x, [1e3, 1, 1e3, 1e3], 1


def weak_beside_strong(x):
    return 80 * x[:, 0] + np.sin(4 * x[:, 3]), x, [3e3, 1e7, 1e7, 40], 1e9


def one_fast_column(x):
    return x[:, 0] + np.sin(14 * x[:, 2]), x, [30, 1e3, 0.4, 1e3], 10


@pytest.mark.parametrize("kind", [spells, stray_input, weak_beside_strong, one_fast_column])
def test_fine_structure_is_found(kind, rng, x64_off):
    f, x, lengthscale, variance = kind(rng.uniform(0, 4, (N, 4)))
    y = f + 0.1 * rng.normal(size=N)
    assert gj.fit_gp(x, y).log_evidence > peak(x, y, lengthscale, variance, 0.01) - 1


@pytest.mark.parametrize("num_inducing", [None, 250])
def test_a_cycle_on_a_trend_is_found_in_many_rows(num_inducing, rng, x64_off):
    t = np.arange(800.0)
    f = t / 30 + np.sin(2 * np.pi * t / 14)
    fit = gj.fit_gp(t, f + 0.3 * rng.normal(size=800), num_inducing=num_inducing)
    assert np.std(fit.predict(t).mean - f) < 0.2


def test_periods_are_found_from_any_guess_under_vmap(rng, x64_off):
    t, periods = np.sort(rng.uniform(0, 300, N)), np.array([11.0, 37.0, 70.0])
    ys = t / 50 + np.exp(np.sin(2 * np.pi * t / periods[:, None])) + 0.2 * rng.normal(size=(3, N))
    gp = gj.GP(Periodic(period=30.0), 0.1, gj.Trend())
    assert_close(jax.vmap(lambda y: gj.fit_gp(t, y, gp).gp.kernel.period)(ys), periods, 0.01)


def test_a_period_on_a_grid_is_not_an_alias(rng, x64_off):
    t = np.arange(N)
    y = np.sin(2 * np.pi * t / 150) + 0.1 * rng.normal(size=N)
    between = gj.fit_gp(t, y, gj.GP(Periodic(), 0.1, 0.0)).predict(t + 0.5).mean
    assert_close(between, np.sin(2 * np.pi * (t + 0.5) / 150), atol=0.1)


def test_two_cosines_find_two_cycles(rng, x64_off):
    t = 3600 * rng.uniform(0, 500, N)
    y = np.cos(2 * np.pi * t / 86400) + np.sin(2 * np.pi * t / 604800) / 8
    fit = gj.fit_gp(t, y + 0.05 * rng.normal(size=N), gj.GP(Cosine() + Cosine(), 0.1))
    assert_close(sorted(term.period for term in fit.gp.kernel.terms), [86400.0, 604800.0], 0.02)


class Decay(eqx.Module):
    size: jax.Array
    rate: jax.Array
    level: jax.Array

    def __call__(self, point):
        return self.level + self.size * jnp.exp(-self.rate * point[0])


def test_a_mean_in_raw_units_converges(rng, x64_off):
    x = rng.uniform(0, 4e4, N)
    curve = 2e6 + 5e5 * np.exp(-1e-4 * x)
    y = curve + 1e4 * np.sin(x / 1e3) + 2e3 * rng.normal(size=N)
    fit = gj.fit_gp(x, y, gj.GP(Matern52(), 1.0, Decay(*jnp.array([1.0, 0.001, 0.0]))))
    assert fit.log_evidence > peak(x, y - curve, 2e3, 1e8, 4e6) - 0.1


def test_a_number_that_the_mean_closes_over_is_differentiated(rng, x64_off):
    x = np.linspace(0, 10, 30)
    y = np.sin(x) + 0.2 * rng.normal(size=30)

    def noise(size):
        return gj.fit_gp(x, y, gj.GP(RBF(), 0.1, lambda point: size * jnp.cos(point[0]))).gp.noise

    assert_close(jax.jacfwd(noise)(0.5), (noise(0.52) - noise(0.48)) / 0.04, 0.05)


class Cauchy(kernels.Kernel):
    rate: float = kernels.positive(1.0)
    frequency: float = kernels.positive(1.0)
    std: float = kernels.positive(1.0)

    def evaluate(self, a, b):
        wave = jnp.cos(self.frequency * jnp.sum(a - b))
        return self.std**2 * wave / (1 + self.rate * jnp.sum((a - b) ** 2))


def test_a_kernel_of_ones_own_is_fitted_in_any_units(rng, x64_off):
    x = rng.uniform(0, 20, N)
    y, gp = np.sin(x) + 0.1 * rng.normal(size=N), gj.GP(Cauchy(), 0.1)
    near, far = gj.fit_gp(x, y, gp), gj.fit_gp(1e6 * x, 1e5 * y, gp)
    assert_close(far.log_evidence + N * np.log(1e5), near.log_evidence, atol=0.01)
    assert_close(far.gp.noise, 1e8, 0.3)


class Normalised(eqx.Module):
    norm: eqx.nn.BatchNorm
    state: eqx.nn.State
    variables: dict

    def __call__(self, point):
        return self.norm(point, self.state)[0][0] + self.variables["batch_stats"]["mean"]


def test_batch_statistics_are_not_fitted(rng, x64_off):
    norm = eqx.nn.BatchNorm(1, "batch", mode="ema", inference=True)
    mean = Normalised(norm, eqx.nn.State(norm), {"batch_stats": {"mean": jnp.ones(())}})
    free, _ = gj.unconstrain(gj.GP(RBF(), 0.1, mean), fixed=["kernel", "noise"])
    assert set(free) == {"mean.norm.weight", "mean.norm.bias"}


def test_copies_of_noisy_rows_do_not_hide_the_noise(rng, x64_off):
    x = rng.uniform(0, 20, N // 2)
    y = np.sin(x) + 0.3 * rng.normal(size=N // 2)
    x, y = np.column_stack([np.tile(x, 2), np.arange(N)]), np.append(y, np.nextafter(y, 9))
    gp = gj.GP(RBF().on(0), 0.1)
    once = gj.fit_gp(x, y, gp, weights=np.arange(N) < N // 2)
    twice = gj.fit_gp(x, y, gp, weights=np.ones(N, bool))
    assert_close(twice.gp, once.gp, 1e-6)
    assert_close(twice.gp.noise, 0.09, 0.4)


def test_ratings_that_agree_by_chance_all_count(rng, x64_off):
    x = np.arange(N) % 3
    y = np.sort(rng.choice([3, 4, 5], N, p=[0.1, 0.8, 0.1]).reshape(-1, 3), 0).ravel() + x
    within = np.mean([y[x == level].var(ddof=1) for level in range(3)])
    assert_close(gj.fit_gp(x, y).gp.noise, within, 0.03)


def test_ratings_keep_a_noise_unless_they_are_exact(x64_off):
    gp = gj.GP(kernels.RationalQuadratic(np.ones(3)), 0.1, mean=0.0)
    for seed in range(30):
        rng = np.random.default_rng(seed)
        x = rng.integers(1, 4, (30, 3))
        y = np.clip(np.round(x[:, 0] + np.sin(2 * x[:, 1]) + 0.5 * rng.normal(size=30)), 1, 5)
        fit = gj.fit_gp(x, y, gp)
        assert fit.gp.noise > 0.04
        assert fit.gp.kernel.lengthscale.min() > 0.05
    exact = 1.0 * x[:, 0] + x[:, 1]
    assert_close(gj.fit_gp(x, exact, gp).predict(x).mean, exact, atol=1e-3)


def test_pure_noise_is_seldom_taken_for_a_function(x64_off):
    ys = np.random.default_rng(0).normal(size=(40, N))
    assert sum(gj.fit_gp(np.arange(N), y).gp.noise < 0.5 for y in ys) <= 4


def test_an_optimiser_sees_parameters_by_name(rng, x64_off):
    x, gp = np.linspace(0, 10, 30), gj.GP(RBF(), 0.1)
    y = np.sin(x) + 0.2 * rng.normal(size=30)
    rules = {"free": optax.adam(0.1), "held": optax.set_to_zero()}
    labels = {"kernel.lengthscale": "free", "kernel.variance": "held", "noise": "free"}
    fit = gj.fit_gp(
        x, y, gp, optimizer=optax.multi_transform(rules, labels), starts=1, max_steps=300
    )
    assert_close(fit.gp, gj.fit_gp(x, y, gp, fixed="variance", starts=1).gp, 1e-3)


def test_a_sparse_fit_says_when_it_is_coarse(rng, x64_off):
    x = np.arange(600.0)

    def fit_to(f):
        return gj.fit_gp(x, f + 0.1 * rng.normal(size=600), num_inducing=20)

    fine, coarse = fit_to(np.sin(x / 60)), fit_to(f := np.sin(x / 60) + np.sin(x / 2) / 2)
    assert fine.coarseness < 0.02
    assert "This fit is coarse" not in repr(fine)
    assert_close(coarse.coarseness, np.cos(1 / 2) * 0.125 / 0.135, 0.1)
    assert "This fit is coarse" in repr(coarse)
    lower, upper = coarse.predict(x).latent_interval(0.95)
    assert np.mean((lower < f) & (f < upper)) > 0.95
    assert_close(coarse.posterior.joint(x[:3]).std, coarse.predict(x[:3]).latent_std, 1e-6)


def test_detail_along_one_of_many_columns_counts_as_coarse(rng, x64_off):
    x = rng.uniform(size=(700, 6))
    y = x.sum(1) + np.sin(200 * x[:, 1]) / 2 + 0.1 * rng.normal(size=700)
    assert gj.fit_gp(x, y, num_inducing=15, starts=1).coarseness > 0.7


def test_a_noise_below_float64_on_a_line_needs_a_trend(rng, x64_off):
    x, errors = np.sort(rng.uniform(0, 30, N)), 0.01 * rng.normal(size=N)
    with pytest.raises(ValueError, match=r"mean=gj.Trend\(\)"):
        gj.fit_gp(x, 3e4 * x + errors)
    fit = gj.fit_gp(x + 2000, 3e4 * x + errors, gj.GP(Matern52(), 1.0, gj.Trend()))
    assert_close(fit.posterior.loo().observed_var.mean(), errors.var(), 0.15)
