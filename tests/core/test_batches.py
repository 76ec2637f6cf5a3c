import jax
import numpy as np
import pytest
from oracles import assert_close

import gaussjax as gj

X = 1e9 + np.arange(6.0)
YS = np.cos(np.arange(18.0).reshape(3, 6))


def fits():
    return jax.vmap(lambda y: gj.ridge(X, y, 1.0))(YS)


def test_one_model_of_a_batch_keeps_its_digits(x64_off):
    batch, alone = fits(), gj.ridge(X, YS[2].astype("float32"), 1.0).predict(X)
    for fit in batch[2], batch[-1], batch[1:][1], batch[[2, 0]][0], list(batch)[2]:
        assert_close(fit.predict(X), alone, 1e-12)
    assert_close(jax.jit(lambda batch, i: batch[i].predict(X))(batch, 2), alone, 1e-6)


def test_a_batch_of_models_is_indexed_too():
    gps = jax.vmap(lambda s: gj.GP(gj.kernels.RBF(s), 0.1, mean=np.sum))(np.array([1.0, 2.0]))
    assert (gps[1].kernel.lengthscale, gps[1].noise, gps[1].mean) == (2, 0.1, np.sum)


@pytest.mark.parametrize("index", [(1, 2), (..., 0), (slice(None), 2), np.eye(2, 3, dtype=bool), 1])
def test_a_nested_batch_is_indexed_as_its_status_is(index):
    means = np.arange(12.0).reshape(2, 3, 2)
    batch = jax.vmap(jax.vmap(lambda mean: gj.Gaussian(mean, 1.0)))(means)
    assert_close(batch[index].mean[..., 1], means[..., 1][index])
    with pytest.raises(ValueError, match="one model"):
        gj.Fault.of(batch.status)


def test_a_failed_model_keeps_its_fault():
    batch = jax.vmap(gj.Gaussian)(np.zeros(2), np.array([1.0, -1.0]))
    assert batch[0].entropy() > 0
    with pytest.raises(gj.FaultError, match="`cov`"):
        batch[1].entropy()


def test_what_is_not_in_a_batch_is_refused():
    with pytest.raises(IndexError):
        fits()[3]
    for single in fits()[0], gj.Gaussian([0, 0], 1), gj.kernels.RBF([1, 2]):
        with pytest.raises(TypeError, match="not a batch"):
            single[0]
