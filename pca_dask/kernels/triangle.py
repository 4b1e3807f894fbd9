"""The R factor of a growing stack of rows. Q is never formed."""

import numpy as np

from pca_dask.blocks import Array
from pca_dask.kernels.lapack import add_rows_to_triangle
from pca_dask.kernels.tiles import spans

TILE_ROWS = 1000  # not a power of two, which would make the transposing copy thrash the cache


def empty_triangle(size: int) -> Array:
    return np.zeros((size, size), order="F")


def stacked(triangle: Array, *others: Array) -> Array:
    """The R factor of a triangle with other rows under it."""
    result = triangle.copy(order="F")
    for other in others:
        for rows in spans(len(other), TILE_ROWS):
            add_rows_to_triangle(result, np.array(other[rows], np.float64, order="F"))
    return result
