"""Choosing a Gaussian process's hyperparameters by marginal likelihood."""

from collections.abc import Callable, Iterable
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array

from gaussjax.core import faults
from gaussjax.core.arguments import Bounds, Integers, Rows, Targets, Weights
from gaussjax.core.checks import check_choice, check_rows
from gaussjax.core.derivatives import detached
from gaussjax.core.faults import Fault, require
from gaussjax.core.public import public
from gaussjax.core.result import Fitted
from gaussjax.distributions.prediction import Prediction
from gaussjax.gp.exact import GP
from gaussjax.gp.inducing import choose_inducing
from gaussjax.gp.objective import OBJECTIVES, Objective
from gaussjax.gp.posterior import Posterior
from gaussjax.gp.process import Process
from gaussjax.gp.search import Search
from gaussjax.gp.starts import scaled_start
from gaussjax.kernels import Matern52
from gaussjax.optim.implicit import at_minimum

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

    gp: Any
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
    gp: Process | None = None,
    *,
    weights: Weights = None,
    fixed: str | Iterable[str] = (),
    bounds: Bounds = None,
    log_prior: Callable[[Any], Any] | None = None,
    objective: str = "evidence",
    num_inducing: int | None = None,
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
        fixed: Field names or paths to leave as they are; see ``gaussjax.unconstrain``.
        bounds: A ``(low, high)`` for some field names or paths. Either end may be ``None``.
        log_prior: A function of the model, in natural units, that is added to the objective.
        objective: ``"evidence"``, or ``"loo"`` for the leave-one-out log predictive density.
        num_inducing: Fit a ``SparseGP`` on this many of the rows, chosen to cover the rest.
            To move them too, pass the result's ``gp`` to a second fit.
        optimizer: Any optax optimiser. By default L-BFGS.
        starts: How many starts to run, in turn: the values in ``gp``, then values scaled to the
            data, of which there are three by default. With 1, only the given values.
        max_steps: The most updates for each start. Without it, a plain call that has not
            converged after 2,000 raises ``gaussjax.ConvergenceError``.
        progress: Whether to print the evidence to standard error as the fit goes.

    Examples:
        >>> x = jnp.linspace(0, 10, 50)
        >>> fit = gj.fit_gp(x, jnp.sin(x))
        >>> print(f"{fit.predict([1.5]).mean[0]:.2f}")
        1.00
    """
    if starts is not None and starts < 1:
        raise ValueError(f"`starts` must be at least 1, but is {starts}.")
    check_choice("objective", objective, OBJECTIVES)
    check_rows(x, weights)
    given = gp is not None
    if gp is not None:
        with faults.recording():  # Only shapes matter yet: other starts may mend these values.
            gp._check(x)
    else:
        one = jnp.ones((), x.dtype)
        gp = GP(Matern52(jnp.ones(x.shape[1], x.dtype), one), one, mean=one)
    if num_inducing is None:
        gp._refuse_oversized(x)
    elif num_inducing < 1 or not isinstance(gp, GP):
        raise ValueError("`num_inducing` must be at least 1, and cannot go with a SparseGP.")

    goal = Objective(gp, (x, y, weights), fixed, bounds, log_prior, objective)
    scaled = _SCALED_STARTS if starts is None else starts - given
    origins = jax.vmap(lambda detail: goal.encode(scaled_start(gp, x, y, weights, detail)))(
        jnp.linspace(0, 1, scaled, dtype=x.dtype)
    )
    origins = jax.lax.stop_gradient(jnp.vstack([goal.encode(gp)] * given + [origins]))
    budget = _MAX_STEPS if max_steps is None else max_steps
    search, surveyed = Search(goal, origins, given, budget, optimizer, progress), None
    if num_inducing is not None:
        # Which rows cover the rest depends on the lengthscales, so those are roughly fitted first.
        kernel = goal.decode(surveyed := search.survey()).kernel
        goal = goal.with_inducing(choose_inducing(kernel, x, weights, min(num_inducing, len(x))))

    best = search.run(detached(goal.loss, origins[0]), surveyed)
    fitted = goal.off_floor(goal.decode(at_minimum(goal.loss, best.params)))
    fitted._check(x)
    require(jnp.isfinite(best.value), Fault.NO_START)
    posterior = fitted._condition(x, y, weights, tiled=False)
    require(~jnp.isnan(posterior.log_evidence), Fault.GRAM_SINGULAR)
    return GPFit(fitted, posterior, best.converged, best.steps)
