"""What the wrapper around every public call does with its arguments and its faults."""

import pickle
import subprocess
import sys

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from oracles import assert_close

import gaussjax as gj
from gaussjax.core.calls.public import public
from gaussjax.core.checks.arguments import Data
from gaussjax.core.transforms.control import rarely
from gaussjax.kernels import RBF

pytestmark = pytest.mark.quick

GP = gj.GP(RBF(), noise=0.1)
X, Y = np.array([[0.0, 1], [1, 3], [3, 0], [4, 4]]), np.array([1.0, 2, 0, 5])
FRAME = pd.DataFrame(X, columns=["age", "dose"])


@pytest.mark.parametrize(
    ("x", "y"),
    [
        (X.tolist(), tuple(Y)),
        (X.astype(int), Y.astype(np.uint8)),
        (jnp.asarray(X), Y[:, None]),
        (FRAME, pd.Series(Y, index=[9, 8, 1, 0])),
        (FRAME.astype({"age": "Int64", "dose": "Float64"}), pd.DataFrame({"y": Y})),
        (np.asfortranarray(X), np.ma.masked_array(Y)),
    ],
)
def test_input_as_users_have_it(x, y):
    assert_close(GP.log_evidence(x, y), GP.log_evidence(X, Y))


def test_a_list_may_hold_tracers():
    slope = jax.grad(lambda first: GP.log_evidence(X, [first, *Y[1:]]))(Y[0])
    assert_close(slope, jax.grad(GP.log_evidence, 1)(X, Y)[0])


def test_boolean_weights_mask_rows():
    kept = np.array([True, False, True, True])
    assert_close(GP.log_evidence(X, Y, weights=kept), GP.log_evidence(X[kept], Y[kept]))


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"x": X[None]}, r"`x` has shape \(1, 4, 2\), but should be \(n, d\) or \(n,\).*vmap"),
        ({"y": Y[:3]}, r"`y` has shape \(3,\), but should be \(4,\). `x` has 4 rows"),
        ({"y": X}, "`y` has shape .* jax.vmap"),
        ({"weights": [1, 1]}, r"`weights` has shape \(2,\)"),
        ({"weights": [1, 1, -1, 1]}, "`weights` must be finite and not negative"),
        ({"weights": [1, 1, np.nan, 1]}, "`weights` must be finite"),
        ({"x": np.where(X == 3, np.inf, X)}, "`x` holds NaN or infinity.*weight 0"),
        ({"y": [1, None, 2, 3]}, "`y` holds NaN"),
        ({"y": np.ma.masked_equal(Y, 2)}, "`y` holds NaN"),
        ({"x": FRAME.astype("Int64").mask(FRAME == 3)}, "`x` holds NaN"),
        ({"x": FRAME.assign(dose=list("abcd"))}, "`x` must be an array of numbers"),
        ({"x": pd.date_range("2020", periods=4)}, "`x` has dtype datetime.*Convert times"),
        ({"x": pd.date_range("2020", periods=4, tz="UTC")}, "`x` must be an array of numbers"),
        ({"y": Y * 1j}, "`y` has dtype complex"),
        ({"y": None}, "`y` must be an array of numbers"),
        ({"x": [[1, 2], [3]]}, "`x` must be an array of numbers"),
    ],
)
def test_bad_input_is_named(changes, words):
    with pytest.raises(ValueError, match=words):
        GP.log_evidence(**{"x": X, "y": Y} | changes)


def test_shape_checks_outlive_disabled_asserts():
    chex.disable_asserts()
    try:
        with pytest.raises(ValueError, match="`y` has shape"):
            GP.log_evidence(X, Y[:1])
    finally:
        chex.enable_asserts()


def test_column_names_are_kept_and_enforced():
    posterior = GP.condition(FRAME, Y)
    assert posterior.columns == ("age", "dose")
    assert_close(posterior.predict(FRAME).mean, posterior.predict(X).mean)
    for other in (FRAME[["dose", "age"]], FRAME.rename(columns={"age": "years"})):
        with pytest.raises(ValueError, match=r"fitted on \('age', 'dose'\)"):
            posterior.predict(other)


def test_status_says_why_and_is_inherited():
    ys = np.stack([Y, Y * np.nan])
    batch = jax.vmap(GP.condition, (None, 0))(X, ys)
    assert batch.status.dtype == np.int32
    assert batch.status[0] == 0
    assert gj.explain(batch.status).startswith("[1]: `y` holds NaN")
    assert np.isnan(batch.gp.noise).tolist() == [False, True]
    predictions = jax.vmap(lambda posterior: posterior.predict(X))(batch)
    assert (predictions.status == batch.status).all()
    assert np.isnan(predictions.latent_interval()[0]).all(1).tolist() == [False, True]
    with pytest.raises(ValueError, match="`y` holds NaN"):
        jax.tree.map(lambda leaf: leaf[1], batch).predict(X)
    with pytest.raises(ValueError, match=r"batch of shape \(2,\).*jax.vmap"):
        batch.predict(X)


def test_grad_alone_does_not_raise():
    assert np.isnan(jax.grad(lambda noise: gj.GP(RBF(), noise).log_evidence(X, Y))(-0.01))


def test_explain_refuses_other_numbers():
    with pytest.raises(ValueError, match="not a gaussjax status"):
        gj.explain(127)


def test_a_new_value_does_not_recompile():
    traces = []

    def mean(point):
        traces.append(1)
        return 0.0

    gj.GP(RBF(1.0), 0.1, mean).log_evidence(X, Y)
    traces.clear()
    for lengthscale in (2, 3.0, np.float32(4), jnp.asarray(5.0), jnp.ones(())):
        gj.GP(RBF(lengthscale), 1, mean).log_evidence(X + 1, Y)
    assert traces == []


def test_a_fitted_value_keeps_its_precision():
    posterior = GP.condition(X.astype("float32"), Y.astype("float32"))
    assert posterior.predict(X).mean.dtype == np.float32
    assert GP.log_evidence(X.astype("float32"), Y).dtype == np.float64
    assert GP.log_evidence(X.astype("float16"), Y.tolist()).dtype == np.float32


def test_values_print_pickle_and_jit():
    posterior = GP.condition(X, Y)
    assert repr(GP) == "GP(kernel=RBF(lengthscale=1, variance=1), noise=0.1, mean=None)"
    assert_close(pickle.loads(pickle.dumps(posterior)).predict(X), jax.jit(posterior.predict)(X))
    with pytest.raises(AttributeError):
        GP.noise = 1.0


def test_import_changes_no_setting_and_starts_no_device():
    program = """
import jax
from jax._src import xla_bridge
before = dict(jax.config.values)
import gaussjax as gj
gj.GP(gj.kernels.RBF() + gj.kernels.Linear(), noise=0.1)
assert {name: jax.config.values[name] for name in before} == before
assert not xla_bridge.backends_are_initialized()
"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


def test_a_rare_branch_is_compiled_only_for_data_that_take_it():
    traces = []

    @public
    def formula(x: Data):
        return rarely(x < 0, lambda: traces.append(1) or -x, x)

    assert (formula(2.0), traces) == (2, [])
    assert (formula(-3.0), formula(4.0), formula(-5.0), traces) == (3, 4, 5, [1])
    assert jax.vmap(formula)(np.array([-1.0, 2.0])).tolist() == [1, 2]
