"""The faults of bases."""

from gaussjax.core.checks.faults import Fault


class BasisFault(Fault):
    NOT_INCREASING = (36, "{name} must increase strictly.")
    NO_RANGE = (
        37,
        "Column {index} has no range: `x` is constant there, or `low` is not below `high`.",
    )
    COARSE_FOR_BASIS = (
        53,
        "Floating-point numbers near `x` are too far apart for the detail of this basis, in column "
        "{index}. Subtract an offset from x before it is passed to JAX. {float64}",
    )
