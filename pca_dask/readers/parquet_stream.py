"""Any rows of some Parquet columns, though a row group can only be decoded from its start."""

import bisect
import itertools
import math
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

from pca_dask.readers.arrow import pa
from pca_dask.readers.byte_ranges import File
from pca_dask.readers.extras import require

pq = require("pyarrow.parquet", "tables", "Reading Parquet")

BUFFER_BYTES = 1 << 16


class ParquetFile:
    """A file whose footer is parsed once in each process."""

    def __init__(self, file: File) -> None:
        self.file = file

    def __reduce__(self) -> tuple[Any, ...]:
        return ParquetFile, (self.file,)

    @cached_property
    def metadata(self) -> Any:
        return self._opened(None).metadata

    @cached_property
    def edges(self) -> list[int]:
        """The row at which each group starts, and the number of rows."""
        groups = map(self.metadata.row_group, range(self.metadata.num_row_groups))
        return list(itertools.accumulate((group.num_rows for group in groups), initial=0))

    def opener(self) -> Callable[[], Any]:
        """It opens the file at most once, since that takes time for every column."""
        return cache(lambda: self._opened(self.metadata))

    def forget(self) -> None:
        """Drop the footer, of which a stack of files would hold thousands."""
        vars(self).pop("metadata", None)

    def _opened(self, metadata: Any) -> Any:
        try:
            return pq.ParquetFile(
                pa.OSFile(self.file.checked()),
                metadata=metadata,
                buffer_size=BUFFER_BYTES,
                pre_buffer=False,
                page_checksum_verification=True,
            )
        except pa.ArrowInvalid as error:
            raise self.file.damaged(error) from None


@dataclass
class _Cursor:
    batches: Iterator[Any]
    start: int  # the row at which `batch` starts
    end: int  # of its row group
    batch: Any = ()


class Stream:
    """If it `resumes`, reads leave their cursors here for later ones to go on from."""

    def __init__(
        self, parquet: ParquetFile, names: Sequence[str], batch_rows: int, resumes: bool
    ) -> None:
        self._parquet, self._names = parquet, list(names)
        self._batch_rows, self._resumes = batch_rows, resumes
        self._idle: list[_Cursor] = []
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Stream, (self._parquet, self._names, self._batch_rows, self._resumes)

    def batches(self, rows: slice, opened: Callable[[], Any]) -> Iterator[Any]:
        row = rows.start
        while row < rows.stop:
            cursor = self._idle_cursor(row) or self._new_cursor(row, rows.stop, opened())
            while row < min(rows.stop, cursor.end):
                part = self._advanced(cursor, row).slice(row - cursor.start, rows.stop - row)
                row += len(part)
                yield part
            if row < cursor.end and self._resumes:
                with self._lock:
                    self._idle.append(cursor)
            del cursor  # before the next is opened

    def close(self) -> None:
        with self._lock:
            self._idle.clear()

    def _advanced(self, cursor: _Cursor, row: int) -> Any:
        while cursor.start + len(cursor.batch) <= row:
            cursor.start += len(cursor.batch)
            try:
                cursor.batch = next(cursor.batches).select(self._names)
            except (pa.ArrowInvalid, OSError, StopIteration) as error:
                raise self._parquet.file.damaged(f"near row {cursor.start}: {error}") from None
        return cursor.batch

    def _idle_cursor(self, row: int) -> _Cursor | None:
        with self._lock:
            usable = [i for i, cursor in enumerate(self._idle) if cursor.start <= row < cursor.end]
            if usable:
                return self._idle.pop(max(usable, key=lambda i: self._idle[i].start))
            del self._idle[:1]  # so that there are never more cursors than readers at once
        return None

    def _new_cursor(self, row: int, stop: int, opened: Any) -> _Cursor:
        group = bisect.bisect_right(self._parquet.edges, row) - 1
        (start, end), size = self._parquet.edges[group : group + 2], self._batch_rows
        if not self._resumes:  # the last batch ends with the read, so that none is decoded in vain
            length = min(stop, end) - start
            size = math.ceil(length / math.ceil(length / size))
        batches = opened.iter_batches(size, [group], self._names, use_threads=False)
        return _Cursor(batches, start, end)
