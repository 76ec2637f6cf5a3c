"""Marginals, conditionals and linear Gaussian systems."""

import jax
import mpmath
import numpy as np
import pandas as pd
import pytest
from oracles import assert_close, random_cov
from scipy import stats

import gaussjax as gj


def moments(gaussian):
    return gaussian.mean, gaussian.cov


def conditional(mean, cov, index, values):
    rest = np.setdiff1d(range(len(mean)), np.mod(index, len(mean)))
    gain = cov[rest][:, index] @ np.linalg.inv(cov[index][:, index])
    return mean[rest] + gain @ (values - mean[index]), cov[rest][:, rest] - gain @ cov[index][
        :, rest
    ]


def kalman(mean, cov, y, matrix, noise):
    gain = cov @ matrix.T @ np.linalg.inv(matrix @ cov @ matrix.T + noise)
    return mean + gain @ (y - matrix @ mean), cov - gain @ matrix @ cov


@pytest.mark.parametrize("d", [4, 12])
def test_marginal_and_condition(d, rng):
    mean, cov, index, values = rng.normal(size=d), random_cov(rng, d), [-1, 1], [0.5, -2.0]
    gaussian = gj.Gaussian(mean, cov)
    assert_close(moments(gaussian.marginal(index)), (mean[index], cov[index][:, index]))
    expected = conditional(mean, cov, index, values)
    assert_close(moments(gaussian.condition(index, values)), expected)
    assert_close(moments(jax.jit(gaussian.condition)(np.array(index), np.array(values))), expected)


def test_conditioning_on_nothing_changes_nothing(rng):
    gaussian = gj.Gaussian(rng.normal(size=3), random_cov(rng, 3))
    assert_close(gaussian.condition([], []), gaussian)


@pytest.mark.parametrize("index", [[0, 3], [-4, 0], [1, 1], [2, -1]])
def test_a_bad_index_is_refused(index):
    with pytest.raises(ValueError, match="`index` is out of range, or lists a coordinate twice"):
        gj.Gaussian(np.zeros(3), np.eye(3)).condition(index, [0.0, 0.0])


@pytest.mark.quick
@pytest.mark.parametrize(("m", "d"), [(2, 3), (20, 11)])
@pytest.mark.parametrize("form", ["matrix", "vector", "scalar"])
def test_affine_and_observe(m, d, form, rng):
    mean, cov, matrix = rng.normal(size=d), random_cov(rng, d), rng.normal(size=(m, d))
    noise = {"matrix": random_cov(rng, m), "vector": rng.uniform(1, 2, m), "scalar": 0.3}[form]
    dense = noise if form == "matrix" else noise * np.eye(m)
    prior, (y, offset) = gj.Gaussian(mean, cov), rng.normal(size=(2, m))
    expected = matrix @ mean + offset, matrix @ cov @ matrix.T + dense
    assert_close(moments(prior.affine(matrix, noise, offset)), expected)
    expected = kalman(mean, cov, y - offset, matrix, dense)
    assert_close(moments(prior.observe(y, matrix, noise, offset)), expected)


def test_weights_drop_readings_with_correlated_noise(rng):
    prior = gj.Gaussian(np.zeros(2), 1.0)
    matrix = rng.normal(size=(3, 2))
    noise = random_cov(rng, 3)
    masked = prior.observe([1.0, np.nan, 2.0], matrix, noise, weights=[2, 0, 2])
    assert_close(masked, prior.observe([1.0, 2.0], matrix[::2], noise[::2, ::2] / 2))


@pytest.mark.parametrize(
    "noise", [None, 0.0, np.zeros((3, 3)), np.ones((3, 3)), np.diag([0, 2, 0])]
)
def test_affine_takes_singular_noise_and_may_be_singular(noise, rng):
    cov, matrix = random_cov(rng, 1), rng.normal(size=(3, 1))
    pushed = gj.Gaussian([0.0], cov).affine(matrix, noise)
    assert_close(pushed.cov, matrix @ cov @ matrix.T + (0 if noise is None else noise))
    if noise is None:
        with pytest.raises(ValueError, match="singular"):
            pushed.log_prob(np.zeros(3))


def test_an_exact_reading_is_conditioning(rng):
    prior = gj.Gaussian(rng.normal(size=3), random_cov(rng, 3))
    posterior = prior.observe(2.0, [0, 1, 0], 0.0)
    assert_close(moments(posterior.marginal([0, 2])), moments(prior.condition(1, 2.0)))
    with pytest.raises(ValueError, match="`y` contradicts"):
        prior.observe([2.0, 3.0], [[0, 1, 0], [0, 1, 0]], 0.0)


