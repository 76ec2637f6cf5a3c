"""One quantity, read by sensors whose precisions are unknown."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from gaussjax.core.calls.padding import padded_fit
from gaussjax.core.calls.public import public, public_property
from gaussjax.core.calls.pytree import saved_as
from gaussjax.core.calls.result import Fitted
from gaussjax.core.checks.arguments import Data, GroupCount, Labels, Parameter, Rows, Weights
from gaussjax.core.checks.faults import InputFault, require
from gaussjax.core.checks.labels import as_groups
from gaussjax.core.checks.rounding import eps
from gaussjax.core.checks.shapes import expect_shape
from gaussjax.core.checks.values import check_mass
from gaussjax.core.numerics.floats import nonzero
from gaussjax.core.numerics.grouping import group_means, group_powers
from gaussjax.core.numerics.moments import weighted_mean
from gaussjax.core.transforms.blocks import map_in_blocks
from gaussjax.core.transforms.derivatives import moving_as
from gaussjax.estimation.faults import EstimationFault
from gaussjax.optim.fixed_point import Step, iterate
from gaussjax.optim.implicit import at_minimum

_MAX_STEPS = 10_000
# Panels of the quadrature end at these many standard errors from each peak and each sensor.
_EDGES = np.sinh(np.linspace(-24, 24, 97))
_NODES, _NODE_WEIGHTS = np.polynomial.legendre.leggauss(8)


@saved_as("estimation.SensorFusion")
class SensorFusion(Fitted):
    """The estimate of the quantity, and its exact posterior, which may have several modes.

    The prior is flat on the quantity, and ``1 / precision`` on each precision.

    Attributes:
        estimate: The maximum likelihood estimate, which is the highest mode.
        precisions: Each sensor's precision there. It is 0 for a sensor with no readings.
        converged: Whether the search for the modes had stopped moving.
        steps: How many iterations it took.
    """

    estimate: Array
    precisions: Array
    converged: Array
    steps: Array
    # From here on, positions are in standard errors from the estimate.
    _error: Array
    _counts: Array
    _offsets: Array
    _variances: Array
    _edges: Array  # of the panels of the quadrature, in any order

    @public
    def log_prob(self, x: Data) -> Array:
        """The log posterior density at each entry of ``x``.

        Up to a constant it is ``-Σₖ nₖ log(sₖ² + (x - mₖ)²) / 2``, where sensor k has nₖ readings
        of mean mₖ and variance sₖ².

        Examples:
            Two like sensors that disagree leave a mode near each.

            >>> fusion = gj.fuse_sensors([-1.0, 1.0, 9.0, 11.0], [0, 0, 1, 1])
            >>> print(np.exp(fusion.log_prob([0.0, 5.0, 10.0])).round(2))
            [0.16 0.02 0.16]
        """
        normaliser = self._integrate(*self._panels())[0].sum() * self._error
        return self._log_height((x - self.estimate) / self._error) - jnp.log(normaliser)

    @public_property
    def mean(self) -> Array:
        """The posterior mean, which needs more than two readings."""
        require(self._counts.sum() > 2, EstimationFault.TOO_FEW_READINGS)
        mass, moment = map(jnp.sum, self._integrate(*self._panels()))
        return self.estimate + self._error * moment / mass

    @public
    def interval(self, mass: Parameter = 0.95) -> tuple[Array, Array]:
        """The central ``(lower, upper)`` that holds the quantity with probability ``mass``.

        Examples:
            >>> fusion = gj.fuse_sensors([-1.0, 1.0, 9.0, 11.0], [0, 0, 1, 1])
            >>> lower, upper = fusion.interval(0.9)
            >>> print(f"{lower:.1f} {upper:.1f}")
            -1.5 11.5
        """
        check_mass(mass)
        lefts, rights = self._panels()
        masses, _ = self._integrate(lefts, rights)
        below = jnp.cumsum(masses) - masses
        wanted = masses.sum() * jnp.stack([1 - mass, 1 + mass]) / 2
        panel = jnp.searchsorted(below, wanted, side="right") - 1
        left, right = lefts[panel], rights[panel]

        def newton(_: int, at: Array) -> Array:
            excess = below[panel] + self._integrate(left, at)[0] - wanted
            step = excess / jnp.exp(self._log_height(at))
            # Clipped to the panel, but with the step's derivative even at an edge.
            return moving_as(jnp.clip(at - step, left, right), at - step)

        ends = jax.lax.fori_loop(0, 8, newton, (left + right) / 2)
        lower, upper = self.estimate + self._error * ends
        return lower, upper

    def _log_height(self, at: Array) -> Array:
        """The log density, less that at the estimate."""
        heights = map_in_blocks(self._log_heights, at.reshape(-1, 1), len(self._counts))
        return heights.reshape(at.shape)

    def _log_heights(self, at: Array) -> Array:
        at_estimate = self._variances + self._offsets**2
        growth = at * (at - 2 * self._offsets) / at_estimate
        direct = (self._variances + (at - self._offsets) ** 2) / at_estimate
        near = jnp.abs(growth) < 1 / 2  # Each form cancels where the other does not.
        logs = jnp.where(near, jnp.log1p(jnp.where(near, growth, 0)), jnp.log(direct))
        return -logs @ self._counts / 2

    def _panels(self) -> tuple[Array, Array]:
        edges = jnp.sort(self._edges)
        return edges[:-1], edges[1:]

    def _integrate(self, left: Array, right: Array) -> tuple[Array, Array]:
        """The integrals of the height, and of the height times the position, over each panel."""
        half = (right - left)[:, None] / 2
        at = left[:, None] + half + half * _NODES.astype(half.dtype)
        masses = jnp.exp(self._log_height(at)) * half * _NODE_WEIGHTS.astype(half.dtype)
        return masses.sum(1), (at * masses).sum(1)


@public
@padded_fit(passes=32)
def fuse_sensors(
    readings: Rows, sensors: Labels, *, weights: Weights = None, num_sensors: GroupCount = None
) -> SensorFusion:
    """Estimate one number from the readings of sensors that differ in their unknown precision.

    If sensor k has nₖ readings of mean mₖ and variance sₖ², the estimate μ and precisions λ solve

        μ = Σ nₖ λₖ mₖ / Σ nₖ λₖ        λₖ = 1 / (sₖ² + (mₖ - μ)²)

    Args:
        readings: ``(n,)``. Each sensor that has any needs two that differ.
        sensors: ``(n,)``, the number of the sensor behind each reading, from 0.
        weights: How many times each reading counts.
        num_sensors: Needed only when ``sensors`` is traced.

    Examples:
        >>> fusion = gj.fuse_sensors([1.1, 1.9, 2.9, 4.1], [0, 0, 1, 1])
        >>> print(f"{fusion.estimate:.3f} {fusion.mean:.3f}")
        1.579 2.300
    """
    expect_shape("readings", readings, ("n", 1), because="All the sensors read one number.")
    require((weights > 0).any(), InputFault.NO_ROWS)
    groups = as_groups("sensors", sensors, weights, num_sensors)
    counts, means = group_means(readings, groups, weights, num_sensors)
    variances = group_powers(readings, groups, weights, means, 2)[:, 0] / nonzero(counts)
    present, means = counts > 0, means[:, 0]
    require(
        ~present | (variances > 0),
        EstimationFault.CONSTANT_SENSOR,
        jnp.argmax(present & (variances == 0)),
    )
    means = jnp.where(present, means, means[jnp.argmax(present)])
    variances = jnp.where(present, variances, variances.max())

    def precisions_at(at: Array) -> Array:
        return 1 / (variances + (means - at) ** 2)

    def loss(at: Array) -> Array:
        return counts @ jnp.log1p((means - at) ** 2 / variances) / (2 * counts.sum())

    def reweigh(at: Array) -> Step:
        information = counts * precisions_at(at)
        moved = at + information @ (means - at) / information.sum()
        scale = jnp.sqrt(information.sum())  # which turns a distance into standard errors
        move, value = scale * jnp.abs(moved - at)[0], counts.sum() * loss(at)
        rounding = 16 * eps(at) * (value + scale * jnp.abs(at[0]))
        return jax.lax.stop_gradient(Step(moved, move, value, rounding))

    starts = jax.lax.stop_gradient(jnp.append(means, weighted_mean(means, counts)))
    peaks = jax.vmap(lambda start: iterate(reweigh, start, _MAX_STEPS))(starts[:, None])
    best = jax.tree.map(lambda part: part[jnp.argmin(jax.vmap(loss)(peaks.params))], peaks)
    (estimate,) = at_minimum(loss, best.params)

    centres = jnp.concatenate([means, peaks.params[:, 0]])
    widths = jax.lax.rsqrt(jax.vmap(precisions_at)(centres) @ counts)
    error = jax.lax.rsqrt(precisions_at(estimate) @ counts)
    edges = ((centres - estimate)[:, None] + widths[:, None] * _EDGES.astype(widths.dtype)) / error
    return SensorFusion(
        estimate,
        jnp.where(present, precisions_at(estimate), 0),
        best.converged,
        best.steps,
        error,
        counts,
        (means - estimate) / error,
        variances / error**2,
        jax.lax.stop_gradient(edges).ravel(),
    )
