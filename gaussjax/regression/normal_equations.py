"""Least squares with a ridge penalty: on the columns' Gram matrix if tall, else on the rows'."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.checks.faults import require
from gaussjax.core.checks.rounding import eps
from gaussjax.core.numerics.floats import nonzero, safe_sqrt
from gaussjax.core.numerics.gram import (
    DATA_MARGIN,
    Root,
    gram_root,
    may_be_rounding,
    reflected,
    reflected_columns,
    whitening,
)
from gaussjax.core.numerics.linalg import times
from gaussjax.core.transforms.control import rarely
from gaussjax.core.transforms.derivatives import Push, with_rule
from gaussjax.regression.design import Design, varies
from gaussjax.regression.faults import RegressionFault
from gaussjax.regression.rounding import half_ulps, telling_rounding


class Tall(NamedTuple):
    """The equations ``(XᵀX + penalty scale²) coef = Xᵀy``."""

    design: Design
    scale: Array
    gram: Array
    cross: Array

    def root(self, penalty: Array | float) -> tuple[Root, Array]:
        """The root of the system's matrix, and that matrix."""
        design, gram = self.design, self.gram + jnp.diag(penalty * self.scale**2)

        def accurately() -> Array:
            extra = jnp.diag(jnp.sqrt(penalty) * self.scale)
            return reflected(design.x, extra, weights=design.weights, centre=design.centre)

        return gram_root(gram, accurately), gram

    @property
    def offsets(self) -> Array:
        """The length that centring took from each column. From a constant, it took it exactly."""
        lengths = jnp.sqrt(self.design.weights.sum()) * jnp.abs(self.design.centre)
        return jnp.where(jnp.diag(self.gram) > 0, lengths, 0)

    def blur(self, root: Root, spacing: float, wanted: Array | bool = True) -> Array:
        """The length of each column's rounding as it was given, or 0 if that cannot matter."""
        design, squares = jax.lax.stop_gradient((self.design, jnp.diag(self.gram)))
        if spacing <= eps(squares):  # The arithmetic rounds as much.
            return jnp.zeros_like(squares)
        bound = spacing / 2 * (jnp.sqrt(squares) + jax.lax.stop_gradient(self.offsets))
        return rarely(
            wanted & may_be_rounding(root, bound),
            lambda: telling_rounding(design, spacing),
            jnp.zeros_like(squares),
        )

    def solve(self, penalty: Array, spacing: float = 0.0) -> "Solution":
        """Without a penalty, directions within the rounding of floats of ``spacing`` are null."""
        root, gram = self.root(penalty)
        blur = self.blur(root, spacing, penalty == 0)
        _require_above_rounding(self.design, jnp.diag(self.gram), blur)
        norms = nonzero(jnp.sqrt(jnp.diag(gram)))
        found = whitening(root, gram, norms, self.design.count, self.offsets, blur)
        require(
            found.doubtful < 0, RegressionFault.NEARLY_DEPENDENT, jnp.maximum(found.doubtful, 0)
        )
        matrix, penalties = found.matrix, penalty * self.scale**2
        df = jnp.rint((found.span**2).sum()) - penalties @ (matrix**2).sum(1)
        slack = found.slack * jnp.sqrt(self.design.weights.sum())
        return Solution(matrix @ (self.cross @ matrix), df, matrix, found.span, root.clear, slack)


def _require_above_rounding(design: Design, squares: Array, blur: Array) -> None:
    """Check that no column that varies would be taken for a constant."""
    lost = varies(squares, design.centre, design.weights.sum())
    lost &= jnp.sqrt(squares) < DATA_MARGIN * blur
    require(~lost, RegressionFault.ROUNDED_AWAY, jnp.argmax(lost))


def at_solution(coef: Array, design: Design, matrix: Array, penalties: Array) -> Array:
    """Give the solution of a tall system its derivatives. ``matrix`` whitens the system."""

    def rule(push: Push, coef: Array, _: Design, __: Array, matrix: Array) -> Array:
        # ``Xᵀ(y - X coef) - penalties coef`` stays 0, so ``coef`` moves to undo its change.
        change = push(lambda design, penalties, _: design.correlate(coef)[0] - penalties * coef)
        return matrix @ (change @ matrix)

    return with_rule(rule, coef, design, penalties, matrix)


