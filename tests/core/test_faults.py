from __future__ import annotations

import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import gaussjax as gj
from gaussjax.core.calls.public import public
from gaussjax.core.checks import loops
from gaussjax.core.checks.arguments import Data, Rows, Weights
from gaussjax.core.checks.faults import InputFault, require


class Decay(gj.kernels.Kernel):
    half_life: float = gj.kernels.positive(1.0)
    tilt: float = 0.0

    def evaluate(self, a, b):
        return jnp.exp(self.tilt - jnp.abs(a - b).sum() / self.half_life)


def test_an_error_carries_its_fault_through_a_pickle():
    with pytest.raises(gj.FaultError) as caught:
        gj.ols([0.0, 1.0, 2.0], [0.0, np.nan, 1.0])
    error = pickle.loads(pickle.dumps(caught.value))
    assert error.fault.name == "NOT_FINITE"
    assert error.fault is gj.Fault.of(error.status) is caught.value.fault
    assert str(error) == gj.explain(error.status) == str(caught.value)


@pytest.mark.parametrize(("field", "value"), [("half_life", -1.0), ("tilt", np.nan)])
def test_a_status_names_a_users_own_parameter(field, value):
    def status(value):
        return gj.GP(Decay(**{field: value}), 0.1).condition([0.0], [1.0]).status

    assert gj.explain(jax.jit(status)(value)).startswith(f"`{field}`")


@pytest.mark.parametrize(
    ("status", "words"),
    [
        (1 + 256, "`y` holds NaN"),
        (3 + 256 * 11, "`lengthscale` must be positive"),
        (24 + 256 * 7, "Column 7 of `x` has no two values"),
        (50, "A plane separates"),
    ],
)
def test_statuses_of_the_first_release_keep_their_meaning(status, words):
    assert gj.explain(status).startswith(words)


def test_two_faults_cannot_share_a_code():
    with pytest.raises((ValueError, RuntimeError), match="Take a free one"):

        class Clashing(gj.Fault):
            ANOTHER = 1, "Something else."


@public
def by_scan(values: Data):
    def step(total, value):
        require(value >= 0, InputFault.NEGATIVE, "values")
        require(value <= 1, InputFault.NOT_A_PROBABILITY, "values")
        return total + value**2, None

    return loops.scan(step, 0.0, values)[0]


@public
def by_while(values: Data):
    def step(state):
        value = values[state[0]]
        require(value >= 0, InputFault.NEGATIVE, "values")
        require(value <= 1, InputFault.NOT_A_PROBABILITY, "values")
        return state[0] + 1, state[1] + value**2

    return loops.while_loop(lambda state: state[0] < len(values), step, (0, 0.0))[1]


@pytest.mark.parametrize("call", [by_scan, by_while])
def test_the_first_fault_in_a_loop_reaches_its_caller(call):
    rows = np.array([[0.5, 1, 0], [0.5, 2, -1], [-1, 2, 0.5]])
    np.testing.assert_array_equal(jax.vmap(call)(rows), [1.25, np.nan, np.nan])
    np.testing.assert_array_equal(jax.jacfwd(call)(rows[0]), 2 * rows[0])
    for row, name in zip(rows[1:], ["NOT_A_PROBABILITY", "NEGATIVE"], strict=True):
        with pytest.raises(gj.FaultError) as caught:
            call(row)
        assert caught.value.fault.name == name


def test_annotations_may_be_text():
    @public
    def total(x: Rows, prior: gj.Gaussian, *, weights: Weights = None) -> NotYetDefined:  # noqa: F821
        return weights @ x + prior.mean

    assert total([1, 2, np.nan], gj.Gaussian(1.0, 1.0), weights=[1, 1, 0]) == 4
    with pytest.raises(ValueError, match="`prior` must be a Gaussian"):
        total([1], 1.0)
