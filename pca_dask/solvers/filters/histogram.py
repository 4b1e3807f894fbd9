"""Count rows by class and by each feature's bin, for the mutual information of single features."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy import special

from pca_dask.blocks import Array, Block, Layout, Matrix, is_sparse
from pca_dask.kernels.tiles import spans
from pca_dask.readers.labels import Labels
from pca_dask.solvers.base import ENTRY_SECONDS, Sweep
from pca_dask.solvers.filters.search import Evidence

_TILE_ENTRIES = 1 << 16
_NARROW = 128


@dataclass(frozen=True)
class Histogram:
    cells: Array  # features by bins by classes, without the zeros that sparse blocks leave out


def histogram_cost(layout: Layout, labels: Labels, n_bins: int) -> Sweep:
    (n, d), size = layout.shape, _count_dtype(labels).itemsize
    cells = d * n_bins * len(labels.classes) * size
    seconds = 20 * ENTRY_SECONDS * n * d * (layout.density or 1)
    return Sweep(seconds, cells + 48 * max(_TILE_ENTRIES, d), cells)


def _count_dtype(labels: Labels) -> np.dtype[np.signedinteger]:
    return np.dtype(np.int32 if len(labels.codes) < 2**31 else np.int64)


@dataclass(frozen=True)
class HistogramPass:
    labels: Labels
    edges: Array  # bins - 1 by features

    def cost(self, layout: Layout) -> Sweep:
        return histogram_cost(layout, self.labels, len(self.edges) + 1)

    def summarize(self, blocks: Iterable[Block]) -> Histogram:
        shape = self.edges.shape[1], len(self.edges) + 1, len(self.labels.classes)
        cells = np.zeros(shape, _count_dtype(self.labels))
        flat, one = cells.reshape(-1), cells.dtype.type(1)
        for block in blocks:
            values, codes = block.values, self.labels.codes[block.rows]
            locate = self._sparse_cells if is_sparse(values) else self._dense_cells
            for found in locate(values, codes):
                np.add.at(flat, found, one)
        return Histogram(cells)

    def merge(self, a: Histogram, b: Histogram) -> Histogram:
        return Histogram(a.cells + b.cells)

    def _dense_cells(self, values: Array, codes: Array) -> Iterable[Array]:
        d, n_classes = values.shape[1], len(self.labels.classes)
        firsts = np.arange(d) * (len(self.edges) + 1) * n_classes
        for rows in spans(len(values), max(_TILE_ENTRIES // d, 1)):
            # NumPy is fast along the contiguous axis, so that must be the long one.
            tile = np.asarray(values[rows], self.edges.dtype, "F" if d < _NARROW else "C")
            bins, above = np.zeros_like(tile, np.uint8), np.empty_like(tile, bool)
            for edge in self.edges:
                bins += np.greater(tile, edge, out=above).view(np.uint8)
            found = np.multiply(bins, n_classes, dtype=np.intp)
            found += firsts
            found += codes[rows, None].astype(np.intp)
            yield found.ravel("K")

    def _sparse_cells(self, values: Matrix, codes: Array) -> Iterable[Array]:
        n_bins, n_classes = len(self.edges) + 1, len(self.labels.classes)
        codes = np.repeat(codes, np.diff(values.indptr))
        for run in spans(values.nnz, _TILE_ENTRIES):
            columns, data = values.indices[run].astype(np.intp), values.data[run]
            bins, above = np.zeros(len(data), np.uint8), np.empty(len(data), bool)
            for edge in self.edges:
                if not np.greater(data, edge.take(columns), out=above).any():
                    break
                bins += above.view(np.uint8)
            yield (columns * n_bins + bins) * n_classes + codes[run]

    def information(self, histogram: Histogram) -> Evidence:
        """Each feature's mutual information with the label, in nats, and the G-test of it."""
        d, n_bins, n_classes = histogram.cells.shape
        counts, (nats, used) = self.labels.counts, np.empty((2, d))
        for part in spans(d, max(_TILE_ENTRIES // (n_bins * n_classes), 1)):
            joint = histogram.cells[part].astype(np.float64)
            zero_bins = (self.edges[:, part] < 0).sum(axis=0)
            joint[np.arange(len(joint)), zero_bins] += counts - joint.sum(axis=1)
            in_bins = joint.sum(axis=2, keepdims=True)
            independent = in_bins / counts.sum() * counts
            nats[part] = special.rel_entr(joint, independent).sum(axis=(1, 2)) / counts.sum()
            used[part] = np.count_nonzero(in_bins, axis=(1, 2))
        nats = np.where(used > 1, np.maximum(nats, 0), 0)
        dof = np.maximum(used - 1, 1) * (n_classes - 1)
        return Evidence(nats, special.chdtrc(dof, 2 * counts.sum() * nats))
