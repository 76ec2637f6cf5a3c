import os
import subprocess
import sys

import jax
import numpy as np
from oracles import assert_close

from gaussjax.core.numerics.moments import column_scatter


def test_columns_that_go_in_blocks_count_once_each(rng):
    wide, weights = rng.normal(size=(3, 20_011)), rng.random(20_011) * (np.arange(20_011) % 5 > 0)
    assert_close(jax.jit(column_scatter)(wide, weights), (wide * weights) @ wide.T)


def test_sums_by_group_stay_in_blocks_when_xla_optimises():
    code = (
        "import jax, numpy as np; from gaussjax.core.numerics import grouping\n"
        "groups, tenths = np.zeros(2_000_000, 'int32'), np.full(2_000_000, 0.1, 'float32')\n"
        "counts, means = jax.jit(grouping.group_means, static_argnums=3)("
        "(np.arange(2e6) % 2)[:, None], groups, tenths, 2)\n"
        "print(counts[0], means[0, 0])"
    )
    env = os.environ | {"JAX_DISABLE_MOST_OPTIMIZATIONS": "0", "JAX_ENABLE_X64": "0"}
    said = subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, check=True)
    assert_close(np.array(said.stdout.split(), float), np.array([2e5, 0.5]), 2e-4)
