"""The rows of a regression, compressed to what a Bayesian fit needs."""

import jax.numpy as jnp
from jax import Array

from gaussjax.core import moments
from gaussjax.core.derivatives import motion
from gaussjax.core.floats import nonzero, safe_sqrt
from gaussjax.core.gram import gram_root, reflected
from gaussjax.core.pytree import Pytree, static
from gaussjax.regression.design import Design

# Up to this many columns a digest is square, however few its rows, so that it can carry a scan.
_ALWAYS_SQUARE = 256


class Digest(Pytree):
    """All that a linear model needs of its data ``[x | y]``.

    ``rows`` have the scatter of the centred data. If those are tall, ``rows`` is a square root
    without a derivative, and ``gram`` is the scatter itself, with one.
    """

    rows: Array
    gram: Array | None
    centre: Array
    mass: Array  # the sum of the weights
    count: Array
    log_weights: Array
    intercept: bool = static()

    @classmethod
    def of(cls, x: Array, y: Array, weights: Array, intercept: bool) -> "Digest":
        design = Design.of(x, y, weights, intercept)
        centre, gram = jnp.append(design.centre, design.level), None
        if _stays_wide(len(x), len(centre)):
            rows, squares, _ = design.centred()
            rows = jnp.column_stack([rows, design.target])
        else:
            inner, cross = design.moments()
            squares = jnp.diag(inner)
            gram = jnp.block([[inner, cross[:, None]], [cross, design.energy]])
            rows = gram_root(
                gram, lambda: reflected(jnp.column_stack([x, y]), weights=weights, centre=centre)
            ).upper
        design.require_in_range(squares)
        return cls(rows, gram, centre, weights.sum(), design.count, design.log_weights, intercept)

    def merged(self, other: "Digest") -> "Digest":
        """The digest of both sets of rows."""
        mass, gap = self.mass + other.mass, other.centre - self.centre
        share = other.mass / nonzero(mass)
        rows, gram = _compressed(
            jnp.vstack([self.rows, other.rows, safe_sqrt(self.mass * share) * gap])
        )
        for part in (self, other):
            if gram is not None and part.gram is not None:
                gram += motion(part.gram)
        counts = self.count + other.count, self.log_weights + other.log_weights
        return Digest(rows, gram, self.centre + share * gap, mass, *counts, self.intercept)


def _stays_wide(rows: int, columns: int) -> bool:
    return columns > max(rows, _ALWAYS_SQUARE)


def _compressed(rows: Array) -> tuple[Array, Array | None]:
    if _stays_wide(*rows.shape):
        return rows, None
    square = moments.gram(rows)
    return gram_root(square, lambda: reflected(rows)).upper, square
