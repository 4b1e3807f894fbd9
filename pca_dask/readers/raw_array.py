"""An array that lies in a file as plain numbers: .npy, or a member of .npz."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from pca_dask.blocks import Array
from pca_dask.kernels.tiles import spans
from pca_dask.readers.byte_ranges import INFLATING_BYTES, Bytes
from pca_dask.readers.column_buffer import ColumnBuffer
from pca_dask.readers.source import BandBuffer, GridSource, Region

_RUN_BYTES = 1 << 21
_WORTH_A_SEEK = 1 << 14


@dataclass(frozen=True)
class RawArray:
    """In C order."""

    content: Bytes
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    @property
    def row_bytes(self) -> int:
        return math.prod(self.shape[1:]) * self.dtype.itemsize

    @property
    def end(self) -> int:
        return self.offset + self.shape[0] * self.row_bytes


def unchunked(shape: tuple[int, ...], dtype: np.dtype[Any]) -> tuple[int, ...]:
    """The least part of a contiguous array that is worth a read of its own."""
    least = math.ceil(_WORTH_A_SEEK / max(math.prod(shape[2:]) * dtype.itemsize, 1))
    return 1, min(shape[1], least), *shape[2:]


class RawReader:
    """Reads regions for one thread. A result lasts until the next call."""

    def __init__(self, array: RawArray, *, fortran: bool = False) -> None:
        self._array, self._read, self._fortran = array, array.content.reader(), fortran
        self._out, self._run = ColumnBuffer(array.dtype), BandBuffer(array.dtype)

    def __call__(self, region: Region) -> Array:
        array, rows = self._array, region[0]
        shape = tuple(part.stop - part.start for part in region)
        start = array.offset + rows.start * array.row_bytes
        if not math.prod(shape):
            return np.empty(shape, array.dtype)
        by_columns = self._fortran and len(shape) == 2 and shape[1] < array.shape[1]
        out = self._out.columns(*shape) if by_columns else self._out.shaped(*shape)
        return self._gather(region, out, start)

    def _fill(self, out: Array, offset: int) -> Array:
        content = self._array.content
        if self._read(offset, out.reshape(-1).view(np.uint8).data) != out.nbytes:
            raise content.file.damaged("it ends too soon")
        if content.packing and offset + out.nbytes == self._array.end:
            self._read(self._array.end, memoryview(bytearray(1)))  # on to the checksum
        return out

    def _gather(self, region: Region, out: Array, start: int) -> Array:
        """Fill `out` from the last axes. Mapping is no faster, and holds the pages between."""
        row_shape = self._array.shape[len(self._array.shape) - out.ndim + 1 :]
        if out.shape[1:] == row_shape:
            return self._fill(out, start)
        row_bytes = math.prod(row_shape) * out.itemsize
        if row_bytes < _WORTH_A_SEEK:
            for run in spans(len(out), _RUN_BYTES // row_bytes):
                rows = self._run.shaped(run.stop - run.start, *row_shape)
                out[run] = self._fill(rows, start + run.start * row_bytes)[:, *region[1:]]
            return out
        start += region[1].start * row_bytes // row_shape[0]
        step = self._fill if out.shape[2:] == row_shape[1:] else partial(self._gather, region[1:])
        for i, row in enumerate(out):
            step(row, start + i * row_bytes)
        return out


class RawSource(GridSource):
    def __init__(self, array: RawArray, *, fortran: bool = False) -> None:
        self._array, self._fortran, content = array, fortran, array.content
        self.paths = (content.file.path,)
        chunks = (1, *array.shape[1:]) if content.packing else unchunked(array.shape, array.dtype)
        order = slice(None, None, -1 if fortran else 1)
        super().__init__(
            array.shape[order],
            array.dtype,
            chunks[order],
            block_copies=2 if fortran and len(chunks) > 2 else 1,
            fixed_bytes=_RUN_BYTES + INFLATING_BYTES * bool(content.packing),
            read_rate=2e8 if content.packing else 6e9,
        )

    def region_reader(self) -> Callable[[Region], Array]:
        read = RawReader(self._array, fortran=self._fortran)
        return (lambda region: read(region[::-1]).T) if self._fortran else read

    def release(self) -> None:
        self._array.content.points.clear()

    def fingerprint(self) -> str:
        content = self._array.content
        return content.file.stamp(content.start, self._array.offset)
