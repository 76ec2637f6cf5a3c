"""Shrinking a covariance towards a simple target, and choosing by how much."""

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.calls.padding import padded_fit
from gaussjax.core.calls.public import public
from gaussjax.core.checks.arguments import NumberOrName, Rows, Weights
from gaussjax.core.checks.values import check_choice, check_share
from gaussjax.core.numerics.floats import nonzero
from gaussjax.core.numerics.moments import scatter, variance, weighted_mean
from gaussjax.estimation.counting import require_counts

_RULES = ("ledoit-wolf", "oas")
TARGETS = ("diagonal", "identity")


def shrink(cov: Array, share: Array | float, target: str | Array) -> Array:
    """Move a matrix or a vector of variances that share of the way to a named or given diagonal."""
    goal = _goal(cov, target)
    return (1 - share) * cov + share * (jnp.diag(goal) if cov.ndim == 2 else goal)


def shrunk_root(root: Array, cov: Array, share: Array | float, target: str | Array) -> Array:
    """A root of the shrunk matrix, from the R with ``RᵀR = cov``."""
    return jnp.vstack([jnp.sqrt(1 - share) * root, jnp.diag(jnp.sqrt(share * _goal(cov, target)))])


def _goal(cov: Array, target: str | Array) -> Array:
    variances = jnp.diag(cov) if cov.ndim == 2 else cov
    named = {"diagonal": variances, "identity": jnp.full_like(variances, variances.mean())}
    return named[target] if isinstance(target, str) else target


@public
@padded_fit()
def shrinkage_intensity(
    x: Rows,
    shrinkage: NumberOrName = "ledoit-wolf",
    *,
    weights: Weights = None,
    target: str = "diagonal",
) -> Array:
    """The share δ that ``fit_gaussian`` would use in ``(1 - δ) cov + δ target``.

    Each rule estimates the δ with the least expected squared error.

    Args:
        x: The rows, ``(n, d)``.
        shrinkage: The rule, ``"ledoit-wolf"`` or ``"oas"``. A number comes back as it is.
        weights: How many times each row counts.
        target: ``"diagonal"`` or ``"identity"``, as in ``fit_gaussian``.

    Examples:
        These rows all bear out a correlation of 0.8, so it loses little.

        >>> x = [[-2.0, -1.0], [-1.0, -2.0], [1.0, 2.0], [2.0, 1.0]]
        >>> print(f"{gj.shrinkage_intensity(x):.2f}")
        0.14
    """
    check_choice("target", target, TARGETS)
    return intensity(shrinkage, x, weights, target)


def intensity(
    shrinkage: Array | str,
    x: Array,
    weights: Array,
    target: str,
    sums: Array | None = None,
    means: Array | int = 1,
) -> Array:
    """A user's ``shrinkage``: checked if it is a number, and chosen on the rows if it is a rule.

    ``sums`` is their scatter, if that is at hand, and ``means`` how many were taken from them.
    """
    if isinstance(shrinkage, str):
        check_choice("shrinkage", shrinkage, _RULES)
        require_counts(weights.sum(), (weights > 0).sum(), means)
        return _chosen(shrinkage, x, weights, target, sums)
    check_share("shrinkage", shrinkage)
    return shrinkage


def _chosen(rule: str, x: Array, weights: Array, target: str, sums: Array | None) -> Array:
    """The intensity of Ledoit and Wolf (2004), or the oracle approximation of Chen et al. (2010).

    For the diagonal target it is found on standardised columns, so units do not matter.
    """
    n, mean = weights.sum(), weighted_mean(x, weights)
    if sums is None and len(x) >= len(mean):
        sums = scatter(x, weights, mean)
    variances = variance(x, weights) if sums is None else jnp.diag(sums) / n
    d = ((variances > 0) | (target == "identity")).sum().astype(x.dtype)
    # Either way the mean variance becomes 1, which keeps fourth powers in range.
    unit = jax.lax.rsqrt(nonzero(shrink(variances, 1, target)))
    if sums is None:
        z = (x - mean) * unit
        energy = weights @ (z @ z.T / n) ** 2 @ weights
    else:
        energy = ((unit[:, None] * sums * unit / n) ** 2).sum()
    distance = energy - d  # the squared distance of z's covariance from the identity
    if rule == "oas":
        error = (energy + d**2) / (n + 1)
    else:
        error = (weights @ (((x - mean) * unit) ** 2).sum(1) ** 2 / n - energy) / n
    partial = error < distance
    return jnp.where(partial, jnp.maximum(error, 0) / jnp.where(partial, distance, 1), 1)
