"""Small functions of floats that stay finite, with their derivatives, at 0."""

import math

import jax
import jax.numpy as jnp
from jax import Array

LOG_2PI = math.log(2 * math.pi)


@jax.jit
def safe_sqrt(value: Array) -> Array:
    """A square root that is 0, with derivative 0, where ``value`` is not positive."""
    zero = value <= 0
    return jnp.where(zero, 0, jnp.sqrt(jnp.where(zero, 1, value)))


def nonzero(scale: Array) -> Array:
    """A scale to divide by: 1 where it is 0."""
    return jnp.where(scale > 0, scale, 1)


def safe_log(probabilities: Array) -> Array:
    """A logarithm that is -inf, with derivative 0, at 0."""
    return jnp.where(probabilities > 0, jnp.log(nonzero(probabilities)), -jnp.inf)
