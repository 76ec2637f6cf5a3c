"""Solutions whose coefficients nearly cancel, for which a stored Hessian has too few digits."""

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.checks.faults import require
from gaussjax.core.checks.rounding import eps
from gaussjax.core.transforms.control import when
from gaussjax.regression.faults import RegressionFault
from gaussjax.regression.lasso.hessians import Stored
from gaussjax.regression.lasso.problem import Problem

# Standardised coefficients this large nearly cancel. Exact copies of columns do not lead to them.
_FAR = 300.0
_PASSES = 6


def refined(problem: Problem, hessian: Stored, coef: Array, thresholds: Array) -> Array:
    """Each lane's ``coef``, after Newton steps on its support with gradients from the rows.

    It is a fault to have gone far out along a direction in which the Hessian has no curvature.
    """
    sizes = jnp.linalg.norm(coef, axis=1)

    def refine(coef: Array, thresholds: Array, size: Array) -> tuple[Array, Array]:
        solve = hessian.solver(coef != 0)

        def newton(_: int, found: Array) -> Array:
            slopes = problem.design.correlate(problem.in_data_units(found))[0]
            correlations = slopes * problem.per_unit / problem.size - problem.ridge * found
            moved = found + solve(correlations - jnp.sign(found) * thresholds)
            return jnp.where(
                ((moved * found > 0) | (thresholds == 0) | (found == 0)).all(), moved, found
            )

        free = (coef != 0) | (thresholds < 128 * eps(coef) * size)
        return jax.lax.fori_loop(0, _PASSES, newton, coef), hessian.flat_direction(free)

    def lane(parts: tuple[Array, Array, Array]) -> tuple[Array, Array]:
        return when(parts[2] > _FAR, lambda: refine(*parts), (parts[0], jnp.zeros_like(parts[0])))

    coef, flat = when(
        sizes.max() > _FAR,
        lambda: jax.lax.map(lane, (coef, thresholds, sizes)),
        (coef, jnp.zeros_like(coef)),
    )
    require(
        (flat**2).sum(1) < 1 / 4, RegressionFault.NEARLY_DEPENDENT, jnp.argmax(jnp.abs(flat).max(0))
    )
    return coef
