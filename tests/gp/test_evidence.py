"""The closed-form derivative of the evidence, against plain autodiff and exact arithmetic."""

import equinox as eqx
import jax
import jax.numpy as jnp
import mpmath
import numpy as np
import pytest
from oracles import assert_close

import gaussjax as gj
from gaussjax.kernels import RBF, Kernel, Matern52, positive


def plain_evidence(gram, noise, y):
    return jax.scipy.stats.multivariate_normal.logpdf(y, 0 * y, gram + noise * jnp.eye(len(y)))


def squared_distances(x):
    return ((x[:, None] - x) ** 2).sum(-1)


def plain_matern52(x):
    apart = ~jnp.eye(len(x), dtype=bool)
    s = jnp.sqrt(5 * jnp.where(apart, squared_distances(x), 1))
    return jnp.where(apart, (1 + s + s**2 / 3) * jnp.exp(-s), 1)


def to_second_order(function, point, direction):
    """The value, the gradient and a product with the Hessian."""
    return jax.jit(lambda: jax.jvp(jax.value_and_grad(function), (point,), (direction,)))()


@pytest.mark.quick
@pytest.mark.parametrize(("n", "d"), [(5, 40), (53, 2), (131, 3)])
def test_derivatives_in_hyperparameters_and_data(n, d, rng):
    def draw():
        return rng.uniform(1, 2, d) * d, *rng.uniform(0.1, 1, 2), *rng.normal(size=(2, n, d))

    def ours(point):
        lengthscale, variance, noise, x, y = point
        return gj.GP(Matern52(lengthscale, variance), noise).log_evidence(x, y[:, 0])

    def plain(point):
        lengthscale, variance, noise, x, y = point
        return plain_evidence(variance * plain_matern52(x / lengthscale), noise, y[:, 0])

    point, direction = draw(), draw()
    assert_close(*(to_second_order(f, point, direction) for f in (ours, plain)))


@pytest.mark.parametrize("as_closure", [False, True])
def test_derivatives_in_a_warping_network(as_closure, rng):
    networks = [eqx.nn.MLP(2, 3, 4, 1, jnp.tanh, key=jax.random.key(seed)) for seed in (0, 1)]
    (point, rest), (direction, _) = (eqx.partition(net, eqx.is_array) for net in networks)
    x, y = rng.normal(size=(37, 2)), rng.normal(size=37)

    def ours(arrays):
        network = eqx.combine(arrays, rest)
        warp = (lambda point: network(point)) if as_closure else network
        return gj.GP(Matern52().warped(warp), 0.1).log_evidence(x, y)

    def plain(arrays):
        return plain_evidence(plain_matern52(jax.vmap(eqx.combine(arrays, rest))(x)), 0.1, y)

    assert_close(*(to_second_order(f, point, direction) for f in (ours, plain)), atol=1e-11)


def test_a_users_kernel_gets_the_same_derivatives_in_every_mode(rng):
    class Bell(Kernel):
        width: float = positive()

        def evaluate(self, a, b):
            return jnp.exp(-((a - b) ** 2).sum() / (2 * self.width**2))

    x, y = rng.normal(size=(2, 35))

    def curvature(kind, outer, inner):
        return jax.jit(outer(inner(lambda w: gj.GP(kind(w), 0.1).log_evidence(x, y))))(0.7)

    expected = curvature(Bell, jax.jacfwd, jax.grad)
    assert_close(curvature(RBF, jax.grad, jax.grad), expected)
    assert_close(curvature(RBF, jax.jacfwd, jax.jacfwd), expected)


def exact_gradient(x, y, noise):
    """In the logarithms of an RBF kernel's lengthscale and variance, and of the noise."""
    with mpmath.workdps(40):
        points = np.array([mpmath.mpf(value) for value in x])
        squared = (points[:, None] - points) ** 2
        gram, identity = np.vectorize(mpmath.exp)(-squared / 2), np.eye(len(x)) * mpmath.mpf(noise)
        inverse = np.array((mpmath.matrix((gram + identity).tolist()) ** -1).tolist())
        slope = (np.outer(inverse @ y, inverse @ y) - inverse) / 2
        return [float((slope * change).sum()) for change in (gram * squared, gram, identity)]


@pytest.mark.parametrize("noise", [1e-7, 1e-11])
@pytest.mark.parametrize("in_order", [False, True])
def test_ill_conditioned_gradients_are_as_accurate_as_plain_autodiff(noise, in_order, rng):
    def ours(logs, x, y):
        lengthscale, variance, noise = jnp.exp(logs)
        return gj.GP(RBF(lengthscale, variance), noise).log_evidence(x, y)

    def plain(logs, x, y):
        lengthscale, variance, noise = jnp.exp(logs)
        gram = variance * jnp.exp(-squared_distances(x[:, None]) / (2 * lengthscale**2))
        return plain_evidence(gram, noise, y)

    gradients, errors = [jax.jit(jax.grad(f)) for f in (ours, plain)], []
    for _ in range(4):
        x = rng.uniform(0, 6, 48)
        x = np.sort(x) if in_order else x
        y = np.sin(x) + noise**0.5 * rng.normal(size=48)
        exact = np.array(exact_gradient(x, y, noise))
        errors.append([np.abs(g(np.log([1, 1, noise]), x, y) - exact).max() for g in gradients])
    our_error, plain_error = np.mean(errors, axis=0)
    assert our_error < 3 * plain_error


def test_float32_gradients_on_a_series_of_many_lengthscales(rng):
    x = (1e5 * rng.integers(0, 3, 300) + rng.uniform(0, 100, 300)).astype("float32")
    y, gp = np.sin(x), gj.GP(Matern52(), 0.1)
    gradient = jax.jit(jax.grad(gj.GP.log_evidence, (0, 1)))
    assert_close(gradient(gp, x, y), gradient(gp, x.astype(float), y.astype(float)), 1e-4)


@pytest.mark.parametrize("n", [1999, 2048])
def test_a_gradient_needs_little_scratch_memory(n):
    gp, x = gj.GP(Matern52(np.ones(8)), 0.1), np.ones((n, 8))
    compiled = jax.jit(jax.value_and_grad(gj.GP.log_evidence)).lower(gp, x, x[:, 0]).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < 5 * 8 * n**2
