"""How a row of features is laid out as an image or a map."""

import math
from dataclasses import dataclass

import numpy as np

from pca_dask.blocks import Array
from pca_dask.model import Model


@dataclass(frozen=True)
class Axis:
    name: str
    values: Array


@dataclass(frozen=True)
class Canvas:
    shape: tuple[int, ...]
    axes: tuple[Axis, Axis] | None = None  # down and across, if it is a map

    @property
    def _sizes(self) -> tuple[int, ...]:
        sizes = tuple(size for size in self.shape if size > 1)
        return sizes if len(sizes) > 1 else self.shape[-2:]

    @property
    def is_colour(self) -> bool:
        return self.axes is None and len(self._sizes) == 3 and self._sizes[-1] in (3, 4)

    @property
    def is_slice(self) -> bool:
        """Whether samples have more dimensions than a picture, which shows their middle."""
        return len(self._sizes) > 2 and not self.is_colour

    def image(self, row: Array) -> Array:
        """Rows by columns, by red, green and blue if in colour."""
        values = row.reshape(self._sizes)
        if self.is_colour:
            return values[..., :3]
        return values[tuple(size // 2 for size in values.shape[:-2])]

    def upright(self, row: Array, most: int) -> Array:
        """The image with a map's north at the top, and at most that many pixels each way."""
        image = self.image(row)
        if self.axes is not None:
            down, across = (1 if a.values[-1] > a.values[0] else -1 for a in self.axes)
            image = image[::-down, ::across]
        step = math.ceil(max(image.shape[:2]) / most)
        return image[::step, ::step]


def canvas_of(model: Model, shape: tuple[int, ...] | None = None) -> Canvas | None:
    """None if a sample is a plain row. `shape` folds one."""
    if shape is None:
        own = model.features.shape
        return Canvas(own, _map_axes(model)) if sum(size > 1 for size in own) > 1 else None
    check_shape(shape, model.n_features)
    return Canvas(tuple(shape))


def check_shape(shape: tuple[int, ...], n_features: int) -> None:
    if len(shape) < 2 or min(shape) < 1 or math.prod(shape) != n_features:
        raise ValueError(
            f"An image of shape {tuple(shape)} cannot hold a row of {n_features:,} features. Give "
            "a height and a width whose product is that number, and then 3 for colour."
        )


def _map_axes(model: Model) -> tuple[Axis, Axis] | None:
    """The last two dimensions' coordinates, if both are numbers in order."""
    features = model.features
    sizes = zip(features.dims or (), features.shape, strict=False)
    over = {c.dims[0]: c.values for c in features.coordinates if c.dims == (c.name,)}
    axes = [Axis(dim, over.get(dim, np.empty(0))) for dim, size in sizes if size > 1][-2:]
    return (axes[0], axes[1]) if axes and all(is_ordered(a.values) for a in axes) else None


def is_ordered(values: Array) -> bool:
    if values.dtype.kind not in "iuf" or len(values) < 2 or not np.isfinite(values).all():
        return False
    steps = np.diff(values.astype(np.float64))
    return bool((steps > 0).all() or (steps < 0).all())


def on_features(model: Model, values: Array) -> Array:
    """With NaN for the features that were left out of the fit."""
    return np.where(model.present, values, np.nan)
