"""What a fit minimises, in coordinates that are free of the data's units."""

import copy
from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array
from jax.flatten_util import ravel_pytree

from gaussjax.core.constants import isolated
from gaussjax.core.control import when
from gaussjax.core.derivatives import moving_as
from gaussjax.core.faults import Fault, require
from gaussjax.core.floats import eps, nonzero
from gaussjax.core.moments import spread, weighted_mean
from gaussjax.core.shapes import expect_shape
from gaussjax.core.special import log_kernel
from gaussjax.gp.evidence import rounding_level
from gaussjax.gp.exact import GP
from gaussjax.gp.process import Process
from gaussjax.gp.sparse import SparseGP
from gaussjax.optim.bounds import Box
from gaussjax.optim.unconstrained import paths_named, unconstrain

OBJECTIVES = ("evidence", "loo")
_LEAST_SHARE = 0.65  # of the floor, which is twice the level at which a factorisation is refused
_NOTICED_NATS = 0.01


def target_scale(y: Array, weights: Array) -> Array:
    """The spread of ``y``. A constant ``y`` has only its size to go by."""
    width, size = spread(y, weights), jnp.abs(y).max()
    return jnp.where(width > 0, width, nonzero(size))


class Objective:
    """Maps between a GP and a vector of its free parameters, and scores that vector on rows.

    Positive parameters are logarithms. A constant mean is in standard deviations of ``y``, and
    inducing points are in those of ``x``.
    """

    def __init__(
        self,
        gp: Process,
        rows: tuple[Array, Array, Array],
        fixed: Any,
        bounds: dict[str, Any] | None,
        log_prior: Callable[[Any], Any] | None,
        kind: str,
    ) -> None:
        self.fixed, self.rows, self.log_prior, self.kind = fixed, rows, log_prior, kind
        x, y, weights = jax.lax.stop_gradient(rows)
        self.count = (weights > 0).sum().astype(x.dtype)
        self.units = {"mean": (weighted_mean(y, weights), target_scale(y, weights))}
        free, self.rebuild = unconstrain(gp, fixed)
        if "inducing" in free:
            self.units["inducing"] = weighted_mean(x, weights), nonzero(spread(x, weights))
        self.unravel = ravel_pytree(free)[1]
        self.limits = self._limits(gp, free, bounds or {})
        self.box = Box(*(self._limit_vector(free, end) for end in (0, 1))) if self.limits else None

    def encode(self, gp: Process) -> Array:
        free, _ = unconstrain(gp, self.fixed)
        if "noise" in free:
            floor = self._floor(gp)
            free["noise"] = jnp.log(jnp.maximum(gp.noise - floor, floor / 100))
        params = self._vector(free)
        return self.box.unfold(params) if self.box else params

    def decode(self, params: Array) -> Any:
        free = self.unravel(self.box.fold(params) if self.box else params)
        free |= {
            name: at + unit * free[name] for name, (at, unit) in self.units.items() if name in free
        }
        values = self.rebuild.natural(free)
        if "noise" in free:
            values["noise"] += self._floor(self.rebuild.placing(values))
        for path in self.limits:  # against rounding, and the floor
            values[path] = moving_as(jnp.clip(values[path], *self.limits[path]), values[path])
        return self.rebuild.placing(values)

    def with_inducing(self, points: Array) -> Self:
        """The same parameters, in a sparse GP on these points."""
        other, gp = copy.copy(self), vars(self.rebuild.model)
        other.rebuild = self.rebuild._with(model=SparseGP._assemble(**gp, inducing=points))
        return other

    def loss(self, params: Array) -> Array:
        """Minus the score and the log prior, per row."""
        return self._loss(self.decode(params), self.rows, tiled=True)

    def loss_on(self, subset: Array, params: Array) -> Array:
        """The same, for an exact GP on a few of the rows."""
        gp = self.decode(params)
        exact = GP._assemble(**{name: vars(gp)[name] for name in GP._dynamic})
        return self._loss(
            gp, tuple(array[subset] for array in self.rows), tiled=False, scored=exact
        )

    def off_floor(self, gp: Process) -> Process:
        """With the noise that the residuals show, if the search ended on its floor.

        On a nearly straight trend the evidence rises with the prior variance, so the search pays
        for more of it with too high a noise. One step of MacKay's rule, at that kernel, undoes it.
        """
        plain = self.kind == "evidence" and self.log_prior is None and "noise" not in self.limits
        if not (plain and isinstance(gp, GP) and "noise" in self.rebuild.logged):
            return gp
        _, y, weights = self.rows

        def lowered() -> Array:
            mean, var = gp._condition(*self.rows, tiled=False)._loo()
            noises = gp.noise / nonzero(weights)
            precisions = jnp.where(weights > 0, 1 / nonzero(var + noises), 0)
            df = noises @ precisions
            share = noises @ (precisions * (y - mean)) ** 2 / df
            # Data without noise stay on the floor, whose margin lets more rows be added later.
            shown = (share > _LEAST_SHARE / 2) & (df * (1 - share) ** 2 / 4 > _NOTICED_NATS)
            return gp.noise * jnp.where(shown, jnp.clip(share, _LEAST_SHARE, 1), 1)

        return gp._with(noise=when(gp.noise < 1.1 * self._floor(gp), lowered, gp.noise))

    def _loss(self, gp: Process, rows: Any, tiled: bool, scored: Process | None = None) -> Array:
        (x, y, weights), scored = rows, scored or gp
        if self.kind == "evidence":
            score = scored._log_evidence(x, y, weights, tiled)
        else:
            posterior = scored._condition(x, y, weights, tiled)
            mean, var = posterior._loo()
            var = jnp.where(weights > 0, var + gp.noise / nonzero(weights), 1)
            terms = log_kernel((y - mean) ** 2 / var, 1, None) - jnp.log(var) / 2
            score = jnp.where(weights > 0, terms, 0).sum() + 0 * posterior.log_evidence
        loss = -score / (weights > 0).sum().astype(y.dtype)
        if self.log_prior is None:
            return loss
        return loss - jnp.sum(jnp.asarray(isolated(self.log_prior, gp), y.dtype)) / self.count

    def _floor(self, gp: Process) -> Array:
        """The least fitted noise: what rounding leaves of the prior variance, and of ``y``."""
        (x, y, weights), (centre, scale) = self.rows, self.units["mean"]
        size = jnp.full_like(scale, len(gp.inducing)) if isinstance(gp, SparseGP) else self.count
        rounding = 2 * rounding_level(size) * (gp.kernel._diagonal(x) * weights).max()
        return rounding + (eps(y) * (jnp.abs(centre) + scale)) ** 2 * weights.max()

    def _vector(self, free: dict[str, Array]) -> Array:
        free = free | {
            name: (free[name] - at) / unit
            for name, (at, unit) in self.units.items()
            if name in free
        }
        return ravel_pytree(free)[0].astype(self.count.dtype)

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
                require(low < high, Fault.EMPTY_BOUNDS)
        return limits

    def _limit_vector(self, free: dict[str, Array], end: int) -> Array:
        none = (-jnp.inf, jnp.inf)[end]

        def limit(path: str) -> Array:
            value = self.limits[path][end] if path in self.limits else none
            if path in self.limits and path in self.rebuild.logged:
                real = (value > 0) & (value < jnp.inf)
                value = jnp.where(real, jnp.log(jnp.where(real, value, 1)), none)
            return jnp.broadcast_to(value, free[path].shape).astype(self.count.dtype)

        return self._vector({path: limit(path) for path in free})
