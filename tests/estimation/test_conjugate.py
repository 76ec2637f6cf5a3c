import jax
import numpy as np
import pytest
from oracles import assert_close, random_cov
from scipy import stats

import gaussjax as gj


@pytest.fixture
def x(rng):
    return rng.multivariate_normal([1, 2, 3], random_cov(rng, 3), 12)


@pytest.fixture
def prior(rng):
    return gj.NormalInverseWishart(rng.normal(size=3), 0.7, 4.5, random_cov(rng, 3))


def test_the_posterior_of_the_mean(x, rng):
    loc, spread, cov = rng.normal(size=3), random_cov(rng, 3), random_cov(rng, 3)
    posterior = gj.mean_posterior(gj.Gaussian(loc, spread), x, cov)
    precision = np.linalg.inv(spread) + 12 * np.linalg.inv(cov)
    information = np.linalg.solve(spread, loc) + np.linalg.solve(cov, x.sum(0))
    assert_close(
        (posterior.precision, posterior.mean), (precision, np.linalg.solve(precision, information))
    )


def test_the_posterior_of_the_covariance(x, rng):
    scale, mean = random_cov(rng, 3), rng.normal(size=3)
    posterior = gj.cov_posterior(gj.InverseWishart(5, scale), x, mean)
    assert_close((posterior.df, posterior.scale), (17.0, scale + (x - mean).T @ (x - mean)))


@pytest.mark.quick
def test_the_posterior_of_both(prior, x):
    posterior, gap = prior.update(x), x.mean(0) - prior.loc
    loc = (0.7 * prior.loc + x.sum(0)) / 12.7
    scale = prior.scale + 11 * np.cov(x.T) + 0.7 * 12 / 12.7 * np.outer(gap, gap)
    assert_close(
        (posterior.loc, posterior.count, posterior.df, posterior.scale), (loc, 12.7, 16.5, scale)
    )
    assert_close(posterior.mode(), gj.Gaussian(loc, scale / 21.5))
    assert_close(posterior.predictive(), gj.StudentT(14.5, loc, scale * 13.7 / (12.7 * 14.5)))
    assert_close(posterior.mean_marginal(), gj.StudentT(14.5, loc, scale / (12.7 * 14.5)))
    assert_close(posterior.cov_marginal(), gj.InverseWishart(16.5, scale))


def test_the_evidence_obeys_bayes_rule_and_the_chain_rule(prior, x, rng):
    mean, cov = rng.normal(size=3), random_cov(rng, 3)
    density = stats.invwishart(4.5, prior.scale).logpdf(cov)
    density += stats.multivariate_normal(prior.loc, cov / 0.7).logpdf(mean)
    assert_close(prior.log_prob(mean, cov), density)
    likelihood = stats.multivariate_normal(mean, cov).logpdf(x).sum()
    assert_close(prior.log_evidence(x), density + likelihood - prior.update(x).log_prob(mean, cov))
    last = prior.update(x[:-1]).predictive().log_prob(x[-1])
    assert_close(prior.log_evidence(x), prior.log_evidence(x[:-1]) + last)


@pytest.mark.parametrize(
    ("dtype", "origin", "tolerance"), [("float64", 1e9, 1e-6), ("float32", 1e4, 2e-3)]
)
@pytest.mark.parametrize("prior_is_near", [False, True])
def test_batches_equal_one_update_far_from_zero(dtype, origin, tolerance, prior_is_near, x):
    x, loc = (x + origin).astype(dtype), np.full(3, origin * prior_is_near, dtype)
    probe = x[:4]
    updates = [
        (
            gj.NormalInverseWishart(loc, 1, 5, 1),
            gj.NormalInverseWishart.update,
            lambda p: p.predictive().log_prob(probe),
        ),
        (
            gj.Gaussian(loc, origin**2),
            lambda p, x: gj.mean_posterior(p, x, 2.0),
            lambda p: (p.mean - origin, p.cov),
        ),
        (
            gj.InverseWishart(5, np.eye(3)),
            lambda p, x: gj.cov_posterior(p, x, loc),
            lambda p: p.scale,
        ),
    ]
    for prior, update, summary in updates:
        in_batches = update(update(update(prior, x[:4]), x[4:8]), x[8:])
        assert_close(summary(in_batches), summary(update(prior, x)), tolerance)


def test_no_rows_leave_the_prior(prior):
    nothing = {"x": np.full((2, 3), np.nan), "weights": np.zeros(2)}
    assert_close(prior.update(**nothing), prior)
    assert_close(prior.log_evidence(np.zeros((0, 3))), 0.0, atol=1e-12)
    belief = gj.Gaussian(prior.loc, prior.scale)
    assert_close(gj.mean_posterior(belief, cov=1.0, **nothing), belief)


def test_draws_have_the_marginals(prior, x):
    posterior = prior.update(x)
    means, covs = posterior.sample(jax.random.key(0), 50_000)
    assert_close(means.mean(0), posterior.loc, 0.01)
    for found, expected, tolerance in [
        (covs.mean(0), posterior.cov_marginal().mean, 0.01),
        (np.cov(means.T), posterior.mean_marginal().cov, 0.03),
    ]:
        std = np.sqrt(np.diag(expected))  # Sampling errors follow these, not a small covariance.
        assert np.abs((found - expected) / np.outer(std, std)).max() < tolerance


def test_the_weak_prior_is_in_the_units_of_the_data(x):
    prior = gj.NormalInverseWishart.weakly_informative(x[:2])
    assert_close((prior.loc, prior.cov_marginal().mean), (x[:2].mean(0), np.diag(x[:2].var(0))))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((0, 0, 3, np.eye(2)), "`count` must be positive"),
        ((0, 1, 1, np.eye(2)), "`df` is too small"),
    ],
)
def test_impossible_priors_are_named(arguments, words):
    with pytest.raises(ValueError, match=words):
        gj.NormalInverseWishart(*arguments)
