"""Fitting by ordinary least squares."""

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.calls.padding import padded_fit
from gaussjax.core.calls.public import public
from gaussjax.core.checks.arguments import Targets, UncheckedRows, Weights
from gaussjax.core.checks.rounding import eps, given_eps
from gaussjax.core.checks.values import check_choice
from gaussjax.core.numerics.floats import nonzero
from gaussjax.core.numerics.linalg import times
from gaussjax.core.transforms.control import when
from gaussjax.core.transforms.derivatives import derived_as
from gaussjax.regression.design import Design, varies
from gaussjax.regression.estimable import RowSpace
from gaussjax.regression.inference import FTest, OLSFit
from gaussjax.regression.leverage import Hat
from gaussjax.regression.normal_equations import at_solution, equations
from gaussjax.regression.refinement import refine
from gaussjax.regression.rounding import column_rounding
from gaussjax.regression.sandwich import POWERS, sandwich

__all__ = ["FTest", "OLSFit", "ols"]


@public
@padded_fit()
def ols(
    x: UncheckedRows,
    y: Targets,
    *,
    weights: Weights = None,
    intercept: bool = True,
    robust: str | None = None,
) -> OLSFit:
    """Minimise ``RSS = Σ wᵢ (yᵢ - intercept - xᵢᵀ coef)²``, to all the digits that the data hold.

    Args:
        x: The rows, ``(n, d)`` or ``(n,)``. Columns may depend on each other.
        y: The targets, ``(n,)``.
        weights: Row i has noise ``noise / weights[i]``. Weight 0 removes it.
        intercept: Whether to fit one.
        robust: ``"HC0"`` to ``"HC3"``, for errors that allow each row its own noise.

    Examples:
        >>> fit = gj.ols([0.0, 1.0, 2.0, 3.0], [1.1, 2.9, 5.1, 6.9])
        >>> print(f"{fit.coef[0]:.2f} ± {fit.std_errors[1]:.2f}")
        1.96 ± 0.06
    """
    if robust is not None:
        check_choice("robust", robust, tuple(POWERS))
    design, spacing = Design.checked(x, y, weights, intercept), given_eps("x")
    system, squares = equations(design, standardize=True)
    zero, mass = jnp.zeros((), x.dtype), weights.sum()
    solution = system.solve(zero, spacing)
    coef, root = solution.coef, solution.inverse_root
    if design.wide:
        line, rss = design.line(coef), design.correlate(coef)[1]
    else:
        exact = refine(design, coef, root, squares, zero)
        coef = at_solution(exact.coef, design, root, zero)
        line = design.line(coef)
        line["intercept"], rss = derived_as(
            lambda _, design, coef: (design.line(coef)["intercept"], design.correlate(coef)[1]),
            (exact.intercept, exact.rss),
            design,
            coef,
        )
    rank = jax.lax.stop_gradient(solution.df) + float(intercept)
    df = jnp.maximum(design.count - rank, 1)
    spread, far = rss / df, None
    if robust:
        hat = Hat(design, root, coef, jnp.zeros_like(coef))
        spread, far = sandwich(hat, POWERS[robust], design.count / df if robust == "HC1" else 1.0)
    total, constant = design.energy, None
    if not intercept:
        constant = _constant(design, root, squares, spacing)
        total = jnp.where((constant != 0).any(), Design.of(x, y, weights, True).energy, total)

    scale = jnp.where(varies(squares, design.centre, mass), system.scale, abs(design.centre))
    space = RowSpace.of(solution.span, nonzero(scale), solution.slack, design.count)
    fit = OLSFit(
        **line,
        rss=rss,
        r_squared=1 - rss / nonzero(total),
        rank=rank.astype(jnp.int32),
        residual_df=(weights > 0).sum().astype(jnp.int32) - rank.astype(jnp.int32),
        undetermined=jnp.pad(space.loose_columns(root), (int(intercept), 0)),
        _mass=mass,
        _log_weights=design.log_weights,
        _inverse_root=root,
        _spread=spread,
        has_intercept=intercept,
        robust=robust,
        _space=space,
        _far=far,
        _constant=constant,
    )
    if not intercept:
        return fit
    first = jnp.eye(1, len(coef) + 1, dtype=x.dtype)
    loose = fit._excludes(first, jnp.zeros_like(first))
    return fit._with(undetermined=fit.undetermined.at[:1].set(loose))


def _constant(design: Design, root: Array, squares: Array, spacing: float) -> Array:
    """The whitened parameters that fit a target of ones to within rounding, or else 0."""
    whitened = times(design.weights, design.x) @ root
    ones, root, squares, start = jax.lax.stop_gradient(
        (design._with(y=jnp.ones_like(design.y)), root, squares, whitened)
    )

    def correct(_: int, state: tuple[Array, Array]) -> tuple[Array, Array]:
        slopes, rss = ones.correlate(state[0])
        return state[0] + root @ (slopes @ root), rss

    def is_fitted() -> Array:
        coef, rss = jax.lax.fori_loop(0, 4, correct, (root @ start, ones.energy))
        rounding = 8 * eps(rss) * jnp.sqrt(squares)
        if spacing > eps(rss):
            rounding += 2 * column_rounding(ones.x, ones.weights, spacing)
        return jnp.sqrt(rss) <= rounding @ jnp.abs(coef)

    spanned = when(start @ start > ones.energy / 2, is_fitted, jnp.array(False))
    return jnp.where(spanned, whitened, 0)
