"""Write a source as a Zarr array. Every task owns whole chunks or shards."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from pca_dask.blocks import Block
from pca_dask.engine.executors import Executor
from pca_dask.engine.passes import Passes
from pca_dask.engine.schedule import Schedule
from pca_dask.errors import StorageError
from pca_dask.kernels.tiles import dense
from pca_dask.readers.source import Source
from pca_dask.readers.zarr_census import stored_shape, take_census
from pca_dask.storage.arrays import create_array, unreadable_until_done
from pca_dask.storage.destination import Destination
from pca_dask.storage.marks import mark
from pca_dask.storage.staging import staged


@dataclass(frozen=True)
class WritePass:
    array: Any

    def summarize(self, blocks: Iterable[Block]) -> None:
        unit, length = stored_shape(self.array)[0], self.array.shape[0]
        if not self.array.store.root.is_dir():
            raise StorageError(
                f"A worker cannot see {self.array.store.root}. Write to a path that every "
                "worker shares."
            )
        for block in blocks:
            rows = block.rows
            assert rows.start % unit == 0 and (rows.stop % unit == 0 or rows.stop == length)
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
    dtype = source.layout.dtype.newbyteorder("=")
    with staged(destination) as folder:
        array = create_array(folder, dtype=dtype, attributes=mark("array"), **geometry)
        with unreadable_until_done(folder):
            if array.size:
                Passes(source, executor).run(
                    WritePass(array), schedule, f"write {destination.path.name}"
                )
                take_census(array, str(folder), fill_absent=False)
