"""Results from the literature, on public data."""

import numpy as np
import pytest

import gaussjax as gj
from gaussjax.kernels import RBF, Periodic, RationalQuadratic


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
