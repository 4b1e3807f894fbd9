"""Write a source as a Zarr array. Every task owns whole chunks or shards."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pca_dask.blocks import Block
from pca_dask.engine.executors import Executor
from pca_dask.engine.passes import Passes
from pca_dask.engine.schedule import Schedule
from pca_dask.errors import StorageError
from pca_dask.kernels.tiles import dense
from pca_dask.readers.source import Source
from pca_dask.readers.zarr_array import CheckedArray
from pca_dask.readers.zarr_census import stored_shape, take_census
from pca_dask.readers.zarr_fields import NAMES_ATTRIBUTE
from pca_dask.storage.arrays import draft_array, publish
from pca_dask.storage.checkpoint import Bookmark
from pca_dask.storage.claims import Claim
from pca_dask.storage.destination import Destination
from pca_dask.storage.locations import local_folder
from pca_dask.storage.marks import mark
from pca_dask.storage.staging import staged


@dataclass(frozen=True)
class WritePass:
    array: Any
    claim: Claim

    def summarize(self, blocks: Iterable[Block]) -> None:
        unit, length = stored_shape(self.array)[0], self.array.shape[0]
        for block in blocks:
            rows = block.rows
            assert rows.start % unit == 0 and (rows.stop % unit == 0 or rows.stop == length)
            self.claim.check()
            self.array[rows] = dense(block.values).reshape(-1, *self.array.shape[1:])

    def merge(self, a: None, b: None) -> None:
        return None


def write(
    source: Source,
    destination: Destination,
    schedule: Schedule,
    executor: Executor,
    **geometry: Any,
) -> None:
    """`geometry` is Zarr's shape, chunks and shards. The schedule's bands must hold whole ones."""
    dtype, passes = source.layout.dtype.newbyteorder("="), Passes(source, executor)
    names = source.features.names
    attributes = mark("array") | ({NAMES_ATTRIBUTE: list(names)} if names else {})
    stamp = None if source.layout.in_memory else source.fingerprint()
    with staged(destination, stamp and f"{stamp}{dtype}{geometry}") as (folder, claim):
        _remove_strays(folder)
        array = draft_array(folder, dtype=dtype, attributes=attributes, **geometry)
        if array.size:
            start = Bookmark(_sound_rows(array) // schedule.step * schedule.step)
            passes.run(WritePass(array, claim), schedule, f"write {destination.path.name}", start)
            _remove_strays(folder)
            take_census(array, local_folder(array), fill_absent=False)
        claim.check()
        publish(array, folder)


def _remove_strays(folder: Any) -> None:
    """A killed run or worker may leave metadata, or the start of a chunk. Not so in a bucket."""
    for path in list(folder.rglob("*")) if isinstance(folder, Path) else ():
        if path.is_file() and not (path.name.isdigit() and path.stat().st_size):
            path.unlink(missing_ok=True)


def _sound_rows(array: Any) -> int:
    """How many leading rows an earlier run has written, by reading them against their checksums."""
    checked, step = CheckedArray(array, fill_absent=True, is_draft=True), stored_shape(array)[0]
    read, present = checked.reader(), checked.census.present
    for band, start in enumerate(range(0, array.shape[0], step)):
        rows = slice(start, min(start + step, array.shape[0]))
        if present is not None and not present[band].all():
            return start
        try:
            read((rows, *(slice(0, size) for size in array.shape[1:])))
        except StorageError:
            return start
    return int(array.shape[0])
