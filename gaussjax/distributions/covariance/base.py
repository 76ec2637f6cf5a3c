"""What a distribution asks of its covariance."""

from abc import ABC, abstractmethod
from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.calls.model import Model
from gaussjax.core.numerics.linalg import checked_cholesky, diagonal, half_log_det, solve_factored
from gaussjax.distributions.resolution import require_fine_mean


class Covariance(Model, ABC):
    """A covariance matrix Σ with some structure, for a ``Gaussian`` or a ``StudentT``.

    To write one, declare its parameters as for a kernel, and define ``matrix``. The other methods
    follow from that in O(d³). Define them too, and densities and draws never form the matrix.
    They are traced, and see JAX arrays in float64.

    Examples:
        >>> class Exchangeable(gj.Covariance):
        ...     d: int
        ...     shared: float = gj.kernels.positive()
        ...
        ...     def matrix(self):
        ...         return jnp.eye(self.d, dtype=self.shared.dtype) + self.shared
        >>> gj.Gaussian(0.0, Exchangeable(2, 1.0)).condition(0, 1.0)
        Gaussian(mean=[0.5], cov=[[1.5]])
    """

    _restated: ClassVar[dict[str, tuple[str, ...]]] = dict.fromkeys(
        ("cholesky", "variances", "solve", "half_log_det", "draw", "squared_distance", "precision"),
        ("matrix",),
    )

    @abstractmethod
    def matrix(self) -> Array:
        """Σ, which is ``(d, d)`` and positive definite."""

    @property
    def size(self) -> int:
        """The number of coordinates, d."""
        with jax.enable_x64(True):
            return jax.eval_shape(self.matrix).shape[0]

    def cholesky(self) -> Array:
        """The lower-triangular L with ``L Lᵀ = Σ``."""
        return checked_cholesky("cov", self.matrix())

    def variances(self) -> Array:
        """The diagonal of Σ."""
        return diagonal(self.matrix())

    def solve(self, rows: Array) -> Array:
        """``rows @ inv(Σ)``, for rows ``(n, d)``."""
        return solve_factored(self.cholesky(), rows.T).T

    def half_log_det(self) -> Array:
        """``log det(Σ) / 2``."""
        return half_log_det(diagonal(self.cholesky()))

    def draw(self, key: Array, shape: tuple[int, ...]) -> Array:
        """Draws from ``N(0, Σ)``, of shape ``(*shape, d)``."""
        factor = self.cholesky()
        return jax.random.normal(key, (*shape, len(factor)), factor.dtype) @ factor.T

    def squared_distance(self, points: Array, centre: Array) -> Array:
        """``(x - centre)ᵀ inv(Σ) (x - centre)`` for each x in ``points``, ``(..., d)``."""
        gaps = (points - centre).reshape(-1, self.size)
        return (gaps * self.solve(gaps)).sum(1).reshape(points.shape[:-1])

    def precision(self) -> Array:
        """``inv(Σ)``."""
        return self.solve(jnp.diag(jnp.ones_like(self.variances())))

    # The rest is for the library's own structures, which may be singular or held in float32.

    def squared_length(self, gaps: Array) -> Array:
        """The ``squared_distance`` from 0."""
        return self.squared_distance(gaps, jnp.zeros(self.size, gaps.dtype))

    def has_full_rank(self) -> Array:
        """For each coordinate, whether those before it leave it more freedom than rounding."""
        return jnp.ones(self.size, bool)

    def null_slope(self) -> Array | float:
        """0, with a derivative of NaN if a variance that is 0 moves."""
        return 0.0

    def require_resolved(self, centre: Array) -> None:
        """Check that rounding does not decide the distances from ``centre``."""
        require_fine_mean(centre, self.variances())

    def rounding_shows(self, centre: Array | float) -> bool:
        """Whether float32 would visibly move the whitened points. The values are known."""
        return True

    def _needs_float64(self) -> bool:
        return True  # Nothing says how many digits a user's formulas and fields need.

    def printed(self) -> object:
        """What a distribution prints for it, or ``None`` for its matrix."""
        return self
