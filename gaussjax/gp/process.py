"""Gaussian processes, and how they meet data."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

import jax.numpy as jnp
from jax import Array

from gaussjax.core.calls.model import ArrayField, Function, positive
from gaussjax.core.calls.padding import Arguments, Padding
from gaussjax.core.calls.public import public
from gaussjax.core.calls.pytree import saved_as
from gaussjax.core.checks.arguments import Rows, Targets, Weights
from gaussjax.core.checks.arrays import ArrayLike, as_array
from gaussjax.core.checks.faults import require
from gaussjax.core.checks.shapes import expect_shape
from gaussjax.gp.faults import GPFault
from gaussjax.gp.posterior import Posterior
from gaussjax.gp.prior import Prior
from gaussjax.gp.solvers.base import Solver
from gaussjax.gp.solvers.exact import Exact
from gaussjax.gp.solvers.sparse import Sparse
from gaussjax.gp.trend import Design, Trend
from gaussjax.kernels import Kernel

if TYPE_CHECKING:
    Mean = Any  # so that the fields of a user's own module can be read
else:
    Mean = ArrayLike | Trend | Callable[[Array], ArrayLike] | None


def _length(n: int, _: int, given: Arguments) -> int:
    length, capacity = given["self"].solver.padded_length(n), given.get("capacity")
    return length if capacity is None else min(length, capacity)


class Process(Prior):
    """What ``GP`` and ``SparseGP`` have in common."""

    _called = "GP or a SparseGP"

    @public
    @Padding(_length)
    def log_evidence(self, x: Rows, y: Targets, *, weights: Weights = None) -> Array:
        """``log N(y | mean, K + noise / weights)``, or for a sparse GP its lower bound.

        With a ``Trend``, it is the restricted likelihood.

        Args:
            x: The inputs, ``(n, d)`` or ``(n,)``.
            y: The targets, ``(n,)``.
            weights: Row i has noise ``noise / weights[i]``. Weight 0 removes it.

        Examples:
            >>> gp = gj.GP(gj.kernels.RBF(), noise=1.0)
            >>> print(f"{gp.log_evidence([0.0], [0.0]):.4f}")  # log N(0 | 0, 2)
            -1.2655
        """
        self.solver.check_memory(len(x))
        self._check(x)
        value = self._log_evidence(self.solver, x, y, weights)
        require(~jnp.isnan(value), GPFault.GRAM_SINGULAR)
        return value

    @public
    @Padding(_length)
    def condition(
        self, x: Rows, y: Targets, *, weights: Weights = None, capacity: int | None = None
    ) -> Posterior[Self]:
        """The posterior, given ``y`` at ``x``. With ``C = K + noise / weights``, at a new point

            mean = m + kᵀ inv(C) (y - m(x))        variance = k₀ - kᵀ inv(C) k

        where m and k₀ are its prior mean and variance, and k is its kernel with the rows.

        Args:
            x: The inputs, ``(n, d)`` or ``(n,)``.
            y: The targets, ``(n,)``.
            weights: Row i has noise ``noise / weights[i]``. Weight 0 removes it.
            capacity: How many rows it can hold in all, for ``add``.

        Examples:
            >>> gp = gj.GP(gj.kernels.RBF(), noise=1.0)
            >>> print(gp.condition([0.0], [2.0]).predict([0.0]).mean.round(3))
            [1.]
        """
        if capacity is not None and capacity < len(x):
            raise ValueError(f"`capacity` is {capacity}, but there are already {len(x)} rows.")
        self.solver.check_memory(capacity or len(x))
        self._check(x)
        posterior = Posterior._of(self, self.solver, x, y, weights, (capacity or len(x)) - len(x))
        require(~jnp.isnan(posterior.log_evidence), GPFault.GRAM_SINGULAR)
        return posterior

    def _log_evidence(self, solver: Solver, x: Array, y: Array, weights: Array) -> Array:
        """NaN if the covariance is singular."""
        data = self._training(x, weights)
        if not isinstance(self.mean, Trend):
            return solver.log_evidence(data, self._residual(x, y))
        design = Design.of(self.mean, x, y, weights)
        log_normaliser, gram = solver.normaliser_and_gram(data, design.columns(x, y, weights))
        return log_normaliser + design.regress(gram).score


@saved_as("gp.GP")
class GP(Process):
    """A Gaussian process prior, observed with noise.

    Attributes:
        kernel: The covariance function.
        noise: The variance of the noise. A row of weight w has ``noise / w``.
        mean: ``None`` for zero, a ``Trend``, a constant, or a function or module that maps one
            point to a number. A constant and a module's arrays are parameters.

    Examples:
        >>> gp = gj.GP(gj.kernels.RBF(lengthscale=2.0), noise=0.1)
        >>> posterior = gp.condition([0.0, 1.0, 3.0], [0.2, 0.9, -0.4])
        >>> print(f"{posterior.predict([2.0]).mean[0]:.3f}")
        0.294
    """

    kernel: Kernel
    noise: ArrayField = positive(allow_zero=True, scalar=True)
    mean: Mean = Function()

    @property
    def solver(self) -> Solver:
        return Exact()


@saved_as("gp.SparseGP")
class SparseGP(Process):
    """A Gaussian process that meets its data through its values at m inducing points.

    Time is O(n m²), and memory does not grow with n. It has the interface of ``GP``.

    Attributes:
        kernel: The covariance function.
        noise: The variance of the noise, above 0. A row of weight w has ``noise / w``.
        inducing: ``(m, d)``, or ``(m,)`` for one feature. They are parameters.
        mean: As in ``GP``.

    Examples:
        >>> gp = gj.SparseGP(gj.kernels.RBF(), noise=1.0, inducing=[0.0])
        >>> print(gp.condition([0.0], [2.0]).predict([0.0]).mean.round(3))
        [1.]
    """

    kernel: Kernel
    noise: ArrayField = positive(scalar=True)
    inducing: ArrayField  # type: ignore[misc]
    mean: Mean = Function()

    def __post_init__(self) -> None:
        vars(self)["inducing"] = as_array("inducing", self.inducing)
        super().__post_init__()

    @property
    def solver(self) -> Solver:
        return Sparse(self.inducing)

    def _check(self, x: Array) -> None:
        d = x.shape[1]
        shapes = [("m", d)] + [("m",)] * (d == 1)
        expect_shape("inducing", self.inducing, *shapes, because=f"`x` has {d} columns.")
        super()._check(x)
