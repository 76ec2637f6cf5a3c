"""Minimising any function of a pytree."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from jax.flatten_util import ravel_pytree

from gaussjax.core.calls.model import Function, Model
from gaussjax.core.calls.precision import stated_precision
from gaussjax.core.calls.public import public
from gaussjax.core.calls.pytree import saved_as
from gaussjax.core.calls.result import Fitted
from gaussjax.core.checks.arguments import Data, Integers
from gaussjax.core.checks.arrays import ArrayLike
from gaussjax.core.checks.faults import require
from gaussjax.core.checks.shapes import expect_shape
from gaussjax.core.transforms.constants import isolated
from gaussjax.core.transforms.derivatives import detached
from gaussjax.core.transforms.devices import lanes_in_turn
from gaussjax.core.transforms.float64 import FLOAT32
from gaussjax.optim.descent import MAX_STEPS, on_a_tree
from gaussjax.optim.faults import OptimFault
from gaussjax.optim.implicit import at_minimum_in_any_units
from gaussjax.optim.rescaled import descend_in_any_units
from gaussjax.optim.unconstrained import unconstrain

_MAX_DENSE = 1000  # parameters; beyond that, each round's eigenvectors cost too much
_CONTAINERS = dict | list | tuple


@saved_as("optim._Parameters")
class _Parameters(Model):
    """A user's pytree, as a model: its arrays are parameters and the rest is static."""

    boxed: Any = Function()  # a tuple of that one tree

    def _needs_float64(self) -> bool:
        return True


@saved_as("optim.Minimum")
class Minimum(Fitted):
    """What ``minimize`` found.

    Attributes:
        value: The loss at ``params``.
        converged: Whether nothing was left to gain.
        steps: How many updates it took.
    """

    found: _Parameters = dataclasses.field(repr=False)
    value: Array
    converged: Array
    steps: Array

    @property
    def params(self) -> Any:
        """The best parameters, with the structure that went in."""
        return self.found.boxed[0]

    def _shown(self) -> dict[str, Any]:
        return {"params": self.params} | super()._shown()


def minimize[Params](
    loss: Callable[[Params], ArrayLike],
    params: Params,
    *,
    optimizer: optax.GradientTransformation | None = None,
    max_steps: Array | int | None = None,
) -> Minimum:
    """Find a local minimum of ``loss``, whatever the units of it and of its parameters.

    The result is differentiable in all that ``loss`` closes over, at the optimum.

    Args:
        loss: Maps ``params`` to a number. It is computed in float64.
        params: Any pytree. Its numbers and arrays are fitted, except a module's state. The
            positive parameters of a GP or a kernel in it stay positive.
        optimizer: Any optax optimiser. By default BFGS, or L-BFGS above 1,000 parameters. It sees
            the structure of ``params``, with a GP or a kernel as ``unconstrain`` gives it.
        max_steps: The most updates. Without it, a plain call that has not converged after 2,000
            raises ``gaussjax.ConvergenceError``.

    Examples:
        >>> year, sales = jnp.array([2020, 2021, 2022]), jnp.array([10, 13, 16])
        >>> def loss(line):
        ...     return jnp.sum((line["slope"] * year + line["intercept"] - sales) ** 2)
        >>> best = gj.minimize(loss, {"slope": 0.0, "intercept": 0.0})
        >>> print(f"{best.params['slope']:.3f}")
        3.000
    """
    arrays = [leaf for leaf in jax.tree.leaves(params) if hasattr(leaf, "dtype")]
    precisions = {stated_precision(array, array) for array in arrays} - {None}
    params = jax.tree.map(
        _as_floats, params, is_leaf=lambda node: not isinstance(node, _CONTAINERS)
    )
    like = np.zeros(0, "float32" if precisions == {FLOAT32} else "float64")
    return _minimize(loss, _Parameters((params,)), like, optimizer, max_steps)


def _as_floats(node: object) -> object:
    """Whole numbers are starting values, except in the arrays of a module, which may index."""
    if isinstance(node, np.ndarray | np.generic | Array) and node.dtype.kind == "i":
        return node.astype(float)
    return jax.tree.map(lambda a: np.float64(a) if type(a) in (int, float) else a, node)


@public
def _minimize[Params](
    loss: Callable[[Params], ArrayLike],
    params: _Parameters,
    like: Data,  # which only sets the precision of the answer
    optimizer: optax.GradientTransformation | None,
    max_steps: Integers = None,
) -> Minimum:
    free, rebuild = unconstrain(params)
    tree, paths = _as_given(params, free)
    start, unravel = ravel_pytree(tree)
    start = jax.lax.stop_gradient(start.astype(like.dtype))

    def decode(vector: Array) -> _Parameters:
        return rebuild(dict(zip(paths, jax.tree.leaves(unravel(vector)), strict=True)))

    def vector_loss(vector: Array) -> Array:
        value = jnp.asarray(isolated(loss, decode(vector).boxed[0]))
        expect_shape("loss(params)", value, ())
        return value.astype(like.dtype)

    logarithms = np.repeat(np.isin(paths, rebuild.logged), [free[path].size for path in paths])
    search = functools.partial(
        descend_in_any_units,
        detached(vector_loss, start),
        start,
        MAX_STEPS if max_steps is None else max_steps,
        logarithms,
        optimizer=on_a_tree(optimizer, unravel),
        max_dense=_MAX_DENSE,
    )
    run = lanes_in_turn(search)
    require(jnp.isfinite(run.value), OptimFault.LOSS_NOT_FINITE)
    # If a Newton step still promises a gain after convergence, the minimum is on a kink and has no
    # derivative. A gain counts from a millionth of the loss's scale, which is mostly its fall.
    scale = jnp.abs(run.value) / 1000 + jax.lax.stop_gradient(vector_loss(start)) - run.value
    best = at_minimum_in_any_units(
        vector_loss, run.params, jnp.where(run.converged, scale / 1e6, jnp.inf)
    )
    return Minimum(decode(best), vector_loss(best), run.converged, run.steps)


def _as_given[Params](
    params: _Parameters, free: dict[str, Array]
) -> tuple[optax.Params, list[str]]:
    """The ``free`` values in the user's own structure, and the path of each of its leaves."""

    def path_of(keys: jax.tree_util.KeyPath, node: object) -> dict[str, str] | str | None:
        path = "boxed[0]" + jax.tree_util.keystr(keys)
        if isinstance(node, Model):
            inside = (name for name in free if name.startswith(f"{path}."))
            return {name.removeprefix(f"{path}."): name for name in inside}
        return path if path in free else None

    tree = jax.tree.map_with_path(path_of, params.boxed[0], is_leaf=lambda a: isinstance(a, Model))
    return jax.tree.map(free.__getitem__, tree), jax.tree.leaves(tree)
