"""Estimates that take weights for numbers of rows, and so depend on their scale."""

from jax import Array

from gaussjax.core.checks.faults import require
from gaussjax.estimation.faults import EstimationFault

# Weights that were scaled to add up to 1, and then printed, miss it by less than this.
_LEAST_FREEDOM = 0.1


def require_counts(weight: Array, rows: Array, means: Array | int) -> None:
    """Check that rows of this total weight still count for something after fitting ``means``.

    That there are too few rows, whatever their weights, is for the caller to say.
    """
    require(
        (weight - means > _LEAST_FREEDOM) | (rows <= means) | (means == 0),
        EstimationFault.LIGHT_WEIGHTS,
    )
