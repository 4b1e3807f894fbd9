"""Find the entry behind a sum that came out NaN or infinite. Sound data never pays for this."""

import numpy as np

from pca_dask.blocks import Block, Matrix, is_sparse
from pca_dask.errors import NonFiniteError
from pca_dask.kernels.tiles import spans


def _first_non_finite(values: Matrix) -> tuple[int, int] | None:
    if is_sparse(values):
        for entry in np.flatnonzero(~np.isfinite(values.data))[:1]:
            return int(np.searchsorted(values.indptr, entry, "right")) - 1, values.indices[entry]
        return None
    for rows in spans(len(values), max(1, (1 << 20) // values.shape[1])):
        finite = np.isfinite(values[rows])
        if not finite.all():
            row, column = divmod(int(finite.argmin()), values.shape[1])
            return rows.start + row, column
    return None


def require_finite(block: Block) -> None:
    if (found := _first_non_finite(block.values)) is not None:
        row, column = found
        raise NonFiniteError(
            float(block.values[found]), block.row + row, block.column + int(column)
        )
