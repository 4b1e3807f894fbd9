"""Apply a model to a source, and write results."""

import math
from typing import Any

from pca_dask.blocks import ROWS, Block
from pca_dask.engine.eager_mapping import map_now
from pca_dask.engine.executors import current_executor
from pca_dask.engine.mapping import MappedSource, map_lazily
from pca_dask.engine.schedule import Schedule
from pca_dask.errors import DataError
from pca_dask.kernels.threads import blas_threads
from pca_dask.model import Model
from pca_dask.planning.lanes import best_lanes, require_fit
from pca_dask.projection.row_map import RowMap
from pca_dask.readers.lazy import attach
from pca_dask.readers.source import Source
from pca_dask.solvers.base import ENTRY_SECONDS, PRODUCT_FLOPS, Sweep

_TOO_SMALL_TO_PLAN = 500_000


def check_scores(model: Model, scores: Source) -> None:
    if scores.layout.n_features != model.n_components:
        raise DataError(
            f"The scores have {scores.layout.n_features} columns, but the model has "
            f"{model.n_components} components."
        )


def _schedule(source: Source, row_map: RowMap, memory_limit: Any) -> Schedule:
    layout = source.layout
    resources = current_executor(in_memory=layout.in_memory).resources(memory_limit)
    entries = math.prod(layout.shape) * (layout.density or 1)
    entries = max(entries, layout.shape[ROWS] * row_map.width)
    seconds = entries * (row_map.flops_per_entry / PRODUCT_FLOPS + 2 * ENTRY_SECONDS)
    lanes = best_lanes(Sweep(seconds, row_map.scratch_bytes, 0, 256), layout, resources)
    return require_fit(lanes, resources, f"The {row_map.name} of this input")


def apply(source: Source, row_map: RowMap, memory_limit: Any) -> Any:
    """A NumPy array for input in memory, and a lazy Dask array for any other."""
    layout, (n, d) = source.layout, source.layout.shape
    if layout.in_memory and n * d < _TOO_SMALL_TO_PLAN:
        with blas_threads(1):
            return row_map(Block(source.reader()(slice(0, n), slice(0, d))))
    if layout.in_memory:
        return map_now(source, row_map, _schedule(source, row_map, memory_limit))
    result, parts = _lazily(source, row_map, memory_limit), source.parts
    if parts is None:
        return result
    return attach(result, lambda: (mapped_source(p, row_map, memory_limit) for p in parts()))


def _lazily(source: Source, row_map: RowMap, memory_limit: Any) -> Any:
    if not source.layout.has_graph:
        return map_lazily(source, row_map, _schedule(source, row_map, memory_limit), memory_limit)
    from pca_dask.engine.block_mapping import map_blocks

    return map_blocks(source, row_map, memory_limit)


def mapped_source(source: Source, row_map: RowMap, memory_limit: Any) -> Source:
    """The results of a source that has a reader, for writing without a Dask array in between."""
    return MappedSource(source, row_map, _schedule(source, row_map, memory_limit))
