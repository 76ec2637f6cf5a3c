"""What a conditioned Gaussian process answers."""

import dataclasses
import functools
import math
from typing import Self

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.calls.padding import Arguments, Padding, padded_queries, resized
from gaussjax.core.calls.public import public, public_property
from gaussjax.core.calls.pytree import saved_as, static
from gaussjax.core.calls.result import Fitted
from gaussjax.core.checks.arguments import Parameter, Rows, Targets, UncheckedRows, Weights
from gaussjax.core.checks.faults import InputFault, require
from gaussjax.core.checks.rounding import eps, given_eps
from gaussjax.core.checks.shapes import expect_columns, expect_shape
from gaussjax.core.checks.values import all_finite
from gaussjax.core.numerics.floats import nonzero
from gaussjax.core.transforms import tuning
from gaussjax.core.transforms.blocks import map_in_blocks
from gaussjax.core.transforms.host import is_movable
from gaussjax.distributions.gaussian import Gaussian
from gaussjax.distributions.prediction import Prediction
from gaussjax.gp.faults import GPFault
from gaussjax.gp.prior import Prior
from gaussjax.gp.solvers.base import Solution, Solver, State, Training
from gaussjax.gp.trend import Design, FittedTrend, Trend
from gaussjax.kernels import Kernel
from gaussjax.kernels.faults import KernelFault


