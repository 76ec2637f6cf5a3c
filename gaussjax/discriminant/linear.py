"""Classifiers in which all classes share a covariance, so that boundaries are planes."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from gaussjax.core.calls.padding import padded_fit, padded_queries
from gaussjax.core.calls.public import public, public_property
from gaussjax.core.calls.pytree import saved_as, static
from gaussjax.core.checks.arguments import (
    GroupCount,
    Labels,
    NumberOrName,
    Parameter,
    Rows,
    UncheckedRows,
    Weights,
)
from gaussjax.core.checks.faults import require
from gaussjax.core.checks.rounding import eps
from gaussjax.core.checks.shapes import expect_columns
from gaussjax.core.checks.values import check_choice
from gaussjax.core.numerics.floats import nonzero, safe_log, safe_sqrt
from gaussjax.core.numerics.lapack import decompose
from gaussjax.core.numerics.linalg import largest_positive, leading_eigenvectors
from gaussjax.core.transforms.control import when
from gaussjax.core.transforms.internals import is_traced
from gaussjax.discriminant import factoring
from gaussjax.discriminant.classes import Classes
from gaussjax.discriminant.classifier import GenerativeClassifier
from gaussjax.discriminant.columns import Columns
from gaussjax.discriminant.factoring import Estimate
from gaussjax.discriminant.faults import ClassifierFault
from gaussjax.discriminant.present import (
    too_many_directions,
    with_priors_of_present_classes,
    with_rank_of_present_classes,
)
from gaussjax.distributions.covariance.dense import Dense
from gaussjax.distributions.covariance.diagonal import Diagonal
from gaussjax.distributions.covariance.factored import Factored
from gaussjax.distributions.covariance.low_rank import LowRank
from gaussjax.estimation import shrinkage as shrinking
from gaussjax.estimation.counting import require_counts


@saved_as("discriminant.LinearClassifier")
class LinearClassifier(GenerativeClassifier):
    """A generative classifier whose probabilities are ``softmax(x @ coef.T + intercept)``.

    Attributes:
        rank: How many discriminant directions it uses.
    """

    rank: int = static()

    @public_property
    def coef(self) -> Array:
        """``inv(cov) mean`` for each class, ``(classes, d)``."""
        return self._solve(self.means)

    @public_property
    def intercept(self) -> Array:
        """``log prior - mean @ coef / 2`` for each class."""
        return safe_log(self.priors) - (self.means * self._solve(self.means)).sum(1) / 2

    @public_property
    def scalings(self) -> Array:
        """Fisher's directions, ``(d, rank)``, along which each class has variance 1."""
        return self._discriminants()[1]

    @public_property
    def explained_ratio(self) -> Array:
        """Each direction's share of the variance between classes."""
        spreads, _ = self._discriminants()
        return spreads / nonzero(spreads.sum())

    @public
    @padded_queries()
    def transform(self, x: Rows) -> Array:
        """The coordinates of ``x`` along ``scalings``, from the mean of the classes.

        Examples:
            The centre is 3, and each class has deviation 1.

            >>> fit = gj.lda([0.0, 2.0, 4.0, 6.0], [0, 0, 1, 1])
            >>> print(abs(fit.transform([1.0, 6.0])).round(3).ravel())
            [2. 3.]
        """
        expect_columns(x, len(self._live))
        return (x - self._centre) @ self._discriminants()[1]

    def boundary(self) -> tuple[Array, Array]:
        """For two classes, the w and x₀ that give the second probability ``σ(w @ (x - x₀))``.

            w  = inv(Σ) (μ₁ - μ₀)
            x₀ = (μ₀ + μ₁) / 2 - (μ₁ - μ₀) log(prior₁ / prior₀) / (w @ (μ₁ - μ₀))

        Examples:
            >>> print(*gj.lda([0.0, 2.0, 4.0, 6.0], [0, 0, 1, 1]).boundary())
            [4.] [3.]
        """
        counts = self.counts
        known = (
            not is_traced(counts) and counts.ndim == 1 and not np.isnan(np.asarray(counts)).any()
        )
        count = np.count_nonzero(counts) if known else min(counts.shape[-1], 2)
        if count != 2:
            raise ValueError(f"A boundary is between 2 classes, but there are {count}.")
        return self._boundary()

    @public
    def _boundary(self) -> tuple[Array, Array]:
        (pair,) = jnp.nonzero(self.counts, size=2)
        (first, second), priors = self.means[pair], self.priors[pair]
        gap, odds = second - first, jnp.log(priors[1] / priors[0])
        normal = self._solve(gap[None])[0]
        two = jnp.count_nonzero(self.counts) == 2
        require(two & jnp.isfinite(odds / (gap @ normal)), ClassifierFault.NO_BOUNDARY)
        return normal, first + gap * (1 / 2 - odds / (gap @ normal))

    @property
    def _centre(self) -> Array:
        return self.means[0] + self.priors @ (self.means - self.means[0])

    def _solve(self, rows: Array) -> Array:
        return self._cov.solve(jnp.where(self._live, rows, 0))

    def _discriminants(self) -> tuple[Array, Array]:
        """The variance between classes along each direction, and the directions."""
        weighted = safe_sqrt(self.priors)[:, None] * (self.means - self._centre)
        # A first rotation sets a distant class apart, so that its square does not swamp the rest.
        turn = decompose(jnp.linalg.eigh, self._solve(weighted) @ weighted.T)[1][:, ::-1]
        weighted = turn.T @ weighted
        solved = self._solve(weighted)
        spreads, mixes = leading_eigenvectors(solved @ weighted.T, self.rank)
        mixes = turn.T @ largest_positive(turn @ mixes)
        most = jnp.minimum(jnp.count_nonzero(self.priors) - 1, self._live.sum())
        real = (spreads > (1024 * eps(spreads)) ** 2 * spreads[:1]) & (jnp.arange(self.rank) < most)
        scalings = solved.T @ mixes * jnp.where(real, jax.lax.rsqrt(nonzero(spreads)), 0)
        return real * spreads, scalings

    def _reduced(self) -> "LinearClassifier":
        """With the means moved into the span of the ``rank`` leading directions."""
        spreads, scalings = self._discriminants()
        gaps = self.means - self._centre
        along = gaps @ scalings
        means = self._centre + along / nonzero(spreads) @ (self.priors[:, None] * along).T @ gaps
        return self._with(means=means, _divisors=0 * self._divisors)

    def _scorer(self, x: Array) -> tuple[Callable[[Array], Array], int]:
        expect_columns(x, len(self._live))
        centre, log_priors = self._centre, safe_log(self.priors)
        slopes = self._solve(self.means - centre)
        reach = ((self.means - centre) * slopes).sum(1)

        def score(x: Array) -> Array:
            x = x - centre
            rough = x @ slopes.T + (log_priors - reach / 2)
            # A class that lies very far off leaves too few digits to tell near ones apart.
            return when(eps(x) * reach.max() > eps(x) ** 0.6, lambda: from_nearest(x, rough), rough)

        def from_nearest(x: Array, rough: Array) -> Array:
            nearest = rough.argmax(1)
            apart = jax.lax.map(
                lambda mean: self._cov.squared_length(self._live * (self.means - mean)), self.means
            )
            return (x - (self.means - centre)[nearest]) @ slopes.T - apart[nearest] / 2 + log_priors

        return score, max(self.means.shape)


