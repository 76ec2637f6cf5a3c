"""The kinds of start that a search tries, and their order."""

import enum
from typing import NamedTuple

import numpy as np

PEAKS = 3  # of a periodogram, that are tried for each period
PERIOD_TRIES = PEAKS + 3  # those, twice the highest, the whole span, and the residuals' highest
_ROUNDS = 2  # of looks at the residuals, and of changes to each column


class Kind(enum.IntEnum):
    """Where a run begins. After a colon is what the start's option says."""

    GIVEN = enum.auto()
    GUESSED_PERIODS = enum.auto()  # at the highest peaks near the given ones: 1 for sharp cycles
    PERIOD = enum.auto()  # with one period at a peak: which period and which peak
    COLUMNS = enum.auto()  # short in the columns along which y bends, and long in the others
    SCALED = enum.auto()  # alike in all columns: from smooth and noisy at 0 to precise at 1
    RANDOM = enum.auto()  # short in a random set of columns
    USERS = enum.auto()  # with a user's kernel stretched to the data: over what share of the rows
    WEAK = enum.auto()  # the best so far, plus a faint function of what its residuals vary with
    SHORT = enum.auto()  # the best so far, but short in what its residuals vary with
    TOGGLE = enum.auto()  # the best so far, with a column brought in, left out or shortened: which
    LAST_GIVEN = enum.auto()  # the given values on all the rows, after a search on samples


class Plan(NamedTuple):
    """Each start's kind and option. After the ``required`` ones come those for small problems."""

    kinds: np.ndarray
    options: np.ndarray
    required: int


def plan_search(
    given: bool, count: int | None, surveys: bool, lengths: int, periods: int, users: int
) -> Plan:
    """For ``count`` fresh starts, and so many columns that each kind of parameter measures."""
    fresh = [(Kind.COLUMNS, 0), (Kind.SCALED, 1), (Kind.SCALED, 0), (Kind.SCALED, 0.5)]
    if count is not None:
        fresh = (fresh + [(Kind.RANDOM, 0)] * count)[: count - given]
    starts: list[tuple[Kind, float]] = [(Kind.GIVEN, 0)] * given
    if count == 1:
        return Plan(np.array([Kind.GIVEN if given else Kind.SCALED]), np.zeros(1), required=1)
    starts += [(Kind.GUESSED_PERIODS, 0), (Kind.GUESSED_PERIODS, 1)] * (periods > 0)
    starts += [(Kind.PERIOD, k) for k in range(periods * PERIOD_TRIES)]
    starts += fresh
    starts += [(Kind.USERS, 3.0**-k) for k in range(1, 6)] * (users > 0)
    starts += [(Kind.WEAK, 0), (Kind.SHORT, 0)] * _ROUNDS * (lengths > 0)
    starts += [(Kind.LAST_GIVEN, 0)] * (given and surveys)
    required = len(starts)
    for k in range(_ROUNDS * lengths * (lengths > 1)):
        starts += [(Kind.TOGGLE, k % lengths), (Kind.RANDOM, 0)]
    kinds, options = map(np.array, zip(*starts, strict=True))
    return Plan(kinds, options, required)
