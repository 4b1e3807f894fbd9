"""pandas DataFrames, and the choice of columns that Dask DataFrames share."""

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
    def __init__(
        self, frame: Any, choice: Choice, dtype: np.dtype[Any], *, has_index: bool | None = None
    ) -> None:
        """By default the index is a label unless it only counts the rows."""
        self._frame, self._choice, self._has_index = frame, choice, has_index
        choice.describe(self)
        shape = len(frame), len(choice.positions)
        self.layout = Layout(*shape, dtype, in_memory=True, block_copies=3, read_rate=3e9)

    def reader(self) -> Reader:
        positions, dtype = self._choice.positions, self.layout.dtype
        return lambda rows, columns: numbers_of(self._frame.iloc[rows], positions[columns], dtype)

    def label_reader(self) -> LabelReader:
        given = self._has_index
        has_index = not only_counts(self._frame.index) if given is None else given

        def read(rows: slice) -> dict[str, Any]:
            part, labels = self._frame.iloc[rows], {}
            if has_index:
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


def numbers_of(frame: Any, positions: Sequence[int], dtype: np.dtype[Any]) -> Array:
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
        return frame.partitions[0].compute() if is_lazy else frame

    @cache
    def first_cells(position: int) -> Any:
        column = head().iloc[:, position]
        cells = column.head(SAMPLE_ROWS).dropna()
        return cells if len(cells) else column.dropna().head(SAMPLE_ROWS)

    def kind(position: int) -> Kind:
        dtype = dtypes[position]
        if dtype.kind == "c":
            check_matrix((1, 1), dtype)
        if pd.api.types.is_numeric_dtype(dtype):
            return Kind.NUMBER
        if pd.api.types.is_object_dtype(dtype):
            cells = first_cells(position)
            if any(isinstance(cell, list | np.ndarray) for cell in cells.head(10)):
                raise not_a_number(str(cells.name), "a list in each cell")
            return Kind.NUMBER if pd.api.types.infer_dtype(cells) in _NUMBER_OBJECTS else Kind.TEXT
        return Kind.TEXT if pd.api.types.is_string_dtype(dtype) else Kind.OTHER

    def sample(position: int) -> list[Any] | None:
        if is_lazy and pd.api.types.is_float_dtype(dtypes[position]):  # not worth a computation
            return None
        return list(first_cells(position))

    columns = [Column(str(name), kind(i)) for i, name in enumerate(frame.columns)]
    named = all(isinstance(name, str) for name in frame.columns)
    return choose_columns(columns, sample, options, named=named)


def matrix_dtype(frame: Any, choice: Choice) -> np.dtype[Any]:
    dtypes = list(frame.dtypes)
    used = {dtypes[i] for i in choice.positions}
    plain = all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in used)
    return np.result_type(*used) if plain else np.dtype(np.float64)


def only_counts(index: Any) -> bool:
    return index.name is None and bool(index.equals(pd.RangeIndex(len(index))))


def open_frame(frame: Any, options: ReadOptions) -> Source:
    choice = choose_from(frame, options)
    return FrameSource(frame, choice, matrix_dtype(frame, choice))
