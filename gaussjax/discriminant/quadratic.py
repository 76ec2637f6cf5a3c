"""Classifiers in which each class has its own covariance."""

import functools
from collections.abc import Callable
from typing import Any, TypedDict, Unpack

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.calls.padding import padded_fit
from gaussjax.core.calls.public import public
from gaussjax.core.calls.pytree import saved_as
from gaussjax.core.checks.arguments import (
    GroupCount,
    Labels,
    Parameter,
    UncheckedRows,
    Weights,
)
from gaussjax.core.checks.arrays import ArrayLike
from gaussjax.core.checks.memory import refuse_oversized
from gaussjax.core.checks.shapes import expect_columns
from gaussjax.core.checks.values import check_choice, check_share
from gaussjax.core.numerics.floats import nonzero
from gaussjax.core.numerics.gram import reflected
from gaussjax.core.numerics.linalg import invert_lower
from gaussjax.core.transforms import tuning
from gaussjax.core.transforms.blocks import strips
from gaussjax.discriminant.classes import Classes
from gaussjax.discriminant.classifier import GenerativeClassifier
from gaussjax.discriminant.columns import Columns
from gaussjax.discriminant.factoring import Estimate, class_factors
from gaussjax.discriminant.present import with_priors_of_present_classes
from gaussjax.distributions.covariance.dense import Dense
from gaussjax.distributions.covariance.diagonal import Diagonal
from gaussjax.estimation.conjugate import NormalInverseWishart
from gaussjax.estimation.counting import require_counts
from gaussjax.estimation.shrinkage import TARGETS, shrink, shrunk_root

_STRUCTURES = ("full", "diagonal")


@saved_as("discriminant.QuadraticClassifier")
class QuadraticClassifier(GenerativeClassifier):
    """A generative classifier with a covariance for each class."""

    def _scorer(self, x: Array) -> tuple[Callable[[Array], Array], int]:
        expect_columns(x, d := len(self._live))
        if not isinstance(self._cov, Dense) or len(x) <= d:
            return self._joint, self.means.size
        # One product whitens a block for all classes. Each strip ends where the triangles do.
        centre = self.priors @ self.means
        inverses = jax.vmap(invert_lower)(self._cov.factor) * self._live
        offsets, half_log_dets = jnp.matvec(inverses, self.means - centre), self._half_log_dets()
        parts = [
            (inverses[:, i:j, :j].reshape(-1, j).T, offsets[:, i:j])
            for i, j in strips(d, tuning.CLASS_STRIP)
        ]

        def score(x: Array) -> Array:
            x = jnp.where(self._live, x - centre, 0)
            whites = ((x[:, : len(m)] @ m).reshape(len(x), *at.shape) - at for m, at in parts)
            squared = functools.reduce(jnp.add, ((white**2).sum(2) for white in whites))
            return self._log_joint(squared, self._live, half_log_dets)

        return score, self.means.size // 4


def _scatters(classes: Classes, structure: str) -> tuple[Array, Array]:
    """Each class's scatter, as a matrix or its diagonal, and the pooled diagonal."""
    check_choice("structure", structure, _STRUCTURES)
    if structure == "diagonal":
        squares = classes.squares()
        return squares, squares.sum(0)
    count, d = classes.means.shape
    refuse_oversized("A covariance for each class", d, classes.x.dtype, 4 * count, "columns")
    scatters = classes.scatters()
    return scatters, jnp.diag(scatters.sum(0))


def _per_class(values: Array, like: Array) -> Array:
    return values.reshape(-1, *[1] * (like.ndim - 1))


def _classifier(
    classes: Classes, priors: Array | None, estimate: Estimate, columns: Columns, **fields: Any
) -> QuadraticClassifier:
    usual = {"means": classes.means, "df": None, "_divisors": 0 * classes.counts, "unbiased": False}
    stack, columns = class_factors(classes, estimate, columns)
    return QuadraticClassifier(
        priors=classes.priors(priors),
        counts=classes.counts,
        _cov=(Diagonal if estimate.roots is None else Dense)(stack),
        tied=False,
        **usual | columns.fields | fields,  # type: ignore[arg-type]
    )


