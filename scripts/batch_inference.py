"""Score and condition a large batch on whatever device is present, and report the throughput."""

import argparse
import statistics
import time

import jax
import jax.numpy as jnp

import gaussjax as gj


def make_batch(n, d):
    """A point, a mean and a covariance for each of ``n`` rows, in float32."""
    first, second = jax.random.split(jax.random.key(0))
    x, means, loadings = jax.random.normal(first, (3, n, d), jnp.float32)
    covs = loadings[:, :, None] * loadings[:, None] + jnp.eye(d, dtype=jnp.float32)
    return x, jnp.where(jax.random.bernoulli(second, 0.3, x.shape), jnp.nan, x), means, covs


def condition(mean, cov, x):
    rest = gj.Gaussian(mean, cov).condition(0, x[0])
    return rest.mean, rest.std


def observe(mean, cov, x):
    posterior = gj.Gaussian(mean, cov).observe(x.sum(), jnp.ones_like(x), noise=0.1)
    return posterior.mean, posterior.std


def score(mean, cov, x):
    return gj.Gaussian(mean, cov).log_prob(x)


def report(title, function, *args):
    function, seconds = jax.jit(function), []
    for _ in range(6):
        start = time.perf_counter()
        jax.block_until_ready(function(*args))
        seconds.append(time.perf_counter() - start)
    rate = len(args[-1]) / statistics.median(seconds[1:]) / 1e6
    print(f"{title:32} {rate:10,.1f} million rows/s   (first call {seconds[0]:.1f} s)", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--dimension", type=int, default=4)
    options = parser.parse_args()

    print(f"{options.rows:,} rows, d = {options.dimension}, on {jax.devices()[0].device_kind}")
    x, gappy, means, covs = make_batch(options.rows, options.dimension)
    shared = gj.Gaussian(means[0], covs[0])
    report("One Gaussian: score", gj.Gaussian.log_prob, shared, x)
    report("One Gaussian: impute gaps", gj.Gaussian.impute, shared, gappy)
    for function in (score, condition, observe):
        report(f"A Gaussian a row: {function.__name__}", jax.vmap(function), means, covs, x)


if __name__ == "__main__":
    main()
