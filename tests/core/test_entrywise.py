"""Code that is written out in scalars gives what it gives on arrays."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from oracles import assert_close, random_cov

import gaussjax as gj
from gaussjax.core.entrywise import entrywise

pytestmark = pytest.mark.quick


def solves(a, b):
    flags = itertools.product([False, True], repeat=4)
    names = "left_side", "lower", "transpose_a", "unit_diagonal"
    options = [dict(zip(names, values, strict=True)) for values in flags]
    return [jax.lax.linalg.triangular_solve(a, b.T if o["left_side"] else b, **o) for o in options]


FUNCTIONS = {
    "solves": solves,
    "factors": lambda a, b: jnp.linalg.cholesky(jnp.stack([a, a @ a])),
    "products": lambda a, b: (
        b @ a,
        jnp.einsum("ij,ik->kij", b, b),
        a[0] @ a[1],
        jnp.tril(a) @ b.T,
    ),
    "layout": lambda a, b: (jnp.flip(jnp.vstack([a, b])[::2].T, 1).ravel(), jnp.unstack(b, axis=1)),
    "reductions": lambda a, b: (b.sum(), b.max(1), 1 * (b > 0).any(0), 1 * (a > 0).all()),
    "constants": lambda a, b: (
        jnp.eye(3) * a - 0,
        0 - a,
        1 / a,
        jnp.arange(3.0) ** 2,
        jnp.zeros(()),
    ),
    "without a rule": lambda a, b: (jnp.sort(b + 1) * 2, jnp.linalg.eigvalsh(a), b[:0]),
}


@pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)
def test_values_under_vmap(function, rng):
    a, b = np.stack([random_cov(rng, 3) for _ in range(5)]), rng.normal(size=(5, 2, 3))
    assert_close(jax.jit(jax.vmap(entrywise(function)))(a, b), jax.vmap(function)(a, b))


@pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)
def test_derivatives_of_a_compiled_batch(function, rng):
    a, b = random_cov(rng, 3), rng.normal(size=(2, 3, 3))

    def slopes(function):
        batched = jax.jit(jax.vmap(function, (None, 1)))
        return jax.jvp(lambda s: jax.tree.map(jnp.float64, batched(s * a, s + b)), (1.0,), (1.0,))

    assert_close(slopes(entrywise(function)), slopes(function))


def test_special_values_survive_being_stored():
    values = np.array([np.nan, np.inf, -np.inf, 0.0, 1e-300, -1.0])
    np.testing.assert_array_equal(jax.jit(entrywise(jnp.negative))(values), -values)


@pytest.mark.parametrize("d", [2, 7])
def test_a_batch_of_tiny_gaussians_makes_no_library_call(d, rng):
    def chain(mean, cov):
        belief = gj.Gaussian(mean, cov).observe(1.0, np.ones(d), 0.5)
        return belief.affine(np.eye(2, d), np.eye(2)).condition(0, 1.0).log_prob(0.5)

    mean, cov = rng.normal(size=d), random_cov(rng, d)
    lowered = jax.jit(jax.vmap(chain)).lower(mean[None], cov[None])
    assert "lapack" not in lowered.as_text()
    assert_close(lowered.compile()(mean[None], cov[None])[0], chain(mean, cov))
