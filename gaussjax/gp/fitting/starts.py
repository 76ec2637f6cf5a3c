"""Where each run of a search begins: afresh, or at the best values so far with a change."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from gaussjax.core.numerics.floats import nonzero
from gaussjax.core.numerics.moments import weighted_mean
from gaussjax.gp.fitting.columns import Columns
from gaussjax.gp.fitting.coordinates import target_scale
from gaussjax.gp.fitting.lengthscales import Lengthscales
from gaussjax.gp.fitting.objective import Objective
from gaussjax.gp.fitting.periods import likely_periods
from gaussjax.gp.fitting.plan import PEAKS, PERIOD_TRIES, Kind, plan_search
from gaussjax.gp.fitting.user_parts import is_users, powers_of_distance, with_least_squares_mean
from gaussjax.gp.trend import Design, Trend

_SPARE_WORK = 250_000  # for the optional starts, in entries of the kernel matrix


class Starts:
    """The vector of parameters for each start in a search's plan.

    Attributes:
        total: How many starts to run.
    """

    def __init__(self, objective: Objective, given: bool, count: int | None, surveys: bool) -> None:
        self.objective, self.coordinates = objective, objective.coordinates
        self.given = self.coordinates.encode(self.coordinates.gp)
        self.home = self.given if given and count == 1 else self._home()
        self.lengths = objective.lengths and Lengthscales(objective.lengths, self.coordinates)
        self.periods = objective.periods
        self.users = objective.columns(is_users)
        measured = objective.lengths, self.periods, self.users
        plan = plan_search(given, count, surveys, *(len(c.entries) if c else 0 for c in measured))
        self.plan, optional = plan, len(plan.kinds) - plan.required
        self.total = plan.required + jnp.minimum(optional, _SPARE_WORK // objective.count**2)
        self.draws = np.random.default_rng(0).uniform(size=(len(plan.kinds), len(self.given) + 3))

    def kind(self, number: Array) -> Array:
        return jnp.asarray(self.plan.kinds)[number]

    def propose(
        self, number: Array, best: Array, residuals: Callable[[], Array], unseen: Array
    ) -> tuple[Array, Array, Array]:
        """Start ``number``, whether it is worth a run, and ``unseen`` after it.

        Args:
            number: Its place in the plan.
            best: The best parameters so far.
            residuals: Gives those of ``best``.
            unseen: Whether they may still have something to show.
        """
        kind, option = self.kind(number), jnp.asarray(self.plan.options)[number]
        draws, index = jnp.asarray(self.draws)[number], option.astype(int)
        on_residuals = (kind == Kind.WEAK) | (kind == Kind.SHORT)
        last_try = (kind == Kind.PERIOD) & (index % PERIOD_TRIES == PERIOD_TRIES - 1)
        y = self.objective.off_line
        if {Kind.WEAK, Kind.PERIOD} & set(self.plan.kinds):
            y = jax.lax.cond((on_residuals & unseen) | last_try, residuals, lambda: y)

        ratio, best = self._signal_to_noise(best), self.coordinates.folded(best)
        home, wanted = self.home, jnp.array(True)
        if self.periods:
            home = jnp.where(self.periods.measures.any(0), best, home)
        detail = jnp.where(kind == Kind.SCALED, option, (kind == Kind.RANDOM) * draws[-1] / 2)
        start = home + detail * math.log(0.01) * (self.coordinates.paths == "noise")
        starts = {Kind.GIVEN: self.given, Kind.LAST_GIVEN: self.given}
        if self.periods:
            starts |= self._with_periods(self.periods, home, y, index)
        if self.users:
            starts[Kind.USERS] = self._with_users(self.users, home, option)
        if lengths := self.lengths:
            shown = lengths.shown_by(y)
            start += lengths.shrinkage(detail, self.objective.rows[0].shape[1])
            starts[Kind.COLUMNS] = lengths.only(shown, home)
            starts[Kind.RANDOM] = lengths.random(start, draws[:-1])
            starts[Kind.WEAK] = lengths.weak(shown, best, ratio)
            starts[Kind.SHORT] = lengths.short(shown, best, home)
            starts[Kind.TOGGLE] = lengths.toggled(index, best, home, draws)
            wanted = ~on_residuals | (unseen & ~jnp.isnan(shown).all())
        for each in sorted(set(starts) & set(self.plan.kinds)):
            start = jnp.where(kind == each, starts[each], start)
        return self.coordinates.unfolded(start), wanted, unseen & wanted & (kind != Kind.SHORT)

    def distance(self, a: Array, b: Array) -> Array:
        """The most that any parameter differs, of those that matter."""
        a, b = self.coordinates.folded(a), self.coordinates.folded(b)
        if self.lengths:
            a, b = self.lengths.saturated(a), self.lengths.saturated(b)
        return jnp.abs(a - b).max(initial=0)

    def imitates_noise(self, params: Array) -> Array:
        vector = self.coordinates.folded(params)
        return self.lengths.are_white(vector) if self.lengths else jnp.array(False)

    def _signal_to_noise(self, params: Array) -> Array:
        gp, (x, _, weights) = self.coordinates.decode(params), self.objective.inspected
        return (weights * gp.kernel.evaluate_diagonal(x)).max() / nonzero(gp.noise)

    def _home(self) -> Array:
        """Smooth and noisy, in the data's units."""
        coordinates, (x, y, weights) = self.coordinates, self.objective.inspected
        gp = with_least_squares_mean(coordinates, (x, y, weights))
        kept = (weights > 0).astype(x.dtype)
        if isinstance(gp.mean, Trend):
            y = Design.of(gp.mean, x, y, kept).residual(x, y)
        elif "mean" in coordinates.paths:
            gp = gp._with(mean=weighted_mean(y, kept))
        residual = y - gp._mean_at(x)
        scatter = target_scale(residual, kept) ** 2
        variance = scatter + weighted_mean(residual, kept) ** 2
        kernel = gp.kernel.scaled_to_data(x, kept, variance, jnp.ones_like(variance))
        noise = 0.1 * scatter * weighted_mean(weights, kept)
        return coordinates.encode(gp._with(kernel=kernel, noise=noise))

    def _with_periods(
        self, periods: Columns, home: Array, y: Array, index: Array
    ) -> dict[Kind, Array]:
        entries, units = periods.entries, self.coordinates.unit_vector[periods.entries]
        guessed, peaks = likely_periods(periods, y, self.given[entries] * units)
        # The highest peak may be the second harmonic. On the last try, y is the residuals.
        whole = jnp.log(nonzero(1.5 * periods.span(periods.count)))
        tries = jnp.column_stack([peaks, peaks[:, 0] + math.log(2), whole, peaks[:, 0]])
        column, peak = jnp.divmod(index, PERIOD_TRIES)
        tried = home.at[jnp.asarray(entries)[column]].set((tries.T / units)[peak, column])
        paths = self.coordinates.paths
        shapes = [path.removesuffix("period") + "lengthscale" for path in paths[entries]]
        sharper = -2.0 * (np.array(shapes)[:, None] == paths)
        return {
            Kind.GUESSED_PERIODS: home.at[entries].set(guessed / units) + index * sharper.min(0),
            Kind.PERIOD: tried + (peak == PEAKS + 1) * jnp.asarray(sharper)[column],
        }

    def _with_users(self, users: Columns, home: Array, share: Array) -> Array:
        """With the distance that so many of the rows span, for each that is a power of one."""
        powers = powers_of_distance(self.coordinates, self.objective.inspected[0])
        logs = powers * users.log_norms(users.span(share * users.count))
        # The entries of one field keep their ratios, so that terms which differ stay apart.
        same = self.coordinates.paths[:, None] == self.coordinates.paths
        logs += home - same @ home / same.sum(1)
        return jnp.where((powers != 0) & ~jnp.isnan(logs), logs, home)
