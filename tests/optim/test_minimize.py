from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import statsmodels.api as sm
from oracles import assert_close

import gaussjax as gj


class Line(NamedTuple):
    intercept: float
    slopes: np.ndarray


@pytest.mark.parametrize("unit", [1e-12, 1.0, 1e12])
def test_poisson_regression_in_raw_units(unit, rng, x64_off):
    x = rng.normal([1990, 4e4, 0.001], [10, 1e4, 0.0005], (200, 3))
    counts = rng.poisson(np.exp(1 + (x - x.mean(0)) @ [0.03, 2e-5, 500]))

    def loss(line):
        log_rate = line.intercept + x @ line.slopes
        return unit * (jnp.exp(log_rate) - counts * log_rate).sum()

    best = gj.minimize(loss, Line(0, np.zeros(3)))
    expected = sm.GLM(counts, sm.add_constant(x), sm.families.Poisson()).fit(tol=1e-12).params
    assert isinstance(best.params, Line)
    assert_close(np.append(*best.params), expected, 1e-6)


def rosenbrock(p):
    return (100 * (p[1:] - p[:-1] ** 2) ** 2 + (1 - p[:-1]) ** 2).sum()


def test_least_absolute_deviations(x64_off):
    table = sm.datasets.stackloss.load_pandas()
    x, y = sm.add_constant(table.exog).to_numpy(), table.endog.to_numpy()

    def fit(shift):
        return gj.minimize(lambda p: jnp.abs(y + shift - x @ p).sum(), np.zeros(4, int)).params

    assert_close(fit(0), sm.QuantReg(y, x).fit().params, 1e-4)
    assert np.isnan(jax.jacfwd(fit)(0.0)).all()


def test_the_derivative_of_a_quadratic_in_years(rng, x64_off):
    year = np.arange(1990, 2010, 0.25)
    y = (year - 2000) ** 2 + rng.normal(size=80)

    def curvature(scale):
        return gj.minimize(
            lambda p: ((jnp.polyval(p, year) - scale * y) ** 2).sum(), np.zeros(3)
        ).params[0]

    assert_close(jax.value_and_grad(curvature)(1.0), (np.polyfit(year - 2000, y, 2)[0],) * 2, 1e-5)


@pytest.mark.parametrize("size", [2, 80])
def test_a_curved_valley_from_float32_values(size, x64_off):
    best = gj.minimize(rosenbrock, jnp.zeros(size))
    assert (best.params.dtype, best.value.dtype, best.converged) == ("float32", "float32", True)
    assert_close(best.params, np.ones(size), 1e-6)


def test_a_peak_or_a_saddle_is_not_a_minimum():
    assert_close(gj.minimize(jnp.cos, 0.0).value, -1.0)
    assert_close(gj.minimize(lambda p: (p[0] * p[1] - 3) ** 2, [0, 0]).value, 0.0, atol=1e-20)


def test_the_optimum_is_differentiated_under_vmap(x64_off):
    def root(target):
        return gj.minimize(lambda p: (p["x"] ** 2 - target) ** 2, {"x": 1.0}).params["x"]

    targets = np.float32([2, 9, 1e4])
    values, slopes = jax.jit(jax.vmap(jax.value_and_grad(root)))(targets)
    assert_close((values, slopes), (targets**0.5, targets**-0.5 / 2), 1e-6)


@pytest.mark.parametrize("by_name", [False, True])
def test_a_gp_in_the_tree_stays_positive(by_name, rng):
    x = np.linspace(0, 10, 30)
    y, gp = np.sin(x) + 0.2 * rng.normal(size=30), gj.GP(gj.kernels.RBF(), 0.1)

    def loss(params):
        return (params["shift"] - 2) ** 2 - params["gp"].log_evidence(x, y)

    labels = {"gp": dict.fromkeys(gj.unconstrain(gp)[0], "a"), "shift": "b", "name": None}
    rules = optax.multi_transform({"a": optax.adam(0.1), "b": optax.sgd(0.1)}, labels)
    best = gj.minimize(
        loss, {"gp": gp, "shift": 0, "name": "wave"}, optimizer=rules if by_name else None
    )
    assert_close(best.params["gp"], gj.fit_gp(x, y, gp, starts=1).gp, 1e-3)
    assert_close(best.params["shift"], 2.0, 1e-5)
    assert best.params["name"] == "wave"


def test_failures_are_named():
    with pytest.raises(ValueError, match="NaN or infinite at the given"):
        gj.minimize(jnp.log, -1.0)
    with pytest.raises(ValueError, match=r"`loss\(params\)` has shape"):
        gj.minimize(jnp.sin, np.ones(2))
    with pytest.raises(ValueError, match=r"falls without limit|did not converge"):
        gj.minimize(lambda p: p, 0.0)
    with pytest.raises(gj.ConvergenceError):
        gj.minimize(lambda p: 1e-12 * (p - 3) ** 2, 0.0, optimizer=optax.sgd(0.1))
    early = gj.minimize(rosenbrock, np.zeros(2), max_steps=3)
    assert (early.steps, early.converged) == (3, False)
