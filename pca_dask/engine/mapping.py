"""Apply a function of rows to a source that has a reader, without reading it yet."""

from dataclasses import replace
from typing import Any

from pca_dask.blocks import ROWS, Block, Layout, Matrix, stacked
from pca_dask.engine.schedule import Schedule
from pca_dask.kernels.threads import blas_threads
from pca_dask.projection.row_map import RowMap
from pca_dask.readers.lazy import as_dask
from pca_dask.readers.source import LabelReader, Reader, Source
from pca_dask.storage.records import digest

_FAIR_BLOCK, LARGEST_BLOCK = 16e6, 64e6  # bytes


class MappedSource(Source):
    """The results as a source of their own, so that a fit or a write can run them on lanes."""

    def __init__(self, inner: Source, row_map: RowMap, schedule: Schedule) -> None:
        self._inner, self._map = inner, row_map
        self.features, self.paths = row_map.features, inner.paths
        layout, size = inner.layout, row_map.row_bytes(inner.layout)
        chunk = layout.chunk_shape[ROWS]  # results may be far wider than what is read for them
        fair = chunk * max(1, int(_FAIR_BLOCK / size / chunk))
        schedule = replace(schedule, step=min(schedule.step, fair))
        rows = min(schedule.step, max(1, int(LARGEST_BLOCK / size)))
        self._schedule, self._most_rows = schedule, rows
        reading = layout.reader_bytes(ROWS, schedule.step)
        self.layout = Layout(
            layout.n_samples,
            row_map.width,
            row_map.dtype,
            (rows, row_map.width),
            row_map.density(layout),
            block_copies=2,
            fixed_bytes=reading + size * rows + row_map.scratch_bytes,
            read_rate=layout.read_rate * size / (layout.band_bytes(ROWS, 1) + size),
        )

    def reader(self) -> Reader:
        read, layout = self._inner.reader(), self._inner.layout

        def read_mapped(rows: slice, columns: slice) -> Matrix:
            parts = []
            bands = self._schedule.bands(rows.start, rows.stop, layout.chunk_shape[ROWS])
            with blas_threads(1):
                for band in list(bands) or [rows]:
                    block = Block(read(band, slice(0, layout.n_features)), band.start)
                    parts += self._results(block, columns)
            return stacked(parts)

        return read_mapped

    def _results(self, block: Block, columns: slice) -> list[Matrix]:
        """A band of columns is cut from a few rows at a time, so that the rest is never held."""
        n_rows, width = block.values.shape[0], self.layout.n_features
        if columns.stop - columns.start == width:
            return [self._flat(block)]
        starts = range(0, max(n_rows, 1), self._most_rows)
        parts = (block.part(slice(start, start + self._most_rows)) for start in starts)
        return [self._flat(part)[:, columns].copy() for part in parts]

    def _flat(self, block: Block) -> Matrix:
        return self._map(block).reshape(block.values.shape[0], self.layout.n_features)

    def fingerprint(self) -> str | None:
        stamp = self._inner.fingerprint()
        return stamp and digest((self.paths, stamp, self._map.name, self._map.record))

    def label_reader(self) -> LabelReader:
        return self._inner.label_reader()


def map_lazily(source: Source, row_map: RowMap, schedule: Schedule, memory_limit: Any) -> Any:
    mapped = MappedSource(source, row_map, schedule)
    mapped.memory_limit = memory_limit
    return as_dask(mapped, row_map.name, mapped.layout.chunk_shape[ROWS])
