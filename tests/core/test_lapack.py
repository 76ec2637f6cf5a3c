import jax
import jax.numpy as jnp
import numpy as np
import pytest
from oracles import assert_close, random_cov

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


def test_a_gpu_takes_a_batch_in_one_call():
    def factors(matrix):
        return solve_lower(cholesky(matrix), matrix), decompose(jnp.linalg.eigh, matrix)

    traced = jax.jit(jax.vmap(factors)).trace(np.ones((7, 10, 10)))
    assert "while" not in traced.lower(lowering_platforms=("cuda",)).as_text()


def test_a_large_factor_is_inverted(rng):
    factor = np.linalg.cholesky(random_cov(rng, 397))
    assert_close(jax.jit(invert_lower)(factor), np.linalg.inv(factor))
