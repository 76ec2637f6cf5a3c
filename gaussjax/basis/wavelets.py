"""Orthonormal wavelets on a circle, and smoothing by shrinking their coefficients.

``order`` is the number of vanishing moments of a Daubechies wavelet, and 1 is Haar's. Transforms
agree with PyWavelets' ``"periodization"`` mode, carried to the coarsest level.
"""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import ndtri

from gaussjax.basis.base import ByColumn, check_size, checked_range, varying_extent
from gaussjax.core.calls.public import public
from gaussjax.core.calls.pytree import saved_as, static
from gaussjax.core.checks.arguments import Data, Parameter, Rows, Targets, Weights
from gaussjax.core.checks.arrays import ArrayLike
from gaussjax.core.checks.values import check_choice, check_penalty
from gaussjax.optim.proximal import soft_threshold

_MAX_ORDER = 20


@functools.cache
def _filters(order: int) -> np.ndarray:
    """The low and the high pass, from the roots of Daubechies's polynomial inside the circle."""
    if not isinstance(order, int) or not 1 <= order <= _MAX_ORDER:
        raise ValueError(f"`order` is {order!r}, but should be from 1 to {_MAX_ORDER}.")
    scaled = [math.comb(order - 1 + k, k) / 4**k for k in reversed(range(order))]
    # High orders lose five digits to cancellation, so they get what extra precision NumPy has.
    found: np.ndarray = np.roots(scaled).astype(np.clongdouble)
    slope = np.polyder(np.array(scaled, np.longdouble))
    for _ in range(2):
        found -= np.polyval(scaled, found) / np.polyval(slope, found)
    middle = 1 - found / 2
    roots = middle - np.sqrt(middle - 1) * np.sqrt(middle + 1)
    low = np.convolve(np.poly(roots).real, [math.comb(order, k) for k in range(order + 1)])
    low = (low * math.sqrt(2) / low.sum()).astype(float)
    return np.stack([low, low[::-1] * (-1) ** np.arange(2 * order)])


def _check_length(signal: Array) -> None:
    if not len(signal) or len(signal) & (len(signal) - 1):
        raise ValueError(f"The signal has {len(signal)} values, but needs a power of 2.")


def _mixed(weights: np.ndarray, arrays: list[Array]) -> Array:
    return functools.reduce(jnp.add, map(jnp.multiply, weights.ravel().tolist(), arrays))


