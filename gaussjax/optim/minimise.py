"""The loop that runs an optax optimiser until nothing is left to gain."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from gaussjax.core.arrays import cast
from gaussjax.core.floats import eps
from gaussjax.optim.lbfgs import lbfgs

_SAME_BASIN = 0.2


class Minimum(NamedTuple):
    """The best iterate of a run. ``value`` is infinite if the loss never was finite."""

    params: Array
    value: Array
    steps: Array
    converged: Array

    @classmethod
    def before(cls, start: Array) -> "Minimum":
        """The state of a run that has evaluated nothing yet."""
        return cls(start, jnp.array(jnp.inf, start.dtype), jnp.int32(-1), jnp.array(False))


def minimise(
    loss: Callable[[Array], Array],
    start: Array,
    max_steps: Any,
    *,
    optimizer: optax.GradientTransformation | None = None,
    tolerance: float = 1e-9,
    ceiling: Any = jnp.inf,
    known: Minimum | None = None,
    report: Callable[[Minimum], None] | None = None,
) -> Minimum:
    """Minimise a loss of order 1, such as a mean over rows, in parameters of order 1.

    Args:
        loss: A function of a vector. Nothing that it closes over may carry a derivative.
        start: Where to begin.
        max_steps: The most updates to make. With 0, the loss is evaluated at ``start``.
        optimizer: By default, L-BFGS.
        tolerance: A gain in the loss that is not worth another step.
        ceiling: Give up at once unless the loss at ``start`` is below this.
        known: A minimum that an earlier run found. Give up on coming close to it, if no better.
        report: Called, while tracing, with the best iterate after each evaluation.
    """
    tolerance = max(tolerance, 8 * eps(start))
    optimizer = optax.with_extra_args_support(optimizer or lbfgs(tolerance))

    def step(carry: tuple[Array, Any, Minimum, Array]) -> Any:
        params, state, best, _ = carry
        value, grad = jax.value_and_grad(loss)(params)
        updates, state = optimizer.update(
            grad,
            state,
            params,
            value=value,
            grad=grad,
            value_fn=lambda p: loss(p.astype(start.dtype)),
        )
        better = value < best.value
        # An optimiser that cannot tell when it has finished is judged by its gradient.
        flat = (grad @ grad < tolerance) & (value < best.value + tolerance)
        best = Minimum(
            jnp.where(better, params, best.params),
            jnp.where(better, value, best.value),
            best.steps + 1,
            getattr(state, "finished", flat),
        )
        if report:
            report(best)
        params = optax.apply_updates(params, updates)
        promising = (best.value < ceiling) & jnp.isfinite(params).all()
        if known is not None:
            apart = jnp.abs(best.params - known.params).max(initial=0) > _SAME_BASIN
            promising &= apart | (best.value < known.value) | ~known.converged
        going = promising & ~best.converged & (best.steps < max_steps)
        return params, cast(state, start.dtype), best, going

    first = start, cast(optimizer.init(start), start.dtype), Minimum.before(start), jnp.array(True)
    return jax.lax.while_loop(lambda carry: carry[3], step, first)[2]
