"""NumPy arrays, mapped ones included, and whatever converts to one."""

import hashlib
import mmap
from collections.abc import Callable
from typing import Any

import numpy as np

from pca_dask.blocks import Array
from pca_dask.errors import DataError
from pca_dask.kernels.tiles import spans
from pca_dask.readers.source import GridSource, Region, unmasked


class MemorySource(GridSource):
    def __init__(self, data: Any) -> None:
        self._values = data if isinstance(data, np.ma.MaskedArray) else _as_numbers(data)
        values, self._map = self._values, _shared_map(data)
        viewed = self._map is None and type(values) is np.ndarray
        viewed &= values.ndim == 2 or values.flags.c_contiguous
        super().__init__(
            values.shape,
            np.result_type(values.dtype, np.float32) if np.ma.is_masked(values) else values.dtype,
            (1, 1),
            in_memory=True,
            block_copies=0 if viewed else 2,
            read_rate=2e10 if viewed else 3e9,
        )

    def region_reader(self) -> Callable[[Region], Array]:
        def read(region: Region) -> Array:
            if self._map is not None:  # mapped pages count as resident until they are dropped
                self._map.madvise(mmap.MADV_DONTNEED)
            return unmasked(self._values[region])

        return read

    def fingerprint(self) -> str:
        return digest_of(self._values)


def digest_of(*arrays: Array) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(f"{array.shape}{array.dtype}".encode())
        for rows in spans(len(array), max(1, (1 << 22) // max(array[:1].nbytes, 1))):
            digest.update(np.ascontiguousarray(unmasked(array[rows])).data)
    return digest.hexdigest()


def _as_numbers(data: Any) -> Array:
    try:
        values = np.asarray(data)
        return values.astype(np.float64) if values.dtype == object else values
    except ValueError as error:
        raise DataError(f"The input is not a rectangular array of numbers: {error}") from error


def _shared_map(data: Any) -> mmap.mmap | None:
    """The file mapping under `data`, if dropping its pages loses nothing."""
    if not isinstance(data, np.memmap) or data.mode == "c" or not hasattr(mmap, "MADV_DONTNEED"):
        return None
    base: Any = data
    while isinstance(base, np.ndarray):
        base = base.base
    return base if isinstance(base, mmap.mmap) else None
