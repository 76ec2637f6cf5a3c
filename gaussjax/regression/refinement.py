"""Iterative refinement of least squares, with residuals in more than the working precision.

Each number is split into a coarse part on a grid and a small rest. Sums of products of coarse
parts are exact, so only the rest is rounded, and ordinary matrix products do all the work.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.checks.rounding import eps
from gaussjax.core.numerics.floats import nonzero
from gaussjax.core.numerics.linalg import times
from gaussjax.core.transforms.blocks import sum_in_blocks
from gaussjax.regression.design import Design
from gaussjax.regression.rounding import power_of_two_below

_MAX_PASSES = 5


class Line(NamedTuple):
    coef: Array
    intercept: Array
    rss: Array


class _Pass(NamedTuple):
    line: Line
    gain: Array  # by how much its correction lowered the loss
    number: Array


def _grid(size: Array, terms: Array) -> Array:
    """A power of 2 such that ``terms`` products of its multiples, up to ``size``, sum exactly."""
    multiples = jnp.maximum(power_of_two_below(jnp.sqrt(2 / (eps(size) * terms))), 1)
    return 2 * power_of_two_below(nonzero(size)) / multiples


def _split(value: Array, grid: Array) -> tuple[Array, Array]:
    coarse = jnp.rint(value * (1 / grid)) * grid
    return coarse, value - coarse


def _slopes(design: Design, line: Line, x_size: Array, y_size: Array) -> tuple[Array, Array, Array]:
    """``Xᵀr`` on uncentred columns, the sum of the residuals r, and the RSS."""
    terms = jnp.maximum(design.count, design.x.shape[1])
    x_grid, y_grid = _grid(x_size, terms), _grid(y_size, terms)
    product_grid = _grid(jnp.abs(line.coef * x_grid).max(), terms)
    coef = jnp.stack(_split(line.coef, product_grid / x_grid))
    level, level_rest = _split(line.intercept, y_grid)

    def block(rows: tuple[Array, Array], weights: Array) -> tuple[Array, ...]:
        (x, x_rest), (y, y_rest) = _split(rows[0], x_grid), _split(rows[1], y_grid)
        exact, rest = coef @ x.T
        fitted, fitted_rest = _split(exact, y_grid)
        more, rest = _split(
            (y_rest - fitted_rest - level_rest) - (rest + times(x_rest, coef.sum(0))), y_grid
        )
        residuals = jnp.stack([y - fitted - level + more, rest])
        parts, whole = weights * residuals, residuals.sum(0)
        return parts @ x, times(weights * whole, x_rest), parts.sum(1), weights @ whole**2

    parts, rest, total, rss = sum_in_blocks(block, (design.x, design.y), design.weights)
    # XLA would merge total.sum() with the sum over rows, and so mix the exact part with the rest.
    return parts[0] + (parts[1] + rest), total[0] + total[1], rss


def refine(design: Design, coef: Array, whitening: Array, squares: Array, penalty: Array) -> Line:
    """Correct ``coef`` until it has the digits that the data hold. Nothing has a derivative."""
    design, coef, whitening, squares, penalty = jax.lax.stop_gradient(
        (design, coef, whitening, squares, penalty)
    )
    mass, energy = design.weights.sum(), design.energy
    x_size = jnp.abs(design.centre) + jnp.sqrt(squares / mass)
    y_size = jnp.abs(design.level) + jnp.sqrt(energy / mass)

    def correct(last: _Pass) -> _Pass:
        line = last.line
        slopes, total, rss = _slopes(design, line, x_size, y_size)
        step = (slopes - design.centre * total - penalty * line.coef) @ whitening
        change, shift = whitening @ step, design.intercept * total / mass
        intercept = line.intercept + (shift - design.centre @ change)
        rss = jnp.maximum(rss - step @ step - shift * total, 0)
        return _Pass(Line(line.coef + change, intercept, rss), step @ step, last.number + 1)

    def unfinished(last: _Pass) -> Array:
        # The share of the error that a pass leaves is about the size of its correction.
        return (last.gain > eps(coef) ** 1.2 * energy) & (last.number < _MAX_PASSES)

    line = Line(coef, design.level - design.centre @ coef, energy)
    return jax.lax.while_loop(unfinished, correct, _Pass(line, energy + jnp.inf, jnp.int32(0))).line
