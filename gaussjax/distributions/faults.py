"""The faults of distributions and of inference with them."""

from gaussjax.core.checks.faults import Fault


class DistributionFault(Fault):
    BAD_INDEX = (6, "{name} is out of range, or lists a coordinate twice.")
    SINGULAR = (
        11,
        "The covariance is singular or nearly so, and this is undefined. Add noise in the "
        "directions that have no variance, or drop the coordinates that the others determine. "
        "{float64}",
    )
    COARSE_MEAN = (
        17,
        "Floating-point numbers near the mean are more than a tenth of a standard deviation "
        "apart. Subtract an offset from the mean and the data first. {float64}",
    )
    NOT_TRIANGULAR = (18, "{name} must be lower triangular. Transpose an upper factor.")
    IMPOSSIBLE_VALUES = (
        19,
        "{name} contradicts a relation that holds exactly, so it has probability 0. "
        "Allow some noise. {float64}",
    )
    MISSING_ENTRIES = (20, "`x` holds NaN or infinity. For rows with gaps, use marginal_log_prob.")
    DF_TOO_SMALL = (22, "`df` is too small: this needs more than {index} degrees of freedom.")
    VAGUE_PRIOR = (
        61,
        "The prior is so much vaguer than the readings that rounding has lost the posterior. "
        "Use a prior of a realistic size. {float64}",
        True,
    )
