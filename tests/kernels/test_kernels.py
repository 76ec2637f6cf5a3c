import jax
import jax.numpy as jnp
import numpy as np
import pytest
from oracles import assert_close, gram

import gaussjax as gj
from gaussjax import kernels
from gaussjax.kernels import RBF, Constant, Linear, Matern12, Matern32, Matern52, Periodic

STATIONARY = [RBF, Matern12, Matern32, Matern52, kernels.RationalQuadratic, Periodic]


class Cauchy(kernels.Kernel):
    width: float = kernels.positive(1.0)
    power: int = 1

    def evaluate(self, a, b):
        return (1 + jnp.sum((a - b) ** 2) / self.width**2) ** -self.power


@pytest.mark.parametrize("kind", STATIONARY)
@pytest.mark.parametrize("d", [1, 3, 37])
def test_stationary_kernels_follow_their_formulas(kind, d, rng):
    kernel = kind(lengthscale=d**0.5 * rng.uniform(1, 2, d), variance=1.7)
    a, b = rng.normal(size=(5, d)), rng.normal(size=(4, d))
    assert_close(kernel(a, b), gram(kernel, a, b))


@pytest.mark.parametrize("kind", STATIONARY)
def test_kernels_are_positive_semidefinite_on_several_columns(kind, rng):
    assert np.linalg.eigvalsh(kind(lengthscale=1.4)(rng.uniform(0, 2, (80, 3)))).min() > -1e-12


def test_dot_product_kernels(rng):
    a, b = rng.normal(size=(2, 4, 2))
    assert_close(Linear([2.0, 3.0])(a, b), a * [2, 3] @ b.T)
    assert_close(kernels.Polynomial(3, offset=0.5, variance=2)(a, b), 2 * (0.5 + a @ b.T) ** 3)


@pytest.mark.quick
def test_combinations(rng):
    x = rng.normal(size=(5, 3))
    kernel = (
        2 * RBF().on([0, 2]) * Matern32().on(-2) + sum([Linear().warped(jnp.sin), Cauchy()]) + 3
    )
    expected = 2 * gram(RBF(), x[:, ::2], x[:, ::2]) * gram(Matern32(), x[:, 1], x[:, 1])
    expected += np.sin(x) @ np.sin(x).T + 1 / (1 + ((x[:, None] - x) ** 2).sum(-1)) + 3
    assert_close(kernel(x), expected)
    assert_close(kernel.evaluate(x[0], x[1]), expected[0, 1])
    assert [type(term) for term in kernel.terms] == [
        kernels.Product,
        kernels.Warped,
        Cauchy,
        Constant,
    ]


def test_overriding_evaluate_on_a_built_in_kernel_takes_effect(rng):
    class Tapered(RBF):
        def evaluate(self, a, b):
            return super().evaluate(a, b) * jnp.exp(-jnp.abs(a - b).sum())

    x = rng.normal(size=4)
    assert_close(Tapered()(x), gram(RBF(), x, x) * gram(Matern12(), x, x))


@pytest.mark.parametrize(
    ("kind", "curvature"), [(RBF, 1), (Matern32, 3), (Matern52, 5 / 3), (Periodic, 4 * np.pi**2)]
)
@pytest.mark.parametrize("gap", [0.0, 1e-12])
def test_derivatives_at_distance_zero(kind, curvature, gap):
    kernel, point = kind(lengthscale=0.6, variance=1.5), np.array([0.4, -1.1])
    slope = jax.grad(lambda a, b: kernel(a[None], b[None])[0, 0])
    assert_close(slope(point, point + gap), np.zeros(2), atol=1e-8)
    mixed = jax.jacfwd(slope, 1)(point, point + gap)
    assert_close(mixed, 1.5 * curvature / 0.6**2 * np.eye(2), atol=100 * gap)


def test_matern52_has_a_fourth_derivative_at_zero():
    def derivative(t):
        return Matern52().evaluate(jnp.zeros(1), t[None])

    for _ in range(4):
        derivative = jax.grad(derivative)
    assert_close(jax.jit(derivative)(jnp.zeros(())), 25.0)


