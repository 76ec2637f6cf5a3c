"""Time what a script meets: a fresh process, x64 off, NumPy or pandas input, new row counts.

Each library runs each job in a process of its own, with no cache on disk. Imports are not timed.
It fails if the answers disagree.
"""

import argparse
import importlib
import json
import re
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

CLASSES = 3
# Fits that choose their own hyperparameters agree only roughly, as a share of the largest answer.
TOLERANCES = {"ridge_cv": 1e-2, "lasso_cv": 0.1, "logistic_regression": 1e-2, "fit_gp": 0.1}
JOBS = [
    *((name, 130_000, 40, "array") for name in ("ols", "ridge", "ridge_cv", "lda", "qda")),
    *((name, 130_000, 40, "frame") for name in ("ols", "ridge", "lda")),
    *((name, 1000, 12, "array") for name in ("ols", "lasso_cv", "lda")),
    ("lasso_cv", 400, 5000, "array"),
    ("logistic_regression", 30_000, 7, "array"),
    *((name, 200, 6, "array") for name in ("ols", "lasso_cv", "fit_gp")),
    ("fit_gp", 1000, 6, "array"),
]


def table(n, d):
    rng = np.random.default_rng(n)
    x = rng.normal(size=(n, d))
    y = np.sin(x[:, 0]) + x[:, 1] / 2 + 0.3 * rng.normal(size=n)
    return x, y, np.digitize(y, [-0.5, 0.5])


def ours():
    """For each model, a function from a table to its coefficients, or its predictions there."""
    gj = importlib.import_module("gaussjax")

    def classifier(fit, *options):
        return lambda x, _, labels: fit(x, labels, *options, num_classes=CLASSES).predict_proba(x)

    return {
        "ols": lambda x, y, _: gj.ols(x, y).coef,
        "ols and predictions": lambda x, y, _: gj.ols(x, y).predict(x),
        "ridge": lambda x, y, _: gj.ridge(x, y, 1.0).coef,
        "ridge_cv": lambda x, y, _: gj.ridge_cv(x, y).coef,
        "lasso_cv": lambda x, y, _: gj.lasso_cv(x, y).predict(x),
        "lda": classifier(gj.lda),
        "qda": classifier(gj.qda),
        "logistic_regression": classifier(gj.logistic_regression, 1.0),
        "fit_gp": lambda x, y, _: gj.fit_gp(x, y).predict(x).mean,
    }


def theirs():
    from sklearn import discriminant_analysis, gaussian_process, linear_model

    def gp(x, y, _):
        kernels = gaussian_process.kernels
        kernel = 1.0 * kernels.Matern(np.ones(x.shape[1]), nu=2.5) + kernels.WhiteKernel()
        regressor = gaussian_process.GaussianProcessRegressor(kernel, normalize_y=True)
        return regressor.fit(x, y).predict(x, return_std=True)[0]

    def classifier(model):
        return lambda x, _, labels: model.fit(x, labels).predict_proba(x)

    penalties = np.geomspace(1e-2, 1e6, 50)
    return {
        "ols": lambda x, y, _: linear_model.LinearRegression().fit(x, y).coef_,
        "ols and predictions": lambda x, y, _: linear_model.LinearRegression().fit(x, y).predict(x),
        "ridge": lambda x, y, _: linear_model.Ridge().fit(x, y).coef_,
        "ridge_cv": lambda x, y, _: linear_model.RidgeCV(penalties).fit(x, y).coef_,
        "lasso_cv": lambda x, y, _: linear_model.LassoCV().fit(x, y).predict(x),
        "lda": classifier(discriminant_analysis.LinearDiscriminantAnalysis("lsqr")),
        "qda": classifier(discriminant_analysis.QuadraticDiscriminantAnalysis(solver="eigen")),
        "logistic_regression": classifier(linear_model.LogisticRegression()),
        "fit_gp": gp,
    }


def seconds(fit, *tables):
    start = time.perf_counter()
    for each in tables:
        np.asarray(fit(*each))
    return time.perf_counter() - start


