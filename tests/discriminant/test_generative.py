import jax
import numpy as np
import pytest
from oracles import assert_close, peak_bytes, random_cov
from scipy import special, stats
from sklearn import datasets
from sklearn.covariance import ledoit_wolf_shrinkage
from sklearn.naive_bayes import GaussianNB

import gaussjax as gj

LABELS = np.repeat([0, 1, 2], [20, 12, 8])
FITS = {
    "qda": gj.qda,
    "lda": gj.lda,
    "naive_bayes": gj.naive_bayes,
    "diagonal_lda": gj.diagonal_lda,
    "bayesian_qda": gj.bayesian_qda,
}


@pytest.fixture
def x(rng):
    return (
        rng.normal(size=(40, 3)) @ rng.normal(size=(3, 3)) * (1 + LABELS[:, None]) + LABELS[:, None]
    )


def moments(x, labels, weights=None):
    """The priors, means, covariances and pooled covariance, by maximum likelihood."""
    weights = np.ones(len(x)) if weights is None else weights
    members = [weights * (labels == c) for c in range(labels.max() + 1)]
    priors = np.sum(members, 1) / weights.sum()
    covs = np.array([np.cov(x.T, aweights=w, bias=True) for w in members])
    return (
        priors,
        np.array([np.average(x, 0, w) for w in members]),
        covs,
        np.tensordot(priors, covs, 1),
    )


def log_joint(x, priors, means, covs):
    covs = np.broadcast_to(covs, (*means.shape, means.shape[1]))
    normals = map(stats.multivariate_normal, means, covs)
    return np.log(priors) + np.column_stack([normal.logpdf(x) for normal in normals])


def log_proba(*args):
    return special.log_softmax(log_joint(*args), axis=1)


@pytest.mark.quick
def test_each_fit_is_bayes_rule_on_its_covariance_estimate(x, rng):
    weights = rng.uniform(0.5, 2, 40)
    priors, means, covs, pooled = moments(x, LABELS, weights)
    mixed = 0.7 * covs + 0.3 * pooled
    for fit, expected in [
        (gj.qda(x, LABELS, weights=weights), covs),
        (gj.lda(x, LABELS, weights=weights), pooled),
        (gj.rda(x, LABELS, 0.3, 0.2, weights=weights), mixed * (0.8 + 0.2 * np.eye(3))),
        (gj.naive_bayes(x, LABELS, weights=weights), covs * np.eye(3)),
        (gj.diagonal_lda(x, LABELS, weights=weights), pooled * np.eye(3)),
    ]:
        assert_close(fit.covs, np.broadcast_to(expected, (3, 3, 3)))
        assert_close(fit.predict_log_proba(x), log_proba(x, priors, means, expected))
        assert_close(
            fit.log_density(x), special.logsumexp(log_joint(x, priors, means, expected), 1)
        )


def test_many_rows_and_columns_in_unequal_classes(rng):
    labels = rng.choice(4, 9001, p=[0.9, 0.07, 0.02, 0.01])
    x = rng.normal(size=(9001, 37)) * (1 + labels[:, None] / 4)
    priors, means, covs, pooled = moments(x, labels)
    assert_close(gj.qda(x, labels).predict_log_proba(x), log_proba(x, priors, means, covs))
    assert_close(gj.lda(x, labels).predict_log_proba(x), log_proba(x, priors, means, pooled))
    peer = GaussianNB(var_smoothing=0).fit(x, labels)
    assert_close(gj.naive_bayes(x, labels).predict_proba(x), peer.predict_proba(x))
    slope = jax.grad(lambda scale: gj.qda(scale * x, labels).covs.sum())(1.0)
    assert_close(slope, 2 * covs.sum())


def test_conjugate_fits_are_the_posterior_of_each_class(x, rng):
    prior = gj.NormalInverseWishart(np.ones(3), 0.5, 6.0, random_cov(rng, 3))
    classes = [x[c == LABELS] for c in range(3)]
    joint = np.column_stack([prior.update(rows).predictive().log_prob(x) for rows in classes])
    fit = gj.bayesian_qda(x, LABELS, prior=prior, priors=[1, 1, 1])
    assert_close(fit.predict_log_proba(x), special.log_softmax(joint, 1))
    for structure in ("full", "diagonal"):
        modes = [gj.fit_gaussian(rows, prior=prior, structure=structure) for rows in classes]
        fit = gj.qda(x, LABELS, prior=prior, structure=structure)
        assert_close((fit.means[1], fit.covs[2]), (modes[1].mean, modes[2].cov))


