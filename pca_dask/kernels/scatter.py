"""A running sum of tile' tile: products in the tiles' precision, sums in float64."""

from typing import Any

import numpy as np

from pca_dask.blocks import Array
from pca_dask.kernels.lapack import add_scatter
from pca_dask.kernels.tiles import spans


class ScatterSum:
    """Accumulates the lower triangle only; `symmetric` fills in the rest."""

    def __init__(self, size: int, dtype: Any) -> None:
        self.lower = np.zeros((size, size))
        self._product = None if dtype == np.float64 else np.zeros((size, size), dtype)

    def add(self, tile: Array) -> Array:
        """Add a tile, and return the diagonal that it was added through."""
        if self._product is None:
            add_scatter(self.lower, tile)
            return self.lower.diagonal()
        add_scatter(self._product, tile, beta=0.0)
        for rows in spans(len(self.lower), 512):
            self.lower[rows, : rows.stop] += self._product[rows, : rows.stop]
        return self._product.diagonal()

    def symmetric(self) -> Array:
        for rows in spans(len(self.lower), 256):
            self.lower[: rows.start, rows] = self.lower[rows, : rows.start].T
            self.lower[rows, rows] += np.tril(self.lower[rows, rows], -1).T
        return self.lower
