import re

import jax
import jax.numpy as jnp
import jaxlib.version
import numpy as np
import pytest
from oracles import assert_close, random_cov

import gaussjax as gj
from gaussjax.core.numerics.lapack import cholesky, decompose, solve_lower
from gaussjax.core.numerics.linalg import invert_lower


@pytest.mark.parametrize("axes", [(0, 0), (None, 1), (2, None)])
def test_values_and_derivatives_are_the_librarys_under_vmap(rng, axes):
    def solved(factorise, solve, root, right):
        factor = factorise(root @ root.T)
        return jnp.sin(solve(factor, solve(factor, right), transpose=True) * factor[-1, 0]).sum()

    def library(factor, right, transpose=False):
        return jax.scipy.linalg.solve_triangular(factor, right, int(transpose), lower=True)

    def batch(*functions):
        total = jax.vmap(lambda *arrays: solved(*functions, *arrays), axes)
        return jax.jit(jax.value_and_grad(lambda arrays: total(*arrays).sum()))(arrays)

    arrays = [rng.normal(size=(4, 5, 9)), rng.normal(size=(4, 5, 2))]
    arrays = [
        a[0] if k is None else np.moveaxis(a, 0, k) for a, k in zip(arrays, axes, strict=True)
    ]
    assert_close(batch(cholesky, solve_lower), batch(jnp.linalg.cholesky, library))


@pytest.mark.skipif(jaxlib.version.__version_info__ >= (0, 11, 2), reason="No batch can hang.")
def test_no_lapack_call_is_batched_where_that_can_hang(monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")  # The arrays are still on a CPU.

    def several(x):
        p, q = gj.fit_gaussian(x[:20]), gj.fit_gaussian(x[20:])
        fisher = gj.lda(x, np.arange(40) % 2).transform(x) ** 2
        fitted = gj.ols(x, x[:, 0] ** 2).rss + p.observe(x[:, 0], x, 1.0).mean[0]
        fitted += gj.logistic_regression(x, np.arange(40) % 2, 1.0).coef[0, 0]
        fitted += p.principal_axes().axes[0, 0]
        return gj.kl_divergence(p, q) + gj.wasserstein_distance(p, q) + fisher.sum() + fitted

    program = jax.jit(jax.vmap(jax.grad(several))).lower(np.ones((7, 40, 10))).as_text()
    operands = re.findall(r"@lapack_\w+.* : \(tensor<([\dx]+)xf64", program)
    assert operands
    assert {shape.count("x") for shape in operands} == {1}


def test_a_gpu_takes_a_batch_in_one_call():
    def factors(matrix):
        return solve_lower(cholesky(matrix), matrix), decompose(jnp.linalg.eigh, matrix)

    traced = jax.jit(jax.vmap(factors)).trace(np.ones((7, 10, 10)))
    assert "while" not in traced.lower(lowering_platforms=("cuda",)).as_text()


def test_a_large_factor_is_inverted(rng):
    factor = np.linalg.cholesky(random_cov(rng, 397))
    assert_close(jax.jit(invert_lower)(factor), np.linalg.inv(factor))
