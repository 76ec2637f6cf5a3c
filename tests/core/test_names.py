"""Pandas labels that contradict positions are refused, and all others are let through."""

import jax
import numpy as np
import pandas as pd
import pytest
from oracles import assert_close

import gaussjax as gj

FRAME = pd.DataFrame(np.random.default_rng(0).normal(size=(12, 2)), columns=["age", "dose"])
Y = FRAME.age - FRAME.dose**2
LABELS = pd.Series(np.arange(12) > 3)
GP = gj.GP(gj.kernels.RBF(), 0.1)
BACK = ["dose", "age"]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: gj.ols(FRAME.sort_values("age"), Y), "`y` has the index of `x`"),
        (lambda: gj.ols(FRAME.age, Y[::-1].to_frame()), "`y` has the index of `x`"),
        (lambda: gj.ols(FRAME.values, Y, weights=Y[::-1] ** 2), "`weights` has the index of `y`"),
        (lambda: gj.lda(FRAME, LABELS[::-1]), "`labels` has the index of `x`"),
        (lambda: gj.fuse_sensors(Y, LABELS[::-1]), "`sensors` has the index of `readings`"),
        (lambda: gj.lda(FRAME, LABELS, priors=LABELS.value_counts()), "`priors` has the labels"),
        (lambda: gj.lda(FRAME, LABELS, priors=(1 * LABELS).value_counts()), "`priors` has"),
        (lambda: gj.lasso(FRAME, Y, FRAME[BACK].std()), "`penalty` has the labels"),
        (lambda: gj.Gaussian(FRAME.mean(), FRAME[BACK].cov()), "`cov` has the labels"),
        (lambda: gj.Gaussian([0, 0], FRAME.cov()[BACK]), "`cov` has the labels"),
        (lambda: gj.kernels.RBF()(FRAME, FRAME[BACK]), "`b` has the labels"),
        (lambda: gj.fit_gaussian(FRAME).log_prob(FRAME.iloc[0][BACK]), "fitted on"),
        (lambda: gj.fit_gaussian(FRAME).impute(pd.Series({"age": 1, "bmi": 2})), "fitted on"),
        (lambda: gj.fit_gaussian(FRAME).replace(mean=FRAME[BACK].mean()), "`mean` has the labels"),
        (lambda: gj.Gaussian(FRAME.mean(), 1).log_prob(FRAME[BACK]), "fitted on"),
        (lambda: gj.StudentT(4, 0, FRAME.cov()).log_prob(FRAME[BACK]), "fitted on"),
        (lambda: gj.bayesian_regression(FRAME[BACK], Y, gj.Gaussian(FRAME.mean(), 1)), "fitted on"),
        (lambda: gj.ols(FRAME[["age"]], Y).predict(FRAME.dose), "fitted on"),
        (lambda: GP.condition(FRAME, Y).sample_path(jax.random.key(0))(FRAME[BACK]), "fitted on"),
        (lambda: gj.fit_gaussian(FRAME).affine(FRAME[BACK]), "`matrix` has the labels"),
        (lambda: gj.Gaussian([0, 0], 1).observe(Y, FRAME[::-1], 1), "`matrix` has the index"),
        (lambda: gj.ols(FRAME, Y).f_test(pd.Series(1, ["intercept", *BACK])), "`matrix` has"),
    ],
)
def test_a_contradiction_is_refused(call, words):
    with pytest.raises(ValueError, match=words):
        call()


def test_labels_that_agree_or_say_nothing_are_let_through():
    expected, order = gj.ols(FRAME.values, Y.values).params, np.argsort(Y.values)
    for x, y in [
        (FRAME.iloc[order], Y.iloc[order]),
        (FRAME, Y.set_axis(range(1, 13))),  # as a lagged series is
        (FRAME, Y.set_axis(2 * order)),  # as after a split, if only x was rebuilt
    ]:
        assert_close(gj.ols(x, y).params, expected)
    gaussian, row = gj.fit_gaussian(FRAME), FRAME.iloc[0]
    for point in (row, pd.Series(row.values)):
        assert gaussian.log_prob(point) == gaussian.log_prob(row.values)
    kernel = gj.kernels.RBF()
    assert_close(kernel(FRAME, FRAME[::-1]), kernel(FRAME.values, FRAME.values[::-1]))
