"""A fit whose noise has ended at the least that float64 resolves."""

import jax.numpy as jnp
from jax import Array

from gaussjax.core.checks.faults import require
from gaussjax.core.checks.rounding import given_eps
from gaussjax.core.numerics.floats import nonzero
from gaussjax.core.numerics.moments import spread
from gaussjax.core.transforms.control import when
from gaussjax.gp.faults import GPFault
from gaussjax.gp.fitting.objective import Objective
from gaussjax.gp.posterior import Posterior
from gaussjax.gp.process import Process
from gaussjax.gp.solvers.exact import Exact
from gaussjax.gp.trend import Trend

_LEAST_SHARE = 0.65  # of the floor, which is twice the level at which a factorisation is refused
_NOTICED_NATS = 0.01


def off_floor(gp: Process, objective: Objective) -> Process:
    """With the noise that the residuals show, if the search ended on its floor.

    On a nearly straight trend the evidence rises with the prior variance, so the search pays
    for more of it with too high a noise. One step of MacKay's rule, at that kernel, undoes it.
    """
    coordinates, (_, y, weights) = objective.coordinates, objective.rows
    plain = objective.kind == "evidence" and objective.log_prior is None
    if not (plain and "noise" in coordinates.paths) or "noise" in coordinates.limits:
        return gp

    def lowered() -> Array:
        posterior = Posterior._of(gp, gp.solver.for_single_use(), *objective.rows)
        (mean, var), noises = posterior._loo(), gp.noise / nonzero(weights)
        precisions = jnp.where(posterior._predictable(), 1 / nonzero(var + noises), 0)
        df = noises @ precisions
        share = noises @ (precisions * (y - mean)) ** 2 / df
        # Data without noise stay on the floor, whose margin lets more rows be added later.
        shown = (share > _LEAST_SHARE / 2) & (df * (1 - share) ** 2 / 4 > _NOTICED_NATS)
        return gp.noise * jnp.where(shown, jnp.clip(share, _LEAST_SHARE, 1), 1)

    on_floor = gp.noise < 1.1 * coordinates.noise_floor(gp)
    fitted = (
        gp._with(noise=when(on_floor, lowered, gp.noise)) if isinstance(gp.solver, Exact) else gp
    )
    if not isinstance(gp.mean, Trend):
        require(~(on_floor & _line_shows_less(fitted.noise, objective)), GPFault.STEEP_TREND)
    return fitted


def _line_shows_less(noise: Array, objective: Objective) -> Array:
    """Whether the residuals from a plain line are well under ``noise``, but more than rounding."""
    x, y, weights = objective.inspected
    df = (weights > 0).sum() - x.shape[1] - 1
    variance = objective.off_line @ objective.off_line / nonzero(df)
    offset = (jnp.abs(x) / jnp.where((std := spread(x, weights)) > 0, std, jnp.inf)).max()
    rounding = given_eps("y") * jnp.abs(y).max() + given_eps("x") * offset * spread(y, weights)
    return (df >= 10) & (variance < noise / 2) & (variance > weights.max() * (256 * rounding) ** 2)
