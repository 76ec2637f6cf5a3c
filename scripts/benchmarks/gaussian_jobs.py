"""Jobs on Gaussians: densities, and batches of small operations."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from harness import OURS, Contender, Job, compiled, finished, torch_device

import gaussjax as gj


def draws(seed, *shape, dtype):
    return jax.random.normal(jax.random.key(seed), shape, dtype)


def covariances(seed, *shape, dtype):
    *batch, d = shape
    root = draws(seed, *batch, d, 2 * d, dtype=dtype)
    return jnp.matmul(root, root.mT, precision="highest") / d + jnp.eye(d, dtype=dtype) / 10


def numpyro_normal(mean, cov):
    from numpyro import distributions

    return distributions.MultivariateNormal(mean, cov, validate_args=False)


def distrax_normal(mean, cov):
    import distrax

    return distrax.MultivariateNormalFullCovariance(mean, cov)


def job(title, target, functions, *args, extra=()):
    """A job whose contenders are JAX functions of the same arrays."""
    dtype = jax.tree.leaves(args)[0].dtype
    makers = [functools.partial(compiled, *item, *args) for item in functions.items()]
    rtol = 1e-6 if dtype == "float64" else 2e-3
    return Job(f"{title}, {dtype}", target, [*makers, *extra], rtol)


def density_job(title, target, x, mean, cov):
    def ours(x, mean, cov):
        return gj.Gaussian(mean, cov).log_prob(x)

    def pytorch():
        import torch

        at, *moments = (torch.tensor(np.asarray(a), device=torch_device()) for a in (x, mean, cov))
        normal = functools.partial(torch.distributions.MultivariateNormal, validate_args=False)
        return Contender("PyTorch", lambda: finished(normal(*moments).log_prob(at)))

    functions = {
        OURS: jax.vmap(ours) if cov.ndim == 3 else ours,
        "jax.scipy.stats": jax.scipy.stats.multivariate_normal.logpdf,
        "NumPyro": lambda x, mean, cov: numpyro_normal(mean, cov).log_prob(x),
    }
    return job(title, target, functions, x, mean, cov, extra=[pytorch])


def dynamax_update(mean, cov, y, matrix, noise):
    from dynamax.linear_gaussian_ssm.inference import _condition_on

    nothing = jnp.zeros((len(y), 0), y.dtype)
    return _condition_on(mean, cov, matrix, nothing, 0 * y, noise, nothing[0], y)


def observe_job(n, d, m, dtype):
    matrix, noise = draws(5, m, d, dtype=dtype), covariances(6, m, dtype=dtype)

    def ours(mean, cov, y):
        posterior = gj.Gaussian(mean, cov).observe(y, matrix, noise)
        return posterior.mean, posterior.cov

    functions = {
        OURS: jax.vmap(ours),
        "dynamax": jax.vmap(lambda *args: dynamax_update(*args, matrix, noise)),
    }
    args = (
        draws(0, n, d, dtype=dtype),
        covariances(1, n, d, dtype=dtype),
        draws(2, n, m, dtype=dtype),
    )
    title = f"observe {m} readings, {n:,} of d = {d}"
    return job(title, 2, functions, *args)


def condition_job(n, d, dtype):
    known, rest = np.arange(1, d, 2), np.arange(0, d, 2)

    def ours(mean, cov, values):
        others = gj.Gaussian(mean, cov).condition(known, values)
        return others.mean, others.cov

    def dynamax(mean, cov, values):
        exact = jnp.zeros((len(known), len(known)), dtype)
        mean, cov = dynamax_update(mean, cov, values, jnp.eye(d, dtype=dtype)[known], exact)
        return mean[rest], cov[rest][:, rest]

    args = draws(0, n, d, dtype=dtype), covariances(1, n, d, dtype=dtype)
    functions = {OURS: jax.vmap(ours), "dynamax": jax.vmap(dynamax)}
    title = f"condition on half, {n:,} of d = {d}"
    return job(title, 2, functions, *args, draws(2, n, len(known), dtype=dtype))


def sample_job(n, d):
    dtype = "float64"  # With x64 on, the peers draw in float64 whatever they are given.
    keys = jax.random.split(jax.random.key(0), n)
    functions = {
        OURS: jax.vmap(lambda mean, cov, key: gj.Gaussian(mean, cov).sample(key)),
        "NumPyro": jax.vmap(lambda mean, cov, key: numpyro_normal(mean, cov).sample(key)),
        "distrax": jax.vmap(lambda mean, cov, key: distrax_normal(mean, cov).sample(seed=key)),
    }
    args = draws(0, n, d, dtype=dtype), covariances(1, n, d, dtype=dtype), keys
    return job(f"sample, {n:,} of d = {d}", 2, functions, *args)


def kl_job(n, d, dtype):
    def numpyro(*args):
        from numpyro.distributions import kl_divergence

        return kl_divergence(numpyro_normal(*args[:2]), numpyro_normal(*args[2:]))

    functions = {
        OURS: jax.vmap(lambda *a: gj.kl_divergence(gj.Gaussian(*a[:2]), gj.Gaussian(*a[2:]))),
        "NumPyro": numpyro,
        "distrax": lambda *a: distrax_normal(*a[:2]).kl_divergence(distrax_normal(*a[2:])),
    }
    p, q = ((draws(s, n, d, dtype=dtype), covariances(s + 1, n, d, dtype=dtype)) for s in (0, 2))
    return job(f"KL divergence, {n:,} of d = {d}", 2, functions, *p, *q)


def fit_job(batch, n, d):
    x = draws(0, batch, n, d, dtype="float64") + 3

    def ours(x):
        gaussian = gj.fit_gaussian(x)
        return gaussian.mean, gaussian.cov

    def sklearn():
        from sklearn.covariance import empirical_covariance

        tables = np.asarray(x)

        def run():
            means = [table.mean(0) for table in tables]
            return np.array(means), np.array([empirical_covariance(table) for table in tables])

        return Contender("scikit-learn", run)

    function, data = (jax.vmap(ours), x) if batch > 1 else (ours, x[0])
    title = f"fit_gaussian, {batch:,} of {n:,} x {d}"
    return job(title, 2, {OURS: function}, data, extra=[sklearn])


def kalman_jobs(d, dtype="float64", steps=2000, m=2):
    """The log likelihood of the manual's filter, as a function of its four matrices."""
    zeros, eye = (functools.partial(make, dtype=dtype) for make in (jnp.zeros, jnp.eye))

    def ours(matrices, readings):
        motion, drift, sensor, noise = matrices

        def step(belief, y):
            after = belief.observe(y, sensor, noise, weights=~jnp.isnan(y)).affine(motion, drift)
            return after, belief.affine(sensor, noise).marginal_log_prob(y)

        return jax.lax.scan(step, gj.Gaussian(zeros(d), eye(d)), readings)[1].sum()

    def dynamax(matrices, readings):
        from dynamax.linear_gaussian_ssm import inference

        motion, drift, sensor, noise = matrices
        drift, noise = (drift + drift.T) / 2, (noise + noise.T) / 2
        model = inference.ParamsLGSSM(
            inference.ParamsLGSSMInitial(zeros(d), eye(d)),
            inference.ParamsLGSSMDynamics(motion, zeros(d), zeros((d, 0)), drift),
            inference.ParamsLGSSMEmissions(sensor, zeros(m), zeros((m, 0)), noise),
        )
        return inference.lgssm_filter(model, readings).marginal_loglik

    motion, sensor = draws(0, d, d, dtype=dtype) / (1.5 * d**0.5), draws(1, m, d, dtype=dtype)
    args = (motion, eye(d) / 2, sensor, eye(m)), draws(2, steps, m, dtype=dtype)
    for title, way in (("Kalman filter", lambda f: f), ("Kalman filter's gradient", jax.grad)):
        functions = {OURS: way(ours), "dynamax": way(dynamax)}
        yield job(f"{title}, {steps:,} steps, d = {d}", 2, functions, *args)