@pytest.mark.parametrize("fit", [gj.bayesian_qda, lambda *rows: gj.qda(*rows, prior="auto")])
def test_default_priors_need_few_rows_and_follow_the_units(rng, fit):
    labels, units = np.repeat([0, 1, 2], [4, 3, 1]), 10 ** rng.uniform(-6, 6, 9)
    x = rng.normal(size=(8, 9)) + 4 * labels[:, None]
    assert (fit(x, labels).predict(x + 0.1) == labels).all()
    assert_close(
        fit(x * units, labels).predict_log_proba(x * units), fit(x, labels).predict_log_proba(x)
    )


def test_softmax_form_and_boundary(x):
    fit = gj.lda(x, LABELS, priors=[0.2, 0.3, 0.5])
    assert_close(fit.predict_proba(x), special.softmax(x @ fit.coef.T + fit.intercept, 1))
    two = gj.lda(x, LABELS > 1)
    normal, point = two.boundary()
    assert_close(two.predict_proba(x)[:, 1], special.expit((x - point) @ normal))


@pytest.mark.parametrize("shrinkage", [0.3, "ledoit-wolf"])
def test_wide_lda_is_the_dense_one(rng, shrinkage):
    x = (rng.normal(size=(40, 70)) + rng.normal(size=(40, 1))) * rng.uniform(1, 9, 70)
    priors, means, _, pooled = moments(x, LABELS)
    within = x - means[LABELS]
    share = (
        ledoit_wolf_shrinkage(within / within.std(0)) if isinstance(shrinkage, str) else shrinkage
    )
    cov, new = pooled * (1 - share + share * np.eye(70)), x + rng.normal(size=x.shape)
    fit = gj.lda(x, LABELS, shrinkage=shrinkage)
    assert_close(fit.predict_log_proba(new), log_proba(new, priors, means, cov))
    assert_close(fit.log_density(new), special.logsumexp(log_joint(new, priors, means, cov), 1))
    new[:, 5:] = np.nan
    expected = log_proba(new[:, :5], priors, means[:, :5], cov[:5, :5])
    assert_close(fit.predict_log_proba(new, missing="marginalize"), expected)
    with pytest.raises(ValueError, match=r"too few rows.*shrinkage"):
        gj.lda(x, LABELS)


@pytest.mark.parametrize(
    "fit",
    [lambda *rows: gj.lda(*rows, shrinkage="oas"), gj.naive_bayes, gj.shrunken_centroids],
    ids=["lda", "naive_bayes", "shrunken_centroids"],
)
def test_wide_fits_are_linear_in_memory(fit):
    assert peak_bytes(lambda x: fit(x, np.arange(100) % 4).predict(x), (100, 50_000)) < 7e8


@pytest.mark.parametrize("name", FITS)
def test_missing_features_are_integrated_out(x, name):
    fit, gappy = FITS[name](x, LABELS), np.where([True, False, True], x, np.nan)
    gappy[0], gappy[1] = np.nan, x[1]
    proba = fit.predict_proba(gappy, missing="marginalize")
    assert_close(proba[:2], np.stack([fit.priors, fit.predict_proba(x)[1]]))
    assert_close(proba[2:], FITS[name](x[:, ::2], LABELS).predict_proba(x[:, ::2])[2:])
    with pytest.raises(ValueError, match="marginalize"):
        fit.predict(gappy)


@pytest.mark.parametrize("name", ["lda", "bayesian_qda"])
def test_draws_follow_the_model(x, name):
    fit = FITS[name](x, LABELS)
    rows, labels = map(np.asarray, fit.sample(jax.random.key(0), 100_000))
    inflation = 1 if fit.df is None else (fit.df / (fit.df - 2))[:, None, None]
    priors, means, covs, _ = moments(rows, labels)
    std = np.sqrt(np.diagonal(covs, 0, 1, 2))
    assert_close(priors, fit.priors, 0.02)
    # Sampling errors follow the deviations, however near to 0 a mean or a covariance is.
    assert np.abs((means - fit.means) / std).max() < 0.03
    assert np.abs((covs - inflation * fit.covs) / std[:, None] / std[..., None]).max() < 0.04


