"""Cross-validation folds, as weights."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.calls.public import public
from gaussjax.core.checks.arguments import Labels, Weights
from gaussjax.core.checks.faults import Fault, InputFault, require
from gaussjax.core.checks.shapes import expect_shape
from gaussjax.core.numerics.floats import safe_sqrt


class FoldFault(Fault):
    EMPTY_FOLD = (33, "A fold has no rows to train on, or none held out. Use fewer folds.")


@public
def fold_weights(
    key: Array, n: int, folds: int, labels: Labels = None, *, weights: Weights = None
) -> Array:
    """Shuffled folds as a ``(folds, n)`` matrix: false where a row is held out.

    Fold sizes differ by at most 1, and so do the folds' shares of each class in ``labels``.
    Rows of weight 0 take no part in that count, and train in no fold.

    Args:
        key: A JAX key, for the shuffle.
        n: The number of rows.
        folds: The number of folds, from 2 to ``n``.
        labels: The class of each row, for stratified folds.
        weights: One for each row. Only whether it is 0 matters.

    Examples:
        >>> print(gj.fold_weights(jax.random.key(0), 6, 3).sum(axis=1))
        [4 4 4]
    """
    for name, array in {"labels": labels, "weights": weights}.items():
        if array is not None:
            expect_shape(name, array, (n,), because=f"`n` is {n}.")
    kept = jnp.ones(n, bool) if weights is None else weights > 0
    return _deal(key, folds, kept, labels)


def _deal(key: Array, folds: int, kept: Array, labels: Array | None) -> Array:
    if not 2 <= folds <= len(kept):
        raise ValueError(f"`folds` is {folds}, but should be from 2 to the {len(kept)} rows.")
    # A row's draw follows its place among the kept rows, so padding changes no fold.
    places = jnp.cumsum(kept, dtype=jnp.int32)
    draws = jax.vmap(lambda i: jax.random.bits(jax.random.fold_in(key, i), (), "uint32"))(places)
    order = jnp.argsort(draws)  # Two sorts on one key are faster than one on both.
    order = order[jnp.argsort(jnp.where(kept, 0 if labels is None else labels, jnp.inf)[order])]
    fold = jnp.zeros(len(kept), int).at[order].set(jnp.arange(len(kept)) % folds)
    return kept & (fold != jnp.arange(folds)[:, None])


def split_weights(
    folds: int | Array, weights: Array, labels: Array | None = None
) -> tuple[Array, Array]:
    """The weights with which each fold trains and validates.

    ``folds`` is a count; a matrix in which 0 holds a row out; or a pair of such matrices, for
    splits that leave some rows out of both.
    """
    if isinstance(folds, int):
        folds = _deal(jax.random.key(0), folds, weights > 0, labels)
    else:
        shapes = ("folds", len(weights)), (2, "folds", len(weights))
        expect_shape("folds", folds, *shapes, because="See fold_weights.")
        require((folds >= 0) & (folds < jnp.inf), InputFault.NEGATIVE, "folds")
    training, held_out = (
        part * weights for part in (folds if folds.ndim == 3 else (folds, folds == 0))
    )
    require((training.sum(1) > 0) & (held_out.sum(1) > 0), FoldFault.EMPTY_FOLD)
    return training, held_out


class Validation(NamedTuple):
    """The mean over folds of each candidate's error, and the standard error of that mean."""

    errors: Array
    std_errors: Array

    @classmethod
    def of(cls, by_fold: Array) -> "Validation":
        return cls(by_fold.mean(0), safe_sqrt(by_fold.var(0) / max(len(by_fold) - 1, 1)))

    def within_one_std_error(self, penalties: Array) -> Array:
        """The largest penalty whose error is within one standard error of the least."""
        best = jnp.argmin(self.errors)
        close = self.errors <= self.errors[best] + self.std_errors[best]
        return jnp.where(close, penalties, 0).max()
