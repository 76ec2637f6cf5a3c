"""How often a default fit ends within 2 nats of the best evidence that many starts find.

Every library fits Matérn-5/2 with a lengthscale a column. The peers get standardised data, and
their results are scored with the best constant mean and scale. The many starts run in SciPy.
"""

import argparse
import itertools
import json
import time
import warnings
from pathlib import Path

import gp_problems
import jax
import numpy as np
from scipy import linalg, optimize, spatial

import gaussjax as gj

NATS = 2


def profile(logs, x, y):
    """The log evidence at the best mean and variance, its gradient, and that variance.

    ``logs`` are those of the lengthscales, and of the noise as a share of the variance.
    """
    n, scaled, share = len(y), (x - np.median(x, 0)) / np.exp(logs[:-1]), np.exp(logs[-1])
    s = np.sqrt(5) * spatial.distance.cdist(scaled, scaled)
    decay = np.exp(-np.minimum(s, 60))
    factor = linalg.cholesky((1 + s + s * s / 3) * decay + share * np.eye(n), lower=True)
    ones, solved = linalg.cho_solve((factor, True), np.c_[np.ones(n), y - y.mean()]).T
    alpha = solved - ones * solved.sum() / ones.sum()
    variance = ((factor.T @ alpha) ** 2).mean()
    value = -n / 2 * np.log(2 * np.pi * np.e * variance) - np.log(np.diag(factor)).sum()
    lower = linalg.lapack.dpotri(factor, lower=True)[0]
    slope = np.outer(alpha, alpha / variance) - lower - np.tril(lower, -1).T
    pairs = 5 / 3 * slope * (1 + s) * decay
    np.fill_diagonal(pairs, 0)
    lengths = pairs.sum(1) @ scaled**2 - (scaled * (pairs @ scaled)).sum(0)
    return value, np.append(lengths, share * np.trace(slope) / 2), variance


def many_starts(problem):
    """The best of up to 100 starts: informed by the true function, even in all columns, random."""
    (n, d), rng = problem.x.shape, np.random.default_rng(0)
    widths = np.subtract(*np.quantile(problem.x, [0.9, 0.1], 0)) / 2.5
    widths = np.log(np.where(widths > 0, widths, problem.x.std(0)))
    gaps = np.log([np.median(np.diff(np.unique(column))) for column in problem.x.T])
    known = [] if problem.lengthscale is None else [np.log(problem.lengthscale)]
    starts = [np.append(scales, share) for share in (-4, -9) for scales in known]
    starts += [np.append(widths + np.log(d) / 2, -2), np.append(gaps + 1.5 + 2 * np.log(d), -4)]
    while len(starts) < np.clip(3e6 / n**2, 3, 100):
        live = rng.uniform(size=d) < max(rng.uniform(), 1 / d)
        reach = rng.uniform(np.minimum(gaps - widths, -1) / live.sum().clip(1), 2)
        starts += [np.append(widths + np.where(live, reach, 3.5), rng.uniform(-8, 0))]
    bounds = [*zip(gaps - 4, widths + 18, strict=True), (np.log(1e-12), 10)]

    def loss(logs):
        try:
            value, gradient, _ = profile(logs, problem.x, problem.y)
        except linalg.LinAlgError:
            return 1e3, 0 * logs
        return -value / n, -gradient / n

    def climb(start):
        options = {"ftol": 1e-3 / n / 10, "maxfun": 300}
        return optimize.minimize(loss, start, jac=True, bounds=bounds, options=options).x

    return max(score(problem, climb(start)) for start in starts)


def score(problem, logs):
    """The evidence. A fit that takes the rounding of ratings for signal gets no more than that."""
    try:
        value, _, variance = profile(logs, problem.x, problem.y)
        if (noise := variance * np.exp(logs[-1])) < problem.least_noise:
            raised = np.append(logs[:-1], logs[-1] + np.log(problem.least_noise / noise))
            return min(value, profile(raised, problem.x, problem.y)[0])
    except (linalg.LinAlgError, ValueError):
        return -np.inf
    return value


def standardised(problem):
    return [(part - part.mean(0)) / part.std(0) for part in (problem.x, problem.y)]


def ours(problem):
    return float(gj.fit_gp(problem.x, problem.y).log_evidence)


def sklearn(problem):
    from sklearn.gaussian_process import GaussianProcessRegressor, kernels

    x, y = standardised(problem)
    matern = kernels.Matern(np.ones(x.shape[1]), nu=2.5)
    model = GaussianProcessRegressor(kernels.ConstantKernel() * matern + kernels.WhiteKernel())
    variance, *lengths, noise = model.fit(x, y).kernel_.theta
    return score(problem, np.append(lengths + np.log(problem.x.std(0)), noise - variance))


def gpjax(problem):
    import gpjax

    x, y = standardised(problem)
    with jax.enable_x64():
        kernel = gpjax.kernels.Matern52(lengthscale=jax.numpy.ones(x.shape[1]), n_dims=x.shape[1])
        prior = gpjax.gps.Prior(kernel=kernel, mean_function=gpjax.mean_functions.Constant())
        model, _ = gpjax.fit_scipy(
            model=prior * gpjax.likelihoods.Gaussian(),
            objective=lambda model, rows: -gpjax.objectives.conjugate_mll(model, rows),
            train_data=gpjax.Dataset(jax.numpy.asarray(x), jax.numpy.asarray(y[:, None])),
            verbose=False,
        )
        kernel, value = model.prior.kernel, lambda parameter: np.asarray(parameter.unwrap())
        noise = value(model.likelihood.obs_stddev) ** 2 + model.prior.jitter
        lengths, share = value(kernel.lengthscale), noise / value(kernel.variance)
    jax.clear_caches()
    return score(problem, np.log(np.append(lengths * problem.x.std(0), share)))


CONTENDERS = {function.__name__: function for function in (many_starts, ours, sklearn, gpjax)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=CONTENDERS, help="the contenders to run")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--results", type=Path, default=Path(".cache/gp_search"))
    options = parser.parse_args()
    groups = {"generated": [*gp_problems.generated(options.seed)], "real": [*gp_problems.real()]}
    (folder := options.results / str(options.seed)).mkdir(parents=True, exist_ok=True)
    for name in options.names:
        found, began = {}, time.perf_counter()
        for problem in sorted(
            itertools.chain(*groups.values()), key=lambda problem: problem.x.shape
        ):
            with warnings.catch_warnings(action="ignore"):
                found[problem.name] = CONTENDERS[name](problem)
            (folder / f"{name}.json").write_text(json.dumps(found))
        print(f"{name} took {time.perf_counter() - began:.0f} s")
    report(groups, {path.stem: json.loads(path.read_text()) for path in folder.glob("*.json")})


def report(groups, results):
    """Results of earlier runs count too, so that the many starts need to run only once."""
    for group, problems in groups.items():
        for name, found in results.items():
            short = {
                key: max(each.get(key, -np.inf) for each in results.values()) - found[key]
                for key in (problem.name for problem in problems if problem.name in found)
            }
            missed = {key: round(gap, 1) for key, gap in short.items() if not gap <= NATS}
            print(f"{group}, {name}: {len(short) - len(missed)} of {len(short)}")
            if name == "ours":
                print("  short by:", missed)


if __name__ == "__main__":
    main()
