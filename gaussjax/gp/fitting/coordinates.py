"""A GP's free parameters as a vector, in coordinates that are free of the data's units."""

from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

from gaussjax.core.checks.faults import require
from gaussjax.core.checks.rounding import eps
from gaussjax.core.checks.shapes import expect_shape
from gaussjax.core.numerics.floats import nonzero
from gaussjax.core.numerics.moments import spread, weighted_mean
from gaussjax.core.transforms.derivatives import moving_as
from gaussjax.gp.faults import GPFault
from gaussjax.gp.process import Process
from gaussjax.gp.solvers.evidence import rounding_level
from gaussjax.kernels import Kernel
from gaussjax.optim.bounds import Box
from gaussjax.optim.unconstrained import paths_named, unconstrain

TrainingRows = tuple[Array, Array, Array]  # x, y and the weights


def target_scale(y: Array, weights: Array) -> Array:
    """The spread of ``y``. A constant ``y`` has only its size to go by."""
    width, size = spread(y, weights), jnp.abs(y).max()
    return jnp.where(width > 0, width, nonzero(size))


class Coordinates:
    """Maps between a GP and the vector of its free parameters.

    Positive parameters are logarithms. A constant mean is in standard deviations of ``y``, and
    inducing points are in those of ``x``. A unit of a period's logarithm shifts the farthest cycles
    by about a radian.

    Attributes:
        paths: The path of each entry of the vector.
    """

    def __init__(
        self, gp: Process, rows: TrainingRows, fixed: Any, bounds: dict[str, Any] | None
    ) -> None:
        self.gp, self.fixed, self.rows = gp, fixed, rows
        x, y, weights = jax.lax.stop_gradient(rows)
        free, self.rebuild = unconstrain(gp, fixed)
        self.paths = np.array([path for path in sorted(free) for _ in range(free[path].size)], str)
        self.unravel = ravel_pytree(free)[1]
        self.units = {"mean": (weighted_mean(y, weights), target_scale(y, weights))}
        if "inducing" in free:
            self.units["inducing"] = weighted_mean(x, weights), nonzero(spread(x, weights))
        for path, kernel, inputs in self.fields(x):
            if path.endswith(".period") and (period := vars(kernel)["period"]).ndim < 2:
                cycles = spread(inputs, weights) / jax.lax.stop_gradient(period)
                cycles = jnp.minimum(cycles, (weights > 0).sum() / 8)  # or else it is no guess
                cycles = cycles if cycles.shape == period.shape else cycles.max()
                self.units[path] = jnp.zeros_like(cycles), 1 / (1 + 2 * np.pi * cycles)
        self.limits = self._limits(gp, free, bounds or {})
        self.box = Box(*(self._limit_vector(free, end) for end in (0, 1))) if self.limits else None

    def fields(self, x: Array) -> Iterator[tuple[str, Kernel, Array]]:
        """The path of each free positive field of a kernel, that kernel, and the rows it sees."""
        for start, kernel, inputs in jax.lax.stop_gradient(self.gp).kernel.basic_kernels(x):
            for path in (f"kernel{start}.{name}" for name in kernel._dynamic):
                if path in self.rebuild.logged:
                    yield path, kernel, inputs

    @property
    def logarithms(self) -> np.ndarray:
        """Which entries are logarithms."""
        return np.isin(self.paths, self.rebuild.logged)

    @property
    def unitless(self) -> np.ndarray:
        """Which entries are of order 1. The others are a user's own, in unknown units."""
        return self.logarithms | np.isin(self.paths, list(self.units))

    @property
    def unit_vector(self) -> Array:
        """What a step of 1 in each entry adds to the parameter, or to its logarithm."""
        ones = self.unravel(jnp.ones(len(self.paths), self.rows[0].dtype))
        return ravel_pytree({k: v * self.units.get(k, (0, 1))[1] for k, v in ones.items()})[0]

    def encode(self, gp: Process) -> Array:
        """The vector for ``gp``, before it is ``unfolded``."""
        free, _ = unconstrain(gp, self.fixed)
        if "noise" in free:
            floor = self.noise_floor(gp)
            free["noise"] = jnp.log(jnp.maximum(gp.noise - floor, floor / 100))
        return jax.lax.stop_gradient(self._vector(free))

    def folded(self, params: Array) -> Array:
        """The point within the bounds that an optimiser's ``params`` stand for."""
        return self.box.fold(params) if self.box else params

    def unfolded(self, vector: Array) -> Array:
        """An optimiser's start, at or near ``vector``."""
        return self.box.unfold(vector) if self.box else vector

    def decode(self, params: Array) -> Process:
        free = self.unravel(self.folded(params))
        free |= {
            name: at + unit * free[name] for name, (at, unit) in self.units.items() if name in free
        }
        values = self.rebuild.natural(free)
        if "noise" in free:
            values["noise"] += self.noise_floor(self.rebuild.placing(values))
        for path in self.limits:  # against rounding, and the floor
            values[path] = moving_as(jnp.clip(values[path], *self.limits[path]), values[path])
        return self.rebuild.placing(values)

    def noise_floor(self, gp: Process) -> Array:
        """The least fitted noise: what rounding leaves of the prior variance, and of ``y``."""
        (x, y, weights), (centre, scale) = self.rows, self.units["mean"]
        size = gp.solver.matrix_side((weights > 0).sum())
        level = rounding_level(jnp.asarray(size, x.dtype))
        rounding = 2 * level * (gp.kernel.evaluate_diagonal(x) * weights).max()
        return rounding + (eps(y) * (jnp.abs(centre) + scale)) ** 2 * weights.max()

    def _vector(self, free: dict[str, Array]) -> Array:
        free = free | {
            name: (free[name] - at) / unit
            for name, (at, unit) in self.units.items()
            if name in free
        }
        return ravel_pytree(free)[0].astype(self.rows[0].dtype)

    def _limits(
        self, gp: Process, free: dict[str, Array], bounds: dict[str, Any]
    ) -> dict[str, Any]:
        """The ``(low, high)`` of each free parameter that has any, in its natural units."""
        limits: dict[str, Any] = {}
        for name, ends in bounds.items():
            for path in filter(free.__contains__, paths_named(gp, [name])):
                for end in ends:
                    expect_shape(
                        f"bounds[{name!r}]", end, (), free[path].shape, free[path].shape[-1:]
                    )
                low, high = limits.get(
                    path, (0 if path in self.rebuild.logged else -jnp.inf, jnp.inf)
                )
                limits[path] = low, high = jnp.maximum(low, ends[0]), jnp.minimum(high, ends[1])
                require(low < high, GPFault.EMPTY_BOUNDS)
        return limits

    def _limit_vector(self, free: dict[str, Array], end: int) -> Array:
        none = (-jnp.inf, jnp.inf)[end]

        def limit(path: str) -> Array:
            value = self.limits[path][end] if path in self.limits else none
            if path in self.limits and path in self.rebuild.logged:
                real = (value > 0) & (value < jnp.inf)
                value = jnp.where(real, jnp.log(jnp.where(real, value, 1)), none)
            return jnp.broadcast_to(value, free[path].shape).astype(self.rows[0].dtype)

        return self._vector({path: limit(path) for path in free})