def _analyse(signal: Array, order: int) -> Array:
    _check_length(signal)
    levels = []
    while len(signal) > 1:
        half = len(signal) // 2
        pairs = jnp.pad(signal, order - 1, mode="wrap").reshape(-1, 2).T
        taps = [pairs[k % 2, k // 2 : k // 2 + half] for k in range(2 * order)]
        signal, detail = (_mixed(row, taps) for row in _filters(order))
        levels.append(detail)
    return jnp.concatenate([signal, *reversed(levels)])


def _synthesise(coefficients: Array, order: int) -> Array:
    """The transpose of ``_analyse``, which undoes it."""
    _check_length(coefficients)
    signal, reach = coefficients[:1], order // 2
    while len(signal) < len(coefficients):
        half = len(signal)
        detail, phases = coefficients[half : 2 * half], []
        both = [jnp.pad(part, reach, mode="wrap") for part in (signal, detail)]
        for lag in (order - 1, order):
            taps = np.arange(lag % 2, 2 * order, 2)
            parts = [part[k : k + half] for part in both for k in reach + (lag - taps) // 2]
            phases.append(_mixed(_filters(order)[:, taps], parts))
        signal = jnp.stack(phases, 1).ravel()
    return signal


@public
def wavelet_transform(y: Targets, order: int = 1) -> Array:
    """The coefficients ``W y``, for orthonormal W: the constant's, then from coarse to fine.

    Args:
        y: 2ᵏ equally spaced values.
        order: The Daubechies wavelet's vanishing moments, from 1, which is Haar's, to 20.

    Examples:
        >>> print(gj.basis.wavelet_transform([4.0, 2.0, 2.0, 0.0]).round(2))
        [4.   2.   1.41 1.41]
    """
    return _analyse(y, order)


@public
def inverse_wavelet_transform(y: Targets, order: int = 1) -> Array:
    """The values ``Wᵀ y``, whose ``wavelet_transform`` of this ``order`` is ``y``.

    Examples:
        >>> print(gj.basis.inverse_wavelet_transform([4.0, 2.0, 0.0, 0.0]).round(2))
        [3. 3. 1. 1.]
    """
    return _synthesise(y, order)


@public
def wavelet_smooth(
    y: Targets, order: int = 4, threshold: Parameter = None, *, rule: str = "soft"
) -> Array:
    """Denoise equally spaced values, of any number, by shrinking their wavelet coefficients.

    Args:
        y: The values. Unless their number is a power of 2, they are first mirrored at both ends.
        order: The wavelet's vanishing moments.
        threshold: By default ``σ √(2 log n)``, with σ from the median of the finest level.
        rule: ``"soft"``, which is the lasso in this basis, or ``"hard"``, which keeps large
            coefficients whole.

    Examples:
        >>> smooth = gj.basis.wavelet_smooth([1.1, 0.9, 5.1, 4.9], 1, threshold=1.0, rule="hard")
        >>> print(smooth.round(2))
        [1. 1. 5. 5.]
    """
    check_choice("rule", rule, ("soft", "hard"))
    if len(y) < 2:
        return y
    extra = _power_of_two(len(y)) - len(y)
    found = _analyse(jnp.pad(y, (extra // 2, extra - extra // 2), mode="symmetric"), order)
    if threshold is None:
        deviation = jnp.median(jnp.abs(found[len(found) // 2 :])) / ndtri(jnp.array(0.75, y.dtype))
        threshold = deviation * math.sqrt(2 * math.log(len(y)))
    check_penalty("threshold", threshold, ())
    kept = soft_threshold(found, threshold) if rule == "soft" else found * (abs(found) > threshold)
    return _synthesise(kept.at[0].set(found[0]), order)[extra // 2 :][: len(y)]


def _power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()


@saved_as("basis.Wavelet")
class Wavelet(ByColumn):
    """The ``size`` coarsest wavelets, on ``resolution`` equally spaced points from low to high.

    They are orthonormal on those points, straight between them and level beyond them.

    Args:
        low: The first point: a number, or one for each column.
        high: The last point, likewise.
        size: The number of functions.
        order: The Daubechies wavelet's vanishing moments, from 1, which is Haar's, to 20.
        resolution: It is raised to a power of 2 above ``size``.

    Examples:
        >>> print(gj.basis.Wavelet(0.0, 3.0, 1, resolution=4)([0.0, 3.0])[:, 0].round(2))
        [ 0.5 -0.5]
    """

    low: Array
    high: Array
    size: int = static()
    order: int = static()
    resolution: int = static()

    def __init__(
        self, low: ArrayLike, high: ArrayLike, size: int, order: int = 1, resolution: int = 1024
    ) -> None:
        vars(self).update(vars(_wavelet(low, high, size, order, resolution)))

    @staticmethod
    @public
    def from_data(x: Rows, size: int, order: int = 1, *, weights: Weights = None) -> "Wavelet":
        """``size`` wavelets of this ``order`` on each column's range, with a point for each row.

        The range is that of the rows of ``x`` whose ``weights`` are not 0.

        Examples:
            >>> basis = gj.basis.Wavelet.from_data([0.0, 1.0, 2.0, 3.0], 1)
            >>> print(basis.low, basis.high, basis.resolution)
            [0.] [3.] 4
        """
        return Wavelet(*varying_extent(x, weights), size, order, len(x))._on(x, size)

    def _detail(self) -> Array:
        return (self.high - self.low) / self.size

    def _expand(self, x: Array, low: Array, high: Array) -> Array:  # type: ignore[override]
        units = jnp.eye(self.size, self.resolution, 1, dtype=x.dtype)
        table = jax.vmap(lambda unit: _synthesise(unit, self.order), out_axes=1)(units)
        place = jnp.clip((x - low) / (high - low), 0, 1) * (self.resolution - 1)
        cell = jnp.minimum(place.astype(jnp.int32), self.resolution - 2)
        return table[cell] + (place - cell)[:, None] * (table[cell + 1] - table[cell])


@public
def _wavelet(low: Data, high: Data, size: int, order: int, resolution: int) -> Wavelet:
    check_size(size, 1)
    _filters(order)
    resolution = _power_of_two(max(resolution, size + 1))
    return Wavelet._assemble(
        **checked_range(low, high), size=size, order=order, resolution=resolution
    )
