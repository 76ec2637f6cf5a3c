"""Classifiers in which all classes share a covariance, so that boundaries are planes."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.arguments import (
    GroupCount,
    Labels,
    NumberOrName,
    Parameter,
    Rows,
    UncheckedRows,
    Weights,
)
from gaussjax.core.checks import check_choice
from gaussjax.core.control import when
from gaussjax.core.faults import Fault, require
from gaussjax.core.floats import eps, nonzero, safe_log, safe_sqrt
from gaussjax.core.linalg import leading_eigenvectors
from gaussjax.core.public import public, public_property
from gaussjax.core.pytree import static
from gaussjax.core.shapes import expect_columns
from gaussjax.discriminant import checks
from gaussjax.discriminant.classes import Classes
from gaussjax.discriminant.classifier import GenerativeClassifier
from gaussjax.discriminant.covariances import Factored, LowRank
from gaussjax.estimation import shrinkage as shrinking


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
        return (spreads := self._discriminants()[0]) / nonzero(spreads.sum())

    @public
    def transform(self, x: Rows) -> Array:
        """The coordinates of ``x`` along ``scalings``, from the mean of the classes."""
        expect_columns(x, len(self._live))
        return (x - self._centre) @ self._discriminants()[1]

    @public
    def boundary(self) -> tuple[Array, Array]:
        """For two classes, the w and x₀ for which class 1 has probability ``σ(w @ (x - x₀))``."""
        if len(self.means) != 2:
            raise ValueError(f"A boundary is between 2 classes, but there are {len(self.means)}.")
        gap, odds = self.means[1] - self.means[0], jnp.log(self.priors[1] / self.priors[0])
        normal = self._solve(gap[None])[0]
        require(jnp.isfinite(odds / (gap @ normal)), Fault.NO_BOUNDARY)
        return normal, self.means[0] + gap * (1 / 2 - odds / (gap @ normal))

    @property
    def _centre(self) -> Array:
        return self.means[0] + self.priors @ (self.means - self.means[0])

    def _solve(self, rows: Array) -> Array:
        return self._cov.solve(jnp.where(self._live, rows, 0))

    def _discriminants(self) -> tuple[Array, Array]:
        """The variance between classes along each direction, and the directions."""
        weighted = safe_sqrt(self.priors)[:, None] * (self.means - self._centre)
        solved = self._solve(weighted)
        spreads, mixes = leading_eigenvectors(solved @ weighted.T, self.rank)
        real = spreads > 8 * eps(spreads) * spreads[:1]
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
            rough = (x := x - centre) @ slopes.T + (log_priors - reach / 2)
            # A class that lies very far off leaves too few digits to tell near ones apart.
            return when(eps(x) * reach.max() > eps(x) ** 0.6, lambda: from_nearest(x, rough), rough)

        def from_nearest(x: Array, rough: Array) -> Array:
            nearest = rough.argmax(1)
            apart = jax.lax.map(
                lambda mean: self._cov.squared(self._live * (self.means - mean)), self.means
            )
            return (x - (self.means - centre)[nearest]) @ slopes.T - apart[nearest] / 2 + log_priors

        return score, max(self.means.shape)


def tied_fields(classes: Classes, priors: Array | None, cov: Any, live: Array) -> dict[str, Any]:
    """The fields of a ``LinearClassifier``, as they are unless a fit says otherwise."""
    count, d = classes.means.shape
    return {
        "priors": classes.priors(priors),
        "means": classes.means,
        "counts": classes.counts,
        "df": None,
        "_cov": cov,
        "_live": live,
        "_divisors": 0 * classes.counts,
        "unbiased": False,
        "tied": True,
        "rank": min(count - 1, d),
    }


def pooled_divisor(classes: Classes, unbiased: bool) -> Array:
    divisor = classes.counts.sum() - unbiased * classes.present.sum()
    require(divisor > 0, Fault.FEW_POOLED_ROWS)
    return divisor


@public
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

    Args:
        x: The rows, ``(n, d)`` or ``(n,)``.
        labels: Each row's class, from 0. A class without rows gets probability 0.
        priors: The class probabilities, up to a factor. By default, their frequencies.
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
    shrinkage = shrinking.intensity(shrinkage, classes.residuals(), weights, target, scatter)
    if scatter is not None:
        live = checks.live_columns(classes, jnp.diag(scatter))
        pooled = shrinking.shrink(scatter / divisor, shrinkage, target)
        cov: Any = Factored(checks.pooled_factor(classes, pooled, live))
    else:
        within = classes.squares().sum(0)
        live = checks.live_columns(classes, within)
        goal = shrinking.shrink(within / divisor, 1, target)
        cov = _low_rank(classes, jnp.where(live, shrinkage * goal, 1), (1 - shrinkage) / divisor)
        checks.require_spread(goal, live)
        resolved = eps(x) ** 0.75 * jnp.diag(cov.inner).max() ** 2 < 1
        require((shrinkage > 0) & resolved, Fault.FEW_POOLED_ROWS)
    fields = tied_fields(classes, priors, cov, live)
    fields |= {"_divisors": jnp.full(num_classes, (shrinkage == 0) * divisor), "unbiased": unbiased}
    if rank is None or rank == fields["rank"]:
        return LinearClassifier(**fields)
    if not 1 <= rank < fields["rank"]:
        raise ValueError(f"`rank` is {rank}, but these data have 1 to {fields['rank']} directions.")
    return LinearClassifier(**fields)._with(rank=rank)._reduced()


def _low_rank(classes: Classes, variances: Array, share: Array) -> LowRank:
    std = jnp.sqrt(nonzero(variances))
    # With full shrinkage the rows vanish, and their root would hide the slope in it.
    weights = classes.weights * (share + eps(std) ** 2 / classes.counts.sum())
    return LowRank.of(std, safe_sqrt(weights)[:, None] * classes.residuals() / std)


@public
def diagonal_lda(
    x: UncheckedRows,
    labels: Labels,
    *,
    priors: Parameter = None,
    num_classes: GroupCount = None,
    weights: Weights = None,
    unbiased: bool = False,
) -> LinearClassifier:
    """LDA with independent columns, in O(nd). The arguments are those of ``lda``."""
    classes = Classes.checked(x, labels, weights, num_classes)
    within = classes.squares().sum(0)
    live = checks.live_columns(classes, within)
    std = checks.pooled_factor(classes, within / pooled_divisor(classes, unbiased), live)
    return LinearClassifier(**tied_fields(classes, priors, Factored(std), live))
