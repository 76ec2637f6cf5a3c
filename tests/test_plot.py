import jax
import numpy as np
import pytest
from matplotlib.figure import Figure
from oracles import assert_close
from saved_models import FOLDER, LABELS, X

import gaussjax as gj
from gaussjax import plot


@pytest.fixture
def ax():
    return Figure().subplots()


def saved(name):
    return gj.load(FOLDER / f"v1/{name}.npz")["value"]


def test_an_ellipse_lies_at_its_mahalanobis_distance(ax):
    gaussian = gj.Gaussian([1, 2], [[4, -3], [-3, 9]])
    assert plot.ellipse(gaussian, [0.5, 0.9], ax=ax) is ax
    outline = ax.patches[1].get_patch_transform().transform([[1, 0], [0.6, 0.8], [0, -1]])
    assert_close(gaussian.squared_mahalanobis(outline), np.full(3, -2 * np.log(0.1)))


def test_regions_show_the_predicted_labels(ax):
    fit = saved("logistic")
    mesh, points = plot.decision_regions(fit, X, LABELS, ax=ax).collections
    corners = np.asarray(mesh.get_coordinates())
    centres = (corners[1:, 1:] + corners[:-1, :-1]).reshape(-1, 2) / 2
    assert (mesh.get_array().ravel() == fit.predict(centres)).all()
    assert (points.get_offsets() == X).all()


def test_a_band_and_draws(ax):
    posterior, x = gj.GP(gj.kernels.RBF(), 0.1).condition([0, 1], [1, 2]), np.array([3, 0.5, -1])
    plot.gp_draws(
        jax.random.key(0), posterior, x, 4, ax=plot.gp_band(posterior, x, observed=True, ax=ax)
    )
    assert len(ax.lines) == 5
    top = ax.collections[0].get_paths()[0].vertices[:, 1].max()
    assert_close(top, posterior.predict(x).observed_interval()[1].max())


@pytest.mark.parametrize("name", ["ridge_cv", "lasso_cv", "shrunken_centroids"])
def test_a_validation_curve_marks_its_least_error(ax, name):
    curve, choice, *_ = plot.cv_curve(saved(name), ax=ax).lines
    assert np.interp(choice.get_xdata()[0], *curve.get_data()) == saved(name).errors.min()


def test_paths_and_parts(ax):
    fit, centroids, parts = saved("lasso_cv"), saved("shrunken_centroids"), saved("bias_variance")
    assert_close(plot.lasso_path(fit, ax=ax).lines[1].get_ydata(), fit.path.coef[:, 1])
    ax.clear()
    assert_close(
        abs(plot.centroid_path(centroids, 1, ax=ax).lines[0].get_ydata()[0]),
        abs(centroids.scores[1]).max(),
    )
    ax.clear()
    error, *others = plot.bias_variance_curve([1, 2], [parts, parts], ax=ax).lines
    assert_close(error.get_ydata(), sum(line.get_ydata() for line in others))
