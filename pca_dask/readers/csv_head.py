"""How a text table is laid out, told from its first rows and from where its numbers are.

A general sniffer does not know that the table is mostly numbers. It splits 1,5;2,5 at the commas,
and takes a short first row of data for a title.
"""

import codecs
import csv
import re
from collections import Counter
from dataclasses import dataclass

from pca_dask.errors import DataError
from pca_dask.readers.byte_ranges import Bytes
from pca_dask.readers.columns import SAMPLE_ROWS, is_number_like
from pca_dask.readers.csv_header import Row, find_top
from pca_dask.readers.csv_lines import MAX_ROW_BYTES, row_bounds
from pca_dask.readers.options import ReadOptions

_SEPARATORS = (",", "\t", ";", "|", " ")
_HEAD_BYTES, _LEAST_ROWS, _MOST_CELLS = 1 << 19, 12, 100_000
_COMMA_NUMBER = re.compile(r"[-+]?\d*,\d+([eE][-+]?\d+)?")
_POINT_NUMBER = re.compile(r"[-+]?\d*\.\d+([eE][-+]?\d+)?")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


@dataclass(frozen=True)
class Head:
    separator: str
    has_header: bool
    names: Row  # without the empty columns that separators at the end of each row make
    columns: list[tuple[str, ...]]  # the first cells of the data
    start: int  # the byte at which the data begins
    row_bytes: float
    notes: tuple[str, ...]


def read_head(content: Bytes, options: ReadOptions) -> Head:
    try:
        return _head(_Opening(content), options, content.file.path)
    except UnicodeDecodeError:
        raise DataError(
            f"{content.file.path} is not UTF-8 text. If it is a table, save it as UTF-8. The other "
            "formats are Zarr, .npy, .npz, HDF5, NetCDF, .h5ad and Parquet."
        ) from None
    except csv.Error as error:
        raise DataError(f"{content.file.path} cannot be read as a table: {error}.") from None


def decimal_mark(cells: list[str]) -> str:
    """A comma only where some number proves it: 1,234 alone could be either."""
    commas = [cell for cell in cells if "," in cell and _COMMA_NUMBER.fullmatch(cell)]
    proved = any(not _THOUSANDS.fullmatch(cell) for cell in commas)
    return "," if proved and not any(map(_POINT_NUMBER.fullmatch, cells)) else "."


class _Opening:
    """Enough of a file for some rows."""

    def __init__(self, content: Bytes) -> None:
        size = _HEAD_BYTES
        while len(data := content.read(0, size)) == size <= MAX_ROW_BYTES:
            if max(map(data.count, b"\n\r")) > _LEAST_ROWS:
                break
            size *= 2
        self._data, self._is_all = data.removeprefix(codecs.BOM_UTF8), len(data) < size
        self._offset = len(data) - len(self._data)

    def lines(self, separator: str) -> dict[int, str]:
        """By the byte at which each starts."""
        starts, stops, _, _ = row_bounds(self._data, separator, is_last=self._is_all)
        cells = self._data.count(separator.encode()) + len(starts) + 1
        count = min(SAMPLE_ROWS, max(_LEAST_ROWS, _MOST_CELLS * len(starts) // cells))
        bounds = zip(starts[:count].tolist(), stops[:count].tolist(), strict=True)
        return {self._offset + a: self._data[a:b].decode() for a, b in bounds}


def _head(opening: _Opening, options: ReadOptions, where: str) -> Head:
    separator = options.separator or max(_SEPARATORS, key=lambda mark: _merit(opening, mark))
    lines = opening.lines(separator)
    if not (rows := [_cells(line, separator) for line in lines.values()]):
        raise DataError(f"{where} has no rows.")
    width = Counter(map(len, rows[len(rows) // 2 :])).most_common(1)[0][0]
    rows = [row if any(row[width:]) else row[:width] for row in rows]
    top = find_top(rows, width, options, where)
    starts = list(lines)[top.n_titles + top.has_header :]
    if not starts and not options.like:  # one part of many may well be empty
        hint = " Check it for a quote that is never closed." * ("\n" in "".join(lines.values()))
        raise DataError(f"{where} has no rows of numbers.{hint}")
    body = [row for row in rows[len(rows) - len(starts) :] if len(row) == width]
    columns = list(zip(*body, strict=True)) or [()] * width
    names = _names(rows[top.n_titles] if top.has_header else None, columns, where)
    row_bytes = sum(len(lines[start]) + 1 for start in starts) / max(len(starts), 1)
    first = starts[0] if starts else max(lines) + len(lines[max(lines)].encode())
    return Head(separator, top.has_header, names, columns, first, row_bytes, top.notes(where))


def _cells(line: str, separator: str) -> Row:
    line = line.strip() if separator == " " else line
    row = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in row]


def _merit(opening: _Opening, separator: str) -> tuple[float, bool]:
    """How much of the text it leaves as numbers, and less if it does not fit the first row."""
    lines = list(opening.lines(separator).values())
    widths = {len(_cells(line, separator)) for line in (*lines[:1], *lines[-1:])}
    lines = [line[:5000] for line in lines[len(lines) // 2 :][:40]]
    rows = [row for line in lines if len(row := _cells(line, separator)) > 1]
    numbers = sum(len(cell) + 1 for row in rows for cell in row if is_number_like(cell))
    share = numbers / max(sum(map(len, lines)), 1)
    return share / (1 if len(widths) == 1 else 4), bool(rows) and separator != " "


def _names(header: Row | None, columns: list[tuple[str, ...]], where: str) -> Row:
    given, width = header or [], len(columns)
    while width > 1 and not any(given[width - 1 :]) and not any(columns[width - 1]):
        width -= 1
    if header is None:
        return [f"column{i}" for i in range(width)]
    names = [header[0].removeprefix("# "), *header[1:width]]  # as numpy.savetxt writes it
    if len(names) == width - 1 and _are_row_names(columns[0]):  # R gives them no heading
        names.insert(0, "")
    if len(names) != width or any(header[width:]):
        raise DataError(
            f"The header of {where} has {len(header)} cells, and its rows have {width}. "
            "Give each column one name."
        )
    return [name if name or not i else f"column{i}" for i, name in enumerate(names)]


def _are_row_names(cells: tuple[str, ...]) -> bool:
    has_fractions = any(_POINT_NUMBER.fullmatch(c) or _COMMA_NUMBER.fullmatch(c) for c in cells)
    return len(set(cells)) == len(cells) and not has_fractions
