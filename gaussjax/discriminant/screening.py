"""Measures of how well columns and signals tell classes apart."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from gaussjax.core.calls.padding import padded_fit
from gaussjax.core.calls.public import public
from gaussjax.core.checks.arguments import (
    Data,
    GroupCount,
    Labels,
    Parameter,
    UncheckedRows,
    Weights,
)
from gaussjax.core.checks.faults import InputFault, require
from gaussjax.core.checks.shapes import expect_shape
from gaussjax.core.numerics.floats import nonzero, safe_log
from gaussjax.core.transforms.blocks import map_in_blocks
from gaussjax.discriminant.classes import Classes
from gaussjax.discriminant.columns import Columns
from gaussjax.discriminant.present import with_priors_of_present_classes
from gaussjax.estimation.counting import require_counts

_NODES = np.linspace(-5.5, 5.5, 45)  # in standard deviations


@with_priors_of_present_classes
@public
@padded_fit()
def mutual_information(
    x: UncheckedRows,
    labels: Labels,
    *,
    priors: Parameter = None,
    num_classes: GroupCount = None,
    weights: Weights = None,
) -> Array:
    """How many nats each column tells about the class, if it is Gaussian in each class.

        I = Σₖ priorₖ ∫ p(x | k) log(p(x | k) / p(x)) dx

    It has no units, sees differences in spread as well as mean, and is at most the labels' entropy.
    Each class's variance counts one more row at the column's overall variance, so that a class
    that happens to be constant does not stand out.
    ``x``, ``labels``, ``priors``, ``num_classes`` and ``weights`` are as in ``qda``.

    Examples:
        The first column tells nearly all of the labels' log 2 nats, and the second nothing.

        >>> x = np.tile([[0.0, 0.0], [1.0, 1.0], [9.0, 0.0], [10.0, 1.0]], (10, 1))
        >>> print(gj.mutual_information(x, np.tile([0, 0, 1, 1], 10)).round(2))
        [0.69 0.  ]
    """
    classes = Classes.checked(x, labels, weights, num_classes)
    squares, shares = classes.squares(), classes.priors(priors)
    live = Columns.varying(classes, squares.sum(0)).live
    require_counts(classes.counts.sum(), classes.sizes.sum(), classes.present.sum())
    total = classes.total_variances(squares.sum(0))
    std = jnp.sqrt((squares / nonzero(total) + 1) / (classes.counts[:, None] + 1))
    means = (classes.means - classes.centre) * jax.lax.rsqrt(nonzero(total))
    nodes = jnp.asarray(_NODES, x.dtype)

    def information(column: Array) -> Array:
        """The mean over classes of ``log p(x | class) - log p(x)``."""
        mean, std = column
        points = mean[:, None, None] + std[:, None, None] * nodes[:, None]
        densities = -(((points - mean) / std) ** 2) / 2 - jnp.log(std)
        mixture = jax.nn.logsumexp(densities + safe_log(shares), axis=2)
        own = -(nodes**2) / 2 - jnp.log(std)[:, None]
        return shares @ (own - mixture) @ jax.nn.softmax(-(nodes**2) / 2)

    columns = jnp.stack([means.T, std.T], 1)
    found = map_in_blocks(jax.vmap(information), columns, len(nodes) * num_classes**2)
    return live * jnp.maximum(found, 0)


@public
def smooth_max(x: Data, alpha: Parameter) -> Array:
    """``Σ x softmax(alpha x)``, on the last axis of ``x``.

    The scalar ``alpha`` gives the mean at 0, and tends to the maximum at ∞ and the minimum at -∞.

    Examples:
        >>> for alpha in (0.0, 10.0):
        ...     print(f"{gj.smooth_max([1.0, 2.0, 6.0], alpha):.3f}")
        3.000
        6.000
    """
    expect_shape("x", x, (..., "k"))
    expect_shape("alpha", alpha, ())
    end = jax.lax.stop_gradient(jnp.where(alpha < 0, x.min(-1), x.max(-1)))
    gaps = x - end[..., None]
    return end + (gaps * jax.nn.softmax(alpha * gaps)).sum(-1)


@public
def d_prime(signal_mean: Data, noise_mean: Data, std: Data) -> Array:
    """The sensitivity index ``d' = (signal_mean - noise_mean) / std``.

    ``signal_mean``, ``noise_mean`` and the positive ``std`` broadcast.

    Examples:
        >>> print(gj.d_prime(signal_mean=5.0, noise_mean=2.0, std=2.0))
        1.5
    """
    require(std > 0, InputFault.NOT_POSITIVE, "std")
    return (signal_mean - noise_mean) / std
