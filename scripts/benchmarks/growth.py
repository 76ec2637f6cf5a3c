"""Print how time and memory grow with ten times one size, beside what the algorithm needs."""

import re
import sys
import timeit

import jax
import numpy as np

import gaussjax as gj

KEY, KERNEL = jax.random.key(0), gj.kernels.Matern52(3.0)
EXACT = gj.GP(KERNEL, 0.1)


def rows(n, d, groups=3):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(n, d))
    return x, x[:, 0] + rng.normal(size=n), np.arange(n) % groups


def classified(fit, groups=3, **options):
    return lambda x, _, labels: fit(x, labels, num_classes=groups, **options).predict(x)


def with_gaps(x):
    return jax.numpy.where(jax.numpy.sin(99 * x[::-1]) > 0.95, np.nan, x)


def slope(function):
    return jax.grad(lambda x, *others: (function(x, *others) ** 2).sum())


def sparse_bound(x, y, _):
    return gj.SparseGP(KERNEL, 0.1, x[:64]).log_evidence(x, y)


EITHER_SHAPE = {
    "ols": lambda x, y, _: gj.ols(x, y).coef,
    "ridge_cv": lambda x, y, _: gj.ridge_cv(x, y).coef,
    "ridge, gradient in x": slope(lambda x, y, _: gj.ridge(x, y, 1.0).predict(x)),
    "lasso_path": lambda x, y, _: gj.lasso_path(x, y).coef,
    "bayesian_regression": lambda x, y, _: gj.bayesian_regression(x, y).coef,
    "lda, shrunk": classified(gj.lda, shrinkage="ledoit-wolf"),
    "naive_bayes": classified(gj.naive_bayes),
    "shrunken_centroids": classified(gj.shrunken_centroids),
    "logistic_regression": classified(gj.logistic_regression, penalty=1.0),
    "mutual_information": lambda x, _, labels: gj.mutual_information(x, labels, num_classes=3),
}
TALL = {
    "lasso_cv": lambda x, y, _: gj.lasso_cv(x, y).coef,
    "qda": classified(gj.qda),
    "qda, leave-one-out": lambda x, _, labels: gj.qda(x, labels, num_classes=3).loo(x, labels),
    "fit_gaussian, log_prob": lambda x, *_: gj.fit_gaussian(x).log_prob(x),
    "conjugate update": lambda x, *_: gj.NormalInverseWishart.weakly_informative(x).update(x),
    "fit_gaussian_em": lambda x, *_: gj.fit_gaussian_em(with_gaps(x[:, :6])),
    "NaturalSpline": lambda x, *_: gj.basis.NaturalSpline.from_data(x[:, 0], 9)(x[:, 0]),
    "wavelet_smooth": lambda _, y, __: gj.basis.wavelet_smooth(y),
    "fold_weights": lambda _, y, labels: gj.fold_weights(KEY, len(y), 5, labels),
    "sparse GP gradient": slope(sparse_bound),
    "GP predictions": lambda x, y, _: EXACT.condition(x[:99], y[:99]).predict(x),
    "sample_path": lambda x, y, _: EXACT.condition(x[:99], y[:99]).sample_path(KEY, 128)(x),
}
CUBIC = {
    "GP gradient": slope(lambda x, y, _: EXACT.log_evidence(x, y)),
    "GP leave-one-out": lambda x, y, _: EXACT.condition(x, y).loo(),
}


def cases():
    """A title, the function at each size, the sizes, and the growth in time that is needed."""
    for name, function in (EITHER_SHAPE | TALL).items():
        yield f"{name}, 50,021 rows", [function] * 2, [(50_021, 20), (500_210, 20)], 10
    for name, function in EITHER_SHAPE.items():
        yield f"{name}, 5,003 columns", [function] * 2, [(101, 5003), (101, 50_030)], 10
    for name, function in CUBIC.items():
        yield f"{name}, 401 rows", [function] * 2, [(401, 3), (4010, 3)], 1000
    sizes = [(50_021, 20, 10), (50_021, 20, 100)]
    yield "qda, 10 classes", [classified(gj.qda, size[2]) for size in sizes], sizes, 10
    means = [
        lambda _, y, labels, k=size[2]: gj.fuse_sensors(y, labels, num_sensors=k).mean
        for size in sizes
    ]
    yield "fuse_sensors' mean, 10 sensors", means, sizes, 100


def cost(function, size):
    """The least time of a compiled call, and the scratch memory that XLA plans for it."""
    arrays = jax.device_put(rows(*size))
    program = jax.jit(function).lower(*arrays).compile()
    times = timeit.repeat(lambda: jax.block_until_ready(program(*arrays)), number=1, repeat=4)
    return min(times) * 1e3, program.memory_analysis().temp_size_in_bytes / 1e6


def main(pattern=""):
    jax.config.update("jax_enable_x64", True)
    print("| Call, and the size that grows | Time, ms | Growth | Needed | Scratch, MB |")
    print("|---|--:|--:|--:|--:|")
    for title, functions, sizes, needed in cases():
        if re.search(pattern, title):
            (time, memory), (longer, more) = map(cost, functions, sizes)
            cells = f"{time:,.1f} | {longer / time:.0f}x | {needed}x | {memory:,.0f} to {more:,.0f}"
            print(f"| {title} | {cells} |", flush=True)
            jax.clear_caches()


if __name__ == "__main__":
    main(*sys.argv[1:])
