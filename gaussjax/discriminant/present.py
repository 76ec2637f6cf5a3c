"""The classes that have rows. Shapes follow them, so they are read before a fit is compiled."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from gaussjax.core.checks.arrays import as_array
from gaussjax.core.checks.labels import count_labels
from gaussjax.core.transforms.internals import Tracer


def with_priors_of_present_classes[**P, T](fit: Callable[P, T]) -> Callable[P, T]:
    """Let ``priors`` skip the labels that no row has."""

    @functools.wraps(fit)
    def wrapper(*args: Any, **options: Any) -> T:
        if options.get("priors") is not None:
            priors = as_array("priors", options["priors"])
            for weights in (None, options.get("weights")):
                present = _present(args, options, weights)
                if present is not None and priors.shape == (present.sum(),) != present.shape:
                    return fit(*args, **options | {"priors": priors[np.cumsum(present) - 1]})
        return fit(*args, **options)

    return wrapper


def with_rank_of_present_classes[**P, T](fit: Callable[P, T]) -> Callable[P, T]:
    """Give a linear classifier no direction for a label that no row has."""

    @functools.wraps(fit)
    def wrapper(*args: Any, **options: Any) -> T:
        present = _present(args, options, options.get("weights"))
        if present is None or present.all() or not present.any():
            return fit(*args, **options)
        most, rank = int(present.sum()) - 1, options.get("rank")
        if rank is not None and rank > most:
            raise too_many_directions(rank, most)
        if rank == most:
            del options["rank"]
        found: Any = fit(*args, **options)
        return found._with(rank=min(found.rank, most))

    return wrapper


def too_many_directions(rank: int, most: int) -> ValueError:
    return ValueError(f"`rank` is {rank}, but these data have 1 to {most} directions.")


def _present(args: tuple[object, ...], options: dict[str, Any], weights: Any) -> np.ndarray | None:
    """For each class, whether a row has it. ``None`` if the labels are not at hand."""
    labels = args[1] if len(args) > 1 else options.get("labels")
    if labels is None or not _at_hand(labels):
        return None
    count = options.get("num_classes") or count_labels(
        "labels", labels, options.get("weights"), "num_classes"
    )
    labels = np.asarray(as_array("labels", labels)).ravel()
    kept = (labels >= 0) & (labels < count)
    if weights is not None and _at_hand(weights) and np.shape(weights) == labels.shape:
        kept &= np.asarray(as_array("weights", weights)) > 0
    return np.bincount(labels[kept].astype(int), minlength=count) > 0


def _at_hand(value: object) -> bool:
    return all(
        not isinstance(leaf, Tracer) and getattr(leaf, "is_fully_replicated", True)
        for leaf in (value if isinstance(value, list | tuple) else [value])
    )
