"""Running the starts of a GP fit in turn, and keeping the best."""

import dataclasses
import functools
import sys
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from gaussjax.core.transforms.control import choose
from gaussjax.core.transforms.derivatives import detached
from gaussjax.core.transforms.devices import lanes_in_turn
from gaussjax.gp.fitting.inducing import choose_inducing
from gaussjax.gp.fitting.objective import Objective
from gaussjax.gp.fitting.plan import Kind
from gaussjax.gp.fitting.samples import neighbourhoods
from gaussjax.gp.fitting.starts import Starts
from gaussjax.optim.descent import Loss, Monitor, Run, descend, on_a_tree
from gaussjax.optim.rescaled import descend_in_any_units

_SURVEY_ROWS = 256
_SURVEY_ABOVE = 768
_SURVEY_STEPS = 100
_START_STD = 2.0  # of a Gaussian prior about a survey's start, in log units
_UNNOTICED = 0.005  # nats
_CHANCE = 1.5  # nats, which a kernel that takes the place of the noise often gains on pure noise
_SLIGHT = 0.3  # nats: a run that may at best gain this on another is not worth finishing


class _Race(NamedTuple):
    """When a run behind the best is given up. These suit scripts/benchmarks/gp_search.py."""

    patience: int  # the steps in which its recent pace must close the gap
    grace: int  # the steps that it gets regardless
    same_peak: float  # the distance from the best within which it would end there


_UNSURVEYED, _AFTER_SURVEY = _Race(30, 8, 0.3), _Race(10, 0, 0.7)


class Best(NamedTuple):
    """A run, and the inducing points that were chosen for it, if any were asked for."""

    run: Run
    inducing: Array | None


