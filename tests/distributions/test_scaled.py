"""The Student-t, Wishart and inverse Wishart distributions."""

import jax
import mpmath
import numpy as np
import pytest
from oracles import assert_close, random_cov
from scipy import stats

import gaussjax as gj

KEY = jax.random.key(0)
MATRIX_KINDS = [(gj.Wishart, stats.wishart), (gj.InverseWishart, stats.invwishart)]


@pytest.mark.parametrize("df", [0.3, 4.0, 23.9, 1000.0])
def test_student_t_matches_scipy(df, rng):
    loc, scale, x = rng.normal(size=3), random_cov(rng, 3), rng.normal(size=(5, 3))
    assert_close(
        gj.StudentT(df, loc, scale).log_prob(x), stats.multivariate_t(loc, scale, df).logpdf(x)
    )
    assert_close(gj.StudentT(df, 1, 4).log_prob(x[0]), stats.t(df, 1, 2).logpdf(x[0]))


@pytest.mark.parametrize("df", [1e7, 1e12, 1e30])
def test_student_t_with_huge_df_is_gaussian_in_float32(df, rng):
    scale, x = random_cov(rng, 3), rng.normal(size=(5, 3)).astype("float32")
    expected = stats.multivariate_normal(cov=scale).logpdf(x)
    assert_close(gj.StudentT(df, 0, scale).log_prob(x), expected, 0, 1e-4)


def test_student_t_draws(rng):
    t = gj.StudentT(9, rng.normal(size=2), scale := random_cov(rng, 2))
    draws = t.sample(KEY, 200_000)
    assert_close((t.cov, t.scale, t.mode), (9 / 7 * scale, scale, t.mean))
    assert (np.abs(draws.mean(0) - t.mean) < 4 * stats.sem(draws)).all()
    assert_close(np.cov(draws.T), t.cov, 0.02)
    slope = jax.grad(lambda df: (gj.StudentT(df, 0, 1).sample(KEY, 200_000) ** 2).mean())(9.0)
    assert_close(slope, -2 / 7**2, 0.03)


@pytest.mark.parametrize(("kind", "peer"), MATRIX_KINDS)
@pytest.mark.parametrize(("d", "df"), [(1, 0.5), (3, 2.4), (3, 50.0), (10, 12.0)])
def test_matrix_densities_match_scipy(kind, peer, d, df, rng):
    scale, x = random_cov(rng, d), np.stack([random_cov(rng, d) for _ in range(2)])
    assert_close(kind(df, scale).log_prob(x), np.array([peer(df, scale).logpdf(a) for a in x]))


def test_wishart_with_huge_df_in_float32():
    df, x = 1e6, np.float32([[1.001e6, 300], [300, 0.9995e6]])
    with mpmath.workdps(30):
        matrix, half = mpmath.matrix(x.tolist()), mpmath.mpf(df) / 2
        expected = (half - 1.5) * mpmath.log(mpmath.det(matrix)) - float(
            np.trace(x.astype(float))
        ) / 2
        expected -= df * mpmath.log(2) + mpmath.log(mpmath.pi) / 2
        expected -= mpmath.loggamma(half) + mpmath.loggamma(half - 0.5)
    assert_close(gj.Wishart(df, np.eye(2)).log_prob(x), float(expected), 0, 1e-3)


@pytest.mark.parametrize(("kind", "peer"), MATRIX_KINDS)
def test_matrix_moments_and_draws(kind, peer, rng):
    ours, theirs = kind(14.5, scale := random_cov(rng, 3)), peer(14.5, scale)
    assert_close((ours.mean, ours.mode), (theirs.mean(), theirs.mode()))
    draws = ours.sample(KEY, 50_000)
    assert (np.abs(draws.mean(0) - theirs.mean()) < 4 * np.sqrt(theirs.var() / len(draws))).all()
    assert_close(draws.var(0), theirs.var(), 0.06)
    slope = jax.grad(lambda df: kind(df, scale).sample(KEY, 50_000)[:, 0, 0].mean())(14.5)
    assert_close(slope, jax.grad(lambda df: kind(df, scale).mean[0, 0])(14.5), 0.02)
    assert_close(ours.replace(df=20).scale, scale)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: gj.StudentT(0, 0, 1), "`df` is too small.*more than 0"),
        (lambda: gj.StudentT(np.inf, 0, 1), "`df` holds NaN or infinity"),
        (lambda: gj.StudentT(1, 0, 1).mean, "more than 1"),
        (lambda: gj.StudentT(2, 0, 1).cov, "more than 2"),
        (lambda: gj.StudentT(3, 0, np.ones((2, 2))), "`scale` is not positive definite"),
        (lambda: gj.Wishart(2, np.eye(3)), "`df` is too small.*more than 2"),
        (lambda: gj.Wishart(3.5, np.eye(3)).mode, "more than 4"),
        (lambda: gj.InverseWishart(4, np.eye(3)).mean, "more than 4"),
        (lambda: gj.Wishart(3, [[1, 0.5], [0, 1]]), "`scale` is not symmetric"),
        (lambda: gj.Wishart(3, np.eye(2)).log_prob([np.eye(2), -np.eye(2)]), "`x` is not positive"),
    ],
)
def test_impossible_parameters_are_named(call, words):
    with pytest.raises(ValueError, match=words):
        call()
