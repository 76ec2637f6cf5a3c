"""Faults in values: how compiled code records one, and how it is put into words.

Compiled code cannot raise. It states what it needs with ``require``, and the first need
that fails becomes a status: a fault, a detail and the precision, packed into one number.
"""

import contextlib
import enum
import zlib
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from gaussjax.core.transforms.float64 import on_host

USE_FLOAT64 = (
    "Pass float64 data from NumPy. JAX narrows the arguments of jit, vmap and grad to float32, so "
    'close over those data, or call jax.config.update("jax_enable_x64", True) at the start.'
)
NUMBER_LABELS = "Number them from 0, as np.unique(labels, return_inverse=True)[1] does."


# A status is carried in a float, which holds 24 bits: 7 for the fault, 1 for "this was
# float32" and 16 for the detail.
_SINGLE, _DETAIL, _DETAILS = 1 << 7, 1 << 8, 1 << 16
_NO_DETAIL = _DETAILS - 1

_faults: dict[int, "Fault"] = {}
_recorded: ContextVar[list[Array]] = ContextVar("faults")


class Fault(enum.Enum):
    """What can be wrong with a value. Each family of calls declares its own in a subclass.

    Attributes:
        name: Such as ``"SEPARABLE"``. It stays the same from one release to the next.
        code: From 1 to 127. Statuses are saved, so it never changes or gets another meaning.
        message: The cause and a remedy, with places for a ``{name}``, an ``{index}`` and advice
            on ``{float64}``.
        retry_in_float64: Whether a plain call in float32 tries again with more digits.

    Examples:
        >>> statuses = jax.vmap(lambda v: gj.Gaussian(0.0, v).status)(jnp.array([1.0, -1.0]))
        >>> print(gj.Fault.of(statuses[0]), gj.Fault.of(statuses[1]).name)
        None NEGATIVE
    """

    def __init__(self, code: int, message: str, retry_in_float64: bool = False) -> None:
        if not 0 < code < _SINGLE or _faults.setdefault(code, self).name != self.name:
            free = min(set(range(1, _SINGLE)) - set(_faults))
            raise ValueError(f"{self.name} cannot have the code {code}. Take a free one: {free}.")
        self.code, self.message, self.retry_in_float64 = code, message, retry_in_float64

    def __repr__(self) -> str:
        return f"<Fault {self.name}>"

    @staticmethod
    def of(status: ArrayLike) -> "Fault | None":
        """The fault in one model's ``status``, or ``None`` if it is 0.

        Args:
            status: A number that is known, and not traced.

        Examples:
            >>> print(gj.Fault.of(gj.Gaussian(0.0, 1.0).status))
            None
        """
        if (known := on_host(status)).ndim or known.dtype == object:
            raise ValueError("`status` must be that of one model, such as batch[0].status.")
        if (status := int(known)) == 0:
            return None
        if status < 0 or status % _SINGLE not in _faults:
            raise ValueError(f"{status} is not a gaussjax status.")
        return _faults[status % _SINGLE]


class InputFault(Fault):
    NOT_FINITE = (
        1,
        "{name} holds NaN or infinity. Remove those values, or give their rows weight 0.",
    )
    PARAMETER_NOT_FINITE = (2, "{name} holds NaN or infinity, but must be finite.")
    NOT_POSITIVE = (3, "{name} must be positive and finite.")
    NEGATIVE = (4, "{name} must be finite and not negative.")
    NOT_A_PROBABILITY = (5, "{name} must lie between 0 and 1.")
    NO_ROWS = (7, "There are no rows to fit: x is empty, or all weights are 0.")
    ASYMMETRIC = (8, "{name} is not symmetric. If that is only rounding, pass (a + a.T) / 2.")
    NOT_POSITIVE_DEFINITE = (
        9,
        "{name} is not positive definite: it is singular or nearly so, or has a negative "
        "eigenvalue. Gaussian(mean, cov, allow_singular=True) accepts a singular covariance. "
        "{float64}",
        True,
    )
    INDEFINITE = (
        10,
        "{name} is not positive semidefinite: it has a negative eigenvalue. {float64}",
    )
    INFINITE = (21, "{name} holds infinity. Only NaN marks a value as missing.")
    OVERFLOW = (26, "The squares of {name} overflow. Rescale it. {float64}")
    BAD_LABEL = (
        27,
        "{name} must hold whole numbers from 0 to one less than the number of groups. "
        + NUMBER_LABELS,
    )
    UNDERFLOW = (35, "The squares of {name} are too small for floats. Rescale it. {float64}")


