"""Ridge regression's exact leave-one-out errors, ``mean (eᵢ / (1 - hᵢ))²``, at many penalties."""

from collections.abc import Callable
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.numerics.floats import nonzero
from gaussjax.core.numerics.gram import ARITHMETIC_MARGIN, directions, rounding_along, whitening
from gaussjax.core.transforms.control import rarely
from gaussjax.core.transforms.derivatives import derived_as
from gaussjax.regression.leverage import Cases, Hat
from gaussjax.regression.normal_equations import Tall, Wide

# A direction whose squared singular value is this share of a penalty has no part in the fit.
_NEGLIGIBLE = 1e-12


class Spectrum(NamedTuple):
    """The singular values of a system's rows, in whose vectors every penalty is diagonal."""

    system: Tall | Wide
    values: Array
    vectors: Array  # in the units of ``coef`` if tall, and of the rows if wide
    rounding: Array  # below which the arithmetic does not resolve each value
    real: Array  # whether each direction is more than the rounding of the data, too
    effects: Array  # the target's part along each

    @classmethod
    def of(cls, system: Tall | Wide, spacing: float) -> Self:
        """Nothing in it has a derivative. ``spacing`` is the epsilon of the data as given."""
        system = jax.lax.stop_gradient(system)
        design, scale, (root, _) = system.design, system.scale, system.root(0.0)
        if isinstance(system, Wide):
            values, vectors, rounding = directions(root.upper, len(scale))
            rounding, vectors = ARITHMETIC_MARGIN * rounding, vectors - system.idle @ vectors
            return cls(
                system, values, vectors, rounding, values > rounding, design.target @ vectors
            )
        values, vectors, rounding = directions(
            root.upper / scale, design.count, system.offsets / scale
        )
        rank = rarely(~root.clear, lambda: _rank(system, root.upper), jnp.int32(len(values)))
        null = jnp.arange(len(values)) >= rank
        rounding = jnp.maximum(ARITHMETIC_MARGIN * rounding, null * values)
        real = values > rounding + rounding_along(vectors, system.blur(root, spacing) / scale)[0]
        vectors /= scale[:, None]
        whitened = vectors * jnp.where(values > rounding, 1 / values, 0)

        def correct(_: int, effects: Array) -> Array:
            return effects + design.correlate(whitened @ effects)[0] @ whitened

        rough = system.cross @ whitened
        effects = rarely(~root.clear, lambda: jax.lax.fori_loop(0, 2, correct, rough), rough)
        return cls(system, values, vectors, rounding, real, effects)

    def errors(self, penalties: Array) -> Array:
        """Without derivatives: see ``differentiable``."""
        system, values = self.system, jnp.maximum(self.values, self.rounding / ARITHMETIC_MARGIN)
        gains = 1 / nonzero(values[:, None] ** 2 + penalties)
        if isinstance(system, Wide):
            return _of_wide(system, self.vectors, gains)
        used = (values > self.rounding) & (values**2 > _NEGLIGIBLE * penalties.min())
        root = self.vectors * jnp.where(used, 1 / values, 0)
        shrinkage = penalties * gains

        def squares(cases: Cases) -> Array:
            # Shrinking adds to what least squares leaves, so neither of these cancels.
            slopes = cases.influence[:, system.design.intercept :]
            residuals = cases.residuals[:, None] + slopes @ (self.effects[:, None] * shrinkage)
            return _squares(residuals, cases.one_minus_h[:, None] + slopes**2 @ shrinkage)

        hat = Hat(system.design, root, root @ self.effects, jnp.zeros_like(values))
        return _mean(hat, squares, max(gains.shape))


def _rank(system: Tall, upper: Array) -> Array:
    """That of the standardised columns. In raw units, an SVD's own error can pass for a value."""
    unit = 1 / nonzero(jnp.linalg.norm(upper, axis=0))
    values, _, rounding = directions(upper * unit, system.design.count, system.offsets * unit)
    return (values > ARITHMETIC_MARGIN * rounding).sum(dtype=jnp.int32)


def differentiable(errors: Array, system: Tall | Wide, penalties: Array) -> Array:
    """``errors``, with derivatives. Singular vectors have none where their values repeat."""
    return derived_as(_one_by_one, errors, system, penalties)


def _one_by_one(_: Array, system: Tall | Wide, penalties: Array) -> Array:
    def one(penalty: Array) -> Array:
        root, gram = system.root(penalty)
        norms = nonzero(jnp.sqrt(jnp.diag(gram)))
        basis = whitening(
            root, gram, norms, jnp.maximum(system.design.count, system.design.x.shape[1])
        ).matrix
        if isinstance(system, Wide):
            return _of_wide(system, basis - system.idle @ basis, jnp.ones_like(basis[:, :1]))[0]
        hat = Hat(system.design, basis, basis @ (system.cross @ basis), penalty * system.scale**2)
        return _mean(hat, lambda cases: _squares(cases.residuals, cases.one_minus_h))

    return jax.lax.map(jax.checkpoint(one), penalties)


def _of_wide(system: Wide, basis: Array, gains: Array) -> Array:
    """The errors of the systems whose inverses are ``basis @ diag(gain) @ basis.T``."""
    alpha = basis @ (gains * (system.design.target @ basis)[:, None])
    return ((alpha / nonzero(basis**2 @ gains)) ** 2).sum(0) / system.design.weights.sum()


def _squares(residuals: Array, one_minus_h: Array) -> Array:
    return jnp.where(one_minus_h > 0, (residuals / nonzero(one_minus_h)) ** 2, jnp.inf).sum(0)


def _mean(hat: Hat, function: Callable[[Cases], Array], width: int = 0) -> Array:
    def apart() -> Array:
        total, far, _ = hat.split(function, width)
        return total + function(far)

    total, high = hat.sum(function, width)
    return rarely(high, apart, total) / hat.design.weights.sum()
