"""Parquet files. A row group can be far larger than memory allows, so it is read as a stream."""

import bisect
import itertools
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from pca_dask.blocks import Array, Layout
from pca_dask.kernels.tiles import Scratch
from pca_dask.readers.arrow import as_matrix, choose_from, joined_labels, pa
from pca_dask.readers.byte_ranges import File
from pca_dask.readers.columns import SAMPLE_ROWS
from pca_dask.readers.extras import require
from pca_dask.readers.options import ReadOptions
from pca_dask.readers.source import LabelReader, Reader, Source

pq = require("pyarrow.parquet", "tables", "Reading Parquet")

_BATCH_BYTES, _LEAST_BATCH_ROWS = 4e6, 512
_BUFFER_BYTES = 1 << 16
_PAGE_BYTES = 1.1e6  # what writers aim for, in data pages and dictionaries alike
_MOST_WASTED_BYTES = 16e6


def _opened(file: File, metadata: Any = None) -> Any:
    path = file.checked()
    try:
        return pq.ParquetFile(
            pa.OSFile(path),
            metadata=metadata,
            buffer_size=_BUFFER_BYTES,
            pre_buffer=False,
            page_checksum_verification=True,
        )
    except pa.ArrowInvalid as error:
        raise file.damaged(error) from None


@dataclass
class _Cursor:
    batches: Iterator[Any]
    start: int  # the row at which `batch` starts
    end: int  # of its row group
    batch: Any = None


class Stream:
    """Some columns of a file. Reads leave their cursors here, for later ones to go on from."""

    def __init__(self, file: File, names: list[str], edges: list[int], batch_rows: int) -> None:
        self._settings = file, names, edges, batch_rows
        self._idle: list[_Cursor] = []
        self._lock = threading.Lock()
        self._metadata = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Stream, self._settings

    def batches(self, rows: slice) -> Iterator[Any]:
        row, file = rows.start, self._settings[0]
        while row < rows.stop:
            cursor = self._cursor_for(row)
            while row < min(rows.stop, cursor.end):
                while cursor.batch is None or cursor.start + len(cursor.batch) <= row:
                    cursor.start += 0 if cursor.batch is None else len(cursor.batch)
                    try:
                        cursor.batch = next(cursor.batches)
                    except (pa.ArrowInvalid, OSError, StopIteration) as error:
                        raise file.damaged(f"near row {cursor.start}: {error}") from None
                part = cursor.batch.slice(row - cursor.start, rows.stop - row)
                row += len(part)
                yield part
            if row < cursor.end:
                with self._lock:
                    self._idle.append(cursor)

    def _cursor_for(self, row: int) -> _Cursor:
        file, names, edges, batch_rows = self._settings
        with self._lock:
            usable = [i for i, cursor in enumerate(self._idle) if cursor.start <= row < cursor.end]
            if usable:
                return self._idle.pop(max(usable, key=lambda i: self._idle[i].start))
            del self._idle[:1]  # so that there are never more cursors than readers at once
        group, parquet = bisect.bisect_right(edges, row) - 1, _opened(file, self._metadata)
        self._metadata = parquet.metadata
        batches = parquet.iter_batches(batch_rows, [group], names, use_threads=False)
        return _Cursor((batch.select(names) for batch in batches), *edges[group : group + 2])


class ParquetSource(Source):
    def __init__(self, file: File, options: ReadOptions) -> None:
        parquet = _opened(file)
        metadata, names = parquet.metadata, parquet.schema_arrow.names
        groups = [metadata.row_group(i) for i in range(metadata.num_row_groups)]
        edges = list(itertools.accumulate((group.num_rows for group in groups), initial=0))

        def sample(position: int) -> list[Any]:
            stream = Stream(file, [names[position]], edges, 100)
            is_vector = pa.types.is_nested(parquet.schema_arrow.field(position).type)
            batches = stream.batches(slice(0, min(10 if is_vector else SAMPLE_ROWS, edges[-1])))
            return [cell for batch in batches for cell in batch.column(0).to_pylist()]

        choice, dtype = choose_from(parquet.schema_arrow, sample, options)
        self._file, self.paths = file, (file.path,)
        self.features, self.notes, self.remarks = choice.features, choice.notes, choice.remarks
        (width,), used = choice.features.shape, [names[i] for i in choice.positions]
        row_bytes = width * dtype.itemsize
        batch_rows = int(max(_BATCH_BYTES / row_bytes, min(_LEAST_BATCH_ROWS, len(used))))
        self._numbers = Stream(file, used, edges, batch_rows)
        self._labels = Stream(file, list(choice.features.labels), edges, 1 << 14)
        tallest = max(groups, key=lambda group: group.num_rows, default=None)
        height = max(tallest.num_rows if tallest else 0, 1)
        batch_rows = min(batch_rows, height)
        self.layout = Layout(
            edges[-1],
            width,
            dtype,
            (height if height * row_bytes <= _MOST_WASTED_BYTES else batch_rows, width),
            fixed_bytes=6 * batch_rows * row_bytes
            + _decoder_bytes(tallest, set(used))
            + 10 * metadata.serialized_size,
            read_rate=6e8,
        )

    def reader(self) -> Reader:
        self._file.checked()
        dtype, width = self.layout.dtype, self.layout.n_features

        def read(rows: slice, columns: slice) -> Array:
            shape = rows.stop - rows.start, columns.stop - columns.start
            out, done = scratch.shaped(*shape[::-1]).T, 0
            for batch in self._numbers.batches(rows):
                out[done : done + len(batch)] = as_matrix(batch, dtype, width)[:, columns]
                done += len(batch)
            return out

        scratch = Scratch(dtype)
        return read

    def label_reader(self) -> LabelReader:
        def read(rows: slice) -> dict[str, Any]:
            batches = self._labels.batches(rows) if self.features.labels else ()
            parts = [dict(zip(b.column_names, b.columns, strict=True)) for b in batches]
            return joined_labels(parts) if parts else {}

        return read

    def fingerprint(self) -> str:
        return self._file.stamp(self.features.names)


def _decoder_bytes(group: Any, names: set[str]) -> float:
    """Each column holds a page as stored and as decompressed, and likewise its dictionary."""
    chunks = [group.column(i) for i in range(group.num_columns)] if group else []
    return sum(
        min(chunk.total_uncompressed_size, _PAGE_BYTES) * (2 + 2 * chunk.has_dictionary_page)
        + 2 * _BUFFER_BYTES
        for chunk in chunks
        if chunk.path_in_schema in names or chunk.path_in_schema.rsplit(".", 2)[0] in names
    )


def open_parquet(file: File, options: ReadOptions) -> Source:
    options.allow_only("columns", "exclude", reason=f"{file.path} is a Parquet table")
    return ParquetSource(file, options)
