"""Products of a few long rows, in tiles and through SciPy's BLAS."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
from scipy import linalg

from pca_dask.blocks import Array
from pca_dask.kernels.lapack import add_product
from pca_dask.kernels.threads import (
    WORTH_THREADS,
    blas_threads_for,
    own_threads,
    side_by_side,
    team_size,
)
from pca_dask.kernels.tiles import shares, spans

_TILE_COLUMNS, _MOST_TILE_COLUMNS = 2048, 4096
_RUNS = 16  # of tiles. Fixed, so that sums do not depend on the number of threads


def threads_for_rows(count: int, length: int) -> AbstractContextManager[None]:
    """The best use of the cores for products of so many rows with one another."""
    multiplications = count**2 * length
    if length >= 4 * _TILE_COLUMNS and multiplications >= WORTH_THREADS / 8:
        return own_threads()
    return blas_threads_for(multiplications)


def over_tiles(work: Callable[[slice], Any], length: int) -> Any:
    """Do the work for each tile of columns, and add up in float64 whatever it returns."""
    tiles = list(spans(length, min(max(length // _RUNS, _TILE_COLUMNS), _MOST_TILE_COLUMNS)))

    def run(some: slice) -> Any:
        parts = (work(tile) for tile in tiles[some])
        return sum((part for part in parts if part is not None), np.float64(0))

    return sum(side_by_side(run, shares(len(tiles), _RUNS)))


def multiply(small: Array, rows: Array) -> Array:
    out = np.empty((len(small), rows.shape[1]), rows.dtype)
    small = np.ascontiguousarray(small, rows.dtype)

    def fill(columns: slice) -> None:
        add_product(out[:, columns], small, rows[:, columns], beta=0.0)

    if team_size() > 1:
        over_tiles(fill, rows.shape[1])
    else:
        fill(slice(None))
    return out


def product_type(rows: Array) -> np.dtype[Any]:
    """Long float32 rows are multiplied as they are: their tiles' errors cancel."""
    return rows.dtype if rows.shape[1] > 40_000 else np.dtype(np.float64)


def inner(a: Array, b: Array) -> Array:
    """a b' in float64."""
    dtype = product_type(a)

    def of_tile(columns: slice) -> Array:
        left, right = (rows[:, columns].astype(dtype, copy=False) for rows in (a, b))
        add_product(part := np.empty((len(a), len(b)), dtype), left, right.T, beta=0.0)
        return part

    return over_tiles(of_tile, a.shape[1])  # type: ignore[no-any-return]


def copy_as_unit_rows(out: Array, rows: Array) -> Array:
    """Returns their lengths. `rows` may be in either order."""
    if rows.dtype != out.dtype or not rows.flags.c_contiguous:
        over_tiles(lambda tile: np.copyto(out[:, tile], rows[:, tile]), out.shape[1])
        rows = out
    lengths = np.array([linalg.norm(row, check_finite=False) or 1 for row in rows], out.dtype)

    def scale(some: slice) -> None:
        np.divide(rows[some], lengths[some, None], out=out[some])

    side_by_side(scale, shares(len(rows), team_size()))
    return lengths


def row_products(rows: Array) -> tuple[Array, Array]:
    """The eigenvalues and eigenvectors of rows rows'."""
    return linalg.eigh(inner(rows, rows), driver="evd", check_finite=False)  # type: ignore[no-any-return]


def orthonormalised(rows: Array) -> Array:
    """The nearest float64 orthonormal rows, for rows that are orthonormal to float32."""
    rows = rows.astype(np.float64)
    mix_in_place(rows, 1.5 * np.eye(len(rows)) - 0.5 * inner(rows, rows))
    return rows


def mix_in_place(rows: Array, mixing: Array, first: int = 0) -> None:
    """Overwrite the rows from `first` on with mixing rows, without a second copy of them."""
    mixing = np.ascontiguousarray(mixing, rows.dtype)

    def mix(columns: slice) -> None:
        rows[first : first + len(mixing), columns] = multiply(mixing, rows[:, columns])

    over_tiles(mix, rows.shape[1])
