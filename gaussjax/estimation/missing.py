"""One Gaussian from rows with gaps, by expectation maximisation and then Newton's method."""

import functools

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.calls.padding import padded_fit
from gaussjax.core.calls.public import public
from gaussjax.core.calls.pytree import saved_as
from gaussjax.core.calls.result import Fitted
from gaussjax.core.checks.arguments import Integers, RowsWithGaps, Weights
from gaussjax.core.checks.faults import InputFault, require
from gaussjax.core.checks.rounding import given_eps
from gaussjax.core.numerics.floats import LOG_2PI, nonzero, safe_sqrt
from gaussjax.core.numerics.grouping import group_means, group_scatters
from gaussjax.core.numerics.lapack import decompose
from gaussjax.core.numerics.linalg import invert_lower
from gaussjax.core.numerics.moments import spread, weighted_mean
from gaussjax.core.numerics.roots import triangularise
from gaussjax.core.transforms.devices import lanes_in_turn
from gaussjax.distributions.covariance.dense import Dense
from gaussjax.distributions.gaussian import Gaussian
from gaussjax.estimation.dependence import Rounding
from gaussjax.estimation.faults import EstimationFault
from gaussjax.estimation.incomplete import Incomplete, lower, moved
from gaussjax.optim.damped_newton import Stationary, damped_newton
from gaussjax.optim.fixed_point import iterate
from gaussjax.optim.implicit import at_minimum

_MAX_STEPS = 2000
_NEWTON_COLUMNS = 100  # The Hessian then takes 200 MB, and a Newton step about ten steps of EM.
_RESOLVED = 3e-7  # of a column's deviation; a precision matrix keeps three digits of its square


@saved_as("estimation.EMFit")
class EMFit(Fitted):
    """A Gaussian fitted to incomplete rows.

    Attributes:
        gaussian: The maximum likelihood estimate.
        log_likelihood: That of the observed entries.
        converged: Whether nothing was left to gain.
        steps: How many iterations ran, of both kinds.
    """

    gaussian: Gaussian
    log_likelihood: Array
    converged: Array
    steps: Array


@public
@padded_fit(passes=256)
def fit_gaussian_em(
    x: RowsWithGaps, *, weights: Weights = None, max_steps: Integers = None
) -> EMFit:
    """Fit a Gaussian by maximum likelihood, where NaN marks values that are missing at random.

    It maximises ``Σ wᵢ log N(xᵢ[o] | mean[o], cov[o, o])``, for o the observed entries of row i.
    The result is differentiable in the observed values and the weights, at the optimum. It is
    an error if the likelihood has no single maximum, as when two columns are never seen together.

    Args:
        x: The rows, ``(n, d)``.
        weights: How many times each row counts.
        max_steps: The most iterations. Without it, a plain call that has not converged after
            2,000 raises ``gaussjax.ConvergenceError``.

    Examples:
        The complete rows lie about the line x₂ = x₁ + 1, so the gap counts as a 7.

        >>> x = [[0.0, 0.0], [0.0, 2.0], [2.0, 2.0], [2.0, 4.0], [6.0, np.nan]]
        >>> print(gj.fit_gaussian_em(x).gaussian.mean.round(3))
        [2. 3.]
    """
    d, seen = x.shape[1], ~jnp.isnan(x)
    weights = jnp.where(seen.any(1), weights, 0)
    require((weights > 0).any(), InputFault.NO_ROWS)
    require((weights > 0).sum() > d, EstimationFault.TOO_FEW_ROWS, d + 1)
    centre, scale = jax.vmap(_observed_moments, (1, None))(*jax.lax.stop_gradient((x, weights)))
    require(scale > 0, EstimationFault.CONSTANT_COLUMN, jnp.argmin(scale))
    seen = seen & (weights[:, None] > 0)
    _require_pairs(seen)
    filled = jnp.where(seen, x, centre)
    relative = Rounding.of(jnp.where(seen, x, 0), weights, given_eps("x")).relative
    order = jnp.argsort(-weights @ seen)  # which makes a monotone pattern of gaps triangular
    resolution = (_RESOLVED + relative * jnp.hypot(centre / scale, 1))[order]
    rows = jnp.where(seen, (filled - centre) / scale, jnp.nan)[:, order]
    data = Incomplete(rows, weights / weights.sum())

    budget = _MAX_STEPS if max_steps is None else max_steps
    fixed = jax.lax.stop_gradient(data)
    found = lanes_in_turn(lambda: _maximise(Incomplete(*_condensed(*fixed)), budget, resolution))
    _require_maximum(found, seen[:, order], order, resolution)
    step = at_minimum(lambda step: data.loss(moved(found.params, step)), 0 * found.flat)
    whitener = moved(found.params, step)

    root = scale[:, None] * invert_lower(whitener)[1 + jnp.argsort(order)]
    gaussian = Gaussian._of(centre + root[:, 0], Dense(triangularise(root[:, 1:])))
    constants = weights @ (seen @ (jnp.log(scale) + LOG_2PI / 2))
    log_likelihood = -weights.sum() * data.loss(whitener) - constants
    return EMFit(gaussian, log_likelihood, found.converged, found.steps)


