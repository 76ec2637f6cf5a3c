import jax
import numpy as np
import pytest
from oracles import assert_close, random_cov
from scipy import linalg, stats

import gaussjax as gj


@pytest.mark.quick
@pytest.mark.parametrize("d", [1, 3, 20])
def test_density_matches_scipy(d, rng):
    mean, cov, x = rng.normal(size=d), random_cov(rng, d), rng.normal(size=(2, 30, d))
    expected = stats.multivariate_normal(mean, cov).logpdf(x)
    assert_close(gj.Gaussian(mean, cov).log_prob(x), expected)
    assert_close(gj.Gaussian(mean, cov).log_prob(x[0, 0]), expected[0, 0])


def assert_draws_fit(draws, mean, cov):
    """Within four standard errors. A coordinate with no variance is held to rounding."""
    std, error = np.sqrt(np.diag(cov)), 4 / np.sqrt(len(draws))
    assert (np.abs(draws.mean(0) - mean) <= error * std + 1e-12).all()
    assert (np.abs(np.cov(draws.T) - cov) <= error * 2**0.5 * np.outer(std, std) + 1e-12).all()


def test_draws_have_the_right_moments(rng):
    mean, cov = rng.normal(size=3), random_cov(rng, 3)
    draws = gj.Gaussian(mean, cov).sample(jax.random.key(0), 100_000)
    assert_draws_fit(draws, mean, cov)


def correlation(d, rho):
    return linalg.toeplitz(rho ** np.arange(d))


@pytest.mark.parametrize("d", [3, 12])
def test_every_form_gives_the_same_distribution(d, rng):
    mean, cov, x = rng.normal(size=d), random_cov(rng, d), rng.normal(size=(4, d))
    factor, normal = np.linalg.cholesky(cov), stats.multivariate_normal(mean, cov)
    white = np.linalg.solve(factor, (x - mean).T).T
    for gaussian in (
        gj.Gaussian(mean, cov),
        gj.Gaussian.from_precision(mean, np.linalg.inv(cov)),
        gj.Gaussian.from_cholesky(mean, factor * rng.choice([-1, 1], d)),
        gj.Gaussian(0, np.eye(d)).replace(cov=cov).replace(mean=mean),
    ):
        assert_close((gaussian.cov, gaussian.precision), (cov, np.linalg.inv(cov)))
        assert_close((gaussian.cholesky, gaussian.std), (factor, np.sqrt(np.diag(cov))))
        assert_close((gaussian.entropy(), gaussian.whiten(x)), (normal.entropy(), white))
        assert_close(gaussian.squared_mahalanobis(x), (white**2).sum(1))


QUERIES = {
    "moments": lambda g: (g.cov, g.precision, g.cholesky, g.std, g.entropy()),
    "density": lambda g: (g.log_prob(np.eye(3)), g.whiten(np.eye(3))),
    "sample": lambda g: g.sample(jax.random.key(0), 2),
    "geometry": lambda g: (g.principal_axes(), g.ellipse()),
    "conditioning": lambda g: (g.marginal([2, 0]).dense(), g.condition(1, 4.0).dense()),
    "gaps": lambda g: (g.impute([1, np.nan, 2]), g.marginal_log_prob([1, np.nan, 2])),
    "systems": lambda g: (g.affine(np.ones((2, 3)), 1.0), g.observe(1.0, np.ones(3), 1.0)),
    "divergences": lambda g: (
        gj.kl_divergence(g, gj.Gaussian(np.ones(3), 2.0)),
        gj.wasserstein_distance(g, gj.Gaussian(np.ones(3), 2.0)),
    ),
}


@pytest.mark.parametrize("query", QUERIES.values(), ids=QUERIES)
def test_a_diagonal_covariance_answers_as_its_dense_form(query):
    diagonal = gj.Gaussian([1.0, 2.0, 3.0], [0.5, 4.0, 2.0])
    assert_close(query(diagonal), query(diagonal.dense()))


def test_a_diagonal_covariance_never_forms_a_matrix():
    d = 300_000
    gaussian, x = gj.Gaussian(np.zeros(d), 4.0), np.ones(d)
    assert_close(gaussian.log_prob(x), d * stats.norm(0, 2).logpdf(1))
    assert_close(gaussian.marginal_log_prob(x), gaussian.condition([], []).log_prob(x))
    assert_close(gj.kl_divergence(gaussian, gaussian.replace(mean=x)), d / 8)
    assert_close(gj.wasserstein_distance(gaussian, gj.Gaussian.from_precision(x, 1 / 4)), d**0.5)
    assert gaussian.sample(jax.random.key(0)).shape == gaussian.std.shape == (d,)
    assert "float64[300000]" in repr(gaussian)


