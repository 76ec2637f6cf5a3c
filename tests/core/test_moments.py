import jax
import numpy as np
from oracles import assert_close

from gaussjax.core.moments import column_scatter


def test_columns_that_go_in_blocks_count_once_each(rng):
    wide, weights = rng.normal(size=(3, 20_011)), rng.random(20_011) * (np.arange(20_011) % 5 > 0)
    assert_close(jax.jit(column_scatter)(wide, weights), (wide * weights) @ wide.T)
