"""Keep some columns of a block."""

from typing import Any

import numpy as np

from pca_dask.blocks import Array, Block, Matrix, is_sparse
from pca_dask.kernels.entries import require_numbers
from pca_dask.projection.row_map import FormMap


class KeptColumns(FormMap):
    name = "select"
    scratch_bytes = 2e6

    def __init__(self, support: Array, dtype: np.dtype[Any]) -> None:
        self._support, self._columns = support, np.flatnonzero(support)
        self.record = support
        self.dtype, self.row_shape = dtype.newbyteorder("="), self._columns.shape

    def __call__(self, block: Block) -> Matrix:
        require_numbers(block)
        if is_sparse(block.values):
            return block.values[:, self._columns]
        return block.values[:, self._columns].astype(self.dtype, order="C", copy=False)

    def row_sizes(self, values: Matrix) -> Array:
        kept = np.flatnonzero(self._support[values.indices])
        return np.diff(np.searchsorted(kept, values.indptr))
