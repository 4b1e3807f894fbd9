"""Any number of points in a plane, gathered in one pass and in bounded memory.

Few points are kept as they are. More are counted on a grid about a fixed centre, whose cells are a
power of two wide: as the points spread the cells double, and no count is ever split. The farthest
points stay off the grid, so that outliers cannot coarsen it. The result does not depend on how the
rows were cut into blocks.
"""

import copy
from dataclasses import dataclass, replace

import numpy as np

from pca_dask.blocks import Array
from pca_dask.report.colouring import Colouring

MOST_DOTS = 20_000
GRID_SIZES = (640, 320, 160)  # the first that fits in memory is used
_MOST_STRAYS = 500  # along each axis
_FINEST = -1000


@dataclass(frozen=True)
class Dots:
    """Single points, and the centres of cells that stand for several."""

    xy: Array  # (2, n)
    weights: Array
    channels: Array  # (c, n): the sums over each dot's rows that decide its colour
    cell: Array | None = None  # width and height; None if every dot is one row
    corner: Array | None = None  # of any one cell

    def only(self, which: Array) -> "Dots":
        xy, channels = self.xy[:, which], self.channels[:, which]
        return replace(self, xy=xy, weights=self.weights[which], channels=channels)


class Cloud:
    def __init__(self, centre: Array, size: int, colouring: Colouring | None) -> None:
        self._centre, self._size, self._colouring = centre[:, None], size, colouring
        self._loose = np.empty((3, 0))  # x, y and the label's code
        self._exponents = np.full(2, _FINEST)
        self._grid: Array | None = None  # the count, then the channels

    @staticmethod
    def nbytes(size: int, colouring: Colouring | None) -> int:
        return 8 * size**2 * _depth(colouring) + 24 * MOST_DOTS

    def add(self, points: Array) -> None:
        """`points` is (3, n): x, y and the label's code."""
        self._loose = loose = np.concatenate([self._loose, points], axis=1)
        if self._grid is None and loose.shape[1] <= MOST_DOTS:
            return
        offsets = loose[:2] - self._centre
        exponents = np.maximum(self._exponents, self._exponents_for(offsets))
        if self._grid is None or (exponents > self._exponents).any():
            self._regrid([self], exponents)
        with np.errstate(over="ignore"):
            cells = np.floor(np.ldexp(offsets, -self._exponents[:, None])) + self._size // 2
        inside = ((cells >= 0) & (cells < self._size)).all(axis=0)
        self._count((cells[0, inside] * self._size + cells[1, inside]), loose[2, inside])
        self._loose = loose[:, ~inside]

    def joined(self, other: "Cloud") -> "Cloud":
        both = copy.copy(self)
        if self._grid is not None or other._grid is not None:
            both._regrid([self, other], np.maximum(self._exponents, other._exponents))
        both.add(other._loose)
        return both

    def dots(self) -> Dots:
        xy, codes = self._loose[:2], self._loose[2]
        sums = np.vstack([np.ones(len(codes)), self._channels(codes)])
        if self._grid is None:
            return Dots(xy, sums[0], sums[1:])
        cell, used = np.ldexp(1.0, self._exponents), np.flatnonzero(self._grid[0])
        places = np.stack(np.divmod(used, self._size)) - self._size // 2 + 0.5
        xy = np.hstack([self._centre + places * cell[:, None], xy])
        sums = np.hstack([self._grid[:, used], sums])
        return Dots(xy, sums[0], sums[1:], cell, self._centre[:, 0])

    def _exponents_for(self, offsets: Array) -> Array:
        if offsets.shape[1] <= _MOST_STRAYS:
            return self._exponents
        reach = np.partition(np.abs(offsets), -_MOST_STRAYS - 1, axis=1)[:, -_MOST_STRAYS - 1]
        return np.where(reach > 0, np.frexp(reach / (self._size // 2))[1], _FINEST)

    def _regrid(self, parts: list["Cloud"], exponents: Array) -> None:
        """Take a new grid that holds the counts of `parts`, whose cells are no wider."""
        size, half = self._size, self._size // 2
        grid = np.zeros((_depth(self._colouring), size, size))
        for part in parts:
            shifts = np.minimum(exponents - part._exponents, 30)
            x, y = ((np.arange(size) - half >> shift) + half for shift in shifts)
            starts = [np.flatnonzero(np.diff(places, prepend=-1)) for places in (x, y)]
            for plane, old in zip(grid, () if part._grid is None else part._grid, strict=False):
                rows = np.add.reduceat(old.reshape(size, size), starts[0])
                cells = np.add.reduceat(rows, starts[1], axis=1)
                plane[x[0] : x[-1] + 1, y[0] : y[-1] + 1] += cells
        self._grid, self._exponents = grid.reshape(len(grid), -1), exponents

    def _count(self, cells: Array, codes: Array) -> None:
        assert self._grid is not None
        places = cells.astype(np.intp)
        for plane, values in zip(self._grid, [1.0, *self._channels(codes)], strict=True):
            np.add.at(plane, places, values)

    def _channels(self, codes: Array) -> Array:
        if self._colouring is None:
            return np.empty((0, len(codes)))
        return self._colouring.channels(codes)


def _depth(colouring: Colouring | None) -> int:
    return 1 + (0 if colouring is None else colouring.n_channels)
