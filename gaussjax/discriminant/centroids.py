"""Nearest shrunken centroids (Tibshirani, Hastie, Narasimhan and Chu, 2002)."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.calls.padding import padded_fit
from gaussjax.core.calls.public import public
from gaussjax.core.calls.pytree import saved_as
from gaussjax.core.checks.arguments import (
    Folds,
    GroupCount,
    Labels,
    Parameter,
    UncheckedRows,
    Weights,
)
from gaussjax.core.checks.loops import map_checked
from gaussjax.core.checks.values import check_penalty
from gaussjax.core.numerics.floats import nonzero, safe_log, safe_sqrt
from gaussjax.discriminant.classes import Classes
from gaussjax.discriminant.columns import Columns
from gaussjax.discriminant.factoring import require_spread
from gaussjax.discriminant.linear import LinearClassifier, pooled_divisor, tied_fields
from gaussjax.discriminant.present import (
    with_priors_of_present_classes,
    with_rank_of_present_classes,
)
from gaussjax.distributions.covariance.diagonal import Diagonal
from gaussjax.folds import split_weights
from gaussjax.optim.proximal import soft_threshold

_GRID_SIZE = 30
_EVEN_UP_TO = 10  # standard errors


@saved_as("discriminant.ShrunkenCentroids")
class ShrunkenCentroids(LinearClassifier):
    """Diagonal LDA whose ``means`` are shrunk towards the overall one.

    Attributes:
        threshold: The shrinkage, in standard errors.
        scores: Each class's standardised offset in each column, before shrinking.
        selected: The columns in which some class keeps an offset.
        thresholds: If the threshold was chosen: those that were tried.
        errors: For each of those, the cross-validated share of wrong labels.
    """

    threshold: Array
    scores: Array
    selected: Array
    thresholds: Array | None = None
    errors: Array | None = None


class _Offsets(NamedTuple):
    scores: Array
    errors: Array  # of each class's offset, in units of std
    std: Array
    columns: Columns

    @classmethod
    def of(cls, classes: Classes) -> "_Offsets":
        within = classes.squares().sum(0)
        columns = Columns.varying(classes, within)
        live = columns.live
        std = safe_sqrt(within / pooled_divisor(classes, True))
        # Adding the median keeps a column from standing out by a small deviation alone.
        varies = live & (std > 0)
        std += jnp.where(
            varies.any(), jnp.nanmedian(jnp.where(varies | ~varies.any(), std, jnp.nan)), 0
        )
        require_spread(std, live)
        std = jnp.where(live, nonzero(std), 1)
        shares = 1 / nonzero(classes.counts) - 1 / classes.counts.sum()
        errors = safe_sqrt(classes.present * shares)[:, None]
        return cls(
            live * (classes.means - classes.centre) / std / nonzero(errors), errors, std, columns
        )

    def shrunk(self, threshold: Array) -> Array:
        """The offsets in units of ``std``."""
        return self.errors * soft_threshold(self.scores, threshold)


@with_priors_of_present_classes
@with_rank_of_present_classes
@public
@padded_fit(passes=32)
def shrunken_centroids(
    x: UncheckedRows,
    labels: Labels,
    threshold: Parameter = None,
    *,
    priors: Parameter = None,
    num_classes: GroupCount = None,
    weights: Weights = None,
    folds: Folds = 5,
) -> ShrunkenCentroids:
    """Classify by the few columns in which a class stands out, in O(nd).

    A class's offset in a column is divided by ``√(1/n_c - 1/n) (s + s₀)``, where s is the column's
    unbiased pooled deviation and s₀ their median, and then moved towards 0 by ``threshold``.
    Through s₀, the columns should be in comparable units.

    ``x``, ``labels``, ``priors``, ``num_classes`` and ``weights`` are as in ``lda``.

    Args:
        threshold: In standard errors. By default, the largest of 30 that has the fewest errors in
            cross-validation.
        folds: For that: a count of stratified folds, or a matrix from ``fold_weights``.

    Examples:
        The classes' means differ by 10 in the first column, and by 1 in the second.

        >>> x = [[0.0, 0.0], [2.0, 2.0], [10.0, 1.0], [12.0, 3.0]]
        >>> print(gj.shrunken_centroids(x, [0, 0, 1, 1], threshold=1.0).selected)
        [ True False]
    """
    classes = Classes.checked(x, labels, weights, num_classes)
    offsets = _Offsets.of(classes)
    fields = tied_fields(classes, priors, Diagonal(offsets.std), offsets.columns)
    if threshold is None:
        thresholds = _grid(jnp.abs(offsets.scores).max())
        errors = _cross_validate(classes, priors, thresholds, folds)
        threshold = thresholds[jnp.argmin(errors)]
        fields |= {"thresholds": thresholds, "errors": errors}
    check_penalty("threshold", threshold, ())
    shrunk = offsets.shrunk(threshold)
    fields |= {"means": classes.centre + offsets.std * shrunk, "selected": (shrunk != 0).any(0)}
    return ShrunkenCentroids(**fields, threshold=threshold, scores=offsets.scores)


def _grid(largest: Array) -> Array:
    """From the score that leaves no column down to 0.

    Columns of noise have scores of a few units, so it stays fine there however large that one is.
    """
    even, places = jnp.minimum(largest, _EVEN_UP_TO), jnp.linspace(1, 0, _GRID_SIZE)
    return (even * places * jnp.maximum(largest / _EVEN_UP_TO, 1) ** places**2).at[0].set(largest)


def _cross_validate(
    classes: Classes, priors: Array | None, thresholds: Array, folds: Array | int
) -> Array:
    classes, priors, thresholds = jax.lax.stop_gradient((classes, priors, thresholds))

    def mistakes(training: Array, held_out: Array) -> Array:
        fold = Classes.of(classes.x, classes.labels, training, len(classes.counts))
        offsets, log_priors = _Offsets.of(fold), safe_log(fold.priors(priors))
        gaps = (fold.centre - classes.centre) / offsets.std

        def at(threshold: Array) -> Array:
            shrunk = offsets.shrunk(threshold)
            scores = centred @ (shrunk / offsets.std).T - (shrunk * (gaps + shrunk / 2)).sum(1)
            return held_out @ ((scores + log_priors).argmax(1) != classes.labels)

        return jax.lax.map(at, thresholds)

    centred = classes.x - classes.centre  # one copy for all the folds
    training, held_out = split_weights(folds, classes.weights, classes.labels)
    return map_checked(mistakes, training, held_out).sum(0) / held_out.sum()
