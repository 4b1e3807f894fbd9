"""CSV, TSV and other delimited text, plain or gzipped. Arrow parses it, a chunk at a time."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from pca_dask.blocks import Array, Layout
from pca_dask.errors import DataError
from pca_dask.readers.arrow import as_matrix, first_unreadable, joined_labels, pa
from pca_dask.readers.byte_ranges import INFLATING_BYTES, Bytes, File, ReadInto, read_range
from pca_dask.readers.columns import (
    MISSING,
    Column,
    Kind,
    choose_columns,
    holds_numbers,
    is_missing,
    not_a_number,
)
from pca_dask.readers.csv_head import Head, decimal_mark, not_text, read_head
from pca_dask.readers.csv_lines import index_rows, row_bounds
from pca_dask.readers.extras import require
from pca_dask.readers.options import ReadOptions
from pca_dask.readers.source import BandBuffer, LabelReader, Reader, Source

arrow_csv = require("pyarrow.csv", "tables", "Reading CSV")

_CHUNK_BYTES, _MOST_CHUNK_BYTES, _GOOD_ROWS = 2e6, 8e6, 256
_COLUMN_BYTES = 4000  # what Arrow spends on each column of a chunk
_TRUTH = {"True": "1", "TRUE": "1", "true": "1", "False": "0", "FALSE": "0", "false": "0"}
_FLOAT = np.dtype(np.float64)


class CsvSource(Source):
    def __init__(self, content: Bytes, options: ReadOptions) -> None:
        head = read_head(content, options)
        cells = list(zip(*head.rows, strict=True)) or [()] * head.width
        names = _names(head, cells)
        columns = [Column(name, _kind(cells[i])) for i, name in enumerate(names)]
        choice = choose_columns(columns, cells.__getitem__, options, named=bool(head.names))
        self._content, self._names, self._choice = content, names, choice
        self._separator, self._width = head.separator, head.width
        self._truths = {i for i in choice.positions if _is_truth(cells[i])}
        self._decimal = options.decimal or decimal_mark(
            [cell for i in choice.positions for cell in cells[i]]
        )
        wanted = min(max(_CHUNK_BYTES, _GOOD_ROWS * head.row_bytes), _MOST_CHUNK_BYTES)
        step = max(1, int(wanted / max(head.row_bytes, 8 * head.width)))
        self._index = index = index_rows(content, head.start, head.separator, step)
        self.paths, self.features = (content.file.path,), choice.features
        self.notes = choice.notes + _notes(head, index.n_blank, content.file.path)
        self.remarks = (_dialect(head, self._decimal), *choice.remarks)
        text_bytes, step = np.diff(index.offsets).max(initial=0), min(step, index.n_rows)
        self.layout = Layout(
            index.n_rows,
            len(choice.positions),
            _FLOAT,
            (max(step, 1), len(choice.positions)),
            fixed_bytes=5 * float(text_bytes)
            + (32 * step + _COLUMN_BYTES) * head.width
            + INFLATING_BYTES * bool(content.packing),
            read_rate=1e8,
        )

    def _chunks(self, rows: slice) -> Iterator[tuple[int, slice]]:
        step = self._index.step
        for chunk in range(rows.start // step, -(-rows.stop // step)):
            yield chunk, slice(max(rows.start - chunk * step, 0), rows.stop - chunk * step)

    def reader(self) -> Reader:
        read_bytes, scratch = self._content.reader(), BandBuffer(_FLOAT)
        last: dict[int, Array] = {}  # the next band may start inside it

        def read(rows: slice, columns: slice) -> Array:
            out, done = scratch.shaped(columns.stop - columns.start, rows.stop - rows.start).T, 0
            for chunk, part in self._chunks(rows):
                if chunk not in last:
                    last.clear()
                    last[chunk] = self._numbers(self._text(read_bytes, chunk), chunk)
                values = last[chunk][part, columns]
                out[done : done + len(values)] = values
                done += len(values)
            return out

        return read

    def label_reader(self) -> LabelReader:
        read_bytes, positions = self._content.reader(), self._choice.label_positions
        names = _distinct([self._names[i] or "index" for i in positions])

        def labels(chunk: int, part: slice) -> dict[str, Any]:
            types = dict.fromkeys(positions, pa.string())
            table = self._texts(self._text(read_bytes, chunk), chunk, types)
            return dict(zip(names, table[part].columns, strict=True))

        def read(rows: slice) -> dict[str, Any]:
            parts = [labels(*piece) for piece in self._chunks(rows)] if positions else []
            return joined_labels(parts) if parts else {}

        return read

    def release(self) -> None:
        self._content.points.clear()

    def fingerprint(self) -> str:
        choices = self._choice.positions, self._separator, self._decimal
        return self._content.file.stamp(int(self._index.offsets[0]), *choices)

    def _text(self, read_bytes: ReadInto, chunk: int) -> bytes | bytearray:
        start, stop = map(int, self._index.offsets[chunk : chunk + 2])
        data = read_range(read_bytes, start, stop - start)
        if self._index.n_blank:
            starts, stops, _, n_blank = row_bounds(data, self._separator, is_last=True)
            if n_blank:
                data = bytearray(b"\n").join(data[a:b] for a, b in zip(starts, stops, strict=True))
        if self._separator == " " and _is_padded(data):
            data = bytearray(re.sub(rb"(?m)^ +| +(?=[ \r\n]|\Z)", b"", data))
        return data

    def _parse(self, text: Any, chunk: int, types: dict[int, Any], on_ragged: Any = None) -> Any:
        table = arrow_csv.read_csv(
            pa.BufferReader(pa.py_buffer(text)),
            arrow_csv.ReadOptions(
                use_threads=False,
                block_size=len(text) + 1,
                column_names=list(map(str, range(self._width))),
            ),
            arrow_csv.ParseOptions(
                delimiter=self._separator, newlines_in_values=True, invalid_row_handler=on_ragged
            ),
            arrow_csv.ConvertOptions(
                column_types={str(i): kind for i, kind in types.items()},
                include_columns=list(map(str, types)),
                null_values=MISSING,
                decimal_point=self._decimal,
            ),
        )
        step = self._index.step
        if len(table) != min(step, self._index.n_rows - chunk * step):
            raise DataError(
                f"{self.paths[0]} has a quote that is out of place, after row {chunk * step}."
            )
        return table

    def _numbers(self, text: Any, chunk: int) -> Array:
        positions = self._choice.positions
        types = {i: pa.bool_() if i in self._truths else pa.float64() for i in positions}
        # A last column that began empty and has no name must stay empty, or it would be lost.
        spare = dict.fromkeys(range(len(self._names), self._width), pa.null())
        try:
            table = self._parse(text, chunk, types | spare).select(range(len(positions)))
        except pa.ArrowInvalid:
            table = self._cell_by_cell(text, chunk, [*positions, *spare])
        return as_matrix(table.combine_chunks().to_batches()[0], _FLOAT, len(positions))

    def _texts(self, text: Any, chunk: int, types: dict[int, Any]) -> Any:
        ragged: list[Any] = []

        def stop_at(row: Any) -> str:
            ragged.append(row)
            return "error"

        try:
            text.decode()
            return self._parse(text, chunk, types, stop_at)
        except UnicodeDecodeError:
            raise not_text(self._content) from None
        except pa.ArrowInvalid as error:
            problem = f"cannot be read as a table: {error}"
        for row in ragged[:1]:
            problem = (
                f"has a row with {row.actual_columns} cells where the others have {self._width}: "
                f"{row.text[:80]!r}. Correct or remove it"
            )
        raise DataError(f"{self.paths[0]} {problem}.")

    def _cell_by_cell(self, text: Any, chunk: int, positions: Sequence[int]) -> Any:
        """Read what only spaces had spoilt, and name any cell that is not a number."""
        table = self._texts(text, chunk, dict.fromkeys(positions, pa.string()))
        columns = []
        for position, column in zip(positions, table.columns, strict=True):
            cells = [cell.strip() for cell in column.to_pylist()]
            plain = pa.array([self._plain(cell, position) for cell in cells], pa.string())
            try:
                columns.append(plain.cast(pa.float64()))
            except pa.ArrowInvalid:
                row = first_unreadable(plain)
                place = f" in row {chunk * self._index.step + row + 1} of the data"
                raise not_a_number(self._names[position], cells[row], place) from None
        width = len(self._choice.positions)
        return pa.table(columns[:width], names=table.column_names[:width])

    def _plain(self, cell: str, position: int) -> str | None:
        if is_missing(cell):
            return None
        if position >= len(self._names):
            raise DataError(
                f"{self.paths[0]} has {cell[:60]!r} in its last column, which has no name and "
                "began empty. Give the column a name, or remove the cell."
            )
        if position in self._truths:
            return _TRUTH.get(cell, cell)
        return cell.translate({44: ".", 46: ","}) if self._decimal == "," else cell


def _is_padded(data: bytearray) -> bool:
    marks = b"  ", b"\n ", b" \n", b" \r"
    return data[:1] == b" " or data[-1:] == b" " or any(mark in data for mark in marks)


def _names(head: Head, cells: list[tuple[str, ...]]) -> list[str]:
    """Without the empty columns that separators at the end of each row make."""
    given = head.names or [""] * head.width
    width = head.width
    while width > 1 and not given[width - 1] and not any(cells[width - 1]):
        width -= 1
    return [
        name if name or (head.names and not i) else f"column{i}"
        for i, name in enumerate(given[:width])
    ]


def _distinct(names: list[str]) -> list[str]:
    return [name if name not in names[:i] else f"{name}.{i}" for i, name in enumerate(names)]


def _is_truth(cells: Sequence[str]) -> bool:
    filled = [cell for cell in cells if not is_missing(cell)]
    return bool(filled) and all(cell in _TRUTH for cell in filled)


def _kind(cells: Sequence[str]) -> Kind:
    return Kind.NUMBER if holds_numbers(cells) or _is_truth(cells) else Kind.TEXT


def _notes(head: Head, n_blank: int, where: str) -> tuple[str, ...]:
    notes = []
    if head.n_titles:
        notes.append(f"Skipped {head.n_titles} title row(s) at the top of {where}.")
    if head.header_was_guessed:
        notes.append(
            f"The first row of {where} is numbers unlike the rest, and is taken as the header. "
            "If it is data, pass header=False (--no-header)."
        )
    if n_blank:
        notes.append(f"Skipped {n_blank:,} empty row(s) of {where}.")
    return tuple(notes)


def _dialect(head: Head, decimal: str) -> str:
    header = "the first row is the header" if head.names else "there is no header"
    commas = ", decimal commas" * (decimal == ",")
    return f"Separator {head.separator!r}{commas}; {header}."


def open_csv(file: File, options: ReadOptions) -> Source:
    options.allow_only(
        "columns", "exclude", "header", "separator", "decimal", reason=f"{file.path} is a table"
    )
    if options.decimal not in (None, ".", ","):
        raise ValueError(f"decimal must be '.' or ',', not {options.decimal!r}.")
    separator = options.separator
    if separator is not None and (len(separator.encode()) != 1 or separator in '"\r\n'):
        raise ValueError(f"separator must be one character, such as ';', not {separator!r}.")
    is_gzipped = file.path.lower().endswith(".gz")
    return CsvSource(Bytes(file, packing="gzip" if is_gzipped else None), options)
