"""Code that is written out in scalars gives what it gives on arrays."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from oracles import assert_close, random_cov

import gaussjax as gj
from gaussjax.core.transforms import tuning
from gaussjax.core.transforms.entrywise import entrywise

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
    "padding": lambda a, b: (
        jax.lax.pad(a, b[0, 0], [(1, -1, 1), (-1, 2, 0)]),
        jnp.split(b, [1], 1),
    ),
    "a loop": lambda a, b: jax.lax.scan(lambda row, other: (row @ a, row * other), a[0], b)[1],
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


@pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)
def test_gradients(function, rng):
    a, b = random_cov(rng, 3), rng.normal(size=(2, 3))

    def gradient(function):
        def total(a, b):
            return sum(jnp.sin(leaf).sum() for leaf in jax.tree.leaves(function(a, b)))

        return jax.jit(jax.grad(total, (0, 1)))(a, b)

    assert_close(gradient(entrywise(function)), gradient(function))


def mixed(a, b, order):
    """Results that depend on one argument, on both and on neither, and one that is whole."""
    factor = jnp.linalg.cholesky(a @ a.T + jnp.eye(2))
    return factor, jnp.sin(factor @ b) * order, jnp.ones(2), order + 1


def total(function):
    return lambda *args: sum((leaf**3).sum() for leaf in function(*args))


def looped(function):
    def run(a, b, order):
        return jax.lax.scan(lambda a, b: function(a, b, order)[:2], a[0], b)

    return run


def mapped(function, *axes):
    """Over the arguments that have an axis. The others are their first lane."""
    return lambda *args: jax.vmap(function, axes)(
        *(arg[0] if axis is None else arg for arg, axis in zip(args, axes, strict=True))
    )


NESTINGS = {
    "of a batch": lambda f: jax.grad(total(jax.vmap(f, (1, 0, 0))), (0, 1)),
    "in a batch": lambda f: jax.vmap(jax.grad(total(f), (0, 1))),
    "shared and moving": lambda f: jax.grad(total(mapped(f, None, 1, 0)), (0, 1)),
    "shared and still": lambda f: jax.grad(total(mapped(f, None, 1, None)), 1),
    "only the still part mapped": lambda f: jax.grad(total(mapped(f, None, None, 0))),
    "jacobian": lambda f: jax.jacrev(lambda *args: jax.vmap(f)(*args)[1], (0, 1)),
    "forward over reverse": lambda f: jax.hessian(total(jax.vmap(f))),
    "reverse over forward": lambda f: jax.jacrev(jax.jacfwd(total(jax.vmap(f)), 1)),
    "reverse twice in a loop": lambda f: jax.jacrev(jax.grad(total(looped(f)))),
    "recomputed": lambda f: jax.grad(total(jax.checkpoint(looped(f))), (0, 1)),
}


@pytest.mark.parametrize("nesting", NESTINGS.values(), ids=NESTINGS)
def test_backward_passes_compose(nesting, rng):
    args = rng.normal(size=(2, 2, 2)), rng.normal(size=(2, 2)), np.array([1, 3])
    found = [jax.jit(nesting(jax.jit(f)))(*args) for f in (entrywise(mixed), mixed)]
    assert_close(*found)


def test_a_backward_pass_ignores_whole_numbers(rng):
    a, b = rng.normal(size=(2, 2)), rng.normal(size=2)

    def pulled(function):
        results, pull = jax.vjp(lambda a: function(a, b, 2), a)
        return pull((*results[:3], np.zeros((), jax.float0)))

    assert_close(pulled(entrywise(mixed)), pulled(mixed))


def test_the_gradient_of_a_tiny_filter_has_no_library_call_or_branch(rng):
    def log_likelihood(drift, readings):
        def step(belief, y):
            ahead = belief.affine(np.tri(2), drift)
            return ahead.observe(y, np.ones(2), 1.0), ahead.affine(np.ones(2), 1.0).log_prob(y)

        return jax.lax.scan(step, gj.Gaussian(np.zeros(2), 1.0).dense(), readings)[1].sum()

    readings = rng.normal(size=5)
    text = jax.jit(jax.grad(log_likelihood)).lower(0.5, readings).compile().as_text()
    assert "lapack" not in text
    assert " conditional(" not in text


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


def test_a_batch_factors_the_noise_that_it_shares_once():
    def ahead(cov, noise):
        return gj.Gaussian(jnp.zeros(4), cov).affine(np.tri(4), noise).cholesky

    def batched_roots(noise_axis, noise):
        mapped = jax.jit(jax.vmap(ahead, (0, noise_axis)))
        text = mapped.lower(covs, noise).as_text()
        return sum("rsqrt" in line and "<7x" in line for line in text.splitlines())

    covs = jnp.tile(jnp.eye(4), (7, 1, 1))
    assert batched_roots(None, covs[0]) <= batched_roots(0, covs) - 8  # two factors of four pivots


@pytest.mark.parametrize("d", [2, 5])
def test_the_answers_are_the_same_with_writing_out_turned_off(d, rng, monkeypatch):
    covs, x = np.stack([random_cov(rng, d) for _ in range(3)]), rng.normal(size=(3, d))
    matrix, noise = rng.normal(size=(2, d)), random_cov(rng, 2)

    def score(cov, x):
        prior = gj.Gaussian(x, cov).affine(np.eye(d) + 0.1, 0.2)
        belief = prior.observe(x[:2], matrix, noise)
        parts = gj.kl_divergence(belief, prior), belief.condition(0, 1.0).entropy()
        return belief.log_prob(x) + belief.marginal_log_prob(x.at[0].set(np.nan)) + sum(parts)

    def run(write_out):
        monkeypatch.setattr(tuning, "WRITE_OUT", write_out)
        jax.clear_caches()
        batched = jax.jit(jax.vmap(jax.value_and_grad(score, (0, 1))))
        return batched(covs, x), "= cholesky" in str(jax.make_jaxpr(jax.vmap(score))(covs, x))

    (on_arrays, factorises), (in_scalars, still_factorises) = run(False), run(True)
    assert factorises
    assert not still_factorises
    assert_close(in_scalars, on_arrays, 1e-10)
