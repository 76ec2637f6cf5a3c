"""Results from the literature, on public data."""

import equinox as eqx
import numpy as np
import pytest

import gaussjax as gj
from gaussjax.kernels import RBF, Periodic, RationalQuadratic, Spherical


def mauna_loa(a1, l1, a2, l2, lp, a3, l3, alpha, a4, l4, noise_variance):
    season = RBF(l2, a2**2) * Periodic(lp)
    kernel = RBF(l1, a1**2) + season + RationalQuadratic(l3, a3**2, alpha) + RBF(l4, a4**2)
    return gj.GP(kernel, noise_variance)


@pytest.mark.parametrize("name", ["co2_468", "co2_521"])
def test_co2_evidence(name, reference):
    table, values = reference.table(name), reference.published[name]["hyperparameters"]
    x, y = table.time, table.co2 - table.co2.mean()
    evidence = mauna_loa(**values["rasmussen_williams"]).log_evidence(x, y)
    reference.check(name, "log_marginal_likelihood_at_rasmussen_williams", evidence)
    fit = gj.fit_gp(x, y, mauna_loa(**values["optimiser_start"]), fixed="period", starts=1)
    reference.check(name, "log_marginal_likelihood_optimised", fit.log_evidence)


def test_mcycle_from_default_values(reference):
    table = reference.table("mcycle")
    fit = gj.fit_gp(table.times, table.accel, gj.GP(RBF(), noise=1.0))
    reference.check("mcycle", "log_marginal_likelihood", fit.log_evidence)


def fit_without(table, fold):
    """The fit, on data in their own units, with its evidence as on standardised targets."""
    x, kept = table.drop(columns=["y", "fold"]), table.fold != fold
    fit = gj.fit_gp(x[kept], table.y[kept], gj.GP(RBF(np.ones(x.shape[1])), noise=0.01))
    error = np.sqrt(np.mean((fit.predict(x[~kept]).mean - table.y[~kept].to_numpy()) ** 2))
    return fit.log_evidence + kept.sum() * np.log(table.y[kept].std(ddof=0)), error


@pytest.mark.parametrize(
    "name",
    [
        "uci_yacht",
        *(pytest.param(n, marks=pytest.mark.slow) for n in ("uci_energy", "uci_concrete")),
    ],
)
def test_uci_evidence_on_the_first_fold(name, reference):
    published, _ = reference.expected(name, "fold_0_log_marginal_likelihood")
    assert fit_without(reference.table(name), 0)[0] >= published


@pytest.mark.slow
@pytest.mark.parametrize("name", ["uci_yacht", "uci_energy", "uci_concrete"])
def test_uci_error_over_ten_folds(name, reference):
    error = np.mean([fit_without(reference.table(name), fold)[1] for fold in range(10)])
    published, tolerance = reference.expected(name, "mean_test_rmse")
    print(f"{name}: RMSE {error:.3f}, published {published}")
    assert error <= published + tolerance["atol"]


def meuse(reference):
    table = reference.table("meuse")
    x = np.column_stack([table.x, table.y, table.dist**0.5, table.ffreq == 2, table.ffreq == 3])
    return x, np.log(table.zinc), Spherical(880.0, 0.1).on([0, 1])


def geostatistics(gp):
    return [gp.kernel.kernel.variance, gp.noise, gp.kernel.kernel.lengthscale]


def test_meuse_by_restricted_likelihood(reference, x64_off):
    x, y, kernel = meuse(reference)
    fit = gj.fit_gp(x, y, gj.GP(kernel, 0.05, gj.Trend([2, 3, 4])), starts=1)
    reference.check("meuse", "reml_loglik", fit.log_evidence)
    reference.check("meuse", "reml_parameters", geostatistics(fit.gp))
    reference.check("meuse", "reml_coefficients", fit.posterior.trend.mean)
    reference.check("meuse", "reml_standard_errors", fit.posterior.trend.std)


class Line(eqx.Module):
    coefficients: np.ndarray

    def __call__(self, point):
        return self.coefficients[0] + point[2:] @ self.coefficients[1:]


def test_meuse_by_maximum_likelihood(reference, x64_off):
    x, y, kernel = meuse(reference)
    fit = gj.fit_gp(x, y, gj.GP(kernel, 0.05, Line(np.array([y.mean(), 0, 0, 0]))), starts=1)
    reference.check("meuse", "ml_aic", 14 - 2 * fit.log_evidence)
    reference.check("meuse", "ml_parameters", geostatistics(fit.gp))
    reference.check("meuse", "ml_coefficients", fit.gp.mean.coefficients)
    trend = fit.gp.replace(mean=gj.Trend([2, 3, 4])).condition(x, y).trend
    reference.check("meuse", "ml_coefficients", trend.mean)


def test_meuse_by_ordinary_kriging(reference, x64_off):
    x, y, _ = meuse(reference)
    left_out = gj.GP(Spherical(874.0, 0.59), 0.04, gj.Trend([])).condition(x[:, :2], y).loo()
    squares = (left_out.mean - y.to_numpy()) ** 2
    scores = [squares.mean() ** 0.5, (squares / left_out.observed_var).mean()]
    reference.check("meuse", "ordinary_kriging_loo", scores)
