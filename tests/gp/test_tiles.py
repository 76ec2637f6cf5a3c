import jax
import jax.numpy as jnp
import numpy as np
import pytest
from oracles import assert_close, random_cov

from gaussjax.core.transforms.fan_out import fan_out
from gaussjax.gp.solvers.tiles import Grid


@pytest.mark.parametrize("count", [1, 2, 5])
def test_tiles_factorise_and_invert(count, rng):
    grid, cov, vector = Grid(count, 3), random_cov(rng, 3 * count), rng.normal(size=3 * count)

    def tiles(matrix):
        return matrix.reshape(count, 3, count, 3).transpose(0, 2, 1, 3)[grid.pairs]

    inverse, factor = np.linalg.inv(cov), np.linalg.cholesky(cov)
    expected = tiles(inverse), inverse @ vector, np.linalg.solve(factor, vector), np.diag(factor)
    assert_close(jax.jit(grid.sweep)(tiles(cov), vector), expected)
    assert_close(grid.dense(jnp.asarray(tiles(cov))), cov)


@pytest.mark.parametrize("n", [0, 1, 33, 255, 1999, 2049, 50_001])
def test_a_grid_covers_its_rows_with_little_padding(n):
    grid = Grid.covering(n)
    assert n <= grid.count * grid.size <= n + 4 * grid.count


@pytest.mark.quick
@pytest.mark.parametrize("in_axes", [(0, 0), (0, None), (None, 1)])
def test_fan_out_transforms_as_a_broadcast_does(in_axes, rng):
    def derivatives(broadcast):
        def function(vector, like):
            return sum(
                (entry * like**k).sum() ** 2 for k, entry in enumerate(broadcast(vector, like))
            )

        batched = jax.vmap(function, in_axes)
        return jax.jit(jax.hessian(lambda *args: batched(*args).sum(), (0, 1)))(vector, like)

    vector = rng.normal(size=(2, 3) if in_axes[0] == 0 else 3)
    like = rng.normal(size=(2, 2))
    plain = derivatives(lambda vector, like: [jnp.full(like.shape, entry) for entry in vector])
    assert_close(derivatives(fan_out), plain)
