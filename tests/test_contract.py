"""The rules that hold for every public call."""

import functools
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from contract import ROWS
from contract_table import TABLE, widened
from jax.flatten_util import ravel_pytree
from oracles import assert_close


def calls(wanted):
    cases = [
        pytest.param(c, id=c.name, marks=[pytest.mark.slow] * c.slow) for c in TABLE if wanted(c)
    ]
    return pytest.mark.parametrize("call", cases)


every_call = calls(lambda call: True)
weighted_calls = calls(lambda call: "weights" in call.arguments)


def stack(*trees):
    return jax.tree.map(lambda *leaves: np.stack(leaves), *trees)


def scalar(call, inputs):
    """One number that depends on all of the answer."""
    answer = ravel_pytree(call(inputs))[0]
    return (answer * jnp.cos(jnp.arange(len(answer), dtype=answer.dtype))).sum()


def direction(call):
    """A direction in which to move all the inputs, which keeps a covariance symmetric."""
    return call.inputs(seed=1)


def moved(call, step):
    return jax.tree.map(lambda at, way: at + step * way, call.inputs(), direction(call))


def along(call, gradient):
    return ravel_pytree(gradient)[0] @ ravel_pytree(direction(call))[0]


def difference(function, step):
    """The slope at 0, from five points."""
    near, far = (function(h) - function(-h) for h in (step / 2, step))
    return (8 * near - far) / (6 * step)


@functools.cache
def compiled_gradient(name):
    (call,) = (call for call in TABLE if call.name == name)
    return jax.jit(jax.grad(functools.partial(scalar, call)))


@every_call
def test_jit_and_vmap_match_plain_calls_and_a_fault_spoils_only_its_lane(call):
    good = [call.inputs(seed) for seed in (0, 1)]
    bad = call.inputs() | {call.arguments[0]: np.nan * call.inputs()[call.arguments[0]]}
    answers = jax.jit(jax.vmap(call))(stack(*good, bad))
    assert_close(jax.tree.map(lambda a: a[:2], answers), stack(*map(call, good)), call.rtol)
    assert all(np.isnan(leaf[2]).all() for leaf in jax.tree.leaves(answers))
    with pytest.raises(ValueError, match=r"finite|NaN"):
        call(bad)


@every_call
def test_derivatives_match_finite_differences(call):
    step = call.rtol ** (1 / 2)
    slope = difference(lambda step: scalar(call, moved(call, step)), step)
    gradient = compiled_gradient(call.name)
    assert_close(along(call, gradient(call.inputs())), slope, 100 * call.rtol, atol=1e-8)


@pytest.mark.slow
@every_call
def test_forward_and_second_derivatives_match_finite_differences(call):
    step, gradient = call.rtol ** (1 / 2), compiled_gradient(call.name)
    slope = along(call, gradient(call.inputs()))

    def line(step):
        return scalar(call, moved(call, step))

    def forward(step):
        return jax.jvp(line, (step,), (1.0,))[1]

    forward_slope, curvature = jax.jit(jax.value_and_grad(forward))(0.0)
    assert_close(forward_slope, slope, 100 * call.rtol, atol=1e-8)
    change = difference(lambda step: along(call, gradient(moved(call, step))), step)
    assert_close(curvature, change, 300 * call.rtol, atol=1e-7)


@pytest.mark.slow
@calls(lambda call: call.rtol <= 1e-9)
def test_the_derivative_of_a_batch_is_that_of_each_lane(call):
    lanes = [call.inputs(seed) for seed in (0, 1)]
    batched = jax.vmap(functools.partial(scalar, call))
    gradient = jax.jit(jax.grad(lambda inputs: jax.jit(batched)(inputs).sum()))(stack(*lanes))
    assert_close(gradient, stack(*map(compiled_gradient(call.name), lanes)), atol=1e-12)


@every_call
def test_a_fault_gives_nan_derivatives(call):
    name = call.arguments[0]
    bad = call.inputs() | {name: np.nan * call.inputs()[name]}
    assert np.isnan(ravel_pytree(compiled_gradient(call.name)(bad))[0]).any()


@every_call
def test_float32_data_give_float32_answers(call, monkeypatch):
    # Both calls are on the same rounded numbers, the columns that a row derives included.
    monkeypatch.setattr("contract_table.widened", lambda x: widened(np.float32(x)).astype(x.dtype))
    answer = call(rounded := jax.tree.map(np.float32, call.inputs()))
    assert {leaf.dtype.name for leaf in jax.tree.leaves(answer)} == {"float32"}
    assert_close(answer, call(jax.tree.map(np.float64, rounded)), call.rtol32)


@pytest.mark.slow
@every_call
def test_derivatives_of_a_batch_with_x64_off_match_those_with_it_on(call):
    lanes = [jax.tree.map(np.float32, call.inputs(seed)) for seed in (0, 1)]
    expected = [compiled_gradient(call.name)(jax.tree.map(np.float64, lane)) for lane in lanes]
    with jax.enable_x64(False):
        batched = jax.jit(jax.vmap(functools.partial(scalar, call)))
        gradient = jax.jit(jax.grad(lambda inputs: batched(inputs).sum()))(stack(*lanes))
    size = np.abs(ravel_pytree(expected)[0]).max()  # Each entry is a float32 sum of such terms.
    assert_close(gradient, stack(*expected), call.rtol32, atol=call.rtol32 * size / 10)


@every_call
@pytest.mark.parametrize("unit", [1e-7, 1e7])
def test_units_do_not_matter(call, unit):
    assert_close(call(call.inputs(), unit), call(call.inputs()), call.rtol)


@weighted_calls
def test_weight_zero_is_a_dropped_row_whatever_it_holds(call):
    inputs, rows = call.inputs(), [name for name in ROWS if name in call.arguments]
    masked = inputs | {name: inputs[name].copy() for name in rows}
    for name in rows:
        masked[name][[0, 5]] = 0 if name == "weights" else np.nan
    dropped = inputs | {name: np.delete(inputs[name], [0, 5], axis=0) for name in rows}
    assert_close(call(masked), call(dropped), call.rtol)
    gradient = compiled_gradient(call.name)(masked)
    assert np.isfinite(ravel_pytree(gradient)[0]).all()
    assert not any(np.asarray(gradient[name])[[0, 5]].any() for name in rows)


@every_call
def test_no_product_is_left_at_the_gpu_default_precision(call):
    inputs = jax.tree.map(np.float32, call.inputs())
    traced = jax.jit(jax.value_and_grad(functools.partial(scalar, call))).trace(inputs)
    products = re.findall(r"dot_general.*", traced.lower(lowering_platforms=("cuda",)).as_text())
    assert [product for product in products if "HIGHEST" not in product] == []


@pytest.mark.quick
@calls(lambda call: call.name in ("gaussian_observe", "gp_log_evidence", "lasso", "lda"))
def test_a_compiled_gradient_under_vmap_is_that_of_plain_calls(call):
    lanes = [call.inputs(seed) for seed in (0, 1)]
    values, gradient = jax.jit(jax.vmap(jax.value_and_grad(functools.partial(scalar, call))))(
        stack(*lanes)
    )
    assert_close(values, stack(*(scalar(call, lane) for lane in lanes)))
    slope = difference(lambda step: scalar(call, moved(call, step)), call.rtol ** (1 / 2))
    assert_close(
        along(call, jax.tree.map(lambda a: a[0], gradient)), slope, 100 * call.rtol, atol=1e-8
    )