def density_gradient_job(n, d, dtype):
    def gradient(log_prob):
        return jax.grad(lambda *args: jax.vmap(log_prob)(*args).sum(), (1, 2))

    functions = {
        OURS: gradient(lambda x, mean, cov: gj.Gaussian(mean, cov).log_prob(x)),
        "jax.scipy.stats": gradient(jax.scipy.stats.multivariate_normal.logpdf),
        "NumPyro": gradient(lambda x, mean, cov: numpyro_normal(mean, cov).log_prob(x)),
    }
    args = *draws(0, 2, n, d, dtype=dtype), covariances(2, n, d, dtype=dtype)
    return job(f"Density's gradient, {n:,} covariances, d = {d}", 2, functions, *args)


def jobs(gpu, dtype):
    points = 4_000_000 if gpu else 400_000
    for d, target in zip((8, 64, 512), (4, 5, 1.7) if gpu else (2, 8, 2), strict=True):
        n = points * 16 // max(d, 16)
        args = draws(0, n, d, dtype=dtype), draws(1, d, dtype=dtype), covariances(2, d, dtype=dtype)
        yield density_job(f"Density, {n:,} points, one covariance, d = {d}", target, *args)
    for d in (2, 4, 8):
        n = points * 4 // max(d * d, 16)
        args = *draws(0, 2, n, d, dtype=dtype), covariances(2, n, d, dtype=dtype)
        yield density_job(f"Density, {n:,} covariances, d = {d}", 10 if gpu else 30, *args)
    for d in (4, 8):
        n = points * 4 // (d * d)
        yield condition_job(n, d, dtype)
        yield observe_job(n, d, 2, dtype)
        yield sample_job(n, d)
        yield kl_job(n, d, dtype)
        yield density_gradient_job(n, d, dtype)
    for d in (2, 4, 8):
        yield from kalman_jobs(d)
    yield fit_job(2000, 100, 4)
    yield fit_job(1, 200_000, 64)
