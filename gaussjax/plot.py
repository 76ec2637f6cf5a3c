"""Figures. Each function draws on ``ax``, by default the current axes, and returns it."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

import gaussjax as gj
from gaussjax.core.checks.arrays import ArrayLike

try:
    from matplotlib import colors, patches, pyplot
    from matplotlib.axes import Axes
except ModuleNotFoundError as error:
    raise ModuleNotFoundError('gaussjax.plot needs: pip install "gaussjax[plot]"') from error

_MOST_NAMES = 10  # as many as there are colours
_GRID = 400  # points along each axis, at which a classifier is asked


def _name_axes(ax: Axes, columns: Sequence[str] | None) -> None:
    if columns:
        ax.set(xlabel=columns[0], ylabel=columns[1])


def ellipse(
    gaussian: gj.Gaussian, mass: ArrayLike = 0.95, *, ax: Axes | None = None, **style: object
) -> Axes:
    """The mean of a Gaussian, and the ellipses that hold given shares of its probability.

    Args:
        gaussian: One Gaussian of two coordinates.
        mass: The share inside the ellipse, or several shares for an ellipse each.
        ax: Where to draw, by default the current axes.
        **style: Options for matplotlib's ``Ellipse``.

    Examples:
        >>> from matplotlib.figure import Figure
        >>> from gaussjax import plot
        >>> gaussian = gj.Gaussian([0.0, 0.0], [4.0, 1.0])
        >>> ax = plot.ellipse(gaussian, [0.5, 0.95], ax=Figure().subplots())
        >>> len(ax.patches)
        2
    """
    if gaussian.mean.shape != (2,):
        raise ValueError("An ellipse needs one Gaussian of 2 coordinates. Use marginal([i, j]).")
    ax = ax or pyplot.gca()
    (cross,) = ax.plot(*np.asarray(gaussian.mean), "+", color=style.get("color"))
    options: dict[str, Any] = {"color": cross.get_color(), "fill": False} | style
    for share in np.atleast_1d(mass):
        centre, radii, axes = jax.device_get(gaussian.ellipse(share))
        angle = np.degrees(np.arctan2(axes[1, 0], axes[0, 0]))
        ax.add_patch(patches.Ellipse(centre, *2 * radii, angle=angle, **options))
        options.pop("label", None)
    ax.autoscale_view()
    _name_axes(ax, gaussian.columns)
    return ax


def decision_regions(
    classifier: gj.Classifier,
    x: ArrayLike,
    labels: ArrayLike | None = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """Shade the plane by the class that a classifier predicts.

    Args:
        classifier: A fit to two columns.
        x: Rows, ``(n, 2)``, whose range sets the area that is shaded.
        labels: If given, the rows are drawn too, in the colours of these classes.
        ax: Where to draw, by default the current axes.

    Examples:
        >>> from matplotlib.figure import Figure
        >>> from gaussjax import plot
        >>> x, labels = [[0.0, 0.0], [1.0, 2.0], [4.0, 1.0], [6.0, 0.0]], [0, 0, 1, 1]
        >>> ax = plot.decision_regions(gj.lda(x, labels), x, labels, ax=Figure().subplots())
    """
    ax, x = ax or pyplot.gca(), np.asarray(x, float)
    if x.shape[1:] != (2,):
        raise ValueError(f"`x` has shape {x.shape}, but regions need a fit to 2 columns.")
    margin = np.ptp(x, axis=0) / 10
    across, up = np.linspace(x.min(0) - margin, x.max(0) + margin, _GRID).T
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
    model: gj.Posterior | gj.GPFit,
    x: ArrayLike,
    *,
    mass: float = 0.95,
    observed: bool = False,
    ax: Axes | None = None,
    **style: object,
) -> Axes:
    """A GP's posterior mean along one column, and a band for its uncertainty.

    Args:
        model: A posterior, or a fit from ``fit_gp``.
        x: The points at which to draw it.
        mass: The probability inside the band at each point.
        observed: Whether the band is for new observations, with noise, or for the function.
        ax: Where to draw, by default the current axes.
        **style: Options for matplotlib's ``plot``.

    Examples:
        >>> from matplotlib.figure import Figure
        >>> from gaussjax import plot
        >>> posterior = gj.GP(gj.kernels.RBF(), noise=0.1).condition([0.0, 1.0], [1.0, 2.0])
        >>> ax = plot.gp_band(posterior, np.linspace(-1, 2, 20), ax=Figure().subplots())
    """
    ax, x = ax or pyplot.gca(), np.sort(np.ravel(x))
    prediction = model.predict(x)
    options: dict[str, Any] = style
    (line,) = ax.plot(x, prediction.mean, **options)
    band = prediction.observed_interval(mass) if observed else prediction.latent_interval(mass)
    ax.fill_between(x, *band, color=line.get_color(), alpha=0.2, linewidth=0)
    return ax


def gp_draws(
    key: jax.Array,
    model: gj.GP | gj.SparseGP | gj.Posterior | gj.GPFit,
    x: ArrayLike,
    count: int = 5,
    *,
    ax: Axes | None = None,
    **style: object,
) -> Axes:
    """Random functions from a GP, along one column.

    Args:
        key: A JAX random key.
        model: A GP, for draws from the prior; or a posterior, or a fit from ``fit_gp``.
        x: The points at which to draw them.
        count: How many functions.
        ax: Where to draw, by default the current axes.
        **style: Options for matplotlib's ``plot``.

    Examples:
        >>> from matplotlib.figure import Figure
        >>> from gaussjax import plot
        >>> gp, x = gj.GP(gj.kernels.RBF(), noise=0.1), np.linspace(-1, 2, 20)
        >>> ax = plot.gp_draws(jax.random.key(0), gp, x, 3, ax=Figure().subplots())
        >>> len(ax.lines)
        3
    """
    ax, x = ax or pyplot.gca(), np.sort(np.ravel(x))
    draws = (model.posterior if isinstance(model, gj.GPFit) else model).joint(x).sample(key, count)
    options: dict[str, Any] = {"linewidth": 0.8} | style
    ax.plot(x, draws.T, **options)
    return ax


def _paths(ax: Axes, steps: ArrayLike, values: ArrayLike, names: Sequence[str] | None) -> None:
    """A line for each column that is ever not 0. The largest are named."""
    order, values = np.argsort(steps), np.asarray(values)
    sizes = np.abs(values).max(0)
    for rank, column in enumerate(np.argsort(-sizes)[: np.count_nonzero(sizes)]):
        label = names[column] if names and rank < _MOST_NAMES else None
        ax.plot(np.asarray(steps)[order], values[order, column], label=label, linewidth=1)
    if names and sizes.any():
        ax.legend(fontsize="small", loc="upper left", bbox_to_anchor=(1, 1), frameon=False)


def lasso_path(path: gj.LassoPath | gj.LassoCVFit, *, ax: Axes | None = None) -> Axes:
    """Each coefficient against the penalty.

    Args:
        path: From ``gaussjax.lasso_path``, or from ``lasso_cv``, whose choice is then marked.
        ax: Where to draw, by default the current axes.

    Examples:
        >>> from matplotlib.figure import Figure
        >>> from gaussjax import plot
        >>> path = gj.lasso_path([0.0, 1.0, 2.0, 3.0], [1.0, 3.0, 5.0, 7.0])
        >>> ax = plot.lasso_path(path, ax=Figure().subplots())
    """
    ax = ax or pyplot.gca()
    if isinstance(path, gj.LassoCVFit):
        ax.axvline(float(path.penalty), color="gray", linestyle="--")
        path = path.path
    _paths(ax, path.penalties, path.coef, path.columns)
    ax.set(xscale="log", xlabel="Penalty", ylabel="Coefficient")
    return ax


def centroid_path(fit: gj.ShrunkenCentroids, label: int = 0, *, ax: Axes | None = None) -> Axes:
    """How far a class's shrunken mean is from the overall mean, against the threshold.

    There is a line for each column, and the fit's own threshold is marked.

    Args:
        fit: From ``shrunken_centroids``.
        label: The class.
        ax: Where to draw, by default the current axes.

    Examples:
        >>> from matplotlib.figure import Figure
        >>> from gaussjax import plot
        >>> x, labels = [[0.0, 0.0], [1.0, 2.0], [4.0, 1.0], [6.0, 0.0]], [0, 0, 1, 1]
        >>> fit = gj.shrunken_centroids(x, labels, threshold=0.5)
        >>> ax = plot.centroid_path(fit, label=1, ax=Figure().subplots())
    """
    ax, scores = ax or pyplot.gca(), fit.scores[label]
    thresholds = np.linspace(0, np.abs(fit.scores).max(), 200)
    _paths(ax, thresholds, gj.soft_threshold(scores, thresholds[:, None]), fit.columns)
    ax.axvline(float(fit.threshold), color="gray", linestyle="--")
    ax.set(xlabel="Threshold", ylabel=f"Offset of class {label}, in standard errors")
    return ax


def cv_curve(
    fit: gj.RidgeCVFit | gj.LassoCVFit | gj.ShrunkenCentroids, *, ax: Axes | None = None
) -> Axes:
    """The cross-validated error of each penalty or threshold, with the chosen one marked.

    Args:
        fit: From ``ridge_cv``, ``lasso_cv``, or ``shrunken_centroids`` without a threshold.
        ax: Where to draw, by default the current axes.

    Examples:
        >>> from matplotlib.figure import Figure
        >>> from gaussjax import plot
        >>> fit = gj.ridge_cv([0.0, 1.0, 2.0, 3.0], [1.1, 2.9, 5.1, 6.9])
        >>> ax = plot.cv_curve(fit, ax=Figure().subplots())
    """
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
        std_errors = fit.std_errors[order]
        ax.fill_between(
            tried, errors - std_errors, errors + std_errors, color=line.get_color(), alpha=0.2
        )
        ax.axvline(
            float(fit.one_se_penalty),
            color="gray",
            linestyle=":",
            label="within one standard error",
        )
    ax.legend(framealpha=1)
    return ax


def bias_variance_curve(
    settings: ArrayLike,
    parts: gj.BiasVariance | Sequence[gj.BiasVariance],
    *,
    ax: Axes | None = None,
) -> Axes:
    """The expected squared error and its three parts, each averaged over the test points.

    Args:
        settings: What varies along the horizontal axis, such as penalties.
        parts: A ``BiasVariance`` for each setting, in a list or as a batch from ``vmap``.
        ax: Where to draw, by default the current axes.

    Examples:
        >>> from matplotlib.figure import Figure
        >>> from gaussjax import plot
        >>> x, penalties = jnp.arange(4.0), jnp.array([0.1, 1.0, 10.0])
        >>> def split(penalty):
        ...     method = lambda x, y: gj.ridge(x, y, penalty).predict
        ...     return gj.exact_bias_variance(method, x, x, jnp.sin, noise=0.1)
        >>> parts = jax.vmap(split)(penalties)
        >>> ax = plot.bias_variance_curve(penalties, parts, ax=Figure().subplots())
        >>> [line.get_label() for line in ax.lines]
        ['error', 'squared bias', 'variance', 'noise']
    """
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
