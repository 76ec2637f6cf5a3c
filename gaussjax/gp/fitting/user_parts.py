"""Starts for the parts of a GP that a user wrote, whose parameters have unknown meanings."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from gaussjax.core.checks.rounding import eps
from gaussjax.core.numerics.floats import nonzero
from gaussjax.core.transforms.derivatives import detached
from gaussjax.gp.fitting.coordinates import Coordinates, TrainingRows
from gaussjax.gp.process import Process
from gaussjax.kernels import Kernel
from gaussjax.optim.rescaled import descend_in_any_units

_MAX_MEAN_PARAMETERS = 32  # for least squares, which would overfit a network
_MEAN_STEPS = 500
_PROBES = np.geomspace(1e-3, 1e3, 64)  # distances at which a kernel is examined


def is_users(name: str, kernel: Kernel) -> bool:
    """Whether a user's kernel has declared this field, with a meaning of its own."""
    ours = (kind for kind in type(kernel).__mro__ if kind.__module__.startswith("gaussjax."))
    return name not in ("variance", "period", *getattr(next(ours), "_dynamic", ()))


def powers_of_distance(coordinates: Coordinates, x: Array) -> Array:
    """For each entry of the vector, 1 if it is a user's length, -1 if a frequency, and so on."""
    powers = jnp.zeros(len(coordinates.paths), x.dtype)
    for path, kernel, inputs in coordinates.fields(x):
        if is_users(name := path.split(".")[-1], kernel):
            powers = jnp.where(coordinates.paths == path, _power(kernel, inputs, name), powers)
    return powers


def _power(kernel: Kernel, x: Array, wanted: str) -> Array:
    """Stretching the points by c changes nothing if each parameter grows by its own power of c.

    At c = 1 that is a linear equation in the powers, for each pair of points.
    """
    names = [name for name in kernel._dynamic if kernel._domain(name)]
    pairs = np.random.default_rng(0).normal(size=(2, len(_PROBES), x.shape[1])) * _PROBES[:, None]

    def covariances(logs: Array) -> Array:
        grown = {name: vars(kernel)[name] * jnp.exp(logs[k]) for k, name in enumerate(names)}
        a, b = jnp.exp(logs[-1]) * pairs
        return jax.vmap(lambda a, b: kernel._with(**grown).evaluate_matrix(a[None], b[None])[0, 0])(
            a, b
        )

    slopes = jnp.nan_to_num(jax.jacfwd(covariances)(jnp.zeros(len(names) + 1, x.dtype)))
    slopes /= nonzero(jnp.abs(slopes).max(1, keepdims=True))
    return jnp.round(jnp.linalg.lstsq(slopes[:, :-1], -slopes[:, -1])[0][names.index(wanted)])


def with_least_squares_mean(coordinates: Coordinates, rows: TrainingRows) -> Process:
    """The given GP, with a mean of a few parameters fitted before the kernel can stand in for it.

    Those in which it is linear go first. While an amplitude is in the wrong units, the others
    would run off to make up for it.
    """
    (x, y, weights), gp = rows, coordinates.gp
    (own,) = np.nonzero(np.char.startswith(coordinates.paths, "mean") & ~coordinates.unitless)
    if not 0 < len(own) <= min(_MAX_MEAN_PARAMETERS, len(x) / 3):
        return gp
    given = coordinates.unfolded(coordinates.encode(gp))

    def model(values: Array) -> Process:
        return gp._with(mean=vars(coordinates.decode(given.at[own].set(values)))["mean"])

    def is_linear(step: Array) -> Array:
        low, middle, high = jax.vmap(lambda k: model(given[own] + k * step)._mean_at(x))(
            jnp.arange(3)
        )
        return jnp.abs(low - 2 * middle + high).max() < eps(y) ** 0.5 * jnp.abs(high - low).max()

    def stage(start: Array, moving: Array) -> tuple[Array, None]:
        def squares(values: Array) -> Array:
            return weights @ (y - model(jnp.where(moving, values, start))._mean_at(x)) ** 2

        loss = detached(squares, start)
        found = descend_in_any_units(loss, start, _MEAN_STEPS, np.zeros(len(own), bool))
        return jnp.where(moving, found.params, start), None

    linear = jax.lax.map(is_linear, jnp.diag(jnp.maximum(jnp.abs(given[own]), 1)))
    return model(jax.lax.scan(stage, given[own], jnp.stack([linear, linear | True]))[0])
