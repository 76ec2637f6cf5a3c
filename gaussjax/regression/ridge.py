"""Ridge regression, and its exact leave-one-out error at many penalties."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.arguments import Parameter, Targets, UncheckedRows, Weights
from gaussjax.core.checks import check_penalty
from gaussjax.core.control import when
from gaussjax.core.derivatives import derived_as
from gaussjax.core.faults import Fault, require
from gaussjax.core.floats import eps, nonzero
from gaussjax.core.gram import Directions, directions, whitening
from gaussjax.core.linalg import times
from gaussjax.core.public import public
from gaussjax.regression.design import Design, LinearFit
from gaussjax.regression.normal_equations import Tall, Wide, at_solution, equations
from gaussjax.regression.refinement import refine

_GRID_SIZE = 50


class RidgeFit(LinearFit):
    """A ridge regression.

    Attributes:
        penalty: The penalty that it was fitted with.
        effective_df: The trace of the hat matrix, not counting the intercept.
    """

    penalty: Array
    effective_df: Array


class RidgeCVFit(RidgeFit):
    """The ridge regression with the least leave-one-out error.

    Attributes:
        penalties: The penalties that were tried.
        errors: For each, the weighted mean of the squared leave-one-out residuals. It is infinite
            where the other rows would not determine a row's prediction.
    """

    penalties: Array
    errors: Array


@public
def ridge(
    x: UncheckedRows,
    y: Targets,
    penalty: Parameter,
    *,
    weights: Weights = None,
    intercept: bool = True,
    standardize: bool = False,
) -> RidgeFit:
    """Minimise ``RSS + penalty * ‖coef‖²``, in time linear in the longer side of ``x``.

    ``penalty`` is scikit-learn's ``alpha``, and n times glmnet's ``lambda`` for standardised y.

    Args:
        x: The rows, ``(n, d)`` or ``(n,)``.
        y: The targets, ``(n,)``.
        penalty: A number, not negative.
        weights: They multiply the squared residuals. Weight 0 removes a row.
        intercept: Whether to fit one. It has no penalty.
        standardize: Whether the penalty is on the coefficients of columns of variance 1.
            ``coef`` is in the units of ``x`` either way.

    Examples:
        >>> print(gj.ridge([0.0, 1.0, 2.0], [0.0, 2.0, 4.0], penalty=2.0).coef.round(3))
        [1.]
    """
    check_penalty("penalty", penalty, ())
    system, squares = equations(Design.checked(x, y, weights, intercept), standardize)
    return RidgeFit(**_solve(system, squares, penalty))


def _solve(system: Tall | Wide, squares: Array, penalty: Array) -> dict[str, Any]:
    design, (coef, df, root, _, clear) = system.design, system.solve(penalty)
    if not design.wide:
        # A constant column's coefficient is 0. Refinement would give it that column's rounding.
        penalties, varies = penalty * system.scale**2, squares > 0
        rough, live = jnp.where(varies, jax.lax.stop_gradient(coef), 0), varies[:, None] * root
        coef = when(~clear, lambda: refine(design, rough, live, squares, penalties).coef, rough)
        coef = at_solution(coef, design, root, penalties)
    return design.line(coef) | {"penalty": penalty, "effective_df": jnp.maximum(df, 0)}


@public
def ridge_cv(
    x: UncheckedRows,
    y: Targets,
    penalties: Parameter = None,
    *,
    weights: Weights = None,
    intercept: bool = True,
    standardize: bool = False,
) -> RidgeCVFit:
    """Choose a ridge penalty by exact leave-one-out error, from one decomposition.

    By default there are 50 penalties, from a millionth to a thousand times the mean of the columns'
    sums of squares, and lower if a column is small. The other arguments are those of ``ridge``.
    Columns are standardised once, on all the rows.
    """
    design = Design.checked(x, y, weights, intercept)
    require(design.count > 1, Fault.NO_RESIDUAL_DF)
    system, squares = equations(design, standardize)
    if penalties is None:
        penalties = _grid(squares / system.scale**2, design.count)
    check_penalty("penalties", penalties, ("penalties",))
    fixed = jax.lax.stop_gradient((system, penalties))
    errors = derived_as(_errors_one_by_one, _errors(*fixed), system, penalties)
    # Rounding must not choose among equal errors. With a mean, those of two rows all are.
    least = errors <= errors.min() * (1 + max(16 * eps(x), 1e-8))
    least |= design.count <= 1 + intercept
    fields = _solve(system, squares, jnp.where(least, penalties, 0).max())
    return RidgeCVFit(**fields, penalties=penalties, errors=errors)


def _grid(squares: Array, count: Array) -> Array:
    typical = nonzero(squares.sum() / jnp.clip((squares > 0).sum(dtype=count.dtype), 1, count))
    least = jnp.minimum(1e-6 * typical, 1e-3 * jnp.where(squares > 0, squares, typical).min())
    return jnp.geomspace(least, 1e3 * typical, _GRID_SIZE, dtype=squares.dtype)


def _errors(system: Tall | Wide, penalties: Array) -> Array:
    """Every penalty is diagonal in the singular vectors, so together they cost a few products."""
    root = system.root(0.0)[0].upper
    if isinstance(system, Tall):
        found = directions(root / system.scale, len(system.design.x), system.offsets / system.scale)
        basis = found.vectors / system.scale[:, None] * (found.values > found.rounding)
    else:
        found = directions(root, len(system.scale))
        basis = found.vectors
    return _leave_one_out(system, basis, _gains(found, penalties))


def _gains(found: Directions, penalties: Array) -> Array:
    return 1 / nonzero(jnp.maximum(found.values, found.rounding)[:, None] ** 2 + penalties)


def _errors_one_by_one(errors: Array, system: Tall | Wide, penalties: Array) -> Array:
    """The same without singular vectors, which have no derivative where values repeat."""

    def one(penalty: Array) -> Array:
        root, gram = system.root(penalty)
        norms = nonzero(jnp.sqrt(jnp.diag(gram)))
        basis = whitening(root, gram, norms, max(system.design.x.shape)).matrix
        return _leave_one_out(system, basis, jnp.ones_like(basis[:, :1]))[0]

    return jax.lax.map(jax.checkpoint(one), penalties)


def _leave_one_out(system: Tall | Wide, basis: Array, gains: Array) -> Array:
    """The errors of the systems whose inverses are ``basis @ diag(gain) @ basis.T``."""
    design = system.design
    mass = design.weights.sum()
    if isinstance(system, Wide):
        basis -= system.idle @ basis
        alpha = basis @ (gains * (design.target @ basis)[:, None])
        return ((alpha / nonzero(basis**2 @ gains)) ** 2).sum(0) / mass

    def block(x: Array, y: Array, weights: Array) -> Array:
        turned = x @ basis
        room = 1 - weights[:, None] * (design.intercept / mass + turned**2 @ gains)
        known = room > math.sqrt(eps(x)) / 10
        missed = (y[:, None] - turned @ fits) / jnp.where(known, room, 1)
        return times(weights, jnp.where(known, missed**2, jnp.inf))

    fits = gains * (system.cross @ basis)[:, None]
    return design.sum(block, width=max(gains.shape)) / mass
