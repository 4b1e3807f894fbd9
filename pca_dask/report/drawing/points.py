"""Rows in a plane: a scatter if they are few, a density image if not, a histogram on one axis."""

from typing import Any

import numpy as np
from matplotlib import colormaps, patheffects
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, LogNorm

from pca_dask.blocks import Array
from pca_dask.model import Model
from pca_dask.report.cloud import Dots
from pca_dask.report.colouring import Classes, Colouring, Gradient
from pca_dask.report.drawing.keys import colour_bar, colours_of, draw_key, mark_dates
from pca_dask.report.drawing.style import BLUE, INK, tidy
from pca_dask.report.frame import binned, frame_of
from pca_dask.report.words import component_name, feature_name, literal
from pca_dask.text import counted

_DENSITY = ListedColormap(colormaps["YlGnBu"](np.linspace(0.3, 1, 256)))
_ARROW_DEVIATIONS = 2


def draw_scores(
    ax: Axes, dots: Dots, names: list[str], colouring: Colouring | None, title: str | None
) -> None:
    """With one name, the dots' second coordinate is the label's code."""
    if len(names) == 2:
        draw_points(ax, dots, colouring, title)
        ax.set_ylabel(names[1])
    elif isinstance(colouring, Gradient):
        known = dots.channels[1] > 0
        draw_points(ax, dots.only(known), None, None)
        ax.set_ylabel(literal(title or "label"))
        mark_dates(ax.yaxis, colouring)
    else:
        _draw_histogram(ax, dots, colouring, title)
    ax.set_xlabel(names[0])


def draw_points(ax: Axes, dots: Dots, colouring: Colouring | None, title: str | None) -> None:
    frame = frame_of(dots)
    beyond = ~frame.holds(dots.xy)
    if dots.cell is None:
        _draw_scatter(ax, dots.only(~beyond), colouring)
    else:
        _draw_density(ax, *binned(dots, frame), colouring)
    if beyond.any():
        far = dots.only(beyond)
        style: dict[str, Any] = {"marker": "x", "s": 30, "linewidths": 1.2, "clip_on": False}
        x, y = frame.nearest(far.xy)
        ax.scatter(x, y, c=colours_of(far, colouring, INK), zorder=3, **style)
        _note(ax, f"\N{MULTIPLICATION SIGN} {counted(int(far.weights.sum()), 'row')} off the scale")
    ax.set(xlim=frame.limits[0], ylim=frame.limits[1])
    ax.locator_params(nbins=6)
    draw_key(ax, colouring, title)
    tidy(ax)


def draw_directions(ax: Axes, model: Model, features: list[int]) -> None:
    """Arrows from the mean, in the input's units, over points that are already drawn."""
    gain, mean = model.gain[features], model.mean[features]
    for index in np.flatnonzero(~model.null[:2]).tolist():
        step = model.components[index, features] * model.score_deviation[index]
        step = _ARROW_DEVIATIONS * np.divide(step, gain, out=np.zeros(2), where=gain != 0)
        _draw_arrow(ax, mean, step, component_name(index))
    names = [literal(feature_name(model, feature), 40) for feature in features]
    ax.set(xlabel=names[0], ylabel=names[1])
    widths = np.ptp([ax.get_xlim(), ax.get_ylim()], axis=1)
    if gain[0] == gain[1] and widths.max() < 4 * widths.min():  # right angles then look right
        ax.set_aspect("equal")


def _draw_arrow(ax: Axes, start: Array, step: Array, name: str) -> None:
    tip, reach = start + step, start + 1.25 * step
    ax.set_xlim(min(*ax.get_xlim(), reach[0]), max(*ax.get_xlim(), reach[0]))
    ax.set_ylim(min(*ax.get_ylim(), reach[1]), max(*ax.get_ylim(), reach[1]))
    outline = [patheffects.withStroke(linewidth=4, foreground="white")]
    arrow = {"arrowstyle": "-|>", "color": INK, "lw": 2, "shrinkA": 0, "path_effects": outline}
    ax.annotate("", tuple(tip), tuple(start), arrowprops=arrow)
    ax.annotate(
        name,
        tuple(tip),
        tuple(4 * np.sign(step)),
        textcoords="offset points",
        ha="left" if step[0] >= 0 else "right",
        va="bottom" if step[1] >= 0 else "top",
        weight="bold",
        bbox={"facecolor": "white", "edgecolor": "none", "alpha": 0.75, "pad": 1},
    )


def _note(ax: Axes, text: str) -> None:
    ax.set_title(text, loc="right", fontsize="small", color=INK)


def _draw_scatter(ax: Axes, dots: Dots, colouring: Colouring | None) -> None:
    count = len(dots.weights)
    # Shuffled, or the last class of sorted rows would hide the others.
    dots = dots.only(np.random.default_rng(0).permutation(count))
    size = np.clip(900 / np.sqrt(count + 1), 4, 48) / 1.6
    colours, alpha = colours_of(dots, colouring, BLUE), 0.85 if count < 3000 else 0.6
    x, y = dots.xy
    ax.scatter(x, y, s=size, c=colours, alpha=alpha, linewidths=0, rasterized=count > 500)


def _draw_density(ax: Axes, pixels: Dots, extent: Any, colouring: Colouring | None) -> None:
    counts = pixels.weights
    scale = LogNorm(1, max(counts.max(), 10))
    place: dict[str, Any] = {"extent": extent, "origin": "lower", "aspect": "auto"}
    if colouring is None:
        masked = np.ma.masked_equal(counts, 0)
        image = ax.imshow(masked, cmap=_DENSITY, norm=scale, interpolation="none", **place)
        bar = colour_bar(ax, image, "rows in a pixel")
        bar.ax.yaxis.set_major_formatter("{x:,.0f}")
        bar.minorticks_off()
        return
    alpha = np.where(counts > 0, 0.5 + 0.5 * scale(np.maximum(counts, 1)).filled(0), 0)
    picture = np.dstack([colours_of(pixels, colouring, BLUE), alpha])
    ax.imshow(np.uint8(255 * picture.clip(0, 1)), interpolation="none", **place)


def _draw_histogram(ax: Axes, dots: Dots, classes: Classes | None, title: str | None) -> None:
    frame = frame_of(dots)
    edges = frame.edges(dots, 0, int(np.clip(2 * np.sqrt(dots.weights.sum()), 10, 100)))
    codes = np.rint(dots.xy[1])
    for code in np.unique(codes):
        rows = dots.only(codes == code)
        counts = np.histogram(rows.xy[0], edges, weights=rows.weights)[0]
        colour = BLUE if classes is None else classes.colours[int(code)]
        ax.stairs(counts, edges, fill=True, color=colour, alpha=0.4)
        ax.stairs(counts, edges, color=colour, linewidth=1.2)
    if beyond := dots.weights[(dots.xy[0] < edges[0]) | (dots.xy[0] > edges[-1])].sum():
        _note(ax, f"{counted(int(beyond), 'row')} off the scale")
    ax.set_ylabel("rows")
    draw_key(ax, classes, title)
    tidy(ax, "y")
