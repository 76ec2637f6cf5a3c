"""A model's parameters as unconstrained numbers, addressed by path."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.calls.model import Model, parameters
from gaussjax.core.calls.pytree import Pytree, saved_as, static
from gaussjax.core.transforms.float64 import usable
from gaussjax.core.transforms.internals import Tracer

# The classes in which Equinox and Flax keep arrays that are not trained.
_STATE = {"equinox.State", "equinox.StateIndex", "flax.Variable"}


@saved_as("optim.Rebuild")
class Rebuild(Pytree):
    """Turns unconstrained parameters back into a model."""

    model: Model
    logged: tuple[str, ...] = static()  # the free parameters that are logarithms

    def __call__(self, free: Mapping[str, Array]) -> Any:
        """The model, with the values in ``free`` in place of its own."""
        return self.placing(self.natural(free))

    def natural(self, free: Mapping[str, Array]) -> dict[str, Array]:
        """The values in ``free``, with their logarithms undone."""
        return {path: jnp.exp(v) if path in self.logged else v for path, v in free.items()}

    def placing(self, values: Mapping[str, Any]) -> Any:
        """The model, with these natural values in place."""
        leaves = _by_path(self.model)
        _refuse_unknown([path for path in values if path not in leaves], leaves)
        return jax.tree.unflatten(jax.tree.structure(self.model), (leaves | dict(values)).values())

    def log_jacobian(self, free: Mapping[str, Array]) -> Array:
        """What to add to a log density over the model's parameters to get one over ``free``.

        For a positive θ = exp(u), log |dθ/du| is u, so this is the sum of the logarithms.
        """
        return jnp.asarray(sum(jnp.sum(free[path]) for path in self.logged))


def unconstrain(model: Model, fixed: str | Iterable[str] = ()) -> tuple[dict[str, Array], Rebuild]:
    """Split a GP or a kernel into free parameters and a function that rebuilds it.

    Args:
        model: The model. Its positive parameters become logarithms. The state of a module in it,
            such as batch statistics, is left out.
        fixed: Parameters to leave out: field names such as ``"period"``, or paths such as
            ``"kernel.terms[0].variance"``. The start of a path fixes everything under it.

    Returns:
        A dict ``free`` from each path to its value, and ``rebuild``. The model is
        ``rebuild(free)``, and a sampler adds ``rebuild.log_jacobian(free)`` to its log density.

    Examples:
        >>> free, rebuild = gj.unconstrain(gj.GP(gj.kernels.RBF(), noise=0.1), fixed="variance")
        >>> list(free)
        ['kernel.lengthscale', 'noise']
        >>> rebuild(free).kernel
        RBF(lengthscale=1, variance=1)
    """
    leaves, held = _by_path(model), paths_named(model, [fixed] if isinstance(fixed, str) else fixed)
    free, logged = {}, []
    held += _state_paths(model)
    for path, (value, _, domain) in zip(leaves, parameters(model), strict=True):
        value = jnp.asarray(usable(value))
        if path in held or not jnp.issubdtype(value.dtype, jnp.floating):
            continue
        if domain and not isinstance(value, Tracer) and not value.all():
            raise ValueError(f"`{path}` is 0, which has no logarithm. Fix it, or start it above 0.")
        free[path] = jnp.log(value) if domain else value
        logged += [path] if domain else []
    return free, Rebuild(model, tuple(logged))


def paths_named(model: Model, names: Iterable[str]) -> list[str]:
    """The paths of the parameters that these field names or paths stand for."""
    paths, names = _by_path(model), list(names)
    _refuse_unknown([n for n in names if not any(_matches(n, path) for path in paths)], paths)
    return [path for path in paths if any(_matches(name, path) for name in names)]


def _state_paths(model: Model) -> list[str]:
    """The paths of the arrays that Equinox and Flax mark as not to be trained."""

    def is_state(node: object) -> bool:
        kinds = {f"{kind.__module__.split('.')[0]}.{kind.__name__}" for kind in type(node).__mro__}
        return bool(kinds & _STATE) and "flax.Param" not in kinds

    roots = [path for path, node in _by_path(model, is_state).items() if is_state(node)]
    return [
        path
        for path in _by_path(model)
        if "['batch_stats']" in path or any(_matches(root, path) for root in roots)
    ]


def _by_path(model: Model, is_leaf: Callable[[object], bool] | None = None) -> dict[str, Any]:
    pairs = jax.tree.leaves_with_path(model, is_leaf)
    return {jax.tree_util.keystr(path).lstrip("."): leaf for path, leaf in pairs}


def _matches(name: str, path: str) -> bool:
    return bool(re.search(rf"(^|\.){re.escape(name)}($|[.\[])", path))


def _refuse_unknown(unknown: list[str], paths: Iterable[str]) -> None:
    if unknown:
        raise ValueError(f"The model has no parameter {unknown[0]!r}. It has: {', '.join(paths)}.")
