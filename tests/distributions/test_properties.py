"""At any units, origin, order and condition number, a Gaussian answers rightly or refuses."""

import dataclasses

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import assert_close, random_cov

import gaussjax as gj

D = 4
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=40)


@dataclasses.dataclass
class Case:
    """A mean and a covariance, a point that they could give, and where each coordinate went."""

    mean: np.ndarray
    cov: np.ndarray
    point: np.ndarray
    place: np.ndarray
    scatter: np.ndarray | None = None  # a point for a Wishart, which is rounded as the rest is

    def moved(self, units, origin, order, dtype=float):
        cov = (self.cov * np.outer(units, units))[np.ix_(order, order)]
        mean, point = (((part + origin) * units)[order] for part in (self.mean, self.point))
        mean, cov, point, scatter = (part.astype(dtype) for part in (mean, cov, point, 5 * cov))
        return Case(mean, cov, point, np.argsort(order), scatter)

    @property
    def gaussian(self):
        return gj.Gaussian(self.mean, self.cov)

    def scores(self, mean, std, index):
        """An answer about the coordinates at ``index``, in their prior deviations."""
        unit = np.sqrt(np.diag(self.cov).astype(float))[index]
        both = np.zeros((2, D))
        both[:, index] = (np.asarray(mean, float) - self.mean[index]) / unit, std / unit
        return both[:, self.place]


def conditioned(c):
    given = c.gaussian.condition(c.place[:2], c.point[c.place[:2]])
    return c.scores(given.mean, given.std, np.sort(c.place[2:]))


def imputed(c):
    mean, var = c.gaussian.impute(np.where(np.isin(range(D), c.place[:2]), c.point, np.nan))
    return c.scores(mean, np.sqrt(var), np.arange(D))


def observed(c):
    read = c.place[:2]
    after = c.gaussian.observe(c.point[read], np.eye(D)[read], np.diag(c.cov)[read] / 50)
    return c.scores(after.mean, after.std, np.arange(D))


def distance(c):
    return np.sqrt(c.gaussian.squared_mahalanobis(c.point))


def heavy_tails(c):
    student = gj.StudentT(3.0, c.mean, c.cov)
    return student.log_prob(c.point) - student.log_prob(c.mean)


def divergence(c):
    return gj.kl_divergence(gj.Gaussian(c.point, 2 * c.cov), c.gaussian)


def transport(c):
    """In one coordinate, as the others have other units."""
    p, q = (gj.Gaussian(at, c.cov).marginal(c.place[:1]) for at in (c.mean, c.point))
    return gj.wasserstein_distance(p, q) / p.std[0]


def scatter_density(c):
    wishart = gj.Wishart(7.0, c.cov)
    return wishart.log_prob(5 * c.cov if c.scatter is None else c.scatter) - wishart.log_prob(c.cov)


every_query = pytest.mark.parametrize(
    "query",
    [conditioned, observed, distance, divergence]
    + [
        pytest.param(query, marks=pytest.mark.slow)
        for query in (imputed, heavy_tails, transport, scatter_density)
    ],
)
units = st.lists(st.integers(-12, 12), min_size=D, max_size=D).map(lambda p: 7.0 ** np.array(p))
orders = st.permutations(range(D)).map(np.array)


@st.composite
def cases(draw, most_digits):
    """One coordinate is all but a copy of another."""
    rng = np.random.default_rng(draw(st.integers(0, 99)))
    root, (a, b) = np.linalg.cholesky(random_cov(rng, D)), draw(orders)[:2]
    root[a] = root[b] + 10.0 ** -draw(st.integers(0, most_digits)) * root[a]
    mean = rng.normal(size=D)
    return Case(mean, root @ root.T, mean + root @ rng.normal(size=D), np.arange(D))


@every_query
@seeded
@given(cases(most_digits=3), units, st.sampled_from([0, 1e3]), orders)
def test_units_origin_and_order_do_not_matter(query, case, units, origin, order):
    assert_close(query(case.moved(units, origin, order)), query(case), 1e-6, atol=1e-6)


@every_query
@seeded
@given(cases(most_digits=5), units, st.sampled_from([0, 1e2, 1e4, 1e7, 1e9]), orders)
def test_float32_is_right_or_refuses(query, case, units, origin, order):
    rounded = case.moved(units, origin, order, np.float32)
    try:
        answer = query(rounded)
    except ValueError as error:
        if "float64" not in str(error):
            raise
    else:
        # Answers are in prior deviations. A mean far from 0 is itself rounded to float32.
        names = "mean", "cov", "point", "scatter"
        exact = dataclasses.replace(
            rounded, **{n: getattr(rounded, n).astype(float) for n in names}
        )
        spacing = np.max(np.spacing(np.abs(rounded.mean)) / np.sqrt(np.diag(rounded.cov)))
        returns_means = query in (conditioned, imputed, observed)
        assert_close(
            jax.device_get(answer), query(exact), 2e-3, atol=1e-4 + 2 * spacing * returns_means
        )


@pytest.mark.parametrize("query", [conditioned, observed, distance, divergence])
@seeded
@given(cases(most_digits=0), units, st.sampled_from([0, 1e2]), orders)
def test_float32_is_not_refused_where_it_is_enough(query, case, units, origin, order):
    query(case.moved(units, origin, order, np.float32))