class FaultError(ValueError):
    """A plain call met a fault in its values. The message has the cause and a remedy.

    Attributes:
        status: As the result would have had under a transformation.
        fault: Its ``Fault``.

    Examples:
        >>> try:
        ...     gj.logistic_regression([0, 1, 2, 3], [0, 0, 1, 1], penalty=0)
        ... except gj.FaultError as error:
        ...     print(error.fault.name)
        SEPARABLE
    """

    __module__ = "gaussjax"

    def __init__(self, status: int, message: str = "") -> None:
        super().__init__(message or explain(status))
        self.status, self.fault = status, _faults[status % _SINGLE]

    def __reduce__(self) -> tuple[type, tuple[int, str]]:
        return type(self), (self.status, str(self))


# Statuses that were saved in format 1 number these names by position. Others go by a checksum.
_NUMBERED_NAMES = (
    *("x", "y", "weights", "mean", "cov", "noise", "matrix", "offset", "values", "index", "mass"),
    *("lengthscale", "variance", "period", "alpha", "precision", "factor"),
    *("df", "loc", "scale", "count", "shrinkage", "readings", "sensors"),
    *("penalty", "penalties", "l2", "tol", "folds", "knots", "centres", "width", "threshold"),
    *("truth", "predictions", "bounds", "labels", "priors", "pooling", "std"),
)
_names = {number: {name} for number, name in enumerate(_NUMBERED_NAMES)}


def declare_name(name: str) -> int:
    """Let ``explain`` know the name of an argument or a field, and give its number in a status."""
    if name in _NUMBERED_NAMES:
        return _NUMBERED_NAMES.index(name)
    first = len(_NUMBERED_NAMES)
    number = first + zlib.crc32(name.encode()) % (_NO_DETAIL - first)
    _names.setdefault(number, set()).add(name)
    return number


def status_of(fault: Fault, name: str = "") -> int:
    """The status for ``fault`` in the argument or field ``name``."""
    return fault.code + _DETAIL * (declare_name(name) if name else _NO_DETAIL)


def require(ok: ArrayLike, fault: Fault, detail: str | ArrayLike = "") -> None:
    """Record ``fault`` unless all of ``ok`` holds. ``detail`` is a name or an index.

    To call it within a loop or a map, take that from ``gaussjax.core.checks.loops``.
    """
    if isinstance(detail, str):
        status: ArrayLike = status_of(fault, detail)
    else:
        status = fault.code + _DETAIL * jnp.minimum(detail, _NO_DETAIL)
    inherit(jnp.where(jnp.all(ok), 0, status))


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


def first_fault(statuses: list[Array], *, single: bool = False) -> Array:
    """The first status that is not 0, marked if float32 may be its cause."""
    status = jnp.int32(0)
    for earlier in reversed(statuses):
        status = jnp.where(earlier != 0, earlier, status)
    return jnp.where(status != 0, status | _SINGLE, status) if single else status


def needs_float64(status: Array) -> bool:
    """Whether a known status, or any of a batch, has a fault that more digits may cure."""
    faults = (_faults.get(code % _SINGLE) for code in on_host(status).ravel().tolist())
    return any(fault and fault.retry_in_float64 for fault in faults)


def explain(status: ArrayLike) -> str:
    """Put a status into words, with a remedy. For a batch, list the models that failed.

    Args:
        status: The ``status`` of a result, or of a batch of them.

    Examples:
        >>> gj.explain(0)
        'No fault.'
    """
    status = on_host(status).astype(int)
    if status.ndim:
        failed = np.argwhere(status)
        lines = [f"{lane.tolist()}: {explain(status[tuple(lane)])}" for lane in failed]
        return "\n".join(lines) or explain(0)
    if not (fault := Fault.of(status)):
        return "No fault."
    detail = int(status) // _DETAIL
    words = fault.message.format(
        name=" or ".join(f"`{name}`" for name in sorted(_names.get(detail, ()))) or "A parameter",
        index=detail if detail < _NO_DETAIL else f"{detail} or later",
        float64=f"The cause may be float32. {USE_FLOAT64}" if status & _SINGLE else "",
    )
    return words.strip()


class ConvergenceError(ValueError):
    """A fit ran out of its default budget of steps.

    Attributes:
        result: Its best iterate.
    """

    def __init__(self, result: Any) -> None:
        super().__init__(result)
        self.result = result

    def __str__(self) -> str:
        return (
            f"The fit did not converge in {int(self.result.steps)} steps. Pass a larger "
            "max_steps, or take the best iterate from this error's .result."
        )
