"""Products of a few long rows, in tiles and through SciPy's BLAS."""

import numpy as np
from scipy import linalg

from pca_dask.blocks import Array
from pca_dask.kernels.lapack import add_product
from pca_dask.kernels.tiles import spans


def multiply(small: Array, rows: Array) -> Array:
    out = np.empty((len(small), rows.shape[1]), rows.dtype)
    add_product(out, np.ascontiguousarray(small, rows.dtype), rows, beta=0.0)
    return out


def inner(a: Array, b: Array) -> Array:
    """a b' in float64. Long float32 rows are multiplied as they are: their tiles' errors cancel."""
    dtype = a.dtype if a.shape[1] > 40_000 else np.dtype(np.float64)
    total, part = np.zeros((len(a), len(b))), np.empty((len(a), len(b)), dtype)
    for columns in spans(a.shape[1], 2048):
        left, right = (rows[:, columns].astype(dtype, copy=False) for rows in (a, b))
        add_product(part, left, right.T, beta=0.0)
        total += part
    return total


def row_products(rows: Array) -> tuple[Array, Array]:
    """The eigenvalues and eigenvectors of rows rows'."""
    return linalg.eigh(inner(rows, rows), driver="evd", check_finite=False)  # type: ignore[no-any-return]


def orthonormalised(rows: Array) -> Array:
    """The nearest float64 orthonormal rows, for rows that are orthonormal to float32."""
    rows = rows.astype(np.float64)
    mix_in_place(rows, 1.5 * np.eye(len(rows)) - 0.5 * inner(rows, rows))
    return rows


def mix_in_place(rows: Array, mixing: Array) -> None:
    """Overwrite the first rows with mixing rows, without a second copy of them."""
    for columns in spans(rows.shape[1], 2048):
        rows[: len(mixing), columns] = multiply(mixing, rows[:, columns])
