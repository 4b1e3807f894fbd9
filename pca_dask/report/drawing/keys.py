"""Labels' colours, and the legend or colour bar that explains them."""

from typing import Any

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colorbar import Colorbar
from matplotlib.colors import Normalize, to_rgb
from matplotlib.lines import Line2D

from pca_dask.blocks import Array
from pca_dask.report.cloud import Dots
from pca_dask.report.colouring import GREY, Classes, Colouring, Gradient
from pca_dask.report.words import literal


def colours_of(dots: Dots, colouring: Colouring | None, plain: str) -> Array:
    """Red, green and blue along a last axis: the mix of the classes, or the mean on a gradient."""
    if colouring is None:
        return np.array([to_rgb(plain)])
    if isinstance(colouring, Classes):
        return np.moveaxis(dots.channels / np.maximum(dots.weights, 1), 0, -1).clip(0, 1)
    sums, counts = dots.channels
    colours = _scale(colouring).to_rgba(sums / np.maximum(counts, 1))[..., :3]
    return np.where(counts[..., None] > 0, colours, GREY)


def draw_key(ax: Axes, colouring: Colouring | None, title: str | None) -> None:
    title = literal(title, 20) if title else None
    if isinstance(colouring, Gradient):
        mark_dates(colour_bar(ax, _scale(colouring), title).ax.yaxis, colouring)
    elif colouring is not None:
        _draw_legend(ax, colouring, title)


def colour_bar(ax: Axes, scale: ScalarMappable, label: str | None, **style: Any) -> Colorbar:
    """Inside the axes' own space, so that it is as tall as an image and shifts no neighbour."""
    place = ax.inset_axes((1.03, 0, 0.035, 1))
    bar = ax.figure.colorbar(scale, cax=place, label=label or "", **style)
    bar.outline.set_visible(False)  # type: ignore[operator]
    return bar


def mark_dates(axis: Any, gradient: Gradient) -> None:
    if gradient.is_time:
        locator = dates.AutoDateLocator(minticks=3, maxticks=8)
        axis.set_major_locator(locator)
        axis.set_major_formatter(dates.AutoDateFormatter(locator))


def _scale(gradient: Gradient) -> ScalarMappable:
    return ScalarMappable(Normalize(gradient.low, gradient.high), "viridis")


def _draw_legend(ax: Axes, classes: Classes, title: str | None) -> None:
    names = classes.legend
    marks = [Line2D([], [], marker="o", linestyle="", color=c) for c in classes.colours]
    legend = ax.legend(
        marks[: len(names)],
        ["name"] * len(names),
        title=title,
        loc="upper left",
        bbox_to_anchor=(1, 1),
        alignment="left",
        frameon=False,
        fontsize="small" if len(names) <= 12 else "x-small",
        labelspacing=0.5 if len(names) <= 12 else 0.3,
        handletextpad=0.2,
        handlelength=1.2,
        borderpad=0,
    )
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set_text(literal(name, 20))  # a legend would drop a name that starts with "_"
