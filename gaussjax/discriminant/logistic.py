"""Multinomial logistic regression."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.arguments import (
    GroupCount,
    Integers,
    Labels,
    Parameter,
    UncheckedRows,
    Weights,
)
from gaussjax.core.blocks import map_in_blocks
from gaussjax.core.checks import check_penalty
from gaussjax.core.derivatives import detached
from gaussjax.core.faults import Fault, require
from gaussjax.core.floats import eps, nonzero, safe_log
from gaussjax.core.public import public
from gaussjax.core.shapes import expect_columns
from gaussjax.discriminant.classes import Classes
from gaussjax.discriminant.classifier import Classifier
from gaussjax.optim.implicit import at_minimum
from gaussjax.optim.minimise import minimise
from gaussjax.regression.design import Design
from gaussjax.regression.normal_equations import Tall, equations

_MAX_STEPS = 5000
_NEWTON_STEPS = 4


class LogisticClassifier(Classifier):
    """Probabilities are ``softmax(x @ coef.T + intercept)``.

    Attributes:
        coef: ``(classes, d)``. It sums to 0 over the classes.
        intercept: ``(classes,)``.
        converged: Whether nothing was left to gain.
        steps: How many updates the optimiser made.
    """

    coef: Array
    intercept: Array
    converged: Array
    steps: Array
    _centre: Array
    _level: Array

    def _scorer(self, x: Array) -> tuple[Callable[[Array], Array], int]:
        expect_columns(x, len(self._centre))
        return lambda x: (x - self._centre) @ self.coef.T + self._level, max(self.coef.shape)


@public
def logistic_regression(
    x: UncheckedRows,
    labels: Labels,
    penalty: Parameter = 0.0,
    *,
    priors: Parameter = None,
    num_classes: GroupCount = None,
    weights: Weights = None,
    standardize: bool = False,
    max_steps: Integers = None,
) -> LogisticClassifier:
    """Minimise ``-2 log likelihood + penalty ‖coef‖²``, with a row of ``coef`` for every class.

    scikit-learn's ``alpha``, or ``1 / C``, is ``penalty``, or half of it for two classes. If a
    plane separates some classes there is no minimum without a penalty, and that is an error.

    Args:
        x: The rows, ``(n, d)`` or ``(n,)``.
        labels: Each row's class, from 0. A class without rows gets probability 0.
        penalty: A number, not negative. The intercepts have none.
        priors: If given, the intercepts move from the classes' frequencies to these.
        num_classes: Needed only when ``labels`` is traced.
        weights: How many times each row counts.
        standardize: Whether the penalty is on the coefficients of columns of variance 1.
        max_steps: The most updates. Without it, a plain call that has not converged after 5,000
            raises ``gaussjax.ConvergenceError``.
    """
    check_penalty("penalty", penalty, ())
    classes = Classes.checked(x, labels, weights, num_classes)
    design = Design.of(x, 0 * weights, weights, intercept=True)
    basis, scale = _whitening(design, standardize, num_classes * penalty)

    def whitened(x: Array) -> Array:
        return jnp.column_stack([(x - design.centre) @ basis, jnp.ones(len(x), x.dtype)])

    features = map_in_blocks(whitened, x, x.shape[1])
    problem = _Problem(classes, features, penalty * (basis.T * scale**2) @ basis)

    start = jnp.zeros(num_classes * features.shape[1], x.dtype)
    loss, fixed = detached(problem.loss, start), jax.lax.stop_gradient(problem)
    best = minimise(loss, start, _MAX_STEPS if max_steps is None else max_steps, tolerance=1e-10)
    doubtful = (penalty == 0) & fixed.is_ever_sure(best.params)
    params, step = _polish(
        loss, best.params, best.converged * jnp.where(doubtful, _NEWTON_STEPS, 1)
    )
    # On the way to a minimum at infinity, each Newton step widens some margin by about 1.
    require(~doubtful | ~fixed.widens_a_margin(step), Fault.SEPARABLE)

    table, priors = problem.table(at_minimum(problem.loss, params)), classes.priors(priors)
    coef, level = table[:, :-1] @ basis.T, table[:, -1] + safe_log(priors)
    line = {"coef": coef, "intercept": level - coef @ design.centre}
    report = {"converged": best.converged, "steps": best.steps}
    return LogisticClassifier._assemble(
        priors=priors, **line, **report, _centre=design.centre, _level=level
    )


class _Problem(NamedTuple):
    """The loss in whitened coordinates."""

    classes: Classes
    features: Array  # the last column is constant
    stiffness: Array  # the penalty, as a matrix

    def table(self, params: Array) -> Array:
        return params.reshape(-1, self.features.shape[1])

    def loss(self, params: Array) -> Array:
        table, present, weights = self.table(params), self.classes.present, self.classes.weights
        misfit = -jnp.where(self._own & self._counted, self._log_probs(params), 0).sum(1) @ weights
        shrinking = (table[:, :-1] @ self.stiffness * table[:, :-1]).sum() / 2
        # Neither a shift common to all classes nor a class without rows changes the likelihood.
        idle = ((present @ table) ** 2).sum() / len(table) + (~present @ table**2).sum()
        return (misfit + shrinking) / weights.sum() + idle / (2 * len(table))

    def is_ever_sure(self, params: Array) -> Array:
        return (self._counted & (self._log_probs(params) < -7)).any()

    def widens_a_margin(self, step: Array) -> Array:
        shifts = self.features @ self.table(step).T
        return (self._counted & ((self._own * shifts).sum(1)[:, None] - shifts > 1 / 2)).any()

    def _log_probs(self, params: Array) -> Array:
        log_shares = safe_log(self.classes.priors(None))
        return jax.nn.log_softmax(self.features @ self.table(params).T + log_shares)

    @property
    def _own(self) -> Array:
        return self.classes.labels[:, None] == jnp.arange(len(self.classes.counts))

    @property
    def _counted(self) -> Array:
        return self.classes.present & (self.classes.weights[:, None] > 0)


def _whitening(design: Design, standardize: bool, penalty: Array) -> tuple[Array, Array]:
    """A basis for the coefficients in which the loss is about round, and the columns' scales."""
    system, _ = equations(design, standardize)
    root = jnp.sqrt(design.weights.sum())
    if isinstance(system, Tall):
        return jax.lax.stop_gradient(root * system.solve(penalty).inverse_root), system.scale
    # The minimum lies in the span of the rows, so a wide fit needs only n coordinates.
    span = system.solve(0 * penalty).span / system.scale[:, None]
    inner = jax.lax.stop_gradient(
        design._with(x=(design.x - design.centre) @ span, centre=0 * span[0])
    )
    reduced = Tall(inner, jnp.ones_like(span[0]), *inner.moments())
    return span @ jax.lax.stop_gradient(root * reduced.solve(penalty).inverse_root), system.scale


def _polish(loss: Callable[[Array], Array], start: Array, steps: Array) -> tuple[Array, Array]:
    """Newton steps by conjugate gradients, and the last one. They see finer gains than the loss."""

    def newton(_: Any, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        slope, curvature = jax.linearize(jax.grad(loss), carry[0])
        size = nonzero(jnp.abs(slope).max())
        step = -size * jax.scipy.sparse.linalg.cg(curvature, slope / size, tol=1e-3, maxiter=200)[0]
        good = loss(carry[0] + step) <= loss(carry[0]) + 16 * eps(start)
        return jnp.where(good, carry[0] + step, carry[0]), jnp.where(good, step, carry[1])

    return jax.lax.fori_loop(0, steps, newton, (start, jnp.zeros_like(start)))