@pytest.mark.parametrize("name", ["lda", "qda"])
@pytest.mark.parametrize("unbiased", [False, True])
def test_leave_one_out_is_that_of_refits(x, rng, name, unbiased):
    labels = np.append(LABELS[:-1], 3) if name == "lda" else LABELS  # a class of one
    weights = rng.uniform(1, 2, 40)
    fit = FITS[name](x, labels, weights=weights, unbiased=unbiased)

    def refit(i):
        kept = weights * (np.arange(40) != i)
        options = {"priors": fit.priors, "num_classes": len(fit.priors), "unbiased": unbiased}
        return FITS[name](x, labels, weights=kept, **options).predict_proba(x)[i]

    assert_close(fit.loo(x, labels, weights=weights), np.stack([refit(i) for i in range(40)]))


def test_leave_one_out_refuses_what_it_cannot_do(x):
    with pytest.raises(ValueError, match="closed form"):
        gj.lda(x, LABELS, shrinkage=0.1).loo(x, LABELS)
    with pytest.raises(ValueError, match="not the rows"):
        gj.lda(x, LABELS).loo(x, LABELS % 2)


@pytest.mark.parametrize("name", FITS)
def test_an_empty_class_and_a_constant_column_have_no_say(x, name):
    padded = np.column_stack([x, np.full(40, 0.1)])
    proba = FITS[name](padded, LABELS + 1, priors=np.ones(4)).predict_proba(padded + np.eye(4)[3])
    assert_close(
        proba, np.pad(FITS[name](x, LABELS, priors=np.ones(3)).predict_proba(x), ((0, 0), (1, 0)))
    )


def test_folds_are_one_vmap_with_gradients_even_if_one_lacks_a_class(x):
    folds = np.stack([LABELS != 2, np.arange(40) % 2 == 0])

    def loss(pooling, weights):
        log_proba = gj.rda(x, LABELS, pooling, weights=weights).predict_log_proba(x)
        return -log_proba[:20, 0].mean(), np.e ** log_proba[:, 2].max()

    slopes, third = jax.vmap(jax.grad(loss, has_aux=True), (None, 0))(0.5, folds)
    assert third[0] == 0 < third[1]
    assert_close(slopes[0], (loss(0.5001, folds[0])[0] - loss(0.4999, folds[0])[0]) / 2e-4, 1e-6)


def test_raw_units_that_span_ten_decades():
    x, labels = datasets.load_breast_cancer(return_X_y=True)
    z = (x - x.mean(0)) / x.std(0)
    assert_close(
        gj.qda(x, labels).predict_proba(x), np.exp(log_proba(z, *moments(z, labels)[:3])), 1e-8
    )


def test_a_class_of_one_and_points_far_from_all(x):
    labels = np.append(LABELS[:-1], 3)
    priors, means, _, pooled = moments(x, labels)
    assert_close(
        gj.lda(x, labels).predict_log_proba(1e3 * x),
        log_proba(1e3 * x, priors, means, pooled),
        1e-8,
    )


@pytest.mark.parametrize("name", ["lda", "qda"])
def test_in_float32_a_distant_class_does_not_blur_the_near_ones(x, name):
    x = (x + 3e3 * (LABELS[:, None] == 2)).astype("float32")
    expected = FITS[name](x.astype(float), LABELS).predict_proba(x)
    assert_close(FITS[name](x, LABELS).predict_proba(x), expected, 2e-3)


def test_faults_name_the_class_or_the_column(x):
    def changed(column, rows=slice(None)):
        new = x.copy()
        new[rows, 2] = np.broadcast_to(column, 40)[rows]
        return new

    for fit, rows, labels, words in [
        (
            gj.qda,
            changed(x[:, 0] + x[:, 1], LABELS == 1),
            LABELS,
            r"class 1 is singular.*determine.*rda",
        ),
        (gj.qda, changed(7.0, LABELS == 2), LABELS, r"class 2 is singular.*constant"),
        (gj.naive_bayes, changed(7.0, LABELS == 2), LABELS, r"class 2 is singular.*constant"),
        (gj.qda, x, np.where(np.arange(40) < 37, LABELS % 2, 2), r"class 2 is singular.*too few"),
        (gj.lda, changed(LABELS), LABELS, "Column 2 .* constant within each class"),
        (gj.lda, changed(x[:, 0] - x[:, 1] + LABELS), LABELS, "determine column 2"),
        (gj.lda, x, 2 - 3 * (LABELS == 0), "`labels` must hold whole numbers"),
        (gj.lda, x, LABELS + 0.5, "`labels` must hold whole numbers"),
        (gj.lda, x, LABELS * 10**6, "Number them from 0"),
        (gj.lda, x, np.array(["a", "b", "c"])[LABELS], "Number them from 0"),
        (jax.jit(gj.lda), x, LABELS, "pass `num_classes`"),
    ]:
        with pytest.raises(ValueError, match=words):
            fit(rows, labels)
