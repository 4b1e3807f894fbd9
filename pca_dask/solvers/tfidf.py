"""Count the documents that have each word, and weight rows of counts by the result."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from pca_dask.blocks import Array, Block, Layout, Matrix, is_sparse
from pca_dask.kernels.entries import require_counts
from pca_dask.kernels.tiles import Scratch, column_norms, norm, spans
from pca_dask.projection.row_map import FormMap, output_dtype
from pca_dask.solvers.base import ENTRY_SECONDS, Sweep

_TILE_ENTRIES = 1 << 17


def _tile_rows(n_features: int) -> int:
    """Cache-sized, and few enough to be counted in 16 bits."""
    return min(max(_TILE_ENTRIES // n_features, 1), 1 << 15)


@dataclass(frozen=True)
class Frequencies:
    n_documents: int
    with_word: Array

    @property
    def idf(self) -> Array:
        """A word that no document has is weighted as the rarest, so that it stays finite."""
        return np.log(self.n_documents / np.maximum(self.with_word, 1))


@dataclass(frozen=True)
class FrequencyPass:
    n_features: int

    def cost(self, layout: Layout) -> Sweep:
        seconds = layout.nbytes * ENTRY_SECONDS
        return Sweep(seconds, 32 * _TILE_ENTRIES + 12 * self.n_features, 8 * self.n_features)

    def summarize(self, blocks: Iterable[Block]) -> Frequencies:
        n_documents, with_word = 0, np.zeros(self.n_features, np.int64)
        for block in blocks:
            require_counts(block)
            n_documents += block.values.shape[0]
            _count_into(with_word, block.values)
        return Frequencies(n_documents, with_word)

    def merge(self, a: Frequencies, b: Frequencies) -> Frequencies:
        return Frequencies(a.n_documents + b.n_documents, a.with_word + b.with_word)


def _count_into(with_word: Array, values: Matrix) -> None:
    if is_sparse(values):
        for run in spans(values.nnz, _TILE_ENTRIES):
            words, occurs = values.indices[run], values.data[run] > 0  # zeros may be stored
            np.add.at(with_word, words if occurs.all() else words[occurs], 1)
        return
    for rows in spans(len(values), _tile_rows(len(with_word))):
        with_word += (values[rows] > 0).view(np.uint8).sum(axis=0, dtype=np.uint16)


class Weighting(FormMap):
    name = "tfidf"

    def __init__(self, idf: Array, dtype: np.dtype[Any], *, unit_rows: bool) -> None:
        self.dtype, self.row_shape = output_dtype(dtype), idf.shape
        self.scratch_bytes = 32 * max(_TILE_ENTRIES, len(idf))
        # Rows that are rescaled anyway get weights under 1, which cannot overflow.
        self._idf = np.ldexp(idf, -6) if unit_rows else idf
        self._unit_rows, self.record = unit_rows, (idf, unit_rows)

    def __call__(self, block: Block) -> Matrix:
        require_counts(block)
        with np.errstate(over="ignore", under="ignore"):
            return (self._sparse if is_sparse(block.values) else self._dense)(block.values)

    def row_sizes(self, values: Matrix) -> Array:
        return np.diff(values.indptr)

    def _dense(self, counts: Array) -> Array:
        out, scratch = np.empty(counts.shape, self.dtype), Scratch(np.float64)
        for rows in spans(len(counts), _tile_rows(len(self._idf))):
            tile = np.multiply(counts[rows], self._idf, out=scratch.shaped(*out[rows].shape))
            lengths = column_norms(tile.T)[:, None] if self._unit_rows else 1.0
            np.divide(tile, np.where(lengths, lengths, 1), out=out[rows], casting="same_kind")
        return out

    def _sparse(self, counts: Matrix) -> Matrix:
        data, bounds = np.empty(counts.nnz, self.dtype), counts.indptr
        cuts = np.searchsorted(bounds, np.arange(0, counts.nnz, _TILE_ENTRIES))
        for first, last in zip(cuts, [*cuts[1:], len(bounds) - 1], strict=False):
            run = slice(bounds[first], bounds[last])
            weighted = self._idf.take(counts.indices[run])
            weighted *= counts.data[run]
            if self._unit_rows:
                _to_unit_length(weighted, np.diff(bounds[first : last + 1]))
            data[run] = weighted
        return sparse.csr_array((data, counts.indices.copy(), bounds.copy()), counts.shape)


def _to_unit_length(data: Array, sizes: Array) -> None:
    """`data` holds rows of these sizes, one after another."""
    sizes = sizes[sizes > 0]
    starts = np.cumsum(sizes) - sizes
    lengths = np.sqrt(np.add.reduceat(data * data, starts))
    extreme = ~((lengths > 1e-140) & (lengths < 1e140))  # their squares are out of range
    if extreme.any():
        for row in np.flatnonzero(extreme & (np.maximum.reduceat(data, starts) > 0)):
            lengths[row] = norm(data[starts[row] : starts[row] + sizes[row]])
    data /= np.repeat(np.where(lengths, lengths, 1), sizes)
