"""The faults of linear models."""

from gaussjax.core.checks.faults import Fault


class RegressionFault(Fault):
    NEARLY_DEPENDENT = (
        30,
        "Column {index} of `x` is so nearly constant, or so nearly a combination of the others, "
        "that rounding decides its coefficient. Drop it, or centre the data. For powers of a "
        "column, use basis.Polynomial. {float64}",
    )
    NO_RESIDUAL_DF = (
        31,
        "There are no more rows than parameters, so the noise cannot be estimated. "
        "Add rows, or give bayesian_regression a prior and a noise.",
    )
    UNDETERMINED = (
        32,
        "Columns of `x` determine each other, so these coefficients have no distribution. "
        "The fit's `undetermined` says which they are. Drop one, or test a contrast of them.",
    )
    PENALTY_UNRESOLVED = (
        34,
        "The penalty is lost in the rounding of `x` and `y`, and there are too few rows to "
        "determine the coefficients without it. Increase it. {float64}",
    )
    ROUNDED_AWAY = (
        55,
        "Column {index} of `x` varies by little more than its rounding, which has lost the "
        "answer. Subtract an offset from it before it is rounded, or drop it. {float64}",
    )
    FULL_LEVERAGE = (
        56,
        "The answer rests on a row that the fit passes through exactly, such as the only one in "
        "its category, so HC2 and HC3 are undefined for it. Drop that row or that column.",
    )
    INTERPOLATES = (
        58,
        "With `ard`, there were enough columns to fit these rows exactly, and the evidence rose "
        "all the way to a noise of 0, so there are no error bars. Pass `noise`, or leave `ard` "
        "off.",
    )
