"""Choosing a Gaussian process's hyperparameters by marginal likelihood."""

from collections.abc import Iterable

import jax
import jax.numpy as jnp
import optax
from jax import Array

from gaussjax.core import faults
from gaussjax.core.arguments import Integers, Rows, Targets, Weights, check_rows
from gaussjax.core.faults import Fault, require
from gaussjax.core.public import public
from gaussjax.core.result import Fitted
from gaussjax.core.tiles import Grid
from gaussjax.distributions.prediction import Prediction
from gaussjax.gp.exact import GP, Posterior, refuse_oversized_gp
from gaussjax.gp.objective import Objective
from gaussjax.gp.search import Search
from gaussjax.gp.starts import scaled_start
from gaussjax.kernels import Matern52
from gaussjax.optim.implicit import at_minimum, detached

_SCALED_STARTS = 3
_MAX_STEPS = 2000


class GPFit(Fitted):
    """A fitted Gaussian process.

    Attributes:
        gp: The prior at its best hyperparameters, with the structure and shapes that went in.
        posterior: That prior, conditioned on the data.
        converged: Whether nothing was left to gain.
        steps: How many updates the best start took on all the rows.
    """

    gp: GP
    posterior: Posterior
    converged: Array
    steps: Array

    @property
    def log_evidence(self) -> Array:
        """The log marginal likelihood at ``gp``."""
        return self.posterior.log_evidence

    def predict(self, x: Rows) -> Prediction:
        """The posterior's mean and variance at each row of ``x``."""
        return self.posterior.predict(x)


@public
def fit_gp(
    x: Rows,
    y: Targets,
    gp: GP | None = None,
    *,
    weights: Weights = None,
    fixed: str | Iterable[str] = (),
    optimizer: optax.GradientTransformation | None = None,
    starts: int | None = None,
    max_steps: Integers = None,
    progress: bool = False,
) -> GPFit:
    """Fit a Gaussian process by maximising its log evidence, in the data's own units.

    The result is differentiable in the data and in fixed parameters, at the optimum.

    Args:
        x: The inputs, ``(n, d)`` or ``(n,)``.
        y: The targets, ``(n,)``.
        gp: The model and its starting values. By default Matérn-5/2 with a lengthscale a column,
            and a constant mean.
        weights: Row i has noise ``noise / weights[i]``. Weight 0 removes it.
        fixed: Field names or paths to leave as they are; see :func:`gaussjax.unconstrain`.
        optimizer: Any optax optimiser. By default L-BFGS.
        starts: How many starts to run, in turn: the values in ``gp``, then values scaled to the
            data, of which there are three by default. With 1, only the given values.
        max_steps: The most updates for each start. Without it, a plain call that has not
            converged after 2,000 raises :class:`gaussjax.ConvergenceError`.
        progress: Whether to print the evidence to standard error as the fit goes.

    >>> x = jnp.linspace(0, 10, 50)
    >>> fit = gj.fit_gp(x, jnp.sin(x))
    >>> print(f"{fit.predict([1.5]).mean[0]:.2f}")
    1.00
    """
    if starts is not None and starts < 1:
        raise ValueError(f"`starts` must be at least 1, but is {starts}.")
    check_rows(x, weights)
    refuse_oversized_gp(x)

    given = gp is not None
    if gp is not None:
        with faults.recording():  # Only shapes matter yet: other starts may mend these values.
            gp._check(x)
    else:
        one = jnp.ones((), x.dtype)
        gp = GP(Matern52(jnp.ones(x.shape[1], x.dtype), one), one, mean=one)
    objective = Objective(gp, fixed, x, y, weights)
    scaled = _SCALED_STARTS if starts is None else starts - given
    origins = jax.vmap(lambda detail: objective.encode(scaled_start(gp, x, y, weights, detail)))(
        jnp.linspace(0, 1, scaled, dtype=x.dtype)
    )
    origins = jnp.vstack([objective.encode(gp)] * given + [origins])

    budget = _MAX_STEPS if max_steps is None else max_steps
    search = Search(objective, jax.lax.stop_gradient(origins), given, budget, optimizer, progress)
    best = search.run(detached(objective.loss, origins[0]))
    fitted = objective.decode(at_minimum(objective.loss, best.params))
    fitted._check(x)
    require(jnp.isfinite(best.value), Fault.NO_START)
    # One tile: for a single factorisation, more would take longer to compile than they save.
    posterior = fitted._condition(Grid(1, len(x)), x, y, weights)
    return GPFit(fitted, posterior, best.converged, best.steps)
