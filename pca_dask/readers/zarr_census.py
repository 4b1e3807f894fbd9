"""Which chunks a Zarr array has. Zarr reads an absent one as fill, which hides lost data."""

import asyncio
import hashlib
import itertools
import math
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from zarr.core.sync import sync

from pca_dask.blocks import Array
from pca_dask.errors import StorageError
from pca_dask.storage.locations import location_of
from pca_dask.storage.marks import kind_of

MAX_CHUNKS = 20_000_000
_ASKED_AT_ONCE = 32


@dataclass(frozen=True)
class Census:
    present: Array | None  # over the grid of stored objects; None when all are there
    stamp: str | None  # changes when any of them does, where the store can tell
    notes: tuple[str, ...]

    def expects(self, index: tuple[int, ...]) -> bool:
        return self.present is None or bool(self.present[index])


def stored_shape(array: Any) -> tuple[int, ...]:
    """The part of the array in one stored object: a shard, or else a chunk."""
    try:
        return tuple(array.shards or array.chunks)
    except NotImplementedError:
        raise StorageError(
            f"{location_of(array)} has chunks of varying size. Pass it as a Dask array."
        ) from None


def chunk_error(array: Any, index: tuple[int, ...], problem: str) -> StorageError:
    key = array.metadata.encode_chunk_key(index)
    return StorageError(f"Chunk {key} of {location_of(array)} {problem}")


def damaged(array: Any, index: tuple[int, ...], why: object) -> StorageError:
    return chunk_error(array, index, f"is damaged ({why}). Copy or write it again.")


def vanished(array: Any, index: tuple[int, ...]) -> StorageError:
    return chunk_error(
        array,
        index,
        "cannot be found, though it was there when the array was opened. Either the store has "
        "changed, or this worker cannot see that path: put it where every worker can.",
    )


def _grid(array: Any) -> tuple[int, ...]:
    return tuple(-(-n // max(c, 1)) for n, c in zip(array.shape, stored_shape(array), strict=True))


def _keys(array: Any) -> Iterator[str]:
    return map(array.metadata.encode_chunk_key, np.ndindex(_grid(array)))


def take_census(array: Any, folder: str | None, *, fill_absent: bool) -> Census:
    grid = _grid(array)
    if math.prod(grid) > MAX_CHUNKS:
        raise StorageError(
            f"{location_of(array)} has {math.prod(grid):,} chunks, and at most {MAX_CHUNKS:,} "
            "are supported. Store it in larger chunks or in shards."
        )
    describe = _file_describer(folder) if folder else _object_describer(array)
    present, digest, stamped = np.zeros(grid, bool), hashlib.sha256(), True
    for index in np.ndindex(grid):
        found = describe(array.metadata.encode_chunk_key(index))
        digest.update(repr(found).encode())
        if found is not None:
            size, version = found
            if size == 0:
                raise damaged(array, index, "it is empty")
            present[index], stamped = True, stamped and version is not None
    stamp = digest.hexdigest() if stamped else None
    if present.all():
        return Census(None, stamp, ())
    if not fill_absent:
        _refuse_lost_chunks(array, present)
    note = (
        f"{present.size - present.sum():,} of {present.size:,} chunks of {location_of(array)} "
        f"are not stored, and read as its fill value, {array.fill_value or 0}."
    )
    return Census(present, stamp, (note,))


Describer = Callable[[str], tuple[int | None, Any] | None]  # key -> (size, version), if it exists


def _file_describer(folder: str) -> Describer:
    def describe(key: str) -> tuple[int, int] | None:
        try:
            status = os.stat(f"{folder}/{key}")  # noqa: PTH116 - a Path for each chunk is slow
        except FileNotFoundError:
            return None
        return status.st_size, status.st_mtime_ns

    return describe


def _object_describer(array: Any) -> Describer:
    store, prefix = array.store, f"{array.path}/" if array.path else ""
    over_http = location_of(array).startswith("http")
    if over_http or not store.supports_listing:
        return _asking_describer(store, [prefix + key for key in _keys(array)], prefix)
    if hasattr(store, "listing"):
        return {key: _version(info) for key, info in sync(store.listing(prefix)).items()}.get

    async def listed() -> list[str]:
        return [key async for key in store.list_prefix(prefix)]

    return {key.removeprefix(prefix): (None, None) for key in sync(listed())}.get


def _asking_describer(store: Any, keys: list[str], prefix: str) -> Describer:
    async def ask(some: list[str]) -> list[str]:
        answers = await asyncio.gather(*map(store.exists, some))
        return list(itertools.compress(some, answers))

    batches = (
        keys[start : start + _ASKED_AT_ONCE] for start in range(0, len(keys), _ASKED_AT_ONCE)
    )
    found = (key for batch in batches for key in sync(ask(batch)))
    return {key.removeprefix(prefix): (None, None) for key in found}.get


def _version(info: dict[str, Any]) -> tuple[int | None, Any]:
    names = "ETag", "etag", "mtime", "created"
    return info.get("size"), next((str(info[name]) for name in names if name in info), None)


def _refuse_lost_chunks(array: Any, present: Array) -> None:
    if kind_of(array.attrs) is not None:  # we write every chunk, also those of nothing but fill
        first = tuple(map(int, np.argwhere(~present)[0]))
        raise chunk_error(array, first, "is missing. Copy or write the store again.")
    empty = np.flatnonzero(~present.reshape(len(present), -1).any(axis=1))
    if len(empty):
        height = stored_shape(array)[0]
        start, stop = empty[0] * height, min((empty[0] + 1) * height, array.shape[0])
        raise chunk_error(
            array,
            (int(empty[0]),) + (0,) * (array.ndim - 1),
            f"is missing, so rows {start} to {stop - 1} have no data at all ({len(empty):,} of "
            f"{len(present):,} bands of rows are like that). The store may be half-copied. If "
            "those rows really are all fill, open it with pca_dask.open(path, fill_absent=True) "
            "or pass --fill-absent.",
        )
