"""One Gaussian from complete rows."""

import jax.numpy as jnp
from jax import Array

from gaussjax.core.calls.padding import padded_fit
from gaussjax.core.calls.public import public
from gaussjax.core.checks.arguments import NumberOrName, UncheckedRows, Weights
from gaussjax.core.checks.faults import InputFault, require
from gaussjax.core.checks.rounding import given_eps
from gaussjax.core.checks.values import all_finite, check_choice, require_in_range
from gaussjax.core.numerics.floats import safe_sqrt
from gaussjax.core.numerics.gram import reflected
from gaussjax.core.numerics.moments import scatter, variance, weighted_mean
from gaussjax.distributions.covariance import given
from gaussjax.distributions.covariance.dense import Dense
from gaussjax.distributions.covariance.diagonal import Diagonal
from gaussjax.distributions.gaussian import Gaussian
from gaussjax.estimation import shrinkage as shrinking
from gaussjax.estimation.conjugate import NormalInverseWishart
from gaussjax.estimation.counting import require_counts
from gaussjax.estimation.dependence import Rounding, eliminated
from gaussjax.estimation.faults import EstimationFault


@public
@padded_fit()
def fit_gaussian(
    x: UncheckedRows,
    *,
    weights: Weights = None,
    structure: str = "full",
    shrinkage: NumberOrName = 0.0,
    target: str = "diagonal",
    prior: NormalInverseWishart | None = None,
    unbiased: bool = False,
    allow_singular: bool = False,
) -> Gaussian:
    """Fit a Gaussian by maximum likelihood, or by MAP if there is a prior.

        mean = Σ wᵢ xᵢ / N        cov = Σ wᵢ (xᵢ - mean) (xᵢ - mean)ᵀ / N        N = Σ wᵢ

    Args:
        x: The rows, ``(n, d)`` or ``(n,)``.
        weights: How many times each row counts.
        structure: ``"full"``, or ``"diagonal"`` or ``"spherical"``, which cost O(nd).
        shrinkage: The share of the way to move the covariance to ``target``: a number from 0 to
            1, or ``"ledoit-wolf"`` or ``"oas"`` to choose it from the data.
        target: ``"diagonal"``, the covariance's own, with which units do not matter; or
            ``"identity"``, scaled to the mean variance, which gives scikit-learn's numbers.
        prior: Without full structure, each column gets its one-dimensional marginal of this.
        unbiased: Whether to divide the scatter by N - 1, not N.
        allow_singular: Whether a singular covariance is an answer, not an error.

    Examples:
        >>> gj.fit_gaussian([[0.0, 1.0], [2.0, 1.0], [1.0, 4.0]], structure="diagonal")
        Gaussian(mean=[1, 2], cov=[0.666667, 2])
    """
    check_choice("structure", structure, ("full", "diagonal", "spherical"))
    check_choice("target", target, shrinking.TARGETS)
    if prior is not None and unbiased:
        raise ValueError("`unbiased` is for maximum likelihood, and cannot go with a `prior`.")
    n, centre = weights.sum(), weighted_mean(x, weights)
    sums = scatter(x, weights, centre) if structure == "full" else None
    shrinkage = shrinking.intensity(shrinkage, x, weights, target, sums)

    rows = (weights > 0).sum()
    if prior is None:
        require(rows > 0, InputFault.NO_ROWS)
        require_counts(n, rows, int(unbiased))
        require(n > unbiased, EstimationFault.TOO_FEW_ROWS, 2)
        mean, cov = centre, variance(x, weights) if sums is None else sums / n
        require_in_range("x", x, weights, mean, given.variances_in(cov))
        cov *= n / (n - 1) if unbiased else 1
    else:
        require(all_finite(x), InputFault.NOT_FINITE, "x")
        mean, cov = prior._posterior_mode(x, weights, diagonal=structure != "full")
    cov = jnp.full_like(cov, cov.mean()) if structure == "spherical" else cov
    shrunk, spacing = shrinking.shrink(cov, shrinkage, target), given_eps("x")
    variances = given.variances_in(shrunk)

    def from_rows() -> tuple[Array, Rounding]:
        root, rounding = (
            reflected(x, weights=weights, centre=centre),
            Rounding.of(x, weights, spacing),
        )
        if prior is None:
            root /= jnp.sqrt(n - unbiased)
        else:
            root = prior._given_root(n, centre, root) / jnp.sqrt(prior._mode_divisor(n))
        plain = (prior is None) & (shrinkage == 0)
        rounding = rounding._replace(relative=plain * rounding.relative)
        return shrinking.shrunk_root(root, cov, shrinkage, target), rounding

    if prior is None and not allow_singular:
        needed = jnp.where((structure == "full") & (shrinkage == 0), len(mean) + 1, 2)
        require(rows >= needed, EstimationFault.TOO_FEW_ROWS, needed)
    require(variances < jnp.inf, InputFault.OVERFLOW, "x")
    require(
        allow_singular | (variances > 0), EstimationFault.CONSTANT_COLUMN, jnp.argmin(variances)
    )
    if shrunk.ndim == 1:
        return Gaussian._of(mean, Diagonal(safe_sqrt(shrunk)), allow_singular)
    found = eliminated(shrunk, jnp.hypot(centre, jnp.sqrt(variances)), spacing, from_rows)
    if allow_singular:
        return Gaussian._of(mean, Dense(found.singular_factor), True)
    require(~found.dependent, EstimationFault.DEPENDENT_COLUMNS)
    return Gaussian._of(mean, Dense(found.factor))
