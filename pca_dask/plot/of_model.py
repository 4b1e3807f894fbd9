"""The plots that need only a fitted estimator."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from pca_dask.plot.arguments import axes, index_of, model_of, required_canvas
from pca_dask.report.canvas import canvas_of, on_features
from pca_dask.report.drawing import images
from pca_dask.report.drawing.loadings import draw_curve, draw_loadings
from pca_dask.report.drawing.variance import draw_variance
from pca_dask.report.words import component_name
from pca_dask.settings import check_count

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Shape = tuple[int, ...] | None


def variance(pca: Any, *, ax: "Axes | None" = None) -> "Axes":
    """Each component's share of the variance, and their running total."""
    model = model_of(pca)
    draw_variance(ax := axes(ax), model)
    return ax


def loadings(
    pca: Any,
    component: int = 0,
    *,
    top: int = 15,
    names: Sequence[Any] | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """The `top` features that weigh most in a component, by the model's names or by `names`."""
    model = model_of(pca, names)
    check_count("top", top)
    index = index_of(component, model.n_components, "component")
    draw_loadings(ax := axes(ax, (5.5, 1.2 + 0.22 * min(top, model.n_features))), model, index, top)
    return ax


def mean(pca: Any, *, shape: Shape = None, ax: "Axes | None" = None) -> "Axes":
    """The mean as an image, a map or, for plain rows that no `shape` folds, a curve."""
    model = model_of(pca)
    canvas, ax = canvas_of(model, shape), axes(ax)
    if canvas is None:
        draw_curve(ax, model, model.mean, "mean")
    else:
        images.draw_panel(ax, images.mean_panel(model, canvas), canvas)
    return ax


def component(
    pca: Any, component: int = 0, *, shape: Shape = None, ax: "Axes | None" = None
) -> "Axes":
    """One component as an image, a map or, for plain rows that no `shape` folds, a curve."""
    model = model_of(pca)
    index = index_of(component, model.n_components, "component")
    canvas, ax = canvas_of(model, shape), axes(ax)
    if canvas is None:
        values = on_features(model, model.components[index])
        draw_curve(ax, model, values, component_name(index, model))
    else:
        images.draw_panel(ax, images.component_panel(model, canvas, index), canvas)
    return ax


def components(
    pca: Any, count: int = 11, *, columns: int = 4, shape: Shape = None, ax: "Axes | None" = None
) -> "Axes":
    """A grid of the mean and of up to `count` components as images, each on its own scale."""
    model = model_of(pca)
    check_count("count", count)
    check_count("columns", columns)
    canvas, count = required_canvas(model, shape), min(count, model.n_components)
    size = 1.5 * min(columns, count + 1), 1.8 * math.ceil((count + 1) / columns)
    images.draw_gallery(ax := axes(ax, size), model, canvas, count, columns)
    return ax
