"""Arrow's columns as a matrix, and tables in memory that speak Arrow, such as Polars'."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pca_dask.blocks import Array, Layout
from pca_dask.errors import DataError
from pca_dask.readers.columns import (
    SAMPLE_ROWS,
    Choice,
    Column,
    Kind,
    choose_columns,
    not_a_number,
)
from pca_dask.readers.extras import require
from pca_dask.readers.options import ReadOptions
from pca_dask.readers.source import LabelReader, Reader, Source

pa = require("pyarrow", "tables", "Reading and writing tables")


def _is_number(kind: Any) -> bool:
    tests = pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_decimal
    return any(test(kind) for test in tests)


def _stored(kind: Any) -> Any:
    """A tensor is stored as a list."""
    return kind.storage_type if isinstance(kind, pa.FixedShapeTensorType) else kind


def _is_vector(kind: Any) -> bool:
    lists = pa.ListType | pa.LargeListType | pa.FixedSizeListType
    return isinstance(kind, lists) and _is_number(kind.value_type)


def choose_from(schema: Any, sample: Any, options: ReadOptions) -> tuple[Choice, np.dtype[Any]]:
    """`sample` gives a column's first cells by its position."""
    saved = schema.pandas_metadata or {}
    index = {name for name in saved.get("index_columns", ()) if isinstance(name, str)}

    def described(position: int, field: Any) -> Column:
        if field.name in index:
            return Column(field.name, Kind.INDEX)
        if _is_vector(kind := _stored(field.type)):
            width = next((len(cell) for cell in sample(position) if cell is not None), 0)
            return Column(field.name, Kind.NUMBER, getattr(kind, "list_size", width))
        if _is_number(field.type) or pa.types.is_null(field.type):
            return Column(field.name, Kind.NUMBER)
        return Column(field.name, Kind.TEXT if "string" in str(field.type)[:12] else Kind.OTHER)

    columns = [described(position, field) for position, field in enumerate(schema)]
    choice = choose_columns(columns, sample, options)
    kinds = {schema.field(position).type for position in choice.positions}
    single = {getattr(kind, "value_type", kind) for kind in kinds} <= {pa.float16(), pa.float32()}
    return choice, np.dtype(np.float32 if single else np.float64)


def as_matrix(batch: Any, dtype: np.dtype[Any], width: int) -> Array:
    """A record batch's numbers, with NaN for nulls."""
    wanted = pa.from_numpy_dtype(dtype)
    if batch.num_rows and set(batch.schema.types) == {wanted}:
        return np.asarray(batch.to_tensor(null_to_nan=True, row_major=False))
    names = batch.schema.names
    parts = [_numbers(n, column, wanted) for n, column in zip(names, batch.columns, strict=True)]
    if batch.num_rows and sum(len(part) for part in parts) != width:
        raise DataError("The vectors in a column of the table differ in length. Leave it out.")
    return np.concatenate(parts).reshape(width, batch.num_rows).T


def _numbers(name: str, column: Any, wanted: Any) -> Array:
    """One row for each feature that the column holds."""
    cells = column = column.storage if isinstance(column, pa.ExtensionArray) else column
    if _is_vector(column.type):
        lengths = column.value_lengths().unique().to_pylist()
        if len(lengths) > 1 or None in lengths:
            raise DataError(f"The vectors in column {name!r} differ in length, or one is null.")
        cells = column.flatten()
    try:
        values = cells.cast(wanted, safe=False).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        raise not_a_number(name, cells[first_unreadable(cells, wanted)].as_py()) from None
    return np.asarray(values).reshape(len(column), len(values) // max(len(column), 1)).T


def first_unreadable(texts: Any, kind: Any) -> int:
    """Where the first text is that cannot be cast. There must be one."""
    low, high = 0, len(texts)
    while high - low > 1:
        middle = (low + high) // 2
        try:
            texts[low:middle].cast(kind)
            low = middle
        except pa.ArrowInvalid:
            high = middle
    return low


def as_column(values: Any) -> Any:
    """Labels of any origin. What Arrow has no type for, such as a 360-day date, becomes text."""
    if isinstance(values, pa.Array | pa.ChunkedArray):
        column = values
    else:
        try:
            column = pa.array(values, from_pandas=True)
        except (pa.ArrowException, TypeError):
            column = pa.array([str(value) for value in values])
    if pa.types.is_dictionary(column.type):
        return column.cast(column.type.value_type)
    return column.cast(pa.string()) if pa.types.is_null(column.type) else column


def joined_labels(parts: Sequence[dict[str, Any]]) -> dict[str, Any]:
    tables = [pa.table({name: as_column(v) for name, v in part.items()}) for part in parts]
    table = pa.concat_tables(tables, promote_options="permissive")
    return dict(zip(table.column_names, table.columns, strict=True))


class ArrowSource(Source):
    def __init__(self, table: Any, options: ReadOptions) -> None:
        choice, dtype = choose_from(
            table.schema, lambda i: table.column(i)[:SAMPLE_ROWS].to_pylist(), options
        )
        self._table, self._choice = table, choice
        choice.describe(self)
        (width,) = choice.features.shape
        self.layout = Layout(len(table), width, dtype, (1, width), in_memory=True, block_copies=3)

    def reader(self) -> Reader:
        table, layout = self._table.select(self._choice.positions), self.layout

        def read(rows: slice, columns: slice) -> Array:
            blocks = [np.empty((0, layout.n_features), layout.dtype)]
            batches = table[rows].to_batches()
            blocks += [as_matrix(batch, layout.dtype, layout.n_features) for batch in batches]
            return np.concatenate([block[:, columns] for block in blocks])

        return read

    def label_reader(self) -> LabelReader:
        table = self._table.select(self._choice.label_positions)
        return lambda rows: dict(zip(table.column_names, table[rows].columns, strict=True))


def open_arrow(data: Any, options: ReadOptions) -> Source:
    options.allow_only("columns", "exclude", reason="the input is a table")
    return ArrowSource(pa.table(data), options)
