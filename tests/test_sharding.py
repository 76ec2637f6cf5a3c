import os
import socket
import subprocess
import sys

import jax
import numpy as np
import pytest
import sharded_jobs as jobs
from jax.sharding import AxisType, PartitionSpec
from oracles import assert_close

import gaussjax as gj

USUAL = [jobs.gaussians, jobs.least_squares, jobs.lasso, jobs.discriminants, jobs.sparse_gp]
OTHERS = [jobs.lasso_cv, jobs.bayesian, jobs.other_classifiers, jobs.sparse_fit, jobs.predictions]


def mesh(axis_type=AxisType.Explicit):
    return jax.make_mesh((4,), ("rows",), (axis_type,), devices=jax.devices("cpu"))


@pytest.mark.parametrize(
    "job", USUAL + [pytest.param(job, marks=pytest.mark.slow) for job in OTHERS]
)
def test_sharded_rows_stay_on_their_devices(job):
    jobs.check(job, mesh(), 1e-6 if job in OTHERS else 1e-9)


@pytest.mark.quick
@pytest.mark.parametrize("axis_type", [AxisType.Explicit, AxisType.Auto])
def test_plain_calls_take_sharded_rows_and_still_raise(axis_type):
    x, y, _, _ = jobs.rows()
    sharded = [jobs.shard(array, mesh(axis_type)) for array in (x, y)]
    residuals = sharded[1] - gj.ridge(*sharded, 1.0).predict(sharded[0])
    assert_close(residuals, y - gj.ridge(x, y, 1.0).predict(x))
    assert residuals.sharding.shard_shape(y.shape) == (len(y) // 4,)
    with pytest.raises(ValueError, match="`y` holds NaN"):
        gj.ridge(sharded[0], sharded[1] * np.nan, 1.0)


def test_a_batch_of_fits_shards_by_model_and_a_fault_stays_in_its_lane(rng):
    x = rng.uniform(0, 9, (8, 20))
    y = np.sin(x) + 0.1 * rng.normal(size=x.shape)
    weights = np.arange(20) < np.arange(12, 20)[:, None]
    y[5, 0] = np.nan

    def fit(x, y, weights):
        return gj.fit_gp(x, y, weights=weights)

    by_model = PartitionSpec("rows")
    fit_all = jax.shard_map(jax.vmap(fit), mesh=mesh(), out_specs=by_model, check_vma=False)
    fits = jax.jit(fit_all)(*(jobs.shard(array, mesh()) for array in (x, y, weights)))
    assert fits.log_evidence.sharding.shard_shape((8,)) == (2,)
    assert gj.explain(fits.status).startswith("[5]: `y` holds NaN")
    for k in (0, 4, 7):
        assert_close(
            np.asarray(fits.log_evidence)[k], fit(x[k], y[k], weights[k]).log_evidence, 1e-6
        )


def test_two_processes_share_a_mesh():
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    env = os.environ | {"JAX_PLATFORMS": "cpu", "no_proxy": "127.0.0.1"}
    workers = [
        subprocess.Popen([sys.executable, jobs.__file__, address, rank], env=env) for rank in "01"
    ]
    try:
        assert [worker.wait(timeout=180) for worker in workers] == [0, 0]
    finally:
        for worker in workers:
            worker.kill()
