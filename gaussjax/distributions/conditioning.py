"""Some coordinates of a Gaussian given the others: by position, or by a pattern of NaN."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from gaussjax.core.arguments import Known
from gaussjax.core.arrays import as_array
from gaussjax.core.entrywise import MAX_SIDE
from gaussjax.core.faults import Fault, require
from gaussjax.core.floats import LOG_2PI
from gaussjax.core.lapack import cholesky, solve_lower
from gaussjax.core.linalg import take
from gaussjax.core.roots import triangularise
from gaussjax.core.shapes import expect_shape
from gaussjax.distributions import factors


def as_index(index: Any, mean: Array) -> Any:
    """A user's index. For a tiny traced Gaussian it is compiled in, which halves the work."""
    index = _without_masks(index, d := mean.shape[-1])
    traced = [isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves((mean, index))]
    if d > MAX_SIDE or not traced[0] or any(traced[1:]):
        return index
    known = np.atleast_1d(as_array("index", index))
    valid = known.ndim == 1 and known.dtype.kind == "i" and ((-d <= known) & (known < d)).all()
    return Known((known % d).tolist()) if valid and len(set(known % d)) == len(known) else index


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
    if isinstance(index, jax.core.Tracer):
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
    require(chosen.sum() == len(index), Fault.BAD_INDEX, "index")
    return index, jnp.nonzero(~chosen, size=d - len(index))[0]


def select(factor: Array, index: Array, singular: bool) -> Array:
    """The factor of the coordinates at ``index``."""
    if factor.ndim == 1:
        return take(factor, index)
    return triangularise(take(jnp.tril(factor), index), singular=singular)


def condition(
    mean: Array, factor: Array, index: Array, rest: Array, values: Array, singular: bool
) -> tuple[Array, Array]:
    """The mean and factor of ``rest``. With the known coordinates first, the factor holds both."""
    k, gap = len(index), values - take(mean, index)
    factor = select(factor, jnp.concatenate([index, rest]), singular)
    known = factor[:k] if factor.ndim == 1 else factor[:k, :k]
    factors.require_fine_mean(take(mean, index), factors.variances(known))
    if singular:
        white, possible = factors.whiten_on_support(known, gap, jnp.abs(values))
        require(possible, Fault.IMPOSSIBLE_VALUES, "values")
    else:
        require(factors.has_full_rank(known), Fault.SINGULAR)
        white = factors.whiten(known, gap)
    if factor.ndim == 1:
        return take(mean, rest), factor[k:]
    return take(mean, rest) + factor[k:, :k] @ white, factor[k:, k:]


class Completion(NamedTuple):
    """What one row's observed entries say."""

    mean: Array  # the row, with conditional means in its gaps
    cov: Array  # 0 where observed; a vector for a diagonal Gaussian
    log_prob: Array  # of the observed entries


def complete(mean: Array, factor: Array, row: Array, singular: bool = False) -> Completion:
    """Condition on the entries of ``row`` that are not NaN. Shapes do not depend on which."""
    seen = ~jnp.isnan(row)
    row = jnp.where(seen, row, mean)
    known, cov = factor_of_seen(factor, seen, singular)
    if singular:
        white, possible = factors.whiten_on_support(known, row - mean, jnp.abs(row))
        rank = (factors.pivots(known) > 0).sum()
        scale = factors.half_log_pseudo_det(known) + jnp.where(possible, 0, jnp.inf)
    else:
        white, rank = factors.whiten(known, row - mean), seen.sum()
        scale = factors.half_log_det(known)
    log_prob = -((white**2).sum(-1) + rank.astype(row.dtype) * LOG_2PI) / 2 - scale
    if factor.ndim == 1:
        return Completion(row, jnp.where(seen, 0, cov), log_prob)
    live = seen & (factors.pivots(known) > 0)
    solver = factors.filled(known)
    gain = jnp.where(live[:, None], solve_lower(solver, jnp.where(seen[:, None], cov, 0)), 0)
    left = jnp.where(seen[:, None] | seen, 0, cov - gain.T @ gain)
    return Completion(jnp.where(seen, row, mean + white @ gain), left, log_prob)


def factor_of_seen(factor: Array, seen: Array, singular: bool = False) -> tuple[Array, Array]:
    """The factor of the observed block, and the whole covariance.

    Missing coordinates are null in a singular factor, and otherwise have a row of the identity.
    """
    if factor.ndim == 1:
        return jnp.where(seen, factor, 0 if singular else 1), factor**2
    cov = factors.covariance(factor)
    if singular:
        return triangularise(jnp.where(seen[:, None], factor, 0), singular=True), cov
    identity = jnp.eye(len(cov), dtype=cov.dtype)
    return cholesky(jnp.where(seen[:, None] & seen, cov, identity)), cov
