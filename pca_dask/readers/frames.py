"""pandas and Dask DataFrames."""

import hashlib
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from pca_dask.blocks import Array, Layout
from pca_dask.kernels.tiles import spans
from pca_dask.readers.columns import (
    SAMPLE_ROWS,
    Choice,
    Column,
    Kind,
    choose_columns,
    not_a_number,
)
from pca_dask.readers.options import ReadOptions
from pca_dask.readers.source import LabelReader, Reader, Source, check_matrix

_NUMBER_OBJECTS = ("floating", "integer", "mixed-integer-float", "decimal", "boolean")


class FrameSource(Source):
    def __init__(self, frame: Any, choice: Choice, dtype: np.dtype[Any]) -> None:
        self._frame, self._choice = frame, choice
        shape = len(frame), len(choice.positions)
        self.layout = Layout(*shape, dtype, in_memory=True, block_copies=3, read_rate=3e9)

    def reader(self) -> Reader:
        positions, dtype = self._choice.positions, self.layout.dtype
        return lambda rows, columns: _numbers(self._frame.iloc[rows], positions[columns], dtype)

    def label_reader(self) -> LabelReader:
        only_counts = self._frame.index.equals(pd.RangeIndex(len(self._frame)))

        def read(rows: slice) -> dict[str, Any]:
            part, labels = self._frame.iloc[rows], {}
            if not only_counts:
                for level, name in enumerate(part.index.names):
                    default = f"level_{level}" if part.index.nlevels > 1 else "index"
                    labels[str(name or default)] = part.index.get_level_values(level)
            others = self._choice.label_positions
            return labels | {str(part.columns[i]): part.iloc[:, i] for i in others}

        return read

    def fingerprint(self) -> str:
        digest, read, (n, d) = hashlib.sha256(), self.reader(), self.layout.shape
        for rows in spans(n, max(1, (1 << 19) // d)):
            digest.update(np.ascontiguousarray(read(rows, slice(0, d))).data)
        return f"{n}x{d}{digest.hexdigest()}"


def _numbers(frame: Any, positions: Sequence[int], dtype: np.dtype[Any]) -> Array:
    if list(positions) != list(range(frame.shape[1])):
        frame = frame.iloc[:, list(positions)]
    try:
        return np.asarray(frame.to_numpy(dtype))
    except (ValueError, TypeError):  # pandas' own NA, or a stray word
        return np.column_stack([_column(column) for _, column in frame.items()]).astype(dtype)


def _column(column: Any) -> Array:
    numbers = pd.to_numeric(column, errors="coerce")
    for position in np.flatnonzero(numbers.isna() & column.notna())[:1]:
        place = f" at index {column.index[position]}"
        raise not_a_number(str(column.name), column.iloc[position], place)
    return np.asarray(numbers.to_numpy(np.float64, na_value=np.nan))


def choose_from(frame: Any, options: ReadOptions) -> Choice:
    options.allow_only("columns", "exclude", reason="the input is a DataFrame")
    check_matrix((1, len(frame.columns)), np.dtype(float))
    is_lazy, dtypes = hasattr(frame, "__dask_graph__"), list(frame.dtypes)

    @cache
    def head() -> Any:
        return frame.partitions[0].compute()[:SAMPLE_ROWS] if is_lazy else frame.head(SAMPLE_ROWS)

    def kind(position: int) -> Kind:
        dtype = dtypes[position]
        if dtype.kind == "c":
            check_matrix((1, 1), dtype)
        if pd.api.types.is_numeric_dtype(dtype):
            return Kind.NUMBER
        if pd.api.types.is_object_dtype(dtype):
            cells = head().iloc[:, position]
            if any(isinstance(cell, list | np.ndarray) for cell in cells[:10]):
                raise not_a_number(str(cells.name), "a list in each cell")
            return Kind.NUMBER if pd.api.types.infer_dtype(cells) in _NUMBER_OBJECTS else Kind.TEXT
        return Kind.TEXT if pd.api.types.is_string_dtype(dtype) else Kind.OTHER

    def sample(position: int) -> list[Any] | None:
        if is_lazy and pd.api.types.is_float_dtype(dtypes[position]):  # not worth a computation
            return None
        return list(head().iloc[:, position].dropna())

    columns = [Column(str(name), kind(i)) for i, name in enumerate(frame.columns)]
    named = all(isinstance(name, str) for name in frame.columns)
    return choose_columns(columns, sample, options, named=named)


def open_frame(frame: Any, options: ReadOptions) -> Source:
    choice, dtypes = choose_from(frame, options), list(frame.dtypes)
    used = {dtypes[i] for i in choice.positions}
    plain = all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in used)
    dtype = np.result_type(*used) if plain else np.dtype(np.float64)
    source: Source
    if hasattr(frame, "__dask_graph__"):
        source = _lazy(frame, choice, np.result_type(dtype, np.float32 if dtype == "f" else float))
    else:
        source = FrameSource(frame, choice, dtype)
    source.features, source.notes, source.remarks = choice.features, choice.notes, choice.remarks
    return source


def chosen_frame(frame: Any, options: ReadOptions) -> Any:
    """A Dask DataFrame of the features alone, as floats, in which nothing is left to choose."""
    positions = choose_from(frame, options).positions
    meta = _as_floats(frame._meta, positions)
    return frame.map_partitions(_as_floats, positions, meta=meta)


def _as_floats(part: Any, positions: Sequence[int]) -> Any:
    is_single = all(part.dtypes.iloc[i] == np.float32 for i in positions)
    values = _numbers(part, positions, np.dtype(np.float32 if is_single else np.float64))
    return pd.DataFrame(values, part.index, part.columns[list(positions)])


def _lazy(frame: Any, choice: Choice, dtype: np.dtype[Any]) -> Source:
    """As floats, since a later partition of an integer column may hold NaN or fractions."""
    from pca_dask.readers.dask_array import DaskSource

    meta = np.empty((0, len(choice.positions)), dtype)
    return DaskSource(frame.map_partitions(_numbers, choice.positions, dtype, meta=meta))