def _regularised(
    classes: Classes,
    priors: Array | None,
    structure: str,
    unbiased: bool,
    pooling: Array | float = 0.0,
    shrinkage: Array | float = 0.0,
    target: str = "diagonal",
) -> QuadraticClassifier:
    scatters, within = _scatters(classes, structure)
    columns = Columns.varying(classes, within)
    require_counts(classes.counts, classes.sizes, int(unbiased))
    divisors = jnp.maximum(classes.counts - unbiased, 0)
    own = scatters / _per_class(nonzero(divisors), scatters)
    pooled = scatters.sum(0) / nonzero(divisors.sum())
    diagonals = {"total": classes.total_variances(within), "unit": jnp.ones_like(within)}
    goal = diagonals.get(target, target)
    mixed = (1 - pooling) * own + pooling * pooled

    def roots() -> Array:
        each = classes.roots()
        shared = reflected(jax.lax.collapse(each, 0, 2)) * jnp.sqrt(
            pooling / nonzero(divisors.sum())
        )

        def one(root: Array, divisor: Array, cov: Array) -> Array:
            root = jnp.vstack([root * jnp.sqrt((1 - pooling) / nonzero(divisor)), shared])
            return shrunk_root(root, cov, shrinkage, goal)

        return jax.vmap(one)(each, divisors, mixed)

    covs = jax.vmap(lambda cov: shrink(cov, shrinkage, goal))(mixed)
    estimate = Estimate(covs, roots, shrinkage) if structure == "full" else Estimate(covs)
    plain = (structure == "full") & (pooling == 0) & (shrinkage == 0)
    return _classifier(
        classes, priors, estimate, columns, _divisors=plain * divisors, unbiased=unbiased
    )


def _conjugate(
    classes: Classes,
    priors: Array | None,
    structure: str,
    prior: NormalInverseWishart | str | None,
    integrated: bool,
) -> QuadraticClassifier:
    """Update one prior with each class, and take the posterior's mode or its predictive."""
    scatters, within = _scatters(classes, structure)
    columns, d = Columns.varying(classes, within), len(within)
    if isinstance(prior, NormalInverseWishart):
        expect_columns(classes.x, len(prior.loc))
        columns = columns._replace(live=jnp.ones(d, bool))
    else:
        total = nonzero(classes.total_variances(within))
        variances = jnp.where(within > 0, within / classes.counts.sum(), total)
        prior = NormalInverseWishart._around(classes.centre, variances)
    means, scales = jax.vmap(prior._given_moments)(classes.counts, classes.means, scatters)
    df = prior.df + classes.counts - (d - 1)
    if integrated:
        share = (1 + 1 / (prior.count + classes.counts)) / df
    else:
        share = 1 / prior._mode_divisor(classes.counts, diagonal=structure == "diagonal")

    def roots() -> Array:
        each = jax.vmap(prior._given_root)(classes.counts, classes.means, classes.roots())
        return each * _per_class(jnp.sqrt(share), each)

    estimate = Estimate(scales * _per_class(share, scales), roots if structure == "full" else None)
    return _classifier(
        classes, priors, estimate, columns, means=means, df=df if integrated else None
    )


@with_priors_of_present_classes
@public
@padded_fit()
def qda(
    x: UncheckedRows,
    labels: Labels,
    *,
    priors: Parameter = None,
    num_classes: GroupCount = None,
    weights: Weights = None,
    prior: NormalInverseWishart | str | None = None,
    structure: str = "full",
    unbiased: bool = False,
) -> QuadraticClassifier:
    """Quadratic discriminant analysis: a Gaussian for each class.

        p(class k | x) ∝ priorₖ N(x | μₖ, Σₖ)        Σₖ = the scatter within class k / Nₖ

    Args:
        x: The rows, ``(n, d)`` or ``(n,)``.
        labels: Each row's class, from 0. A class without rows gets probability 0.
        priors: The class probabilities, up to a factor: one for each label from 0, or for each
            that has rows. By default, their frequencies.
        num_classes: Needed only when ``labels`` is traced.
        weights: How many times each row counts.
        prior: For a MAP fit: a prior on each class's mean and covariance, or ``"auto"`` for the
            default of ``bayesian_qda``.
        structure: ``"full"``, or ``"diagonal"``, which costs O(nd).
        unbiased: Whether to divide each scatter by its count less 1.

    Examples:
        >>> fit = gj.qda([-1.0, 0.0, 1.0, -9.0, 0.0, 9.0], [0, 0, 0, 1, 1, 1])
        >>> print(fit.predict([0.5, -5.0, 5.0]))
        [0 1 1]
    """
    classes = Classes.checked(x, labels, weights, num_classes)
    if prior is None:
        return _regularised(classes, priors, structure, unbiased)
    if isinstance(prior, str):
        check_choice("prior", prior, ("auto",))
    if unbiased:
        raise ValueError("`unbiased` is for maximum likelihood, and cannot go with a `prior`.")
    return _conjugate(classes, priors, structure, prior, integrated=False)


