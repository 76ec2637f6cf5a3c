"""Cubic splines."""

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.basis.base import Basis, ByColumn, check_size, varying_extent
from gaussjax.basis.faults import BasisFault
from gaussjax.basis.levels import quantiles
from gaussjax.core.calls.padding import padded_fit
from gaussjax.core.calls.public import public
from gaussjax.core.calls.pytree import saved_as
from gaussjax.core.checks.arguments import Rows, Weights
from gaussjax.core.checks.arrays import ArrayLike
from gaussjax.core.checks.faults import require
from gaussjax.core.numerics.lapack import solve_lower
from gaussjax.core.numerics.roots import qr


@public
def _spline(kind: type[Basis], knots: Rows) -> Basis:
    if len(knots) < 2:
        raise ValueError("`knots` needs at least the two ends of the range.")
    require(jnp.diff(knots, axis=0) > 0, BasisFault.NOT_INCREASING, "knots")
    return kind._assemble(knots=knots)


@saved_as("basis.CubicSpline")
class CubicSpline(ByColumn):
    """Cubic B-splines, less the first. Beyond the ends, the outer cubics go on.

    Args:
        knots: Increasing, with both ends: ``(k,)``, or ``(k, d)``. There are k + 1 functions.

    Examples:
        With no inner knot they are ``3 x (1 - x)²``, ``3 x² (1 - x)`` and ``x³``.

        >>> print(gj.basis.CubicSpline([0.0, 1.0])([0.5]))
        [[0.375 0.375 0.125]]
    """

    knots: Array

    def __init__(self, knots: ArrayLike) -> None:
        vars(self).update(vars(_spline(type(self), knots)))

    @staticmethod
    @public
    @padded_fit(passes=32)
    def from_data(x: Rows, size: int, *, weights: Weights = None) -> "CubicSpline":
        """``size`` functions, with knots at quantiles of each column's distinct values in ``x``.

        Rows whose ``weights`` are 0 are ignored.

        Examples:
            >>> print(gj.basis.CubicSpline.from_data([0.0, 1.0, 4.0], 4).knots[:, 0])
            [0. 1. 4.]
        """
        check_size(size, 3)
        varying_extent(x, weights)
        return CubicSpline(quantiles(x, weights, size - 1))._on(x, size)

    def _detail(self) -> Array:
        return jnp.diff(self.knots, axis=0).mean(0)

    def _expand(self, x: Array, knots: Array) -> Array:  # type: ignore[override]
        return _b_splines(x, knots)[:, 1:]


@saved_as("basis.NaturalSpline")
class NaturalSpline(ByColumn):
    """Cubic splines that are straight beyond the ends. Each is 1 at one knot and 0 at the others.

    Args:
        knots: Increasing, with both ends: ``(k,)``, or ``(k, d)``. There are k - 1 functions, as
            the first knot has none.

    Examples:
        With no inner knot, the one function is a straight line.

        >>> print(gj.basis.NaturalSpline([0.0, 1.0])([0.5, 2.0])[:, 0].round(2))
        [0.5 2. ]
    """

    knots: Array

    def __init__(self, knots: ArrayLike) -> None:
        vars(self).update(vars(_spline(type(self), knots)))

    @staticmethod
    @public
    @padded_fit(passes=32)
    def from_data(x: Rows, size: int, *, weights: Weights = None) -> "NaturalSpline":
        """``size`` functions, with knots at quantiles of each column's distinct values in ``x``.

        Rows whose ``weights`` are 0 are ignored.

        Examples:
            >>> print(gj.basis.NaturalSpline.from_data([0.0, 1.0, 4.0], 2).knots[:, 0])
            [0. 1. 4.]
        """
        check_size(size, 1)
        varying_extent(x, weights)
        return NaturalSpline(quantiles(x, weights, size + 1))._on(x, size)

    def _detail(self) -> Array:
        return jnp.diff(self.knots, axis=0).mean(0)

    def _expand(self, x: Array, knots: Array) -> Array:  # type: ignore[override]
        def slopes(x: Array, step: Array) -> tuple[Array, Array]:
            return jax.jvp(lambda x: _b_splines(x, knots), (x,), (step,))

        ends, gaps = knots[:: len(knots) - 1], jnp.diff(knots)[jnp.array([0, -1])]
        bends = jax.jvp(lambda x: slopes(x, gaps)[1], (ends,), (gaps,))[1]
        conditions = jnp.vstack([_b_splines(knots, knots), bends])
        cardinal = _inverse(conditions)[:, 1 : len(knots)]
        inside = jnp.where(x < ends[0], ends[0], jnp.where(x > ends[1], ends[1], x))
        return jnp.add(*slopes(inside, x - inside)) @ cardinal


def _inverse(matrix: Array) -> Array:
    q, r = qr(matrix)
    return solve_lower(r.T, q.T, transpose=True)


def _b_splines(x: Array, knots: Array) -> Array:
    """All k + 2 of them, by de Boor's recursion on the four that are not 0."""
    cell = jnp.searchsorted(knots[1:-1], x, side="right", method="compare_all")
    padded = jnp.pad(knots, 3, mode="edge")
    near = [padded[cell + k] for k in range(1, 7)]
    values = [jnp.ones_like(x)]
    for degree in (1, 2, 3):
        raised = [jnp.zeros_like(x)]
        for k, value in enumerate(values):
            left, right = near[3 + k - degree], near[3 + k]
            raised[k] += value * ((right - x) / (right - left))
            raised.append(value * ((x - left) / (right - left)))
        values = raised
    offset = jnp.arange(len(knots) + 2) - cell[:, None]
    return sum((jnp.where(offset == k, v[:, None], 0) for k, v in enumerate(values)), x[:0].sum())
