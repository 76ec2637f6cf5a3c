import jax
import numpy as np
import pytest
from oracles import assert_close, gp_evidence, gram, peak_bytes
from scipy import stats

import gaussjax as gj
from gaussjax import kernels


@pytest.mark.quick
def test_with_every_point_inducing_it_is_the_exact_gp(rng):
    x, y, weights = rng.normal(size=(30, 2)), rng.normal(size=30), rng.uniform(0.5, 2, 30)
    exact, sparse = gj.GP(kernels.RBF(2.0), 0.1), gj.SparseGP(kernels.RBF(2.0), 0.1, x)
    assert_close(sparse.log_evidence(x, y, weights=weights), gp_evidence(exact, x, y, weights))
    assert_close(sparse.condition(x, y).predict(x / 2), exact.condition(x, y).predict(x / 2), 1e-7)


def test_the_streamed_bound_and_its_gradient_are_titsiass(rng):
    x, y, inducing = rng.normal(size=(1103, 2)), rng.normal(size=1103), rng.normal(size=(260, 2))

    def dense(lengthscale):
        kernel = kernels.Matern32(lengthscale)
        cross = gram(kernel, inducing, x)
        low_rank = cross.T @ np.linalg.solve(gram(kernel, inducing, inducing), cross)
        factor = stats.Covariance.from_cholesky(np.linalg.cholesky(low_rank + 0.3 * np.eye(1103)))
        return stats.multivariate_normal(cov=factor).logpdf(y) - (1103 - np.trace(low_rank)) / 0.6

    def bound(lengthscale):
        return gj.SparseGP(kernels.Matern32(lengthscale), 0.3, inducing).log_evidence(x, y)

    assert_close(
        jax.value_and_grad(bound)(0.5), (dense(0.5), (dense(0.50001) - dense(0.49999)) / 2e-5), 1e-6
    )


def test_a_gradient_on_a_million_rows_takes_little_memory():
    def gradient(x, y, inducing):
        return jax.grad(lambda gp: gp.log_evidence(x, y))(gj.SparseGP(kernels.RBF(), 0.1, inducing))

    assert peak_bytes(gradient, (10**6, 8), (10**6,), (256, 8)) < 5e8


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_fit_gp_places_inducing_points(rng, dtype):
    x = rng.uniform(0, 1e4, 3000).astype(dtype)
    truth = 50 + np.sin(x / 400)
    fit = gj.fit_gp(x, (truth + 0.1 * rng.normal(size=3000)).astype(dtype), num_inducing=40)
    assert np.isin(fit.gp.inducing, x).all()
    assert np.std(fit.predict(x).mean - truth) < 0.015
    assert_close(fit.gp.noise, 0.01, 0.1)


def test_the_inducing_points_of_a_given_model_move(rng):
    x = rng.uniform(0, 100, 200)
    y = np.sin(x / 8) + 0.1 * rng.normal(size=200)
    start = gj.SparseGP(kernels.RBF(10.0), 0.1, np.linspace(20, 60, 10))
    moved = gj.fit_gp(x, y, start, starts=1)
    assert moved.gp.inducing.shape == (10,)
    assert moved.log_evidence > 130 > start.log_evidence(x, y)


def test_an_oversized_exact_gp_points_here():
    with pytest.raises(ValueError, match="num_inducing"):
        jax.eval_shape(gj.fit_gp, *2 * [jax.ShapeDtypeStruct((10**7,), float)])


@pytest.mark.slow
def test_elevators(reference):
    table, errors = reference.table("uci_elevators"), []
    for folds in ([0, 1], [2, 3], [4, 5]):
        held = table.fold.isin(folds)
        train, test = (
            part.drop(columns="fold").to_numpy() for part in (table[~held][:10623], table[held])
        )
        mean, std = train.mean(0), np.where(np.ptp(train, axis=0) > 0, train.std(0), 1)
        train, test = (train - mean) / std, (test - mean) / std
        fit = gj.fit_gp(
            train[:, :-1], train[:, -1], gj.GP(kernels.Matern32(), 0.1), num_inducing=512
        )
        errors.append(np.sqrt(((fit.predict(test[:, :-1]).mean - test[:, -1]) ** 2).mean()))
    print(errors)
    assert np.mean(errors) <= 0.40


def test_the_bound_keeps_its_digits_when_the_signal_dwarfs_the_noise(rng):
    # With a line's kernel and one inducing point it is the evidence of a line, in closed form.
    x, noise, variance = rng.uniform(1, 2, 5003), 1e-2, 1e4
    y = 1e5 * x + 0.1 * rng.normal(size=len(x))
    slope = x @ y / (x @ x + noise / variance)
    misfit = ((y - slope * x) ** 2).sum() / noise + slope**2 / variance
    volume = len(x) * np.log(2 * np.pi * noise) + np.log1p(variance * (x @ x) / noise)
    gp = gj.SparseGP(gj.kernels.Linear(variance), noise, [1.0])
    halves = gp.condition(x[:9], y[:9], capacity=len(x)).add(x[9:], y[9:])
    for found in (gp.log_evidence(x, y), halves.log_evidence):
        assert_close(found, -(misfit + volume) / 2, rtol=0, atol=1e-4)
