"""Dask arrays. Their blocks come from their own graph, which the engine joins to its own."""

import copy
import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from dask.task_spec import DataNode, TaskRef
from scipy import sparse

from pca_dask.blocks import COLUMNS, ROWS, Layout, Matrix, is_sparse
from pca_dask.features import Features
from pca_dask.readers.dask_roots import anchored, memory_limit_of
from pca_dask.readers.dask_stages import Sharing, Upstream, require_order, shuffles_rows
from pca_dask.readers.source import Reader, Source, check_matrix, unmasked
from pca_dask.readers.sparse import as_csr

_UNKNOWN_BLOCK_BYTES = 16e6


@dataclass(frozen=True)
class GraphLayout(Layout):
    """`chunk_shape` spans the blocks that come from the same chunks, as after a rechunk."""

    block_shape: tuple[int, int] = (1, 1)
    sharing: tuple[Sharing, Sharing] = (Sharing(), Sharing())

    def reader_bytes(self, axis: int, step: int, team: int = 1) -> float:
        own = Layout.reader_bytes(replace(self, chunk_shape=self.block_shape), axis, step)
        return own + self.sharing[axis].held_bytes(step / self.block_shape[axis])

    def most_bands(self, axis: int, step: int) -> int | None:
        """For a lane in one wave, if a band waits for chunks that have pieces for other bands."""
        sharing, block = self.sharing[axis], self.block_shape[axis]
        is_tiled = self.block_shape[1 - axis] < self.shape[1 - axis]
        if axis == ROWS and self.n_samples is None:  # a band is one block, whatever the step
            if sharing.bands == 1:
                return None
            spare = self.reader_bytes(axis, step) - self.reader_bytes(axis, min(step, block))
            return 1 + int(max(spare, 0) / sharing.band_bytes)
        return 1 if self.chunk_shape[axis] > step and (is_tiled or sharing.bands > 1) else None


class DaskSource(Source):
    layout: GraphLayout

    def __init__(self, array: Any, paths: tuple[str, ...] = ()) -> None:
        if array.dtype == object:
            array = array.astype(np.float64)
        check_matrix(array.shape, array.dtype)
        if any(map(math.isnan, array.shape[1:])):
            array = array.copy().compute_chunk_sizes()
        self.features, self.paths = Features(tuple(array.shape[1:])), paths
        self.array = _flattened(anchored(array))
        self.layout, self.memory_limit = _layout(self.array), memory_limit_of(array)

    def require_order(self, partner: str) -> None:
        require_order(self.array, partner)

    def in_fixed_order(self) -> "DaskSource":
        if not shuffles_rows(self.array) or self.layout.density is not None:
            return self
        fixed = copy.copy(self)
        whole = rechunked(self.array, {COLUMNS: -1})
        fixed.array = whole.map_blocks(_sorted_rows, meta=whole._meta)
        fixed.layout = _layout(fixed.array)
        return fixed

    def with_known_length(self) -> "DaskSource":
        """Counting the rows of a filtered array computes it once."""
        if self.layout.n_samples is not None:
            return self
        counted = copy.copy(self)
        counted.array = self.array.copy().compute_chunk_sizes()
        counted.layout = _layout(counted.array)
        return counted

    def in_bands(self, rows: int) -> "DaskSource":
        """The layout stays, since it has already priced the cutting of blocks into bands."""
        cut = copy.copy(self)
        cut.array = rechunked(self.array, {ROWS: rows})
        return cut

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


def rechunked(array: Any, chunks: dict[int, int]) -> Any:
    """By plain tasks in one step, which a wave can take a part of."""
    return array.rechunk(chunks, threshold=math.inf, method="tasks")


def _sorted_rows(block: Any) -> Any:
    values = np.array(unmasked(block), order="C")
    values.view(f"V{values.shape[1] * values.itemsize}").sort(axis=0)
    return values


def _flattened(array: Any) -> Any:
    if array.ndim == 2:
        return array
    trailing = tuple(range(2, array.ndim))
    array = rechunked(array, dict.fromkeys(trailing, -1))
    widths = tuple(size * math.prod(array.shape[2:]) for size in array.chunks[1])
    meta = np.empty((0, 0), array.dtype)
    return array.map_blocks(_flat, drop_axis=trailing, chunks=(array.chunks[0], widths), meta=meta)


def _flat(block: Any) -> Any:
    return block.reshape(len(block), math.prod(block.shape[1:]))


def _layout(array: Any) -> GraphLayout:
    n_samples, n_features = array.shape
    known = not math.isnan(n_samples)
    guess = int(_UNKNOWN_BLOCK_BYTES / (n_features * array.dtype.itemsize))
    blocks = max(max(array.chunks[0]) if known else guess, 1), max(array.chunks[1])
    n_samples = n_samples if known else None
    layout = GraphLayout(
        n_samples, n_features, array.dtype, blocks, has_graph=True, block_shape=blocks
    )
    if is_sparse(array._meta):
        first = joined([[array[: blocks[0]].compute()]]) if known else None
        stored = 0.1 if first is None else first.nnz / max(math.prod(first.shape), 1)
        layout = replace(layout, density=max(stored, 1 / n_features))
    if _is_persisted(array):
        return replace(layout, read_rate=1e10, block_copies=float(math.prod(array.numblocks) > 1))
    # A task holds its input and its output, and grouping blocks copies them once more.
    return _with_upstream(replace(layout, block_copies=2, chunk_copies=1, read_rate=8e8), array)


def _with_upstream(layout: GraphLayout, array: Any) -> GraphLayout:
    upstream = Upstream(array)
    sharing = upstream.sharing(ROWS), upstream.sharing(COLUMNS)
    rows, columns = (
        max(block, min(round(block * shared.bands), length))
        for block, shared, length in zip(layout.block_shape, sharing, layout.shape, strict=True)
    )
    priced = 2 * math.prod(layout.block_shape) * layout.entry_bytes
    fixed = max(upstream.fixed_bytes() - priced, 0)
    return replace(layout, chunk_shape=(rows, columns), sharing=sharing, fixed_bytes=fixed)


def _is_persisted(array: Any) -> bool:
    block = array.__dask_graph__().get((array.name, 0, 0))
    return isinstance(block, np.ndarray | DataNode | TaskRef) or is_sparse(block)
