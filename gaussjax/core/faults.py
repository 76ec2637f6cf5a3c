"""Faults in values: how compiled code records one, and how it is put into words.

Compiled code cannot raise. It states what it needs with ``require``, and the first need
that fails becomes a status: a fault, a detail and the precision, packed into one number.
"""

import contextlib
import enum
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from gaussjax.core.float64 import on_host

T = TypeVar("T")

USE_FLOAT64 = (
    "Pass float64 data from NumPy. JAX narrows the arguments of jit, vmap and grad to float32, so "
    'close over those data, or call jax.config.update("jax_enable_x64", True) at the start.'
)
NUMBER_LABELS = "Number them from 0, as np.unique(labels, return_inverse=True)[1] does."


class Fault(enum.Enum):
    """What can be wrong with a value. Statuses outlive a process, so only append."""

    NOT_FINITE = "{name} holds NaN or infinity. Remove those values, or give their rows weight 0."
    PARAMETER_NOT_FINITE = "{name} holds NaN or infinity, but must be finite."
    NOT_POSITIVE = "{name} must be positive and finite."
    NEGATIVE = "{name} must be finite and not negative."
    NOT_A_PROBABILITY = "{name} must lie between 0 and 1."
    BAD_INDEX = "{name} is out of range, or lists a coordinate twice."
    NO_ROWS = "There are no rows to fit: x is empty, or all weights are 0."
    ASYMMETRIC = "{name} is not symmetric. If that is only rounding, pass (a + a.T) / 2."
    NOT_POSITIVE_DEFINITE = (
        "{name} is not positive definite: it is singular or nearly so, or has a negative "
        "eigenvalue. Gaussian(mean, cov, allow_singular=True) accepts a singular covariance. "
        "{float64}"
    )
    INDEFINITE = "{name} is not positive semidefinite: it has a negative eigenvalue. {float64}"
    SINGULAR = (
        "The covariance is singular or nearly so, and this is undefined. Add noise in the "
        "directions that have no variance, or drop the coordinates that the others determine. "
        "{float64}"
    )
    GRAM_SINGULAR = (
        "The kernel matrix plus noise is not positive definite at this precision. Either the "
        "noise is too small for inputs that repeat or lie this close together, or the kernel is "
        "not a valid covariance function. Increase the noise. {float64}"
    )
    KERNEL_INDEFINITE = (
        "The kernel does not give a positive semidefinite covariance at these points. Check that "
        "it is a valid covariance function, or increase the noise. {float64}"
    )
    COARSE_INPUTS = (
        "Floating-point numbers near x are more than a tenth of a lengthscale apart, in column "
        "{index}. Subtract an offset from x before it is passed to JAX. If a fit has driven that "
        "lengthscale towards 0, give it a lower bound in `bounds`. {float64}"
    )
    FUNCTION_NOT_FINITE = "The kernel, its warp or the mean gives NaN or infinity at x."
    NO_START = (
        "The objective is not finite at any starting point. If the noise is fixed, it may be "
        "too small for these inputs: increase it, or let it be fitted. {float64}"
    )
    COARSE_MEAN = (
        "Floating-point numbers near the mean are more than a tenth of a standard deviation "
        "apart. Subtract an offset from the mean and the data first. {float64}"
    )
    NOT_TRIANGULAR = "{name} must be lower triangular. Transpose an upper factor."
    IMPOSSIBLE_VALUES = (
        "{name} contradicts a relation that holds exactly, so it has probability 0. "
        "Allow some noise. {float64}"
    )
    MISSING_ENTRIES = "`x` holds NaN or infinity. For rows with gaps, use marginal_log_prob."
    INFINITE = "{name} holds infinity. Only NaN marks a value as missing."
    DF_TOO_SMALL = "`df` is too small: this needs more than {index} degrees of freedom."
    TOO_FEW_ROWS = (
        "There are too few rows: the covariance is singular with fewer than {index}. Add rows, or "
        "use fit_gaussian with shrinkage, a prior or a simpler structure."
    )
    CONSTANT_COLUMN = (
        "Column {index} of `x` has no two values that differ, so the covariance is singular. "
        "Drop that column."
    )
    DEPENDENT_COLUMNS = (
        "The covariance is singular: in the rows that have them, some columns of `x` determine "
        "another. Drop one, or use fit_gaussian with shrinkage or a prior. {float64}"
    )
    OVERFLOW = "The squares of {name} overflow. Rescale it. {float64}"
    BAD_LABEL = (
        "{name} must hold whole numbers from 0 to one less than the number of groups. "
        + NUMBER_LABELS
    )
    CONSTANT_SENSOR = (
        "Sensor {index} has no two readings that differ, so its precision has no upper bound. "
        "Add readings from it, or give its readings weight 0."
    )
    TOO_FEW_READINGS = "With two readings or fewer the posterior has no mean. Use `estimate`."
    NEARLY_DEPENDENT = (
        "Column {index} of `x` is so nearly constant, or so nearly a combination of the others, "
        "that rounding decides its coefficient. Drop it, or centre the data. For powers of a "
        "column, use basis.Polynomial. {float64}"
    )
    NO_RESIDUAL_DF = (
        "There are no more rows than parameters, so the noise cannot be estimated. "
        "Add rows, or give bayesian_regression a prior and a noise."
    )
    UNDETERMINED = (
        "Columns of `x` determine each other, so these coefficients have no distribution. "
        "The fit's `undetermined` says which they are. Drop one, or test a contrast of them."
    )
    EMPTY_FOLD = "A fold has no rows to train on, or none held out. Use fewer folds."
    PENALTY_UNRESOLVED = (
        "The penalty is lost in the rounding of `x` and `y`, and there are too few rows to "
        "determine the coefficients without it. Increase it. {float64}"
    )
    UNDERFLOW = "The squares of {name} are too small for floats. Rescale it. {float64}"
    NOT_INCREASING = "{name} must increase strictly."
    NO_RANGE = "Column {index} has no range: `x` is constant there, or `low` is not below `high`."
    NOT_LINEAR = (
        "The fit's predictions are not linear in `y`, so there is no closed form. "
        "Fix its hyperparameters, or use bias_variance."
    )
    SMALL_CLASS = (
        "The covariance of class {index} is singular: it has too few rows for its features. "
        "Use gj.rda(x, labels, pooling=0.5), or gj.bayesian_qda."
    )
    CONSTANT_IN_CLASS = (
        "The covariance of class {index} is singular: a column is constant in that class. "
        'Pass prior="auto", or use gj.rda(x, labels, pooling=0.5).'
    )
    SINGULAR_CLASS = (
        "The covariance of class {index} is singular: in that class, some columns determine "
        "another. Use gj.rda(x, labels, pooling=0.5, shrinkage=0.1), or gj.bayesian_qda. {float64}"
    )
    SEPARATING_COLUMN = (
        "Column {index} of `x` is constant within each class, so the covariance is singular and "
        "that column gives labels away. Drop it, or use gj.bayesian_qda."
    )
    FEW_POOLED_ROWS = (
        "The pooled covariance is singular: there are too few rows for the features. Pass a "
        'larger shrinkage or "ledoit-wolf" to gj.lda, or use gj.diagonal_lda.'
    )
    DEPENDENT_POOLED = (
        "The pooled covariance is singular: within classes, the columns before it determine "
        "column {index} of `x`. Drop that column, or pass a shrinkage. {float64}"
    )
    UNSCORED = (
        "`x` holds NaN, infinity or values whose squares overflow. A generative classifier "
        'integrates NaN out if you pass missing="marginalize".'
    )
    NO_CLOSED_FORM = (
        "Leave-one-out has a closed form only for lda and qda without regularisation. "
        "Map the fit over fold_weights instead."
    )
    OTHER_ROWS = "These are not the rows and weights that were fitted: the class counts differ."
    ESSENTIAL_ROW = (
        "Without row {index} a covariance is singular, so that row cannot be left out. "
        "Use lda, or map a regularised fit over fold_weights."
    )
    NO_BOUNDARY = (
        "There is no boundary: that needs exactly two classes with a probability above 0, and "
        "with different means."
    )
    SEPARABLE = (
        "A plane separates some classes from others, so the likelihood has no maximum and the "
        "coefficients grow without end. Pass a penalty above 0."
    )
    NO_ROOM = (
        "The posterior has no row of weight 0 left to fill. Pass a larger `capacity` to condition."
    )
    EMPTY_BOUNDS = (
        "In `bounds`, each low must be below its high, which for a positive parameter must be "
        "above 0. To hold a parameter at one value, use `fixed`."
    )
    COARSE_FOR_BASIS = (
        "Floating-point numbers near `x` are too far apart for the detail of this basis, in column "
        "{index}. Subtract an offset from x before it is passed to JAX. {float64}"
    )
    LIGHT_WEIGHTS = (
        "`weights` count rows, and these add up to too few for this estimate, which takes one from "
        "the count for each mean. Scale them to add up to the number of rows."
    )
    ROUNDED_AWAY = (
        "Column {index} of `x` varies by little more than its rounding, which has lost the "
        "answer. Subtract an offset from it before it is rounded, or drop it. {float64}"
    )
    FULL_LEVERAGE = (
        "The answer rests on a row that the fit passes through exactly, such as the only one in "
        "its category, so HC2 and HC3 are undefined for it. Drop that row or that column."
    )
    UNIDENTIFIED = (
        "The likelihood has no single maximum: column {index} of `x` is seen in too few rows "
        "together with the others. Drop that column, or add rows."
    )
    INTERPOLATES = (
        "With `ard`, there were enough columns to fit these rows exactly, and the evidence rose "
        "all the way to a noise of 0, so there are no error bars. Pass `noise`, or leave `ard` off."
    )
    UNDETERMINED_TREND = (
        "The rows do not determine the trend: they are too few, or one of its columns is constant "
        "or a combination of the others. Add rows, or leave that column out of Trend(columns)."
    )
    STEEP_TREND = (
        "`y` is a straight line to within a millionth of its spread, and beside that line float64 "
        "cannot resolve the noise. Give the GP mean=gj.Trend(), which takes the line out first."
    )
    VAGUE_PRIOR = (
        "The prior is so much vaguer than the readings that rounding has lost the posterior. "
        "Use a prior of a realistic size. {float64}"
    )
    LOSS_NOT_FINITE = (
        "The loss is NaN or infinite at the given `params`, or it falls without limit. Start from "
        "other values, or add a penalty."
    )


