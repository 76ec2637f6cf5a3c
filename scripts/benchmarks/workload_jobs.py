"""Gaussian process workloads: refits in a loop, many small fits, and many rows. All in float64."""

import warnings

import gp_jobs
import jax
import jax.numpy as jnp
import numpy as np
from harness import OURS, Contender, Job, compiled

import gaussjax as gj


def sklearn_fit(x, y, start, restarts=0):
    """The evidence that scikit-learn reaches from ``start``, and where it ends."""
    from sklearn.gaussian_process import GaussianProcessRegressor

    with warnings.catch_warnings(action="ignore"):
        model = GaussianProcessRegressor(
            start, alpha=0, n_restarts_optimizer=restarts, random_state=0
        ).fit(x, y)
    return model.log_marginal_likelihood_value_, model.kernel_


def starts(d):
    """The same model for both libraries."""
    from sklearn.gaussian_process import kernels

    theirs = kernels.ConstantKernel() * kernels.Matern(np.ones(d), nu=2.5) + kernels.WhiteKernel(
        0.1
    )
    return gj.GP(gj.kernels.Matern52(np.ones(d)), 0.1), theirs


def refit_job(steps=100, first=5):
    """Each refit starts where the last ended. The answer is the mean evidence."""
    rng, n = np.random.default_rng(0), steps + first
    x = rng.uniform(-2, 2, (n, 3))
    y = np.sin(x @ [2, 1, 0.5]) + x[:, 0] ** 2 / 4 + 0.1 * rng.normal(size=n)

    def ours():
        def run():
            gp, values = starts(3)[0], []
            for count in range(first, n):
                fit = gj.fit_gp(x, y, gp, weights=np.arange(n) < count, **options)
                gp, values = fit.gp, [*values, float(fit.log_evidence)]
            return np.mean(values)

        options = {"starts": 1, "bounds": dict.fromkeys(["kernel", "noise"], (1e-5, 1e5))}
        return Contender(OURS, run)

    def sklearn():
        def run():
            kernel, values = starts(3)[1], []
            for count in range(first, n):
                value, kernel = sklearn_fit(x[:count], y[:count], kernel)
                values.append(value)
            return np.mean(values)

        return Contender("scikit-learn", run)

    return Job(f"GP search, {steps} refits", 2, [ours, sklearn], rtol=1e-3, maximise=True)


def ragged_job(label, restarts=0, count=1000, **options):
    """The answer is the mean evidence."""
    rng = np.random.default_rng(0)
    x, lengths = rng.uniform(0, 10, (count, 100, 1)), rng.integers(20, 101, count)
    y = np.sin(rng.uniform(0.5, 2, (count, 1)) * x[..., 0]) + 0.2 * rng.normal(size=(count, 100))

    def ours():
        def fit(x, y, weights):
            return gj.fit_gp(x, y, starts(1)[0], weights=weights, **options).log_evidence

        return compiled(
            OURS, lambda *rows: jax.vmap(fit)(*rows).mean(), x, y, np.arange(100) < lengths[:, None]
        )

    def sklearn():
        def run():
            series = zip(x, y, lengths, strict=True)
            return np.mean(
                [sklearn_fit(a[:n], b[:n], starts(1)[1], restarts)[0] for a, b, n in series]
            )

        return Contender("scikit-learn", run)

    return Job(f"GP fits, {count:,} ragged series, {label}", 5, [ours, sklearn], maximise=True)


def sparse_job(n, m=256):
    x, y = gp_jobs.data(n)
    args = gp_jobs.START, x[:m], x, y

    def ours():
        def bound(logs, inducing, x, y):
            gp = gp_jobs.our_model(logs)
            return gj.SparseGP(gp.kernel, gp.noise, inducing).log_evidence(x, y)

        return compiled(OURS, jax.value_and_grad(bound, (0, 1)), *args)

    def gpjax():
        from gpjax import Dataset, objectives, variational_families

        def bound(logs, inducing, x, y):
            family = variational_families.CollapsedVariationalGaussian(
                gp_jobs.gpjax_model(logs), inducing
            )
            return objectives.collapsed_elbo(family, Dataset(x, jnp.asarray(y)[:, None]))

        return compiled("GPJax", jax.value_and_grad(bound, (0, 1)), *args)

    return Job(
        f"Sparse GP bound and gradient, n = {n:,}, m = {m}", 2, [ours, *[gpjax] * (n < 10**6)]
    )


def jobs(gpu):
    yield refit_job()
    yield ragged_job("one start", starts=1)
    yield ragged_job("our search against one start")
    yield ragged_job("our search against four starts", restarts=3)
    yield from map(sparse_job, (50_000, 1_000_000))
