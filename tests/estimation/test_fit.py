import jax
import numpy as np
import pandas as pd
import pytest
from oracles import assert_close, random_cov
from sklearn import covariance

import gaussjax as gj


@pytest.fixture
def x(rng):
    return rng.multivariate_normal([1, 2, 3], random_cov(rng, 3), 30)


@pytest.mark.quick
def test_structures_and_divisors(x):
    cov = np.cov(x.T, bias=True)
    assert_close(gj.fit_gaussian(x).mean, x.mean(0))
    assert_close(gj.fit_gaussian(x).cov, cov)
    assert_close(gj.fit_gaussian(x, unbiased=True).cov, np.cov(x.T))
    assert_close(gj.fit_gaussian(x, structure="diagonal").cov, np.diag(np.diag(cov)))
    assert_close(gj.fit_gaussian(x, structure="spherical").cov, np.trace(cov) / 3 * np.eye(3))
    assert_close(gj.fit_gaussian(x, shrinkage=0.25).cov, cov * (0.75 + 0.25 * np.eye(3)))


@pytest.mark.parametrize(
    "options", [{"unbiased": True}, {"shrinkage": "ledoit-wolf"}, {"shrinkage": "oas"}]
)
def test_a_weight_counts_the_row(options, x, rng):
    counts = rng.integers(0, 4, 30)
    assert_close(
        gj.fit_gaussian(x, weights=counts, **options),
        gj.fit_gaussian(x.repeat(counts, 0), **options),
    )


@pytest.mark.parametrize(
    ("rule", "peer"), [("ledoit-wolf", covariance.ledoit_wolf), ("oas", covariance.oas)]
)
@pytest.mark.parametrize(("n", "d"), [(50, 4), (6, 15), (9, 1)])
def test_shrinkage_matches_scikit_learn(rule, peer, n, d, rng):
    x = rng.normal(size=(n, d)) @ random_cov(rng, d)
    assert_close(gj.fit_gaussian(x, shrinkage=rule, target="identity").cov, peer(x)[0])
    standardised = peer(x / x.std(0))[0] * np.outer(x.std(0), x.std(0))
    assert_close(gj.fit_gaussian(x, shrinkage=rule).cov, standardised)


@pytest.mark.parametrize("n", [100, 200_003])
@pytest.mark.parametrize("structure", ["full", "diagonal"])
def test_float32_far_from_the_origin(n, structure, rng):
    x = (rng.normal(size=(n, 3)) @ random_cov(rng, 3) + [1e4, -2e4, 5e3]).astype("float32")
    fit, exact = gj.fit_gaussian(x, structure=structure), x.astype(float)
    cov = np.cov(exact.T, bias=True)
    np.testing.assert_allclose(fit.mean, exact.mean(0), rtol=2e-7)
    assert_close(fit.cov, cov if structure == "full" else np.diag(np.diag(cov)), 1e-5)


def test_gradients_of_a_fit_in_blocks(rng):
    x = rng.normal(size=(70_001, 2))
    gradient = jax.grad(lambda x: gj.fit_gaussian(x).cov[0, 0])(x)
    assert_close(gradient, 2 * (x - x.mean(0)) * [1, 0] / len(x))


def test_map_fits(x):
    prior = gj.NormalInverseWishart([0, 1, 2], 2.0, 6.0, np.diag([1, 2, 3]) + 0.5)
    assert_close(gj.fit_gaussian(x[:2], prior=prior), prior.update(x[:2]).mode())
    diagonal = gj.fit_gaussian(x, prior=prior, structure="diagonal")
    column = gj.NormalInverseWishart(1, 2.0, 4.0, 2.5).update(x[:, 1]).mode()
    assert_close(diagonal.marginal(1).dense(), column)


