"""Each family through each way of calling it, on sizes that nothing was tuned for."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from harness import OURS, Job, compiled, peer, plain

import gaussjax as gj


@functools.cache
def data(n, d, dtype="float64"):
    rng = np.random.default_rng(1)
    x = rng.normal(size=(n, d)) + 0.5 * rng.normal(size=(n, 1))
    y = np.sin(x[:, 0]) + x[:, : d // 5].sum(1) + 0.3 * rng.normal(size=n)
    return x.astype(dtype), y.astype(dtype), np.digitize(y + rng.normal(size=n), [-0.7, 0.7])


def families():
    """For each: our function of the rows, the peer, and how to get its answer."""
    from sklearn import covariance, discriminant_analysis, linear_model, naive_bayes

    def coef(model, x, y, labels):
        return model.fit(x, y).coef_

    def proba(model, x, y, labels):
        return model.fit(x, labels).predict_proba(x)

    def cov(model, x, y, labels):
        return model.fit(x).covariance_

    def classify(fit):
        return lambda x, y, labels: fit(x, labels, num_classes=3).predict_proba(x)

    def shrunk(x, y, labels):
        return gj.fit_gaussian(x, shrinkage="ledoit-wolf", target="identity").cov

    analysis = discriminant_analysis
    return [
        (lambda x, y, _: gj.ols(x, y).coef, linear_model.LinearRegression(), coef),
        (lambda x, y, _: gj.ridge(x, y, 1.0).coef, linear_model.Ridge(), coef),
        (
            lambda x, y, _: gj.lasso(x, y, 0.02 * len(x)).coef,
            linear_model.Lasso(0.01, tol=1e-7),
            coef,
        ),
        (lambda x, y, _: gj.bayesian_regression(x, y).coef, linear_model.BayesianRidge(), coef),
        (classify(gj.lda), analysis.LinearDiscriminantAnalysis("lsqr"), proba),
        (classify(gj.qda), analysis.QuadraticDiscriminantAnalysis(), proba),
        (classify(gj.naive_bayes), naive_bayes.GaussianNB(), proba),
        (shrunk, covariance.LedoitWolf(), cov),
    ]


def family_jobs(function, model, answer):
    from gaussjax import sklearn as estimators

    name = type(model).__name__
    for size in ((1013, 1), (20_011, 50), (20_011, 50, "float32")):
        rows = data(*size)
        title = "{}, {:,} x {}".format(name, *size) + ", float32" * (len(size) > 2)
        theirs = peer("scikit-learn", answer, model, *rows)
        yield Job(
            f"Plain: {title}", 2, [functools.partial(plain, OURS, function, *rows), theirs], 1e-2
        )
        if len(size) == 2:
            estimator = getattr(estimators, name)(**{"alpha": 0.01} if name == "Lasso" else {})
            yield Job(
                f"Estimator: {title}", 2, [peer(OURS, answer, estimator, *rows), theirs], 1e-2
            )

    batch = [part.reshape(200, 101, *part.shape[1:]) for part in data(20_200, 5)]
    looped = peer(
        "scikit-learn", lambda: np.stack([answer(model, *one) for one in zip(*batch, strict=True)])
    )
    ours = functools.partial(compiled, OURS, jax.vmap(function), *batch)
    yield Job(f"vmap: {name}, 200 of 101 x 5", 2, [ours, looped], 1e-2)


def gradient_jobs():
    """The peer is the textbook formula under JAX's own derivatives."""
    x, y, _ = data(20_011, 50)

    def solved(x, y, penalty):
        x = x - x.mean(0)
        return jnp.linalg.solve(x.T @ x + penalty * jnp.eye(50), y @ x)

    for title, argument in (("x", 0), ("the penalty", 2)):
        functions = {OURS: lambda *args: gj.ridge(*args).coef, "jnp.linalg.solve": solved}
        slopes = {
            k: jax.grad(lambda *args, f=f: f(*args).sum(), argument) for k, f in functions.items()
        }
        makers = [functools.partial(compiled, *item, x, y, 5.0) for item in slopes.items()]
        yield Job(f"grad: ridge in {title}, 20,011 x 50", 2, makers)


def kernel_job(n, d, dtype):
    """A kernel with a lengthscale a column, plus a product of two with one each."""
    x, y, _ = data(n, d, dtype)

    def ours(logs):
        b, c, noise, *a = jnp.exp(logs)
        kernel = gj.kernels.RBF(jnp.stack(a)) + gj.kernels.Matern32(
            b
        ) * gj.kernels.RationalQuadratic(c)
        return gj.GP(kernel, noise).log_evidence(x, y)

    def tinygp():
        from tinygp import GaussianProcess, kernels, transforms

        def theirs(logs):
            (b, c, noise, *a), l2 = jnp.exp(logs), kernels.distance.L2Distance()
            product = kernels.Matern32(b, l2) * kernels.RationalQuadratic(c, l2, alpha=1.0)
            return GaussianProcess(
                transforms.Linear(1 / jnp.stack(a), kernels.ExpSquared()) + product, x, diag=noise
            ).log_probability(y)

        return compiled("tinygp", jax.value_and_grad(theirs), logs)

    logs = np.log(np.array([d, 2 * d, 0.2, *[d**0.5] * d], dtype))
    ours = functools.partial(compiled, OURS, jax.value_and_grad(ours), logs)
    return Job(f"grad: GP with three kernels, {n:,} x {d}, {dtype}", 2, [ours, tinygp], 1e-2)


def jobs(gpu):
    for family in families():
        yield from family_jobs(*family)
    yield from gradient_jobs()
    for size in (
        (1013, 1, "float64"),
        (1013, 50, "float64"),
        (1013, 3, "float32"),
        (37, 2, "float64"),
    ):
        yield kernel_job(*size)
