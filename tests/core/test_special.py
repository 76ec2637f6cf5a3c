import itertools

import jax
import numpy as np
import pytest
from scipy import stats

from gaussjax.core.numerics.special import central_reach, f_tail


@pytest.mark.parametrize(("dtype", "rtol"), [("float64", 1e-10), ("float32", 2e-3)])
def test_f_tail_matches_scipy_for_any_degrees_of_freedom(dtype, rtol):
    values = np.array([0, 1e-6, 0.3, 0.99, 1, 1.2, 4, 50, 1e6, np.inf], dtype)
    for dfs in itertools.product([1, 2, 7, 500], [1, 3, 40, 1e6]):
        tails = jax.jit(f_tail)(values, *np.array(dfs, dtype))
        np.testing.assert_allclose(tails, stats.f.sf(values.astype(float), *dfs), rtol, 1e-30)


def test_central_reach_is_the_student_t_quantile():
    for mass, df in itertools.product([0.0, 0.1, 0.95, 1 - 1e-6], [1.0, 4.0, 1e7]):
        reach = jax.jit(central_reach)(np.array(mass), np.array(df))
        np.testing.assert_allclose(reach, stats.t.isf((1 - mass) / 2, df), 1e-9, 1e-15)