def test_fits_on_a_frame_refuse_reordered_columns(x):
    frame = pd.DataFrame(x, columns=["a", "b", "c"])
    prior, fit = gj.NormalInverseWishart.weakly_informative(frame), gj.fit_gaussian(frame)
    for call in (
        fit.log_prob,
        gj.fit_gaussian_em(frame).gaussian.impute,
        prior.update,
        prior.update(x).predictive().log_prob,
        lambda other: gj.kl_divergence(fit, gj.fit_gaussian(other)),
    ):
        call(frame)
        with pytest.raises(ValueError, match=r"fitted on \('a', 'b', 'c'\)"):
            call(frame[["b", "a", "c"]])
    assert fit.marginal([1]).log_prob(frame[["b"]]).shape == (30,)


@pytest.mark.parametrize("options", [{"unbiased": True}, {"shrinkage": "ledoit-wolf"}])
def test_weights_that_are_shares_cannot_count_rows(x, way, options):
    for total in (1, 1 + 1e-15, 1 + 1e-3, 0.5):
        with pytest.raises(ValueError, match="`weights` count rows"):
            gj.fit_gaussian(way(x), weights=way(np.full(30, total / 30)), **options)


def test_raw_powers_of_years_are_not_dependent(rng, way):
    years = rng.integers(1967, 2016, (30, 1)) * 1.0
    x = way(years ** np.arange(1, 4 if way.single else 5))
    upper = np.linalg.qr((way.exact(x) - way.exact(x).mean(0)) / 30**0.5, "r")
    assert_close(np.diag(gj.fit_gaussian(x).cholesky), np.abs(np.diag(upper)), 1e-5)


def test_a_total_is_dependent_however_it_was_rounded(x, way):
    x[:, 2] = (x[:, :2] + 100).sum(1)
    with pytest.raises(ValueError, match="determine another"):
        gj.fit_gaussian(way(x))
    fit = gj.fit_gaussian(way(x), allow_singular=True)
    assert fit.cholesky[2, 2] == 0
    assert_close(fit.cov, np.cov(way.exact(x).T, bias=True), way.rtol())


def test_a_singular_fit_on_request(x):
    assert_close(gj.fit_gaussian(x[:2], allow_singular=True).cov, np.cov(x[:2].T, bias=True))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda x: {"x": x[:3]}, "too few rows.*fewer than 4"),
        (lambda x: {"x": x[:1], "structure": "diagonal"}, "too few rows.*fewer than 2"),
        (lambda x: {"x": x[:0]}, "no rows"),
        (lambda x: {"x": x * [1, 0, 1] + 0.1}, "Column 1 of `x` has no two values"),
        (lambda x: {"x": np.c_[x, x @ [1, 1e3, -0.1]]}, "singular.*determine another"),
        (lambda x: {"x": 1e160 * x}, "overflow"),
        (lambda x: {"shrinkage": 1.5}, "`shrinkage` must lie between 0 and 1"),
        (lambda x: {"shrinkage": "auto"}, "should be one of.*ledoit-wolf"),
        (lambda x: {"structure": "tied"}, "`structure` is 'tied'"),
        (lambda x: {"prior": gj.NormalInverseWishart(0, 1, 3, 1)}, "model has 1 columns"),
    ],
)
def test_impossible_fits_are_named(change, words, x):
    with pytest.raises(ValueError, match=words):
        gj.fit_gaussian(**{"x": x} | change(x))


def test_davis_ellipses_hold_about_95_percent(reference):
    table = reference.table("davis")
    table.loc[11, ["weight", "height"]] = table.loc[11, ["height", "weight"]].to_numpy()
    for sex, rows in table.groupby("sex"):
        x = rows[["height", "weight"]].to_numpy()
        fit = gj.fit_gaussian(x, unbiased=True)
        reference.check("davis", f"mean_{sex}", fit.mean)
        reference.check("davis", f"covariance_{sex}", fit.cov)
        centre, radii, axes = fit.ellipse(0.95)
        inside = np.linalg.norm((x - centre) @ axes / radii, axis=1) <= 1
        assert abs(inside.mean() - 0.95) < 2 * np.sqrt(0.95 * 0.05 / len(x))