@dataclasses.dataclass
class Search:
    """The runs of one fit. Each is given up as soon as it cannot beat the best.

    On many rows a run is dear, so each start is first surveyed: run on a sample of the rows.
    """

    objective: Objective
    given: bool  # whether the model's own values are a start
    count: int | None  # of starts
    num_inducing: int | None
    max_steps: Any
    optimizer: optax.GradientTransformation | None
    progress: bool

    def run(self) -> Best:
        return lanes_in_turn(self._run)

    @property
    def _surveys(self) -> bool:
        many = len(self.objective.rows[0]) > _SURVEY_ABOVE and self.count != 1
        return many or self.num_inducing is not None

    @property
    def _tolerance(self) -> Any:
        """A gain per row. Moving inducing points would otherwise go on for thousands of steps."""
        if "inducing" in self.objective.coordinates.paths:
            return 1e-6
        return jnp.where(self.objective.count > _SURVEY_ABOVE, 1e-8, 1e-9)

    def _run(self) -> Best:
        objective = self.objective
        starts = Starts(objective, self.given, self.count, self._surveys)

        def handicapped(found: Best) -> Best:
            handicap = starts.imitates_noise(found.run.params) * _CHANCE / objective.count
            return found._replace(run=found.run._replace(value=found.run.value + handicap))

        def turn(carry: tuple[Array, Best, Array]) -> tuple[Array, Best, Array]:
            number, best, unseen = carry
            fitted = objective.with_inducing(best.inducing)
            residuals = functools.partial(fitted.residuals, best.run.params)
            origin, wanted, unseen = starts.propose(number, best.run.params, residuals, unseen)
            as_given = (starts.kind(number) == Kind.LAST_GIVEN) | (self.given and self.count == 1)
            surveyed = origin
            if self._surveys:
                surveyed, promising = self._survey(origin, best.run, wanted)
                wanted &= promising | as_given
            monitor = functools.partial(self._monitor, starts, number, best.run)
            climb = functools.partial(self._climb, choose(as_given, origin, surveyed), surveyed)
            found = jax.lax.cond(wanted, lambda: handicapped(climb(monitor)), lambda: best)
            better = found.run.value < best.run.value - _UNNOTICED / objective.count
            return number + 1, choose(better, found, best), unseen | better

        x, nothing = objective.rows[0], Run.before(starts.coordinates.unfolded(starts.given))
        points = None if self.num_inducing is None else x[: self.num_inducing]
        first = jnp.int32(0), Best(nothing, points), jnp.array(True)
        if self.count == 1:
            return turn(first)[1]
        return jax.lax.while_loop(lambda carry: carry[0] < starts.total, turn, first)[1]

    def _climb(self, start: Array, surveyed: Array, monitor: Monitor) -> Best:
        """A run on all the rows. Which of them cover the rest depends on the lengthscales."""
        (x, _, weights), coordinates = self.objective.rows, self.objective.coordinates
        inducing = None
        if self.num_inducing is not None:
            kernel = coordinates.decode(surveyed).kernel
            inducing = choose_inducing(kernel, x, weights, min(self.num_inducing, len(x)))
        run = self._descend(
            self.objective.with_inducing(inducing).loss,
            start,
            self.max_steps,
            optimizer=on_a_tree(self.optimizer, coordinates.unravel),
            tolerance=self._tolerance,
            monitor=monitor,
        )
        return Best(run, inducing)

    def _monitor(self, starts: Starts, number: Array, best: Run, run: Run, pace: Array) -> Array:
        """Whether ``run`` may yet beat ``best``, at its recent ``pace``, and on another peak."""
        if self.progress:
            self._report(number, run)
        if self.count == 1:
            return jnp.array(True)
        race, gap = _AFTER_SURVEY if self._surveys else _UNSURVEYED, run.value - best.value
        hopeless = gap + _SLIGHT / self.objective.count > race.patience * pace
        hopeless = (hopeless & (run.steps >= race.grace)) | (starts.kind(number) == Kind.LAST_GIVEN)
        same = (starts.distance(run.params, best.params) < race.same_peak) & best.converged
        return ~(hopeless | same) | (gap < 0)

    def _survey(self, origin: Array, best: Run, wanted: Array) -> tuple[Array, Array]:
        """Where a run from ``origin`` ends on a sample, and whether it beats ``best`` there."""
        (x, _, weights), coordinates = self.objective.rows, self.objective.coordinates
        size = min(_SURVEY_ROWS, len(x))
        sample = neighbourhoods(coordinates.decode(origin).kernel, x, weights, size)

        def run(plan: tuple[Array, Array]) -> tuple[Array, Array]:
            start, steps = plan

            # Without it, a column that the sample has no use for would get a lengthscale so long
            # that a run on all the rows could not shorten it again.
            def penalty(params: Array) -> Array:
                return ((coordinates.unitless * (params - start) / _START_STD) ** 2).sum() / (
                    2 * size
                )

            def loss(params: Array) -> Array:
                return self.objective.loss_on(sample, params) + penalty(params)

            end = self._descend(loss, start, steps, tolerance=1e-4)
            return end.params, end.value - penalty(end.params)

        steps = jnp.array([0, wanted * jnp.minimum(_SURVEY_STEPS, self.max_steps)])
        ends, (known, value) = jax.lax.map(run, (jnp.stack([best.params, origin]), steps))
        # By chance alone, fitting q parameters to the sample gains q/2 ± √(q/2) nats.
        expected = coordinates.logarithms.sum() / 2
        chance = (expected + 2 * expected**0.5) / size
        return ends[1], (value < known - chance) | ~best.converged | (size == len(x))

    def _descend(self, loss: Loss, start: Array, steps: Any, **options: Any) -> Run:
        # With x64 off, a loss that closes over a differentiated number lowers only if detached.
        coordinates, loss = self.objective.coordinates, detached(loss, start)
        if coordinates.unitless.all():
            return descend(loss, start, steps, **options)
        return descend_in_any_units(loss, start, steps, coordinates.logarithms, **options)

    def _report(self, number: Array, best: Run) -> None:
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
