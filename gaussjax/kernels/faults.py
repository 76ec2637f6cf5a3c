"""The faults of kernels at given rows."""

from gaussjax.core.checks.faults import Fault


class KernelFault(Fault):
    COARSE_INPUTS = (
        14,
        "Floating-point numbers near x are more than a tenth of a lengthscale apart, in column "
        "{index}. Subtract an offset from x before it is passed to JAX. If a fit has driven that "
        "lengthscale towards 0, give it a lower bound in `bounds`. {float64}",
    )
    FUNCTION_NOT_FINITE = (15, "The kernel, its warp or the mean gives NaN or infinity at x.")
