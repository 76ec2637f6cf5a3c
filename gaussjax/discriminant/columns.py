"""The columns that have a say in a classifier, and the relations that give the others."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.checks.rounding import given_eps
from gaussjax.core.checks.values import require_in_range
from gaussjax.core.numerics.roots import triangularise
from gaussjax.core.transforms.control import when
from gaussjax.discriminant.classes import Classes
from gaussjax.estimation.dependence import Elimination

_ROUNDINGS = 4  # by which a sum of shares may miss 1
_MARGIN = 8  # times the slack, which is a root mean square, for a single row


class Columns(NamedTuple):
    """Which columns have a say, and what the others must be."""

    live: Array
    slack: Array  # how far rounding takes each of the others from that
    slopes: Array | None = None  # of the others on the live ones

    @classmethod
    def varying(cls, classes: Classes, within: Array) -> "Columns":
        """Those that vary by more than their rounding, given their pooled sums of squares."""
        total = classes.total_variances(within)
        require_in_range("x", classes.x, classes.weights, classes.centre, total)
        x, centre = jax.lax.stop_gradient((classes.x, classes.centre))
        slack = given_eps("x") * jnp.abs(centre)
        live = total > slack**2

        def in_some_row() -> Array:  # A few rows may differ, and yet leave a tiny variance.
            return live | (jnp.abs(x - centre).max(0) > _ROUNDINGS * slack)

        return cls(when((~live & (total > 0)).any(), in_some_row, live), slack)

    @property
    def fields(self) -> dict[str, Array | None]:
        """As a ``GenerativeClassifier`` holds them."""
        return {"_live": self.live, "_slack": self.slack, "_slopes": self.slopes}

    def lift(self, gaps: Array) -> Array:
        """Rows of offsets from a mean, with the other columns as the live ones make them."""
        gaps = self.live * gaps
        return gaps if self.slopes is None else gaps + gaps @ self.slopes

    def broken_by(self, x: Array, mean: Array, std: Array, spacing: float) -> Array:
        """Whether the entries of each row that are not NaN contradict a relation."""
        x, mean, std = jax.lax.stop_gradient((x, mean, std))
        seen, slack = ~jnp.isnan(x), _MARGIN * self.slack
        gaps, rounding = jnp.where(seen, x - mean, 0), _MARGIN * spacing * jnp.abs(mean)
        if self.slopes is None:
            return (~self.live & (jnp.abs(gaps) > slack + rounding)).any(1)

        def with_slopes(slopes: Array) -> Array:
            # The slopes have the rounding of the training rows, which grows with the distance.
            reach = 1 + (self.live * jnp.abs(gaps) / std).max(1, keepdims=True)
            sizes = rounding + _MARGIN * spacing * jnp.abs(gaps)
            allowed = slack * reach + sizes + sizes @ jnp.abs(slopes)
            known = seen & ((~seen * std) @ jnp.abs(slopes) <= slack)
            return (~self.live & known & (jnp.abs(gaps - self.lift(gaps)) > allowed)).any(1)

        return when(~self.live.all(), lambda: with_slopes(self.slopes), jnp.zeros(len(x), bool))  # type: ignore[arg-type]

    def independent(self, factor: Array, seen: Array) -> Array:
        """The ``seen`` columns that those before them leave free. One may stand in for a gap."""
        noise = _MARGIN * jnp.where(self.live, 0, self.slack)
        return ~Elimination.of(seen * self.lift(factor.T), noise).dependent

    def factor_of(self, factor: Array, used: Array) -> Array:
        """From the factor of the live columns, that of those ``used``, with 1 for the others."""
        return triangularise(
            jnp.hstack([(used * self.lift(jnp.tril(factor).T)).T, jnp.diag(~used)])
        )