def _maximise(data: Incomplete, budget: Array | int, resolution: Array) -> Stationary:
    """EM is safe from afar, but slow where much is missing, and blind to what is left to gain."""
    d = len(resolution)
    most = jnp.minimum(budget, 10 + d // 2) if d <= _NEWTON_COLUMNS else budget
    rough = iterate(data.em_step, jnp.eye(d + 1, dtype=resolution.dtype).ravel(), most)
    whitener = rough.params.reshape(d + 1, d + 1)
    if d > _NEWTON_COLUMNS:
        # It stops early, short of convergence, only if the expected moments are singular.
        whitener = jnp.where(rough.converged | (rough.steps == most), whitener, jnp.nan)
        return Stationary(whitener, rough.steps, rough.converged, jnp.zeros(d * (d + 3) // 2))

    def hopeless(whitener: Array) -> Array:
        return _collapsed(whitener, resolution).any()

    fine = damped_newton(data.quadratic, moved, whitener, budget - rough.steps, hopeless)
    return fine._replace(steps=rough.steps + fine.steps)


def _collapsed(whitener: Array, resolution: Array) -> Array:
    """For each column, whether those before it leave it no more freedom than rounding."""
    return ~(jnp.linalg.norm(whitener[1:, 1:] * resolution, axis=1) < 1)


def _require_pairs(seen: Array) -> None:
    """A line passes through any two points, so each two columns need three rows in common."""
    marks = seen.astype(float)
    together = marks.T @ marks
    lacking = ((together < 3) & ~jnp.eye(len(together), dtype=bool)).any(1)
    rarest = jnp.argmin(jnp.where(lacking, jnp.diag(together), jnp.inf))
    require(~lacking, EstimationFault.UNIDENTIFIED, rarest)


def _require_maximum(found: Stationary, seen: Array, order: Array, resolution: Array) -> None:
    """Check that the likelihood neither grows without end nor is level in some direction."""
    collapsed = _collapsed(found.params, resolution)
    relation = jnp.abs(found.params[1 + jnp.argmax(collapsed), 1:])
    involved = relation > relation.max() * _RESOLVED ** (1 / 2)
    by_chance = involved.any() & ((seen | ~involved).all(1).sum() <= involved.sum())
    require(
        ~(collapsed.any() & by_chance), EstimationFault.UNIDENTIFIED, order[jnp.argmax(collapsed)]
    )
    require(~collapsed, EstimationFault.DEPENDENT_COLUMNS)
    freedom = jnp.abs(lower(found.flat, len(found.params))[1:]).max(1)
    require(freedom == 0, EstimationFault.UNIDENTIFIED, order[jnp.argmax(freedom)])


def _observed_moments(column: Array, weights: Array) -> tuple[Array, Array]:
    weights = jnp.where(jnp.isnan(column), 0, weights)
    column = jnp.where(weights > 0, column, jnp.nan_to_num(column[jnp.argmax(weights)]))
    return weighted_mean(column, weights), spread(column, weights)


def _condensed(x: Array, share: Array) -> tuple[Array, Array]:
    """If that makes far fewer rows: 2 d for each pattern of gaps, with the moments of its rows."""
    n, d = x.shape
    if 4 * 2 * d * 2**d > n:
        return x, share
    bits, gaps = 1 << jnp.arange(d, dtype=jnp.int32), jnp.isnan(x)
    rows, patterns = jnp.where(gaps, 0, x), (gaps * bits).sum(1, dtype=jnp.int32)
    counts, means = group_means(rows, patterns, share, 2**d)
    scatters = group_scatters(rows, patterns, share, means)
    values, vectors = jax.vmap(functools.partial(decompose, jnp.linalg.eigh))(scatters)
    arms = safe_sqrt(d * values / nonzero(counts)[:, None])[..., None] * vectors.mT
    points = means[:, None] + jnp.concatenate([arms, -arms], 1)
    points = jnp.where(jnp.arange(2**d)[:, None, None] & bits, jnp.nan, points)
    return points.reshape(-1, d), jnp.repeat(counts / (2 * d), 2 * d)
