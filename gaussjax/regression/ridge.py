"""Ridge regression, and its exact leave-one-out error at many penalties."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.calls.padding import padded_fit
from gaussjax.core.calls.public import public
from gaussjax.core.calls.pytree import saved_as
from gaussjax.core.checks.arguments import Parameter, Targets, UncheckedRows, Weights
from gaussjax.core.checks.faults import require
from gaussjax.core.checks.rounding import eps, given_eps
from gaussjax.core.checks.values import check_penalty
from gaussjax.core.numerics.floats import nonzero
from gaussjax.core.transforms.control import rarely
from gaussjax.regression.design import Design, LinearFit, varies
from gaussjax.regression.faults import RegressionFault
from gaussjax.regression.leave_one_out import Spectrum, differentiable
from gaussjax.regression.normal_equations import Tall, Wide, at_solution, equations
from gaussjax.regression.refinement import refine

_GRID_SIZE = 50
_DECADES = 10.0  # the most that the final grid covers
_EQUAL = 1e-8  # Errors that differ by this share are equal: rounding must not choose among them.


@saved_as("regression.RidgeFit")
class RidgeFit(LinearFit):
    """A ridge regression.

    Attributes:
        penalty: The penalty that it was fitted with.
        effective_df: The trace of the hat matrix, not counting the intercept.
    """

    penalty: Array
    effective_df: Array


@saved_as("regression.RidgeCVFit")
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
@padded_fit()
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
    design = system.design
    solution = system.solve(penalty, 0.0 if design.wide else given_eps("x"))
    coef, root, clear = solution.coef, solution.inverse_root, solution.clear
    if not design.wide:
        # A constant column's coefficient is 0. Refinement would give it that column's rounding.
        penalties = penalty * system.scale**2
        used = varies(squares, design.centre, design.weights.sum())
        rough = jnp.where(used, jax.lax.stop_gradient(coef), 0)
        live = jnp.where(used[:, None], root, 0)
        coef = rarely(~clear, lambda: refine(design, rough, live, squares, penalties).coef, rough)
        coef = at_solution(coef, design, root, penalties)
    return design.line(coef) | {"penalty": penalty, "effective_df": jnp.maximum(solution.df, 0)}


@public
@padded_fit(passes=4)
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

    The error is the mean of ``(eᵢ / (1 - hᵢ))²``, for the residuals e and the leverages h.

    Args:
        x: The rows, ``(n, d)`` or ``(n,)``.
        y: The targets, ``(n,)``.
        penalties: Those to try. By default every penalty that changes the fit is searched, from far
            below the least squared singular value to far above the greatest, and 50 around the
            best are reported.
        weights: They multiply the squared residuals. Weight 0 removes a row.
        intercept: Whether to fit one. It has no penalty.
        standardize: As for ``ridge``. Columns are standardised once, on all the rows.

    Examples:
        >>> fit = gj.ridge_cv([0.0, 1.0, 2.0], [0.0, 2.0, 4.0], penalties=[0.5, 2.0])
        >>> print(fit.errors.round(2), fit.penalty)
        [1.5  3.84] 0.5
    """
    design = Design.checked(x, y, weights, intercept)
    require(design.count > 1, RegressionFault.NO_RESIDUAL_DF)
    system, squares = equations(design, standardize)
    spectrum = Spectrum.of(system, given_eps("x"))
    if penalties is None:
        sizes = squares / system.scale**2
        typical = nonzero(sizes.sum() / jnp.clip((sizes > 0).sum(dtype=x.dtype), 1, design.count))
        powers, errors = _search(spectrum, jax.lax.stop_gradient(typical))
        penalties = typical * 10**powers
    else:
        check_penalty("penalties", penalties, ("penalties",))
        errors = spectrum.errors(jax.lax.stop_gradient(penalties))
    errors = differentiable(errors, system, penalties)
    # With a mean, the errors of two rows are all equal.
    least = _is_least(errors) | (design.count <= 1 + intercept)
    fields = _solve(system, squares, jnp.where(least, penalties, 0).max())
    return RidgeCVFit(**fields, penalties=penalties, errors=errors)


def _is_least(errors: Array) -> Array:
    return errors <= errors.min() * (1 + _EQUAL)


class _Grid(NamedTuple):
    next_start: Array
    next_end: Array
    powers: Array
    errors: Array


def _search(spectrum: Spectrum, typical: Array) -> tuple[Array, Array]:
    """Penalties, as powers of 10 times ``typical``, and their errors.

    If the whole range is long, it is surveyed first. A grid's ends are whole powers, so it moves
    with the data only as ``typical`` does.
    """
    low, high = (jnp.rint(jnp.log10(end / typical)) for end in _range(spectrum, typical))

    def step(grid: _Grid) -> _Grid:
        start, end = grid.next_start, grid.next_end
        powers = jnp.linspace(start, end, _GRID_SIZE, dtype=start.dtype)
        errors = spectrum.errors(typical * 10**powers)
        best = jnp.rint(jnp.where(_is_least(errors), powers, low).max())
        start = jnp.clip(best - _DECADES / 2, low, high - _DECADES)
        return _Grid(start, start + _DECADES, powers, errors)

    def too_wide(grid: _Grid) -> Array:
        return grid.powers[-1] - grid.powers[0] > _DECADES + 0.5

    blank = jnp.full(_GRID_SIZE, jnp.inf, typical.dtype)
    grid = jax.lax.while_loop(too_wide, step, _Grid(low, high, blank.at[0].set(0), blank))
    return grid.powers, grid.errors


def _range(spectrum: Spectrum, typical: Array) -> tuple[Array, Array]:
    """The penalties beyond which the error changes by a thousandth at most.

    A penalty leaves ``penalty / value²`` of each effect unfitted, which must be lost in the noise.
    """
    values, real = spectrum.values, spectrum.real
    explained = jnp.where(real, spectrum.effects**2, 0).sum()
    noise = 1 - explained / nonzero(spectrum.system.design.energy)
    noise = jnp.where(noise > 1e3 * eps(noise), jnp.sqrt(noise), eps(noise))
    least = 1e-3 * noise * jnp.where(real, values**2, typical).min()
    # The penalty must stand clear of the rounding in a direction that the rows do not determine.
    floor = jnp.where(values < 4 * spectrum.rounding, 4 * spectrum.rounding, 0).max() ** 2
    least = jnp.maximum(least, jnp.maximum(floor, jnp.finfo(least.dtype).tiny / eps(least)))
    return least, 1e4 * jnp.maximum(values[0] ** 2, typical)