class Wide(NamedTuple):
    """The equations ``(Z Zᵀ + penalty) α = y``, for the scaled rows Z. Then ``coef`` is ``Zᵀα``.

    Centring and weights of 0 leave directions in which neither Z nor y has any part. Filling those
    in changes no answer, and keeps the matrix from being singular.
    """

    design: Design
    scale: Array
    rows: Array
    gram: Array

    @property
    def idle(self) -> Array:
        """The projection on those directions."""
        weights = self.design.weights
        unit = self.design.intercept * safe_sqrt(weights / weights.sum())
        return jnp.outer(unit, unit) + jnp.diag(weights == 0)

    @property
    def fill(self) -> Array:
        return jax.lax.stop_gradient(nonzero(jnp.trace(self.gram) / self.design.count))

    def root(self, penalty: Array | float) -> tuple[Root, Array]:
        """The root of the system's matrix, and that matrix."""
        identity = jnp.eye(len(self.gram), dtype=self.gram.dtype)
        gram = self.gram + penalty * identity + self.fill * self.idle

        def accurately() -> Array:
            return reflected_columns(self.rows, penalty**0.5 * identity, self.fill**0.5 * self.idle)

        return gram_root(gram, accurately), gram

    def blur(self, spacing: float) -> Array:
        """The length of each row's rounding as it was given, for standardised columns."""
        design, scale, rows = jax.lax.stop_gradient((self.design, self.scale, self.rows))
        squares = (rows**2).sum(0) * scale**2
        errors = jnp.sqrt(design.weights)[:, None] * half_ulps(design.x, spacing)
        if spacing > eps(rows):
            _require_above_rounding(design, squares, jnp.linalg.norm(errors, axis=0))
        return jnp.linalg.norm(jnp.where(squares > 0, errors / scale, 0), axis=1)

    def solve(self, penalty: Array, spacing: float = 0.0) -> "Solution":
        """As for ``Tall``. A ``spacing`` is for standardised columns and no penalty."""
        root, gram = self.root(penalty)
        blur = self.blur(spacing) if spacing else jnp.zeros_like(gram[0])
        found = whitening(root, gram, jnp.sqrt(self.fill), len(self.scale), blur=blur)
        matrix, target = found.matrix - self.idle @ found.matrix, self.design.target
        alpha, coef = jnp.zeros_like(target), jnp.zeros_like(self.scale)
        for step in range(2):  # The second pass restores what the long columns cancelled.
            left = target - times(self.rows, coef) - penalty * alpha if step else target
            change = matrix @ (left @ matrix)
            coef += times(change, self.rows)
            # The correction must be added to the very number that it was found for.
            alpha, coef = jax.lax.optimization_barrier((alpha + change, coef))
        rank = jnp.rint((found.span**2).sum() - jnp.trace(self.idle))
        span = self.rows.T @ matrix
        inverse_root = span @ matrix.T / self.scale[:, None]
        df = rank - penalty * (matrix**2).sum()
        slack = jnp.linalg.norm(blur) + 16 * eps(gram) * jnp.sqrt(jnp.trace(self.gram))
        slack = jnp.full_like(self.scale, slack)
        return Solution(coef / self.scale, df, inverse_root, span, root.clear, slack)


class Solution(NamedTuple):
    """A solved system. ``inverse_root`` and ``span`` have their meanings only without a penalty."""

    coef: Array
    df: Array  # the trace of the hat matrix, less the intercept's part
    inverse_root: Array  # W, with W Wᵀ the pseudoinverse of XᵀX
    span: Array  # orthonormal columns that span the standardised rows
    clear: Array  # whether the system was far from singular
    slack: Array  # how far rounding may have moved ``span``: see ``RowSpace``


def equations(design: Design, standardize: bool) -> tuple[Tall | Wide, Array]:
    """The smaller system, and each column's sum of squares."""
    if design.wide:
        rows, squares, _ = design.centred()
    else:
        gram, cross = design.moments()
        squares = jnp.diag(gram)
    design.require_in_range(squares)
    scale = design.scale(squares) if standardize else jnp.ones_like(squares)
    if not design.wide:
        return Tall(design, scale, gram, cross), squares
    rows = rows / scale if standardize else rows
    return Wide(design, scale, rows, rows @ rows.T), squares