def _query_length(n: int, d: int, given: Arguments) -> int:
    """A query has a kernel with each training row, and a share of a triangular solve."""
    solver = given["self"]._gp.solver
    side = solver.matrix_side(solver.padded_length(given["self"]._row_count))
    return tuning.padded_length(n, side * (d + side // 32))


_on_padded_training_rows = Padding(lambda n, *_: n)  # The queries stay as they are.
_on_padded_rows = Padding(
    lambda n, _, given: given["self"]._gp.solver.padded_length(n), also=("self",)
)


@saved_as("gp.Posterior")
class Posterior[P: Prior](Fitted):
    """A Gaussian process conditioned on data.

    Attributes:
        log_evidence: The log marginal likelihood of those data, or a sparse GP's bound on it.
    """

    log_evidence: Array
    _gp: P
    _x: Array
    _y: Array
    _weights: Array
    _coefficients: Array  # these two are the solver's
    _state: State
    _trend: FittedTrend | None = dataclasses.field(default=None, kw_only=True)
    # The part of a coarse fit's noise that is detail of the function.
    _missed: Array | None = dataclasses.field(default=None, kw_only=True)

    @public_property
    @_on_padded_rows
    def gp(self) -> P:
        """The prior."""
        return self._gp

    @public_property
    @_on_padded_rows
    def trend(self) -> Gaussian:
        """The posterior of a ``Trend``'s coefficients: the intercept, and then each slope."""
        if self._trend is None:
            raise ValueError("This GP has no trend. Give it mean=gj.Trend().")
        return self._trend.gaussian()

    @public
    @Padding(_query_length, answers=0, also=("weights",))
    def predict(self, x: UncheckedRows, weights: Parameter = None) -> Prediction:
        """The mean and variance at each new row, in memory linear in their number.

        Args:
            x: The new rows.
            weights: A new observation has noise ``noise / weights``. At weight 0 that is infinite,
                and the row may hold anything.

        Examples:
            >>> posterior = gj.GP(gj.kernels.RBF(), noise=1.0).condition([0.0], [2.0])
            >>> prediction = posterior.predict([0.0])
            >>> print(prediction.latent_var.round(3), prediction.observed_var.round(3))
            [0.5] [1.5]
        """
        expect_columns(x, self._x.shape[1])
        usable = jnp.array(True)
        if weights is not None:
            expect_shape("weights", weights, (len(x),), (), because=f"`x` has {len(x)} rows.")
            require(weights >= 0, InputFault.NEGATIVE, "weights")
            weights = jnp.broadcast_to(weights, len(x))
            usable = (weights > 0) | jnp.isfinite(x).all(1)
            x = jnp.where(usable[:, None], x, jax.lax.stop_gradient(_some_row(self._x)))
        require(all_finite(x), InputFault.PARAMETER_NOT_FINITE, "x")
        mean, var = self._moments(x)
        var = jnp.where(usable & self._determines(x), var, jnp.inf)
        return self._prediction(jnp.where(usable, mean, 0), var, weights)

    @public
    @Padding(_query_length, answers=0)
    def components(self, x: Rows) -> tuple[Prediction, ...]:
        """A prediction at ``x`` for each term of a sum of kernels, such as a drift and a season.

        Their means add up to that of ``predict``, less the prior mean or the trend. Their variances
        do not add up, because the data tell less about each term than about the sum.

        Examples:
            >>> gp = gj.GP(gj.kernels.RBF() + gj.kernels.Constant(2.0), noise=1.0)
            >>> for term in gp.condition([0.0], [4.0]).components([0.0]):
            ...     print(term.mean.round(3))
            [1.]
            [2.]
        """
        moments = (self._moments(x, term) for term in self._gp.kernel.sum_terms())
        return tuple(Prediction(mean, var, var + self._gp.noise) for mean, var in moments)

    @public
    @_on_padded_training_rows
    def joint(self, x: Rows, noisy: bool = False) -> Gaussian:
        """The posterior over the function at ``x``, or over new observations if ``noisy``.

        Examples:
            >>> posterior = gj.GP(gj.kernels.RBF(), noise=1.0).condition([0.0], [2.0])
            >>> print(posterior.joint([0.0]).cov.round(3))
            [[0.5]]
        """
        expect_columns(x, self._x.shape[1])
        self._gp._check(x)
        require(self._determines(x), GPFault.UNDETERMINED_TREND)
        mean, _, of_trend = self._at(x)
        cov = self._gp.solver.covariance(self._data, self._state, x) + of_trend @ of_trend.T
        if self._missed is not None and not noisy:
            cov += self._missed * jnp.eye(len(x), dtype=x.dtype)
        return self._gp._joint(x, mean, cov, noisy)

    @public
    @_on_padded_rows
    def loo(self) -> Prediction:
        """The prediction for each training row from all the others, in closed form.

        With ``P = inv(K + noise / weights)``, row i is missed by ``(P y)ᵢ / Pᵢᵢ``, with variance
        ``1 / Pᵢᵢ``.

        Each ``observed_var`` has the noise of that row's own weight. A row of weight 0 was not
        kept, so its variances are infinite, as are those of a row that a ``Trend`` rests on.

        Examples:
            >>> gp = gj.GP(gj.kernels.RBF(), noise=1.0)
            >>> print(gp.condition([0.0, 0.0], [2.0, 6.0]).loo().mean.round(3))
            [3. 1.]
        """
        (mean, var), kept = self._loo(), self._predictable()
        var = jnp.where(kept, jnp.maximum(var, 0), jnp.inf)
        return self._prediction(jnp.where(kept, mean, 0), var, self._weights)

    @public
    def add(self, x: Rows, y: Targets, *, weights: Weights = None) -> Self:
        """The posterior after these rows too. Each fills a row of weight 0, so no shape changes.

        For an exact GP each costs O(n²). To make room, give ``condition`` a ``capacity``.

        Args:
            x: The inputs, ``(n, d)`` or ``(n,)``.
            y: The targets, ``(n,)``.
            weights: Row i has noise ``noise / weights[i]``. Weight 0 removes it.

        Examples:
            >>> empty = gj.GP(gj.kernels.RBF(), noise=1.0).condition([], [], capacity=1)
            >>> print(empty.add([0.0], [2.0]).predict([0.0]).mean.round(3))
            [1.]
        """
        expect_columns(x, self._x.shape[1])
        self._gp._check(x)
        require((weights > 0).sum() <= (self._weights == 0).sum(), GPFault.NO_ROOM)
        if not len(self._x):
            return self
        slots = jnp.nonzero(self._weights == 0, size=len(x))[0][jnp.cumsum(weights > 0) - 1]
        slots = jnp.where(weights > 0, slots, len(self._x))
        pairs = zip((self._x, self._y, self._weights), (x, y, weights), strict=True)
        all_x, all_y, all_weights = (old.at[slots].set(new, mode="drop") for old, new in pairs)
        gp, before = self._gp, Solution(self.log_evidence, self._coefficients, self._state)
        if trend := self._trend:
            before = Solution(trend.log_normaliser, 0 * self._coefficients, self._state)
        solution = gp.solver.extended(
            before,
            gp._training(all_x, all_weights),
            _for_solver(gp, all_x, all_y),
            gp._training(x, weights),
            _for_solver(gp, x, y),
        )
        posterior = self._with(_x=all_x, _y=all_y, _weights=all_weights)._solved(solution)
        require(~jnp.isnan(posterior.log_evidence), GPFault.GRAM_SINGULAR)
        return posterior

    @public
    @_on_padded_rows
    def sample_path(self, key: Array, features: int = 1024) -> "SamplePath":
        """A draw of the function, which can be evaluated and differentiated anywhere.

        It is a draw from the prior, made of so many random ``features``, and then corrected by the
        data (Wilson et al., 2020). Over draws, its mean and covariance are exactly the posterior's.

        Args:
            key: A JAX random key.
            features: With more, each draw is closer to a Gaussian process.

        Examples:
            >>> posterior = gj.GP(gj.kernels.RBF(), noise=1.0).condition([0.0], [2.0])
            >>> path = posterior.sample_path(jax.random.key(0))
            >>> print(path([0.0, 0.5, 1.0]).shape)
            (3,)
        """
        first, second = jax.random.split(key)
        path = SamplePath(
            self, jax.random.bits(first, (2,), "uint32"), features, columns=self.columns
        )
        correction = self._gp.solver.path_correction(
            self._data, self._state, second, path._prior_draw
        )
        drawn = self._with(_coefficients=self._coefficients + correction)
        if trend := self._trend:
            shift = trend.draw(jax.random.fold_in(second, 1))
            coefficients, coef = drawn._coefficients - trend.alphas @ shift, trend.coef + shift
            drawn = drawn._with(_coefficients=coefficients, _trend=trend._with(coef=coef))
        return path._with(_posterior=drawn)

    @staticmethod
    def _of[G: Prior](
        gp: G, solver: Solver, x: Array, y: Array, weights: Array, spare: int = 0
    ) -> "Posterior[G]":
        """Condition on the rows, and then add so many ``spare`` ones of weight 0."""
        solution = solver.condition(gp._training(x, weights), _for_solver(gp, x, y))
        if spare:
            x = jnp.vstack([x, jnp.broadcast_to(_some_row(x), (spare, x.shape[1]))])
            y, weights = jnp.pad(y, (0, spare)), jnp.pad(weights, (0, spare))
            solution = solver.padded(solution, gp._training(x, weights), _for_solver(gp, x, y))
        unsolved: Posterior[G] = Posterior._assemble(_gp=gp, _x=x, _y=y, _weights=weights)
        return unsolved._solved(solution)

    def _solved(self, solution: Solution) -> Self:
        """With the solver's answer. Under a ``Trend`` that is for zeros, and y comes in here."""
        log_evidence, coefficients, state = solution
        trend, rows = None, (self._x, self._y, self._weights)
        if isinstance(self._gp.mean, Trend):
            design = Design.of(self._gp.mean, *rows)
            each, gram = self._gp.solver.solve(self._data, state, design.columns(*rows))
            shift, factor, score = design.regress(gram)
            coef, of_basis = design.least_squares + shift, each[..., :-1]
            trend = FittedTrend(design, coef, factor, of_basis, log_evidence)
            log_evidence, coefficients = log_evidence + score, each[..., -1] - of_basis @ shift
        return self._with(
            log_evidence=log_evidence, _coefficients=coefficients, _state=state, _trend=trend
        )

    @property
    def _row_count(self) -> int:
        return len(self._x)

    @property
    def _is_resizable(self) -> bool:
        return all(map(is_movable, jax.tree.leaves(self)))

    def _resized(self, rows: int) -> Self:
        if rows == len(self._x):
            return self
        (x, y), weights = (
            resized((self._x, self._y), rows),
            resized(self._weights, rows, zeros=True),
        )
        both = self._coefficients, self._trend and self._trend.alphas
        state, (coefficients, alphas) = self._gp.solver.resized(self._state, both, rows)
        trend = self._trend and self._trend._with(alphas=alphas)
        return self._with(
            _x=x, _y=y, _weights=weights, _coefficients=coefficients, _state=state, _trend=trend
        )

    def _for_queries(self) -> Self:
        padded = len(self._x) and self._is_resizable
        return self._resized(self._gp.solver.padded_length(len(self._x))) if padded else self

    @property
    def _data(self) -> Training:
        return self._gp._training(self._x, self._weights)

    def _check_queries(self, x: Array) -> None:
        expect_columns(x, self._x.shape[1])
        if given_eps("x") > eps(x):  # JAX may have narrowed them, as it does timestamps.
            self._gp.kernel.check_inputs(x)

    def _determines(self, x: Array) -> Array:
        return self._trend.design.determines(x) if self._trend else jnp.array(True)

    def _predictable(self) -> Array:
        """The training rows that have weight, unless their leverage in a trend is 1."""
        if self._trend is None:
            return self._weights > 0
        leverage = self._weights * (self._trend.design.basis(self._x) ** 2).sum(1)
        return (self._weights > 0) & (1 - leverage > 64 * len(self._trend.coef) * eps(leverage))

    def _prediction(self, mean: Array, var: Array, weights: Array | None) -> Prediction:
        missed = 0 if self._missed is None else self._missed
        noise = self._gp.noise - missed
        if weights is not None:
            noise = jnp.where(weights > 0, noise / nonzero(weights), jnp.inf)
        return Prediction(mean, var + missed, var + missed + noise, _weights=weights)

    def _moments(self, x: Array, term: Kernel | None = None) -> tuple[Array, Array]:
        """The means and variances of the function, or of the part with that ``term``'s kernel."""
        self._check_queries(x)

        def moments(x: Array) -> tuple[Array, Array]:
            mean, var, of_trend = self._at(x, term)
            return mean, var + (of_trend**2).sum(1)

        mean, var = map_in_blocks(moments, x, self._gp.solver.matrix_side(len(self._x)))
        require(jnp.isfinite(mean), KernelFault.FUNCTION_NOT_FINITE)
        return mean, var

    def _mean(self, x: Array) -> Array:
        return map_in_blocks(lambda x: self._at(x)[0], x, self._gp.solver.matrix_side(len(self._x)))

    def _at(self, x: Array, term: Kernel | None = None) -> tuple[Array, Array, Array]:
        """The mean, the variance if any trend were known, and a root of the covariance it adds."""
        gp, trend = self._gp, self._trend

        def predict(coefficients: Array) -> tuple[Array, Array]:
            return gp.solver.predict(self._data, self._state, coefficients, term or gp.kernel, x)

        if trend is None:
            mean, var = predict(self._coefficients)
            return mean if term else mean + gp._mean_at(x), var, x[:, :0]
        means, var = jax.vmap(predict, -1, (1, None))(self._beside_basis(trend))
        basis = jnp.zeros_like(means[:, 1:]) if term else trend.design.basis(x)
        return means[:, 0] + basis @ trend.coef, var, trend.root(basis - means[:, 1:])

    def _loo(self) -> tuple[Array, Array]:
        """The means and latent variances, which are arbitrary where the weight is 0."""
        without_each = functools.partial(self._gp.solver.leave_one_out, self._data, self._state)
        if (trend := self._trend) is None:
            errors, var, _ = without_each(self._coefficients, self._gp._residual(self._x, self._y))
            return self._y - errors, var
        basis = trend.design.basis(self._x)
        columns = jnp.column_stack([self._y - basis @ trend.coef, basis])
        every = jax.vmap(without_each, -1, (1, None, None))
        errors, var, precisions = every(self._beside_basis(trend), columns)
        # Leaving a row out also moves the trend, as it does a least-squares line.
        of_trend = (trend.root(errors[:, 1:]) ** 2).sum(1)
        inflation = 1 / nonzero(1 - precisions * of_trend)
        return self._y - errors[:, 0] * inflation, var + of_trend * inflation

    def _beside_basis(self, trend: FittedTrend) -> Array:
        """The coefficients, and then those for each function of the trend's basis."""
        return jnp.concatenate([self._coefficients[..., None], trend.alphas], -1)


def _for_solver(gp: Prior, x: Array, y: Array) -> Array:
    return jnp.zeros_like(y) if isinstance(gp.mean, Trend) else gp._residual(x, y)


def _some_row(x: Array) -> Array:
    """A point at which the model is known to be defined."""
    return x[0] if len(x) else jnp.ones(x.shape[1], x.dtype)


@saved_as("gp.SamplePath")
class SamplePath(Fitted):
    """One function from a posterior. Call it on rows."""

    _posterior: Posterior[Prior]
    _key: Array  # the data of a Threefry key, whatever kind the user's was
    features: int = static()

    @public
    @padded_queries(lambda path: path.features)
    def __call__(self, x: Rows) -> Array:
        """The function's value at each row of ``x``.

        Examples:
            >>> posterior = gj.GP(gj.kernels.RBF(), noise=1.0).condition([0.0], [2.0])
            >>> path = posterior.sample_path(jax.random.key(0))
            >>> values = path([0.0, 0.5, 0.0])
            >>> print(np.isclose(values[0], values[2]))
            True
        """
        posterior = self._posterior
        posterior._check_queries(x)
        require(posterior._determines(x), GPFault.UNDETERMINED_TREND)
        values = self._prior_draw(x) + posterior._mean(x)
        require(jnp.isfinite(values), KernelFault.FUNCTION_NOT_FINITE)
        return values

    def _resized(self, rows: int) -> Self:
        return self._with(_posterior=self._posterior._resized(rows))

    def _for_queries(self) -> Self:
        return self._with(_posterior=self._posterior._for_queries())

    def _prior_draw(self, x: Array) -> Array:
        key = jax.random.wrap_key_data(self._key, impl="threefry2x32")
        origin = jax.lax.stop_gradient(_some_row(self._posterior._x))
        features = self._posterior._gp.kernel.random_features(key, origin, self.features)
        sums = map_in_blocks(lambda x: features(x).sum(1), x, self.features)
        return sums / math.sqrt(self.features)
