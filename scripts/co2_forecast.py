"""Fit a Gaussian process to the Mauna Loa CO2 record, and forecast the years it did not see.

The data are Keeling and Whorf's (2004), as statsmodels ships them.
"""

import argparse

import numpy as np
from matplotlib.figure import Figure
from statsmodels.datasets import co2

import gaussjax as gj
from gaussjax.kernels import RBF, Periodic, RationalQuadratic


def monthly_means():
    series = co2.load_pandas().data["co2"].resample("MS").mean().dropna()
    return np.asarray(series.index.year + (series.index.month - 1) / 12), series.to_numpy()


def prior():
    """The model of Rasmussen and Williams (2006), in years and ppm."""
    trend = RBF(lengthscale=50, variance=50**2)
    season = RBF(lengthscale=100, variance=2**2) * Periodic(period=1)
    swings = RationalQuadratic(lengthscale=1, variance=0.5**2)
    weather = RBF(lengthscale=0.1, variance=0.1**2)
    return gj.GP(trend + season + swings + weather, noise=0.01, mean=340)


def draw(fit, time, ppm, seen):
    grid = np.linspace(time[0], time[-1] + 8, 1500)
    prediction = fit.predict(grid)
    figure = Figure(figsize=(9, 4), layout="constrained")
    ax = figure.subplots()
    ax.fill_between(grid, *prediction.observed_interval(0.95), alpha=0.25, label="95% interval")
    ax.plot(grid, prediction.mean, linewidth=0.8, label="GP mean")
    ax.plot(time[seen], ppm[seen], ".", color="black", markersize=2, label="fitted")
    ax.plot(time[~seen], ppm[~seen], ".", color="tab:red", markersize=3, label="held out")
    ax.set(xlabel="Year", ylabel="CO₂ at Mauna Loa, ppm")
    ax.legend(frameon=False, markerscale=3)
    return figure


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--until", type=int, default=1997, help="the first year to hold out")
    parser.add_argument("--figure", default="co2_forecast.png", help="where to save the figure")
    options = parser.parse_args()

    time, ppm = monthly_means()
    seen = time < options.until
    print(f"Fitting {seen.sum()} monthly means. The first step compiles.", flush=True)
    fixed = ["period", "kernel.terms[1].terms[1].variance"]  # A product needs only one variance.
    fit = gj.fit_gp(time[seen], ppm[seen], prior(), fixed=fixed, starts=1, progress=True)

    error = np.sqrt(np.mean((fit.predict(time[~seen]).mean - ppm[~seen]) ** 2))
    print(*fit.gp.kernel.terms, sep="\n")
    print(f"noise {fit.gp.noise:.4f}, mean {fit.gp.mean:.1f}")
    print(f"Log evidence: {fit.log_evidence:.2f}")
    print(f"RMSE on the {(~seen).sum()} held-out months from {options.until}: {error:.2f} ppm")
    draw(fit, time, ppm, seen).savefig(options.figure, dpi=110)
    print(f"Saved {options.figure}")


if __name__ == "__main__":
    main()
