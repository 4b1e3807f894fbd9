"""Zarr arrays of formats 2 and 3, in any store and with any codecs."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import zarr
from zarr.core.sync import sync

from pca_dask.blocks import Array
from pca_dask.errors import StorageError
from pca_dask.readers.source import GridSource, Region, check_matrix
from pca_dask.readers.zarr_census import damaged, stored_shape, take_census, vanished
from pca_dask.readers.zarr_files import ChunkFiles, plain_encoding
from pca_dask.storage.locations import local_folder, location_of
from pca_dask.storage.remote import PatientStore

_LARGE_CHUNK = 64e6


def reopened(array: Any) -> Any:
    """By its absolute path, for workers that start elsewhere, or in a store that retries."""
    now = _opened_again(array)
    if now.dtype != array.dtype or now.shape[1:] != array.shape[1:] or now.shape < array.shape:
        raise StorageError(
            f"{location_of(array)} was {array.shape} {array.dtype} when it was opened, and is "
            f"{now.shape} {now.dtype} now. Open it again."
        )
    return now


def _opened_again(array: Any) -> Any:
    store, how = array.store, {"mode": "r", "zarr_format": array.metadata.zarr_format}
    if folder := local_folder(array):
        return zarr.open_array(folder, **how)
    if type(store) is zarr.storage.FsspecStore:
        patient = PatientStore(store.fs, read_only=True, path=store.path)
        return zarr.open_array(patient, path=array.path, **how)
    return array


class CheckedArray:
    """A Zarr array whose reads never pass off a lost or damaged chunk as data."""

    def __init__(self, array: Any, *, fill_absent: bool, is_draft: bool = False) -> None:
        self._folder = local_folder(array)
        array = array if is_draft else reopened(array)
        self.array, self.location = array, location_of(array)
        self.census = take_census(array, self._folder, fill_absent=fill_absent)
        self.encoding = plain_encoding(array) if self._folder else None

    def fingerprint(self) -> str | None:
        return self.census.stamp and f"{self.array.shape}{self.array.dtype}{self.census.stamp}"

    def reader(self) -> Callable[[Region], Array]:
        if self._folder and self.encoding:
            return ChunkFiles(self.array, self._folder, self.encoding, self.census)
        return self._read_through_zarr

    def _read_through_zarr(self, region: Region) -> Array:
        try:
            values = np.asarray(self.array[region])
        except OSError:
            raise
        except Exception:
            self._name_damaged_chunk(region)
            raise
        for index, part in self._stored_parts(region):
            within = tuple(
                slice(p.start - r.start, p.stop - r.start)
                for p, r in zip(part, region, strict=True)
            )
            if self.census.expects(index) and self._is_fill(values[within]):
                key = self.array.metadata.encode_chunk_key(index)
                if not sync((self.array.store_path / key).exists()):
                    raise vanished(self.array, index)
        return values

    def _is_fill(self, values: Array) -> bool:
        fill = self.array.fill_value or 0
        matches = np.isnan if fill != fill else lambda part: part == fill
        return bool(matches(values.flat[0]) and matches(values).all())

    def _stored_parts(self, region: Region) -> list[tuple[tuple[int, ...], Region]]:
        axes = [
            [
                (i, slice(max(wanted.start, i * size), min(wanted.stop, (i + 1) * size)))
                for i in range(wanted.start // size, -(-wanted.stop // size))
                if wanted.stop > wanted.start
            ]
            for wanted, size in zip(region, stored_shape(self.array), strict=True)
        ]
        return [tuple(zip(*part, strict=True)) for part in itertools.product(*axes)]  # type: ignore[misc]

    def _name_damaged_chunk(self, region: Region) -> None:
        for index, part in self._stored_parts(region):
            try:
                self.array[part]
            except OSError:
                raise
            except Exception as error:
                raise damaged(self.array, index, error) from error


class ZarrSource(GridSource):
    def __init__(self, array: Any, *, fill_absent: bool = False) -> None:
        check_matrix(array.shape, array.dtype)
        self._checked = CheckedArray(array, fill_absent=fill_absent)
        array, encoding = self._checked.array, self._checked.encoding
        self.paths, self.notes = (self._checked.location,), self._checked.census.notes
        chunks, costs = array.chunks, {"block_copies": 3, "chunk_copies": 1, "read_rate": 6e8}
        if encoding:
            costs = {"block_copies": 1, "chunk_copies": 1, "read_rate": 1.2e9}
            large = math.prod(chunks) * array.dtype.itemsize > _LARGE_CHUNK
            if encoding.is_raw and encoding.order == "C" and large:  # any rows can be mapped
                chunks, costs = (1, *chunks[1:]), {"block_copies": 2, "read_rate": 8e9}
            elif encoding.is_raw:
                costs["read_rate"] = 8e9
            elif encoding.order == "C" and chunks[1:] == array.shape[1:]:
                costs["team_decodes"] = True
        super().__init__(array.shape, array.dtype, chunks, **costs)

    def region_reader(self) -> Callable[[Region], Array]:
        return self._checked.reader()

    def fingerprint(self) -> str | None:
        return self._checked.fingerprint()
