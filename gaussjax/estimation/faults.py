"""The faults in estimating a Gaussian."""

from gaussjax.core.checks.faults import Fault


class EstimationFault(Fault):
    TOO_FEW_ROWS = (
        23,
        "There are too few rows: the covariance is singular with fewer than {index}. Add rows, or "
        "use fit_gaussian with shrinkage, a prior or a simpler structure.",
    )
    CONSTANT_COLUMN = (
        24,
        "Column {index} of `x` has no two values that differ, so the covariance is singular. "
        "Drop that column.",
    )
    DEPENDENT_COLUMNS = (
        25,
        "The covariance is singular: in the rows that have them, some columns of `x` determine "
        "another. Drop one, or use fit_gaussian with shrinkage or a prior. {float64}",
    )
    CONSTANT_SENSOR = (
        28,
        "Sensor {index} has no two readings that differ, so its precision has no upper bound. "
        "Add readings from it, or give its readings weight 0.",
    )
    TOO_FEW_READINGS = (29, "With two readings or fewer the posterior has no mean. Use `estimate`.")
    LIGHT_WEIGHTS = (
        54,
        "`weights` count rows, and these add up to too few for this estimate, which takes one from "
        "the count for each mean. Scale them to add up to the number of rows.",
    )
    UNIDENTIFIED = (
        57,
        "The likelihood has no single maximum: column {index} of `x` is seen in too few rows "
        "together with the others. Drop that column, or add rows.",
    )
