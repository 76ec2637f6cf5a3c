"""Time what a script meets from a fresh process: compilation, new row counts, NumPy input.

Each measurement is a process of its own, with x64 off and no cache on disk. Imports are not timed.
"""

import argparse
import importlib
import re
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np


def table(n, d):
    rng = np.random.default_rng(n)
    x = rng.normal(size=(n, d))
    y = np.sin(x[:, 0]) + x[:, 1] / 2 + 0.3 * rng.normal(size=n)
    return x, y, np.digitize(y, [-0.5, 0.5])


def fits(library):
    """For each model, a function from a table to its coefficients or its predictions there."""
    if library == "gaussjax":
        gj = importlib.import_module("gaussjax")
        return {
            "ols": lambda x, y, _: gj.ols(x, y).predict(x),
            "ols fit": lambda x, y, _: gj.ols(x, y).coef,
            "ridge fit": lambda x, y, _: gj.ridge(x, y, 1.0).coef,
            "lasso_cv": lambda x, y, _: gj.lasso_cv(x, y).predict(x),
            "lda": lambda x, _, labels: gj.lda(x, labels).predict_proba(x),
            "fit_gp": lambda x, y, _: gj.fit_gp(x, y).predict(x).mean,
        }
    from sklearn import discriminant_analysis, gaussian_process, linear_model

    def gp(x, y, _):
        kernels = gaussian_process.kernels
        kernel = 1.0 * kernels.Matern(np.ones(x.shape[1]), nu=2.5) + kernels.WhiteKernel()
        regressor = gaussian_process.GaussianProcessRegressor(kernel, normalize_y=True)
        return regressor.fit(x, y).predict(x, return_std=True)[0]

    lda = discriminant_analysis.LinearDiscriminantAnalysis
    return {
        "ols": lambda x, y, _: linear_model.LinearRegression().fit(x, y).predict(x),
        "ols fit": lambda x, y, _: linear_model.LinearRegression().fit(x, y).coef_,
        "ridge fit": lambda x, y, _: linear_model.Ridge().fit(x, y).coef_,
        "lasso_cv": lambda x, y, _: linear_model.LassoCV().fit(x, y).predict(x),
        "lda": lambda x, _, labels: lda("lsqr").fit(x, labels).predict_proba(x),
        "fit_gp": gp,
    }


def seconds(fit, tables):
    start = time.perf_counter()
    for each in tables:
        np.asarray(fit(*each))
    return time.perf_counter() - start


def many_tables(models):
    tables = [table(n, 12) for n in np.linspace(300, 3000, 60).astype(int)]
    return sum(seconds(models[name], tables) for name in ("ols", "lasso_cv", "lda"))


def first_call(name):
    return lambda models: seconds(models[name], [table(200, 6)])


def later_calls(name, n, d, order="C"):
    def job(models):
        x, *rest = table(n, d)
        tables = [(np.asarray(x, order=order), *rest)]
        return statistics.median([seconds(models[name], tables) for _ in range(12)][1:])

    return job


JOBS = {
    "ols, lasso_cv and lda on 60 tables of 300 to 3,000 x 12": many_tables,
    **{f"First {name}, 200 x 6": first_call(name) for name in ("ols", "lasso_cv", "fit_gp")},
    **{
        f"Later {name}, 1,000 x 12": later_calls(name, 1000, 12)
        for name in ("ols", "lasso_cv", "lda")
    },
    "Later fit_gp, 200 x 6": later_calls("fit_gp", 200, 6),
    **{
        f"Later {name}, 130,000 x 40, {order} order": later_calls(name, 130_000, 40, order)
        for name in ("ridge fit", "ols fit", "lda")
        for order in "CF"
    },
}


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
            took = time.perf_counter() - start
            print(
                f"{calls} fits: {took:.0f} s, {int(resident) / 1e6:.2f} GB, {maps} maps", flush=True
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="run the jobs whose title matches")
    parser.add_argument("--rounds", type=int, default=3, help="processes for each library")
    parser.add_argument("--growing", action="store_true", help="run 1,000 GP fits instead")
    parser.add_argument("--library", help="time one job, named in full, in this process")
    options = parser.parse_args()
    if options.growing:
        return growing_gp()
    if options.library:
        return print(JOBS[options.pattern](fits(options.library)))

    def timed(title, library):
        command = [sys.executable, "-W", "ignore", __file__, title, "--library", library]
        return float(subprocess.check_output(command))

    print("| Job | gaussjax, ms | scikit-learn, ms | Ratio |\n|---|--:|--:|--:|")
    for title in filter(re.compile(options.pattern).search, JOBS):
        rounds = [
            (timed(title, "gaussjax"), timed(title, "sklearn")) for _ in range(options.rounds)
        ]
        ours, theirs = np.median(rounds, 0)
        print(
            f"| {title} | {ours * 1e3:,.1f} | {theirs * 1e3:,.1f} | {theirs / ours:.2g}x |",
            flush=True,
        )


if __name__ == "__main__":
    main()