# The arguments that a status can name. Only append.
_NAMES = (
    *("x", "y", "weights", "mean", "cov", "noise", "matrix", "offset", "values", "index", "mass"),
    *("lengthscale", "variance", "period", "alpha", "precision", "factor"),
    *("df", "loc", "scale", "count", "shrinkage", "readings", "sensors"),
    *("penalty", "penalties", "l2", "tol", "folds", "knots", "centres", "width", "threshold"),
    *("truth", "predictions", "bounds", "labels", "priors", "pooling", "std"),
)
_FAULTS = list(Fault)
# A status is carried in a float, which holds 24 bits: 7 for the fault, 1 for "this was
# float32" and 16 for the detail.
_SINGLE, _DETAIL, _DETAILS = 1 << 7, 1 << 8, 1 << 16

_recorded: ContextVar[list[Array]] = ContextVar("faults")


def require(ok: ArrayLike, fault: Fault, detail: str | ArrayLike = "") -> None:
    """Record ``fault`` unless all of ``ok`` holds. ``detail`` is a name or an index.

    It cannot reach out of a nested loop or ``vmap``; see ``map_checked``.
    """
    if isinstance(detail, str):
        detail = _NAMES.index(detail) if detail in _NAMES else _DETAILS - 1
    else:
        detail = jnp.minimum(detail, _DETAILS - 1)
    code = _FAULTS.index(fault) + 1 + _DETAIL * detail
    inherit(jnp.where(jnp.all(ok), 0, code))