class _QdaOptions(TypedDict, total=False):
    priors: ArrayLike | None
    num_classes: int | None
    weights: ArrayLike | None
    prior: NormalInverseWishart | str | None
    unbiased: bool


def naive_bayes(
    x: ArrayLike, labels: ArrayLike, **options: Unpack[_QdaOptions]
) -> QuadraticClassifier:
    """Gaussian naive Bayes: ``p(class k | x) ∝ priorₖ Πⱼ N(xⱼ | μₖⱼ, σₖⱼ²)``.

    It is ``qda`` with ``structure="diagonal"``, and takes the same ``x`` and ``labels``. The
    ``options`` are its ``priors``, ``num_classes``, ``weights``, ``prior`` and ``unbiased``.

    Examples:
        >>> fit = gj.naive_bayes([0.0, 2.0, 4.0, 10.0], [0, 0, 1, 1])
        >>> print(fit.variances.round(3).ravel())
        [1. 9.]
    """
    return qda(x, labels, structure="diagonal", **options)


@with_priors_of_present_classes
@public
@padded_fit()
def rda(
    x: UncheckedRows,
    labels: Labels,
    pooling: Parameter,
    shrinkage: Parameter = 0.0,
    *,
    priors: Parameter = None,
    num_classes: GroupCount = None,
    weights: Weights = None,
    target: str = "diagonal",
    structure: str = "full",
    unbiased: bool = False,
) -> QuadraticClassifier:
    """Regularised discriminant analysis, differentiable in ``pooling`` and ``shrinkage``.

        Σₖ(λ)    = (1 - λ) Σₖ + λ Σ        for a class's own Σₖ and the pooled Σ
        Σₖ(λ, γ) = (1 - γ) Σₖ(λ) + γ target

    ``x``, ``labels``, ``priors``, ``num_classes``, ``weights``, ``structure`` and ``unbiased`` are
    as in ``qda``.

    Args:
        pooling: λ, from 0, which is QDA, to 1, which is LDA.
        shrinkage: γ, from 0 to 1.
        target: The covariance's own ``"diagonal"``, Friedman's scaled ``"identity"``, the columns'
            ``"total"`` variances, or the ``"unit"`` matrix.

    Examples:
        >>> fit = gj.rda([0.0, 2.0, 4.0, 10.0], [0, 0, 1, 1], pooling=0.5)
        >>> print(fit.variances.round(3).ravel())  # 1 and 9, each halfway to 5
        [3. 7.]
    """
    check_share("pooling", pooling)
    check_share("shrinkage", shrinkage)
    check_choice("target", target, (*TARGETS, "total", "unit"))
    classes = Classes.checked(x, labels, weights, num_classes)
    return _regularised(classes, priors, structure, unbiased, pooling, shrinkage, target)


@with_priors_of_present_classes
@public
@padded_fit()
def bayesian_qda(
    x: UncheckedRows,
    labels: Labels,
    *,
    priors: Parameter = None,
    num_classes: GroupCount = None,
    weights: Weights = None,
    prior: NormalInverseWishart | None = None,
) -> QuadraticClassifier:
    """QDA with each class's mean and covariance integrated out, which leaves a Student-t.

    Class k has the density ``prior.update(its rows).predictive()``, so any number of rows will do.
    The default ``prior`` is centred on the data, is worth a hundredth of a row for the mean, has
    ``df = d + 2``, and expects each column to have its pooled variance within classes.
    ``x``, ``labels``, ``priors``, ``num_classes`` and ``weights`` are as in ``qda``.

    Examples:
        A class of one row has no covariance for ``qda`` to fit.

        >>> fit = gj.bayesian_qda([0.0, 1.0, 2.0, 9.0], [0, 0, 0, 1])
        >>> print(fit.df, fit.predict([1.5, 8.0]))
        [6. 4.] [0 1]
    """
    return _conjugate(Classes.checked(x, labels, weights, num_classes), priors, "full", prior, True)