def tied_fields(
    classes: Classes, priors: Array | None, cov: Factored | LowRank, columns: Columns
) -> dict[str, Any]:
    """The fields of a ``LinearClassifier``, as they are unless a fit says otherwise."""
    count, d = classes.means.shape
    return {
        "priors": classes.priors(priors),
        "means": classes.means,
        "counts": classes.counts,
        "df": None,
        "_cov": cov,
        **columns.fields,
        "_divisors": 0 * classes.counts,
        "unbiased": False,
        "tied": True,
        "rank": min(count - 1, d),
    }


def pooled_divisor(classes: Classes, unbiased: bool) -> Array:
    divisor = classes.counts.sum() - unbiased * classes.present.sum()
    require_counts(classes.counts.sum(), classes.sizes.sum(), unbiased * classes.present.sum())
    require(divisor > 0, ClassifierFault.FEW_POOLED_ROWS)
    return divisor


@with_priors_of_present_classes
@with_rank_of_present_classes
@public
@padded_fit()
def lda(
    x: UncheckedRows,
    labels: Labels,
    *,
    priors: Parameter = None,
    num_classes: GroupCount = None,
    weights: Weights = None,
    shrinkage: NumberOrName = 0.0,
    target: str = "diagonal",
    rank: int | None = None,
    unbiased: bool = False,
) -> LinearClassifier:
    """Linear discriminant analysis: a Gaussian for each class, all with the pooled covariance.

        p(class k | x) ∝ priorₖ N(x | μₖ, Σ)        Σ = the scatter within all classes / N

    Args:
        x: The rows, ``(n, d)`` or ``(n,)``.
        labels: Each row's class, from 0. A class without rows gets probability 0.
        priors: The class probabilities, up to a factor: one for each label from 0, or for each
            that has rows. By default, their frequencies.
        num_classes: Needed only when ``labels`` is traced.
        weights: How many times each row counts.
        shrinkage: As in ``fit_gaussian``. More columns than rows need some, and then no d by d
            matrix is formed.
        target: Likewise.
        rank: Classify in only this many of Fisher's directions.
        unbiased: Whether to divide the scatter by N less the number of classes.

    Examples:
        >>> fit = gj.lda([0.0, 2.0, 4.0, 6.0], [0, 0, 1, 1])
        >>> print(*fit.boundary())
        [4.] [3.]
    """
    check_choice("target", target, shrinking.TARGETS)
    classes, (n, d) = Classes.checked(x, labels, weights, num_classes), x.shape
    divisor = pooled_divisor(classes, unbiased)
    scatter = classes.pooled_scatter() if d <= max(n, 64) else None
    shrinkage = shrinking.intensity(
        shrinkage, classes.residuals(), weights, target, scatter, classes.present.sum()
    )
    if scatter is not None:
        cov, columns = _dense(classes, scatter, divisor, shrinkage, target)
    else:
        cov, columns = _low_rank(classes, divisor, shrinkage, target)
    fields = tied_fields(classes, priors, cov, columns)
    fields |= {"_divisors": jnp.full(num_classes, (shrinkage == 0) * divisor), "unbiased": unbiased}
    if rank is None or rank == fields["rank"]:
        return LinearClassifier(**fields)
    if not 1 <= rank < fields["rank"]:
        raise too_many_directions(rank, fields["rank"])
    return LinearClassifier(**fields)._with(rank=rank)._reduced()


