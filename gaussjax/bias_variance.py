"""Splitting a method's expected squared error into noise, variance and squared bias."""

import math
from collections.abc import Callable
from typing import Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from gaussjax.core.calls.public import public
from gaussjax.core.calls.pytree import saved_as
from gaussjax.core.calls.result import Result
from gaussjax.core.checks.arguments import Parameter, Unchecked
from gaussjax.core.checks.arrays import ArrayLike, as_array
from gaussjax.core.checks.faults import Fault, InputFault, inherit, require
from gaussjax.core.checks.rounding import eps
from gaussjax.core.checks.shapes import expect_shape
from gaussjax.distributions.prediction import Prediction


class BiasVarianceFault(Fault):
    NOT_LINEAR = (
        38,
        "The fit's predictions are not linear in `y`, so there is no closed form. "
        "Fix its hyperparameters, or use bias_variance.",
    )


class Predictor(Protocol):
    """A fitted model, from gaussjax or elsewhere."""

    def predict(self, x: ArrayLike, /) -> ArrayLike | Prediction: ...


Model = Predictor | Callable[..., ArrayLike | Prediction]


@saved_as("bias_variance.BiasVariance")
class BiasVariance(Result):
    """The parts of the expected squared error at each test point, over training sets.

    Attributes:
        squared_bias: The squared distance from ``mean`` to the truth.
        variance: The variance of the prediction.
        noise: The variance of a new observation about the truth.
        mean: The mean prediction.
    """

    squared_bias: Array
    variance: Array
    noise: Array
    mean: Array

    @property
    def error(self) -> Array:
        """The sum of the three parts."""
        return self.squared_bias + self.variance + self.noise


def bias_variance(
    key: Array,
    fit: Callable[..., Model],
    draw: Callable[[Array], tuple[ArrayLike, ArrayLike]],
    x_test: ArrayLike,
    truth: Callable[..., ArrayLike] | ArrayLike,
    *,
    noise: ArrayLike,
    repeats: int = 200,
) -> BiasVariance:
    """Estimate the parts by refitting to many training sets, in one ``vmap``.

    For the truth f and a prediction g, ``E (y - g)² = (E g - f)² + var g + noise``.
    The variance divides by ``repeats``, so the parts add up to the simulated error.

    Args:
        key: A JAX key.
        fit: ``fit(x, y)`` gives a value with ``predict``, or a function of ``x_test``.
        draw: ``draw(key)`` gives a training set ``(x, y)``.
        x_test: Where to predict.
        truth: The true function, or its values at ``x_test``.
        noise: The noise variance: a number, or one for each test point.
        repeats: How many training sets to draw.

    Examples:
        The mean of four points on ``y = x`` predicts 1.5 everywhere, with variance 1 / 4.

        >>> x = jnp.arange(4.0)
        >>> draw = lambda key: (x, x + jax.random.normal(key, (4,)))
        >>> fit = lambda x, y: lambda x_test: jnp.full(len(x_test), y.mean())
        >>> key = jax.random.key(0)
        >>> parts = gj.bias_variance(key, fit, draw, [2.5], [2.5], noise=1.0, repeats=100_000)
        >>> print(f"{parts.squared_bias[0]:.1f} {parts.variance[0]:.2f}")
        1.0 0.25
    """
    if repeats < 2:
        raise ValueError(f"`repeats` is {repeats}, but a variance needs at least 2.")
    # Not compiled as a whole: a cached program would miss changes to what the functions read.
    refit = jax.vmap(lambda key: _predict(fit(*draw(key)), x_test))
    predictions, statuses = refit(jax.random.split(key, repeats))
    values = truth(x_test) if callable(truth) else truth
    return _parts(predictions.mean(0), predictions.var(0), values, noise, statuses.max(), True)


def exact_bias_variance(
    fit: Callable[..., Model],
    x: ArrayLike,
    x_test: ArrayLike,
    truth: Callable[..., ArrayLike],
    *,
    noise: ArrayLike,
) -> BiasVariance:
    """The parts in closed form, for fresh noise at the fixed rows ``x``.

    The fit must be linear in ``y``, as OLS, ridge, and Bayesian regression and GPs with given
    hyperparameters are. It then predicts ``S y`` for some matrix S, with mean ``S truth(x)`` and
    variance ``noise Σⱼ Sᵢⱼ²`` at test point i.

    Args:
        fit: ``fit(x, y)`` gives a value with ``predict``, or a function of ``x_test``.
        x: The training rows.
        x_test: Where to predict.
        truth: The true function.
        noise: The noise variance, one number.

    Examples:
        The mean of four points on ``y = x`` predicts 1.5 everywhere, with variance 1 / 4.

        >>> fit = lambda x, y: lambda x_test: jnp.full(len(x_test), y.mean())
        >>> parts = gj.exact_bias_variance(fit, jnp.arange(4.0), [2.5], lambda x: x, noise=1.0)
        >>> print(parts.squared_bias, parts.variance, parts.error)
        [1.] [0.25] [2.25]
    """
    clean, noise_var = 1.0 * as_array("truth", truth(x)).ravel(), as_array("noise", noise)
    expect_shape("noise", noise_var, ())

    def predict(y: Array) -> tuple[Array, Array]:
        return _predict(fit(x, y), x_test)

    smoother, _ = jax.jacrev(predict, has_aux=True)(clean)
    mean, status = predict(clean)
    # Test for linearity: an arbitrary change in y must move the predictions as S says.
    nudge = (noise_var**0.5 + clean.std()) * np.cos(np.arange(len(clean)) ** 2).astype(clean.dtype)
    miss = predict(clean + nudge)[0] - mean - (smoother * nudge).sum(1)
    tolerance = math.sqrt(eps(mean)) * abs(mean).max()
    tolerance += math.sqrt(eps(smoother)) * abs(nudge).max() * abs(smoother).sum(1)
    linear = (abs(miss) <= tolerance).all()
    return _parts(mean, noise_var * (smoother**2).sum(1), truth(x_test), noise_var, status, linear)


def _predict(fitted: Model, x_test: ArrayLike) -> tuple[Array, Array]:
    predicted = fitted.predict(x_test) if hasattr(fitted, "predict") else fitted(x_test)
    mean = (
        predicted.mean
        if isinstance(predicted, Prediction)
        else as_array("the prediction", predicted)
    )
    expect_shape("the prediction", mean, ("n",), ("n", 1))
    return mean.ravel(), fitted.status if isinstance(fitted, Result) else jnp.int32(0)


@public
def _parts(
    mean: Unchecked,
    variance: Unchecked,
    truth: Parameter,
    noise: Parameter,
    status: Parameter,
    linear: Parameter,
) -> BiasVariance:
    expect_shape("truth", truth, mean.shape, (len(mean), 1), because="It is at `x_test`.")
    expect_shape("noise", noise, (), mean.shape)
    inherit(status)
    require(jnp.isfinite(mean), InputFault.PARAMETER_NOT_FINITE, "predictions")
    require(noise >= 0, InputFault.NEGATIVE, "noise")
    require(linear > 0, BiasVarianceFault.NOT_LINEAR)
    noise = jnp.broadcast_to(noise, mean.shape)
    return BiasVariance((mean - truth.ravel()) ** 2, variance, noise, mean)
