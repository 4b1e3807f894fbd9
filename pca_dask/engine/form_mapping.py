"""Apply a function of rows that keeps sparse input sparse, lazily or in memory."""

import uuid
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from pca_dask.blocks import ROWS, Array, Block, Layout, Matrix, is_sparse
from pca_dask.engine.executors import Threads
from pca_dask.engine.passes import Passes
from pca_dask.engine.schedule import Schedule
from pca_dask.features import Features
from pca_dask.kernels.entries import EntryError
from pca_dask.readers.source import Reader, Source
from pca_dask.solvers.form_map import FormMap


def stacked(parts: list[Matrix]) -> Matrix:
    if len(parts) == 1:
        return parts[0]
    return sparse.vstack(parts, format="csr") if is_sparse(parts[0]) else np.concatenate(parts)


def result_bytes(layout: Layout, row_map: FormMap) -> float:
    """The most that one row of the result takes, on average."""
    (width,), size = row_map.row_shape, row_map.dtype.itemsize
    if layout.density is None:
        return width * size
    return min(layout.density * layout.n_features, width) * (size + 4)


class SameFormSource(Source):
    """The results as a source of their own, so that a fit or a write can run them on lanes."""

    def __init__(self, inner: Source, row_map: FormMap, schedule: Schedule) -> None:
        self._inner, self._map, self._schedule = inner, row_map, schedule
        self.features, self.paths = Features(row_map.row_shape), inner.paths
        layout, (width,), size = (
            inner.layout,
            row_map.row_shape,
            result_bytes(inner.layout, row_map),
        )
        one_band = layout.reader_bytes(ROWS, schedule.step) + size * schedule.step
        self.layout = Layout(
            layout.n_samples,
            width,
            row_map.dtype,
            (schedule.step, width),
            layout.density and min(layout.density * layout.n_features / width, 1),
            block_copies=2,
            fixed_bytes=one_band + row_map.scratch_bytes,
            read_rate=layout.read_rate * size / (layout.band_bytes(ROWS, 1) + size),
        )

    def reader(self) -> Reader:
        read, layout = self._inner.reader(), self._inner.layout

        def mapped(band: slice, columns: slice) -> Matrix:
            result = self._map(Block(read(band, slice(0, layout.n_features)), band.start))
            whole = columns.stop - columns.start == self.layout.n_features
            return result if whole else result[:, columns].copy()  # so that the rest is freed

        def read_mapped(rows: slice, columns: slice) -> Matrix:
            bands = self._schedule.bands(rows.start, rows.stop, layout.chunk_shape[ROWS])
            return stacked([mapped(band, columns) for band in list(bands) or [rows]])

        return read_mapped


def map_dask_blocks(array: Any, row_map: FormMap) -> Any:
    from pca_dask.readers.dask_array import as_block, whole_rows

    empty = np.empty((0, 0), row_map.dtype)
    meta = sparse.csr_array(empty) if is_sparse(array._meta) else empty
    array, token = whole_rows(array), uuid.uuid4().hex
    job = row_map, np.cumsum((0, *array.chunks[ROWS]))
    return array.map_blocks(
        _map_dask_block,
        as_block(job, f"pca-map-{token}"),
        name=f"pca-{row_map.name}-{token}",
        chunks=(array.chunks[ROWS], row_map.row_shape),
        meta=meta,
    )


def _map_dask_block(values: Any, job: Array, block_id: Any = None) -> Matrix:
    from pca_dask.readers.dask_array import as_matrix

    row_map, starts = job.item()
    start = starts[block_id[ROWS]]
    try:
        return row_map(Block(as_matrix(values), int(np.nan_to_num(start))))
    except EntryError as error:
        if np.isnan(start):
            raise EntryError(f"In Dask block {block_id[ROWS]}: {error}") from None
        raise


@dataclass(frozen=True)
class _EachBlock:
    action: Callable[[Block], None]

    def summarize(self, blocks: Iterable[Block]) -> None:
        for block in blocks:
            self.action(block)

    def merge(self, a: None, b: None) -> None:
        return None


def map_sparse_now(source: Source, row_map: FormMap, schedule: Schedule) -> Matrix:
    """For sparse input in memory. Rows are measured first: stacking would hold the result twice."""
    shape, passes = (source.layout.shape[ROWS], *row_map.row_shape), Passes(source, Threads())
    bounds = np.zeros(shape[ROWS] + 1, np.int64)

    def measure(block: Block) -> None:
        bounds[1:][block.rows] = row_map.row_sizes(block.values)

    def fill(block: Block) -> None:
        result, run = row_map(block), slice(bounds[block.rows.start], bounds[block.rows.stop])
        data[run], indices[run] = result.data, result.indices

    passes.run(_EachBlock(measure), schedule, "measuring rows")
    np.cumsum(bounds, out=bounds)
    index = np.int32 if max(*shape, bounds[-1]) < 2**31 else np.int64
    data, indices = np.empty(bounds[-1], row_map.dtype), np.empty(bounds[-1], index)
    passes.run(_EachBlock(fill), schedule, row_map.name)
    return sparse.csr_array((data, indices, bounds.astype(index)), shape)
