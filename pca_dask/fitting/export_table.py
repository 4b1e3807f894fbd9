"""Write a source as Parquet or CSV, with the labels of its rows in front."""

import contextlib
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from pca_dask.blocks import ROWS
from pca_dask.engine.executors import Threads
from pca_dask.engine.progress import Meter
from pca_dask.engine.schedule import Schedule
from pca_dask.errors import NonFiniteError
from pca_dask.features import SCORE_PREFIX
from pca_dask.kernels.tiles import dense
from pca_dask.planning.lanes import best_lanes, require_fit
from pca_dask.readers.arrow import as_column, pa
from pca_dask.readers.source import Source
from pca_dask.solvers.base import Sweep
from pca_dask.storage.marks import MARK
from pca_dask.storage.table_file import SEPARATORS, TableDestination, staged_file
from pca_dask.version import __version__

_WRITE_RATE = 1e8
_TEXT_BYTES, _LABEL_BYTES, _COLUMN_BYTES = 64, 400, 20_000  # for an entry, a row and a column
_FORMULA = r"^[\t\r]|^\s*[=+@-]"
_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"


def export_table(
    source: Source,
    destination: TableDestination,
    *,
    prefix: str = SCORE_PREFIX,
    memory_limit: Any = None,
) -> None:
    """One file is written in order, so this process does the work, whatever cluster there is."""
    source = source if source.parts else source.with_known_length()
    size = None if source.layout.n_samples is None else int(source.layout.nbytes)
    meter, limit = (
        Meter(f"write {destination.path.name}", size),
        memory_limit or source.memory_limit,
    )
    separator = SEPARATORS.get(destination.suffix)
    with staged_file(destination) as draft, contextlib.ExitStack() as closing:
        writer = None
        for table in _tables_of_parts(source, prefix, limit):
            table = _defused(table) if separator else table
            if writer is None:
                schema = table.schema.with_metadata({MARK: __version__})
                writer = closing.enter_context(_writer(draft, schema, separator))
            writer.write_table(table if table.schema.equals(schema) else _cast(table, schema))
            meter.add(int(source.layout.band_bytes(ROWS, len(table))))
    meter.finish()


def _schedule(source: Source, memory_limit: Any) -> Schedule:
    layout, resources = source.layout, Threads().resources(memory_limit)
    copies = (_TEXT_BYTES * layout.n_features + _LABEL_BYTES) / max(layout.band_bytes(ROWS, 1), 1)
    writing = replace(layout, block_copies=layout.block_copies + copies)
    sweep = Sweep(layout.nbytes / _WRITE_RATE, 0, 0)
    lanes = best_lanes(sweep, writing, resources, _COLUMN_BYTES * layout.n_features)
    return require_fit(lanes, resources, "Writing the table")


def _tables_of_parts(source: Source, prefix: str, memory_limit: Any) -> Iterator[Any]:
    done = 0
    for part in source.parts() if source.parts else [source]:
        names = part.features.names or [f"{prefix}{i}" for i in range(part.layout.n_features)]
        try:
            yield from _tables(part, names, _schedule(part, memory_limit))
        except NonFiniteError as error:
            raise NonFiniteError(error.value, done + error.row, *error.args[2:]) from None
        done += part.layout.shape[ROWS]


def _tables(source: Source, names: Sequence[str], schedule: Schedule) -> Iterator[Any]:
    (n, d), chunk = source.layout.shape, source.layout.chunk_shape[ROWS]
    if schedule.step < n:  # each band is computed apart
        source.require_order("their places in the table")
    bands = schedule.bands(0, n, chunk) if n else iter([slice(0, 0)])
    readers, read_labels = [source.reader() for _ in range(schedule.lanes)], source.label_reader()
    with ThreadPoolExecutor(schedule.lanes, "pca-dask") as pool:
        while wave := list(islice(bands, schedule.lanes)):
            blocks = pool.map(partial(_columns, width=d), readers, wave)
            for rows, columns in zip(wave, blocks, strict=True):
                labels = read_labels(rows)
                yield pa.table(
                    [*map(as_column, labels.values()), *columns],
                    names=[*(_apart(name, names) for name in labels), *names],
                )


def _columns(read: Any, rows: slice, width: int) -> list[Any]:
    values = dense(read(rows, slice(0, width)))
    dtype = np.float32 if values.dtype.char == "e" else values.dtype.newbyteorder("=")
    return [pa.array(column) for column in np.array(values.T, dtype, order="C")]


def _apart(label: str, names: Sequence[str]) -> str:
    return f"{label} (label)" if label in names else label


def _cast(table: Any, schema: Any) -> Any:
    try:
        return table.cast(schema)
    except (ValueError, pa.ArrowException) as error:
        raise ValueError(f"The row labels change part of the way down: {error}") from error


def _writer(path: Path, schema: Any, separator: str | None) -> Any:
    from pyarrow import csv, parquet

    if separator:
        return csv.CSVWriter(str(path), schema, write_options=csv.WriteOptions(delimiter=separator))
    texts = [field.name for field in schema if not pa.types.is_floating(field.type)]
    return parquet.ParquetWriter(str(path), schema, use_dictionary=texts, write_page_checksum=True)


def _defused(table: Any) -> Any:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    from pyarrow import compute

    def as_text(column: Any) -> Any:
        if pa.types.is_nested(column.type):
            column = pa.array([None if v is None else str(v) for v in column.to_pylist()], "string")
        if not any(word in str(column.type) for word in ("string", "binary")):
            return column
        column, matches = column.cast(pa.string()), compute.match_substring_regex
        is_live = compute.and_not(matches(column, _FORMULA), matches(column, _NUMBER))
        return compute.if_else(is_live, compute.binary_join_element_wise("'", column, ""), column)

    names = as_text(pa.array(table.column_names, pa.string())).to_pylist()
    return pa.table(list(map(as_text, table.columns)), names=names)