def typical(fit, rows):
    times, deadline = [seconds(fit, rows)], time.perf_counter() + 1
    while time.perf_counter() < deadline:
        times.append(seconds(fit, rows))
    return statistics.median(times)


def one_table(fit, n, d, form, compiled):
    x, *targets = table(n, d)
    rows = pd.DataFrame(x) if form == "frame" else x, *targets
    found = {"first": seconds(fit, rows), "later": typical(fit, rows)}
    if compiled:
        jax = importlib.import_module("jax")
        with jax.enable_x64(True):
            seconds(jitted := jax.jit(fit), placed := jax.device_put((x, *targets)))
            found["jit"] = typical(jitted, placed)
    return found | {"answer": np.ravel(fit(*rows))[:300].tolist()}


def many_tables(models):
    tables = [table(n, 12) for n in np.linspace(300, 3000, 60).astype(int)]
    return sum(
        seconds(models[name], *tables) for name in ("ols and predictions", "lasso_cv", "lda")
    )


def growing_gp(count=1000):
    """Add a row at a time, and refit from the last values. It prints what the process holds."""
    gj, (x, y, _) = importlib.import_module("gaussjax"), table(count + 20, 2)
    start, gp = time.perf_counter(), gj.fit_gp(x[:20], y[:20]).gp
    for calls in range(1, count + 1):
        fit = gj.fit_gp(x[: calls + 20], y[: calls + 20], gp, starts=1)
        gp, _ = fit.gp, fit.predict(x[-50:]).observed_interval()
        if calls % 100 == 0:
            maps = len(Path("/proc/self/maps").read_text().splitlines())
            resident = re.search(r"VmRSS:\s*(\d+)", Path("/proc/self/status").read_text())[1]
            took, size = time.perf_counter() - start, int(resident) / 1e6
            print(f"{calls} fits: {took:.0f} s, {size:.2f} GB, {maps} maps", flush=True)


def in_a_process(library, job):
    command = [sys.executable, "-W", "ignore", __file__, "--job", json.dumps([library, job])]
    return json.loads(subprocess.check_output(command))


def compare(pattern, rounds):
    def side_by_side(job):
        pairs = [(in_a_process("ours", job), in_a_process("theirs", job)) for _ in range(rounds)]
        return zip(*pairs, strict=True)

    def median(results, key):
        return statistics.median(result[key] for result in results)

    print("| Job | First call, s | Later, ms | Under jit, ms | scikit-learn, ms | Speed-up |")
    print("|---|--:|--:|--:|--:|--:|")
    for job in JOBS:
        if re.search(pattern, title := "{}, {:,} x {:,}, {}".format(*job)):
            mine, peer = side_by_side(job)
            got, expected = np.array(mine[0]["answer"]), np.array(peer[0]["answer"])
            if not np.abs(got - expected).max() <= TOLERANCES.get(job[0], 1e-4) * np.abs(got).max():
                sys.exit(f"{title}: the answers differ by {np.abs(got - expected).max():.2g}.")
            times = median(mine, "later"), median(mine, "jit"), median(peer, "later")
            cells = " | ".join(f"{1e3 * each:,.1f}" for each in times)
            first, ratio = median(mine, "first"), times[2] / times[0]
            print(f"| {title} | {first:.1f} | {cells} | {ratio:.1f}x |", flush=True)
    if re.search(pattern, title := "ols, lasso_cv and lda on 60 tables of 300 to 3,000 x 12"):
        mine, peer = map(statistics.median, side_by_side(None))
        print(f"\n{title}: {mine:.1f} s, and {peer:.1f} s in scikit-learn ({peer / mine:.2f}x)")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="run the jobs whose title matches")
    parser.add_argument("--rounds", type=int, default=3, help="processes for each library")
    parser.add_argument("--growing", action="store_true", help="run 1,000 GP fits instead")
    parser.add_argument("--job", type=json.loads, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.growing:
        growing_gp()
    elif options.job:
        library, job = options.job
        models = ours() if library == "ours" else theirs()
        found = (
            one_table(models[job[0]], *job[1:], library == "ours") if job else many_tables(models)
        )
        print(json.dumps(found))
    else:
        compare(options.pattern, options.rounds)


if __name__ == "__main__":
    main()
