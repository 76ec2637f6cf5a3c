"""Jobs on classifiers: a fit, and then probabilities for the same rows, in float64."""

import functools

import numpy as np
from harness import OURS, Contender, Job, plain

import gaussjax as gj


@functools.cache
def data(n, d, classes, largest=None):
    """Equal classes, or one that has the share ``largest`` of the rows."""
    rng = np.random.default_rng(0)
    shares = largest and [largest, *[(1 - largest) / (classes - 1)] * (classes - 1)]
    labels = rng.choice(classes, n, p=shares)
    return rng.normal(size=(n, d)) + 1.6 / d**0.5 * rng.normal(size=(classes, d))[labels], labels


def job(name, target, size, fit, peers, rtol=1e-6):
    def ours():
        return plain(OURS, lambda x, labels: fit(x, labels).predict_proba(x), *data(*size))

    def peer(solver, make):
        x, labels = data(*size)
        return Contender(f"scikit-learn {solver}", lambda: make().fit(x, labels).predict_proba(x))

    title = "{}, {:,} x {:,}, {} classes".format(name, *size) + ", unequal" * (len(size) > 3)
    return Job(
        title, target, [ours, *(functools.partial(peer, *item) for item in peers.items())], rtol
    )


def jobs(gpu):
    from sklearn import discriminant_analysis, linear_model, naive_bayes

    lda = discriminant_analysis.LinearDiscriminantAnalysis
    qda = discriminant_analysis.QuadraticDiscriminantAnalysis
    ldas = {solver: functools.partial(lda, solver) for solver in ("lsqr", "svd")}
    qdas = {solver: functools.partial(qda, solver=solver) for solver in ("eigen", "svd")}
    logistic = {
        solver: functools.partial(
            linear_model.LogisticRegression, solver=solver, tol=1e-8, max_iter=9999
        )
        for solver in ("lbfgs", "newton-cg")
    }
    for size, targets in {
        (200_000, 64, 10): (5, 2.5),
        (30_011, 7, 3): (2, 2),
        (179, 13, 3): (2, 2),
    }.items():
        yield job("LDA", targets[0], size, gj.lda, ldas)
        yield job("QDA", targets[1], size, gj.qda, qdas)
        yield job("Naive Bayes", 2, size, gj.naive_bayes, {"": naive_bayes.GaussianNB})
        yield job(
            "Logistic", 2, size, lambda *rows: gj.logistic_regression(*rows, 1.0), logistic, 1e-4
        )
    yield job("QDA", 2.5, (200_000, 64, 10, 0.95), gj.qda, qdas)
    shrunk = functools.partial(gj.lda, shrinkage=0.5, target="identity")
    yield job(
        "Shrunk LDA", 2, (100, 2000, 4), shrunk, {"lsqr": functools.partial(lda, "lsqr", 0.5)}
    )
