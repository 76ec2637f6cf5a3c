"""The faults of Gaussian processes and their fits."""

from gaussjax.core.checks.faults import Fault


class GPFault(Fault):
    GRAM_SINGULAR = (
        12,
        "The kernel matrix plus noise is not positive definite at this precision. Either the "
        "noise is too small for inputs that repeat or lie this close together, or the kernel is "
        "not a valid covariance function. Increase the noise. {float64}",
    )
    KERNEL_INDEFINITE = (
        13,
        "The kernel does not give a positive semidefinite covariance at these points. Check that "
        "it is a valid covariance function, or increase the noise. {float64}",
    )
    NO_START = (
        16,
        "The objective is not finite at any starting point. If the noise is fixed, it may be "
        "too small for these inputs: increase it, or let it be fitted. {float64}",
    )
    NO_ROOM = (
        51,
        "The posterior has no row of weight 0 left to fill. Pass a larger `capacity` to condition.",
    )
    EMPTY_BOUNDS = (
        52,
        "In `bounds`, each low must be below its high, which for a positive parameter must be "
        "above 0. To hold a parameter at one value, use `fixed`.",
    )
    UNDETERMINED_TREND = (
        59,
        "The rows do not determine the trend: they are too few, or one of its columns is constant "
        "or a combination of the others. Add rows, or leave that column out of Trend(columns).",
    )
    STEEP_TREND = (
        60,
        "`y` is a straight line to within a millionth of its spread, and beside that line float64 "
        "cannot resolve the noise. Give the GP mean=gj.Trend(), which takes the line out first.",
    )
