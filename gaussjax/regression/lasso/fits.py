"""The lasso at one penalty, along a path, and chosen by cross-validation."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.calls.padding import padded_fit
from gaussjax.core.calls.public import public
from gaussjax.core.calls.pytree import saved_as
from gaussjax.core.checks.arguments import (
    Folds,
    Integers,
    Parameter,
    Targets,
    UncheckedRows,
    Weights,
)
from gaussjax.core.checks.values import check_penalty
from gaussjax.folds import Validation, split_weights
from gaussjax.regression.design import Design, LinearFit
from gaussjax.regression.lasso.derivatives import differentiable
from gaussjax.regression.lasso.folds import shared_moments
from gaussjax.regression.lasso.path import default_depths, penalties_at, solve_path, solve_rows
from gaussjax.regression.lasso.problem import Moments, Problem
from gaussjax.regression.lasso.search import Folded, cross_validate
from gaussjax.regression.lasso.solver import Solved


@saved_as("regression.LassoFit")
class LassoFit(LinearFit):
    """A lasso or elastic net. Coefficients that the penalty removes are exactly 0.

    Attributes:
        penalty: The penalty that it was fitted with.
        max_penalty: The least single penalty at which every coefficient is 0.
        gap: The duality gap over the objective at zero. It bounds what is left to gain.
        converged: Whether the gap is below ``tol``, or only rounding is left.
        steps: How many steps the solver took.
    """

    penalty: Array
    max_penalty: Array
    gap: Array
    converged: Array
    steps: Array


@saved_as("regression.LassoPath")
class LassoPath(LinearFit):
    """As ``LassoFit``. ``coef``, ``intercept``, ``gap`` and predictions go by penalty."""

    penalties: Array
    max_penalty: Array
    gap: Array
    converged: Array
    steps: Array


@saved_as("regression.LassoCVFit")
class LassoCVFit(LassoFit):
    """The lasso with the least cross-validated error.

    Attributes:
        penalties: The penalties that were tried.
        errors: For each, the mean over folds of the held-out mean squared error.
        std_errors: The standard error of each of those means.
        one_se_penalty: The largest penalty whose error is within one of the least.
        path: The fits to all the rows.
    """

    penalties: Array
    errors: Array
    std_errors: Array
    one_se_penalty: Array
    path: LassoPath


@public
@padded_fit()
def lasso(
    x: UncheckedRows,
    y: Targets,
    penalty: Parameter,
    *,
    weights: Weights = None,
    l2: Parameter = 0.0,
    intercept: bool = True,
    standardize: bool = False,
    tol: Parameter = None,
    max_steps: Integers = None,
) -> LassoFit:
    """Minimise ``RSS + Σ penalty |coef| + l2 ‖coef‖²``. It is differentiable in every array.

    scikit-learn's ``Lasso(alpha)`` and glmnet's ``lambda`` are ``penalty / (2 n)``. For
    ``ElasticNet``, ``penalty = 2 n alpha l1_ratio`` and ``l2 = n alpha (1 - l1_ratio)``.

    Args:
        x: The rows, ``(n, d)`` or ``(n,)``.
        y: The targets, ``(n,)``.
        penalty: A number, or one for each column. A column with 0 is not penalised.
        weights: They multiply the squared residuals. Weight 0 removes a row.
        l2: A ridge penalty, which makes this the elastic net.
        intercept: Whether to fit one. It has no penalty.
        standardize: Whether the penalties are on the coefficients of columns of variance 1.
            ``coef`` is in the units of ``x`` either way.
        tol: Stop once ``gap`` is below this. By default, go on to the minimiser itself.
        max_steps: Stop after about this many. Without it, a plain call that does not converge
            raises ``gaussjax.ConvergenceError``.

    Examples:
        >>> x = np.array([[1.0, 1.0], [2.0, 0.0], [3.0, 0.0], [4.0, 1.0]])
        >>> slope, other = gj.lasso(x, [2.0, 4.0, 6.0, 8.1], penalty=1.3).coef
        >>> print(f"{slope:.3f} {other}")
        1.900 0.0
    """
    check_penalty("penalty", penalty, (), (x.shape[1],))
    problem = _problem(Design.checked(x, y, weights, intercept), l2, standardize)
    rows = penalty.reshape(1, -1)
    found = solve_rows(problem, rows, tol, max_steps)
    line = problem.design.line(differentiable(found.coef, problem, rows, l2)[0])
    return LassoFit(**line, **_report(found._replace(gap=found.gap[0]), problem), penalty=penalty)


@public
@padded_fit()
def lasso_path(
    x: UncheckedRows,
    y: Targets,
    penalties: Parameter = None,
    *,
    weights: Weights = None,
    l2: Parameter = 0.0,
    intercept: bool = True,
    standardize: bool = False,
    tol: Parameter = None,
    max_steps: Integers = None,
) -> LassoPath:
    """The lasso at each of ``penalties``, which may come in any order.

    By default there are 100, from ``max_penalty`` down to a thousandth of it, or to a hundredth
    with fewer rows than columns. ``x``, ``y``, ``weights``, ``l2``, ``intercept``, ``standardize``,
    ``tol`` and ``max_steps`` are as for ``lasso``.

    Examples:
        >>> path = gj.lasso_path([0.0, 1.0, 2.0], [0.0, 2.0, 4.0], penalties=[10.0, 4.0, 2.0])
        >>> print(path.coef[:, 0].round(2))  # 2 - penalty / 4, until that reaches 0
        [0.  1.  1.5]
    """
    problem = _problem(Design.checked(x, y, weights, intercept), l2, standardize)
    penalties = penalties_at(problem, default_depths(problem)) if penalties is None else penalties
    check_penalty("penalties", penalties, ("penalties",))
    found = solve_path(problem, penalties, tol, max_steps)
    coef = differentiable(found.coef, problem, penalties[:, None], l2)
    return _path(found._replace(coef=coef), problem, penalties)


@public
@padded_fit()
def lasso_cv(
    x: UncheckedRows,
    y: Targets,
    penalties: Parameter = None,
    *,
    folds: Folds = 5,
    weights: Weights = None,
    l2: Parameter = 0.0,
    intercept: bool = True,
    standardize: bool = False,
    tol: Parameter = None,
    max_steps: Integers = None,
) -> LassoCVFit:
    """Choose among ``penalties`` by cross-validation.

    The error is the mean over folds of the held-out mean squared error. Each fold is centred and
    standardised on its own rows, and its penalties are scaled by its share of the weight. ``x``,
    ``y``, ``weights``, ``l2``, ``intercept``, ``standardize``, ``tol`` and ``max_steps`` are as for
    ``lasso``.

    Args:
        penalties: Those to try. By default the search starts on those of ``lasso_path``, and goes
            on down for as long as a lower one could be better.
        folds: A count, for folds shuffled in a fixed way, or a matrix as from
            ``gaussjax.fold_weights``.

    Examples:
        >>> fit = gj.lasso_cv([0.0, 1.0, 2.0], [0.0, 2.0, 4.0], [10.0, 4.0, 2.0], folds=3)
        >>> print(fit.penalty, fit.coef.round(2))  # Without noise, the least penalty is best.
        2.0 [1.5]
    """
    design = Design.checked(x, y, weights, intercept)
    whole = _problem(design, l2, standardize, shared_moments(design)[0])
    if penalties is not None:
        check_penalty("penalties", penalties, ("penalties",))
    training, held_out = split_weights(folds, weights)
    folded = Folded(design, jnp.vstack([weights, training]), held_out, l2)
    penalties, (paths, errors) = cross_validate(
        folded, whole, penalties, standardize, tol, max_steps
    )
    path = _path(jax.tree.map(lambda part: part[0], paths), whole, penalties)
    scores = Validation.of(errors)
    best = jnp.argmin(scores.errors)
    return LassoCVFit(
        **design.line(path.coef[best]),
        penalty=penalties[best],
        max_penalty=path.max_penalty,
        gap=path.gap[best],
        converged=paths.converged.all(),
        steps=paths.steps.sum(dtype=jnp.int32),
        penalties=penalties,
        errors=scores.errors,
        std_errors=scores.std_errors,
        one_se_penalty=scores.within_one_std_error(penalties),
        path=path,
    )


def _problem(
    design: Design, l2: Array, standardize: bool, moments: Moments = Design.moments
) -> Problem:
    check_penalty("l2", l2, ())
    problem = Problem.of(design, l2, standardize, moments)
    design.require_in_range(problem.squares)
    return problem


def _report(found: Solved, problem: Problem) -> dict[str, Any]:
    fields = {"gap": found.gap, "converged": found.converged, "steps": found.steps}
    return fields | {"max_penalty": problem.max_penalty}


def _path(found: Solved, problem: Problem, penalties: Array) -> LassoPath:
    fields = problem.design.line(found.coef) | _report(found, problem)
    return LassoPath(**fields, penalties=penalties, _status=jnp.zeros((), penalties.dtype))
