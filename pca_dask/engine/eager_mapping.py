"""Apply a function of rows to input in memory, whose result is in memory too."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np

from pca_dask.blocks import ROWS, Array, Block, Matrix
from pca_dask.engine.executors import Threads
from pca_dask.engine.passes import Passes
from pca_dask.engine.schedule import Schedule
from pca_dask.projection.row_map import FormMap, RowMap
from pca_dask.readers.source import Source

_RESULT_BYTES = 8e6  # of a band, before it is copied into its place


@dataclass(frozen=True)
class _EachBlock:
    action: Callable[[Block], None]

    def summarize(self, blocks: Iterable[Block]) -> None:
        for block in blocks:
            self.action(block)

    def merge(self, a: None, b: None) -> None:
        return None


def map_now(source: Source, row_map: RowMap, schedule: Schedule) -> Array:
    out = np.empty((source.layout.shape[ROWS], *row_map.row_shape), row_map.dtype)

    def fill(block: Block) -> None:
        out[block.rows] = row_map(block)

    step = min(schedule.step, max(1, int(_RESULT_BYTES / row_map.row_bytes(source.layout))))
    Passes(source, Threads()).run(_EachBlock(fill), replace(schedule, step=step), row_map.name)
    return out


def map_sparse_now(source: Source, row_map: FormMap, schedule: Schedule) -> Matrix:
    """Rows are measured first: stacking would hold the result twice."""
    from scipy import sparse

    shape, passes = (source.layout.shape[ROWS], *row_map.row_shape), Passes(source, Threads())
    bounds = np.zeros(shape[ROWS] + 1, np.int64)

    def measure(block: Block) -> None:
        bounds[1:][block.rows] = row_map.row_sizes(block.values)

    def fill(block: Block) -> None:
        result, run = row_map(block), slice(bounds[block.rows.start], bounds[block.rows.stop])
        data[run], indices[run] = result.data, result.indices

    passes.run(_EachBlock(measure), schedule, "measuring rows")
    np.cumsum(bounds, out=bounds)
    index = np.int32 if max(*shape, bounds[-1]) < 2**31 else np.int64
    data, indices = np.empty(bounds[-1], row_map.dtype), np.empty(bounds[-1], index)
    passes.run(_EachBlock(fill), schedule, row_map.name)
    return sparse.csr_array((data, indices, bounds.astype(index)), shape)
