"""Some coordinates of a Gaussian given the others, by their positions."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from gaussjax.core.calls.names import refuse_reordered
from gaussjax.core.checks.arguments import Known
from gaussjax.core.checks.arrays import as_array
from gaussjax.core.checks.faults import require
from gaussjax.core.checks.rounding import given_eps
from gaussjax.core.checks.shapes import expect_shape
from gaussjax.core.numerics.linalg import take
from gaussjax.core.transforms.internals import Tracer, is_traced
from gaussjax.core.transforms.tuning import is_tiny
from gaussjax.distributions.covariance.factored import Factored
from gaussjax.distributions.faults import DistributionFault


def as_index(index: Any, mean: Array, columns: tuple[str, ...] | None) -> Any:
    """A user's index. For a tiny traced Gaussian it is compiled in, which halves the work."""
    if hasattr(index, "axes") and index.dtype == bool:
        refuse_reordered("index", index.index, columns or ())
    index = _without_masks(index, d := mean.shape[-1])
    traced = [isinstance(leaf, Tracer) for leaf in jax.tree.leaves((mean, index))]
    if not is_tiny(d) or not traced[0] or any(traced[1:]):
        return index
    known = np.atleast_1d(as_array("index", index))
    valid = known.ndim == 1 and known.dtype.kind == "i" and ((-d <= known) & (known < d)).all()
    return Known((known % d).tolist()) if valid and len(set(known % d)) == len(known) else index


def check_labels(values: Any, index: object, d: int, columns: tuple[str, ...] | None) -> None:
    """Raise if ``values`` is a Series whose labels name other coordinates than ``index`` does."""
    if len(getattr(values, "axes", ())) != 1 or is_traced(index):
        return
    at, names = np.ravel(as_array("index", index)), columns or tuple(map(str, range(d)))
    unlabelled = list(values.index) == list(range(len(values)))
    if unlabelled or at.dtype.kind not in "iu" or ((at < -d) | (at >= d)).any():
        return
    labels, expected = list(map(str, values.index)), [names[i] for i in at]
    refuse_reordered("values", labels, expected)
    if columns and any(a != b and a in columns for a, b in zip(labels, expected, strict=False)):
        raise ValueError(
            f"`values` has the labels {labels}, but `index` picks the columns {expected}. "
            "Pass the values of those columns, in that order."
        )


def _without_masks(index: Any, d: int) -> Any:
    """Positions from a slice or a mask. Other indices pass through."""
    if isinstance(index, slice):
        return np.arange(d)[index]
    if isinstance(index, range | list | tuple) and all(
        isinstance(i, bool | np.bool_) for i in index
    ):
        index = np.array(index, bool) if index else np.zeros(0, int)
    if getattr(index, "dtype", None) != np.dtype(bool):
        return index
    if isinstance(index, Tracer):
        raise ValueError("A traced mask has no fixed size. Use impute or marginal_log_prob.")
    expect_shape("index", index, (d,), because="A mask has an entry for each coordinate.")
    return np.flatnonzero(index)


def positions(index: Array | Known, d: int) -> tuple[Any, Any]:
    """The positions in ``index``, with negative ones counted from the end, and all the others."""
    if isinstance(index, Known):
        return np.array(index, np.int32), np.setdiff1d(range(d), index).astype(np.int32)
    index = jnp.atleast_1d(index)
    expect_shape("index", index, ("k",))
    if len(index) > d:
        raise ValueError(f"`index` has {len(index)} entries, but there are {d} coordinates.")
    index = jnp.where(index < 0, index + d, index)
    chosen = jnp.zeros(d, bool).at[index].set(True, mode="drop", wrap_negative_indices=False)
    require(chosen.sum() == len(index), DistributionFault.BAD_INDEX, "index")
    return index, jnp.nonzero(~chosen, size=d - len(index))[0]


def condition(
    mean: Array, cov: Factored, index: Array, rest: Array, values: Array, singular: bool
) -> tuple[Array, Factored]:
    """The mean and covariance of ``rest``. With the known coordinates first, the factor is

    [L₁₁     ]     mean = μ₂ + L₂₁ inv(L₁₁) (values - μ₁)
    [L₂₁  L₂₂]     cov  = L₂₂ L₂₂ᵀ
    """
    centre = take(mean, index)
    known, shift, left = cov.marginal(jnp.concatenate([index, rest]), singular).split_at(len(index))
    if singular:
        white, possible = known.whiten_on_support(values, centre, given_eps("values"))
        require(possible, DistributionFault.IMPOSSIBLE_VALUES, "values")
    else:
        require(known.has_full_rank(), DistributionFault.SINGULAR)
        white = known.whiten(values - centre)
    known.require_resolved(centre)
    return take(mean, rest) + shift(white), left
