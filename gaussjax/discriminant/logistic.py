"""Multinomial logistic regression."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.arguments import GroupCount, Integers, Labels, Parameter, Rows, Weights
from gaussjax.core.faults import Fault, require
from gaussjax.core.linalg import eps, nonzero
from gaussjax.core.public import public
from gaussjax.core.shapes import expect_columns
from gaussjax.discriminant.classes import Classes
from gaussjax.discriminant.classifier import Classifier, safe_log
from gaussjax.optim.implicit import at_minimum, detached
from gaussjax.optim.minimise import minimise
from gaussjax.regression.design import Design, check_penalty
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
    x: Rows,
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

    scikit-learn's ``C`` is ``1 / penalty``, or ``2 / penalty`` for two classes. If a plane
    separates some classes there is no minimum without a penalty, and that is an error.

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
    design, mass, present = Design.of(x, 0 * weights, weights, True), weights.sum(), classes.present
    basis, scale = _whitening(design, standardize, num_classes * penalty)
    features = jnp.column_stack([(x - design.centre) @ basis, jnp.ones_like(weights)])
    log_shares, own = (
        safe_log(classes.priors(None)),
        classes.labels[:, None] == jnp.arange(num_classes),
    )
    stiffness = penalty / (2 * mass) * (basis.T * scale**2) @ basis

    def shifts(params: Array) -> Array:
        return features @ params.reshape(num_classes, -1).T

    def loss(params: Array) -> Array:
        log_probs, table = (
            jax.nn.log_softmax(shifts(params) + log_shares),
            params.reshape(num_classes, -1),
        )
        # Neither a shift common to all classes nor a class without rows changes the likelihood.
        idle = ((present @ table) ** 2).sum() / num_classes + (~present @ table**2).sum()
        shrinking = (table[:, :-1] @ stiffness * table[:, :-1]).sum()
        return (
            -weights @ jnp.where(own & present, log_probs, 0).sum(1) / mass
            + shrinking
            + idle / (2 * num_classes)
        )

    start = jnp.zeros(num_classes * features.shape[1], x.dtype)
    fixed = detached(loss, start)
    best = minimise(fixed, start, _MAX_STEPS if max_steps is None else max_steps, tolerance=1e-10)
    least = jax.nn.log_softmax(jax.lax.stop_gradient(shifts(best.params) + log_shares))
    doubtful = (penalty == 0) & ((weights[:, None] > 0) & present & (least < -7)).any()
    params, step = _polish(
        fixed, best.params, best.converged * jnp.where(doubtful, _NEWTON_STEPS, 1)
    )
    # On the way to a minimum at infinity, each Newton step widens some margin by about 1.
    widened = jnp.where(present, (own * shifts(step)).sum(1, keepdims=True) - shifts(step), 0)
    require(~doubtful | (weights[:, None] == 0) | (widened < 1 / 2), Fault.SEPARABLE)

    table = at_minimum(loss, params).reshape(num_classes, -1)
    coef, level = table[:, :-1] @ basis.T, table[:, -1] + safe_log(priors := classes.priors(priors))
    intercept = level - coef @ design.centre
    return LogisticClassifier(
        priors, coef, intercept, best.converged, best.steps, design.centre, level
    )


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
