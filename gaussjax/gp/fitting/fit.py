"""Choosing a Gaussian process's hyperparameters by marginal likelihood."""

from collections.abc import Iterable
from typing import Self

import jax.numpy as jnp
import optax
from jax import Array

from gaussjax.core.calls.padding import Arguments, Padding
from gaussjax.core.calls.public import public
from gaussjax.core.calls.pytree import saved_as
from gaussjax.core.calls.result import Fitted
from gaussjax.core.checks import faults
from gaussjax.core.checks.arguments import Bounds, Integers, Rows, Targets, Weights
from gaussjax.core.checks.arrays import ArrayLike
from gaussjax.core.checks.faults import require
from gaussjax.core.checks.values import check_choice, check_rows
from gaussjax.core.transforms import tuning
from gaussjax.core.transforms.internals import is_traced
from gaussjax.distributions.prediction import Prediction
from gaussjax.gp.faults import GPFault
from gaussjax.gp.fitting.coarseness import with_coarseness
from gaussjax.gp.fitting.coordinates import Coordinates
from gaussjax.gp.fitting.noise_floor import off_floor
from gaussjax.gp.fitting.objective import OBJECTIVES, LogPrior, Objective
from gaussjax.gp.fitting.search import Search
from gaussjax.gp.posterior import Posterior
from gaussjax.gp.process import GP, Process, SparseGP
from gaussjax.gp.solvers.sparse import Sparse
from gaussjax.kernels import Matern52
from gaussjax.optim.descent import MAX_STEPS

_COARSE = 0.1


@saved_as("gp.GPFit")
class GPFit(Fitted):
    """A fitted Gaussian process.

    Attributes:
        gp: The prior at its best hyperparameters, with the structure and shapes that went in.
        posterior: That prior, conditioned on the data.
        converged: Whether nothing was left to gain.
        steps: How many updates the best start took on all the rows.
        coarseness: For a sparse GP, the share of the variance about the fit that is detail of the
            function, too fine for the inducing points. Above 0.1, more of them would help.
    """

    gp: GP | SparseGP
    posterior: Posterior[GP | SparseGP]
    converged: Array
    steps: Array
    coarseness: Array | None = None

    @property
    def log_evidence(self) -> Array:
        """The log marginal likelihood at ``gp``."""
        return self.posterior.log_evidence

    def predict(self, x: ArrayLike, weights: ArrayLike | None = None) -> Prediction:
        """The posterior's mean and variance at each row of ``x``, for rows of those ``weights``.

        Examples:
            >>> x = jnp.linspace(0, 10, 50)
            >>> fit = gj.fit_gp(x, jnp.sin(x))
            >>> print(f"{fit.predict([4.7]).mean[0]:.2f}")
            -1.00
        """
        return self.posterior.predict(x, weights)

    def _resized(self, rows: int) -> Self:
        return self._with(posterior=vars(self)["posterior"]._resized(rows))

    def __repr__(self) -> str:
        share = self.coarseness
        if share is None or is_traced(share) or share.ndim or not share > _COARSE:
            return super().__repr__()
        return (
            f"{super().__repr__()}\nThis fit is coarse: {float(share):.0%} of the variance about "
            "it is detail that its inducing points miss. Use more of them, or an exact GP."
        )


def _length(n: int, _: int, given: Arguments) -> int:
    if inducing := given["num_inducing"]:  # They are chosen among the rows.
        return tuning.padded_length(n, 16 * inducing) if inducing < n else n
    return given["gp"].solver.padded_length(n) if given["gp"] else tuning.padded_side(n)


@public
@Padding(_length)
def fit_gp(
    x: Rows,
    y: Targets,
    gp: Process | None = None,
    *,
    weights: Weights = None,
    fixed: str | Iterable[str] = (),
    bounds: Bounds = None,
    log_prior: LogPrior | None = None,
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
        optimizer: An optax optimiser, which sees a dict with the paths of ``gaussjax.unconstrain``
            as keys. By default L-BFGS.
        starts: How many fresh starts to run: the values in ``gp``, then values that the data
            suggest, of which there are four by default. The search then tries changes to the best.
            With 1 there is no search, only a run from the given values.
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
        gp.solver.check_memory(len(x))
    elif num_inducing < 1 or not isinstance(gp, GP):
        raise ValueError("`num_inducing` must be at least 1, and cannot go with a SparseGP.")

    goal = Objective(Coordinates(gp, (x, y, weights), fixed, bounds), log_prior, objective)
    budget = MAX_STEPS if max_steps is None else max_steps
    best, inducing = Search(goal, given, starts, num_inducing, budget, optimizer, progress).run()
    goal = goal.with_inducing(inducing)
    fitted = off_floor(goal.optimum(best.params), goal)
    fitted._check(x)
    require(jnp.isfinite(best.value), GPFault.NO_START)
    posterior = Posterior._of(fitted, fitted.solver.for_single_use(), x, y, weights)
    require(~jnp.isnan(posterior.log_evidence), GPFault.GRAM_SINGULAR)
    if posterior._trend:
        require(
            (weights > 0).sum() > posterior._trend.design.used.sum(), GPFault.UNDETERMINED_TREND
        )
    coarseness = None
    if isinstance(fitted.solver, Sparse):
        posterior, coarseness = with_coarseness(posterior, goal.rows[2])
    return GPFit._assemble(
        gp=fitted,
        posterior=posterior,
        converged=best.converged,
        steps=best.steps,
        coarseness=coarseness,
    )
