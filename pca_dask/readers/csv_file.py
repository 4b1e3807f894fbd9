"""CSV, TSV and other delimited text, plain or gzipped, read a chunk of rows at a time."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pca_dask.blocks import Array, Layout
from pca_dask.kernels.tiles import spans
from pca_dask.readers.arrow import joined_labels
from pca_dask.readers.byte_ranges import INFLATING_BYTES, Bytes, File
from pca_dask.readers.column_buffer import ColumnBuffer
from pca_dask.readers.columns import Column, Kind, choose_columns, holds_numbers, is_missing
from pca_dask.readers.csv_cells import TRUTH_VALUES, Parser
from pca_dask.readers.csv_head import Head, decimal_mark, read_head
from pca_dask.readers.csv_lines import index_rows
from pca_dask.readers.csv_totals import Sums, is_category, is_named_summary
from pca_dask.readers.options import ReadOptions
from pca_dask.readers.source import LabelReader, Reader, Source

_CHUNK_BYTES, _MOST_CHUNK_BYTES, _GOOD_ROWS = 2e6, 8e6, 256
_COLUMN_BYTES = 4000  # what Arrow spends on each column of a chunk


class CsvSource(Source):
    def __init__(self, content: Bytes, options: ReadOptions) -> None:
        head, where = read_head(content, options), content.file.path
        cells, self.paths = head.columns, (where,)
        columns = [Column(name, _kind(cells[i])) for i, name in enumerate(head.names)]
        self._choice = choice = choose_columns(
            columns, cells.__getitem__, options, named=head.has_header
        )
        decimal = options.decimal or decimal_mark([c for i in choice.positions for c in cells[i]])
        truths = frozenset(i for i in choice.positions if _is_truth(cells[i]))
        self._parser = Parser(where, head.separator, decimal, head.names, len(cells), truths)
        wanted = min(max(_CHUNK_BYTES, _GOOD_ROWS * head.row_bytes), _MOST_CHUNK_BYTES)
        step = max(1, int(wanted / max(head.row_bytes, 8 * len(cells))))
        self._index = index_rows(content, head.start, head.separator, step)
        self.layout = self._layout()
        choice.describe(self)
        self.remarks = (_dialect(head, decimal), *self.remarks)
        self.notes += head.notes
        if self._index.n_blank:
            self.notes += (f"Skipped {self._index.n_blank:,} empty row(s) of {where}.",)
        if count := self._summary_rows(head):
            self.layout = replace(self.layout, n_samples=self._index.n_rows - count)
            self.notes += (f"Skipped {count} row(s) of totals or means at the end of {where}.",)

    def _layout(self) -> Layout:
        index, width = self._index, len(self._choice.positions)
        step = max(min(index.step, index.n_rows), 1)
        held = 5 * float(np.diff(index.offsets).max(initial=0))
        held += (32 * step + _COLUMN_BYTES) * self._parser.width
        held += INFLATING_BYTES * bool(index.content.packing)
        dtype = np.dtype(np.float64)
        return Layout(index.n_rows, width, dtype, (step, width), fixed_bytes=held, read_rate=1e8)

    def _summary_rows(self, head: Head) -> int:
        """How many of the last rows hold totals or means of the others."""
        (n, d), index, read = self.layout.shape, self._index, self.reader()
        if n < 3:
            return 0
        last_chunks = self._chunks(slice(n - 2, n))
        text = b"\n".join(index.reader()(chunk)[0].rstrip() for chunk, _ in last_chunks)
        lines = [line for line in text.splitlines() if line][-min(2, n - 2) :]
        count = len(list(itertools.takewhile(is_named_summary, reversed(lines))))
        for first in range(n - count, n):
            if any(is_category(line, head, first) for line in lines[first - n :]):
                continue
            sums = Sums.of(read(rows, slice(0, d)) for rows in spans(first, index.step))
            if all(map(sums.explain, read(slice(first, n), slice(0, d)))):
                return n - first
        return 0

    def _chunks(self, rows: slice) -> Iterator[tuple[int, slice]]:
        """Each chunk that holds some of the rows, and which of its own those are."""
        step = self._index.step
        for chunk in range(rows.start // step, -(-rows.stop // step)):
            yield chunk, slice(max(rows.start - chunk * step, 0), rows.stop - chunk * step)

    def reader(self) -> Reader:
        text_of, scratch = self._index.reader(), ColumnBuffer(np.float64)
        last: dict[int, Array] = {}  # the next band may start inside it

        def read(rows: slice, columns: slice) -> Array:
            out, done = scratch.columns(columns.stop - columns.start, rows.stop - rows.start).T, 0
            for chunk, part in self._chunks(rows):
                if chunk not in last:
                    last.clear()
                    last[chunk] = self._parser.numbers(*text_of(chunk), self._choice.positions)
                values = last[chunk][part, columns]
                out[done : done + len(values)] = values
                done += len(values)
            return out

        return read

    def label_reader(self) -> LabelReader:
        text_of, positions = self._index.reader(), self._choice.label_positions
        names = _distinct([self._parser.names[i] or "index" for i in positions])

        def labels(chunk: int, part: slice) -> dict[str, Any]:
            table = self._parser.texts(*text_of(chunk), positions)
            return dict(zip(names, table[part].columns, strict=True))

        def read(rows: slice) -> dict[str, Any]:
            parts = [labels(*piece) for piece in self._chunks(rows)] if positions else []
            return joined_labels(parts) if parts else {}

        return read

    def release(self) -> None:
        self._index.content.points.clear()

    def fingerprint(self) -> str:
        choices = self._choice.positions, self._parser.separator, self._parser.decimal
        return self._index.content.file.stamp(int(self._index.offsets[0]), *choices)


def _distinct(names: list[str]) -> list[str]:
    return [name if name not in names[:i] else f"{name}.{i}" for i, name in enumerate(names)]


def _is_truth(cells: Sequence[str]) -> bool:
    filled = [cell for cell in cells if not is_missing(cell)]
    return bool(filled) and all(cell in TRUTH_VALUES for cell in filled)


def _kind(cells: Sequence[str]) -> Kind:
    return Kind.NUMBER if holds_numbers(cells) or _is_truth(cells) else Kind.TEXT


def _dialect(head: Head, decimal: str) -> str:
    header = "the first row is the header" if head.has_header else "there is no header"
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
