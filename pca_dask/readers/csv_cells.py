"""Whole rows of a text table as numbers or as texts. Arrow parses them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pca_dask.blocks import Array
from pca_dask.errors import DataError
from pca_dask.readers.arrow import as_matrix, first_unreadable, pa
from pca_dask.readers.columns import MISSING, not_a_number
from pca_dask.readers.extras import require

arrow_csv = require("pyarrow.csv", "tables", "Reading CSV")

TRUTH_VALUES = ("True", "TRUE", "true", "False", "FALSE", "false")
_PADDING = ' \t\xa0"'  # after a space, Arrow takes a quote for part of the cell


@dataclass(frozen=True)
class Parser:
    """Its methods take some text, and which rows of the data that is."""

    where: str
    separator: str
    decimal: str
    names: Sequence[str]
    width: int  # more than the names if rows end in empty cells
    truths: frozenset[int]  # the columns of truth values

    def texts(self, text: Any, rows: slice, positions: Sequence[int]) -> Any:
        try:
            return self._parse(text, rows, dict.fromkeys(positions, pa.string()))
        except pa.ArrowInvalid as error:
            why = re.sub(r"Row #(\d+)", lambda m: f"row {rows.start + int(m[1])}", str(error))
            raise DataError(f"{self.where} needs a row corrected or removed. {why}") from None

    def numbers(self, text: Any, rows: slice, positions: Sequence[int]) -> Array:
        types = {i: self._type(i) for i in (*positions, *range(len(self.names), self.width))}
        try:
            table = self._parse(text, rows, types)
        except pa.ArrowInvalid:
            texts = zip(types, self.texts(text, rows, list(types)).columns, strict=True)
            table = pa.table({str(i): self._converted(cells, i, rows) for i, cells in texts})
        (batch,) = table.select(range(len(positions))).combine_chunks().to_batches()
        return as_matrix(batch, np.dtype(np.float64), len(positions))

    def _type(self, position: int) -> Any:
        if position >= len(self.names):  # it must stay empty, or a number would be lost
            return pa.null()
        return pa.bool_() if position in self.truths else pa.float64()

    def _parse(self, text: Any, rows: slice, types: dict[int, Any]) -> Any:
        table = arrow_csv.read_csv(
            pa.BufferReader(pa.py_buffer(text)),
            arrow_csv.ReadOptions(
                use_threads=False,
                block_size=len(text) + 1,
                column_names=list(map(str, range(self.width))),
            ),
            arrow_csv.ParseOptions(delimiter=self.separator, newlines_in_values=True),
            arrow_csv.ConvertOptions(
                column_types={str(i): kind for i, kind in types.items()},
                include_columns=list(map(str, types)),
                null_values=MISSING,
                decimal_point=self.decimal,
            ),
        )
        if len(table) != rows.stop - rows.start:
            raise DataError(f"{self.where} has a quote out of place, after row {rows.start}.")
        return table

    def _converted(self, cells: Any, position: int, rows: slice) -> Any:
        """Arrow takes " NA" for a word, and does not say which cell is not a number."""
        from pyarrow import compute

        cells, kind = compute.utf8_trim(cells, _PADDING), self._type(position)
        plain = compute.if_else(compute.is_in(cells, pa.array(MISSING)), None, cells)
        if kind == pa.null():
            if plain.null_count == len(plain):
                return plain
            raise DataError(
                f"{self.where} has {plain.drop_null()[0].as_py()[:60]!r} in its last column, which "
                "has no name and began empty. Give the column a name, or remove the cell."
            )
        if self.decimal == ",":  # a point is then no part of a number
            plain = compute.replace_substring(compute.replace_substring(plain, ".", "?"), ",", ".")
        try:
            return plain.cast(kind)
        except pa.ArrowInvalid:
            row = first_unreadable(plain, kind)
            place = f" in row {rows.start + row + 1} of the data in {self.where}"
            if rows.start + row == 0 and self.names[position] == f"column{position}":
                place += " (pass header=True or --header if that row holds names)"
            raise not_a_number(self.names[position], cells[row].as_py(), place) from None
