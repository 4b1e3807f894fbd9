"""Apply a function of rows to each block of a Dask array, as one more layer of its graph."""

import uuid
from typing import Any

import numpy as np
from scipy import sparse

from pca_dask.blocks import COLUMNS, ROWS, Array, Block
from pca_dask.engine.mapping import LARGEST_BLOCK
from pca_dask.errors import NonFiniteError
from pca_dask.kernels.entries import EntryError
from pca_dask.kernels.threads import blas_threads
from pca_dask.projection.row_map import FormMap, RowMap
from pca_dask.readers.dask_array import as_matrix, rechunked
from pca_dask.readers.dask_roots import as_block


def map_blocks(source: Any, row_map: RowMap, memory_limit: Any) -> Any:
    array, token, shape = _in_whole_rows(source, row_map), uuid.uuid4().hex, row_map.row_shape
    meta = np.empty((0,) * (len(shape) + 1), row_map.dtype)
    starts = np.cumsum((0, *array.chunks[ROWS]))
    return array.map_blocks(
        _map_block,
        as_block((row_map, starts), f"pca-model-{token}", memory_limit),
        name=f"pca-{row_map.name}-{token}",
        chunks=(array.chunks[ROWS], *shape),
        drop_axis=[] if shape else [COLUMNS],
        new_axis=list(range(2, len(shape) + 1)) or None,
        meta=meta if row_map.density(source.layout) is None else sparse.csr_array(meta),
    )


def _in_whole_rows(source: Any, row_map: RowMap) -> Any:
    """Rows keep their chunks, which labels may share, unless blocks would grow too large."""
    array, layout = source.array, source.layout
    is_tiled = array.numblocks[COLUMNS] > 1
    made = 1 if isinstance(row_map, FormMap) else row_map.row_bytes(layout)
    most = max(1, int(LARGEST_BLOCK / max(made, is_tiled * layout.band_bytes(ROWS, 1))))
    if max(array.chunks[ROWS]) > 2 * most:
        array = rechunked(array, {ROWS: most})
    return rechunked(array, {COLUMNS: -1}) if is_tiled else array


def _map_block(values: Any, job: Array, block_id: Any = None) -> Any:
    row_map, starts = job.item()
    start, place = starts[block_id[ROWS]], f"Dask block {block_id[ROWS]}"
    try:
        with blas_threads(1):
            return row_map(Block(as_matrix(values), int(np.nan_to_num(start))))
    except (NonFiniteError, EntryError) as error:
        if not np.isnan(start):
            raise
        if isinstance(error, EntryError):
            raise EntryError(f"In {place}: {error}") from None
        where = error.row, error.column, f" of {place}", error.feature
        raise NonFiniteError(error.value, *where) from None
