"""Dask arrays. Their blocks come from their own graph, which the engine joins to its own."""

import copy
import math
import uuid
from dataclasses import replace
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
from dask.array.core import normalize_chunks
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import DataNode, TaskRef
from scipy import sparse

from pca_dask.blocks import Layout, Matrix, is_sparse
from pca_dask.features import Features
from pca_dask.readers.source import Reader, Source, check_matrix, unmasked
from pca_dask.readers.sparse import as_csr

_UNKNOWN_BLOCK_BYTES = 16e6


class DaskSource(Source):
    def __init__(self, array: Any, paths: tuple[str, ...] = ()) -> None:
        if array.dtype == object:
            array = array.astype(np.float64)
        check_matrix(array.shape, array.dtype)
        if any(map(math.isnan, array.shape[1:])):
            array = array.copy().compute_chunk_sizes()
        self.features, self.paths = Features(tuple(array.shape[1:])), paths
        self.array = _flattened(_anchored(array))
        self.layout = _layout(self.array)

    def with_known_length(self) -> "DaskSource":
        """Counting the rows of a filtered array computes it once."""
        if self.layout.n_samples is not None:
            return self
        return self._with_array(self.array.copy().compute_chunk_sizes())

    def in_bands(self, rows: int) -> "DaskSource":
        return self._with_array(self.array.rechunk({0: rows}))

    def _with_array(self, array: Any) -> "DaskSource":
        changed = copy.copy(self)
        changed.array, changed.layout = array, _layout(array)
        return changed

    def reader(self) -> Reader:
        return lambda rows, columns: as_matrix(self.array[rows, columns].compute())


def as_matrix(block: Any) -> Matrix:
    return as_csr(block) if is_sparse(block) else unmasked(block)


def joined(grid: list[list[Any]]) -> Matrix:
    """One matrix from a grid of Dask blocks."""
    blocks = [[as_matrix(block) for block in row] for row in grid]
    if len(blocks) == len(blocks[0]) == 1:
        return blocks[0][0]
    if any(is_sparse(block) for row in blocks for block in row):
        return sparse.block_array(blocks, format="csr")
    return np.block(blocks)


def whole_rows(array: Any) -> Any:
    return array if array.numblocks[1] == 1 else array.rechunk({1: -1})


def _anchored(array: Any) -> Any:
    """With the Zarr arrays at its roots reopened: on a worker, a relative path reads as zeros."""
    roots = {name: root for name, root in wrapped_arrays(array).items() if _is_relative(root)}
    if not roots:
        return array
    from pca_dask.readers.zarr_array import reopened

    if hasattr(array, "expr"):
        expression = array.expr
        for node in [node for node in expression.walk() if node._name in roots]:
            anchored = node.substitute_parameters({"array": reopened(roots[node._name])})
            expression = expression.substitute(node, anchored)
        return type(array)(expression)
    graph = array.__dask_graph__()
    keys = {f"original-{name}": root for name, root in roots.items()}
    layers = {**graph.layers, **{key: {key: reopened(root)} for key, root in keys.items()}}
    graph = HighLevelGraph(layers, graph.dependencies)
    return da.Array(graph, array.name, array.chunks, meta=array._meta)


def _is_relative(root: Any) -> bool:
    folder = getattr(getattr(root, "store", None), "root", None)
    return isinstance(folder, Path) and not folder.is_absolute()


def _flattened(array: Any) -> Any:
    if array.ndim == 2:
        return array
    trailing = tuple(range(2, array.ndim))
    array = array.rechunk(dict.fromkeys(trailing, -1))
    widths = tuple(size * math.prod(array.shape[2:]) for size in array.chunks[1])
    meta = np.empty((0, 0), array.dtype)
    return array.map_blocks(_flat, drop_axis=trailing, chunks=(array.chunks[0], widths), meta=meta)


def _flat(block: Any) -> Any:
    return block.reshape(len(block), math.prod(block.shape[1:]))


def _layout(array: Any) -> Layout:
    n_samples, n_features = array.shape
    known = not math.isnan(n_samples)
    guess = int(_UNKNOWN_BLOCK_BYTES / (n_features * array.dtype.itemsize))
    chunk_shape = max(max(array.chunks[0]) if known else guess, 1), max(array.chunks[1])
    n_samples = n_samples if known else None
    layout = Layout(n_samples, n_features, array.dtype, chunk_shape, has_graph=True)
    if is_sparse(array._meta):
        first = joined([[array[: chunk_shape[0]].compute()]]) if known else None
        stored = 0.1 if first is None else first.nnz / max(math.prod(first.shape), 1)
        layout = replace(layout, density=max(stored, 1 / n_features))
    if _is_persisted(array):
        return replace(layout, read_rate=1e10, block_copies=float(math.prod(array.numblocks) > 1))
    # A task holds its input and its output, and grouping blocks copies them once more.
    return replace(layout, block_copies=2, chunk_copies=1, read_rate=8e8)


def _is_persisted(array: Any) -> bool:
    block = array.__dask_graph__().get((array.name, 0, 0))
    return isinstance(block, np.ndarray | DataNode | TaskRef) or is_sparse(block)


def wrapped_arrays(array: Any) -> dict[str, Any]:
    """The objects that `from_array` and `from_zarr` put at the roots of a graph, by array name."""
    if hasattr(array, "expr"):  # query planning is on
        nodes = (node for node in array.expr.walk() if type(node).__name__ == "FromArray")
        return {node._name: node.operand("array") for node in nodes}
    layers = getattr(array.__dask_graph__(), "layers", {})
    roots = {name: layers[name].get(name) for name in layers if name.startswith("original-")}
    return {name.removeprefix("original-"): root for name, root in roots.items()}


class _Parcel:
    shape, ndim, dtype = (1, 1), 2, np.dtype(object)

    def __init__(self, value: Any) -> None:
        self._block, self._token = np.empty(self.shape, object), uuid.uuid4().hex
        self._block[0, 0] = value

    def __getitem__(self, index: Any) -> Any:
        return self._block

    def __dask_tokenize__(self) -> str:
        return self._token


def as_block(value: Any, name: str) -> Any:
    """A 1 x 1 array, which reaches each worker once. Query planning cannot take a `delayed`."""
    return from_indexable(_Parcel(value), (1, 1), name, np.empty((0, 0), object))


def from_indexable(indexable: Any, chunks: Any, name: str, meta: Any) -> Any:
    chunks = normalize_chunks(chunks, indexable.shape)
    return da.from_array(indexable, chunks, name=name, meta=meta, asarray=False, fancy=False)
