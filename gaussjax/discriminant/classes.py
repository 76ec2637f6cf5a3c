"""Labelled rows, and the moments of each class."""

from typing import Self

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.calls.pytree import Pytree, saved_as
from gaussjax.core.checks.faults import InputFault, require
from gaussjax.core.checks.labels import as_groups
from gaussjax.core.checks.shapes import expect_shape
from gaussjax.core.checks.values import check_rows
from gaussjax.core.numerics.gram import reflected
from gaussjax.core.numerics.grouping import group_means, group_powers, group_scatters
from gaussjax.core.numerics.moments import mirrored, upper_scatter
from gaussjax.core.transforms.blocks import sum_in_blocks


@saved_as("discriminant.Classes")
class Classes(Pytree):
    """Weighted rows with integer labels. A class without rows has the overall mean."""

    x: Array
    labels: Array
    weights: Array
    counts: Array  # the weight in each class
    means: Array
    centre: Array

    @classmethod
    def checked(cls, x: Array, labels: Array, weights: Array, count: int) -> Self:
        check_rows(x, weights)
        return cls.of(x, as_groups("labels", labels, weights, count), weights, count)

    @classmethod
    def of(cls, x: Array, labels: Array, weights: Array, count: int) -> Self:
        counts, means = group_means(x, labels, weights, count)
        largest = jax.lax.stop_gradient(means[jnp.argmax(counts)])
        centre = largest + counts @ (means - largest) / counts.sum()
        return cls(
            x, labels, weights, counts, jnp.where(counts[:, None] > 0, means, centre), centre
        )

    @property
    def present(self) -> Array:
        return self.counts > 0

    @property
    def sizes(self) -> Array:
        """How many rows each class has, whatever their weights."""
        return jax.ops.segment_sum(
            (self.weights > 0).astype(jnp.int32), self.labels, len(self.counts)
        )

    def residuals(self) -> Array:
        return self.x - self.means[self.labels]

    def priors(self, given: Array | None) -> Array:
        """The class probabilities: as given or else the frequencies, and 0 without rows."""
        if given is None:
            return self.counts / self.counts.sum()
        expect_shape("priors", given, self.counts.shape, because="It needs one for each class.")
        require(given >= 0, InputFault.NEGATIVE, "priors")
        given = jnp.where(self.present, given, 0)
        require(given.sum() > 0, InputFault.NOT_POSITIVE, "priors")
        return given / given.sum()

    def squares(self) -> Array:
        """Each class's sum of squared residuals, by column."""
        return group_powers(self.x, self.labels, self.weights, self.means, 2)

    def pooled_scatter(self) -> Array:
        def block(rows: tuple[Array, Array], weights: Array) -> Array:
            return upper_scatter(rows[0] - self.means[rows[1]], weights)

        return mirrored(sum_in_blocks(block, (self.x, self.labels), self.weights))

    def scatters(self) -> Array:
        """Each class's scatter matrix, in the time of one."""
        return group_scatters(self.x, self.labels, self.weights, self.means)

    def pooled_root(self) -> Array:
        """The R with ``RᵀR`` the pooled scatter, from the rows. It has no derivative."""
        return reflected(self.residuals(), weights=self.weights)

    def roots(self) -> Array:
        """The same for each class's scatter."""
        fixed = jax.lax.stop_gradient(self)

        def one(label: Array) -> Array:
            weights = jnp.where(fixed.labels == label, fixed.weights, 0)
            return reflected(fixed.x, weights=weights, centre=fixed.means[label])

        return jax.lax.map(one, jnp.arange(len(self.counts)))

    def total_variances(self, within: Array) -> Array:
        """Each column's overall variance, from its pooled sum of squares."""
        return (within + self.counts @ (self.means - self.centre) ** 2) / self.counts.sum()
