"""A covariance that is held as its Cholesky factor, which may be singular."""

import math
from abc import abstractmethod
from collections.abc import Callable
from typing import ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.checks.rounding import eps
from gaussjax.core.numerics.linalg import half_log_det
from gaussjax.distributions.covariance.base import Covariance
from gaussjax.distributions.resolution import require_fine_mean


class Split[Rest](NamedTuple):
    """A covariance, divided between the coordinates that are known and the rest."""

    known: "Factored"
    shift: Callable[[Array], Array]  # of the rest's mean, from the whitened known coordinates
    rest: Rest  # given the known ones


class Factored(Covariance):
    """``Σ = L Lᵀ``, with L lower triangular. Every other structure can be brought to this form.

    Where the coordinates before it determine one, its pivot and that column of L are exactly 0.
    """

    factor: Array
    _restated: ClassVar[dict[str, tuple[str, ...]]] = {}  # Here, all follows from the factor.

    @property
    def size(self) -> int:
        return self.factor.shape[-1]

    @abstractmethod
    def pivots(self) -> Array:
        """The diagonal of L: the deviation of each coordinate, given those before it."""

    @abstractmethod
    def plus_on_pivots(self, extra: Array | float) -> Self:
        """With ``extra`` added to the diagonal of L."""

    @abstractmethod
    def colour(self, white: Array) -> Array:
        """``L u`` for each point u, which gives standard normal points this covariance."""

    @abstractmethod
    def whiten(self, points: Array) -> Array:
        """``inv(L) x`` for each point x."""

    @abstractmethod
    def loadings(self, matrix: Array) -> Array:
        """``matrix @ L``."""

    @abstractmethod
    def marginal(self, index: Array, singular: bool) -> Self:
        """That of the coordinates at ``index``, in that order."""

    @abstractmethod
    def split_at(self, count: int) -> Split["Factored"]:
        """Between the first ``count`` coordinates and the others."""

    @abstractmethod
    def split_by(self, seen: Array, singular: bool) -> Split[Array]:
        """By a mask, so both parts keep all d coordinates. The rest is a vector of variances."""

    @abstractmethod
    def of_seen(self, seen: Array) -> Self:
        """That of the coordinates in a mask, with the identity in place of the others."""

    @abstractmethod
    def flipped_inverse(self) -> Self:
        """``inv(Σ)``, with the coordinates in reverse order."""

    @abstractmethod
    def axes(self) -> tuple[Array, Array]:
        """The deviations along the principal axes, largest first, and those axes as columns."""

    @abstractmethod
    def half_log_pseudo_det(self) -> Array:
        """Half the log of the product of the eigenvalues that are not 0."""

    @abstractmethod
    def spread_rounding(self, rounding: Array) -> Array:
        """What errors of these sizes in points can add to their whitened null coordinates."""

    @abstractmethod
    def whitened_shear(self, other: Self) -> Array | float:
        """The sum of squares below the diagonal of ``inv(L) M``, where M is the other's factor."""

    @abstractmethod
    def squared_bures(self, other: Self) -> Array:
        """The least ``‖L - M R‖²`` over rotations R."""

    def whiten_queries(self, points: Array) -> Array:
        """As ``whiten``, for points that may be sharded."""
        return self.whiten(points)

    def scaled(self, deviations: Array) -> Self:
        """With the columns of L multiplied by these."""
        return self._with(factor=self.factor * deviations)

    def filled(self) -> Self:
        """With 1 for its null pivots."""
        return self.plus_on_pivots((self.pivots() == 0).astype(self.factor.dtype))

    def half_log_det(self) -> Array:
        return half_log_det(self.pivots())

    def draw(self, key: Array, shape: tuple[int, ...]) -> Array:
        return self.colour(jax.random.normal(key, (*shape, self.size), self.factor.dtype))

    def has_full_rank(self) -> Array:
        return self.pivots() ** 2 > (8 * eps(self.factor)) ** 2 * self.variances()

    def null_slope(self) -> Array:
        """The square of a null pivot has a slope of 0 times infinity.

        A backward pass would take that for 0, so what depends on the square adds this.
        """
        return jnp.where(self.pivots() == 0, self.pivots(), 0).sum()

    def _needs_float64(self) -> bool:
        return False

    def require_resolved(self, centre: Array) -> None:
        require_fine_mean(centre, self.pivots() ** 2)

    def whiten_on_support(
        self, points: Array, centre: Array, spacing: float
    ) -> tuple[Array, Array]:
        """Whiten with a singular factor, and say whether each point lies on the support.

        Null coordinates come out as 0. ``spacing`` is the epsilon of the points as given.
        """
        null, filled = self.pivots() == 0, self.filled()
        solved = filled.whiten(points - centre)
        white = jnp.where(null, 0, solved)
        # A rank is decided to the rounding in the variances, so that is how thick the support is.
        reach = (1 + jnp.sqrt((white**2).sum(-1)))[..., None] * jnp.sqrt(self.variances())
        rounding = filled.spread_rounding(8 * max(spacing, eps(self.factor)) * jnp.abs(points))
        thickness = 4 * math.sqrt(self.size * eps(self.factor)) * reach + rounding
        return white, ~(null & (jnp.abs(solved) > thickness)).any(-1)
