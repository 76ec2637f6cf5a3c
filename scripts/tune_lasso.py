"""Tune one lasso penalty a column by the gradient of a validation loss, beside a grid search."""

import argparse

import jax
import jax.numpy as jnp
import numpy as np
import optax

import gaussjax as gj


def make_data(rows, columns):
    """Training, validation and test sets in which 8 correlated columns matter."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(4 * rows + 5000, columns + 1))
    x = x[:, 1:] + 0.5 * x[:, :-1]
    y = x[:, :8] @ rng.normal(0, 2, 8) + rng.normal(size=len(x))
    return zip(np.split(x, [rows, 4 * rows]), np.split(y, [rows, 4 * rows]), strict=True)


def error(fit, x, y):
    return ((fit.predict(x) - y) ** 2).mean(-1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100, help="to train on")
    parser.add_argument("--columns", type=int, default=200)
    parser.add_argument("--steps", type=int, default=60)
    options = parser.parse_args()
    train, validation, test = make_data(options.rows, options.columns)

    path = gj.lasso_path(*train)
    best = path.penalties[error(path, *validation).argmin()]
    optimizer = optax.adam(0.05)

    @jax.jit
    def step(logs, state):
        loss, grad = jax.value_and_grad(
            lambda logs: error(gj.lasso(*train, jnp.exp(logs)), *validation)
        )(logs)
        updates, state = optimizer.update(grad, state)
        return optax.apply_updates(logs, updates), state, loss

    logs = jnp.full(options.columns, jnp.log(best))
    state = optimizer.init(logs)
    for k in range(options.steps):
        logs, state, loss = step(logs, state)
        if k % 10 == 0:
            print(f"step {k:3d}  validation error {loss:.3f}", flush=True)

    print(f"\n{'':24}{'validation':>12}{'test':>8}{'columns':>9}   (the noise is 1)")
    for name, penalty in {
        "Best of 100 on a grid": best,
        "A penalty a column": jnp.exp(logs),
    }.items():
        fit = gj.lasso(*train, penalty)
        scores = f"{error(fit, *validation):12.3f}{error(fit, *test):8.3f}"
        print(f"{name:24}{scores}{jnp.count_nonzero(fit.coef):9d}")


if __name__ == "__main__":
    main()
