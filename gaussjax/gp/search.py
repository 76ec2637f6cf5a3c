"""Running the starts of a GP fit in turn, and keeping the best."""

import dataclasses
import functools
import sys
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array

from gaussjax.core.control import choose
from gaussjax.core.derivatives import detached
from gaussjax.core.devices import lanes_in_turn
from gaussjax.gp.objective import Objective
from gaussjax.gp.starts import survey_rows
from gaussjax.optim.minimise import Minimum, minimise

_SURVEY_ROWS = 256
_SURVEY_ABOVE = 768
_SURVEY_STEPS = 100
_TETHER = 2.0  # the standard deviation of the pull towards a start, in log units


@dataclasses.dataclass
class Search:
    """The starts of one fit, one a row of ``origins``. If ``given``, the first is the user's."""

    objective: Objective
    origins: Array
    given: bool
    max_steps: Any
    optimizer: optax.GradientTransformation | None
    progress: bool

    def run(self, loss: Callable[[Array], Array], surveyed: Array | None = None) -> Minimum:
        """Minimise ``loss`` from each start.

        On many rows that would multiply a large cost. There the starts run on a sample of the
        rows, and only the best goes on to all of them. The user's values then get a run of their
        own only if they are better already than where that one ended.
        """
        origins = self.origins
        if surveyed is None and len(self.objective.rows[0]) > _SURVEY_ABOVE and len(origins) > 1:
            surveyed = self.survey()
        if surveyed is not None and len(origins) > self.given:
            origins = jnp.vstack([surveyed, origins[: int(self.given)]])

        def turn(best: Minimum, plan: tuple[Array, Array]) -> tuple[Minimum, None]:
            number, origin = plan
            found = minimise(
                loss,
                origin,
                self.max_steps,
                optimizer=self.optimizer,
                tolerance=self.tolerance,
                ceiling=jnp.inf if surveyed is None else best.value,
                known=best,
                report=(lambda found: self._report(number, found)) if self.progress else None,
            )
            return choose(found.value < best.value, found, best), None

        plans = jnp.arange(len(origins)), origins
        return lanes_in_turn(lambda: jax.lax.scan(turn, Minimum.before(origins[0]), plans)[0])

    @property
    def tolerance(self) -> float:
        """A gain per row. Moving inducing points would otherwise go on for thousands of steps."""
        return 1e-6 if "inducing" in self.objective.units else 1e-9

    def survey(self) -> Array:
        """The best place that any start reaches on a sample of the rows."""
        x, _, weights = self.objective.rows
        subset = survey_rows(x, weights, min(_SURVEY_ROWS, len(x))) if len(x) > 1 else jnp.arange(1)
        loss = detached(lambda params: self.objective.loss_on(subset, params), self.origins[0])

        def survey(origin: Array) -> tuple[Array, Array]:
            # Untethered, a column that the sample has no use for would get a lengthscale so long
            # that all the rows could not pull it back.
            def pull(params: Array) -> Array:
                return (((params - origin) / _TETHER) ** 2).sum() / (2 * _SURVEY_ROWS)

            steps = jnp.minimum(_SURVEY_STEPS, self.max_steps)
            end = minimise(
                lambda params: loss(params) + pull(params), origin, steps, tolerance=1e-4
            )
            return end.params, end.value - pull(end.params)

        ends, values = lanes_in_turn(lambda: jax.lax.map(survey, self.origins))
        return ends[jnp.argmin(values)]

    def _report(self, number: Array, best: Minimum) -> None:
        objective = self.objective
        plain = objective.kind == "evidence" and objective.log_prior is None
        show = functools.partial(_print, "log evidence" if plain else "objective")
        jax.debug.callback(
            show, number + 1, best.steps, -best.value * objective.count, best.converged
        )


def _print(title: str, run: Any, steps: Any, score: Any, converged: Any) -> None:
    if converged or steps % 10 == 0:
        note = "  converged" if converged else ""
        print(f"run {run}  step {steps:4d}  {title} {score:.3f}{note}", file=sys.stderr)
