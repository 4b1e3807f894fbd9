"""One component by feature: the largest entries by name, or all of them as a curve."""

import numpy as np
from matplotlib.axes import Axes

from pca_dask.blocks import Array
from pca_dask.model import Model
from pca_dask.report.canvas import is_ordered
from pca_dask.report.drawing.style import BLUE, INK, RED, tidy
from pca_dask.report.words import component_name, feature_name, literal


def draw_loadings(ax: Axes, model: Model, index: int, top: int) -> None:
    loadings, present = model.components[index], np.flatnonzero(model.present)
    largest = present[np.argsort(-np.abs(loadings[present]), kind="stable")[:top]]
    largest = largest[np.argsort(loadings[largest], kind="stable")]
    places, values = np.arange(len(largest)), loadings[largest]
    ax.barh(places, values, color=[RED if value > 0 else BLUE for value in values])
    ax.set_yticks(places, [literal(feature_name(model, feature)) for feature in largest])
    ax.axvline(0, color=INK, linewidth=0.8)
    ax.set(xlabel="loading", title=component_name(index, model), ylim=(-0.7, len(places) - 0.3))
    ax.locator_params(axis="x", nbins=4)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    tidy(ax, "x")


def positions(model: Model) -> Array | None:
    """The features' coordinate, or their names if those are numbers in order: wavelengths."""
    for coordinate in model.features.coordinates:
        if len(coordinate.values) == model.n_features and is_ordered(coordinate.values):
            return coordinate.values
    try:
        numbers = np.array(model.features.names or ["none"], float)
    except ValueError:
        return None
    return numbers if is_ordered(numbers) else None


def draw_curve(ax: Axes, model: Model, values: Array, title: str) -> None:
    places = positions(model)
    across = np.arange(len(values)) if places is None else places
    ax.plot(across, values, color=BLUE, linewidth=1, rasterized=len(values) > 5000)
    ax.set(xlabel="column" if places is None else "feature", title=title)
    ax.margins(x=0)
    tidy(ax, "y")
