"""Multinomial logistic regression."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.calls.padding import padded_fit
from gaussjax.core.calls.public import public
from gaussjax.core.calls.pytree import saved_as
from gaussjax.core.checks.arguments import (
    GroupCount,
    Integers,
    Labels,
    Parameter,
    UncheckedRows,
    Weights,
)
from gaussjax.core.checks.faults import require
from gaussjax.core.checks.rounding import eps, given_eps
from gaussjax.core.checks.shapes import expect_columns
from gaussjax.core.checks.values import check_penalty
from gaussjax.core.numerics.floats import nonzero, safe_log, safe_sqrt
from gaussjax.core.numerics.moments import variance
from gaussjax.core.transforms.blocks import map_in_blocks
from gaussjax.core.transforms.devices import lanes_in_turn
from gaussjax.discriminant.classes import Classes
from gaussjax.discriminant.classifier import Classifier
from gaussjax.discriminant.faults import ClassifierFault
from gaussjax.discriminant.log_odds import Problem
from gaussjax.discriminant.newton import maximise_likelihood
from gaussjax.discriminant.present import with_priors_of_present_classes
from gaussjax.estimation.dependence import typical
from gaussjax.optim.implicit import at_minimum
from gaussjax.regression.design import Design
from gaussjax.regression.normal_equations import Tall, equations

_MAX_STEPS = 500
_FAR = 100  # typical gaps from a column's centre


@saved_as("discriminant.LogisticClassifier")
class LogisticClassifier(Classifier):
    """Probabilities are ``softmax(x @ coef.T + intercept)``.

    Attributes:
        coef: ``(classes, d)``. It sums to 0 over the classes.
        intercept: ``(classes,)``.
        converged: Whether nothing was left to gain.
        steps: How many Newton steps it took.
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


@with_priors_of_present_classes
@public
@padded_fit(passes=16)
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
        max_steps: The most steps. Without it, a plain call that has not converged after 500
            raises ``gaussjax.ConvergenceError``.

    Examples:
        Class 1 has half of the rows at 0, and two thirds of those at 1.

        >>> fit = gj.logistic_regression([0.0, 0.0, 1.0, 1.0, 1.0], [0, 1, 0, 1, 1])
        >>> print(fit.predict_proba([0.0, 1.0])[:, 1].round(2))
        [0.5  0.67]
    """
    check_penalty("penalty", penalty, ())
    classes = Classes.checked(x, labels, weights, num_classes)
    design = Design.of(x, 0 * weights, _tempered(x, weights), intercept=True)
    scale = nonzero(safe_sqrt(variance(x, weights))) if standardize else jnp.ones_like(x[0])
    basis = _whitening(design, scale, num_classes * penalty)

    def whitened(x: Array) -> Array:
        return jnp.column_stack([(x - design.centre) @ basis, jnp.ones(len(x), x.dtype)])

    features = map_in_blocks(whitened, x, x.shape[1])
    stiffness = jnp.pad(penalty * (basis.T * scale**2) @ basis, (0, 1)) / weights.sum()
    log_priors = jnp.log(nonzero(classes.priors(None)))
    problem = Problem(
        features,
        jnp.linalg.norm(jax.lax.stop_gradient(features), axis=1),
        classes.labels,
        weights / weights.sum(),
        classes.present,
        log_priors,
        stiffness,
    )
    budget = _MAX_STEPS if max_steps is None else max_steps
    best = lanes_in_turn(lambda: maximise_likelihood(jax.lax.stop_gradient(problem), budget))
    require(~best.separated, ClassifierFault.SEPARABLE)

    table, priors = _differentiable(problem, best.table), classes.priors(priors)
    coef, level = table[:, :-1] @ basis.T, table[:, -1] + safe_log(priors)
    line = {"coef": coef, "intercept": level - coef @ design.centre}
    report = {"converged": best.converged, "steps": best.steps}
    return LogisticClassifier._assemble(
        priors=priors, **line, **report, _centre=design.centre, _level=level
    )


def _tempered(x: Array, weights: Array) -> Array:
    """Weights under which far rows do not set the units in which all the others are measured."""
    centre, spread = typical(x, weights)
    distances = (jnp.abs(jax.lax.stop_gradient(x) - centre) / spread).max(1)
    return weights / jnp.maximum(distances / _FAR, 1) ** 2


def _whitening(design: Design, scale: Array, penalty: Array) -> Array:
    """A basis for the coefficients in which the loss is about round."""
    root, none = jnp.sqrt(design.weights.sum()), 0 * penalty
    if not design.wide:
        system, _ = equations(design, False)
        return jax.lax.stop_gradient(
            root * system._replace(scale=scale).solve(penalty, given_eps("x")).inverse_root
        )
    # The minimum lies in the span of the rows, so a wide fit needs only n coordinates.
    scaled = Design.of(design.x / scale, design.y, design.weights, intercept=True)
    span = equations(scaled, False)[0].solve(none).span
    # What centring removes can leave a column of rounding, whose coefficient would be huge.
    span = jnp.where((span**2).sum(0) > eps(span), span, 0) / scale[:, None]
    inner = jax.lax.stop_gradient(
        design._with(x=(design.x - design.centre) @ span, centre=0 * span[0])
    )
    reduced = Tall(inner, jnp.ones_like(span[0]), *inner.moments())
    return span @ jax.lax.stop_gradient(root * reduced.solve(penalty).inverse_root)


def _differentiable(problem: Problem, table: Array) -> Array:
    """The best table, as a function of the problem. One class is held still, to make it unique."""
    moving = (jnp.arange(len(table)) != jnp.argmax(problem.present))[:, None]

    def moved(change: Array) -> Array:
        return table + problem.centred(moving * change.reshape(table.shape))

    def loss(change: Array) -> Array:
        odds = problem.log_odds(moved(change), problem.log_priors)
        return problem.shares @ problem.likelihood(odds).losses + problem.penalty(moved(change))

    return moved(at_minimum(loss, jnp.zeros(table.size, table.dtype)))
