"""One number for each row, such as weights, from anywhere and as a matrix of one column."""

import os
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from pca_dask.blocks import Array
from pca_dask.errors import DataError
from pca_dask.features import Features
from pca_dask.readers import comes_from, open_source
from pca_dask.readers.byte_ranges import Bytes, File
from pca_dask.readers.numpy_files import described
from pca_dask.readers.options import ReadOptions
from pca_dask.readers.paths import is_zarr
from pca_dask.readers.raw_array import RawReader
from pca_dask.readers.source import GridSource, Region, Source
from pca_dask.storage.locations import local_path, location_of, open_node
from pca_dask.storage.marks import kind_of


class _StoredVector(GridSource):
    def __init__(self, vector: Any, reader: Callable[[], Callable[[Region], Array]]) -> None:
        self._reader = reader
        (length,), (chunk,) = vector.shape, getattr(vector, "chunks", None) or (1,)
        super().__init__((length, 1), vector.dtype, (chunk, 1), chunk_copies=3)
        self.features = Features(())

    def region_reader(self) -> Callable[[Region], Array]:
        read = self._reader()
        return lambda region: read(region[:1])[:, np.newaxis]


def open_vector(data: Any) -> Source:
    """Nothing lazy is read yet. Input that is not 1-D is opened as the matrix that it is."""
    if isinstance(data, str | os.PathLike):
        return _at_path(os.fspath(data))
    if isinstance(data, Source):
        return data
    if hasattr(data, "array_keys"):
        raise DataError(
            f"That is a Zarr group. Name one of its arrays: {sorted(data.array_keys())}."
        )
    data = data if hasattr(data, "ndim") else np.asarray(data)
    if data.ndim != 1:
        return open_source(data)
    if comes_from(data, "zarr"):
        return _in_zarr(data)
    if comes_from(data, "h5py"):
        from pca_dask.readers.hdf5 import node_of, region_reader

        return _StoredVector(data, partial(region_reader, node_of(data)))
    if hasattr(data, "to_frame"):
        return open_source(data.to_frame(name="weight"), ReadOptions(columns=["weight"]))
    return open_source((data.data if hasattr(data, "coords") else data)[:, np.newaxis])


def _at_path(path: str) -> Source:
    if is_zarr(path):
        return open_vector(open_node(path))
    if path.lower().endswith(".npy") and local_path(path).is_file():
        array, _ = described(Bytes(File.at(local_path(path))))
        if len(array.shape) == 1:
            source = _StoredVector(array, partial(RawReader, array))
            source.paths = (array.content.file.path,)
            return source
    return open_source(path)


def _in_zarr(array: Any) -> Source:
    """Zarr leaves out a chunk of zeros, which is no surprise in another program's weights."""
    from pca_dask.readers.zarr_array import CheckedArray

    checked = CheckedArray(array, fill_absent=not kind_of(array.attrs))
    source = _StoredVector(array, checked.reader)
    source.paths, source.notes = (location_of(array),), checked.census.notes
    return source
