"""Redundant columns, unused labels, far rows and weights that are shares."""

import functools

import jax
import numpy as np
import pytest
from oracles import assert_close
from scipy import special, stats

import gaussjax as gj

LABELS = np.arange(120) % 3
LEVELS = np.eye(3)[np.arange(120) // 3 % 3]


def log_joint(x, labels, new, pooling):
    """Bayes' rule in NumPy, from QR factorisations."""
    groups = [x[labels == label] for label in np.unique(labels)]
    gaps = [rows - rows.mean(0) for rows in groups]
    scores = []
    for rows, own in zip(groups, gaps, strict=True):
        parts = own * ((1 - pooling) / len(own)) ** 0.5, np.vstack(gaps) * (pooling / len(x)) ** 0.5
        upper = np.linalg.qr(np.vstack(parts), "r")
        white = np.linalg.solve(upper.T, (new - rows.mean(0)).T)
        volume = np.log(np.abs(np.diag(upper))).sum()
        scores.append(stats.norm.logpdf(white).sum(0) - volume + np.log(len(rows) / len(x)))
    return np.transpose(scores)


def proba(*args):
    return special.softmax(log_joint(*args), 1)


FITS = {0.0: gj.qda, 0.3: lambda *rows: gj.rda(*rows, 0.3), 1.0: gj.lda}


@pytest.fixture
def x(rng):
    return rng.normal(size=(120, 7)) + LABELS[:, None] * rng.normal(size=7) / 2


@pytest.fixture
def table(rng):
    """Two amounts, their total, every dummy of a factor, and a copy."""
    parts = np.round(rng.lognormal([8, 5], 0.5, (120, 2)) * (1 + LABELS[:, None] / 4), 2)
    return np.column_stack([parts, parts.sum(1), LEVELS, 0.1 * parts[:, 1]])


@pytest.mark.parametrize("pooling", FITS)
def test_redundant_columns_have_no_say(table, way, pooling):
    fit, exact = FITS[pooling](way(table), LABELS), way.exact(table)
    joint = log_joint(kept := exact[:, [0, 1, 3, 4]], LABELS, kept, pooling)
    assert_close(fit.predict_proba(way(table)), special.softmax(joint, 1), way.rtol())
    assert_close(fit.log_density(way(table)), special.logsumexp(joint, 1), way.rtol())
    assert np.isneginf(fit.log_density(way(table + np.eye(7)[2]))).all()
    covs = np.array([np.cov(exact[k::3].T, bias=True) for k in range(3)])
    assert_close(fit.means, exact.reshape(40, 3, 7).mean(0), way.rtol())
    assert_close(fit.covs, (1 - pooling) * covs + pooling * covs.mean(0), way.rtol(single=1e-4))


@pytest.mark.parametrize("pooling", [0.0, 1.0])
def test_a_redundant_column_stands_in_for_a_missing_one(table, pooling):
    fit = FITS[pooling](table, LABELS)
    for missing, kept in [
        ([0, 3], [1, 2, 4, 5]),
        ([1, 6, 4, 5], [0, 2, 3]),
        ([0, 1, 6], [2, 3, 4]),
    ]:
        gappy = np.where(np.isin(range(7), missing), np.nan, table)
        joint = log_joint(table[:, kept], LABELS, table[:, kept], pooling)
        assert_close(fit.predict_proba(gappy, missing="marginalize"), special.softmax(joint, 1))
    assert_close(fit.log_density(gappy, missing="marginalize"), special.logsumexp(joint, 1))


def test_redundant_columns_in_draws_directions_and_derivatives(table):
    fit, kept = gj.lda(table, LABELS), table[:, [0, 1, 3, 4]]
    rows = np.asarray(fit.sample(jax.random.key(0), 50)[0])
    assert_close((rows[:, 2], rows[:, 3:6].sum(1)), (rows[:, :2].sum(1), np.ones(50)))
    assert_close(fit.transform(table), gj.lda(kept, LABELS).transform(kept))

    def variance(scale, shrinkage):
        first = table[:, :1] * (scale - 1) * np.array([1, 0, 1, 0, 0, 0, 0])
        return gj.lda(table + first, LABELS, shrinkage=shrinkage).covs[0, 2, 2]

    slopes, pooled = jax.grad(variance, (0, 1))(1.0, 0.0), fit.covs[0]
    assert_close(slopes[0], 2 * pooled[0, 2])
    assert np.isnan(slopes[1])


@pytest.mark.parametrize("fit", [gj.lda, gj.qda])
def test_a_relation_that_differs_between_classes_is_refused(table, way, fit):
    table[:, 2] += 100 * LABELS
    with pytest.raises(ValueError, match=r"determine (column 2|another)"):
        fit(way(table), LABELS)


@pytest.mark.parametrize("pooling", FITS)
def test_raw_powers_of_years(x, rng, pooling):
    years = rng.integers(1967, 2010, (120, 1)) + 3.0 * LABELS[:, None]
    raw, centred = (np.c_[t ** np.arange(1, 5), x[:, :3]] for t in (years, (years - 1990) / 20))
    fit = FITS[pooling](raw, LABELS)
    assert_close(fit.predict_proba(raw), proba(centred, LABELS, centred, pooling), 1e-5)
    raw[:, 6] = np.nan
    expected = proba(centred[:, :6], LABELS, centred[:, :6], pooling)
    assert_close(fit.predict_proba(raw, missing="marginalize"), expected, 1e-5)


def test_a_far_row_does_not_make_columns_redundant(x, way):
    x[0, :2] = 1e9
    exact, fit = way.exact(x), gj.lda(way(x), LABELS)
    assert_close(fit.predict_proba(way(x))[1:], proba(exact, LABELS, exact[1:], 1.0), 1e-5)


def test_columns_vary_if_they_do_by_more_than_their_rounding(x, way, rng):
    shares = way(rng.dirichlet(np.ones(3), 120))
    x[:, 0], x[:, 1] = shares.sum(1), 2.0 ** (20 if way.single else 49) + (np.arange(120) == 5)
    coef = gj.lda(way(x), LABELS).coef
    assert not coef[:, 0].any()
    assert coef[:, 1].all()


@pytest.mark.parametrize("pooling", [0.0, 1.0])
def test_leave_one_out_with_far_rows(x, way, pooling):
    x[0, 0], x[1, 3] = 99999, 1e9
    exact = way.exact(x)
    expected = [
        log_joint(np.delete(exact, i, 0), np.delete(LABELS, i), exact[i : i + 1], pooling)[0]
        - np.log(np.bincount(np.delete(LABELS, i)))
        for i in range(120)
    ]
    found = FITS[pooling](way(x), LABELS).loo(way(x), LABELS)
    assert_close(found, special.softmax(expected, 1), way.rtol(1e-7))


def test_leave_one_out_with_a_redundant_column_and_an_essential_row(table):
    kept = table[:, [0, 1, 3, 4]]
    assert_close(gj.lda(table, LABELS).loo(table, LABELS), gj.lda(kept, LABELS).loo(kept, LABELS))
    table[:, 6] = np.arange(120) == 17
    with pytest.raises(ValueError, match="Without row 17"):
        gj.lda(table, LABELS).loo(table, LABELS)


@pytest.mark.parametrize(
    "fit", [gj.lda, gj.diagonal_lda, functools.partial(gj.shrunken_centroids, threshold=0.1)]
)
def test_labels_one_and_two(x, fit):
    two = (LABELS > 0) * 1
    got, expected = (fit(x, two + k, priors=[0.2, 0.8]) for k in (1, 0))
    assert got.rank == 1
    for ask in (
        lambda fit: (fit.boundary(), fit.transform(x), fit.explained_ratio),
        lambda fit: (fit.priors[-2:], fit.coef[-2:], fit.intercept[-2:]),
    ):
        assert_close(ask(got), ask(expected))


def test_labels_with_gaps(x):
    gappy = np.array([1, 2, 4])[LABELS]
    for rank in (1, 2):
        got, expected = (gj.lda(x, labels, rank=rank) for labels in (gappy, LABELS))
        assert_close(got.predict_proba(x)[:, [1, 2, 4]], expected.predict_proba(x))
        assert_close(got.transform(x), expected.transform(x))
    assert_close(got.loo(x, gappy)[:, [1, 2, 4]], expected.loo(x, LABELS))
    assert_close(gj.qda(x, gappy, priors=[1, 2, 5]).priors, np.array([0, 1, 2, 0, 5]) / 8)
    with pytest.raises(ValueError, match="1 to 2 directions"):
        gj.lda(x, gappy, rank=3)
    with pytest.raises(ValueError, match="2 classes, but there are 3"):
        got.boundary()
    traced = jax.jit(lambda labels: gj.lda(x, labels, num_classes=3).boundary())
    assert_close(traced(1 + (LABELS > 0)), gj.lda(x, LABELS > 0).boundary())
    assert np.isnan(traced(LABELS)[0]).all()


@pytest.mark.parametrize(
    ("fit", "options"),
    [
        *((fit, {"unbiased": True}) for fit in (gj.lda, gj.diagonal_lda, gj.qda)),
        (gj.rda, {"pooling": 0.5, "unbiased": True}),
        (gj.lda, {"shrinkage": "oas"}),
        (gj.shrunken_centroids, {"threshold": 1.0}),
        (gj.mutual_information, {}),
    ],
)
def test_weights_that_are_shares_cannot_count_rows(x, fit, options):
    for weight in (1 / 120, (1 + 1e-8) / 40):
        with pytest.raises(ValueError, match="`weights` count rows"):
            fit(x, LABELS, weights=np.full(120, weight), **options)


def test_wide_lda_with_a_tiny_shrinkage(rng):
    x, labels, share = rng.normal(size=(12, 70)), np.arange(12) % 2, 1e-13
    means = np.stack([x[::2].mean(0), x[1::2].mean(0)])
    std = (x - means[labels]).std(0)
    _, values, turn = np.linalg.svd((x - means[labels]) / std / 12**0.5)
    variances = (1 - share) * np.pad(values[:10] ** 2, (0, 60)) + share
    fit = gj.lda(x, labels, shrinkage=share)
    own = stats.norm(0, variances**0.5).logpdf((x - means[labels]) / std @ turn.T).sum(1)
    assert_close(fit.log_density(x), own - np.log(2) - np.log(std).sum())
    assert_close(fit.coef, (means / std @ turn.T / variances) @ turn / std, 1e-7)


def test_one_huge_score_leaves_the_grid_fine_among_the_others(rng):
    x = rng.normal(size=(120, 200))
    x[:, :3] += 1.5 * (LABELS[:, None] == 1)
    x[:, 3] += 500 * (LABELS == 2)
    fit = gj.shrunken_centroids(x, LABELS)
    assert fit.selected[:4].all()
    assert fit.selected.sum() < 60


def test_derivatives_through_refits_and_stand_ins(table):
    table[0] += 1e6 * np.array([1, 0, 1, 0, 0, 0, 0])

    def score(weight):
        weights = 1 + weight * (np.arange(120) < 30)
        fit = gj.lda(table, LABELS, weights=weights)
        gappy = fit.predict_proba(np.where(np.eye(7)[3], np.nan, table[1:3]), missing="marginalize")
        return jax.numpy.log(fit.loo(table, LABELS, weights=weights)[0].min()), gappy[0, 0]

    slopes, ends = jax.jacrev(score)(0.5), np.array([score(0.5001), score(0.4999)])
    assert_close(np.array(slopes), (ends[0] - ends[1]) / 2e-4, 1e-5)


@pytest.mark.parametrize("code", [0, 99999, 1e9])
def test_a_distant_class_leaves_the_second_direction(x, code):
    x[LABELS == 1, 2] += code
    means = x.reshape(40, 3, 7).mean(0)
    upper = np.linalg.qr((x - means[LABELS]) / 120**0.5, "r")
    _, values, turned = np.linalg.svd(np.linalg.solve(upper.T, (means - means.mean(0)).T).T)
    fit = gj.lda(x, LABELS)
    assert_close(np.log(fit.explained_ratio[1]), np.log(values[1] ** 2 / (values**2).sum()), 1e-6)
    assert_close(np.abs(np.diag(turned[:2] @ upper @ fit.scalings)), np.ones(2), 1e-5)
