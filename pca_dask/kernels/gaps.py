"""Fill the NaN in a block."""

import numpy as np

from pca_dask.blocks import Array, Matrix, is_sparse


def filled(values: Matrix, fill: Array) -> Matrix:
    """With each NaN replaced by its column's entry in `fill`, which may be NaN too.

    The result is a float64 copy, since a narrower type would round a mean that dwarfs the spread.
    """
    if values.dtype.kind != "f":
        return values
    values = values.astype(np.float64)
    if is_sparse(values):
        gaps = np.isnan(values.data)
        values.data[gaps] = fill[values.indices[gaps]]
    else:
        np.copyto(values, fill, where=np.isnan(values))
    return values


def observed_range(values: Matrix) -> tuple[Array, Array]:
    """Each column's least and greatest value, or NaN if it has none."""
    if not is_sparse(values):
        return np.fmin.reduce(values), np.fmax.reduce(values)
    return values.nanmin(axis=0).toarray().ravel(), values.nanmax(axis=0).toarray().ravel()
