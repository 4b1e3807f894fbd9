"""How a text table is laid out, told from its first rows and from where its numbers are.

A general sniffer does not know that the table is mostly numbers. It splits 1,5;2,5 at the commas,
and takes a short first row of data for a title.
"""

import codecs
import csv
import io
import re
from collections import Counter
from dataclasses import dataclass

from pca_dask.errors import DataError
from pca_dask.readers.byte_ranges import Bytes
from pca_dask.readers.columns import SAMPLE_ROWS, holds_numbers, is_missing, is_number_like
from pca_dask.readers.csv_header import Row, find_top
from pca_dask.readers.csv_lines import MAX_ROW_BYTES, row_bounds
from pca_dask.readers.options import ReadOptions

SEPARATORS = (",", "\t", ";", "|", " ")
_HEAD_BYTES, _LEAST_ROWS, _MOST_CELLS = 1 << 19, 12, 100_000
_COMMA_NUMBER = re.compile(r"[-+]?\d*,\d+([eE][-+]?\d+)?")
_POINT_NUMBER = re.compile(r"[-+]?\d*\.\d+([eE][-+]?\d+)?")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


@dataclass(frozen=True)
class Head:
    separator: str
    width: int
    names: Row | None
    n_titles: int
    start: int  # the byte at which the data begins
    rows: list[Row]  # the first ones of the data
    row_bytes: float
    header_was_guessed: bool  # from a row of numbers


def read_head(content: Bytes, options: ReadOptions) -> Head:
    data = _first_bytes(content)
    separator = options.separator or _separator(content, data)
    starts, lines = _lines(content, data, separator)
    rows = [_cells(content, line, separator) for line in lines]
    if not rows:
        raise DataError(f"{content.file.path} has no rows.")
    later = rows[len(rows) // 2 :]
    width = Counter(map(len, later)).most_common(1)[0][0]
    later = [row for row in later if len(row) == width]
    numeric = [i for i, cells in enumerate(zip(*later, strict=True)) if _is_numeric(cells)]
    top, has_header, guessed = find_top(rows, width, numeric, options.header, content.file.path)
    first = top + has_header
    if first >= len(rows) or (options.header is None and len(rows) == 1 and not numeric):
        raise DataError(f"{content.file.path} has no rows of numbers.")
    names = _names(rows[top], width, content.file.path) if has_header else None
    body = [row for row in rows[first:] if len(row) == width]
    row_bytes = sum(map(len, lines[first:])) / len(lines[first:]) + 1
    return Head(separator, width, names, top, starts[first], body, row_bytes, guessed)


def decimal_mark(cells: list[str]) -> str:
    """A comma only where some number proves it: 1,234 alone could be either."""
    commas = [cell for cell in cells if "," in cell and _COMMA_NUMBER.fullmatch(cell)]
    proved = any(not _THOUSANDS.fullmatch(cell) for cell in commas)
    return "," if proved and not any(map(_POINT_NUMBER.fullmatch, cells)) else "."


def _first_bytes(content: Bytes) -> tuple[bytearray, int, bool]:
    """Enough for some rows, without a byte-order mark; where it starts; whether it is all."""
    size = _HEAD_BYTES
    while True:
        data = content.read(0, size)
        is_all = len(data) < size
        if is_all or max(map(data.count, b"\n\r")) > _LEAST_ROWS or size > MAX_ROW_BYTES:
            start = len(codecs.BOM_UTF8) * data.startswith(codecs.BOM_UTF8)
            return data[start:], start, is_all
        size *= 2


def _lines(
    content: Bytes, head: tuple[bytearray, int, bool], separator: str
) -> tuple[list[int], list[str]]:
    data, offset, is_all = head
    starts, stops, _, _ = row_bounds(data, separator, is_last=is_all)
    count = SAMPLE_ROWS
    if len(starts):
        width = data.count(separator.encode(), starts[len(starts) // 2], stops[len(starts) // 2])
        count = min(count, max(_LEAST_ROWS, _MOST_CELLS // (width + 1)))
    try:
        lines = [data[a:b].decode() for a, b in zip(starts[:count], stops[:count], strict=True)]
    except UnicodeDecodeError:
        raise not_text(content) from None
    return (starts + offset).tolist(), lines


def not_text(content: Bytes) -> DataError:
    return DataError(
        f"{content.file.path} is not UTF-8 text. If it is a table, save it as UTF-8. The other "
        "formats are Zarr, .npy, .npz, HDF5, NetCDF, .h5ad and Parquet."
    )


def _cells(content: Bytes, line: str, separator: str) -> Row:
    text = io.StringIO(line.strip() if separator == " " else line, newline="")
    try:
        row = next(csv.reader(text, delimiter=separator, skipinitialspace=separator == " "), [])
    except csv.Error as error:
        raise DataError(f"{content.file.path} cannot be read as a table: {error}.") from None
    return [cell.strip() for cell in row]


def _separator(content: Bytes, head: tuple[bytearray, int, bool]) -> str:
    """The one that leaves the most text as numbers, best if it fits the first row too."""

    def merit(separator: str) -> tuple[float, bool]:
        lines = _lines(content, head, separator)[1]
        widths = {len(_cells(content, line, separator)) for line in (*lines[:1], *lines[-1:])}
        lines = [line[:5000] for line in lines[len(lines) // 2 :][:40]]
        rows = [row for line in lines if len(row := _cells(content, line, separator)) > 1]
        numbers = sum(len(cell) + 1 for row in rows for cell in row if is_number_like(cell))
        share = numbers / max(sum(map(len, lines)), 1)
        return share / (1 if len(widths) == 1 else 4), bool(rows) and separator != " "

    return max(SEPARATORS, key=merit)


def _is_numeric(cells: tuple[str, ...]) -> bool:
    return holds_numbers(cells) and not all(map(is_missing, cells))


def _names(row: Row, width: int, where: str) -> Row:
    names = [row[0].removeprefix("# "), *row[1:]]  # as numpy.savetxt writes a header
    if len(names) not in (width, width - 1):
        raise DataError(f"The header of {where} has {len(names)} cells, and its rows have {width}.")
    return [""] * (width - len(names)) + names