def inherit(status: ArrayLike) -> None:
    """Take on the fault, if any, of an earlier computation."""
    _recorded.get().append(jnp.asarray(status).astype(jnp.int32))


@contextlib.contextmanager
def recording() -> Iterator[list[Array]]:
    """Collect the statuses that the enclosed code records."""
    token = _recorded.set([])
    try:
        yield _recorded.get()
    finally:
        _recorded.reset(token)


def map_checked(function: Callable[..., T], *arrays: Any, in_turn: bool = False) -> T:
    """Map a function that calls ``require``. A fault in any lane is the caller's."""

    def lane(entries: Any) -> tuple[T, Array]:
        with recording() as statuses:
            return function(*entries), first_fault(statuses)

    values, statuses = jax.lax.map(lane, arrays) if in_turn else jax.vmap(lane)(arrays)
    inherit(statuses.max(initial=0))
    return values


def first_fault(statuses: list[Array], *, single: bool = False) -> Array:
    """The first status that is not 0, marked if float32 may be its cause."""
    status = jnp.int32(0)
    for earlier in reversed(statuses):
        status = jnp.where(earlier != 0, earlier, status)
    return jnp.where(status != 0, status | _SINGLE, status) if single else status


def is_fault(status: Array, *faults: Fault) -> bool:
    """Whether a known status, or any of a batch, is one of these ``faults``."""
    codes = on_host(status).ravel().tolist()
    return any(code and _FAULTS[code % _SINGLE - 1] in faults for code in codes)


def explain(status: Any) -> str:
    """Put a ``status`` into words, with a remedy. For a batch, list the models that failed.

    Examples:
        >>> gj.explain(0)
        'No fault.'
    """
    status = on_host(status).astype(int)
    if status.ndim:
        failed = np.argwhere(status)
        lines = [f"{lane.tolist()}: {explain(status[tuple(lane)])}" for lane in failed]
        return "\n".join(lines) or explain(0)
    if status == 0:
        return "No fault."
    detail, rest = divmod(int(status), _DETAIL)
    single, fault = divmod(rest, _SINGLE)
    if status < 0 or not 1 <= fault <= len(_FAULTS):
        raise ValueError(f"{status} is not a gaussjax status.")
    words = _FAULTS[fault - 1].value.format(
        name=f"`{_NAMES[detail]}`" if detail < len(_NAMES) else "A parameter",
        index=detail if detail < _DETAILS - 1 else f"{detail} or later",
        float64=f"The cause may be float32. {USE_FLOAT64}" if single else "",
    )
    return words.strip()


class ConvergenceError(ValueError):
    """A fit ran out of its default budget of steps. ``result`` holds its best iterate."""

    def __init__(self, result: Any) -> None:
        super().__init__(result)
        self.result = result

    def __str__(self) -> str:
        return (
            f"The fit did not converge in {int(self.result.steps)} steps. Pass a larger "
            "max_steps, or take the best iterate from this error's .result."
        )
