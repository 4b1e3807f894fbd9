"""The part of the plane that is shown, and its pixels."""

from dataclasses import dataclass

import numpy as np

from pca_dask.blocks import Array
from pca_dask.report.cloud import Dots

_TAIL = 0.01  # of the rows, on each side of the bulk
_FAR = 3  # widths of the bulk, beyond which a row would squash the rest
_LEAST_PIXELS, _MOST_PIXELS = 48, 320


@dataclass(frozen=True)
class Frame:
    limits: Array  # (2, 2): each axis's low and high

    def nearest(self, xy: Array) -> Array:
        return xy.clip(self.limits[:, :1], self.limits[:, 1:])

    def holds(self, xy: Array) -> Array:
        return (self.nearest(xy) == xy).all(axis=0)

    def edges(self, dots: Dots, axis: int, most: int) -> Array:
        """Bins of whole cells, since any others would show as stripes."""
        low, high = self.limits[axis]
        if dots.cell is None or dots.corner is None or dots.cell[axis] < 1e-9 * (high - low):
            return np.linspace(low, high, most + 1)
        step = dots.cell[axis] * np.ceil((high - low) / most / dots.cell[axis])
        first, last = (self.limits[axis] - dots.corner[axis]) / step
        return dots.corner[axis] + step * np.arange(np.floor(first), np.ceil(last) + 1)


def frame_of(dots: Dots) -> Frame:
    return Frame(np.array([_limits(values, dots.weights) for values in dots.xy]))


def _limits(values: Array, weights: Array) -> tuple[float, float]:
    low, high = np.quantile(values, [_TAIL, 1 - _TAIL], weights=weights, method="inverted_cdf")
    reach = _FAR * (high - low) or np.inf
    near = values[(values >= low - reach) & (values <= high + reach)]
    low, high = near.min(), near.max()
    flat = high - low <= max(1e-12 * abs(low), 1e-280)
    margin = max(0.05 * abs(low), 0.5) if flat else 0.04 * (high - low)
    return low - margin, high + margin


def binned(dots: Dots, frame: Frame) -> tuple[Dots, tuple[float, ...]]:
    """The dots as images, with their extent. Few rows, or few places, get larger pixels."""
    fine = min(0.8 * np.sqrt(dots.weights.sum()), 3 * np.sqrt(len(dots.weights)))
    most = int(np.clip(fine, _LEAST_PIXELS, _MOST_PIXELS))
    x, y = (frame.edges(dots, axis, most) for axis in (0, 1))
    inside = dots.only(frame.holds(dots.xy))
    counts, *channels = (
        np.histogram2d(inside.xy[1], inside.xy[0], (y, x), weights=weights)[0]
        for weights in (inside.weights, *inside.channels)
    )
    return Dots(np.empty((2, 0)), counts, np.array(channels)), (x[0], x[-1], y[0], y[-1])
