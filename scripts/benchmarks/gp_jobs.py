"""Gaussian process jobs: Matérn-5/2 with a lengthscale for each of 8 columns, in float64."""

import functools
import warnings

import jax
import jax.numpy as jnp
import numpy as np
from harness import OURS, Contender, Job, compiled, finished, torch_device

import gaussjax as gj

D = 8
# The logarithms of the variance, the lengthscales and the noise.
START = np.log([1.0, *[2.0] * D, 0.05])


def data(*shape, slopes=1.0, d=D):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(*shape, d))
    return x, np.sin((x * slopes).sum(-1)) + 0.2 * rng.normal(size=shape)


def unpack(logs):
    values = jnp.exp(logs)
    return values[0], values[1:-1], values[-1]


def our_model(logs):
    variance, lengthscale, noise = unpack(logs)
    return gj.GP(gj.kernels.Matern52(lengthscale, variance), noise)


def tinygp_model(logs, x):
    import tinygp

    variance, lengthscale, noise = unpack(logs)
    base = tinygp.kernels.Matern52(distance=tinygp.kernels.distance.L2Distance())
    kernel = variance * tinygp.transforms.Linear(1 / lengthscale, base)
    return tinygp.GaussianProcess(kernel, x, diag=noise)


def gpjax_model(logs):
    import gpjax

    variance, lengthscale, noise = unpack(logs)
    kernel = gpjax.kernels.Matern52(
        lengthscale=lengthscale, variance=variance, n_dims=len(lengthscale)
    )
    prior = gpjax.gps.Prior(kernel=kernel, mean_function=gpjax.mean_functions.Zero(), jitter=0.0)
    return prior * gpjax.likelihoods.Gaussian(obs_stddev=jnp.sqrt(noise))


def sklearn_model(start=START, **options):
    from sklearn.gaussian_process import GaussianProcessRegressor, kernels

    matern = kernels.Matern(np.ones(len(start) - 2), nu=2.5)
    kernel = kernels.ConstantKernel() * matern + kernels.WhiteKernel()
    return GaussianProcessRegressor(kernel.clone_with_theta(start), alpha=0, **options)


def gradient_job(batch, n, target, d=D):
    (x, y), start = data(*batch, n, d=d), np.append(START[: d + 1], START[-1])
    logs = np.tile(start, (*batch, 1))

    def on_jax(name, evidence):
        step = jax.value_and_grad(evidence)
        return compiled(name, jax.vmap(step) if batch else step, logs, x, y)

    def ours():
        return on_jax(OURS, lambda logs, x, y: our_model(logs).log_evidence(x, y))

    def tinygp():
        import tinygp  # noqa: F401

        return on_jax("tinygp", lambda logs, x, y: tinygp_model(logs, x).log_probability(y))

    def gpjax():
        from gpjax import Dataset, objectives

        def evidence(logs, x, y):
            return objectives.conjugate_mll(gpjax_model(logs), Dataset(x, y[:, None]))

        return on_jax("GPJax", evidence)

    def gpytorch():
        import gpytorch
        import torch
        from linear_operator import to_linear_operator

        at, targets, leaf = (torch.tensor(a, device=torch_device()) for a in (x, y, logs))
        leaf.requires_grad_()
        kernel = gpytorch.kernels.MaternKernel(2.5).to(at)
        kernel.lengthscale = torch.ones(1).to(at)
        kernel.raw_lengthscale.requires_grad_(False)
        identity = torch.eye(n).to(at)

        def run():
            values = leaf.exp()[..., None, :]
            gram = kernel(at / values[..., 1:-1]).to_dense()
            cov = values[..., :1] * gram + values[..., -1:] * identity
            with gpytorch.settings.fast_computations(False, False, False):
                normal = gpytorch.distributions.MultivariateNormal(
                    torch.zeros_like(targets), to_linear_operator(cov)
                )
                value = normal.log_prob(targets)
                return value.detach(), finished(torch.autograd.grad(value.sum(), leaf)[0])

        return Contender("GPyTorch", run)

    def sklearn():
        rows = zip(x.reshape(-1, n, d), y.reshape(-1, n), strict=True)
        models = [sklearn_model(start, optimizer=None).fit(*pair) for pair in rows]

        def run():
            steps = [model.log_marginal_likelihood(start, True, False) for model in models]
            return [np.array(part) for part in zip(*steps, strict=True)]

        return Contender("scikit-learn", run)

    peers = [tinygp, gpjax, gpytorch] + [sklearn] * (jax.default_backend() == "cpu")
    size = f"{batch[0]:,} of n = {n}" if batch else f"n = {n:,}"
    return Job(f"GP evidence and gradient, {size}, d = {d}", target, [ours, *peers])


def fit_job(n, label, slopes):
    """Every library starts from the same values. Ours also tries its own starts."""
    x, y = data(n, slopes=slopes)

    def ours():
        return Contender(OURS, lambda: gj.fit_gp(x, y, our_model(START)).log_evidence)

    def gpjax():
        import gpjax

        def run():
            with warnings.catch_warnings(action="ignore"):
                _, history = gpjax.fit_scipy(
                    model=gpjax_model(START),
                    objective=lambda model, rows: -gpjax.objectives.conjugate_mll(model, rows),
                    train_data=gpjax.Dataset(jnp.asarray(x), jnp.asarray(y[:, None])),
                    verbose=False,
                )
            return -history[-1]

        return Contender("GPJax", run)

    def sklearn():
        model = sklearn_model()
        return Contender("scikit-learn", lambda: model.fit(x, y).log_marginal_likelihood_value_)

    title = f"fit_gp with compilation, n = {n:,}, {label}"
    return Job(title, 4, [ours, gpjax, sklearn], once=True, maximise=True)


def predict_job(n, points):
    x, y = data(n)
    x_new = data(points)[0] + 0.1

    def ours():
        def moments(posterior, x_new):
            prediction = posterior.predict(x_new)
            return prediction.mean, prediction.latent_var

        return compiled(OURS, moments, our_model(START).condition(x, y), x_new)

    def sklearn():
        model = sklearn_model(optimizer=None).fit(x, y)

        def run():
            parts = [model.predict(part, True) for part in np.split(x_new, points // 5000)]
            mean, std = np.hstack(parts)
            return mean, std**2 - np.exp(START[-1])

        return Contender("scikit-learn", run)

    return Job(f"GP prediction, n = {n:,}, at {points:,} points", 2, [ours, sklearn])


def jobs(gpu):
    gradient = functools.partial(gradient_job, ())
    if gpu:
        yield from (gradient(8192, 2.5), gradient(7999, 2.5), gradient(2048, 2))
        yield gradient_job((1024,), 128, 2.5)
    else:
        yield from (gradient(2048, 6), gradient(1531, 5, d=5), gradient(1999, 2), gradient(256, 3))
        yield gradient_job((256,), 64, 3)
    yield fit_job(2000, "equal columns", 1.0)
    yield fit_job(2000, "unequal columns", np.geomspace(1, 0.1, D))
    yield predict_job(500, 100_000)
