import jax
import jax.numpy as jnp
import numpy as np
import pytest
from oracles import assert_close

import gaussjax as gj
from gaussjax.kernels import RBF, Periodic
from gaussjax.optim.descent import descend
from gaussjax.optim.implicit import at_minimum


def rosenbrock(p):
    return (100 * (p[1:] - p[:-1] ** 2) ** 2 + (1 - p[:-1]) ** 2).sum()


@pytest.mark.quick
@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-4), ("float32", 1e-2)])
def test_lbfgs_follows_a_curved_valley(dtype, tolerance):
    best = descend(rosenbrock, jnp.array([-1.2, 1.0], dtype), 100)
    assert best.converged
    assert_close(best.params, np.ones(2), tolerance)


def test_lbfgs_backs_away_from_nan_and_leaves_a_plateau():
    assert_close(
        descend(lambda p: (50 * p - jnp.log(p)).sum(), jnp.ones(1), 100).params[0], 0.02, 1e-3
    )
    assert_close(descend(lambda p: -jnp.exp(-(p @ p)), jnp.array([3.0]), 100).value, -1.0, 1e-8)


def test_a_loss_that_is_never_finite_stops_at_once():
    best = descend(lambda p: jnp.log(p).sum(), -jnp.ones(1), 100)
    assert (best.value, best.steps, best.converged) == (np.inf, 0, False)


@pytest.mark.quick
def test_an_optimum_is_differentiable_twice_in_what_the_loss_closes_over():
    def logarithm(target):
        def loss(p):  # Flat along p[0] - p[1], and in p[2].
            return jnp.exp(p[0] + p[1]) - target * (p[0] + p[1])

        return at_minimum(loss, descend(loss, jnp.zeros(3), 100).params).sum()

    derivatives = [logarithm, jax.grad(logarithm), jax.hessian(logarithm)]
    assert_close([jax.jit(f)(3.0) for f in derivatives], [np.log(3), 1 / 3, -1 / 9], 1e-4)


def test_unconstrain_round_trips_with_its_jacobian():
    gp = gj.GP(RBF([1.0, 2.0], 3.0) * Periodic(period=7.0), noise=0.5, mean=-4.0)
    free, rebuild = gj.unconstrain(gp, fixed=["kernel.terms[1]"])
    assert set(free) == {"kernel.terms[0].lengthscale", "kernel.terms[0].variance", "noise", "mean"}
    assert_close(jax.jit(rebuild)(free), gp)
    assert_close(rebuild.log_jacobian(free), np.log(1 * 2 * 3 * 0.5))
    assert rebuild(jax.tree.map(lambda value: value - 100, free)).noise > 0


def test_unconstrain_names_what_it_cannot_do():
    with pytest.raises(ValueError, match="`noise` is 0"):
        gj.unconstrain(gj.GP(RBF(), 0))
    with pytest.raises(ValueError, match="no parameter 'scale'"):
        gj.unconstrain(RBF(), fixed="scale")
    with pytest.raises(ValueError, match="no parameter 'noise'"):
        gj.unconstrain(RBF())[1]({"noise": 1.0})
