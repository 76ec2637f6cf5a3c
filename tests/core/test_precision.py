"""With x64 off, float64 data keep their digits, and float32 batches stay in float32."""

import copy
import pickle

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pytest
from oracles import assert_close, gp_evidence, gp_posterior
from scipy import stats

import gaussjax as gj
from gaussjax.kernels import RBF, Matern52

pytestmark = [
    pytest.mark.quick,
    pytest.mark.usefixtures("x64_off"),
    pytest.mark.filterwarnings("error"),
]

# Float32 arithmetic cannot factorise this model: its noise is 1e-12 of its variance.
X = np.linspace(0, 30, 20)
Y = 300 * X + np.sin(X)
GP = gj.GP(Matern52(200.0, 1e9), 1e-3)
AT = np.array([5.125, 20.5])
TIMES = 1.7e9 + X


def mean_at(posterior, at):
    return posterior.predict(at[None]).mean[0]


def uses_float64(function, *arguments):
    return "f64" in jax.jit(function).lower(*arguments).as_text()


@pytest.mark.parametrize("x", [TIMES, (1000 * TIMES).astype(int), TIMES.tolist(), 1e-60 * X])
def test_host_data_give_the_answer_of_x64(x):
    def answer():
        fit = gj.ols(x, Y + 1e9)
        return fit.params, fit.std_errors, fit.predict(x), fit.predictive(x).observed_std

    found = answer()
    with jax.enable_x64(True):
        assert_close(found, answer(), rtol=0)
    assert_close(found[0][1], np.polyfit(x - np.mean(x), Y, 1)[0], 1e-8)


def test_answers_work_as_jax_arrays_do():
    coef = gj.ols(TIMES, Y).params
    assert coef.dtype == np.float64
    assert (jnp.ones(2) * coef + jnp.sin(coef)).dtype == np.float32
    assert coef.at[0].set(1).block_until_ready()[0] == 1
    assert jax.jit(lambda k: coef[k])(1) == np.float32(coef.block_until_ready()[1])
    assert round(coef.max(), 1) == round(coef.max()) == 300
    before = coef
    coef -= before
    assert not coef.any()
    assert before.all()
    assert type(pickle.loads(pickle.dumps(coef))) is np.ndarray


@pytest.mark.parametrize("passed", [True, False], ids=["passed in", "closed over"])
@pytest.mark.parametrize(
    "transformed",
    [
        lambda f: lambda value, at: jnp.stack([f(value, point) for point in at]),
        lambda f: jax.vmap(jax.jit(f), (None, 0)),
        lambda f: lambda value, at: jax.lax.scan(lambda v, at: (v, f(v, at)), value, at)[1],
    ],
    ids=["jit", "vmap", "scan"],
)
def test_a_value_keeps_its_digits_under_transformations(transformed, passed):
    posterior, means = GP.condition(X, Y), transformed(mean_at)

    def answer(posterior, at):
        return means(posterior, at), jax.grad(lambda at: means(posterior, at).sum())(at)

    if passed:
        found, slopes = jax.jit(answer)(posterior, AT)
    else:
        found, slopes = jax.jit(lambda at: answer(posterior, at))(AT)
    below, expected, above = (gp_posterior(GP, X, Y, AT + h)[0] for h in (-0.02, 0, 0.02))
    assert found.dtype == slopes.dtype == np.float32
    assert_close(found, expected, 2e-7)
    assert_close(slopes, (above - below) / 0.04, 2e-6)


def test_forward_and_second_derivatives():
    def evidence(log_noise):
        return GP.replace(noise=jnp.exp(log_noise)).log_evidence(X, Y)

    def derivatives():
        return jax.jvp(evidence, (-2.0,), (1.0,)), jax.hessian(evidence)(-2.0)

    found = derivatives()
    with jax.enable_x64(True):
        assert_close(found, derivatives(), 1e-5)
    assert_close(found[0][0], gp_evidence(GP.replace(noise=np.exp(-2)), X, Y), 1e-6)


def test_without_jit():
    with jax.disable_jit():
        found = jax.vmap(GP.log_evidence, (None, 0))(X[:3], Y[None, :3])
    assert_close(found[0], gp_evidence(GP, X[:3], np.float32(Y[:3])), 1e-5)


def test_lanes_share_a_factorisation_and_a_backward_pass_does_not_repeat_it():
    def total(ys):
        return jax.vmap(lambda y: mean_at(GP.condition(X, y), AT[0]))(ys).sum()

    text = jax.jit(jax.grad(total)).trace(np.stack([Y] * 7)).lower(lowering_platforms=("cpu",))
    assert "7x20x20" not in text.as_text()
    assert text.as_text().count("dpotrf") == 1


