"""The exact posterior, from the Cholesky factor L of ``C = K + noise / weights``.

With ``α = inv(C) y`` and k the kernel between a point and the rows, the mean there is ``kᵀα``, and
the variance is the prior's less ``‖inv(L) k‖²``.
"""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from gaussjax.core.calls.padding import resized
from gaussjax.core.calls.pytree import saved_as
from gaussjax.core.checks.memory import refuse_oversized
from gaussjax.core.numerics.floats import LOG_2PI, nonzero
from gaussjax.core.numerics.lapack import solve_lower
from gaussjax.core.numerics.linalg import invert_lower, times, whiten_queries
from gaussjax.core.transforms import tuning
from gaussjax.core.transforms.float64 import FLOAT64, on_device, on_host
from gaussjax.gp.solvers import evidence
from gaussjax.gp.solvers.base import Solution, Solver, Training
from gaussjax.gp.solvers.tiles import Grid
from gaussjax.kernels import Kernel


@saved_as("gp.Cholesky")
class Cholesky(NamedTuple):
    """L and α have the rows in this ``order``: those of weight 0 last, so that new ones append."""

    order: Array
    factor: Array


class _Growing(NamedTuple):
    """A solution for the first ``used`` rows."""

    factor: Array
    alpha: Array
    log_evidence: Array
    used: Array


@dataclasses.dataclass(frozen=True)
class Exact(Solver):
    """Without ``tiled`` it compiles sooner, and on many rows runs slower."""

    tiled: bool = True

    def condition(self, data: Training, y: Array) -> Solution:
        n, order = len(y), jnp.argsort(data.weights == 0).astype(jnp.int32)
        ordered = data._replace(x=data.x[order], weights=data.weights[order])
        factor, whitened, value = evidence.factorise(*self._system(ordered, y[order]))
        alpha = solve_lower(factor[:n, :n], whitened[:n], transpose=True)
        return Solution(value, alpha, Cholesky(order, factor[:n, :n]))

    def predict(
        self, data: Training, state: Cholesky, coefficients: Array, kernel: Kernel, x: Array
    ) -> tuple[Array, Array]:
        cross = _cross(data, state, kernel, x)
        explained = (whiten_queries(state.factor, cross) ** 2).sum(1)
        return times(cross, coefficients), jnp.maximum(kernel.evaluate_diagonal(x) - explained, 0)

    def covariance(self, data: Training, state: Cholesky, x: Array) -> Array:
        whitened = whiten_queries(state.factor, _cross(data, state, data.kernel, x))
        return data.kernel.evaluate_matrix(x, x) - whitened @ whitened.T

    def leave_one_out(
        self, data: Training, state: Cholesky, coefficients: Array, y: Array
    ) -> tuple[Array, Array, Array]:
        back = jnp.argsort(state.order)
        precisions = nonzero((invert_lower(state.factor) ** 2).sum(0)[back])
        variances = 1 / precisions - data.noise / nonzero(data.weights)
        return coefficients[back] / precisions, variances, precisions

    def residuals(self, data: Training, state: Cholesky, coefficients: Array) -> Array:
        """Those of the training rows from the posterior mean, with no kernel matrix."""
        alpha = jnp.zeros_like(coefficients).at[state.order].set(coefficients)
        return alpha * data.noise / nonzero(data.weights)

    def log_evidence(self, data: Training, y: Array) -> Array:
        return evidence.log_density(*self._system(data, y))

    def solve(self, data: Training, state: Cholesky, columns: Array) -> tuple[Array, Array]:
        whitened = solve_lower(state.factor, columns[state.order])
        return solve_lower(state.factor, whitened, transpose=True), whitened.T @ whitened

    def normaliser_and_gram(self, data: Training, columns: Array) -> tuple[Array, Array]:
        grid, system = self._system(data, jnp.zeros_like(data.weights))
        padded = jax.lax.collapse(grid.split(columns, 0), 0, 2)
        return evidence.normaliser_and_gram(grid, system, padded)

    def padded(self, before: Solution, data: Training, y: Array) -> Solution:
        (order, factor), n = before.state, len(before.coefficients)
        factor = jnp.eye(len(y), dtype=y.dtype).at[:n, :n].set(factor)
        order = jnp.append(order, jnp.arange(n, len(y), dtype=jnp.int32))
        alpha = jnp.pad(before.coefficients, (0, len(y) - n))
        return Solution(before.log_evidence, alpha, Cholesky(order, factor))

    def extended(
        self, before: Solution, data: Training, y: Array, new: Training, new_y: Array
    ) -> Solution:
        def step(so_far: _Growing, row: tuple[Array, Array, Array]) -> tuple[_Growing, None]:
            point, target, weight = row
            cross = _cross(data, before.state, data.kernel, point[None])[0]
            prior = data.kernel.evaluate_diagonal(point[None])[0]
            noise = data.noise / nonzero(weight)
            return _appended(so_far, cross, prior, noise, target, weight > 0), None

        used = (data.weights > 0).sum() - (new.weights > 0).sum()
        start = _Growing(before.state.factor, before.coefficients, before.log_evidence, used)
        end, _ = jax.lax.scan(step, start, (new.x, new_y, new.weights))
        return Solution(end.log_evidence, end.alpha, Cholesky(before.state.order, end.factor))

    def padded_length(self, rows: int) -> int:
        return tuning.padded_side(rows)

    def resized[T](self, state: Cholesky, coefficients: T, rows: int) -> tuple[Cholesky, T]:
        kept = min(rows, len(state.order))
        order, factor = np.arange(rows, dtype=np.int32), np.eye(rows)
        order[:kept] = on_host(state.order)[:kept]
        factor[:kept, :kept] = on_host(state.factor)[:kept, :kept]
        return Cholesky(*on_device((order, factor))), resized(coefficients, rows, zeros=True)

    def check_memory(self, rows: int) -> None:
        remedy = "For more, use gj.SparseGP, as gj.fit_gp(x, y, num_inducing=256) does."
        refuse_oversized("An exact GP", rows, FLOAT64, matrices=4, remedy=remedy)

    def for_single_use(self) -> "Exact":
        return dataclasses.replace(self, tiled=False)

    def _system(self, data: Training, y: Array) -> tuple[Grid, evidence.System]:
        """The tiles of C, and y. Padding and rows of weight 0 are the identity's, with a y of 0."""
        x, kept = data.x, data.weights > 0
        grid = Grid.covering(len(x)) if self.tiled else Grid(1, max(len(x), 1))
        residual = grid.split(jnp.where(kept, y, 0), 0).ravel()
        noise = grid.split(jnp.where(kept, data.noise / nonzero(data.weights), 1), 1)
        # Stored by column, so that each feature of a tile's points is contiguous.
        points, kept = grid.split(x, x[0] if len(x) else 1).mT, grid.split(kept, False)
        on_diagonal = jnp.eye(grid.size, dtype=bool)

        def tile(i: Array, j: Array) -> Array:
            gram = data.kernel.evaluate_matrix(points[i].T, points[j].T).astype(x.dtype)
            gram = jnp.where(kept[i][:, None] & kept[j], gram, 0)
            return gram + jnp.where(on_diagonal & (i == j), noise[i], 0)

        return grid, evidence.System(grid.build(tile), residual, kept.sum().astype(x.dtype))


