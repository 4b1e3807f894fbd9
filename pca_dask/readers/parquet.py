"""Parquet files. A row group can be far larger than memory allows, so it is read as a stream.

Decoding takes megabytes for each column. Where that is too much for all at once, a band is read a
few columns at a time, each from the start of its row group.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from pca_dask.blocks import Array, Layout
from pca_dask.errors import DataError
from pca_dask.kernels.tiles import spans
from pca_dask.readers.arrow import as_matrix, choose_from, joined_labels, pa
from pca_dask.readers.byte_ranges import File
from pca_dask.readers.column_buffer import ColumnBuffer
from pca_dask.readers.columns import SAMPLE_ROWS
from pca_dask.readers.options import ReadOptions
from pca_dask.readers.parquet_stream import BUFFER_BYTES, ParquetFile, Stream
from pca_dask.readers.source import LabelReader, Reader, Source

_BATCH_BYTES, _LABEL_ROWS = 2e6, 1 << 14
_PAGE_BYTES = 1.1e6  # what writers aim for, in data pages and dictionaries alike
_MOST_DECODER_BYTES, _RUN_DECODER_BYTES = 128e6, 8e6
_SMALL_GROUP_BYTES, _LONG_COLUMN = 16e6, 1 << 14


class ParquetSource(Source):
    def __init__(self, file: File, options: ReadOptions) -> None:
        self._parquet = parquet = ParquetFile(file)
        opened = parquet.opener()
        schema = opened().schema_arrow
        if len(set(names := schema.names)) < len(names):
            raise DataError(f"{file.path} has two columns of one name. Rename one.")
        choice, dtype = choose_from(schema, partial(_sample, parquet, opened, schema), options)
        choice.describe(self)
        self.paths = (file.path,)
        self._labels = Stream(parquet, choice.features.labels, _LABEL_ROWS, resumes=True)
        self._divide([names[i] for i in choice.positions], dtype)
        parquet.forget()

    def _divide(self, used: list[str], dtype: np.dtype[Any]) -> None:
        """Into runs of columns that are decoded together. Vectors stay in one run."""
        parquet, (width,) = self._parquet, self.features.shape
        height, decoder = _tallest_group(parquet.metadata, set(used))
        at_once = decoder <= _MOST_DECODER_BYTES or width != len(used)
        run = len(used) if at_once else max(1, int(len(used) * _RUN_DECODER_BYTES / decoder))
        run_bytes = (width if at_once else run) * dtype.itemsize
        batch_rows = min(max(1, int(_BATCH_BYTES / run_bytes)), height)
        stream = partial(Stream, parquet, batch_rows=batch_rows, resumes=at_once)
        self._runs = [
            (slice(0, width) if at_once else part, stream(used[part]))
            for part in spans(len(used), run)
        ]
        is_streamed = at_once and height * run_bytes > _SMALL_GROUP_BYTES
        held = 6 * batch_rows * run_bytes + decoder * run / len(used)
        self.layout = Layout(
            parquet.edges[-1],
            width,
            dtype,
            (batch_rows if is_streamed else height, width if at_once else run),
            fixed_bytes=held + 10 * parquet.metadata.serialized_size,
            read_rate=6e8,
        )

    def reader(self) -> Reader:
        scratch, opened = ColumnBuffer(self.layout.dtype), self._parquet.opener()

        def read(rows: slice, columns: slice) -> Array:
            out = scratch.columns(columns.stop - columns.start, rows.stop - rows.start).T
            for run, stream in self._runs:
                low, high = max(run.start, columns.start), min(run.stop, columns.stop)
                into = out[:, low - columns.start : high - columns.start]
                for batch in stream.batches(rows, opened) if low < high else ():
                    _copy(batch, run.stop - run.start, low - run.start, into[: len(batch)])
                    into = into[len(batch) :]
            return out

        return read

    def label_reader(self) -> LabelReader:
        opened = self._parquet.opener()

        def read(rows: slice) -> dict[str, Any]:
            batches = self._labels.batches(rows, opened) if self.features.labels else ()
            parts = [dict(zip(b.column_names, b.columns, strict=True)) for b in batches]
            return joined_labels(parts) if parts else {}

        return read

    def release(self) -> None:
        self._parquet.forget()
        for _, stream in self._runs:
            stream.close()

    def fingerprint(self) -> str:
        return self._parquet.file.stamp(self.features.names)


def _copy(batch: Any, width: int, first: int, out: Array) -> None:
    """The batch's features from `first` on. Long columns of floats go without a copy between."""
    if len(batch) < _LONG_COLUMN or not all(map(pa.types.is_floating, batch.schema.types)):
        out[:] = as_matrix(batch, out.dtype, width)[:, first : first + out.shape[1]]
        return
    for i, column in enumerate(out.T):
        column[:] = batch.column(first + i).to_numpy(zero_copy_only=False)


def _sample(
    parquet: ParquetFile, opened: Callable[[], Any], schema: Any, position: int
) -> Sequence[Any]:
    field = schema.field(position)
    count = min(10 if field.type.num_fields else SAMPLE_ROWS, parquet.edges[-1])
    batches = Stream(parquet, [field.name], max(count, 1), resumes=False).batches(
        slice(0, count), opened
    )
    return [cell for batch in batches for cell in batch.column(0).to_pylist()]


def _tallest_group(metadata: Any, names: set[str]) -> tuple[int, float]:
    """Its rows, and what decoding holds: each column's page and dictionary, packed and not."""
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    if (group := max(groups, key=lambda group: group.num_rows, default=None)) is None:
        return 1, 0
    return max(group.num_rows, 1), sum(
        min(chunk.total_uncompressed_size, _PAGE_BYTES) * (2 + 2 * chunk.has_dictionary_page)
        + 2 * BUFFER_BYTES
        for chunk in map(group.column, range(group.num_columns))
        if chunk.path_in_schema in names or chunk.path_in_schema.rsplit(".", 2)[0] in names
    )


def open_parquet(file: File, options: ReadOptions) -> Source:
    options.allow_only("columns", "exclude", reason=f"{file.path} is a Parquet table")
    return ParquetSource(file, options)
