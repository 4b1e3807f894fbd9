"""The arrays that a Dask array is computed from, and what its graph must hold of them.

Most graphs take a chunk through to the end before they start on the next. A rechunk or a shuffle
deals each chunk out to many blocks instead, and the pieces wait until those blocks are wanted.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from dask.blockwise import Blockwise
from dask.core import get_dependencies, istask
from dask.task_spec import DataNode, GraphNode

from pca_dask.blocks import ROWS, is_sparse
from pca_dask.errors import DataError

SMALL_BYTES = 16e6
_NEIGHBOURS = 9  # blocks that share a chunk in `map_overlap`, or where two grids do not line up
_ROUNDING = 1.25  # of a share that is counted in whole blocks
_VIEWS = "broadcast_to", "ones", "zeros", "full"  # one value, or one row, seen many times
_ROW_SHUFFLES = "zpartd-", "shuffle-transfer-", "hash-join-transfer-"


@dataclass(frozen=True)
class Stage:
    """One array in a graph. Its size is NaN where it is sparse or of unknown length."""

    shape: tuple[Any, ...]
    chunk_bytes: float
    n_blocks: float
    nbytes: float
    inputs: tuple[str, ...]
    tasks: Callable[[], Mapping[Any, Any]] | None  # None where blocks map one to one


def _stage(shape: Any, chunk: Any, dtype: Any, *, dense: bool, inputs: Any, tasks: Any) -> Stage:
    size = np.dtype(dtype).itemsize if dense else math.nan
    n_blocks = math.prod(np.ceil(n / max(c, 1)) for n, c in zip(shape, chunk, strict=True))
    nbytes = size * math.prod(shape)
    return Stage(shape, size * math.prod(chunk), n_blocks, nbytes, tuple(inputs), tasks)


def stages_of(array: Any) -> dict[str, Stage]:
    if hasattr(array, "expr"):  # query planning is on
        nodes = [node for node in array.expr.walk() if hasattr(node, "chunksize")]
        return {node._name: _planned_stage(node) for node in nodes}
    graph = array.__dask_graph__()
    return {
        name: _layer_stage(layer, graph.dependencies[name])
        for name, layer in graph.layers.items()
        if "chunksize" in (layer.collection_annotations or ())
    }


def _planned_stage(node: Any) -> Stage:
    is_blockwise = any(kind.__name__ == "Blockwise" for kind in type(node).__mro__)
    return _stage(
        node.shape,
        node.chunksize,
        node.dtype,
        dense=not is_sparse(node._meta),
        inputs=(operand._name for operand in node.dependencies()),
        tasks=None if is_blockwise else node._layer,
    )


def _layer_stage(layer: Any, inputs: Iterable[str]) -> Stage:
    facts = layer.collection_annotations
    return _stage(
        facts["shape"],
        facts["chunksize"],
        facts["dtype"],
        dense="sparse" not in facts["chunk_type"],
        inputs=inputs,
        tasks=None if isinstance(layer, Blockwise) else lambda: layer,
    )


def is_cluster_shuffle(name: str) -> bool:
    """Whether it is `distributed`'s own rechunk, which keeps its pieces on disk."""
    return "p2p" in name


def shuffles_rows(array: Any) -> bool:
    """A DataFrame's shuffle, on disk or between workers, keeps rows in the order they arrive."""
    graph = array.__dask_graph__()
    layers = graph.layers.values() if hasattr(graph, "layers") else [graph]
    names = {name_of(key) for layer in layers if not isinstance(layer, Blockwise) for key in layer}
    return any(mark in str(name) for name in names for mark in _ROW_SHUFFLES)


def require_order(array: Any, partner: str) -> None:
    if shuffles_rows(array):
        raise DataError(
            f"The rows cannot be matched with {partner}: a Dask DataFrame that was shuffled, as by "
            "merge, set_index or sort_values, orders them anew each time it is computed. Call "
            "persist() on it or write it to Parquet, and go on from that."
        )


def name_of(key: Any) -> Any:
    return key[0] if isinstance(key, tuple) else key


def needs(graph: Mapping[Any, Any], key: Any) -> Any:
    """Dask's own function leaves out keys that another layer holds."""
    node = graph[key]
    return node.dependencies if isinstance(node, GraphNode) else get_dependencies(graph, key)


def ancestry(graph: Mapping[Any, Any], keys: Iterable[Any], beyond: Any = ()) -> set[Any]:
    """The keys and all that they need, but for what the arrays named in `beyond` need."""
    found, waiting = set(), list(keys)
    while waiting:
        if (key := waiting.pop()) not in found:
            found.add(key)
            if key in graph and name_of(key) not in beyond:
                waiting += needs(graph, key)
    return found


@dataclass(frozen=True)
class Sharing:
    """What follows when bands along one axis are cut from the same chunks."""

    bands: float = 1  # how many bands of blocks come from the same chunks
    least_bytes: float = 0  # the pieces that wait for any one of them
    band_bytes: float = 0  # and for each of several

    def held_bytes(self, bands: float) -> float:
        return max(self.least_bytes, self.band_bytes * min(bands, self.bands))


