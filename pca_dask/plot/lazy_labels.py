"""Labels in a Dask array. They join the rows in one graph, since a task cannot compute another."""

import math
from collections.abc import Iterable
from functools import reduce
from typing import Any

import dask.array as da
import numpy as np

from pca_dask import api
from pca_dask.blocks import Array
from pca_dask.kernels.tiles import dense
from pca_dask.readers import open_source
from pca_dask.readers.dask_array import as_matrix
from pca_dask.readers.source import Source
from pca_dask.report.colouring import Census, Colouring, choose_colouring
from pca_dask.report.labels import censuses, check_labels


def beside_codes(source: Source, chosen: list[int], labels: Any) -> tuple[Source, Colouring]:
    """The chosen columns, and after them each row's code."""
    if np.isnan(labels.shape).any():
        labels = labels.copy().compute_chunk_sizes()
    check_labels(labels.shape, source.layout.shape[0])
    colouring = _colouring(labels)
    codes = labels.map_blocks(_encoded, colouring, dtype=float, meta=np.empty(0))
    rows = source.array if source.layout.has_graph else api.open(source)  # type: ignore[attr-defined]
    picked = rows.rechunk(dict.fromkeys(range(1, rows.ndim), -1)).map_blocks(
        _picked,
        chosen,
        chunks=(rows.chunks[0], len(chosen)),
        drop_axis=list(range(2, rows.ndim)),
        meta=np.empty((0, 0)),
    )
    return open_source(da.hstack([picked, codes.rechunk(rows.chunks[:1])[:, None]])), colouring


def _encoded(labels: Any, colouring: Colouring) -> Any:
    return colouring.encode(np.asarray(labels))


def _picked(block: Any, chosen: list[int]) -> Any:
    matrix = as_matrix(block)
    flat = matrix.reshape(matrix.shape[0], math.prod(matrix.shape[1:]))
    return dense(flat[:, chosen]).astype(np.float64)


def _colouring(labels: Any) -> Colouring:
    meta = np.empty(0, object)
    census = da.reduction(labels, _census, _merged, keepdims=True, dtype=object, meta=meta)
    return choose_colouring(census.compute())


def _census(block: Any, **_: Any) -> Array:
    return _merged(censuses(np.asarray(block)))


def _merged(parts: Iterable[Census], **_: Any) -> Array:
    return np.array([reduce(Census.merge, parts, Census())], object)
