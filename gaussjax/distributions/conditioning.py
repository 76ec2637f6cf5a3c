"""Some coordinates of a Gaussian given the others: by position, or by a pattern of NaN."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from gaussjax.core.arguments import Known
from gaussjax.core.arrays import as_array
from gaussjax.core.blocks import map_in_blocks
from gaussjax.core.control import when
from gaussjax.core.entrywise import MAX_SIDE, entrywise
from gaussjax.core.faults import Fault, require
from gaussjax.core.floats import LOG_2PI, eps
from gaussjax.core.lapack import cholesky, solve_lower
from gaussjax.core.linalg import take
from gaussjax.core.names import refuse_reordered
from gaussjax.core.roots import gram_schmidt, triangularise
from gaussjax.core.rounding import given_eps
from gaussjax.core.settings import is_traced
from gaussjax.core.shapes import expect_shape
from gaussjax.distributions import factors, resolution


def as_index(index: Any, mean: Array, columns: tuple[str, ...] | None) -> Any:
    """A user's index. For a tiny traced Gaussian it is compiled in, which halves the work."""
    if hasattr(index, "axes") and index.dtype == bool:
        refuse_reordered("index", index.index, columns or ())
    index = _without_masks(index, d := mean.shape[-1])
    traced = [isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves((mean, index))]
    if d > MAX_SIDE or not traced[0] or any(traced[1:]):
        return index
    known = np.atleast_1d(as_array("index", index))
    valid = known.ndim == 1 and known.dtype.kind == "i" and ((-d <= known) & (known < d)).all()
    return Known((known % d).tolist()) if valid and len(set(known % d)) == len(known) else index


def check_labels(values: Any, index: Any, d: int, columns: tuple[str, ...] | None) -> None:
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
    k, centre = len(index), take(mean, index)
    factor = select(factor, jnp.concatenate([index, rest]), singular)
    known = factor[:k] if factor.ndim == 1 else factor[:k, :k]
    if singular:
        white, possible = factors.whiten_on_support(known, centre, values, given_eps("values"))
        require(possible, Fault.IMPOSSIBLE_VALUES, "values")
    else:
        require(factors.has_full_rank(known), Fault.SINGULAR)
        white = factors.whiten(known, values - centre)
    factors.require_resolved(centre, known)
    if factor.ndim == 1:
        return take(mean, rest), factor[k:]
    return take(mean, rest) + factor[k:, :k] @ white, factor[k:, k:]


class Completion(NamedTuple):
    """What one row's observed entries say."""

    mean: Array  # the row, with conditional means in its gaps
    cov: Array  # 0 where observed; a vector for a diagonal Gaussian
    log_prob: Array  # of the observed entries


def complete(mean: Array, factor: Array, row: Array) -> Completion:
    """Condition on the entries of ``row`` that are not NaN. Shapes do not depend on which.

    This is the fast form, for a factor that ``can_be_squared``.
    """
    seen = ~jnp.isnan(row)
    row = jnp.where(seen, row, mean)
    known, cov = factor_of_seen(factor, seen)
    white = factors.whiten(known, row - mean)
    log_prob = _log_prob(white, seen, factors.half_log_det(known))
    if factor.ndim == 1:
        return Completion(row, jnp.where(seen, 0, cov), log_prob)
    gain = solve_lower(known, jnp.where(seen[:, None], cov, 0))
    left = jnp.where(seen[:, None] | seen, 0, cov - gain.T @ gain)
    return Completion(jnp.where(seen, row, mean + white @ gain), left, log_prob)


def can_be_squared(factor: Array) -> Array:
    """Whether differences of this factor's covariances keep two thirds of their digits."""
    growth = resolution.amplification(factor, jnp.sqrt(factors.variances(factor)))
    return growth <= eps(factor) ** (-1 / 6)


def complete_by_projection(
    mean: Array, factor: Array, row: Array, singular: bool, spacing: float
) -> Completion:
    """As ``complete``, for any factor: the rows of the seen entries are projected out of the rest.

    ``spacing`` is the epsilon of the floats that held the row.
    """
    seen = ~jnp.isnan(row)
    row = jnp.where(seen, row, mean)
    if factor.ndim == 1:
        known, left = jnp.where(seen, factor, 0), jnp.where(seen, 0, factor**2)
    else:
        loadings, _, rest = gram_schmidt(jnp.tril(factor), seen, singular=singular)
        known = jnp.where(seen[:, None], jnp.tril(loadings), 0)
        left = jnp.where(seen[:, None] | seen, 0, rest @ rest.T)
    if singular:
        white, possible = factors.whiten_on_support(known, mean, row, spacing)
        scale = factors.half_log_pseudo_det(known) + jnp.where(possible, 0, jnp.inf)
        log_prob = _log_prob(white, factors.pivots(known) > 0, scale)
    else:
        white = factors.whiten(known := factors.filled(known), row - mean)
        log_prob = _log_prob(white, seen, factors.half_log_det(known))
    filled = row if factor.ndim == 1 else jnp.where(seen, row, mean + loadings @ white)
    return Completion(filled, left, log_prob)


def _log_prob(white: Array, live: Array, half_log_det: Array) -> Array:
    return -((white**2).sum(-1) + live.sum().astype(white.dtype) * LOG_2PI) / 2 - half_log_det


def complete_rows(
    mean: Array, factor: Array, rows: Array, singular: bool
) -> tuple[Array, Array, Array]:
    """The means, the variances and the log density of each row."""
    carefully = functools.partial(complete_by_projection, singular=singular, spacing=given_eps("x"))

    def by(method: Callable[..., Completion], factor: Array) -> tuple[Array, Array, Array]:
        @entrywise
        def one(mean: Array, factor: Array, row: Array) -> tuple[Array, Array, Array]:
            mean, cov, log_prob = method(mean, factor, row)
            return mean, factors.pivots(cov), log_prob

        each = functools.partial(one, mean, factor)
        if len(rows) == 1:  # A filter's step, whose backward pass is written out only if unmapped.
            return jax.tree.map(lambda part: part[None], each(rows[0]))
        return map_in_blocks(jax.vmap(each), rows, factor.size)

    if singular or factor.ndim == 1 or (len(rows) == 1 and len(factor) <= MAX_SIDE):
        return by(carefully, factor)
    clear = can_be_squared(factor)
    usual = by(complete, jnp.where(clear, factor, jnp.eye(len(factor), dtype=factor.dtype)))
    return when(~clear, lambda: jax.checkpoint(functools.partial(by, carefully))(factor), usual)


def factor_of_seen(factor: Array, seen: Array) -> tuple[Array, Array]:
    """The factor of the observed block, and the whole covariance, if it ``can_be_squared``.

    Missing coordinates have a row of the identity.
    """
    if factor.ndim == 1:
        return jnp.where(seen, factor, 1), factor**2
    cov = factors.covariance(factor)
    identity = jnp.eye(len(cov), dtype=cov.dtype)
    return cholesky(jnp.where(seen[:, None] & seen, cov, identity)), cov
