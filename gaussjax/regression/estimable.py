"""Which linear functions of the coefficients the data determine: those in the span of the rows."""

from typing import Self

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.calls.pytree import Pytree, saved_as
from gaussjax.core.checks.rounding import eps
from gaussjax.core.transforms.control import rarely


@saved_as("regression.RowSpace")
class RowSpace(Pytree):
    """The span of the centred rows, in standardised units. Nothing in it has a derivative.

    Rounding E in the rows turns a null vector v by ``X⁺ E v``. So an estimable function a seems to
    have a part along v of up to ``‖a X⁺‖ ‖E v‖``, and any greater part is real, however small.
    """

    span: Array  # orthonormal columns, or 0
    scale: Array  # what standardises each column
    slack: Array  # for each column, the sum over null vectors of ``|v| ‖E v‖``
    count: Array  # of the rows

    @classmethod
    def of(cls, span: Array, scale: Array, slack: Array, count: Array) -> Self:
        return cls(*jax.lax.stop_gradient((span, scale, slack, count)))

    @property
    def basis(self) -> Array:
        """Rows that span the estimable functions."""
        return self.span.T * self.scale

    def excludes(self, functions: Array, lengths: Array, rounding: Array) -> Array:
        """Whether each row a of ``functions`` is not estimable.

        ``lengths`` is ``‖a X⁺‖``, and ``rounding`` is that of each entry of a.
        """
        scaled = outside = functions / self.scale
        for _ in range(2):  # The second projection removes the rounding of the first.
            outside = outside - outside @ self.span @ self.span.T
        own = (rounding / self.scale + 8 * eps(scaled) * jnp.abs(scaled)).sum(1, keepdims=True)
        return (jnp.abs(outside) > lengths[:, None] * self.slack + 2 * own).any(1)

    def loose_columns(self, inverse_root: Array) -> Array:
        """Whether each coefficient by itself is not estimable."""
        (d, width), inside = self.span.shape, (self.span**2).sum(1)

        def look() -> Array:
            # The squares add up to the rank, so no more columns than these are mostly inside.
            index = jnp.argsort(-inside)[: 2 * width]
            units = (index[:, None] == jnp.arange(d)).astype(inside.dtype)
            lengths = jnp.linalg.norm(jax.lax.stop_gradient(inverse_root)[index], axis=1)
            return jnp.ones(d, bool).at[index].set(self.excludes(units, lengths, 0 * units))

        return rarely(inside.sum() < d - 0.5, look, jnp.zeros(d, bool))
