"""N-dimensional fields: stored numbers decoded, and the axis of the samples put first."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from pca_dask.blocks import Array
from pca_dask.errors import DataError
from pca_dask.readers.options import ReadOptions
from pca_dask.readers.packing import Packing
from pca_dask.readers.source import BandBuffer, GridSource, Region


def axis_order(dims: Sequence[str], options: ReadOptions) -> tuple[int, ...]:
    """Samples first, then the other dimensions in the order that a model has them."""
    first, known = options.sample_dim, (options.like and options.like.dims) or ()
    if first is not None and first not in dims:
        raise DataError(f"The input has no dimension {first!r}. It has: {', '.join(dims)}.")
    others = [dim for dim in dims if dim not in known]
    if len(others) == 1 == len(dims) - len(known) and first in (None, *others):
        return tuple(dims.index(dim) for dim in (*others, *known))
    start = 0 if first is None else dims.index(first)
    return start, *(axis for axis in range(len(dims)) if axis != start)


def as_field(grid: GridSource, packing: Packing | None, order: Sequence[int] = ()) -> GridSource:
    in_order = list(order) == sorted(order)
    if packing is None and in_order:
        return grid
    return FieldSource(grid, packing, tuple(order or range(len(grid.shape))))


class FieldSource(GridSource):
    def __init__(self, inner: GridSource, packing: Packing | None, order: tuple[int, ...]) -> None:
        self._inner, self._packing, self._order = inner, packing, order
        self.paths, self.notes = inner.paths, inner.notes
        stored = inner.layout
        dtype = packing.dtype if packing else stored.dtype
        shrink = stored.dtype.itemsize / dtype.itemsize
        masks = (len(packing.gaps) + 1) / dtype.itemsize if packing else 0
        copies = bool(packing) + masks + (list(order) != sorted(order))
        chunk_bytes = math.prod(inner.chunks) * stored.dtype.itemsize
        super().__init__(
            tuple(inner.shape[axis] for axis in order),
            dtype,
            tuple(inner.chunks[axis] for axis in order),
            in_memory=stored.in_memory,
            block_copies=stored.block_copies * shrink + copies,
            fixed_bytes=stored.fixed_bytes + 2 * stored.chunk_copies * chunk_bytes,
            read_rate=1 / (shrink / stored.read_rate + 1 / 3e9),
        )

    def region_reader(self) -> Callable[[Region], Array]:
        read, scratch = self._inner.region_reader(), BandBuffer(self.layout.dtype)
        stored_order = np.argsort(self._order)

        def read_field(region: Region) -> Array:
            raw = read(tuple(region[axis] for axis in stored_order)).transpose(self._order)
            return self._packing.unpack(raw, scratch) if self._packing else raw

        return read_field

    def release(self) -> None:
        self._inner.release()

    def fingerprint(self) -> str | None:
        stamp = self._inner.fingerprint()
        return stamp and f"{stamp}{self._packing}{self._order}"
