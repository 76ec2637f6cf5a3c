import jax
import numpy as np
import pytest
from oracles import assert_close
from scipy import linalg

import gaussjax as gj
from gaussjax.kernels import RBF, Cosine, Matern32

KERNEL = Matern32([2.0, 3.0], 0.8) + Cosine(2.5, 0.3).on(0)


@pytest.fixture
def rows(rng):
    x = rng.uniform(0, 8, (40, 2))
    y = 5 + x @ [2, -1] + np.sin(2.5 * x[:, 0]) + 0.3 * rng.normal(size=40)
    return x, y, rng.uniform(0.5, 2, 40)


def model(sparse, x, columns=None, kernel=KERNEL):
    gp = gj.GP(kernel, 0.1, gj.Trend(columns))
    return gj.SparseGP(kernel, 0.1, x[:12], gp.mean) if sparse else gp


def kriging(gp, x, y, weights, new, term=None):
    """The textbook's restricted likelihood, coefficients and predictions, with dense inverses."""

    def kernel(a, b, kernel=gp.kernel):
        if not isinstance(gp, gj.SparseGP):
            return np.asarray(kernel(a, b))
        points = gp.inducing
        return kernel(a, points) @ linalg.solve(gp.kernel(points), gp.kernel(points, b))

    def basis(x):
        columns = slice(None) if gp.mean.columns is None else list(gp.mean.columns)
        return np.column_stack([np.ones(len(x)), x[:, columns]])

    h, inverse = basis(x), linalg.inv(kernel(x, x) + np.diag(gp.noise / weights))
    cov = linalg.inv(h.T @ inverse @ h)
    residual = y - h @ (coef := cov @ h.T @ inverse @ y)
    misfit = residual @ inverse @ residual + (len(x) - len(coef)) * np.log(2 * np.pi)
    misfit += np.diag(gp.kernel(x) - kernel(x, x)) @ weights / gp.noise
    value = (np.linalg.slogdet(inverse)[1] + np.linalg.slogdet(cov)[1] - misfit) / 2
    cross, at = kernel(new, x, term or gp.kernel), basis(new) * (term is None)
    missed = at - cross @ inverse @ h
    joint = (term or gp.kernel)(new) - cross @ inverse @ cross.T + missed @ cov @ missed.T
    return value, (coef, cov), (at @ coef + cross @ inverse @ residual, joint)


both = pytest.mark.parametrize("sparse", [False, True], ids=["exact", "sparse"])


@both
@pytest.mark.parametrize("columns", [None, [], [1]])
def test_a_trend_is_universal_kriging(sparse, columns, rows):
    x, y, weights = rows
    gp, new = model(sparse, x, columns), x[:5] + 3
    value, coefficients, (mean, cov) = kriging(gp, *rows, new)
    posterior = gp.condition(x, y, weights=weights)
    assert_close((gp.log_evidence(x, y, weights=weights), posterior.log_evidence), (value, value))
    assert_close((posterior.trend.mean, posterior.trend.cov), coefficients, 1e-7)
    prediction, joint = posterior.predict(new), posterior.joint(new)
    assert_close((prediction.mean, prediction.latent_var), (mean, np.diag(cov)), 1e-7)
    assert_close((joint.mean, joint.cov), (mean, cov), 1e-7)


@both
def test_components_are_the_posteriors_of_the_terms(sparse, rows):
    x, y, weights = rows
    gp, new = model(sparse, x), x[:5] + 1
    parts = gp.condition(x, y, weights=weights).components(new)
    for part, term in zip(parts, KERNEL.terms, strict=True):
        mean, cov = kriging(gp, *rows, new, term)[2]
        assert_close((part.mean, part.latent_var), (mean, np.diag(cov)), 1e-7)


def test_components_add_up_to_the_prediction_less_the_mean(rows):
    x, y, _ = rows
    posterior = gj.GP((RBF(4.0) + RBF(0.5)).on(0), 0.1, 7.0).condition(x, y)
    slow, fast = posterior.components(x)
    assert_close(7 + slow.mean + fast.mean, posterior.predict(x).mean)
    assert len(gj.GP(RBF() * RBF(), 0.1).condition(x, y).components(x)) == 1


@both
def test_rows_can_be_added_and_left_out(sparse, rows):
    x, y, weights = rows
    gp = model(sparse, x)
    start = gp.condition(x[:2], y[:2], weights=weights[:2], capacity=42)
    assert np.isinf(start.predict(x[2:]).latent_var).all()
    posterior = start.add(x[2:], y[2:], weights=weights[2:])
    assert_close(posterior.log_evidence, kriging(gp, *rows, x)[0])
    mean, cov = kriging(gp, *(part[1:] for part in rows), x[:1])[2]
    left_out = posterior.loo()
    assert_close((left_out.mean[:1], left_out.latent_var[:1]), (mean, cov[0]), 1e-7)