class Upstream:
    """All that lies behind a matrix's blocks. It is judged from shapes, and computes nothing."""

    def __init__(self, array: Any) -> None:
        self._array = array.optimize() if hasattr(array, "expr") else array
        self._stages = stages_of(self._array)
        self._dealers = [name for name in self._stages if self._deals_out(name)]
        few = math.prod(array.numblocks) / 2
        self._reductions = {
            name
            for name, stage in self._stages.items()
            if stage.nbytes <= SMALL_BYTES and stage.n_blocks <= few and stage.inputs
        } - {*self._dealers}

    def fixed_bytes(self) -> float:
        """What a lane holds however small its band is: a task's input and output, at least."""
        inputs = {name: stage.inputs for name, stage in self._stages.items()}
        reduced = _reachable(inputs, self._reductions)
        dealt = [self._held_whole(name) for name in self._dealers if name in reduced]
        return max([2 * self._largest_chunk, *dealt])

    @cached_property
    def _largest_chunk(self) -> float:
        chunks = (s.chunk_bytes for name, s in self._stages.items() if self._takes_memory(name))
        return max((size for size in chunks if size > 0), default=0)

    def sharing(self, axis: int) -> Sharing:
        """The worst of three bands, since an array may be joined from unlike parts."""
        if not self._dealers:
            return Sharing()
        keys, last = self._array.__dask_keys__(), self._array.numblocks[axis] - 1
        places = {0, last // 2, last}
        bands = [keys[i] if axis == ROWS else [row[i] for row in keys] for i in places]
        return max(map(self._sharing_of, bands), key=lambda found: (found.bands, found.least_bytes))

    def _sharing_of(self, band: list[Any]) -> Sharing:
        shares = self._shares(band, self._reductions)
        if not shares:
            return Sharing()
        least = min(made for made, _ in shares.values())
        bands = max(drawn for _, drawn in shares.values()) / least
        if bands <= _NEIGHBOURS:  # as for a band of columns, which needs every block of rows
            return Sharing(least_bytes=max(map(self._held_whole, shares)))
        sizes = [(self._stages[name].nbytes, *shares[name]) for name in shares]
        drawn = max(nbytes * share for nbytes, _, share in sizes)
        if drawn <= _ROUNDING * self._largest_chunk:  # one chunk in pieces, which is priced
            return Sharing()
        if drawn <= SMALL_BYTES:
            return Sharing(least_bytes=drawn)
        waiting = max(nbytes * made for nbytes, made, _ in sizes)
        return Sharing(bands, waiting, least * max(nbytes for nbytes, _, _ in sizes))

    def _held_whole(self, name: str) -> float:
        """The pieces that wait while all of an array is computed, one block after another."""
        shares = self._shares([self._first_key(name)], self._reductions - {name})
        return max(self._stages[dealer].nbytes * drawn for dealer, (_, drawn) in shares.items())

    def _shares(self, keys: list[Any], beyond: set[str]) -> dict[str, tuple[float, float]]:
        """For each array that is dealt out, the shares of it and of its input that keys need."""
        counts = Counter(map(name_of, ancestry(self._graph, keys, beyond)))
        return {
            name: (min(counts[name] / self._stages[name].n_blocks, 1), self._drawn(name, counts))
            for name in self._dealers
            if counts[name]
        }

    @cached_property
    def _graph(self) -> dict[Any, Any]:
        return dict(self._array.__dask_graph__())

    def _deals_out(self, name: str) -> bool:
        stage = self._stages[name]
        if stage.tasks is None or not stage.inputs or not stage.nbytes > SMALL_BYTES:
            return False
        if is_cluster_shuffle(name):
            return False
        counts = Counter(map(name_of, ancestry(stage.tasks(), [self._first_key(name)])))
        return self._drawn(name, counts) * stage.n_blocks > _NEIGHBOURS

    def _drawn(self, name: str, counts: Counter[str]) -> float:
        stages = self._stages
        inputs = {key: stages[key] for key in stages[name].inputs if key in stages}
        drawn = sum(min(counts[key] * s.chunk_bytes, s.nbytes) for key, s in inputs.items())
        return drawn / (sum(stage.nbytes for stage in inputs.values()) or 1)

    def _first_key(self, name: str) -> tuple[Any, ...]:
        return (name, *[0] * len(self._stages[name].shape))

    def _takes_memory(self, name: str) -> bool:
        stage = self._stages[name]
        if stage.tasks is None or stage.inputs:
            return not name.startswith(_VIEWS)
        first = stage.tasks().get(self._first_key(name))
        return istask(first) and not isinstance(first, DataNode) and not hasattr(first, "client")


def _reachable(inputs: dict[str, tuple[str, ...]], names: set[str]) -> set[str]:
    found, waiting = set(), list(names)
    while waiting:
        if (name := waiting.pop()) not in found:
            found.add(name)
            waiting += inputs.get(name, ())
    return found