def test_one_dimension_takes_bare_numbers():
    x = np.array([0.0, 1.0, 5.0])
    assert_close(gj.Gaussian(1, 4).log_prob(x), stats.norm(1, 2).logpdf(x))
    assert_close(gj.Gaussian(1, 4).log_prob(0.5), stats.norm(1, 2).logpdf(0.5))
    assert_close(gj.Gaussian(1, 4).impute([3, np.nan]), (np.array([3, 1]), np.array([0, 4])))


@pytest.mark.parametrize("d", [4, 12])
@pytest.mark.parametrize("allow_singular", [False, True])
def test_mixed_units_are_not_singular(d, allow_singular, rng):
    scales, z = np.geomspace(1e-7, 1e6, d), rng.normal(size=(15, d))
    cov = correlation(d, 0.6) * np.outer(scales, scales)
    expected = stats.multivariate_normal(cov=correlation(d, 0.6)).logpdf(z) - np.log(scales).sum()
    assert_close(gj.Gaussian(0, cov, allow_singular=allow_singular).log_prob(z * scales), expected)


@pytest.mark.parametrize("allow_singular", [False, True])
@pytest.mark.parametrize("scales", [[1, 1, 1], [1e-9, 1e-9, 1e9]])
def test_an_asymmetric_covariance_is_refused_in_any_units(allow_singular, scales):
    cov = np.array([[2.0, 0.9, 0.0], [-0.4, 1.0, 0.2], [0.0, 0.2, 1.5]]) * np.outer(scales, scales)
    with pytest.raises(ValueError, match="`cov` is not symmetric"):
        gj.Gaussian(0, cov, allow_singular=allow_singular)


@pytest.mark.parametrize("d", [2, 5, 20])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_singular_covariance_never_slips_through_by_rounding(d, dtype, rng):
    roots = rng.normal(size=(500, d, d - 1)).astype(dtype)
    batch = jax.vmap(lambda cov: gj.Gaussian(0, cov))(roots @ roots.mT)
    assert batch.status.all()
    assert "allow_singular=True" in gj.explain(batch.status[0])


@pytest.mark.parametrize(("d", "rank"), [(4, 2), (3, 1), (12, 7)])
def test_a_singular_gaussian_lives_on_its_support(d, rank, rng):
    mean, root = rng.normal(size=d), rng.normal(size=(d, rank))
    root[1], root[-1] = root[0], 0
    cov, null = root @ root.T, linalg.null_space(root.T)
    gaussian = gj.Gaussian(mean, cov, allow_singular=True)
    normal = stats.multivariate_normal(mean, cov, allow_singular=True)
    draws = np.asarray(gaussian.sample(jax.random.key(0), 20_000))
    assert_draws_fit(draws, mean, cov)
    assert np.abs((draws - mean) @ null).max() < 1e-12
    assert_close(gaussian.log_prob(draws[:5]), normal.logpdf(draws[:5]))
    assert_close(gaussian.entropy(), normal.entropy())
    assert gaussian.log_prob(draws[0] + 1e-3 * null[:, 0]) == -np.inf
    with pytest.raises(ValueError, match="singular"):
        _ = gaussian.precision

    row = np.where(np.arange(d) < 2, draws[0], np.nan)
    given = gaussian.condition([0, 1], row[:2])
    assert_close(given.mean, mean[2:] + cov[2:, 0] / cov[0, 0] * (row[0] - mean[0]))
    assert_close(given.cov, cov[2:, 2:] - np.outer(cov[2:, 0], cov[2:, 0]) / cov[0, 0], atol=1e-12)
    means, variances = gaussian.impute(row)
    assert_close((means[2:], variances[2:]), (given.mean, given.std**2), atol=1e-12)
    assert_close(gaussian.marginal_log_prob(row), gaussian.marginal([0, 1]).log_prob(row[:2]))
    with pytest.raises(ValueError, match="`values` contradicts"):
        gaussian.condition([0, 1], row[:2] + np.array([0, 1]))


@pytest.mark.parametrize("d", [3, 12])
def test_the_derivative_exists_at_repeated_eigenvalues(d, rng):
    x, direction = rng.normal(size=d), correlation(d, -0.7)
    gradient = jax.grad(lambda cov: gj.Gaussian(0, cov).log_prob(x))(2 * np.eye(d))
    assert_close(gradient, gradient.T)
    assert_close((gradient * direction).sum(), x @ direction @ x / 8 - np.trace(direction) / 4)


