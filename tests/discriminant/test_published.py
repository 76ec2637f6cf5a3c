import jax
import numpy as np
import pytest

import gaussjax as gj


def parts(reference, name):
    """The training and the test rows, each with labels from 0."""
    tables = [reference.table(name, part).to_numpy() for part in (0, 1)]
    return [(table[:, 1:], table[:, 0].astype(int) - 1) for table in tables]


def mistakes(fit, *sets):
    return np.array([int((fit.predict(x) != labels).sum()) for x, labels in sets])


def test_vowel_error_counts(reference):
    train, test = parts(reference, "vowel")
    reference.check("vowel", "lda_error_counts", mistakes(gj.lda(*train), train, test))
    reference.check("vowel", "qda_error_counts", mistakes(gj.qda(*train), train, test))
    fits = [gj.rda(*train, 1 - alpha, unbiased=True) for alpha in np.linspace(0, 1, 11)]
    reference.check("vowel", "rda_error_counts", [mistakes(fit, train, test) for fit in fits])


@pytest.mark.parametrize("rank", [1, 2, 5, pytest.param(None, marks=pytest.mark.slow)])
def test_vowel_reduced_rank(reference, rank):
    train, test = parts(reference, "vowel")
    expected = reference.expected("vowel", "reduced_rank_error_counts")[0]
    for k in [rank] if rank else range(1, 11):
        assert mistakes(gj.lda(*train, rank=k), train, test).tolist() == expected[k - 1]


@pytest.mark.parametrize("name", ["iris", "wine"])
def test_scalings_and_leave_one_out(reference, name):
    table = reference.table(name)
    x, labels = table.iloc[:, :-1], np.unique(table.iloc[:, -1], return_inverse=True)[1]
    fit = gj.lda(x, labels, unbiased=True)
    signs = np.sign(fit.scalings[0] * np.array(reference.expected(name, "lda_scalings")[0][0]))
    reference.check(name, "lda_scalings", fit.scalings * signs)
    reference.check(name, "proportion_of_trace", fit.explained_ratio)
    np.testing.assert_allclose(
        fit.transform(x), (x - x.mean()).to_numpy() @ fit.scalings, atol=1e-9
    )
    for kind, model in {"lda": fit, "qda": gj.qda(x, labels, unbiased=True)}.items():
        wrong = 1 + np.flatnonzero(model.loo(x, labels).argmax(1) != labels)
        reference.check(name, f"{kind}_loo_error_rows", wrong)


def test_khan_genes(reference):
    train, test = parts(reference, "khan")
    fit = gj.shrunken_centroids(*train, 4.34)
    reference.check("khan", "gene_numbers_delta_4.34", 1 + np.flatnonzero(fit.selected))
    for threshold, *expected in reference.expected("khan", "path")[0]:
        fit = gj.shrunken_centroids(*train, threshold)
        assert [fit.selected.sum(), *mistakes(fit, train, test)] == expected


def test_the_chosen_threshold_is_the_largest_with_the_fewest_errors_in_refits(rng):
    labels = np.arange(45) % 3
    x = rng.normal(size=(45, 60)) + 1.5 * np.eye(3, 60)[labels]
    folds = gj.fold_weights(jax.random.key(0), 45, 5, labels)
    fit = gj.shrunken_centroids(x, labels)

    def wrong(threshold, kept):
        return (
            gj.shrunken_centroids(x, labels, threshold, weights=kept).predict(x) != labels
        ) & ~kept

    errors = np.array([np.sum([wrong(t, kept) for kept in folds]) for t in fit.thresholds[3:]]) / 45
    np.testing.assert_allclose(fit.errors[3:], errors)
    assert fit.threshold == fit.thresholds[3:][errors == errors.min()].max()
    assert fit.selected[:3].all()
