"""Gaussians whose digits are easily lost."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from oracles import assert_close
from scipy import stats

import gaussjax as gj


@pytest.mark.parametrize(("d", "rows"), [(3, 1), (3, 4), (10, 4)])
def test_imputing_beside_a_near_copy(d, rows, way):
    factor, small = np.eye(d), way.rtol(2.0**-30, 2.0**-12)
    factor[1, :2], factor[2, 1] = (1, small), 1
    x = np.full((rows, d), np.nan)
    gaussian, x[:, 0] = gj.Gaussian.from_cholesky(way(np.zeros(d)), way(factor)), 1
    assert_close(gaussian.impute(way(x))[1][:, 1], np.full(rows, small**2), way.rtol())
    x[:, 1] = 1 + small
    assert_close(gaussian.impute(way(x))[0][:, 2], np.ones(rows), way.rtol())
    expected = np.full(rows, 2 * stats.norm.logpdf(1) - np.log(small))
    assert_close(gaussian.marginal_log_prob(way(x)), expected, way.rtol())


def test_a_wide_affine_map_keeps_a_sharp_direction(way):
    variances = np.tile([1e-20, 1e20], 20)
    matrix = np.kron(np.eye(20), [[0, 1], [1, 1]])
    pushed = gj.Gaussian(way(np.zeros(40)), way(variances)).affine(matrix)
    assert_close(np.diag(pushed.cholesky), np.tile([1e10, 1e-10], 20), way.rtol())


def test_rounded_points_lie_on_the_support_of_a_float64_gaussian(rng):
    root, mean = np.array([[1, 0], [0, 1], [1, -1.0]]), np.array([1e4, 1e4, 0])
    gaussian = gj.Gaussian(mean, root @ root.T, allow_singular=True)
    x = mean + rng.normal(size=(5, 2)) @ root.T
    with jax.enable_x64(False):
        assert_close(gaussian.log_prob(np.float32(x)), gaussian.log_prob(x), 1e-3)
        assert np.isneginf(gaussian.log_prob(np.float32(x).astype(float))).all()


@pytest.mark.parametrize("d", [2, 10])
def test_float32_refuses_what_it_would_get_wrong(d):
    def with_pair(narrow):
        factor = np.eye(d, dtype="float32")
        factor[1, :2] = 1, narrow
        return factor

    zeros, far = np.zeros(d, "float32"), np.float32(1e4 * np.eye(d)[0])
    for call in (
        lambda: jax.jit(gj.Gaussian)(zeros, with_pair(3e-3) @ with_pair(3e-3).T).entropy(),
        lambda: gj.Gaussian.from_cholesky(zeros, with_pair(3e-6)).log_prob(zeros),
        lambda: gj.Gaussian.from_cholesky(far, with_pair(1e-3)).log_prob(far),
    ):
        with pytest.raises(ValueError, match="float32"):
            call()


@pytest.mark.parametrize("transform", [lambda f: f, jax.jit])
def test_replace_keeps_all_digits(transform, x64_off):
    mean, factor = 1.7e9 + np.array([0.1, 0.2]), np.array([[1, 0], [1, 1e-4]])
    gaussian = gj.Gaussian.from_cholesky(mean, factor)
    student = gj.StudentT(3.0, mean, factor @ factor.T)
    for copy in (
        transform(lambda g: g.replace(allow_singular=True))(gaussian),
        transform(lambda g: g.replace(cov=np.eye(2)))(gaussian),
        transform(lambda s: s.replace(df=4.0))(student),
    ):
        assert_close(vars(copy).get("mean", vars(copy).get("loc")), mean, 1e-16)
        assert "1.7e+09" in repr(copy)
    assert_close(gaussian.replace(allow_singular=True).cholesky, factor)
    assert_close(student.replace(df=4.0).log_prob(mean), student.log_prob(mean))  # as d is 2


def test_axes_have_two_derivatives_unless_their_variances_are_equal():
    tilt = np.array([[0, 1, 1], [1, 0, 1], [1, 1, 0.0]])

    def ours(variances, column, t):
        return gj.Gaussian(0, np.diag(variances) + t * tilt).principal_axes().axes[:, column].sum()

    def theirs(t):
        first = jnp.linalg.eigh(np.diag([3, 2, 1.0]) + t * tilt)[1][:, -1]
        return first.sum() * jnp.sign(first[0])

    both = [jax.value_and_grad(jax.grad(f))(0.1) for f in (lambda t: ours([3, 2, 1], 0, t), theirs)]
    assert_close(*both)
    for derivative in jax.grad, jax.jacfwd:
        assert_close(derivative(ours, 2)([3, 1, 1], 0, 0.0), 1.0)
        assert np.isnan(derivative(ours, 2)([3, 1, 1], 1, 0.0))
