"""Rows of features as images or maps, alone or in a grid on one axes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize

from pca_dask.blocks import Array
from pca_dask.model import Model
from pca_dask.report.canvas import Canvas, on_features
from pca_dask.report.drawing.keys import colour_bar
from pca_dask.report.measures import leading, reconstructed
from pca_dask.report.words import component_name, literal

_NO_VALUE = "#a89f91"  # land, in an ocean field
_CLIPPED = 0.005  # of the values, at each end of a colour scale
_MOST_PIXELS, _MOST_TILE_PIXELS = 512, 192


@dataclass(frozen=True)
class Panel:
    """A row of features with its title and its colour scale."""

    values: Array
    title: str
    scale: ScalarMappable


def _range(values: Array) -> tuple[float, float]:
    """Without the most extreme few, one of which would leave the rest of a picture pale."""
    if not values.size:
        return 0.0, 0.0
    ordered, spare = np.sort(values), int(_CLIPPED * values.size)
    if ordered[-1 - spare] - ordered[spare] <= (ordered[-1] - ordered[0]) / 20:
        spare = 0  # those few are the picture
    return float(ordered[spare]), float(ordered[-1 - spare])


def _scale(values: Array, canvas: Canvas, *, signed: bool) -> ScalarMappable:
    low, high = _range(values[np.isfinite(values)])
    if signed or (canvas.axes is not None and low < 0 < high):
        reach = max(-low, high) or 1.0
        low, high, name = -reach, reach, "RdBu_r"
    else:
        name = "gray" if canvas.axes is None else "viridis"
    return ScalarMappable(Normalize(low, high), colormaps[name].with_extremes(bad=_NO_VALUE))


def mean_panel(model: Model, canvas: Canvas) -> Panel:
    return Panel(model.mean, "mean", _scale(canvas.image(model.mean), canvas, signed=False))


def component_panel(model: Model, canvas: Canvas, index: int) -> Panel:
    values = on_features(model, model.components[index])
    scale = _scale(canvas.image(values), canvas, signed=True)
    return Panel(values, component_name(index, model), scale)


def _painted(panel: Panel, canvas: Canvas, most: int) -> Array:
    image = canvas.upright(panel.values, most).astype(np.float64)
    if not canvas.is_colour:
        return panel.scale.to_rgba(image, bytes=True)[..., :3]
    shares = np.ma.filled(panel.scale.norm(image.ravel()), 0).reshape(image.shape)
    return (255 * np.nan_to_num(shares, nan=0.5).clip(0, 1)).astype(np.uint8)


def draw_panel(ax: Axes, panel: Panel, canvas: Canvas, *, key: bool = True) -> None:
    if canvas.axes is None:
        picture = _painted(panel, canvas, _MOST_PIXELS)
        ax.imshow(picture, interpolation="antialiased", aspect=_aspect(*picture.shape[:2]))
        ax.set_axis_off()
    else:
        _draw_map(ax, panel, canvas)
    ax.set_title(panel.title)
    if key and not canvas.is_colour:
        colour_bar(ax, panel.scale, None, extend="both").ax.locator_params(nbins=5)


def _aspect(height: float, width: float) -> float:
    """Square pixels, unless the picture would then be a sliver."""
    return float(np.clip(height / width, 1 / 4, 2) * width / height)


def _draw_map(ax: Axes, panel: Panel, canvas: Canvas) -> None:
    assert canvas.axes is not None
    image, (down, across) = canvas.image(panel.values), canvas.axes
    rows, columns = (slice(None, None, math.ceil(size / _MOST_PIXELS * 2)) for size in image.shape)
    x, y = across.values[columns], down.values[rows]
    mesh = ax.pcolormesh(x, y, image[rows, columns], cmap=panel.scale.cmap, rasterized=True)
    mesh.set_clim(*panel.scale.get_clim())
    ax.set(xlabel=literal(across.name), ylabel=literal(down.name))
    ax.set_aspect(_aspect(np.ptp(down.values), np.ptp(across.values)))


def draw_gallery(ax: Axes, model: Model, canvas: Canvas, count: int, columns: int) -> None:
    panels = [mean_panel(model, canvas)]
    panels += [component_panel(model, canvas, index) for index in range(count)]
    rows = [panels[start : start + columns] for start in range(0, len(panels), columns)]
    _draw_grid(ax, rows, canvas, gap=0.22)


def default_counts(model: Model) -> list[int]:
    """Up to four numbers of components, ending with all of them."""
    counts = np.geomspace(max(1, model.n_components / 30), model.n_components, 4)
    return sorted({round(count) for count in counts})


def draw_reconstructions(
    ax: Axes, model: Model, canvas: Canvas, rows: Array, names: Sequence[str], counts: Sequence[int]
) -> None:
    rebuilt = [reconstructed(leading(model, count), rows) for count in counts]
    titles = ["original", *(f"k = {count:,}" for count in counts)]
    grid, scale = [], _scale(np.array([canvas.image(row) for row in rows]), canvas, signed=False)
    for place, row in enumerate(rows):
        versions = zip([row, *(rows[place] for rows in rebuilt)], titles, strict=True)
        grid.append([Panel(values, "" if place else title, scale) for values, title in versions])
    middles = _draw_grid(ax, grid, canvas, gap=0.04)
    ax.set_yticks(middles, [literal(name, 16) for name in names], fontsize="small")


def _draw_grid(ax: Axes, grid: list[list[Panel]], canvas: Canvas, gap: float) -> list[float]:
    """Tiles are 1 wide, with `gap` between rows for their titles. Returns each row's middle."""
    shape = canvas.image(grid[0][0].values).shape
    height = _aspect(*shape[:2]) * shape[0] / shape[1]
    tops = [place * (height + gap) for place in range(len(grid))]
    for top, panels in zip(tops, grid, strict=True):
        for place, panel in enumerate(panels):
            left, picture = 1.04 * place, _painted(panel, canvas, _MOST_TILE_PIXELS)
            smoothing = "none" if max(picture.shape) <= 64 else "antialiased"
            ax.imshow(picture, extent=(left, left + 1, top + height, top), interpolation=smoothing)
            ax.text(left + 0.5, top - 0.02, panel.title, ha="center", va="bottom", fontsize="small")
    ax.set(xlim=(0, 1.04 * len(grid[0]) - 0.04), ylim=(tops[-1] + height, -0.2), aspect="equal")
    ax.set(xticks=[], yticks=[], frame_on=False)
    ax.tick_params(length=0)
    return [top + height / 2 for top in tops]