def _dense(
    classes: Classes, scatter: Array, divisor: Array, shrinkage: Array, target: str
) -> tuple[Dense | LowRank, Columns]:
    columns, pooled = Columns.varying(classes, jnp.diag(scatter)), scatter / divisor

    def roots() -> Array:
        root = classes.pooled_root() / jnp.sqrt(divisor)
        return shrinking.shrunk_root(root, pooled, shrinkage, target)[None]

    estimate = Estimate(shrinking.shrink(pooled, shrinkage, target)[None], roots, shrinkage)
    factor, columns = factoring.pooled_factor(classes, estimate, columns)
    return Dense(factor), columns


def _low_rank(
    classes: Classes, divisor: Array, shrinkage: Array, target: str
) -> tuple[Dense | LowRank, Columns]:
    within = classes.squares().sum(0)
    columns, goal = Columns.varying(classes, within), shrinking.shrink(within / divisor, 1, target)
    factoring.require_spread(goal, columns.live)
    std = jnp.sqrt(nonzero(jnp.where(columns.live, shrinkage * goal, 1)))
    # With full shrinkage the rows vanish, and their root would hide the slope in it.
    weights = classes.weights * ((1 - shrinkage) / divisor + eps(std) ** 2 / classes.counts.sum())
    rows = safe_sqrt(weights)[:, None] * (columns.live * classes.residuals()) / std
    # A shrinkage that is lost in 1 - shrinkage is none.
    require(1 - shrinkage < 1, ClassifierFault.FEW_POOLED_ROWS)
    return LowRank.of(std, rows), columns


@with_priors_of_present_classes
@with_rank_of_present_classes
@public
@padded_fit()
def diagonal_lda(
    x: UncheckedRows,
    labels: Labels,
    *,
    priors: Parameter = None,
    num_classes: GroupCount = None,
    weights: Weights = None,
    unbiased: bool = False,
) -> LinearClassifier:
    """LDA with independent columns, in O(nd): ``p(class k | x) ∝ priorₖ Πⱼ N(xⱼ | μₖⱼ, σⱼ²)``.

    ``x``, ``labels``, ``priors``, ``num_classes``, ``weights`` and ``unbiased`` are as in ``lda``.

    Examples:
        >>> fit = gj.diagonal_lda([0.0, 2.0, 4.0, 10.0], [0, 0, 1, 1])
        >>> print(fit.variances.round(3).ravel())  # 1 and 9, pooled
        [5. 5.]
    """
    classes = Classes.checked(x, labels, weights, num_classes)
    within = classes.squares().sum(0)
    columns = Columns.varying(classes, within)
    estimate = Estimate(within[None] / pooled_divisor(classes, unbiased))
    std, columns = factoring.pooled_factor(classes, estimate, columns)
    return LinearClassifier(**tied_fields(classes, priors, Diagonal(std), columns))
