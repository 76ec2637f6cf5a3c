import jax
import jax.numpy as jnp
import numpy as np
import optax
from oracles import assert_close
from scipy.optimize import nnls

import gaussjax as gj


def test_it_minimises_a_users_loss_over_a_pytree_with_exact_zeros(rng):
    x, y = rng.normal(size=(40, 8)), rng.normal(size=40)
    rate = optax.constant_schedule(1 / (np.linalg.norm(x, 2) ** 2 + 40))
    optimizer = gj.proximal_gradient(lambda p, _: p | {"w": jnp.maximum(p["w"], 0)}, rate)
    grad = jax.grad(lambda p: ((y - x @ p["w"] - p["b"]) ** 2).sum() / 2)

    def step(_, carry):
        updates, state = optimizer.update(grad(carry[0]), carry[1], carry[0])
        return optax.apply_updates(carry[0], updates), state

    params = {"w": jnp.ones(8), "b": jnp.zeros(())}
    _, state = jax.lax.fori_loop(0, 200, step, (params, optimizer.init(params)))
    expected = nnls(x - x.mean(0), y - y.mean())[0]
    assert_close(state.iterate["w"], expected)
    assert ((state.iterate["w"] == 0) == (expected == 0)).all()
