"""The evidence as a loss, in coordinates that are free of the data's units."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.flatten_util import ravel_pytree

from gaussjax.core.linalg import eps
from gaussjax.core.moments import spread, weighted_mean
from gaussjax.core.tiles import Grid
from gaussjax.gp.evidence import rounding_level
from gaussjax.gp.exact import GP
from gaussjax.optim.unconstrained import unconstrain


def target_scale(y: Array, weights: Array) -> Array:
    """The spread of ``y``. A constant ``y`` has only its size to go by."""
    width, size = spread(y, weights), jnp.abs(y).max()
    return jnp.where(width > 0, width, jnp.where(size > 0, size, 1))


class Objective:
    """Maps between a GP and a vector of its free parameters, and scores that vector on rows.

    Positive parameters are logarithms, and a constant mean is in standard deviations of ``y``.
    """

    def __init__(self, gp: GP, fixed: Any, x: Array, y: Array, weights: Array) -> None:
        self.fixed, self.rows = fixed, (x, y, weights)
        y, weights = jax.lax.stop_gradient((y, weights))
        self.centre, self.scale = weighted_mean(y, weights), target_scale(y, weights)
        free, self.rebuild = unconstrain(gp, fixed)
        self.unravel = ravel_pytree(free)[1]

    def encode(self, gp: GP) -> Array:
        free, _ = unconstrain(gp, self.fixed)
        if "noise" in free:
            floor = self._floor(gp)
            free["noise"] = jnp.log(jnp.maximum(gp.noise - floor, floor / 100))
        if "mean" in free:
            free["mean"] = (gp.mean - self.centre) / self.scale
        return ravel_pytree(free)[0].astype(self.scale.dtype)

    def decode(self, params: Array) -> GP:
        free = self.unravel(params)
        if "mean" in free:
            free["mean"] = self.centre + self.scale * free["mean"]
        gp = self.rebuild(free)
        return gp._with(noise=gp.noise + self._floor(gp)) if "noise" in free else gp

    def loss(self, params: Array) -> Array:
        """Minus the log evidence, per row."""
        return self._loss(params, Grid.covering(len(self.rows[0])), *self.rows)

    def loss_on(self, subset: Array, params: Array) -> Array:
        """The same on a few of the rows, where compiling tiles would cost more than they save."""
        return self._loss(params, Grid(1, len(subset)), *(array[subset] for array in self.rows))

    def _loss(self, params: Array, grid: Grid, x: Array, y: Array, weights: Array) -> Array:
        count = (weights > 0).sum().astype(x.dtype)
        return -self.decode(params)._log_evidence(grid, x, y, weights) / count

    def _floor(self, gp: GP) -> Array:
        """The least fitted noise: what rounding leaves of the prior variance, and of ``y``."""
        x, y, weights = self.rows
        count = (weights > 0).sum().astype(x.dtype)
        rounding = 2 * rounding_level(count) * (gp.kernel._diagonal(x) * weights).max()
        return rounding + (eps(y) * (jnp.abs(self.centre) + self.scale)) ** 2 * weights.max()
