"""Bins of equal frequency for each column of a sample.

They depend on order alone, so outliers and units do not move them. A value that fills more than
a bin counts as one bin, which leaves the others for the rest of the column.
"""

import numpy as np

from pca_dask.blocks import Array, Matrix, is_sparse
from pca_dask.kernels.tiles import fits_float32, spans

_BATCH_ENTRIES = 1 << 16
SCRATCH_BYTES = 128 * _BATCH_ENTRIES


def bin_edges(sample: Matrix, n_bins: int) -> Array:
    """Sorted edges, n_bins - 1 for each column. A value's bin is the number of edges below it."""
    (n, d), dtype = sample.shape, np.float32 if fits_float32(sample.dtype) else np.float64
    edges = np.full((d, n_bins - 1), np.inf, dtype)
    if is_sparse(sample):
        sample = sample.tocsc()
        cuts = np.searchsorted(
            sample.indptr + np.arange(d + 1), np.arange(0, sample.nnz + d, _BATCH_ENTRIES)
        )
        batches = map(slice, np.unique(cuts), np.unique([*cuts[1:], d]))
    else:
        batches = spans(d, max(_BATCH_ENTRIES // n, 1))  # type: ignore[assignment]
    for columns in batches:
        _place_edges(edges[columns], *_distinct_values(sample[:, columns].astype(dtype)))
    edges.sort(axis=1)
    return edges


def _distinct_values(sample: Matrix) -> tuple[Array, Array, Array]:
    """Each column's distinct values in order, as (column, value, how often)."""
    n, d = sample.shape
    if is_sparse(sample):
        stored = np.diff(sample.indptr)
        zeros = np.flatnonzero(stored < n)
        columns = np.concatenate([np.repeat(np.arange(d), stored), zeros])
        values = np.concatenate([sample.data, np.zeros(len(zeros), sample.dtype)])
        counts = np.concatenate([np.ones(sample.nnz), n - stored[zeros]])
        order = np.lexsort((values, columns))
        columns, values, counts = columns[order], values[order], counts[order]
    else:
        columns, values = np.repeat(np.arange(d), n), np.sort(sample.T.copy()).ravel()
        counts = np.ones(len(values))
    changes = (values[1:] != values[:-1]) | (columns[1:] != columns[:-1])
    starts = np.flatnonzero(np.concatenate([[True], changes]))
    return columns[starts], values[starts], np.add.reduceat(counts, starts)


def _bin_sizes(columns: Array, counts: Array, n_bins: int) -> Array:
    """The size at which a column fills its bins, if no value counts for more than one bin."""
    sizes = np.bincount(columns, counts) / n_bins
    while True:
        heavy = counts > sizes[columns]
        light_bins = n_bins - np.bincount(columns, heavy)
        smaller = np.bincount(columns, counts * ~heavy) / np.maximum(light_bins, 1)
        if not (smaller < sizes).any():
            return sizes
        sizes = np.minimum(sizes, smaller)


def _place_edges(edges: Array, columns: Array, values: Array, counts: Array) -> None:
    n_bins, distinct = edges.shape[1] + 1, np.bincount(columns)
    last = np.cumsum(distinct) - 1
    first, few = last - distinct + 1, distinct <= n_bins
    counts = np.where(few[columns], 1, counts)
    sizes = np.where(few, 1, _bin_sizes(columns, counts, n_bins))[columns]
    widths = np.minimum(counts / sizes, 1)
    ends = np.cumsum(widths)
    middles = ends - widths / 2 - (ends - widths)[first][columns]
    bins = np.minimum((middles + 1e-7).astype(np.intp), n_bins - 1)  # rounding must not break ties
    tops = np.flatnonzero((bins[1:] > bins[:-1]) & (columns[1:] == columns[:-1]))
    edges[columns[tops], bins[tops]] = values[tops]
    # Spare bins catch values beyond the sample's, such as a rare word's counts.
    above, below = distinct < n_bins, distinct < n_bins - 1
    edges[above, distinct[above] - 1] = values[last[above]]
    edges[below, -1] = np.nextafter(values[first[below]], -np.inf)
