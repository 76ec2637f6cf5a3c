"""Running the starts of a GP fit in turn, and keeping the best."""

import dataclasses
import sys
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array

from gaussjax.core.control import choose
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

    def run(self, loss: Callable[[Array], Array]) -> Minimum:
        """Minimise ``loss`` from each start.

        On many rows that would multiply a cubic cost. There the starts run on a sample of the
        rows, and only the best goes on to all of them. The user's values then get a run of their
        own only if they are better already than where that one ended.
        """
        origins = self.origins
        surveyed = len(self.objective.rows[0]) > _SURVEY_ABOVE and len(origins) > 1
        if surveyed:
            origins = jnp.vstack([self._survey(), origins[: int(self.given)]])

        def turn(best: Minimum, plan: tuple[Array, Array]) -> tuple[Minimum, None]:
            number, origin = plan
            found = minimise(
                loss,
                origin,
                self.max_steps,
                optimizer=self.optimizer,
                ceiling=best.value if surveyed else jnp.inf,
                report=(lambda found: self._report(number, found)) if self.progress else None,
            )
            return choose(found.value < best.value, found, best), None

        best, _ = jax.lax.scan(
            turn, Minimum.before(origins[0]), (jnp.arange(len(origins)), origins)
        )
        return best

    def _survey(self) -> Array:
        """The best place that any start reaches on a sample of the rows."""
        x, _, weights = self.objective.rows
        subset = survey_rows(x, weights, _SURVEY_ROWS)

        def survey(origin: Array) -> tuple[Array, Array]:
            # Untethered, a column that the sample has no use for would get a lengthscale so long
            # that all the rows could not pull it back.
            def pull(params: Array) -> Array:
                return (((params - origin) / _TETHER) ** 2).sum() / (2 * _SURVEY_ROWS)

            def tethered(params: Array) -> Array:
                return self.objective.loss_on(subset, params) + pull(params)

            steps = jnp.minimum(_SURVEY_STEPS, self.max_steps)
            end = minimise(tethered, origin, steps, tolerance=1e-4)
            return end.params, end.value - pull(end.params)

        ends, values = jax.lax.map(survey, self.origins)
        return jax.lax.stop_gradient(ends[jnp.argmin(values)])

    def _report(self, number: Array, best: Minimum) -> None:
        count = (self.objective.rows[2] > 0).sum()
        jax.debug.callback(_print, number + 1, best.steps, -best.value * count, best.converged)


def _print(run: Any, steps: Any, evidence: Any, converged: Any) -> None:
    if converged or steps % 10 == 0:
        note = "  converged" if converged else ""
        print(f"run {run}  step {steps:4d}  log evidence {evidence:.3f}{note}", file=sys.stderr)