@both
def test_paths_have_the_uncertainty_of_the_trend(sparse, rows):
    x, y, weights = rows
    posterior, new = model(sparse, x).condition(x, y, weights=weights), x[:3] * [[1], [3], [9]]
    keys = jax.random.split(jax.random.key(0), 4000)
    draws = jax.vmap(lambda key: posterior.sample_path(key, 32)(new))(keys)
    prediction = posterior.predict(new)
    assert_close((draws.mean(0) - prediction.mean) / prediction.latent_std, np.zeros(3), atol=0.06)
    assert_close(draws.var(0), prediction.latent_var, 0.1)


@both
def test_derivatives_of_the_restricted_likelihood(sparse, rows, rng):
    x = rows[0]
    moves = [rng.normal(size=part.shape) / 10 for part in rows]

    def along(t, evidence):
        gp = model(sparse, x, kernel=Matern32(2 + t, 0.8 - t)).replace(noise=0.1 + t / 10)
        return evidence(gp, *(part + t * move for part, move in zip(rows, moves, strict=True)))

    def ours(t):
        return along(t, lambda gp, x, y, weights: gp.log_evidence(x, y, weights=weights))

    low, here, high = (along(t, lambda *given: kriging(*given, x)[0]) for t in (-1e-4, 0, 1e-4))
    assert_close(jax.jit(jax.grad(ours))(0.0), (high - low) / 2e-4, 1e-5)
    assert_close(jax.jit(jax.hessian(ours))(0.0), (high - 2 * here + low) / 1e-8, 1e-3)


def test_a_steep_trend_on_timestamps_loses_no_digits(rows, x64_off):
    x, y, _ = rows
    x, y = np.round(1024 * x) / 1024, np.round(1024 * y) / 1024
    gp, shift = model(False, x), np.array([1.7e9, 2000])
    near, far = gp.condition(x, y), gp.condition(x + shift, y + 1e6 * x[:, 0])
    assert_close(far.log_evidence, near.log_evidence, 1e-7)
    assert_close(far.trend.mean[1:] - [1e6, 0], near.trend.mean[1:], 1e-7)
    assert_close(far.trend.std[1:], near.trend.std[1:])
    assert_close(far.predict(x + shift).mean - 1e6 * x[:, 0], near.predict(x).mean, atol=1e-7)


def test_every_dummy_may_be_kept(rows):
    x, y, _ = rows
    x = np.column_stack([x, np.eye(3)[np.minimum(np.arange(40), 1 + np.arange(40) % 2)]])
    kept, dropped = (
        gj.GP(RBF().on(0), 0.1, gj.Trend(columns)).condition(x, y) for columns in (None, range(4))
    )
    assert_close(kept.predict(x), dropped.predict(x), 1e-7)
    assert np.isinf(kept.predict([[1, 1, 1, 1, 0]]).latent_var).all()
    assert np.isinf(kept.loo().latent_var).tolist() == [True] + [False] * 39
    with pytest.raises(ValueError, match="do not determine the trend"):
        _ = kept.trend


def test_what_a_trend_cannot_answer_is_named(rows):
    x, y, _ = rows
    with pytest.raises(ValueError, match="flat prior"):
        model(False, x).joint(x)
    with pytest.raises(ValueError, match=r"trend is on columns \(2,\)"):
        model(False, x, 2).condition(x, y)
    with pytest.raises(ValueError, match="no trend"):
        _ = gj.GP(RBF(), 0.1).condition(x, y).trend


def test_new_rows_have_the_noise_of_their_weights(rows):
    x, y, _ = rows
    posterior = gj.GP(RBF(), 0.1).condition(x, y)
    new, weights = np.vstack([x[:3], [np.nan, 1]]), np.array([4, 0.5, 0, 0])
    plain, weighted = posterior.predict(new[:3]), posterior.predict(new, weights=weights)
    assert_close(weighted.mean[:3], plain.mean)
    assert_close(weighted.observed_var[:2], plain.latent_var[:2] + 0.1 / weights[:2])
    assert np.isinf(weighted.observed_var[2:]).all()
    assert_close(weighted.log_prob(y[:4]), np.append(plain.log_prob(y[:3], weights=weights[:3]), 0))
    with pytest.raises(ValueError, match="`x` holds NaN"):
        posterior.predict(new, weights=2)
