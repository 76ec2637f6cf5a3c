"""Figures. Each function draws on ``ax``, by default the current axes, and returns it."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

import gaussjax as gj

try:
    from matplotlib import colors, patches, pyplot
    from matplotlib.axes import Axes
except ModuleNotFoundError as error:
    raise ModuleNotFoundError('gaussjax.plot needs: pip install "gaussjax[plot]"') from error

_MOST_NAMES = 10  # as many as there are colours


def _name_axes(ax: Axes, columns: Sequence[str] | None) -> None:
    if columns:
        ax.set(xlabel=columns[0], ylabel=columns[1])


def ellipse(
    gaussian: gj.Gaussian, mass: Any = 0.95, *, ax: Axes | None = None, **style: Any
) -> Axes:
    """The mean of a Gaussian of two coordinates, and an ellipse for each ``mass``.

    ``style`` goes to matplotlib's ``Ellipse``.
    """
    if gaussian.mean.shape != (2,):
        raise ValueError("An ellipse needs one Gaussian of 2 coordinates. Use marginal([i, j]).")
    ax = ax or pyplot.gca()
    (cross,) = ax.plot(*np.asarray(gaussian.mean), "+", color=style.get("color"))
    style = {"color": cross.get_color(), "fill": False} | style
    for share in np.atleast_1d(mass):
        centre, radii, axes = jax.device_get(gaussian.ellipse(share))
        angle = np.degrees(np.arctan2(axes[1, 0], axes[0, 0]))
        ax.add_patch(patches.Ellipse(centre, *2 * radii, angle=angle, **style))
        style.pop("label", None)
    ax.autoscale_view()
    _name_axes(ax, gaussian.columns)
    return ax


def decision_regions(
    classifier: gj.Classifier, x: Any, labels: Any = None, *, ax: Axes | None = None
) -> Axes:
    """Where a classifier of two columns predicts each class, around the rows ``x``."""
    ax, x = ax or pyplot.gca(), np.asarray(x, float)
    if x.shape[1:] != (2,):
        raise ValueError(f"`x` has shape {x.shape}, but regions need a fit to 2 columns.")
    margin = np.ptp(x, axis=0) / 10
    across, up = np.linspace(x.min(0) - margin, x.max(0) + margin, 400).T
    grid = np.stack(np.meshgrid(across, up), -1)
    regions = np.reshape(classifier.predict(grid.reshape(-1, 2)), grid.shape[:2])
    count = len(classifier.priors)
    palette = colors.ListedColormap([f"C{k}" for k in range(count)]) if count <= 10 else "turbo"
    shades: dict[str, Any] = {"cmap": palette, "vmin": -0.5, "vmax": count - 0.5}
    ax.pcolormesh(across, up, regions, alpha=0.2, rasterized=True, **shades)
    if labels is not None:
        ax.scatter(x[:, 0], x[:, 1], c=np.asarray(labels), s=14, **shades)
    _name_axes(ax, classifier.columns)
    return ax


def gp_band(
    model: Any,
    x: Any,
    *,
    mass: float = 0.95,
    observed: bool = False,
    ax: Axes | None = None,
    **style: Any,
) -> Axes:
    """The mean of a GP's posterior or fit along one column ``x``, and a band that holds ``mass``.

    The band is for the function, or for new rows if ``observed``. ``style`` goes to the line.
    """
    ax, x = ax or pyplot.gca(), np.sort(np.ravel(x))
    prediction = model.predict(x)
    (line,) = ax.plot(x, prediction.mean, **style)
    band = prediction.observed_interval(mass) if observed else prediction.latent_interval(mass)
    ax.fill_between(x, *band, color=line.get_color(), alpha=0.2, linewidth=0)
    return ax


def gp_draws(
    key: jax.Array, model: Any, x: Any, count: int = 5, *, ax: Axes | None = None, **style: Any
) -> Axes:
    """Functions drawn from a GP, its posterior or a fit, along one column ``x``."""
    ax, x = ax or pyplot.gca(), np.sort(np.ravel(x))
    draws = getattr(model, "posterior", model).joint(x).sample(key, count)
    style.setdefault("linewidth", 0.8)
    ax.plot(x, draws.T, **style)
    return ax


def _paths(ax: Axes, steps: Any, values: Any, names: Sequence[str] | None) -> None:
    """A line for each column that is ever not 0. The largest are named."""
    order, values = np.argsort(steps), np.asarray(values)
    sizes = np.abs(values).max(0)
    for rank, column in enumerate(np.argsort(-sizes)[: np.count_nonzero(sizes)]):
        label = names[column] if names and rank < _MOST_NAMES else None
        ax.plot(np.asarray(steps)[order], values[order, column], label=label, linewidth=1)
    if names and sizes.any():
        ax.legend(fontsize="small", loc="upper left", bbox_to_anchor=(1, 1), frameon=False)


def lasso_path(path: gj.LassoPath | gj.LassoCVFit, *, ax: Axes | None = None) -> Axes:
    """Each coefficient against the penalty. For a cross-validated fit, its choice is marked."""
    ax = ax or pyplot.gca()
    if isinstance(path, gj.LassoCVFit):
        ax.axvline(float(path.penalty), color="gray", linestyle="--")
        path = path.path
    _paths(ax, path.penalties, path.coef, path.columns)
    ax.set(xscale="log", xlabel="Penalty", ylabel="Coefficient")
    return ax


def centroid_path(fit: gj.ShrunkenCentroids, label: int = 0, *, ax: Axes | None = None) -> Axes:
    """The shrunken offset of the class ``label`` in each column, against the threshold."""
    ax, scores = ax or pyplot.gca(), fit.scores[label]
    thresholds = np.linspace(0, np.abs(fit.scores).max(), 200)
    _paths(ax, thresholds, gj.soft_threshold(scores, thresholds[:, None]), fit.columns)
    ax.axvline(float(fit.threshold), color="gray", linestyle="--")
    ax.set(xlabel="Threshold", ylabel=f"Offset of class {label}, in standard errors")
    return ax


def cv_curve(
    fit: gj.RidgeCVFit | gj.LassoCVFit | gj.ShrunkenCentroids, *, ax: Axes | None = None
) -> Axes:
    """The cross-validated error of each candidate, with the choice marked."""
    ax = ax or pyplot.gca()
    if isinstance(fit, gj.ShrunkenCentroids):
        if fit.thresholds is None or fit.errors is None:
            raise ValueError("This fit was given its threshold, so it has no errors to draw.")
        tried, errors, chosen = fit.thresholds, fit.errors, fit.threshold
        ax.set(xlabel="Threshold", ylabel="Cross-validated error rate")
    else:
        tried, errors, chosen = fit.penalties, fit.errors, fit.penalty
        ax.set(xscale="log", xlabel="Penalty", ylabel="Cross-validated squared error")
    order = np.argsort(tried)
    tried, errors = tried[order], errors[order]
    (line,) = ax.plot(tried, errors)
    ax.axvline(float(chosen), color="gray", linestyle="--", label="least error")
    if isinstance(fit, gj.LassoCVFit):
        reach = fit.std_errors[order]
        ax.fill_between(tried, errors - reach, errors + reach, color=line.get_color(), alpha=0.2)
        ax.axvline(
            float(fit.one_se_penalty),
            color="gray",
            linestyle=":",
            label="within one standard error",
        )
    ax.legend(framealpha=1)
    return ax


def bias_variance_curve(
    settings: Any, parts: gj.BiasVariance | Sequence[gj.BiasVariance], *, ax: Axes | None = None
) -> Axes:
    """Each part's mean over the test points, from a list or a batch, against ``settings``."""
    ax = ax or pyplot.gca()
    for name in ("error", "squared_bias", "variance", "noise"):
        values = (
            [getattr(one, name) for one in parts]
            if isinstance(parts, Sequence)
            else getattr(parts, name)
        )
        ax.plot(settings, np.mean(values, axis=-1), label=name.replace("_", " "))
    ax.set(ylabel="Expected squared error")
    ax.legend(frameon=False)
    return ax
