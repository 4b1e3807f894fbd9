"""The scatter of features between classes and in all, from one read."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from pca_dask.blocks import Array, Block, Layout, Matrix, is_sparse
from pca_dask.errors import DataError
from pca_dask.kernels.entries import require_numbers
from pca_dask.kernels.tiles import Scratch, column_squares, rough_mean, shift_into, spans
from pca_dask.readers.labels import Labels
from pca_dask.solvers.base import ENTRY_SECONDS, PRODUCT_FLOPS, Precision, Sweep
from pca_dask.solvers.covariance import Scatter, ScatterLane, ScatterPass

_TILE_ENTRIES = 1 << 17
_FEW_CLASSES = 16


@dataclass(frozen=True)
class ClassSums:
    """Taken about `shift`, a point among the rows, so that a large mean costs no digits."""

    counts: Array
    shift: Array
    sums: Array  # classes by features
    squares: Array

    @property
    def total(self) -> Array:
        """Each feature's scatter about its mean."""
        sums = self.sums.sum(axis=0)
        return np.maximum(self.squares - sums * (sums / self.counts.sum()), 0)

    @property
    def between(self) -> Array:
        """A row for each class. The scatter between the classes is between' between."""
        rows = self.sums / self.counts[:, None]
        rows -= self.sums.sum(axis=0) / self.counts.sum()
        rows *= np.sqrt(self.counts)[:, None]
        return rows

    def require_in_range(self, *, small_too: bool = True) -> None:
        tiny = small_too & (self.squares < 1e-280) & self.sums.any(axis=0)
        for column in np.flatnonzero(tiny | ~(self.squares < 1e280))[:1]:
            raise DataError(
                f"The squares of column {column} (counting from 0) are beyond the range of "
                "float64. Rescale it: the selection does not depend on units."
            )


@dataclass(frozen=True)
class ClassSumPass:
    labels: Labels
    n_features: int

    def cost(self, layout: Layout) -> Sweep:
        d, size = self.n_features, 8 * self.n_features * (len(self.labels.classes) + 2)
        touches = 5 if layout.density is None else 20 * layout.density
        seconds = touches * ENTRY_SECONDS * layout.shape[0] * d
        return Sweep(seconds, 2 * size + 64 * max(_TILE_ENTRIES, d), size)

    def summarize(self, blocks: Iterable[Block]) -> ClassSums:
        found, scratch = None, Scratch(np.float64)
        for block in blocks:
            found = found or self._empty(block)
            codes = self.labels.codes[block.rows]
            np.add(found.counts, np.bincount(codes, minlength=len(found.counts)), out=found.counts)
            if is_sparse(block.values):
                _add_sparse(found, block.values, codes, scratch)
            else:
                _add_dense(found, block.values, codes, scratch)
            if not np.isfinite(found.squares).all():
                require_numbers(block)
                found.require_in_range(small_too=False)
        assert found is not None
        return found

    def _empty(self, block: Block) -> ClassSums:
        shift, n_classes = rough_mean(block), len(self.labels.classes)
        if is_sparse(block.values):  # a column with many zeros has no large mean
            stored = np.bincount(block.values.indices, minlength=self.n_features)
            shift[stored <= block.values.shape[0] / 2] = 0
        sums = np.zeros((n_classes, self.n_features))
        return ClassSums(np.zeros(n_classes), shift, sums, np.zeros(self.n_features))

    def merge(self, a: ClassSums, b: ClassSums) -> ClassSums:
        delta = b.shift - a.shift
        sums = np.outer(b.counts, delta)
        sums += a.sums
        sums += b.sums
        moved = delta * (2 * b.sums.sum(axis=0) + b.counts.sum() * delta)
        return ClassSums(a.counts + b.counts, a.shift, sums, a.squares + b.squares + moved)


