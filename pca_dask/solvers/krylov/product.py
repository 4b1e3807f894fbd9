"""The pass that Krylov repeats: the scatter matrix times a few vectors, in one read."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from pca_dask.blocks import Array, Block, Matrix, is_sparse
from pca_dask.kernels.finite import require_finite
from pca_dask.kernels.lapack import add_product, weighted_sums
from pca_dask.kernels.tiles import Scratch, column_squares, root_weights, shift_into, spans
from pca_dask.solvers.base import OutOfRangeError

TILE_ROWS, TILE_COLUMNS, SPARSE_TILE_ROWS = 256, 8192, 32_768
SHIFTED_ENTRIES = 1 << 22  # the most that is kept shifted between the two products
FLOAT32_ROWS = 4096  # how many rows are added in float32 before the sum moves to float64


@dataclass(frozen=True)
class Product:
    """With B = X - shift: B'B V, and what else the read gives for free."""

    n_rows: int
    weight: float
    product: Array
    energy: Array  # |B v|^2, which checks the rounding in the product
    sums: Array  # of B's columns and of their squares; empty unless asked for
    squares: Array


@dataclass(frozen=True)
class ProductPass:
    vectors: Array  # one a column, in the precision of the arithmetic
    shift: Array
    measure: Any = None  # the type in which to measure the columns, if they are to be
    centre: Array | None = None  # of sparse B, to take from it in the product, but not in the sums

    def summarize(self, blocks: Iterable[Block]) -> Product:
        lane = _Lane(self)
        for block in blocks:
            lane.add(block)
        return lane.finish()

    def merge(self, a: Product, b: Product) -> Product:
        n_rows = a.n_rows + b.n_rows
        return Product(
            n_rows,
            a.weight + b.weight,
            np.add(a.product, b.product, dtype=np.float64 if n_rows > FLOAT32_ROWS else None),
            a.energy + b.energy,
            a.sums + b.sums,
            a.squares + b.squares,
        )


class _Lane:
    def __init__(self, task: ProductPass) -> None:
        self._vectors, self._shift, self._measure = task.vectors, task.shift, task.measure
        self._centre = task.centre
        self._dtype, self._scratch = task.vectors.dtype, Scratch(task.vectors.dtype)
        self._recent = np.zeros(task.vectors.shape, self._dtype)
        self._earlier: Array | None = None
        self._n_rows, self._recent_rows, self._weight = 0, 0, 0.0
        self._energy = np.zeros(task.vectors.shape[1])
        self._sums, self._squares = np.zeros((2, len(task.shift) if task.measure else 0))

    def add(self, block: Block) -> None:
        roots, is_dense = root_weights(block, self._dtype), not is_sparse(block.values)
        for rows in spans(block.values.shape[0], TILE_ROWS if is_dense else SPARSE_TILE_ROWS):
            if self._recent_rows >= FLOAT32_ROWS and self._dtype == np.float32:
                self._flush()
            whole = rows.stop - rows.start == block.values.shape[0]
            values = block.values if whole else block.values[rows]
            add = self._add_dense if is_dense else self._add_sparse
            scores = add(values, None if roots is None else roots[rows])
            self._energy += np.einsum("ij,ij->j", scores, scores, dtype=np.float64)
            self._recent_rows += len(scores)
        self._n_rows += block.values.shape[0]
        self._weight += block.weight
        if not np.isfinite(self._energy.sum() + self._sums.sum()):
            require_finite(block)
            raise OutOfRangeError

    def _add_dense(self, values: Array, roots: Array | None) -> Array:
        """Past the cache, shifting each tile twice is cheaper than keeping a shifted copy."""
        n, keeps = len(values), values.size <= SHIFTED_ENTRIES
        room = self._scratch.shaped(values.size if keeps else n * TILE_COLUMNS)

        def shifted(columns: slice) -> Array:
            start, width = n * columns.start * keeps, columns.stop - columns.start
            tile = room[start : start + n * width].reshape(n, width)
            return shift_into(tile, values[:, columns], self._shift[columns], roots)

        bands, tiles = list(spans(values.shape[1], TILE_COLUMNS)), []
        scores = np.zeros((n, self._vectors.shape[1]), self._dtype)
        for columns in bands:
            tiles.append(tile := shifted(columns))
            add_product(scores, tile, self._vectors[columns])
            if self._measure:
                exact = tile.astype(self._measure, copy=False)
                ones = np.ones(len(tile), exact.dtype) if roots is None else roots
                self._sums[columns] += weighted_sums(ones, exact)
                self._squares[columns] += column_squares(exact)
        for columns, tile in zip(bands, tiles, strict=True):
            add_product(self._recent[columns], (tile if keeps else shifted(columns)).T, scores)
        return scores

    def _add_sparse(self, values: Matrix, roots: Array | None) -> Array:
        values = values.astype(self._dtype, copy=False)
        if self._shift.any():  # only nearly full columns have a shift, so this stays sparse
            from scipy import sparse

            ones = sparse.csr_array(np.ones((values.shape[0], 1), self._dtype))
            values = values - ones @ sparse.csr_array(self._shift[None, :])
        if roots is not None:
            values = _with_data(values, values.data * np.repeat(roots, np.diff(values.indptr)))
        scores: Array = values @ self._vectors
        if self._centre is not None:
            along = np.ones(len(scores)) if roots is None else roots
            scores -= np.outer(along, self._centre @ self._vectors)
            add_product(self._recent, self._centre[:, None], (along @ scores)[None], alpha=-1.0)
        self._recent += values.T @ scores
        if self._measure:
            exact, ones = _with_data(values, values.data.astype(np.float64)), np.ones(len(scores))
            self._sums += (ones if roots is None else roots) @ exact
            exact.data *= exact.data
            self._squares += ones @ exact
        return scores

    def _flush(self) -> None:
        if self._earlier is None:
            self._earlier = self._recent.astype(np.float64)
        else:
            self._earlier += self._recent
        self._recent[...], self._recent_rows = 0, 0

    def finish(self) -> Product:
        if self._earlier is not None:
            self._flush()
        product = self._recent if self._earlier is None else self._earlier
        return Product(self._n_rows, self._weight, product, self._energy, self._sums, self._squares)


def _with_data(values: Matrix, data: Array) -> Matrix:
    return type(values)((data, values.indices, values.indptr), shape=values.shape)
