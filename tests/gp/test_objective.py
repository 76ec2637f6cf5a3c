import jax
import jax.numpy as jnp
import numpy as np
import pytest
from oracles import assert_close
from scipy import optimize

import gaussjax as gj
from gaussjax.optim.bounds import Box

START = gj.GP(gj.kernels.RBF(), 0.1)


@pytest.fixture
def rows(rng):
    x = rng.uniform(0, 10, 30)
    return x, np.sin(x) + 0.2 * rng.normal(size=30)


def best(score, bounds=None):
    """The lengthscale, variance and noise that SciPy finds."""

    def loss(values):
        return -score(gj.GP(gj.kernels.RBF(*values[:2]), values[2]))

    bounds, options = bounds or 3 * [(1e-3, None)], {"xatol": 1e-6, "fatol": 1e-10}
    return list(
        optimize.minimize(
            loss, [1.2, 1, 0.1], method="Nelder-Mead", bounds=bounds, options=options
        ).x
    )


def test_bounds_are_reached_and_new_values_compile_nothing(rows, compilations):
    def fit(high):
        return gj.fit_gp(*rows, START, bounds={"lengthscale": (None, high), "noise": (0.09, 1)}).gp

    assert fit(0.5).kernel.lengthscale <= 0.5
    with compilations() as names:
        gp = fit(1.25)
    assert names == []
    expected = best(lambda gp: gp.log_evidence(*rows), [(0.1, 1.25), (0.1, None), (0.09, 1)])
    assert_close(gp, expected, 1e-3)
    assert_close((gp.kernel.lengthscale, gp.noise), (1.25, 0.09), 1e-6)
    with pytest.raises(ValueError, match="low must be below"):
        fit(-1.0)
    with pytest.raises(ValueError, match="no parameter 'scale'"):
        gj.fit_gp(*rows, START, bounds={"scale": (1, 2)})


def test_a_box_folds_the_whole_line_inside():
    box = Box(jnp.array([0, -jnp.inf, 2]), jnp.array([0.5, 1, jnp.inf]))
    line = np.linspace(-9, 9, 2001)
    folded = jax.vmap(box.fold)(line)
    assert ((folded >= box.low) & (folded <= box.high)).all()
    assert np.abs(np.diff(folded, axis=0)).max() < 0.0091
    assert_close(box.fold(box.unfold(jnp.array([0.45, -7, 2.5]))), np.array([0.45, -7, 2.5]))


def test_a_prior_and_leave_one_out_are_what_is_maximised(rows):
    def log_prior(gp):
        return -20 * gp.kernel.variance

    fit = gj.fit_gp(*rows, START, log_prior=log_prior, objective="loo")
    assert_close(
        fit.gp,
        best(lambda gp: gp.condition(*rows).loo().log_prob(rows[1]).sum() + log_prior(gp)),
        1e-3,
    )
    assert_close(fit.log_evidence, fit.gp.log_evidence(*rows))