def _add_dense(
    found: ClassSums,
    values: Matrix,
    codes: Array,
    scratch: Scratch,
    columns: slice | Array = slice(None),
) -> None:
    (n, d), shift = values.shape, found.shift[columns]
    for rows in spans(n, max(min(_TILE_ENTRIES // d, 4096), 1)):
        tile = shift_into(scratch.shaped(rows.stop - rows.start, d), values[rows], shift)
        found.squares[columns] += column_squares(tile)
        present, members = _membership(codes[rows], len(found.counts))
        cells = (present, columns) if isinstance(columns, slice) else np.ix_(present, columns)
        found.sums[cells] += members.dot(tile)


def _membership(codes: Array, n_classes: int) -> tuple[Array, Matrix]:
    """The classes that occur, and a matrix of ones that adds up the rows of each."""
    present = np.flatnonzero(np.bincount(codes, minlength=n_classes))
    if len(present) <= _FEW_CLASSES:
        return present, (present[:, None] == codes).astype(np.float64)
    places, n = np.searchsorted(present, codes), len(codes)
    return present, sparse.csc_array((np.ones(n), places, np.arange(n + 1)), (len(present), n))


def _add_sparse(found: ClassSums, values: Matrix, codes: Array, scratch: Scratch) -> None:
    shifted = found.shift != 0
    if shifted.any():
        _add_dense(found, values[:, shifted], codes, scratch, np.flatnonzero(shifted))
    codes = np.repeat(codes, np.diff(values.indptr))
    for run in spans(values.nnz, _TILE_ENTRIES):
        columns = values.indices[run].astype(np.intp)
        data = np.multiply(values.data[run], ~shifted[columns], dtype=np.float64)
        np.add.at(found.squares, columns, data * data)
        np.add.at(found.sums.reshape(-1), codes[run].astype(np.intp) * len(shifted) + columns, data)


@dataclass(frozen=True)
class ClassScatter:
    sums: ClassSums
    scatters: tuple[Scatter, ...]  # of all rows, or one for each class


@dataclass(frozen=True)
class ClassScatterPass:
    sums: ClassSumPass
    by_class: bool

    @property
    def n_matrices(self) -> int:
        return len(self.sums.labels.classes) if self.by_class else 1

    def cost(self, layout: Layout) -> Sweep:
        (n, d), sums = layout.shape, self.sums.cost(layout)
        size, tiles = 8 * d * d * self.n_matrices, 8 * max(2048 * d, 1 << 18)
        tiles = min(tiles, 8 * n * d) * (1 + (layout.density is not None) + self.by_class)
        return Sweep(
            sums.seconds + n * d * (d / PRODUCT_FLOPS + 3 * ENTRY_SECONDS),
            sums.lane_bytes + size + tiles + 3000 * d * self.n_matrices,
            sums.summary_bytes + size,
            good_step=min(n, 2048),
        )

    def summarize(self, blocks: Iterable[Block]) -> ClassScatter:
        d, scratch = self.sums.n_features, Scratch(np.float64)  # the lanes take turns with it
        lanes = [ScatterLane(d, Precision.DOUBLE, scratch) for _ in range(self.n_matrices)]

        def scattered() -> Iterator[Block]:
            for block in blocks:
                yield block  # to the sums first, which check it
                for index, part in self._parts(block):
                    lanes[index].add(part)

        return ClassScatter(self.sums.summarize(scattered()), tuple(map(ScatterLane.finish, lanes)))

    def _parts(self, block: Block) -> Iterator[tuple[int, Block]]:
        if not self.by_class:
            yield 0, block
            return
        codes = self.sums.labels.codes[block.rows]
        for code in np.unique(codes):
            members = np.flatnonzero(codes == code)
            yield from (
                (code, Block(block.values[members[run]])) for run in spans(len(members), 2048)
            )

    def merge(self, a: ClassScatter, b: ClassScatter) -> ClassScatter:
        merge = ScatterPass(self.sums.n_features, Precision.DOUBLE).merge
        return ClassScatter(
            self.sums.merge(a.sums, b.sums), tuple(map(merge, a.scatters, b.scatters))
        )