def test_a_gaussian_is_an_argument_of_grad(rng):
    gaussian, x = gj.Gaussian(np.zeros(3), random_cov(rng, 3)), rng.normal(size=(9, 3))
    gradient = jax.grad(lambda gaussian: gaussian.log_prob(x).sum())(gaussian)
    stepped = jax.tree.map(lambda value, slope: value + 1e-3 * slope, gaussian, gradient)
    assert stepped.log_prob(x).sum() > gaussian.log_prob(x).sum()
    assert_close(stepped.log_prob(x), gj.Gaussian(stepped.mean, stepped.cov).log_prob(x))


@pytest.mark.parametrize("diagonal", [False, True])
def test_a_batch_keeps_its_axes_apart(diagonal, rng):
    variances = rng.uniform(1, 2, (3, 3))
    covs = variances[:, None] * np.eye(3) + (0 if diagonal else 0.5)
    batch = jax.vmap(gj.Gaussian)(rng.normal(size=(3, 3)), variances if diagonal else covs)
    assert_close((batch.cov, batch.precision), (covs, np.linalg.inv(covs)))
    assert_close(batch.entropy(), np.linalg.slogdet(2 * np.pi * np.e * covs)[1] / 2)
    assert_close(batch.marginal([0]).cov, covs[:, :1, :1])
    for call in (
        batch.log_prob,
        lambda _: batch.sample(jax.random.key(0)),
        lambda x: gj.Gaussian(x, covs),
    ):
        with pytest.raises(ValueError, match="vmap"):
            call(np.eye(3))


@pytest.mark.parametrize(("d", "mass"), [(1, 1e-6), (2, 0.95), (7, 0.5), (300, 1 - 1e-9)])
def test_axes_and_ellipses(d, mass, rng):
    gaussian = gj.Gaussian(rng.normal(size=d), cov := random_cov(rng, d))
    variances, axes = gaussian.principal_axes()
    assert_close(variances, np.linalg.eigvalsh(cov)[::-1])
    assert_close(axes * variances @ axes.T, cov)
    centre, radii, axes = gaussian.ellipse(mass)
    tips = centre + (axes * radii).T
    assert_close(gaussian.squared_mahalanobis(tips), np.full(d, stats.chi2(d).ppf(mass)), 1e-8)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: gj.Gaussian([0, 0], np.eye(3)), "`cov` has shape"),
        (lambda: gj.Gaussian([0, np.nan], 1), "`mean` holds NaN"),
        (lambda: gj.Gaussian(0, [1, -1]), "`cov` must be finite and not negative"),
        (lambda: gj.Gaussian(0, [1, 0]), "`cov` is not positive definite"),
        (lambda: gj.Gaussian(0, [[1, 2], [2, 1]], allow_singular=True), "negative eigenvalue"),
        (lambda: gj.Gaussian(0, [[0, 1], [1, 1]], allow_singular=True), "negative eigenvalue"),
        (lambda: gj.Gaussian.from_cholesky(0, [[1, 2], [0, 1]]), "must be lower triangular"),
        (lambda: gj.Gaussian.from_precision(0, np.ones((2, 2))), "`precision` is not positive"),
        (lambda: gj.Gaussian([0, 0], 1).log_prob([1.0]), "`x` has shape"),
        (lambda: gj.Gaussian([0, 0], 1).log_prob([1, np.nan]), "marginal_log_prob"),
        (lambda: gj.Gaussian([0, 0], 1).impute([1, np.inf]), "`x` holds infinity"),
        (
            lambda: gj.Gaussian(np.float32(1.7e9), 100).log_prob(np.float32(1.7e9)),
            "Subtract an offset.*x64",
        ),
        (
            lambda: gj.Gaussian(np.float32([1.7e9, 0]), 1).condition(0, np.float32(1.7e9)),
            "Subtract an offset",
        ),
        (lambda: gj.kl_divergence(gj.Gaussian(0, 1), np.eye(2)), "`q` must be a Gaussian"),
        (lambda: gj.kl_divergence(gj.Gaussian(0, 1), gj.Gaussian([0, 0], 1)), "same dimension"),
    ],
)
def test_impossible_gaussians_are_named(call, words):
    with pytest.raises(ValueError, match=words):
        call()


def test_a_singular_covariance_with_large_pivots_is_refused():
    factor = np.eye(34) - np.tri(34, k=-1)
    with pytest.raises(ValueError, match="not positive definite"):
        gj.Gaussian(np.zeros(34), factor @ factor.T)
