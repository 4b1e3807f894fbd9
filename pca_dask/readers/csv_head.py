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

import numpy as np

from pca_dask.errors import DataError
from pca_dask.readers.byte_ranges import Bytes
from pca_dask.readers.columns import SAMPLE_ROWS, holds_numbers, is_missing, is_number_like
from pca_dask.readers.csv_lines import MAX_ROW_BYTES, row_bounds
from pca_dask.readers.options import ReadOptions

SEPARATORS = (",", "\t", ";", "|", " ")
_HEAD_BYTES, _LEAST_ROWS, _MOST_CELLS = 1 << 19, 12, 100_000
_COMMA_NUMBER = re.compile(r"[-+]?\d*,\d+([eE][-+]?\d+)?")
_POINT_NUMBER = re.compile(r"[-+]?\d*\.\d+([eE][-+]?\d+)?")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")

Row = list[str]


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
    top, has_header, guessed = _find_top(rows, width, numeric, options.header, content.file.path)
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
    """The one that leaves the most text as numbers."""

    def merit(separator: str) -> tuple[float, bool]:
        lines = _lines(content, head, separator)[1]
        lines = [line[:5000] for line in lines[len(lines) // 2 :][:40]]
        rows = [row for line in lines if len(row := _cells(content, line, separator)) > 1]
        numbers = sum(len(cell) + 1 for row in rows for cell in row if is_number_like(cell))
        return numbers / max(sum(map(len, lines)), 1), bool(rows) and separator != " "

    return max(SEPARATORS, key=merit)


def _is_numeric(cells: tuple[str, ...]) -> bool:
    return holds_numbers(cells) and not all(map(is_missing, cells))


def _is_text(cell: str) -> bool:
    return not is_missing(cell) and not is_number_like(cell)


def _find_top(
    rows: list[Row], width: int, numeric: list[int], header: bool | None, where: str
) -> tuple[int, bool, bool]:
    """How many title rows there are, whether a header follows, and whether that is a guess."""
    if not numeric:
        return 0, header is not False, False
    headers = []
    for index, row in enumerate(rows):
        row = [""] * (len(row) == width - 1) + row  # R gives its row names no heading
        cells = [row[i] for i in numeric] if len(row) == width else []
        if cells and all(map(is_number_like, cells)):
            break
        words, numbers = sum(map(_is_text, cells)), sum(map(is_number_like, cells))
        if 2 * words > len(numeric) - (not row[0]):
            headers.append((-len(set(row) - {""}), index))
        elif 2 * numbers > len(numeric):
            break
    if headers and header is not False:
        return min(headers)[1], True, False
    top = next(i for i, row in enumerate([*rows[:-1], []]) if not _is_title(row, width))
    if header is not None:
        return top, header, False
    guessed = _is_header_of_numbers(rows[top:], width, numeric, where)
    return top, guessed, guessed


def _is_title(row: Row, width: int) -> bool:
    if not row or not _is_text(row[0]):
        return False
    filled = sum(not is_missing(cell) for cell in row)
    return row[0].startswith("#") or (filled < width and not any(map(is_number_like, row)))


def _is_header_of_numbers(rows: list[Row], width: int, numeric: list[int], where: str) -> bool:
    """Wavelengths, years and pandas' 0, 1, 2 run one way, and are unlike the rows below."""
    if len(rows) < 2 or len(rows[0]) != width:
        return False
    values = np.array([[_value(row[i]) for i in numeric] for row in rows if len(row) == width])
    has_words = any(_is_text(rows[0][i]) for i in numeric)
    values = values[:, np.isfinite(values[0])]
    steps = np.diff(values)
    runs_one_way = (steps > 0).all(axis=1) | (steps < 0).all(axis=1)
    if len(values) < 2 or values.shape[1] < 2 or not runs_one_way[0]:
        return False
    low, high = np.fmin.reduce(values[1:]), np.fmax.reduce(values[1:])
    is_far = np.mean(np.maximum(values[0] - high, low - values[0]) > 2 * (high - low)) > 0.5
    is_rare = runs_one_way[1:].mean() < 0.01
    is_even = values.shape[1] > 2 and np.ptp(steps[0]) == 0 and (steps[1:] != steps[0]).any()
    counts = [rows[0][i] for i in range(width) if rows[0][i]]
    is_pandas = counts == [str(i) for i in range(len(counts))]
    has_fractions = bool((np.nan_to_num(values[1:]) % 1).any())
    if is_pandas and (has_fractions or not rows[0][0] or width > 5):
        return True
    if len(values) > 10 and (is_far or (is_rare and values.shape[1] >= 8)):
        return True
    is_doubtful = (is_far and len(values) > 2) or (is_even and is_rare and len(values) > 10)
    if has_words or is_pandas or is_doubtful:
        raise DataError(
            f"The first row of {where} ({', '.join(rows[0][:4])}, ...) could be column names or "
            "data. Say which with header=True or False (--header or --no-header)."
        )
    return False


def _value(cell: str) -> float:
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return np.nan


def _names(row: Row, width: int, where: str) -> Row:
    names = [row[0].removeprefix("# "), *row[1:]]  # as numpy.savetxt writes a header
    if len(names) not in (width, width - 1):
        raise DataError(f"The header of {where} has {len(names)} cells, and its rows have {width}.")
    return [""] * (width - len(names)) + names
