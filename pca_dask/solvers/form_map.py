"""A function of rows whose result has its input's form: sparse if that is, and no wider."""

from abc import abstractmethod

from pca_dask.blocks import Array, Matrix
from pca_dask.projection import RowMap


class FormMap(RowMap):
    @abstractmethod
    def row_sizes(self, values: Matrix) -> Array:
        """How many entries each row of a sparse block will store, so that room can be made."""
