"""On any rows, a fit gives the right answer or a clear error, and never a plausible wrong one.

All examples have one shape and are masked to their size, so each fit compiles once for each dtype.
"""

import dataclasses
import functools
import re
from collections.abc import Callable

import jax
import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from oracles import assert_close

import gaussjax as gj

N, D = 24, 3
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=25)


@dataclasses.dataclass
class Rows:
    x: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    order: np.ndarray | None = None  # where each row came from, which decides its label

    @property
    def labelled(self):
        return self.x, np.arange(N) % 2 if self.order is None else self.order % 2


@dataclasses.dataclass
class Method:
    """``answer(rows, x_new)`` has the units of y to the given power, whatever those of x are."""

    answer: Callable
    power: int = 1
    rtol: float = 1e-6
    weights_repeat: bool = True


def regression(fit, **options):
    return lambda r, x_new: fit(r.x, r.y, weights=r.weights, **options).predict(x_new)


def classifier(fit, **options):
    def answer(r, x_new):
        return fit(*r.labelled, weights=r.weights, num_classes=2, **options).predict_proba(x_new)

    return Method(answer, power=0)


def density(fit):
    def answer(r, x_new):
        log_prob = fit(r.x, r.weights).log_prob(x_new)
        return log_prob - log_prob[0]

    return Method(answer, power=0)


def lasso(r, x_new):
    penalty = np.ptp(r.y[r.weights > 0]) if r.weights.any() else 1
    return gj.lasso(r.x, r.y, penalty / 3, weights=r.weights, standardize=True).predict(x_new)


def bayesian_predictive(x, weights):
    return (
        gj.NormalInverseWishart.weakly_informative(x, weights=weights)
        .update(x, weights=weights)
        .predictive()
    )


def information(r, _):
    return gj.mutual_information(*r.labelled, weights=r.weights, num_classes=2)


def fused(r, _):
    fusion = gj.fuse_sensors(r.y, r.labelled[1], weights=r.weights, num_sensors=2)
    return np.array([fusion.estimate, *fusion.interval(0.5)])


def upper_bound(r, x_new):
    fit = gj.ols(r.x, r.y, weights=r.weights, robust="HC3")
    bound = fit.predictive(x_new).latent_interval()[1]
    if np.isnan(bound).any():  # That is right only if it rests on a row of leverage 1.
        assert fit.leverage(r.x, weights=r.weights).max() > 1 - 1e-6
        raise ValueError("HC3 is undefined on these rows.")
    return bound


def on_basis(kind, size):
    def answer(r, x_new):
        basis = kind.from_data(r.x[:, 1:], size, weights=r.weights)
        features = basis(np.where(r.weights[:, None] > 0, r.x[:, 1:], np.nan))
        return gj.ridge(features, r.y, 0.1, weights=r.weights).predict(basis(x_new[:, 1:]))

    return answer


def conditioned(r, x_new, sparse=False):
    """A GP whose given hyperparameters are in the units of the rows."""
    prior = gj.fit_gaussian(np.column_stack([r.x, r.y]), weights=r.weights, structure="diagonal")
    widths, variance, level = prior.std[:-1], prior.std[-1] ** 2, prior.mean[-1]
    parts = gj.kernels.Matern52(widths, variance), variance / 9
    gp = gj.SparseGP(*parts, x_new, mean=level) if sparse else gj.GP(*parts, mean=level)
    return gp.condition(r.x, r.y, weights=r.weights).predict(x_new).mean


METHODS = {
    "ols": Method(regression(gj.ols)),
    "ridge": Method(regression(gj.ridge, penalty=0.7, standardize=True)),
    "lasso": Method(lasso),
    "gaussian": density(lambda x, weights: gj.fit_gaussian(x, weights=weights)),
    "lda": classifier(gj.lda),
    "qda": classifier(gj.qda),
}
OTHERS = {
    "ridge_cv": Method(regression(gj.ridge_cv, standardize=True), weights_repeat=False),
    "bayesian": Method(regression(gj.bayesian_regression, standardize=True), 1, 1e-3, False),
    "gp": Method(lambda r, x_new: regression(gj.fit_gp)(r, x_new).mean, 1, 3e-2, False),
    "shrunk": density(lambda x, weights: gj.fit_gaussian(x, weights=weights, shrinkage="oas")),
    "em": density(lambda x, weights: gj.fit_gaussian_em(x, weights=weights).gaussian),
    "conjugate": density(bayesian_predictive),
    "shrunk_lda": classifier(gj.lda, shrinkage="ledoit-wolf"),
    "rda": classifier(gj.rda, pooling=0.5, shrinkage=0.2),
    "naive_bayes": classifier(gj.naive_bayes),
    "diagonal_lda": classifier(gj.diagonal_lda),
    "bayesian_qda": classifier(gj.bayesian_qda),
    "logistic": classifier(gj.logistic_regression, penalty=0.5, standardize=True),
    "information": Method(information, power=0),
    "sensors": Method(fused),
    "robust": Method(upper_bound, weights_repeat=False),
    "polynomial": Method(on_basis(gj.basis.Polynomial, 3)),
    "spline": Method(on_basis(gj.basis.NaturalSpline, 3)),
    "waves": Method(on_basis(gj.basis.Fourier, 2), weights_repeat=False),
    "exact_gp": Method(conditioned),
    "sparse_gp": Method(functools.partial(conditioned, sparse=True)),
}