def _cross(data: Training, state: Cholesky, kernel: Kernel, x: Array) -> Array:
    """The kernel between ``x`` and the training rows."""
    cross = kernel.evaluate_matrix(x, data.x[state.order])
    return jnp.where(data.weights[state.order] > 0, cross, 0)


def _appended(
    so_far: _Growing, cross: Array, prior: Array, noise: Array, target: Array, wanted: Array
) -> _Growing:
    """One more row, in O(n²). With k its kernel ``cross`` and ``l = inv(L) k``,

        variance = prior + noise - lᵀl          innovation = target - kᵀα

    L gains the row ``[lᵀ, √variance]``, and the evidence gains ``log N(innovation | 0, variance)``.
    """
    factor, alpha, log_evidence, used = so_far
    places = jnp.arange(len(alpha))
    cross, is_new = jnp.where(places < used, cross, 0), places == used
    whitened, innovation = solve_lower(factor, cross), target - cross @ alpha
    variance = noise + jnp.maximum(prior - whitened @ whitened, 0)
    # Laxer than in a factorisation, so that a noise fitted at its floor lasts as rows come.
    resolved = variance > evidence.rounding_level(used.astype(alpha.dtype)) * (prior + noise) / 2
    variance = jnp.where(wanted, variance * jnp.where(resolved, 1, jnp.nan), 1)

    row = jnp.where(is_new, jnp.sqrt(variance), whitened)
    gain = (is_new - solve_lower(factor, whitened, transpose=True)) / variance
    log_density = -(innovation**2 / variance + jnp.log(variance) + LOG_2PI) / 2
    return _Growing(
        factor=factor.at[used].set(jnp.where(wanted, row, factor[used])),
        alpha=alpha + jnp.where(wanted, gain * innovation, 0),
        log_evidence=log_evidence + jnp.where(wanted, log_density, 0),
        used=used + wanted,
    )
