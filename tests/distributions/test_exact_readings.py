"""Readings that are exact, sharp or vague, and the derivatives at a variance of 0."""

import jax
import jax.numpy as jnp
import mpmath
import numpy as np
import pytest
from oracles import assert_close, random_cov

import gaussjax as gj


def posterior(mean, cov, y, matrix, noise):
    """The Kalman update in 150 digits, with a noise of 1e-70 for readings that repeat."""
    with mpmath.workdps(150):
        mean, cov, y, matrix, noise = (
            mpmath.matrix(np.asarray(part, float).tolist())
            for part in (mean, cov, y, matrix, noise)
        )
        spread = matrix * cov * matrix.T + noise + mpmath.eye(len(y)) / mpmath.mpf(10) ** 70
        gain = cov * matrix.T * spread**-1
        after = mean + gain * (y - matrix * mean), cov - gain * matrix * cov
    return np.array(after[0].tolist(), float).ravel(), np.array(after[1].tolist(), float)


def assert_matches(found, expected, tolerance):
    """Each entry against the posterior's own deviations, however small those are."""
    mean, cov = expected
    std = np.sqrt(np.abs(np.diag(cov))) + 1e-25
    assert (np.abs(found.mean - mean) <= tolerance * (1 + std + np.abs(mean))).all()
    assert (np.abs(found.cov - cov) <= tolerance * np.outer(std, std)).all()


def system(seed, m, d, prior):
    """Small whole numbers, so that readings agree exactly in any precision."""
    rng = np.random.default_rng(seed)
    root = {
        "dense": np.tril(rng.integers(-3, 4, (d, d)), -1) + np.diag(rng.integers(3, 6, d)),
        "singular": rng.integers(-3, 4, (d, d - 1)),
        "vague": np.diag(2 ** rng.choice([0, 14], d)),
    }[prior]
    matrix = rng.integers(-3, 4, (m, d)) * (rng.random((m, d)) < [1, 1.5 / d][seed % 2])
    matrix[-1] = [matrix[-1], matrix[0], matrix[0] + matrix[1]][seed % 3]
    mean = rng.integers(-3, 4, d)
    x = mean + (np.sign(root) if prior == "vague" else root) @ rng.integers(-2, 3, root.shape[1])
    return rng, mean, root @ root.T, matrix, matrix @ x


@pytest.mark.parametrize(("m", "d"), [(2, 3), (5, 5), (10, 9)])
@pytest.mark.parametrize("prior", ["dense", "vague", "singular"])
def test_any_mix_of_exact_sharp_and_vague_readings(m, d, prior, way):
    for seed in range(24 if m < 10 else 6):
        rng, mean, cov, matrix, y = system(seed, m, d, prior)
        noise = rng.choice([0, 2.0**-100, 2.0**-20, 1, 2.0**40], m)
        y = y + (noise >= 1)
        belief = gj.Gaussian(way(mean), way(cov), allow_singular=prior == "singular")
        expected = posterior(mean, cov, y, matrix, np.diag(noise))
        assert_matches(belief.observe(way(y), matrix, noise), expected, way.rtol(1e-9, 2e-3))


@pytest.mark.parametrize(("m", "d"), [(2, 3), (5, 5), (10, 9)])
def test_a_singular_noise_matrix(m, d, way):
    for seed in range(6):
        rng, mean, cov, matrix, y = system(seed, m, d, "dense")
        root = rng.integers(-2, 3, (m, m - 1)) if seed % 2 else np.diag(np.arange(m) % 2)
        y, noise = y + root.sum(1), root @ root.T
        belief = gj.Gaussian(way(mean), way(cov))
        expected = posterior(mean, cov, y, matrix, noise)
        assert_matches(belief.observe(way(y), matrix, noise), expected, way.rtol(1e-9, 2e-3))
        assert_close(
            belief.affine(0 * matrix, noise).cov,
            noise,
            way.rtol(1e-14, 1e-5),
            atol=way.rtol(1e-13, 2e-5),
        )


def test_float32_is_right_for_a_vague_correlated_prior_or_refuses_under_jit(x64_off):
    observe, refused = jax.jit(lambda mean, cov, *rest: gj.Gaussian(mean, cov).observe(*rest)), 0
    for seed in range(60):
        rng = np.random.default_rng(seed)
        root = 2.0 ** rng.choice([0, 14], (4, 1)) * rng.normal(size=(4, 6))
        matrix, noise = rng.integers(-3, 4, (4, 4)), rng.choice([2.0**-20, 2.0**-8, 1], 4)
        given = np.zeros(4), root @ root.T, matrix @ rng.normal(size=4), matrix, noise
        mean, cov, y, matrix, noise = given = [np.float32(part) for part in given]
        expected = posterior(mean, cov, y, matrix, np.diag(noise))
        assert_matches(gj.Gaussian(mean, cov).observe(y, matrix, noise), expected, 2e-3)
        refused += "so much vaguer" in gj.explain(observe(*given).status)
    assert 0 < refused < 15


def test_a_vague_prior_does_not_excuse_a_contradiction(way):
    vague = gj.Gaussian(way(np.zeros(3)), way(1e10 * np.eye(3)))
    with pytest.raises(ValueError, match="`y` contradicts"):
        vague.observe(way([2, 3]), [[0, 1, 0]] * 2, np.zeros(2))