def likelihood(fit, **options):
    """For fits whose predictions differ along a plateau of the evidence: the evidence of a row."""

    def answer(r, _):
        return fit(r.x, r.y, weights=r.weights, **options).log_evidence[None] / r.weights.sum()

    return Method(answer)


every_method = pytest.mark.parametrize(
    "method",
    [
        pytest.param(m, id=k, marks=[pytest.mark.slow] * (k in OTHERS))
        for k, m in (METHODS | OTHERS).items()
    ],
)


FLAWS = ["none", "none", "constant", "copy", "flat y", "repeated rows", "levels"]


@st.composite
def rows(draw, least=0, most_digits=0):
    """Some kept rows, perhaps of whole numbers, or with a column that is constant or repeated."""
    rng = np.random.default_rng(draw(st.integers(0, 99)))
    x = rng.normal(size=(N, D))
    kept = draw(st.sampled_from([k for k in (0, 1, 2, 5, 16, 20) if k >= least]))
    y = x @ rng.normal(size=D) + rng.normal(size=N)
    flaw = draw(st.sampled_from(FLAWS))
    if flaw == "levels":
        x, y = np.round(x), np.round(y / 2)
    x[:, 2] = {"constant": 0.75, "copy": x[:, 0]}.get(flaw, x[:, 2])
    if most_digits:
        x[:, 1] = x[:, 0] + 10.0 ** -draw(st.integers(0, most_digits)) * x[:, 1]
    if flaw == "repeated rows":
        x = x[np.arange(N) % 7]
    return Rows(x, np.full(N, 2.5) if flaw == "flat y" else y, 1.0 * (np.arange(N) < kept))


def outcome(method, r, x_new=None):
    """The answer, by default at the kept rows, or ``None`` after an error that names a cause."""
    x_new = r.x[np.arange(8) % max(np.count_nonzero(r.weights), 1)] if x_new is None else x_new
    try:
        answer = np.asarray(method.answer(r, x_new), float)
    except ValueError as error:
        if not re.search("rows|olumn|singular|float64|separates|readings", str(error)):
            raise
        return None
    assert np.isfinite(answer).all()
    return answer


def assert_same(method, first, second, rtol=None):
    assert (first is None) == (second is None)
    if first is not None:
        assert_close(first, second, rtol or method.rtol, atol=rtol or method.rtol)


@every_method
@seeded
@given(
    rows(), st.lists(st.integers(-30, 30), min_size=4, max_size=4), st.sampled_from([0, 1e3, -1e6])
)
def test_units_and_origin_do_not_matter(method, r, powers, origin):
    # With fewer rows than hyperparameters, the evidence has a whole ridge of equal maxima.
    assume(method is not OTHERS["gp"] or not 1 < r.weights.sum() < 6)
    *units, y_unit = 7.0 ** np.array(powers)
    moved = outcome(method, Rows((r.x + origin) * units, (r.y + origin) * y_unit, r.weights))
    back = moved if moved is None or not method.power else moved / y_unit - origin
    assert_same(method, back, outcome(method, r))


@every_method
@seeded
@given(rows(), st.permutations(range(N)), st.sampled_from([np.nan, np.inf, 1e300]))
def test_the_order_of_rows_and_what_padding_holds_do_not_matter(method, r, order, junk):
    order, x_new = np.array(order), r.x[np.arange(8) % max(np.count_nonzero(r.weights), 1)]
    x, y = np.where(r.weights[:, None] > 0, r.x, junk), np.where(r.weights > 0, r.y, junk)
    if method is OTHERS["gp"] and 1 < r.weights.sum() < 6 and r.y.std():  # on that ridge
        method = dataclasses.replace(likelihood(gj.fit_gp), rtol=1e-3)
    shuffled = Rows(x[order], y[order], r.weights[order], order)
    assert_same(method, outcome(method, shuffled, x_new), outcome(method, r, x_new))


@every_method
@seeded
@given(rows(least=16))
def test_a_repeated_row_is_a_weight_of_two(method, r):
    if not method.weights_repeat:
        pytest.skip("Here a weight divides a row's noise.")
    source = np.where(np.arange(N) < N - 3, np.arange(N), np.arange(N) - (N - 3))
    repeated = Rows(r.x[source], r.y[source], r.weights[source], source)
    doubled = Rows(r.x, r.y, r.weights * (1 + (np.arange(N) < 3)))
    assert_same(method, outcome(method, repeated, r.x[:8]), outcome(method, doubled, r.x[:8]))


@every_method
@seeded
@given(rows(least=16, most_digits=8), st.sampled_from([0, 100]), st.sampled_from([1, 1e-12, 1e12]))
def test_float32_is_right_or_refuses_at_any_condition_number(method, r, origin, unit):
    single = Rows(*jax.tree.map(np.float32, ((r.x + origin) * unit, r.y, r.weights)))
    rounded = Rows(*jax.tree.map(np.float64, (single.x, single.y, single.weights)))
    answer, truths = outcome(method, single), [outcome(method, rounded)]
    # If rounding is all that tells a column from a copy, it may count as one.
    gaps, column = (values[r.weights > 0] for values in (r.x[:, 1] - r.x[:, 0], r.x[:, 0]))
    blurred = gaps.std() < 8 * np.finfo(np.float32).eps * np.abs(column + origin).max()
    if blurred:
        truths.append(outcome(method, Rows(rounded.x[:, [0, 0, 2]], rounded.y, r.weights)))
    if answer is None:
        assert blurred or truths[0] is None
    else:
        misses = [np.abs(answer - t).max() / (1 + np.abs(t).max()) for t in truths if t is not None]
        assert min(misses) < 1e-4
