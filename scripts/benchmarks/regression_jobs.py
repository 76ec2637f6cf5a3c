"""Jobs on linear models, in float64."""

import functools
import os
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from harness import OURS, Contender, Job, compiled, plain

import gaussjax as gj

TOL = 1e-6  # the duality gap over the objective at zero


@functools.cache
def dense(n, d):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(n, d))
    return centred(x, x @ rng.normal(size=d) + rng.normal(size=n))


@functools.cache
def sparse(n, d):
    """Neighbouring columns have correlation 0.6, and about 50 of them matter."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(d, n))
    for j in range(1, d):
        x[j] = 0.6 * x[j - 1] + 0.8 * x[j]
    truth = np.where(rng.random(d) < 50 / d, rng.normal(size=d), 0)
    return centred(np.ascontiguousarray(x.T), truth @ x + 2 * rng.normal(size=n))


@functools.cache
def riboflavin():
    file = Path(os.environ["GAUSSJAX_REFERENCE_DATA"], "riboflavin.csv.gz")
    table = np.loadtxt(file, delimiter=",", skiprows=1)
    return centred(table[:, 1:] / table[:, 1:].std(0), table[:, 0])


def centred(x, y):
    return x - x.mean(0), y - y.mean()


def ours(function, data, *more):
    return lambda: plain(OURS, function, *data(), *(make() for make in more))


def scikit_learn(data, name, *args, answer="coef_", **options):
    def make():
        from sklearn import linear_model

        model = getattr(linear_model, name)(*args, **options)
        return Contender(f"scikit-learn {name}", lambda: getattr(model.fit(*data()), answer))

    return make


def ols_job(title, target, data):
    def statsmodels():
        from statsmodels.api import OLS, add_constant

        x, y = data()
        x = add_constant(x)
        method = "qr" if len(x) > x.shape[1] else "pinv"
        return Contender("statsmodels", lambda: OLS(y, x).fit(method=method).params[1:])

    def lstsq():
        return compiled("jnp.linalg.lstsq", lambda *xy: jnp.linalg.lstsq(*centred(*xy))[0], *data())

    peers = [scikit_learn(data, "LinearRegression"), lstsq, statsmodels]
    return Job(f"OLS, {title}", target, [ours(lambda x, y: gj.ols(x, y).coef, data), *peers])


def ridge_job(title, data):
    fit = ours(lambda x, y: gj.ridge(x, y, 10.0).coef, data)
    return Job(f"Ridge, {title}", 2, [fit, scikit_learn(data, "Ridge", 10.0)])


def weighted_job(title, data):
    def weights():
        return np.random.default_rng(0).random(len(data()[1]))

    def peer():
        from sklearn.linear_model import Ridge

        model, arrays = Ridge(10.0), (*data(), weights())
        return Contender("scikit-learn Ridge", lambda: model.fit(*arrays).coef_)

    fit = ours(lambda x, y, weights: gj.ridge(x, y, 10.0, weights=weights).coef, data, weights)
    return Job(f"Ridge, with weights, {title}", 2, [fit, peer])


def ridge_cv_job(title, target, data):
    grid = np.geomspace(1e-3, 1e5, 50)
    fit = ours(lambda x, y: -gj.ridge_cv(x, y, grid).errors.min(), data)
    peer = scikit_learn(data, "RidgeCV", grid, answer="best_score_")
    return Job(f"Ridge leave-one-out, 50 penalties, {title}", target, [fit, peer])


def bayesian_job(title, data):
    fit = ours(lambda x, y: gj.bayesian_regression(x, y).coef, data)
    peer = scikit_learn(data, "BayesianRidge")
    return Job(f"Bayesian regression by evidence, {title}", 2, [fit, peer], rtol=1e-3)


def penalties(data):
    x, y = data()
    return 2 * np.abs(y @ x).max() * np.geomspace(1, 1e-2 if x.shape[1] > len(x) else 1e-3, 100)


def path_job(title, target, data, tol=TOL, which=slice(None)):
    """Answers are compared by the fitted values of a few rows, which the gap does bound."""

    def grid():
        return penalties(data)[which]

    def peer(name, solve):
        x, y = data()
        x, alphas = np.asfortranarray(x), grid() / (2 * len(x))
        return Contender(name, lambda: solve(x, y, alphas, (tol or 1e-12) / 2).T)

    def scikit_learn():
        from sklearn.linear_model import lasso_path

        def solve(x, y, alphas, tol):
            return lasso_path(x, y, alphas=alphas, tol=tol, max_iter=10**6)[1]

        return peer("scikit-learn", solve)

    def celer():
        from celer import celer_path

        def solve(x, y, alphas, tol):
            return celer_path(x, y, "lasso", alphas=alphas, tol=tol, prune=1, max_iter=200)[1]

        return peer("celer", solve)

    def skglm():
        from skglm import Lasso

        def solve(x, y, alphas, tol):  # Its tolerance is on the gradient; this gives about our gap.
            model = Lasso(fit_intercept=False, tol=tol * y.std(), max_iter=200)
            return model.path(x, y, alphas, return_n_iter=False)[1]

        return peer("skglm", solve)

    def path(x, y, grid):
        return gj.lasso_path(x, y, grid, tol=tol).coef

    contenders = [ours(path, data, grid), scikit_learn, celer, skglm]
    return Job(title, target, contenders, 5e-3, compare=lambda coef: coef @ data()[0][:50].T)


def cv_job(title, target, data):
    def folds():
        return np.asarray(gj.fold_weights(jax.random.key(0), len(data()[1]), 5))

    def peer():  # celer's LassoCV does not run on the current scikit-learn.
        from sklearn.linear_model import LassoCV

        x, y = data()
        splits = [(np.flatnonzero(fold), np.flatnonzero(~fold)) for fold in folds()]
        alphas = penalties(data) / (2 * len(y))
        model = LassoCV(alphas=alphas, cv=splits, tol=TOL / 2, max_iter=10**5)
        return Contender("scikit-learn", lambda: model.fit(x, y).mse_path_.mean(1))

    def search(x, y, grid, folds):
        return gj.lasso_cv(x, y, grid, folds=folds, tol=TOL).errors

    fit = ours(search, data, lambda: penalties(data), folds)
    return Job(f"Lasso, 5 folds of 100 penalties, {title}", target, [fit, peer], rtol=2e-3)


def jobs(gpu):
    def sized(make, n, d):
        return f"{n:,} x {d:,}", functools.partial(make, n, d)

    many = sized(dense, 1_000_000 if gpu else 200_000, 64)
    wide = sized(sparse, 400, 5000)
    tall = sized(sparse, *((50_000, 2000) if gpu else (10_000, 500)))
    small = sized(dense, 443, 11)
    real = [("riboflavin", riboflavin)] * ("GAUSSJAX_REFERENCE_DATA" in os.environ)
    for (title, data), target in ((many, 10 if gpu else 3), (small, 2), *((r, 2) for r in real)):
        yield ols_job(title, target, data)
    yield weighted_job(*many)
    for title, data in (many, wide, small, *real):
        yield ridge_job(title, data)
        yield ridge_cv_job(title, 25 if data is many[1] else 2, data)
        yield bayesian_job(title, data)
    targets = [(wide, 50 if gpu else 3), (tall, 100 if gpu else 1), (small, 2)]
    for (title, data), target in targets + [(entry, 3) for entry in real]:
        yield path_job(f"Lasso path to a gap of 1e-6, {title}", target, data)
        yield path_job(f"Lasso path to the minimiser, {title}", 2, data, tol=None)
        yield path_job(f"Lasso at one penalty, {title}", 2, data, which=slice(60, 61))
        yield cv_job(title, 2, data)