def test_a_users_function_may_close_over_a_tracer():
    def evidence(level):
        return GP.replace(mean=lambda point: level * point[0]).log_evidence(X, Y)

    below, above = (gp_evidence(GP, X, Y - level * X) for level in (99, 101))
    assert_close(jax.grad(evidence)(100.0), (above - below) / 2, 1e-4)


def test_copies_and_files_keep_the_digits(tmp_path):
    posterior = GP.condition(X, Y)
    gj.save(tmp_path / "posterior", posterior)
    copies = gj.load(tmp_path / "posterior"), pickle.loads(pickle.dumps(posterior))
    for other in (*copies, copy.copy(posterior), copy.deepcopy(posterior)):
        assert_close(jax.jit(mean_at)(other, AT[0]), gp_posterior(GP, X, Y, AT)[0][0], 2e-7)


def test_float32_rows_are_fitted_in_float64_and_answered_in_float32():
    x, y = np.float32(X), np.float32(Y)
    posterior = GP.condition(x, y)
    found = posterior.log_evidence, posterior.gp.noise, posterior.predict(AT).latent_std
    assert {part.dtype.name for part in found} == {"float32"}
    assert all(isinstance(part, jax.Array) for part in found)
    assert_close(posterior.predict(AT).mean, gp_posterior(GP, x, y, AT)[0], 2e-7)


@pytest.mark.parametrize("x", [np.float32(X), X], ids=["float32", "float64"])
def test_a_fit_carries_a_scan(x):
    y = Y.astype(x.dtype)

    def step(posterior, row):
        return posterior.add(*row), None

    start = GP.condition(x[:10], y[:10], capacity=20)
    end, _ = jax.lax.scan(step, start, (x[10:], y[10:]))
    x, y = (np.append(part[:10], np.float32(part[10:])) for part in (x, y))
    assert_close(end.predict(AT).mean, gp_posterior(GP, x, y, AT)[0], 2e-7)


def test_narrowed_timestamps_are_refused_as_queries():
    posterior = gj.GP(RBF(3.0), 0.1).condition(TIMES, np.sin(X))
    assert_close(
        posterior.predict(TIMES).mean, gp_posterior(posterior.gp, X, np.sin(X), X)[0], 1e-5
    )
    assert "float32" in gj.explain(jax.jit(posterior.predict)(TIMES).status)


def test_batch_inference_on_float32_data_stays_in_float32():
    points, cov = np.ones((9, 2), "float32"), [[2.0, 1.0], [1.0, 2.0]]
    known = gj.Gaussian([1.0, 2.0], cov)

    def step(belief, y):
        return belief.observe(y, np.eye(2), 0.5).affine(np.eye(2), 0.1), None

    assert not uses_float64(known.log_prob, points)
    assert not uses_float64(lambda belief, x: belief.log_prob(x), known, points)
    assert not uses_float64(lambda x: gj.Gaussian([1.0, 2.0], cov).log_prob(x), points)
    assert not uses_float64(jax.vmap(lambda x: known.condition(0, x[0])), points)
    assert not uses_float64(lambda ys: jax.lax.scan(step, known.dense(), ys), points)
    assert known.log_prob(points).dtype == np.float32


@pytest.mark.parametrize("x64", [False, True])
def test_a_gaussian_that_needs_float64_keeps_it_for_float32_points(x64):
    mean, cov = np.array([2000.3, 4000.1]), np.array([[100, 200], [200, 400.0001]])
    points = np.array([[2000.25, 4000], [2010.25, 4020]], "float32")
    expected = stats.multivariate_normal(mean, cov).logpdf(points)
    with jax.enable_x64(x64):
        gaussian = gj.Gaussian(mean, cov)
        assert_close(jax.jit(gaussian.log_prob)(points), expected, 1e-6)
        assert gaussian.log_prob(points).dtype == np.float32
    passed = jax.jit(lambda gaussian, x: gaussian.log_prob(x))(gaussian, points)
    assert_close(passed, expected, 1e-6)


def test_a_fitted_gp_goes_into_a_users_own_loop():
    gp = GP.replace(mean=0.5).condition(X, Y).gp
    free, rebuild = gj.unconstrain(gp)
    optax.lbfgs().init(free)
    assert_close(rebuild(free), gp, 1e-5)
    gradient = jax.grad(lambda gp: gp.log_evidence(X, Y))(gp)
    assert np.isfinite(jax.tree.leaves(optax.apply_updates(gp, gradient))).all()


def test_a_gps_mean_far_from_the_origin_is_kept_or_refused():
    gp, y = gj.GP(RBF(3.0, 1e-4), 1e-5, mean=5412345.67), 5412345.67 + np.sin(X) / 100
    posterior = gp.condition(X, y)

    def evidence(noise):
        return posterior.gp.replace(noise=noise).log_evidence(X, y)

    assert_close(jax.jit(evidence)(1e-5), gp_evidence(gp, X, y - gp.mean), 1e-6)
    narrowed = jax.jit(lambda gp: gp.condition(X, y))(gp)
    assert "near the mean" in gj.explain(narrowed.status)


