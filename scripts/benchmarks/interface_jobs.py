"""Each family through each way of calling it, on sizes that nothing was tuned for."""

import functools
import warnings

import jax
import jax.numpy as jnp
import numpy as np
from harness import OURS, Contender, Job, compiled, plain

import gaussjax as gj


@functools.cache
def data(n, d, dtype="float64"):
    rng = np.random.default_rng(1)
    x = rng.normal(size=(n, d)) + 0.5 * rng.normal(size=(n, 1))
    y = np.sin(x[:, 0]) + x[:, : d // 5].sum(1) + 0.3 * rng.normal(size=n)
    return x.astype(dtype), y.astype(dtype), np.digitize(y + rng.normal(size=n), [-0.7, 0.7])


def peer(name, function, *args):
    def run():
        with warnings.catch_warnings(action="ignore"):
            return function(*args)

    return lambda: Contender(name, run)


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


def other_jobs():
    import pywt
    import statsmodels.api as sm
    from scipy import interpolate, stats
    from sklearn import gaussian_process, neighbors

    x, y, labels = data(20_011, 50)
    column, knots, cov = x[:, 0], np.linspace(-6, 6, 18), np.cov(x.T)
    signal, few = np.resize(y, 2**18), data(301, 3)[:2]
    process = gaussian_process.GaussianProcessRegressor(
        gaussian_process.kernels.RBF(), alpha=0.1, optimizer=None
    )
    pairs = {
        "OLS with HC3 errors, 20,011 x 50": (
            (lambda x, y: gj.ols(x, y, robust="HC3").std_errors, x, y),
            ("statsmodels", lambda: sm.OLS(y, sm.add_constant(x)).fit(cov_type="HC3").bse),
        ),
        "Student-t density, 20,011 x 50": (
            (lambda x, cov: gj.StudentT(4.0, x[0], cov).log_prob(x), x, cov),
            ("SciPy", lambda: stats.multivariate_t(x[0], cov, 4.0).logpdf(x)),
        ),
        "cubic spline, 20,011 x 19": (
            (gj.basis.CubicSpline(knots), column),
            (
                "SciPy",
                lambda: interpolate.BSpline.design_matrix(
                    column, np.pad(knots, 3, "edge"), 3
                ).toarray()[:, 1:],
            ),
        ),
        "wavelet transform, 262,144": (
            (lambda y: gj.basis.wavelet_transform(y, 4), signal),
            (
                "PyWavelets",
                lambda: np.concatenate(pywt.wavedec(signal, "db4", "periodization", 18)),
            ),
        ),
        "shrunken centroids, 20,011 x 50": (
            (lambda x, labels: gj.shrunken_centroids(x, labels, 2.0).means, x, labels),
            (
                "scikit-learn",
                lambda: neighbors.NearestCentroid(shrink_threshold=2.0).fit(x, labels).centroids_,
            ),
        ),
        "GP condition and predict, 301 x 3": (
            (lambda x, y: gj.GP(gj.kernels.RBF(), 0.1).condition(x, y).predict(x).latent_std, *few),
            ("scikit-learn", lambda: process.fit(*few).predict(few[0], return_std=True)[1]),
        ),
    }
    for title, (ours, theirs) in pairs.items():
        yield Job(f"Plain: {title}", 2, [functools.partial(plain, OURS, *ours), peer(*theirs)])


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
    yield from other_jobs()
