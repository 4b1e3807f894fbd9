"""Choose the chunks of an output array, and write it within the budget."""

import math
from dataclasses import replace
from typing import Any

from pca_dask.blocks import ROWS, Layout
from pca_dask.engine.executors import current_executor
from pca_dask.planning.lanes import best_lanes, require_fit
from pca_dask.readers.source import Source
from pca_dask.settings import check_count
from pca_dask.solvers.base import Sweep
from pca_dask.storage.destination import Destination

_LEAST_CHUNK_BYTES, _MOST_CHUNK_BYTES = 2e6, 32e6
_WRITE_RATE = 5e8
_ENCODING_COPIES = 4

Chunks = int | tuple[int, ...] | None


def export(
    source: Source,
    destination: Destination,
    *,
    chunks: Chunks = None,
    shards: Chunks = None,
    memory_limit: Any = None,
) -> None:
    from pca_dask.engine.writing import write

    source = source.with_known_length()
    layout, shape = source.layout, (source.layout.shape[ROWS], *source.features.shape)
    executor = current_executor(in_memory=layout.in_memory)
    resources = executor.resources(memory_limit or source.memory_limit)
    row_bytes = max(layout.n_features, 1) * layout.dtype.itemsize
    shard_shape = None if shards is None else _full_shape("shards", shards, shape)
    if chunks is None:
        most = min(_MOST_CHUNK_BYTES, resources.memory / 16 / resources.threads)
        rows = default_rows(replace(layout, density=None), _LEAST_CHUNK_BYTES, most)
        while rows > 1 and _growth(layout, rows) > resources.memory / 2 / resources.threads:
            rows = math.ceil(rows / 2)
        chunks = shard_shape or rows
    chunk_shape = _full_shape("chunks", chunks, shape)
    if shard_shape and any(s % c for s, c in zip(shard_shape, chunk_shape, strict=True)):
        raise ValueError(f"shards={shard_shape} must be whole multiples of chunks={chunk_shape}.")
    dense_copies = _ENCODING_COPIES * row_bytes / max(layout.band_bytes(ROWS, 1), 1)
    writing = replace(layout, block_copies=layout.block_copies + dense_copies)
    unit = (shard_shape or chunk_shape)[ROWS]
    sweep = Sweep(shape[ROWS] * row_bytes / _WRITE_RATE, 0, 0)
    lanes = best_lanes(sweep, writing, resources, unit=unit)
    schedule = require_fit(lanes, resources, "Writing the output")
    source = source.in_bands(schedule.step)
    write(
        source, destination, schedule, executor, shape=shape, chunks=chunk_shape, shards=shard_shape
    )


def _growth(layout: Layout, rows: int) -> float:
    """What reading that many rows adds: for scores of regrouped chunks, far more than they are."""
    return layout.reader_bytes(ROWS, rows) - layout.reader_bytes(ROWS, 1)


def default_rows(layout: Layout, least_bytes: float, most_bytes: float) -> int:
    """Whole chunks of the input where they are of a fair size, so that none is read twice."""
    length, row_bytes = max(layout.shape[ROWS], 1), max(layout.band_bytes(ROWS, 1), 1)
    least, most = least_bytes / row_bytes, most_bytes / row_bytes
    chunk = min(layout.chunk_shape[ROWS], length)
    if chunk > most:
        return math.ceil(chunk / math.ceil(chunk / max(most, 1)))
    wanted = min(least, most, length if layout.in_memory else max(length / 8, 1024))
    return min(chunk * max(1, int(wanted / chunk)), length)


def _full_shape(name: str, given: Any, shape: tuple[int, ...]) -> tuple[int, ...]:
    sizes = tuple(given) if isinstance(given, tuple | list) else (given, *shape[1:])
    if len(sizes) != len(shape):
        raise ValueError(f"{name}={given!r} does not fit an array of shape {shape}.")
    sizes = tuple(whole if size == -1 else size for size, whole in zip(sizes, shape, strict=True))
    for size in sizes:
        check_count(name, size)
    return tuple(map(int, sizes))
