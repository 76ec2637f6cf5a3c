"""The bare operations behind the ratios under 2x: in XLA, and in the libraries that peers call."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from harness import Job, compiled, peer


def job(title, function, library, *arrays, rtol=1e-3):
    contenders = [functools.partial(compiled, "XLA", function, *arrays)]
    return Job(f"Limit: {title}", 1, [*contenders, peer("NumPy", library, *arrays)], rtol)


def gram(x):
    return x.T @ x if x.shape[0] > x.shape[1] else x @ x.T


def jobs(gpu):
    rng = np.random.default_rng(0)
    for size in ((200_000, 64), (20_011, 50), (10_000, 500), (400, 5000), (71, 4088)):
        yield job("Gram matrix, {:,} x {:,}".format(*size), gram, gram, rng.normal(size=size))
    x = rng.standard_normal((100_000, 64), np.float32)

    def lengths(x, matrix):
        return ((x @ matrix) ** 2).sum(1)

    yield job("squared lengths of a product, 100,000 x 64, float32", lengths, lengths, x, x[:64])
    yield job("sum, 200,000 x 64", jnp.sum, np.sum, rng.normal(size=(200_000, 64)))
    for d in (50, 400):
        square = rng.normal(size=(d, d))
        yield job(f"SVD, {d} x {d}", jnp.linalg.svd, np.linalg.svd, square, rtol=None)
    yield job(
        "normal draws, 20,011 x 50",
        lambda seed: jax.random.normal(jax.random.key(seed), (20_011, 50)),
        lambda _: rng.normal(size=(20_011, 50)),
        0,
        rtol=None,
    )
    yield job("argsort, 20,011", jnp.argsort, np.argsort, rng.permutation(20_011))
