"""The objects at the roots of a Dask array's graph: finding them, replacing them, adding ours."""

import math
import uuid
from typing import Any

import dask.array as da
import numpy as np
from dask.array.core import normalize_chunks
from dask.highlevelgraph import HighLevelGraph

from pca_dask.errors import StorageError
from pca_dask.readers.lazy import Indexable
from pca_dask.readers.source import Source
from pca_dask.sizes import parse_bytes
from pca_dask.storage.locations import local_folder

_FEW_CHUNKS = 1000


def wrapped_arrays(array: Any) -> dict[str, Any]:
    """The objects that `from_array` and `from_zarr` put at the roots of a graph, by array name."""
    if hasattr(array, "expr"):  # query planning is on
        nodes = (node for node in array.expr.walk() if type(node).__name__ == "FromArray")
        return {node._name: node.operand("array") for node in nodes}
    layers = getattr(array.__dask_graph__(), "layers", {})
    roots = {name: layers[name].get(name) for name in layers if name.startswith("original-")}
    return {name.removeprefix("original-"): root for name, root in roots.items()}


def memory_limit_of(array: Any) -> int | None:
    """The least limit of the estimators whose results it is computed from."""
    roots = wrapped_arrays(array).values()
    makers = (root.source if isinstance(root, Indexable) else root for root in roots)
    limits = (maker.memory_limit for maker in makers if isinstance(maker, Source | _Parcel))
    return min((parse_bytes(limit) for limit in limits if limit is not None), default=None)


def anchored(array: Any) -> Any:
    """With the Zarr arrays at its roots reopened: on a worker, a relative path reads as zeros."""
    found = wrapped_arrays(array).items()
    nbytes = math.prod(array.shape) * array.dtype.itemsize  # query planning has no `nbytes`
    roots = {name: _reopened(root, nbytes) for name, root in found if hasattr(root, "store_path")}
    if not roots:
        return array
    if hasattr(array, "expr"):
        expression = array.expr
        for node in [node for node in expression.walk() if node._name in roots]:
            replaced = node.substitute_parameters({"array": roots[node._name]})
            expression = expression.substitute(node, replaced)
        return type(array)(expression)
    graph = array.__dask_graph__()
    keys = {f"original-{name}": root for name, root in roots.items()}
    layers = {**graph.layers, **{key: {key: root} for key, root in keys.items()}}
    graph = HighLevelGraph(layers, graph.dependencies)
    return da.Array(graph, array.name, array.chunks, meta=array._meta)


def _reopened(root: Any, wanted_bytes: float) -> Any:
    from pca_dask.readers.zarr_array import ZarrSource, reopened

    if root.ndim < 2 or root.dtype.kind not in "biuf" or not root.size or not local_folder(root):
        return reopened(root)
    if root.nchunks > _FEW_CHUNKS and wanted_bytes < root.nbytes / 20:
        return reopened(root)  # each small slice would pay for a census of all the chunks
    try:
        source = ZarrSource(root, fill_absent=True)
    except StorageError:  # the graph may never touch the part that we cannot read
        return reopened(root)
    return reopened(root) if source.notes else _ZarrRoot(source)


class _ZarrRoot(Indexable):
    """A whole local store, read by our reader: it is faster, and names a damaged chunk."""

    source: Any

    def __getitem__(self, index: Any) -> Any:
        index = index if isinstance(index, tuple) else (index,)
        if len(index) != self.ndim or not all(isinstance(part, slice) for part in index):
            return super().__getitem__(index)
        spans = [range(n)[part] for n, part in zip(self.shape, index, strict=True)]
        if not all(span and span.step > 0 for span in spans):
            return super().__getitem__(index)
        region = self.source.region_reader()(tuple(slice(s[0], s[-1] + 1) for s in spans))
        values = region[tuple(slice(None, None, span.step) for span in spans)]
        is_part = values.base.nbytes > 2 * values.nbytes  # a view would keep the whole chunk
        return np.require(values, self.dtype, ["W", "O"] if is_part else "W")


class _Parcel:
    shape, ndim, dtype = (1, 1), 2, np.dtype(object)

    def __init__(self, value: Any, memory_limit: Any) -> None:
        self.memory_limit = memory_limit
        self._block, self._token = np.empty(self.shape, object), uuid.uuid4().hex
        self._block[0, 0] = value

    def __getitem__(self, index: Any) -> Any:
        return self._block

    def __dask_tokenize__(self) -> str:
        return self._token


def as_block(value: Any, name: str, memory_limit: Any) -> Any:
    """A 1 x 1 array, which reaches each worker once. Query planning cannot take a `delayed`."""
    return from_indexable(_Parcel(value, memory_limit), (1, 1), name, np.empty((0, 0), object))


def from_indexable(indexable: Any, chunks: Any, name: str, meta: Any) -> Any:
    chunks = normalize_chunks(chunks, indexable.shape)
    return da.from_array(indexable, chunks, name=name, meta=meta, asarray=False, fancy=False)
