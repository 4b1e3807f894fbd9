"""Run the passes and maps of transformers that weight or drop columns, within the budget."""

from dataclasses import replace
from typing import Any, Protocol

from pca_dask.blocks import ROWS, Layout, Pass, Summary
from pca_dask.engine.eager_mapping import map_now, map_sparse_now
from pca_dask.engine.mapping import map_lazily
from pca_dask.engine.schedule import Schedule
from pca_dask.errors import DataError
from pca_dask.fitting.job import Job
from pca_dask.kernels.entries import EntryError
from pca_dask.planning.lanes import best_lanes, require_fit
from pca_dask.projection.row_map import FormMap
from pca_dask.readers.source import Source
from pca_dask.settings import Settings
from pca_dask.solvers.base import ENTRY_SECONDS, Sweep

_BAND_BYTES = 8e6


class PricedPass(Pass[Summary], Protocol[Summary]):
    def cost(self, layout: Layout) -> Sweep: ...


def start(source: Source, memory_limit: Any) -> Job:
    if source.layout.n_samples == 0:
        raise DataError("The input has 0 sample(s), and fitting needs at least 1 row.")
    return Job(source, Settings(memory_limit=memory_limit))


def schedule(job: Job, sweep: Sweep, purpose: str, held_bytes: float = 0) -> Schedule:
    lanes = best_lanes(sweep, job.source.layout, job.resources, held_bytes)
    return require_fit(lanes, job.resources, purpose)


def run(job: Job, task: PricedPass[Summary], purpose: str, held_bytes: float = 0) -> Summary:
    """`purpose` names the pass in progress reports and refusals."""
    planned = schedule(job, task.cost(job.source.layout), purpose.capitalize(), held_bytes)
    try:
        return job.run(task, planned, purpose)
    except EntryError:
        if job.source.layout.n_samples is not None:
            raise
    job.count_rows()  # so that the error can name its row
    return run(job, task, purpose, held_bytes)


def apply_in_form(source: Source, row_map: FormMap, memory_limit: Any) -> Any:
    """The result is sparse if the input is, and a lazy Dask array unless that is in memory."""
    layout: Layout = source.layout
    if layout.has_graph:
        from pca_dask.engine.block_mapping import map_blocks

        return map_blocks(source, row_map, memory_limit)
    job = Job(source, Settings(memory_limit=memory_limit))
    row_bytes, chunk = row_map.row_bytes(layout), layout.chunk_shape[ROWS]
    result_copies = 2 * row_bytes / layout.band_bytes(ROWS, 1)
    mapping = replace(layout, block_copies=layout.block_copies + result_copies)
    sweep = Sweep(2 * layout.nbytes * ENTRY_SECONDS, row_map.scratch_bytes, 0)
    lanes = best_lanes(sweep, mapping, job.resources)
    planned = require_fit(lanes, job.resources, "Transforming this input")
    # Bytes become floats here, and whatever reads the result must find room for its bands.
    step = min(planned.step, chunk * max(1, int(_BAND_BYTES / row_bytes / chunk)))
    planned = replace(planned, step=step)
    if layout.in_memory:
        return (map_now if layout.density is None else map_sparse_now)(source, row_map, planned)
    return map_lazily(source, row_map, planned, memory_limit)
