"""Work on sharded rows. Run as a script, it is one of two processes that share a mesh."""

import re
import sys

import jax
import numpy as np
from jax.sharding import NamedSharding, PartitionSpec
from oracles import assert_close

import gaussjax as gj

N, D = 40_024, 3
PRIOR = gj.NormalInverseWishart
SPARSE = gj.SparseGP(gj.kernels.RBF(), 0.5, np.random.default_rng(1).normal(size=(40, D)))


def rows():
    rng = np.random.default_rng(0)
    x, labels = rng.normal(size=(N, D)), rng.integers(3, size=N)
    return (
        x + labels[:, None],
        x @ [1, 0, -1] + rng.normal(size=N),
        labels,
        rng.random(N) * (rng.random(N) > 0.1),
    )


def gaussians(x, y, labels, weights):
    posterior = PRIOR.weakly_informative(x, weights=weights).update(x, weights=weights)
    return posterior.scale, gj.fit_gaussian(x, weights=weights, shrinkage="oas").log_prob(x)


def least_squares(x, y, labels, weights):
    fit = gj.ols(x, y, weights=weights, robust="HC3")
    return gj.ridge_cv(x, y, weights=weights).errors, fit.std_errors, fit.predictive(x).latent_var


def lasso(x, y, labels, weights):
    return gj.lasso(x, y, 900.0, weights=weights).predict(x)


def lasso_cv(x, y, labels, weights):
    return gj.lasso_cv(x, y, weights=weights).errors


def bayesian(x, y, labels, weights):
    return gj.bayesian_regression(x, y, weights=weights).predictive(x).latent_var


def discriminants(x, y, labels, weights):
    return [
        fit(x, labels, weights=weights, num_classes=3).predict_proba(x) for fit in (gj.lda, gj.qda)
    ]


def other_classifiers(x, y, labels, weights):
    fits = gj.naive_bayes, gj.bayesian_qda, gj.shrunken_centroids, gj.logistic_regression
    return [fit(x, labels, weights=weights, num_classes=3).predict_proba(x) for fit in fits]


def sparse_gp(x, y, labels, weights):
    gradient = jax.grad(lambda gp: gp.log_evidence(x, y, weights=weights))(SPARSE)
    return gradient, SPARSE.condition(x, y, weights=weights).predict(x).latent_var


def predictions(x, y, labels, weights):
    few = SPARSE.inducing
    posterior, gaussian = gj.GP(SPARSE.kernel, 0.1).condition(few, few[:, 0]), gj.fit_gaussian(few)
    gappy = jax.numpy.where(x > 1, np.nan, x)
    return posterior.predict(x).latent_var, gaussian.whiten(x), gaussian.impute(gappy)


def sparse_fit(x, y, labels, weights):
    return gj.fit_gp(x, y, weights=weights, num_inducing=8, max_steps=3).log_evidence


def shard(array, mesh):
    sharding = NamedSharding(mesh, PartitionSpec("rows"))
    return jax.make_array_from_callback(array.shape, sharding, lambda index: array[index])


def check(job, mesh, rtol=1e-9):
    """The answer is that of one device, and no array in the program has all the rows."""
    sharded = [shard(array, mesh) for array in rows()]
    program = jax.jit(job).lower(*sharded).compile()
    whole = re.findall(
        rf"\w+\[(?:\d+,)*(?:{N}|{mesh.size},{N // mesh.size})(?:,\d+)*\]", program.as_text()
    )
    # Shuffling folds and choosing rows sort one number for each row.
    sorts = job in (lasso_cv, other_classifiers, sparse_fit)
    assert [shape for shape in whole if not sorts or shape.endswith(f",{D}]")] == []
    answers, expected = jax.tree.leaves(program(*sharded)), jax.tree.leaves(jax.jit(job)(*rows()))
    for answer, wanted in zip(answers, expected, strict=True):
        for part in answer.addressable_shards:
            assert_close(part.data, np.asarray(wanted)[part.index], rtol)
            assert part.data.shape[:1] != (N,)


if __name__ == "__main__":
    jax.config.update("jax_enable_x64", True)
    jax.distributed.initialize(
        sys.argv[1], 2, int(sys.argv[2]), coordinator_bind_address=sys.argv[1]
    )
    mesh = jax.make_mesh((2,), ("rows",))
    check(sparse_gp, mesh)
    x, _, labels, _ = rows()
    assert_close(
        np.asarray(gj.qda(shard(x, mesh), shard(labels, mesh)).covs), gj.qda(x, labels).covs
    )