def test_a_mean_from_the_host_keeps_its_digits_beside_a_traced_covariance():
    mean = np.array([5412345.67, 412345.67])
    points = mean + np.array([[0, 0], [0.02, 0.01]])
    found = jax.jit(lambda variance: gj.Gaussian(mean, variance).log_prob(points))(1e-4)
    assert_close(found, stats.multivariate_normal(mean, 1e-4).logpdf(points), 1e-6)
    with pytest.raises(ValueError, match=r"near the mean.*float32"):
        gj.Gaussian(mean.tolist(), 1e-4 * jnp.eye(2)).log_prob(points)
    vague = gj.Gaussian([0.0, 0.0], 1e14)
    posterior = jax.jit(lambda prior: gj.mean_posterior(prior, points, 1e-3))(vague)
    assert_close(posterior.mean, points.mean(0), 1e-14)


def test_a_float32_covariance_is_refused_only_if_it_is_singular_to_rounding():
    cov, point = np.float32([[1, 0.99999], [0.99999, 1]]), np.float32([0.01, 0])
    found = gj.Gaussian(np.float32([0, 0]), cov).log_prob(point)
    assert found.dtype == np.float32
    assert_close(found, stats.multivariate_normal(cov=cov.astype(float)).logpdf(point), 1e-6)
    with pytest.raises(ValueError, match="not positive definite"):
        gj.Gaussian(np.float32([0, 0]), np.float32([[1, 1 - 1e-7], [1 - 1e-7, 1]]))


def test_loops_may_refit_or_rebuild_what_they_carry():
    def refit(fit, _):
        return gj.ols(X, Y - fit.predict(X) / 2), None

    def rebuild(belief, shift):
        return gj.Gaussian(belief.mean + shift, 0.1 * np.eye(2)), None

    fit = gj.ols(X, Y)
    assert_close(jax.lax.scan(refit, fit, length=1)[0].coef, fit.coef / 2, 1e-6)
    end, _ = jax.lax.scan(rebuild, gj.Gaussian([5000.0, 3000.0], 0.01 * np.eye(2)), AT)
    assert_close(end.mean, np.array([5000, 3000]) + AT.sum(), 1e-7)


def test_functions_that_are_not_compiled_as_a_whole_keep_the_digits():
    assert gj.soft_threshold(np.array([1e9 + 1]), 1e9) == 1
    parts = gj.exact_bias_variance(gj.ols, X, AT, lambda x: 1e9 + 2 * x, noise=0.04)
    assert_close(parts.mean, 1e9 + 2 * AT, 1e-15)
    assert_close(parts.error, 0.04 * (1 + 1 / 20 + (AT - 15) ** 2 / (20 * X.var())), 1e-7)


@pytest.mark.parametrize("user_first", [True, False])
def test_the_users_own_jit_may_close_over_the_same_arrays(user_first):
    x, slope, level = X[:, None].copy(), np.array([300.0]), np.array(2.0)

    class Scaled(gj.kernels.Kernel):
        def evaluate(self, a, b):
            return level * jnp.exp(-((a - b) ** 2 @ slope))

    def line(point):
        return point @ slope + level

    def own():
        return compiled(1.0), jnp.ones(1) * slope * level, jnp.sin(x)

    def ours():
        gp = gj.GP(Scaled() + RBF().warped(line), 0.5, mean=line)
        return gp.log_evidence(x, Y), jax.grad(gp.log_evidence, 1)(x, Y)

    compiled = jax.jit(lambda share: share * jax.vmap(line)(x))
    (jitted := jax.jit(line))(x[0])
    for call in [own, ours] if user_first else [ours, own]:
        call()
    residuals = Y - 300 * X - 2  # The rows are too far apart for either kernel.
    assert_close(ours()[0], stats.norm(0, 3.5**0.5).logpdf(residuals).sum())
    assert np.isfinite(gj.GP(RBF(), 1.0, mean=jitted).log_evidence(x, Y))
    assert_close(own()[0], 300 * X + 2, 2e-7)


def test_whole_number_columns_do_not_hide_the_rounding_in_a_float32_frame(rng):
    frame = pd.DataFrame(rng.lognormal([8, 3], 0.5, (20, 2)).astype("float32"), columns=["a", "b"])
    frame = frame.assign(total=frame.a + frame.b, big=X > 9, year=1990 + np.arange(20) ** 2)
    assert gj.ols(frame, Y).undetermined.tolist() == [False, True, True, True, False, False]
    assert gj.ols(frame[["a"]].assign(time=TIMES.astype(int)), Y).rank == 3
