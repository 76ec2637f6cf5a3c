"""White's covariance of the whitened parameters, ``Σ zᵢ zᵢᵀ eᵢ² / (1 - hᵢ)ᵏ``."""

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.calls.pytree import Pytree, saved_as
from gaussjax.core.numerics.floats import nonzero
from gaussjax.core.numerics.moments import gram
from gaussjax.core.transforms.control import rarely
from gaussjax.regression.leverage import Cases, Hat

# The power k of each estimator.
POWERS = {"HC0": 0, "HC1": 0, "HC2": 1, "HC3": 2}


@saved_as("regression.FarRows")
class FarRows(Pytree):
    """The rows of highest leverage. Added to the covariance, their terms would swamp the others."""

    terms: Array  # a root of their part of the covariance, by row
    exact: Array  # for each row of leverage 1, its influence over the rounding in that; else 0

    def rest_on_exact(self, whitened: Array) -> Array:
        """Whether each function of the whitened parameters moves with a row of leverage 1."""
        whitened = jax.lax.stop_gradient(whitened)
        return jnp.abs(whitened @ self.exact.T).max(1) > 4 * jnp.linalg.norm(whitened, axis=1)


def sandwich(hat: Hat, power: int, inflation: Array | float) -> tuple[Array, FarRows]:
    """The part of the covariance that ordinary rows make, and the other rows."""

    def terms(cases: Cases) -> Array:
        sizes = cases.residuals * nonzero(cases.one_minus_h) ** (-power / 2)
        return cases.influence * (jnp.sqrt(inflation) * sizes)[:, None]

    def scatter(cases: Cases) -> Array:
        return gram(terms(cases))

    def apart() -> tuple[Array, FarRows]:
        spread, far, rounding = hat.split(scatter)
        # Only an estimator that divides by 1 - h is undefined at a leverage of 1.
        exact = (
            jnp.where((far.one_minus_h > 0) | (power == 0), 0, 1 / rounding)[:, None]
            * far.influence
        )
        return spread, FarRows(terms(far), jax.lax.stop_gradient(exact))

    spread, high = hat.sum(scatter)
    none = jnp.zeros((hat.most_high, len(spread)), spread.dtype)
    return rarely(high, apart, (spread, FarRows(none, none)))
