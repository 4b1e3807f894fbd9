"""Where the rows of a text table start, so that any task can parse its own part."""

import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pca_dask.blocks import Array
from pca_dask.errors import DataError
from pca_dask.readers.byte_ranges import Bytes, read_range

_SCAN_BYTES = 1 << 20
MAX_ROW_BYTES = 1 << 25
_LF, _CR, _QUOTE = b'\n\r"'
_PADDING = b"  ", b"\n ", b" \n", b" \r"


@dataclass(frozen=True)
class RowIndex:
    content: Bytes
    separator: str
    n_rows: int
    step: int  # rows in a chunk
    offsets: Array  # of each chunk, and of the end
    n_blank: int  # rows of nothing but separators and spaces, which are left out

    def reader(self) -> Callable[[int], tuple[bytes | bytearray, slice]]:
        """A function from a chunk's number to its text and its rows."""
        read = self.content.reader()

        def read_chunk(chunk: int) -> tuple[bytes | bytearray, slice]:
            start, stop = map(int, self.offsets[chunk : chunk + 2])
            rows = slice(chunk * self.step, min((chunk + 1) * self.step, self.n_rows))
            return self._tidied(read_range(read, start, stop - start)), rows

        return read_chunk

    def _tidied(self, data: bytearray) -> bytes | bytearray:
        """Arrow skips neither rows of separators nor runs of spaces."""
        if self.n_blank:
            starts, stops, _, n_blank = row_bounds(data, self.separator, is_last=True)
            if n_blank:
                data = bytearray(b"\n").join(data[a:b] for a, b in zip(starts, stops, strict=True))
        if self.separator == " " and any(map((b"\n" + data + b"\n").__contains__, _PADDING)):
            return re.sub(rb"(?m)^ +| +(?=[ \r\n]|\Z)", b"", data)
        return data


def row_bounds(data: bytearray, separator: str, *, is_last: bool) -> tuple[Array, Array, int, int]:
    """The starts and stops of the whole rows that are not blank, the bytes used and the blanks."""
    codes = np.frombuffer(data, np.uint8)
    breaks = np.flatnonzero((codes == _LF) | (codes == _CR) if _CR in data else codes == _LF)
    if _QUOTE in data:  # a break after an odd number of quotes is inside a cell
        breaks = breaks[np.searchsorted(_cell_quotes(codes, separator), breaks) % 2 == 0]
    stops = np.append(breaks, len(data)) if is_last else breaks
    starts = np.append(0, stops[:-1] + 1)[: len(stops)]
    used = min(int(stops[-1]) + 1, len(data)) if len(stops) else 0
    starts, stops = starts[stops > starts], stops[stops > starts]
    filler = f' \t"{separator}'.encode()
    is_filler = np.isin(np.arange(256), list(filler))
    blank = np.ones(len(starts), bool)
    for probe in (starts, np.minimum(starts + 1, stops - 1), (starts + stops) // 2, stops - 1):
        blank &= is_filler[codes[probe]]
    for i in np.flatnonzero(blank):
        blank[i] = not data[starts[i] : stops[i]].strip(filler)
    return starts[~blank], stops[~blank], used, int(blank.sum())


def _cell_quotes(codes: Array, separator: str) -> Array:
    """The quotes that open and close cells, without those that only stand in one, as in 5"."""
    quotes = np.flatnonzero(codes == _QUOTE)
    may_open = np.isin(codes[quotes - 1], [_LF, _CR, ord(separator)]) | (quotes == 0)
    is_doubled = np.append(False, np.diff(quotes) == 1)
    if (may_open | is_doubled)[::2].all():
        return quotes
    kept: list[int] = []
    for at, opens in zip(quotes.tolist(), may_open.tolist(), strict=True):
        if len(kept) % 2 or opens or (kept and kept[-1] == at - 1):
            kept.append(at)
    return np.array(kept, np.int64)


def index_rows(content: Bytes, start: int, separator: str, step: int) -> RowIndex:
    read, data, is_last = content.reader(), bytearray(), False
    offsets, n_rows, n_blank = [], 0, 0
    while not is_last:
        more = read_range(read, start + len(data), max(_SCAN_BYTES, len(data)))
        data += more
        starts, _, used, blanks = row_bounds(data, separator, is_last=(is_last := not more))
        offsets += (start + starts[-n_rows % step :: step]).tolist()
        n_rows, n_blank = n_rows + len(starts), n_blank + blanks
        start, data = start + used, data[used:]
        if len(data) > MAX_ROW_BYTES:
            raise DataError(
                f"{content.file.path} has a row of over {MAX_ROW_BYTES >> 20} MiB at byte "
                f"{start:,}, which is the limit. Check it for a quote that is never closed."
            )
    edges = np.array([*offsets, start])
    return RowIndex(content, separator, n_rows, step, edges, n_blank)
