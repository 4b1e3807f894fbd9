"""A buffer for bands that are filled column by column."""

import math

from pca_dask.blocks import Array
from pca_dask.readers.source import BandBuffer

_CACHE_LINE, _LEAST_LINES = 64, 64


class ColumnBuffer(BandBuffer):
    """Columns that lie a power of two apart share cache sets, and are 4 times slower to cross."""

    def columns(self, count: int, length: int) -> Array:
        """Of shape (count, length). Long ones start an odd number of cache lines apart."""
        per_line = _CACHE_LINE // self._buffer.itemsize
        lines = math.ceil(length / per_line)
        stride = (lines | 1) * per_line if lines >= _LEAST_LINES else length
        return self.shaped(count, stride)[:, :length]