def test_an_exact_reading_twice_says_nothing_new(way, rng):
    for _ in range(20):
        matrix, y = way(rng.normal(size=(2, 3))), way(rng.normal(size=2))
        once = gj.Gaussian(way(np.zeros(3)), way(random_cov(rng, 3))).observe(
            y, matrix, np.zeros(2)
        )
        twice = once.observe(y, matrix, np.zeros(2))
        assert_close((twice.mean, twice.cov), (once.mean, once.cov), way.rtol(1e-9, 1e-3))


def test_the_mean_of_rows_with_one_sharp_column(rng):
    cov, noise, x = random_cov(rng, 5), np.array([1e-30, 1, 1, 1, 1]), rng.normal(size=(1, 5))
    found = gj.mean_posterior(gj.Gaussian(0, cov), x, noise)
    assert_matches(found, posterior(np.zeros(5), cov, x[0], np.eye(5), np.diag(noise)), 1e-9)


def textbook(cov, y, matrix, noise):
    gain = cov @ matrix.T @ jnp.linalg.inv(matrix @ cov @ matrix.T + noise)
    return gain @ y, cov - gain @ matrix @ cov


@pytest.mark.parametrize(
    ("m", "form"),
    [
        (2, jnp.asarray),
        pytest.param(2, jnp.diag, marks=pytest.mark.slow),
        pytest.param(9, jnp.asarray, marks=pytest.mark.slow),
    ],
)
def test_the_mean_has_a_slope_in_a_noise_of_zero(m, form, rng):
    cov, y, matrix = random_cov(rng, 3), rng.normal(size=m), rng.normal(size=(m, 3))

    def ours(t):
        return gj.Gaussian(0, cov).observe(y, matrix, form(np.arange(m) + t)).mean.sum()

    def theirs(t):
        return textbook(cov, y, matrix, jnp.diag(np.arange(m) + t))[0].sum()

    slope, curvature = jax.jit(jax.value_and_grad(jax.grad(ours)))(0.0)
    assert_close(slope, jax.grad(theirs)(0.0))
    assert np.isnan(curvature)


COV = np.array([[2.0, 0.5], [0.5, 1.0]])
AT_ZERO = {
    "observe": lambda v: gj.Gaussian(0, COV).observe([1.0, 2.0], np.eye(2), v),
    "affine": lambda v: gj.Gaussian(0, COV).affine([[0, 0], [1, 1]], v),
    "vector": lambda v: gj.Gaussian(0, v, allow_singular=True),
    "matrix": lambda v: gj.Gaussian(0, jnp.diag(v), allow_singular=True),
}


@pytest.mark.parametrize("make", AT_ZERO.values(), ids=AT_ZERO)
def test_a_root_of_zero_has_no_derivative_and_spoils_no_other(make):
    at, step = np.array([0.0, 1.0]), np.array([0, 1e-5])
    slope = (make(at + step).cov - make(at - step).cov) / 2e-5
    for jacobian in jax.jacfwd, jax.jacrev:
        found = jax.jit(jacobian(lambda v: make(v).cov))(at)
        assert np.isnan(found[0, 0, 0])
        assert_close(found[..., 1], slope, 1e-7)


def test_a_state_that_is_known_exactly_passes_on_its_missing_derivative():
    def density(noise):
        return gj.Gaussian(0.0, 1.0).observe(1.0, 1.0, noise).affine(1.0, 1.0).log_prob(1.0)

    assert np.isnan(jax.grad(density)(0.0))


def test_exact_readings_leave_the_other_derivatives_right(rng):
    point, noise = (random_cov(rng, 3), rng.normal(size=2)), np.array([0, 1.0])

    def ours(cov, y):
        after = gj.Gaussian(0, cov).observe(y, np.eye(2, 3), noise)
        return after.mean, after.cov

    def theirs(cov, y):
        return textbook((cov + cov.T) / 2, y, np.eye(2, 3), np.diag(noise))

    # Slopes that are 0 cancel from terms near 1.
    assert_close(*(jax.jit(jax.jacrev(f, (0, 1)))(*point) for f in (ours, theirs)), atol=1e-14)


@pytest.mark.parametrize("m", [2, 9])
def test_the_slope_out_of_a_singular_process_noise(m, rng):
    root, y = rng.normal(size=(m, m - 1)), rng.normal(size=m)

    def ours(t):
        noise = root @ root.T + t * np.eye(m)
        return gj.Gaussian(np.zeros(m), 1.0).affine(np.eye(m), noise).log_prob(y)

    def theirs(t):
        return jax.scipy.stats.multivariate_normal.logpdf(
            y, 0 * y, root @ root.T + (1 + t) * np.eye(m)
        )

    assert_close(*(jax.jit(jax.value_and_grad(jax.grad(f)))(0.0) for f in (ours, theirs)))


def test_a_coordinate_that_no_reading_sees_stays_uncertain_under_noise_of_rank_one(rng):
    prior = gj.Gaussian(np.zeros(4), np.eye(4) + 1)
    for _ in range(1500):
        matrix = rng.integers(-2, 3, (5, 4)) * (rng.uniform(size=(5, 4)) < 0.7) * [0.0, 1, 1, 1]
        loading = rng.choice([-1, 1], 5) * 2.0 ** rng.integers(-6, 11, 5)
        y = matrix @ rng.integers(-4, 5, 4) + loading
        # Given all three others, its variance is 5 / 4.
        assert prior.observe(y, matrix, np.outer(loading, loading)).cov[0, 0] > 1.25 - 1e-9
