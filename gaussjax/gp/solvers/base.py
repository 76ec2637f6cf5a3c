"""What a Gaussian process asks of its solver.

A solver sees the model ``y ~ N(0, C)``, with ``C = K + diag(noise / weights)``. The mean, a trend
and all checks are dealt with outside. Another likelihood can use it as Laplace's method does, with
a noise of 1 and its curvatures as the weights.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.numerics.floats import nonzero, safe_sqrt
from gaussjax.kernels import Kernel

State = Any
"""Any pytree of arrays that a solver keeps, such as a factorisation."""


class Training(NamedTuple):
    """All that decides the covariance of the training targets.

    Attributes:
        kernel: The covariance function.
        noise: The variance of the noise at weight 1.
        x: The rows, ``(n, d)``. All are finite.
        weights: ``(n,)``. A row of weight 0 must have no say.
    """

    kernel: Kernel
    noise: Array
    x: Array
    weights: Array


class Solution(NamedTuple):
    """What a solver finds.

    Attributes:
        log_evidence: ``log N(y | 0, C)`` over the rows that have weight, or NaN if C is singular.
        coefficients: An array of any shape that is linear in y, and gives the posterior mean.
        state: Whatever else predictions need. They must not read y from it.
    """

    log_evidence: Array
    coefficients: Array
    state: State


class Solver(ABC):
    """A way to condition a Gaussian process. Define ``condition`` and ``predict``.

    That gives ``log_evidence``, ``fit_gp``, ``predict``, ``components``, ``add`` and ``Trend``. For
    ``joint`` and ``loo``, define ``covariance`` and ``leave_one_out`` too. The other methods have
    defaults, which a solver may replace with faster ones. All are traced, in float64.

    The architecture page of the manual has an example.
    """

    @abstractmethod
    def condition(self, data: Training, y: Array) -> Solution:
        """Meet the targets ``y``, from which the prior mean has been taken."""

    @abstractmethod
    def predict(
        self, data: Training, state: State, coefficients: Array, kernel: Kernel, x: Array
    ) -> tuple[Array, Array]:
        """The posterior means and variances at the rows ``x``.

        ``kernel`` is ``data.kernel``, or for one component of the function, a term of its sum.
        """

    def covariance(self, data: Training, state: State, x: Array) -> Array:
        """The posterior covariance matrix of the function at the rows ``x``."""
        raise ValueError(f"`joint` needs {type(self).__name__} to define covariance.")

    def leave_one_out(
        self, data: Training, state: State, coefficients: Array, y: Array
    ) -> tuple[Array, Array, Array]:
        """For each row given the others: the error of its mean, and the function's variance.

        The third array is the diagonal of ``inv(C)``. At weight 0, all may be any finite numbers.
        """
        raise ValueError(f"`loo` needs {type(self).__name__} to define leave_one_out.")

    def log_evidence(self, data: Training, y: Array) -> Array:
        """That of ``condition``, alone. A fit differentiates it."""
        return self.condition(data, y).log_evidence

    def solve(self, data: Training, state: State, columns: Array) -> tuple[Array, Array]:
        """The coefficients if each of the columns V were y, on a last axis, and ``Vᵀ inv(C) V``."""

        def one(column: Array) -> tuple[Array, Array]:
            solution = self.condition(data, column)
            return solution.log_evidence, solution.coefficients

        # The gradient of the evidence in y is -inv(C) y.
        slopes, coefficients = jax.vmap(jax.grad(one, has_aux=True), 1, -1)(columns)
        return coefficients, -columns.T @ slopes

    def normaliser_and_gram(self, data: Training, columns: Array) -> tuple[Array, Array]:
        """``log N(0 | 0, C)`` and ``Vᵀ inv(C) V``, which make the evidence under a trend."""
        solution = self.condition(data, jnp.zeros_like(data.weights))
        return solution.log_evidence, self.solve(data, solution.state, columns)[1]

    def padded(self, before: Solution, data: Training, y: Array) -> Solution:
        """The solution once ``data`` and ``y`` have gained rows of weight 0 at their end."""
        return self.condition(data, y)

    def extended(
        self, before: Solution, data: Training, y: Array, new: Training, new_y: Array
    ) -> Solution:
        """The solution once the ``new`` rows have filled the first empty ones of ``data``."""
        return self.condition(data, y)

    def path_correction(
        self, data: Training, state: State, key: Array, prior_draw: Callable[[Array], Array]
    ) -> Array:
        """The coefficients that, with a draw from the prior, make one of f less its posterior mean.

        By Matheron's rule, they take away the posterior mean given noisy readings of that draw.
        """
        kept = data.weights > 0
        white = jax.random.normal(key, kept.shape, data.x.dtype)[jnp.cumsum(kept) - 1]
        readings = prior_draw(data.x) + safe_sqrt(data.noise / nonzero(data.weights)) * white
        return -self.solve(data, state, jnp.where(kept, readings, 0)[:, None])[0][..., 0]

    def matrix_side[Count: (int, Array)](self, rows: Count) -> Count | int:
        """The side of the largest matrix that it factorises, on so many rows.

        That sets the size of the blocks in which it predicts, and the least noise that is fitted.
        """
        return rows

    def check_memory(self, rows: int) -> None:  # noqa: B027
        """Raise a ``ValueError`` if the device cannot hold the work on so many rows."""

    def padded_length(self, rows: int) -> int:
        """What a plain call pads so many training rows to. To pad, define ``resized`` too."""
        return rows

    def resized[T](self, state: State, coefficients: T, rows: int) -> tuple[State, T]:
        """On the host, for so many rows: those that come or go are last, and have weight 0.

        ``coefficients`` is a pytree of such arrays, which may have a further last axis.
        """
        return state, coefficients

    def for_single_use(self) -> "Solver":
        """One that gives the same answers, and would rather compile soon than run fast."""
        return self
