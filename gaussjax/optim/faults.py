"""The faults of a minimisation."""

from gaussjax.core.checks.faults import Fault


class OptimFault(Fault):
    LOSS_NOT_FINITE = (
        62,
        "The loss is NaN or infinite at the given `params`, or it falls without limit. Start from "
        "other values, or add a penalty.",
    )
