"""Fill the NaN in a block."""

import numpy as np

from pca_dask.blocks import Array, Matrix, is_sparse


def filled(values: Matrix, fill: Array) -> Matrix:
    """A copy with each NaN replaced by its column's entry in `fill`, which may be NaN too."""
    if values.dtype.kind != "f":
        return values
    values = values.astype(np.result_type(values.dtype, np.float32))
    if is_sparse(values):
        gaps = np.isnan(values.data)
        values.data[gaps] = fill[values.indices[gaps]]
    else:
        np.copyto(values, fill, where=np.isnan(values), casting="same_kind")
    return values