def test_matern12_has_finite_gradients_at_repeated_points():
    slope = jax.grad(lambda kernel: kernel([0.0, 0.0, 2.0]).sum())(Matern12(2.0))
    assert_close(slope.lengthscale, 4 * np.exp(-1) / 2)


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda: RBF(lengthscale=[1, 0]), "`lengthscale` must be positive"),
        (lambda: RBF().replace(variance=np.nan), "`variance` must be positive and finite"),
        (lambda: Periodic(period=np.inf), "`period` must be positive and finite"),
        (lambda: Cauchy(width=-1), "`width` must be positive"),
        (lambda: -2 * RBF(), "`variance` must be positive"),
        (lambda: kernels.Polynomial(degree=1.5), "`degree` must be a positive integer"),
        (lambda: gj.GP(RBF(), noise=-1), "`noise` must be finite and not negative"),
        (lambda: gj.GP(RBF, noise=1), "`kernel` must be a kernel"),
        (lambda: RBF().on("age"), "integer positions"),
        (lambda: RBF().on(2)(np.ones((3, 2))), "`x` has 2 columns"),
        (lambda: RBF([1, 2, 3])(np.ones((3, 2))), r"`lengthscale` has shape \(3,\).*2 columns"),
        (lambda: RBF([1.0])(np.ones((3, 2))), r"`lengthscale` has shape \(1,\)"),
        (lambda: RBF(variance=[1, 2])(np.ones((3, 2))), "`variance` has shape.*vmap"),
        (lambda: RBF()(np.ones((3, 2)), np.ones(3)), "`b` has shape"),
        (lambda: RBF().warped(jnp.log)([-1.0, 1.0]), "warp"),
        (lambda: jax.tree.map(jnp.negative, RBF())([0.0]), "`lengthscale` must be positive"),
    ],
)
def test_impossible_kernels_are_named(build, words):
    with pytest.raises(ValueError, match=words):
        build()


def test_spherical_and_cosine_follow_their_formulas(rng):
    x = rng.uniform(0, 3, (40, 3))
    r = np.minimum(np.linalg.norm(gaps := x[:, None] - x, axis=2) / 2, 1)
    spherical, cosine = kernels.Spherical(2.0, 1.5)(x), kernels.Cosine([2, 3, 5], 1.5)(x)
    assert_close(spherical, 1.5 * (1 - 1.5 * r + r**3 / 2), atol=1e-14)
    assert_close(cosine, 1.5 * np.cos(2 * np.pi * gaps @ [1 / 2, 1 / 3, 1 / 5]), atol=1e-14)
    assert min(np.linalg.eigvalsh(spherical)[0], np.linalg.eigvalsh(cosine)[0]) > -1e-12
    with pytest.raises(ValueError, match="up to 3 columns"):
        kernels.Spherical()(np.ones((2, 4)))


@pytest.mark.parametrize("kernel", [kernels.Spherical([2, 1], 1.5), kernels.Cosine([2, 3], 1.5)])
def test_their_paths_have_that_covariance(kernel, rng):
    x, prior = (
        rng.uniform(0, 2, (5, 2)),
        gj.GP(kernel, 1).condition(np.ones((1, 2)), 0, weights=[0]),
    )
    keys = jax.random.split(jax.random.key(0), 20_000)
    draws = jax.vmap(lambda key: prior.sample_path(key, 4)(x))(keys)
    assert_close(draws.T @ draws / len(draws), kernel(x), atol=0.06)


class SpectralMixture(kernels.Kernel):
    sizes: np.ndarray = kernels.positive(np.array([1.0, 2.0, 3.0]))
    frequencies: np.ndarray = kernels.positive(((1.0, 2.0),) * 3)

    def evaluate(self, a, b):
        return self.sizes @ jnp.cos(self.frequencies @ (a - b))


def test_a_positive_parameter_may_have_any_shape(rng):
    x = rng.normal(size=(20, 2))
    assert_close(SpectralMixture()(x), 6 * np.cos((x[:, None] - x) @ [1, 2]))
    y = np.cos(x @ [1.2, 1.9]) + 0.05 * rng.normal(size=20)
    kernel = gj.fit_gp(x, y, gj.GP(SpectralMixture(), 0.1), starts=1).gp.kernel
    assert_close(kernel.frequencies[kernel.sizes.argmax()], np.array([1.2, 1.9]), 0.1)
    with pytest.raises(ValueError, match="`sizes` must be positive"):
        SpectralMixture([1, 0, 2])
