"""Split the Mauna Loa CO2 record into a trend, a season and a remainder.

The data are Keeling and Whorf's (2004), as statsmodels ships them.
"""

import argparse

from matplotlib.figure import Figure
from statsmodels.datasets import co2

import gaussjax as gj
from gaussjax.kernels import RBF, Matern32, Periodic

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--figure", default="co2_components.png", help="where to save the figure")
path = parser.parse_args().figure

ppm = co2.load_pandas().data["co2"].resample("MS").mean().dropna()
year = (ppm.index.year + (ppm.index.month - 1) / 12).to_numpy()
kernel = RBF(30.0) + Periodic(period=1.0) * RBF(100.0) + Matern32(1.0)
fit = gj.fit_gp(year, ppm, gj.GP(kernel, 0.1, mean=gj.Trend()), fixed="period", starts=1)
slow, season, remainder = fit.posterior.components(year)
intercept, slope = fit.posterior.trend.mean

figure = Figure(figsize=(9, 6), layout="constrained")
axes = figure.subplots(3, sharex=True)
axes[0].plot(year, ppm.to_numpy(), ".", color="black", markersize=1.5, label="monthly means")
axes[0].plot(year, intercept + slope * year + slow.mean, label="line plus slow term")
axes[0].legend(frameon=False, markerscale=4)
for ax, part in zip(axes[1:], (season, remainder), strict=True):
    ax.fill_between(year, *part.latent_interval(0.95), alpha=0.25, linewidth=0)
    ax.plot(year, part.mean, linewidth=0.8)
for ax, name in zip(axes, ("Trend", "Season", "Remainder"), strict=True):
    ax.set_ylabel(f"{name}, ppm")
axes[2].set_xlabel("Year")
figure.savefig(path, dpi=110)
print(fit.gp, f"Saved {path}", sep="\n")
