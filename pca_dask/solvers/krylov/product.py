"""The pass that Krylov repeats: the scatter matrix times a few vectors, in one read."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from pca_dask.blocks import Array, Block, Matrix, is_sparse, with_data
from pca_dask.kernels.finite import require_finite
from pca_dask.kernels.lapack import add_product, weighted_sums
from pca_dask.kernels.threads import side_by_side, team_size
from pca_dask.kernels.tiles import Scratch, column_squares, root_weights, shares, shift_into, spans
from pca_dask.solvers.base import OutOfRangeError

TILE_ROWS, TILE_COLUMNS, SPARSE_TILE_ROWS = 256, 8192, 32_768
MEASURED_COLUMNS = 2048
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
    centre: Array | None = None  # to take from B too, by way of the scores, but not in the sums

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
        self._dtype = task.vectors.dtype
        self._scratches = [Scratch(self._dtype) for _ in range(team_size())]
        self._recent = np.zeros(
            task.vectors.shape, self._dtype, "F" if np.isfortran(task.vectors) else "C"
        )
        self._earlier: Array | None = None
        self._n_rows, self._recent_rows, self._weight = 0, 0, 0.0
        self._energy, self._score_sums = np.zeros((2, task.vectors.shape[1]))
        if task.centre is not None:
            self._centre_score = weighted_sums(task.centre, task.vectors)
        self._sums, self._squares = np.zeros((2, len(task.shift) if task.measure else 0))

    def add(self, block: Block) -> None:
        roots, is_dense = root_weights(block, self._dtype), not is_sparse(block.values)
        step = TILE_ROWS if is_dense else _sparse_rows(block.values)
        for rows in spans(block.values.shape[0], step):
            if self._recent_rows >= FLOAT32_ROWS and self._dtype == np.float32:
                self._flush()
            values = block.values[rows] if is_dense else _rows_of(block.values, rows)
            add = self._add_dense if is_dense else self._add_sparse
            add(values, None if roots is None else roots[rows])
            self._recent_rows += values.shape[0]
        self._n_rows += block.values.shape[0]
        self._weight += block.weight
        if not np.isfinite(self._energy.sum() + self._sums.sum()):
            require_finite(block)
            raise OutOfRangeError

    def _add_dense(self, values: Array, roots: Array | None) -> None:
        each = shares(values.shape[1], team_size())
        parts = [
            _ShiftedTiles(values, self._shift, roots, columns, scratch)
            for columns, scratch in zip(each, self._scratches, strict=False)
        ]
        scores: Array = reduce(np.add, side_by_side(self._scores_of, parts))
        self._centre_scores(scores, roots, slice(None))

        def add_to_sum(tiles: _ShiftedTiles) -> None:
            for columns, tile in tiles:
                add_product(self._recent[columns], tile.T, scores)

        side_by_side(add_to_sum, parts)
        self._energy += _energy(scores)

    def _scores_of(self, tiles: "_ShiftedTiles") -> Array:
        scores = np.zeros((len(tiles.values), self._vectors.shape[1]), self._dtype)
        for columns, tile in tiles:
            add_product(scores, tile, self._vectors[columns])
            if self._measure:
                self._add_measures(tile, columns, tiles.roots)
        return scores

    def _add_measures(self, tile: Array, columns: slice, roots: Array | None) -> None:
        roots = np.ones(len(tile)) if roots is None else roots
        for part in spans(tile.shape[1], MEASURED_COLUMNS):
            exact = tile[:, part].astype(self._measure, copy=False)
            self._sums[columns][part] += weighted_sums(roots, exact)
            self._squares[columns][part] += column_squares(exact)

    def _add_sparse(self, values: Matrix, roots: Array | None) -> None:
        values = values.astype(self._dtype, copy=False)
        if self._shift.any():  # only nearly full columns have a shift, so this stays sparse
            from scipy import sparse

            ones = sparse.csr_array(np.ones((values.shape[0], 1), self._dtype))
            values = values - ones @ sparse.csr_array(self._shift[None, :])
        if roots is not None:
            values = with_data(values, values.data * np.repeat(roots, np.diff(values.indptr)))

        def add_to_sum(some: slice) -> None:
            vectors, recent = self._vectors[:, some], self._recent[:, some]
            scores: Array = values @ vectors
            self._centre_scores(scores, roots, some)
            recent += values.T @ scores
            self._energy[some] += _energy(scores)

        side_by_side(add_to_sum, shares(self._vectors.shape[1], team_size()))
        if self._measure:
            exact = with_data(values, values.data.astype(np.float64))
            ones = np.ones(values.shape[0])
            self._sums += (ones if roots is None else roots) @ exact
            exact.data *= exact.data
            self._squares += ones @ exact

    def _centre_scores(self, scores: Array, roots: Array | None, some: slice) -> None:
        if self._centre is not None:
            along = np.ones(len(scores)) if roots is None else roots
            scores -= np.outer(along, self._centre_score[some])
            self._score_sums[some] += np.einsum("i,ij->j", along, scores, dtype=np.float64)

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
        if self._centre is not None:
            centre, sums = (a.astype(product.dtype) for a in (self._centre, self._score_sums))
            add_product(product, centre[:, None], sums[None], alpha=-1.0)
        return Product(self._n_rows, self._weight, product, self._energy, self._sums, self._squares)


class _ShiftedTiles:
    """Some of a block's columns. Past the cache, shifting twice is cheaper than keeping a copy."""

    def __init__(
        self, values: Array, shift: Array, roots: Array | None, columns: slice, scratch: Scratch
    ) -> None:
        self.values, self.roots, self._shift, self._first = values, roots, shift, columns.start
        self._width, self._keeps = columns.stop - columns.start, values.size <= SHIFTED_ENTRIES
        self._step = self._width if self._keeps else TILE_COLUMNS
        self._room = scratch.shaped(len(values) * self._step)
        self._are_shifted = False
        suits_blas = values.dtype == self._room.dtype and values.flags.c_contiguous
        self._is_plain = suits_blas and values.flags.aligned and roots is None and not shift.any()

    def __iter__(self) -> Iterator[tuple[slice, Array]]:
        n = len(self.values)
        if self._is_plain:
            columns = slice(self._first, self._first + self._width)
            yield columns, self.values[:, columns]
            return
        for band in spans(self._width, self._step):
            columns = slice(self._first + band.start, self._first + band.stop)
            tile = self._room[: n * (band.stop - band.start)].reshape(n, -1)
            if not self._are_shifted:
                shift_into(tile, self.values[:, columns], self._shift[columns], self.roots)
            yield columns, tile
        self._are_shifted = self._keeps


def _sparse_rows(values: Matrix) -> int:
    """SciPy adds a column's terms one by one, so long tiles round badly. Short ones are slow."""
    for_100_a_column = 100 * math.prod(values.shape) // max(values.nnz, 1)
    return int(np.clip(for_100_a_column, FLOAT32_ROWS, SPARSE_TILE_ROWS))


def _energy(scores: Array) -> Array:
    return np.einsum("ij,ij->j", scores, scores, dtype=np.float64)


def _rows_of(values: Matrix, rows: slice) -> Matrix:
    """SciPy's own slice looks at every entry."""
    bounds = values.indptr[rows.start : rows.stop + 1]
    entries, shape = slice(bounds[0], bounds[-1]), (len(bounds) - 1, values.shape[1])
    return type(values)((values.data[entries], values.indices[entries], bounds - bounds[0]), shape)
