"""Symmetric matrices stored as the lower triangle of a grid of equal tiles.

Skipping the mirrored tiles halves the work of building a matrix, and brings its inverse close to
the n³ operations that it needs.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from gaussjax.core.numerics.lapack import cholesky
from gaussjax.core.numerics.linalg import times, whiten_rows
from gaussjax.core.transforms import tuning


class Swept(NamedTuple):
    """What a sweep gives for a matrix ``C = L Lᵀ`` and a vector ``v``."""

    inverse: Array  # the tiles of inv(C)
    solution: Array  # inv(C) v
    whitened: Array  # inv(L) v
    pivots: Array  # the diagonal of L


class Grid(NamedTuple):
    """``count`` by ``count`` tiles of side ``size``, listed by column from the diagonal down."""

    count: int  # type: ignore[assignment]
    size: int

    @classmethod
    def covering(cls, n: int) -> "Grid":
        """The grid for ``n`` rows."""
        count = tuning.tile_count(n)
        size = max(math.ceil(n / count), 1)
        return cls(count, size if count == 1 else math.ceil(size / 4) * 4)

    @property
    def pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """The row and the column of each tile."""
        columns, rows = np.triu_indices(self.count)
        return rows, columns

    def split(self, rows: Array, fill: Any) -> Array:
        """Pad ``rows`` with ``fill``, and cut it into one block for each row of tiles."""
        shape = (self.count * self.size - len(rows), *rows.shape[1:])
        padded = jnp.concatenate([rows, jnp.full(shape, fill, rows.dtype)])
        return padded.reshape(self.count, self.size, *rows.shape[1:])

    def build(self, tile: Callable[[Array, Array], Array]) -> Array:
        """Evaluate ``tile(i, j)`` on the grid. Derivatives recompute a tile and store nothing."""
        tile = jax.checkpoint(tile, prevent_cse=False)
        if tuning.tiles_at_once(self.size):
            return jax.vmap(tile)(*self.pairs)
        return jax.lax.map(lambda pair: tile(*pair), self.pairs)

    def diagonal(self, tiles: Array) -> Array:
        """The diagonal of the matrix."""
        rows, columns = self.pairs
        return tiles.reshape(len(rows), -1)[:, :: self.size + 1][rows == columns].ravel()

    def dense(self, tiles: Array) -> Array:
        """The matrix, with its padding."""
        rows, columns = self.pairs
        position = np.zeros((self.count, self.count), int)
        position[rows, columns] = position[columns, rows] = range(len(rows))
        blocks = tiles[position]
        blocks = jnp.where(np.tri(self.count, dtype=bool)[..., None, None], blocks, blocks.mT)
        return blocks.transpose(0, 2, 1, 3).reshape(self.count * self.size, -1)

    def sweep(self, tiles: Array, vector: Array) -> Swept:
        """Invert the matrix by the sweep operator, one column of tiles at a time.

        On the rows still to come, a step is exactly one of a Cholesky factorisation, and as
        stable. The same update builds the inverse on the rows that are done. Each step moves its
        rows to the end, so all steps have the same shapes and are compiled once.
        """
        size, identity = self.size, jnp.eye(self.size, dtype=tiles.dtype)

        def rotated(rest: Array) -> Array:
            return jnp.concatenate([rest, jnp.zeros((size, *rest.shape[1:]), rest.dtype)])

        def step(state: tuple[list[Array], Array], _: None) -> Any:
            (first, *others), vector = state
            # The transpose is the same tile, laid out as LAPACK wants it.
            factor = cholesky(first[:size].T)
            # Substitution: a product with the factor's inverse fails when it is ill-conditioned.
            panel = whiten_rows(factor, jnp.vstack([first[size:], -identity]))
            columns = [
                rotated(column) - panel[j * size :] @ panel[j * size : (j + 1) * size].T
                for j, column in enumerate([*others, first[:0]])
            ]
            whitened = times(-vector[:size], panel[-size:])
            vector = rotated(vector[size:]) - times(panel, whitened)
            return (columns, vector), (whitened, jnp.diag(factor))

        edges = size * np.cumsum(range(self.count, 1, -1))
        start = jnp.split(tiles.reshape(-1, size), edges), vector
        (columns, solution), (whitened, pivots) = jax.lax.scan(
            step, start, length=self.count, unroll=tuning.tiles_at_once(self.size)
        )
        inverse = -jnp.vstack(columns).reshape(tiles.shape)
        return Swept(inverse, solution, whitened.ravel(), pivots.ravel())
