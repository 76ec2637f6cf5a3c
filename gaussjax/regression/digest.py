"""The rows of a regression, compressed to what a Bayesian fit needs."""

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.calls.pytree import Pytree, saved_as, static
from gaussjax.core.numerics import moments
from gaussjax.core.numerics.floats import nonzero, safe_sqrt
from gaussjax.core.numerics.gram import damped_factor, gram_root, reflected
from gaussjax.core.numerics.linalg import solve_factored, times
from gaussjax.core.transforms.control import rarely, when
from gaussjax.core.transforms.derivatives import derived_as, motion, moving_as
from gaussjax.regression.design import Design

# Up to this many columns a digest is square, however few its rows, so that it can carry a scan.
_ALWAYS_SQUARE = 256
# While the residuals are this share of the scatter of y, that scatter holds ten digits of them.
_PRECISE = 1e-6
_GOLDEN = 0x9E3779B97F4A7C15  # 2⁶⁴ over the golden ratio, the multiplier of Fibonacci hashing


@saved_as("regression.Digest")
class Digest(Pytree):
    """All that a linear model needs of its data ``[x | y]``.

    ``rows`` have the scatter of the centred data. If those are tall, ``rows`` is a square root
    without a derivative, and ``gram`` is a scatter with one. That is of ``[x | y - x @ anchor]``,
    as the scatter of a precise ``y`` has no digits left for its residuals.
    """

    rows: Array
    gram: Array | None
    centre: Array
    mass: Array  # the sum of the weights
    count: Array
    log_weights: Array
    intercept: bool = static()
    anchor: Array | None = None

    @classmethod
    def of(cls, x: Array, y: Array, weights: Array, intercept: bool) -> "Digest":
        design = Design.of(x, y, weights, intercept)
        centre, gram, anchor = jnp.append(design.centre, design.level), None, None
        if _stays_wide(len(x), len(centre)):
            rows, squares, _ = design.centred()
            rows = jnp.column_stack([rows, design.target])
        else:
            gram = _scatter(design)
            squares = jnp.diag(gram)[:-1]
            rows = gram_root(
                gram, lambda: reflected(jnp.column_stack([x, y]), weights=weights, centre=centre)
            ).upper
            anchor, gram = _anchored(rows, gram)
            gram = derived_as(_residual_scatter, gram, design, anchor)
        design.require_in_range(squares)
        sums = weights.sum(), design.count, design.log_weights
        return cls(rows, gram, centre, *sums, intercept, anchor)

    def merged(self, other: "Digest") -> "Digest":
        """The digest of both sets of rows."""
        mass, gap = self.mass + other.mass, other.centre - self.centre
        share = other.mass / nonzero(mass)
        rows = jnp.vstack([self.rows, other.rows, safe_sqrt(self.mass * share) * gap])
        gram = anchor = None
        if not _stays_wide(*rows.shape):
            stacked, gram = rows, moments.gram(rows)
            rows = gram_root(gram, lambda: reflected(stacked)).upper
            anchor, gram = _anchored(rows, gram)
            gram = moving_as(gram, moments.gram(_less(stacked, anchor)))
            for part in (self, other):
                if part.gram is not None:
                    shift = anchor - part.origin
                    gram += _less(_less(motion(part.gram), shift).T, shift)
        counts = self.count + other.count, self.log_weights + other.log_weights
        return Digest(rows, gram, self.centre + share * gap, mass, *counts, self.intercept, anchor)

    @property
    def origin(self) -> Array:
        """The coefficients whose residuals ``gram`` holds."""
        fixed = jnp.zeros_like(self.centre[:-1]) if self.anchor is None else self.anchor
        return jax.lax.stop_gradient(fixed)


def count_copies(x: Array, y: Array, weights: Array, intercept: bool) -> Array:
    """How many rows are copies of another, and so say nothing of the noise.

    Where the columns could fit any targets at the distinct rows, exact repeats are the only
    residual degrees of freedom, and the evidence grows without bound as the noise goes to 0.
    Repeats are measurements, and not copies, if there are as many of them as columns, as in a
    replicated experiment, or if some row of ``x`` comes back with another target.
    """
    x, y = jax.lax.stop_gradient((x, y))
    d, count = x.shape[1], (weights > 0).sum()
    few = count - intercept < 2 * d

    def counted() -> Array:
        keys, live = _hash_rows(x), few & (weights > 0)
        distinct = _count_distinct(keys, live)
        agree = distinct == _count_distinct(keys + _hash_rows(y[:, None]), live)
        repeats, df = count - distinct, distinct - intercept
        return jnp.where(agree & (repeats < d) & (df > 0) & (df <= d), repeats, 0).astype(x.dtype)

    return counted() if len(x) <= 2 * d else rarely(few, counted, jnp.zeros((), x.dtype))


def _count_distinct(keys: Array, live: Array) -> Array:
    """One pass for each distinct key, as a sort would gather sharded rows onto one device."""

    def strike(state: tuple[Array, Array]) -> tuple[Array, Array]:
        left, count = state
        return left & (keys != jnp.where(left, keys, 0).max()), count + 1

    return jax.lax.while_loop(lambda state: state[0].any(), strike, (live, jnp.int32(0)))[1]


def _hash_rows(x: Array) -> Array:
    """An integer for each row, which is the same for equal rows and almost never for others."""
    half, unsigned = 4 * x.dtype.itemsize, jnp.dtype(f"uint{8 * x.dtype.itemsize}")
    bits = jnp.where(x == 0, 0, jax.lax.bitcast_convert_type(x, unsigned))  # -0 is 0
    odd = unsigned.type(_GOLDEN >> (64 - 2 * half) | 1)
    bits += odd * jnp.arange(x.shape[1], dtype=unsigned)
    for _ in range(3):
        bits = odd * (bits ^ (bits >> half))
    return bits.sum(1, dtype=unsigned)


def _stays_wide(rows: int, columns: int) -> bool:
    return columns > max(rows, _ALWAYS_SQUARE)


def _less(rows: Array, coef: Array) -> Array:
    """``[x | y - x @ coef]``."""
    return rows.at[:, -1].add(-times(rows[:, :-1], coef))


def _scatter(design: Design) -> Array:
    inner, cross = design.moments()
    return jnp.block([[inner, cross[:, None]], [cross, design.energy]])


def _residual_scatter(_: Array, design: Design, coef: Array) -> Array:
    residuals = design.y - times(design.x, coef)
    return _scatter(Design.of(design.x, residuals, design.weights, design.intercept))


def _anchored(root: Array, gram: Array) -> tuple[Array, Array]:
    """Coefficients that fit a precise ``y``, or else 0, and the scatter with their residuals."""
    gram, zeros = jax.lax.stop_gradient(gram), jnp.zeros_like(root[0, :-1])

    def fitted() -> tuple[Array, Array]:
        norms = nonzero(jnp.sqrt(jnp.diag(gram)[:-1]))
        factor = damped_factor(gram[:-1, :-1] / norms / norms[:, None])

        def correct(_: int, coef: Array) -> Array:
            slopes = _less(root, coef)[:, -1] @ root[:, :-1]
            return coef + solve_factored(factor, slopes / norms) / norms

        anchor = jax.lax.fori_loop(0, 3, correct, zeros)
        return anchor, moments.gram(_less(root, anchor))

    return when(root[-1, -1] ** 2 < _PRECISE * gram[-1, -1], fitted, (zeros, gram))
