"""What the engine needs to know of a function of rows."""

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from pca_dask.blocks import Array, Block, Layout, Matrix
from pca_dask.features import Features


def output_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return np.dtype(np.float32 if dtype.char == "f" else np.float64)


class RowMap(ABC):
    """A function of rows that can be applied block by block."""

    name: str
    dtype: np.dtype[Any]
    row_shape: tuple[int, ...]
    record: Any  # the values that decide its results, so that stopped work can be recognised
    scratch_bytes: float = 0
    flops_per_entry: float = 1

    @abstractmethod
    def __call__(self, block: Block) -> Any: ...

    @property
    def features(self) -> Features:
        return Features(self.row_shape)

    @property
    def width(self) -> int:
        return math.prod(self.row_shape)

    def density(self, layout: Layout) -> float | None:
        """Of the results of such input, at most. None if they are dense."""
        return None

    def row_bytes(self, layout: Layout) -> float:
        """Of one row of those results."""
        results = Layout(1, max(self.width, 1), self.dtype, density=self.density(layout))
        return max(results.nbytes, 1)


class FormMap(RowMap):
    """Its result has its input's form: sparse if that is, and no wider."""

    @abstractmethod
    def row_sizes(self, values: Matrix) -> Array:
        """How many entries each row of a sparse block will store, so that room can be made."""

    def density(self, layout: Layout) -> float | None:
        return layout.density and min(layout.density * layout.n_features / self.width, 1)
