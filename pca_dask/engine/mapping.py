"""Apply a function of rows to a source, without reading it yet."""

import math
import uuid
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pca_dask.blocks import ROWS, Array, Block, Layout
from pca_dask.engine.executors import Threads
from pca_dask.engine.passes import Passes
from pca_dask.engine.schedule import Schedule
from pca_dask.errors import NonFiniteError
from pca_dask.features import Features
from pca_dask.kernels.threads import blas_threads
from pca_dask.projection import Reconstruction, RowMap
from pca_dask.readers.lazy import as_dask
from pca_dask.readers.source import LabelReader, Reader, Source
from pca_dask.storage.records import digest

_LARGEST_BLOCK = 64e6


def row_bytes(row_map: RowMap) -> int:
    return max(math.prod(row_map.row_shape), 1) * row_map.dtype.itemsize


class MappedSource(Source):
    """The results as a source of their own, so that a write can run them on lanes."""

    def __init__(self, inner: Source, row_map: RowMap, schedule: Schedule) -> None:
        self._inner, self._map, self._schedule = inner, row_map, schedule
        self.features, self.paths = Features(row_map.row_shape), inner.paths
        if isinstance(row_map, Reconstruction):
            self.features = row_map.model.features
        layout, width = inner.layout, math.prod(row_map.row_shape)
        rows = min(schedule.step, max(1, int(_LARGEST_BLOCK / row_bytes(row_map))))
        self.layout = Layout(
            layout.n_samples,
            width,
            row_map.dtype,
            (rows, width),
            block_copies=2,
            fixed_bytes=layout.reader_bytes(ROWS, schedule.step) + row_map.scratch_bytes,
            read_rate=layout.read_rate
            * row_bytes(row_map)
            / (layout.band_bytes(ROWS, 1) + row_bytes(row_map)),
        )

    def reader(self) -> Reader:
        read, layout = self._inner.reader(), self._inner.layout

        def mapped(band: slice) -> Array:
            block = Block(read(band, slice(0, layout.n_features)), band.start)
            return np.reshape(self._map(block), (band.stop - band.start, self.layout.n_features))

        def read_mapped(rows: slice, columns: slice) -> Array:
            bands = self._schedule.bands(rows.start, rows.stop, layout.chunk_shape[ROWS])
            with blas_threads(1):
                parts = [mapped(band) for band in bands]
            if len(parts) != 1:
                parts = [
                    np.concatenate([np.empty((0, self.layout.n_features), self._map.dtype), *parts])
                ]
            return parts[0][:, columns]

        return read_mapped

    def fingerprint(self) -> str | None:
        stamp, model = self._inner.fingerprint(), getattr(self._map, "model", None)
        if stamp is None or model is None:
            return None
        return digest((self.paths, stamp, self._map.name, model))

    def label_reader(self) -> LabelReader:
        return self._inner.label_reader()


def map_lazily(source: Any, row_map: RowMap, schedule: Schedule, memory_limit: Any) -> Any:
    if source.layout.has_graph:
        return _map_blocks(source.array, row_map)
    mapped = MappedSource(source, row_map, schedule)
    mapped.memory_limit = memory_limit
    return as_dask(mapped, row_map.name, mapped.layout.chunk_shape[ROWS])


def _map_blocks(array: Any, row_map: RowMap) -> Any:
    from pca_dask.readers.dask_array import as_block, whole_rows

    array = whole_rows(array)
    most = max(1, int(_LARGEST_BLOCK / row_bytes(row_map)))
    if max(array.chunks[ROWS]) > 2 * most:
        array = array.rechunk({ROWS: most})
    starts = np.cumsum((0, *array.chunks[ROWS]))
    token, shape = uuid.uuid4().hex, row_map.row_shape
    return array.map_blocks(
        _map_block,
        as_block((row_map, starts), f"pca-model-{token}"),
        name=f"pca-{row_map.name}-{token}",
        chunks=(array.chunks[ROWS], *shape),
        drop_axis=[] if shape else [1],
        new_axis=list(range(2, len(shape) + 1)) or None,
        meta=np.empty((0,) * (len(shape) + 1), row_map.dtype),
    )


def _map_block(values: Any, job: Array, block_id: Any = None) -> Any:
    from pca_dask.readers.dask_array import as_matrix

    row_map, starts = job.item()
    start = starts[block_id[ROWS]]
    try:
        with blas_threads(1):
            return row_map(Block(as_matrix(values), 0 if np.isnan(start) else int(start)))
    except NonFiniteError as error:
        context = f" of Dask block {block_id[ROWS]}" if np.isnan(start) else ""
        raise NonFiniteError(error.value, error.row, error.column, context, error.feature) from None


@dataclass(frozen=True)
class _FillPass:
    row_map: RowMap
    out: Array

    def summarize(self, blocks: Iterable[Block]) -> None:
        for block in blocks:
            self.out[block.rows] = self.row_map(block)

    def merge(self, a: None, b: None) -> None:
        return None


def map_now(source: Source, row_map: RowMap, schedule: Schedule) -> Array:
    """For input in memory, whose result is in memory too."""
    out = np.empty((source.layout.shape[ROWS], *row_map.row_shape), row_map.dtype)
    schedule = replace(schedule, step=min(schedule.step, max(1, int(8e6 / row_bytes(row_map)))))
    Passes(source, Threads()).run(_FillPass(row_map, out), schedule, row_map.name)
    return out
