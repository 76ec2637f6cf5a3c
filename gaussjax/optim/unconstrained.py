"""A model's parameters as unconstrained numbers, addressed by path."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from gaussjax.core.model import Model, parameters
from gaussjax.core.pytree import Pytree, static


class Rebuild(Pytree):
    """Turns unconstrained parameters back into a model."""

    model: Model
    logged: tuple[str, ...] = static()  # the free parameters that are logarithms

    def __call__(self, free: Mapping[str, Any]) -> Any:
        """The model, with these values in place."""
        leaves = _by_path(self.model)
        _refuse_unknown([path for path in free if path not in leaves], leaves)
        for path, value in free.items():
            leaves[path] = jnp.exp(value) if path in self.logged else value
        return jax.tree.unflatten(jax.tree.structure(self.model), leaves.values())

    def log_jacobian(self, free: Mapping[str, Any]) -> Array:
        """What to add to a log density over the model's parameters to get one over ``free``."""
        return jnp.asarray(sum(jnp.sum(free[path]) for path in self.logged))


def unconstrain(model: Model, fixed: str | Iterable[str] = ()) -> tuple[dict[str, Array], Rebuild]:
    """Split a GP or a kernel into free parameters and a function that rebuilds it.

    Args:
        model: The model. Its positive parameters become logarithms.
        fixed: Parameters to leave out: field names such as ``"period"``, or paths such as
            ``"kernel.terms[0].variance"``. The start of a path fixes everything under it.

    >>> free, rebuild = gj.unconstrain(gj.GP(gj.kernels.RBF(), noise=0.1), fixed="variance")
    >>> list(free)
    ['kernel.lengthscale', 'noise']
    >>> rebuild(free).kernel
    RBF(lengthscale=1, variance=1)
    """
    leaves = _by_path(model)
    names = [fixed] if isinstance(fixed, str) else list(fixed)
    _refuse_unknown([n for n in names if not any(_matches(n, path) for path in leaves)], leaves)
    free, logged = {}, []
    for path, (value, domain) in zip(leaves, parameters(model), strict=True):
        value = jnp.asarray(value)
        if any(_matches(n, path) for n in names) or not jnp.issubdtype(value.dtype, jnp.floating):
            continue
        if domain and not isinstance(value, jax.core.Tracer) and not value.all():
            raise ValueError(f"`{path}` is 0, which has no logarithm. Fix it, or start it above 0.")
        free[path] = jnp.log(value) if domain else value
        logged += [path] if domain else []
    return free, Rebuild(model, tuple(logged))


def _by_path(model: Model) -> dict[str, Any]:
    pairs = jax.tree.leaves_with_path(model)
    return {jax.tree_util.keystr(path).lstrip("."): leaf for path, leaf in pairs}


def _matches(name: str, path: str) -> bool:
    return bool(re.search(rf"(^|\.){re.escape(name)}($|[.\[])", path))


def _refuse_unknown(unknown: list[str], paths: Iterable[str]) -> None:
    if unknown:
        raise ValueError(f"The model has no parameter {unknown[0]!r}. It has: {', '.join(paths)}.")