@pytest.mark.parametrize("d", [2, 12])
@pytest.mark.parametrize("noise", [[1e-8, 1e-8], [1.0, 1e-10], [1e12, 1e-8]])
def test_float32_survives_a_vague_prior_and_a_sharp_sensor(d, noise):
    matrix = np.zeros((2, d), "float32")
    matrix[:, :2] = [[1, -0.5], [1, 1]]
    y = np.float32([1, 2])
    posterior = gj.Gaussian(np.zeros(d, "float32"), 1e8).observe(y, matrix, noise)
    with mpmath.workdps(60):
        scaled = mpmath.matrix((matrix[:, :2].T / noise).tolist())
        cov = (scaled * mpmath.matrix(matrix[:, :2].tolist()) + mpmath.eye(2) / 1e8) ** -1
        mean = cov * scaled * mpmath.matrix(y.tolist())
        variances = [float(cov[0, 0]), float(mpmath.det(cov) / cov[0, 0])]
    assert_close(posterior.mean[:2], np.array(mean.tolist(), float).ravel(), 1e-5)
    actual = [posterior.cov[0, 0], posterior.condition(0, np.float32(1)).cov[0, 0]]
    assert_close(actual, variances, 1e-4)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda g: g.affine(np.eye(3)), "`matrix` has shape.*2 coordinates"),
        (lambda g: g.affine(np.eye(2), -1.0), "`noise` must be finite and not negative"),
        (lambda g: g.affine(np.eye(2), [[1, 2], [2, 1]]), "`noise` is not positive semidefinite"),
        (lambda g: g.observe([1, 2], *np.ones((2, 2, 2))), "`y` contradicts"),
        (lambda g: g.observe([1, 2], np.eye(2), 2 - np.eye(2)), "`noise` is not positive semi"),
        (lambda g: g.observe([1, 2], np.eye(2), np.ones(3)), "`noise` has shape"),
        (lambda g: g.observe([1, np.nan], np.eye(2), 1.0), "`y` holds NaN.*weight 0"),
        (lambda g: g.observe(np.ones((5, 2)), np.eye(2), 1.0), "`y` has shape.*vmap"),
        (lambda g: g.condition(0.5, 1.0), "`index` has dtype float"),
    ],
)
def test_bad_systems_are_named(call, words):
    with pytest.raises(ValueError, match=words):
        call(gj.Gaussian(np.zeros(2), np.eye(2)))


@pytest.mark.parametrize("axes", [1, 6])
def test_float32_carries_a_sharp_direction_through_a_vague_one(axes):
    motion, sensor = np.kron(np.eye(axes), [[1, 1], [0, 1]]), np.kron(np.eye(axes), [1, 0])
    belief, y = gj.Gaussian(np.zeros(2 * axes, "float32"), 1e10), np.ones(axes, "float32")
    belief = belief.observe(y, sensor, 1e-8).affine(motion).observe(3 * y, sensor, 1e-8)
    assert_close(
        moments(belief.marginal([-2, -1])),
        (np.array([3, 2]), 1e-8 * np.array([[1, 1], [1, 2]])),
        1e-5,
    )


@pytest.mark.parametrize("index", [slice(1, None, 2), range(1, 4, 2), [False, True, False, True]])
def test_an_index_may_be_a_slice_or_a_mask(index, rng):
    gaussian = gj.Gaussian(rng.normal(size=4), random_cov(rng, 4))
    assert_close(gaussian.marginal(index), gaussian.marginal([1, 3]))


@pytest.mark.parametrize("d", [4, 11])
def test_each_row_is_conditioned_on_its_own_traced_pattern(d, rng):
    mean, cov, x = rng.normal(size=d), random_cov(rng, d), rng.normal(size=(9, d))
    x[2:][rng.random((7, d)) < 0.4] = np.nan
    x[0] = np.nan
    gaussian = gj.Gaussian(mean, cov)
    (means, variances), log_probs = jax.jit(gaussian.impute)(x), gaussian.marginal_log_prob(x)
    assert log_probs[0] == 0
    for row, filled, var, log_prob in zip(x, means, variances, log_probs, strict=True):
        seen = np.flatnonzero(~np.isnan(row))
        hidden_mean, hidden_cov = conditional(mean, cov, seen, row[seen])
        assert_close(
            (filled[np.isnan(row)], var[np.isnan(row)]), (hidden_mean, np.diag(hidden_cov))
        )
        assert (filled[seen] == row[seen]).all()
        assert not var[seen].any()
        if len(seen):
            normal = stats.multivariate_normal(mean[seen], cov[seen][:, seen])
            assert_close(log_prob, normal.logpdf(row[seen]))


def test_many_readings_with_diagonal_noise_form_no_square_matrix(rng):
    matrix, y, noise = rng.normal(size=(300_000, 3)), rng.normal(size=300_000), np.full(300_000, 2)
    posterior = gj.Gaussian(np.zeros(3), 1.0).observe(y, matrix, noise)
    cov = np.linalg.inv(np.eye(3) + matrix.T @ matrix / 2)
    assert_close(moments(posterior), (cov @ (y @ matrix) / 2, cov))


@pytest.mark.parametrize("index", [[3, -4], 2, slice(1, 3), []])
def test_an_index_that_is_compiled_in_gives_the_same(rng, index):
    belief = gj.Gaussian(rng.normal(size=4), random_cov(rng, 4))
    values = np.ravel(np.arange(4.0)[index])

    def both(belief):
        return belief.condition(index, values), belief.marginal(index)

    assert_close(jax.jit(both)(belief), both(belief))


@pytest.mark.parametrize("index", [[0, 4], [1, -3]])
def test_a_bad_index_is_a_fault_under_jit_too(index):
    marginal = jax.jit(lambda belief: belief.marginal(index))(gj.Gaussian(np.zeros(4), 1.0))
    assert "out of range" in gj.explain(marginal.status)


def test_labels_must_name_the_coordinates_that_are_given(rng):
    gaussian = gj.fit_gaussian(pd.DataFrame(rng.normal(size=(9, 3)), columns=list("abc")))
    for labels in "ca", range(2), "yz":
        given = gaussian.condition([2, 0], pd.Series([1.0, 2.0], list(labels)))
        assert_close(given.mean, gaussian.condition([2, 0], [1.0, 2.0]).mean)
    for labels in "ac", "cb":
        with pytest.raises(ValueError, match="`values` has the labels"):
            gaussian.condition([2, 0], pd.Series([1.0, 2.0], list(labels)))
    with pytest.raises(ValueError, match="`index` has the labels"):
        gaussian.marginal(pd.Series([True, False, False], list("cba")))
