"""Several inputs, one below the other."""

import bisect
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pca_dask.blocks import COLUMNS, ROWS, Layout, Matrix
from pca_dask.errors import DataError
from pca_dask.features import check_features
from pca_dask.readers.source import LabelReader, Reader, Source

_MOST_NOTES = 5


class StackedSource(Source):
    def __init__(self, parts: Sequence[Source]) -> None:
        for part in parts[1:]:
            _check_alike(parts[0], part)
        self.features, self.remarks = parts[0].features, parts[0].remarks
        self.paths = tuple(path for part in parts for path in part.paths)
        self.notes = tuple(dict.fromkeys(n for part in parts for n in part.notes))[:_MOST_NOTES]
        self.layout = _joint_layout([part.layout for part in parts])
        self._parts = [part for part in parts if part.layout.n_samples] or [parts[0]]
        lengths = (part.layout.shape[ROWS] for part in self._parts)
        self._edges = list(itertools.accumulate(lengths, initial=0))

    def _pieces(self, rows: slice) -> Iterator[tuple[int, slice]]:
        """Each part that holds some of the rows, and which of its own those are."""
        first = min(bisect.bisect_right(self._edges, rows.start), len(self._parts)) - 1
        for index in range(first, max(bisect.bisect_left(self._edges, rows.stop), first + 1)):
            low, high = self._edges[index : index + 2]
            yield index, slice(max(rows.start, low) - low, min(rows.stop, high) - low)

    def _one_at_a_time(self, make: Callable[[Source], Any]) -> Callable[[int], Any]:
        current: dict[int, Any] = {}

        def of(index: int) -> Any:
            if index not in current:
                for done in current:
                    self._parts[done].release()
                current.clear()
                current[index] = make(self._parts[index])
            return current[index]

        return of

    def reader(self) -> Reader:
        reader_of, dtype = self._one_at_a_time(lambda part: part.reader()), self.layout.dtype

        def read(rows: slice, columns: slice) -> Matrix:
            pieces = list(self._pieces(rows))
            blocks = (reader_of(index)(part, columns) for index, part in pieces)
            if self.layout.density is not None:
                from scipy import sparse

                return sparse.vstack(list(blocks), format="csr", dtype=dtype)
            if len(pieces) == 1:
                return next(blocks).astype(dtype, copy=False)
            out, done = np.empty((rows.stop - rows.start, columns.stop - columns.start), dtype), 0
            for block in blocks:
                out[done : done + len(block)] = block
                done += len(block)
            return out

        return read

    def label_reader(self) -> LabelReader:
        reader_of = self._one_at_a_time(lambda part: part.label_reader())

        def read(rows: slice) -> dict[str, Any]:
            from pca_dask.readers.arrow import joined_labels

            return joined_labels([reader_of(index)(part) for index, part in self._pieces(rows)])

        return read

    def origin(self, row: int) -> str:
        index, own = next(self._pieces(slice(row, row + 1)))
        return f", which is row {own.start} of {self._parts[index].paths[0]}"

    def fingerprint(self) -> str | None:
        stamps = [part.fingerprint() for part in self._parts]
        return None if None in stamps else str(stamps)


def _check_alike(first: Source, other: Source) -> None:
    try:
        check_features(first.features, other.features, "the first file")
        if (first.layout.density is None) != (other.layout.density is None):
            raise DataError("One is sparse and the other is dense. Save them alike.")
    except DataError as error:
        raise DataError(
            f"{other.paths[0]} cannot be stacked below {first.paths[0]}. {error}"
        ) from None
    if other.features.names == first.features.names:  # or every file would hold its own copy
        other.features = first.features


def _joint_layout(layouts: list[Layout]) -> Layout:
    """The costliest part's costs, with room for a band that is joined from two."""
    first = layouts[0]
    heights, widths = ([layout.chunk_shape[axis] for layout in layouts] for axis in (ROWS, COLUMNS))
    # Past the first part, bands no longer start where chunks do.
    staging = max(
        2 * layout.chunk_copies * np.prod(layout.chunk_shape, dtype=float) * layout.entry_bytes
        + layout.fixed_bytes
        for layout in layouts
    )
    return replace(
        first,
        n_samples=sum(layout.shape[ROWS] for layout in layouts),
        dtype=np.result_type(*{layout.dtype for layout in layouts}),
        chunk_shape=(max(heights), max(widths)),
        density=first.density and max(layout.density or 0 for layout in layouts),
        block_copies=max(layout.block_copies for layout in layouts) + 2,
        chunk_copies=0,
        fixed_bytes=staging,
        read_rate=min(layout.read_rate for layout in layouts),
    )
