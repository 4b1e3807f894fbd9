"""Feeds from a Dask array: one for each band, joined to the array's own graph."""

import itertools
import math
import uuid
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import dask
from dask.task_spec import List, Task, TaskRef

from pca_dask.blocks import ROWS, Block, Matrix
from pca_dask.engine.executors import Executor, Graph
from pca_dask.engine.feeds import Wave
from pca_dask.engine.graph_edits import fused, settle, shared_results, subgraph
from pca_dask.engine.schedule import Schedule
from pca_dask.kernels.tiles import spans
from pca_dask.readers.dask_array import as_matrix, joined
from pca_dask.readers.dask_stages import ancestry, is_cluster_shuffle, shuffles_rows, stages_of

_MOST_BLOCKS = 4096  # in one band, so that a task's list of inputs stays small
_WAVE_BLOCKS = 8192  # and in one wave, so that the scheduler's memory does
_WORTH_A_TASK, _WORTH_A_BLOCK = 1e6, 8e6  # bytes
_ENOUGH_TASKS = 500  # to keep a cluster busy, however slow each block is
_LONGEST_RUN = 64


def _band(grid: list[list[Any]], axis: int, start: int) -> list[Block]:
    """Large blocks of rows stay apart, since joining them would copy them for no gain."""
    if axis == ROWS and len(grid) > 1 and getattr(grid[0][0], "nbytes", 0) >= _WORTH_A_BLOCK:
        starts = itertools.accumulate((row[0].shape[0] for row in grid), initial=start)
        return [b for row, at in zip(grid, starts, strict=False) for b in _band([row], axis, at)]
    values = joined(grid)
    if not values.shape[axis]:
        return []
    return [Block(values, row=start) if axis == ROWS else Block(values, column=start)]


def _cut(block: Any, axis: int, part: slice) -> Matrix:
    """A copy, so that the rest of the block can be freed."""
    return as_matrix(block)[(part, slice(None)) if axis == ROWS else (slice(None), part)].copy()


class GraphFeeder:
    """Positions count rows or columns or, where their number is unknown, blocks."""

    def __init__(self, source: Any, executor: Executor) -> None:
        array = source.array  # `dask.optimize` fails with query planning on
        array = array.optimize() if hasattr(array, "expr") else dask.optimize(array)[0]
        self._graph, self._keys = dict(array.__dask_graph__()), array.__dask_keys__()
        self._layout, self._chunks = source.layout, array.chunks
        first = self._keys[0][0]  # a future is in the graph as itself, or not at all
        self._on_workers = first not in self._graph or hasattr(self._graph[first], "client")
        self._n_blocks = math.prod(array.numblocks)
        stages = stages_of(array if hasattr(array, "expr") else source.array)
        # A cluster's own shuffle finds its tasks by their keys, so they cannot be fused.
        self._shuffles = any(map(is_cluster_shuffle, stages)) or shuffles_rows(source.array)
        shared = shared_results(self._graph, stages, len(self._keys), self._layout.nbytes)
        settle(self._graph, shared, executor)

    def wave_size(self, schedule: Schedule) -> int | None:
        """Few waves, since each computes anew whatever the blocks have in common."""
        if most := self._layout.most_bands(schedule.axis, schedule.step):
            return int(most * schedule.lanes)
        if self._n_blocks <= _WAVE_BLOCKS or self._has_much_in_common:
            return None
        width = len(self._chunks[1 - schedule.axis])
        blocks = width * len(next(self.bands(schedule, 0), (0, 0, [0]))[2])
        return max(_WAVE_BLOCKS // blocks, schedule.lanes)

    @cached_property
    def _has_much_in_common(self) -> bool:
        """A block needs much of the graph, as after a cluster's rechunk or in a running sum."""
        needed = max(len(ancestry(self._graph, [self._keys[i][0]])) for i in (0, -1))
        return needed > 16 * len(self._graph) / self._n_blocks

    def _most_blocks(self, axis: int) -> int:
        """Blocks that lie on workers stay apart, unless their summaries would outweigh them."""
        along, across = max(self._chunks[axis]), sum(self._chunks[1 - axis])
        large = (
            along * across * self._layout.dtype.itemsize >= _WORTH_A_TASK and along >= 2 * across
        )
        return 1 if self._on_workers and large else _MOST_BLOCKS

    def bands(self, schedule: Schedule, start: int) -> Iterator[tuple[int, int, list[Any]]]:
        """Each band's bounds, and its blocks as (index, the part of it that is wanted)."""
        sizes, step = self._chunks[schedule.axis], schedule.step
        if any(map(math.isnan, sizes)):
            yield from ((i, i + 1, [(i, None)]) for i in range(start, len(sizes)))
            return
        group: list[Any] = []
        first, most = start, self._most_blocks(schedule.axis)
        edges = itertools.pairwise(itertools.accumulate(sizes, initial=0))
        for index, (low, high) in enumerate(edges):
            if high <= start or high == low:
                continue
            if group and (high - first > step or len(group) == most):
                yield first, low, group
                group, first = [], low
            if high - low <= step and low >= start:
                group.append((index, None))
                continue
            for cut in range(max(low, start), high, step):
                stop = min(cut + step, high)
                yield cut, stop, [(index, slice(cut - low, stop - low))]
            first = high
        if group:
            yield first, sum(sizes), group

    def wave(self, schedule: Schedule, bands: list[tuple[int, int, list[Any]]], lanes: int) -> Wave:
        axis, name, needed = schedule.axis, uuid.uuid4().hex, set()
        ours: Graph = {}

        def added(kind: str, *call: Any) -> TaskRef:
            key = f"pca-{kind}-{name}", len(ours)
            ours[key] = Task(key, *call)
            return TaskRef(key)

        def block(along: int, across: int, part: slice | None) -> Any:
            key = self._keys[along][across] if axis == ROWS else self._keys[across][along]
            needed.add(key)
            return TaskRef(key) if part is None else added("cut", _cut, TaskRef(key), axis, part)

        def arranged(grid: list[list[Any]]) -> Any:
            rows = grid if axis == ROWS else zip(*grid, strict=True)
            return List(*(List(*row) for row in rows))

        feeds, runs, width = [], [], len(self._chunks[1 - axis])
        run = self._run_length(axis)
        for start, _, group in bands:
            grid = [[block(index, i, part) for i in range(width)] for index, part in group]
            if run > 1:
                step = max(run // width, 1)
                grid = [[added("join", joined, arranged(grid[s]))] for s in spans(len(grid), step)]
                runs += [row[0].key for row in grid]
            feeds.append(Task(None, _band, arranged(grid), axis, start))
        graph = subgraph(self._graph, needed) | ours
        return Wave(feeds, fused(graph, runs), bands[-1][1], is_dask=True)

    def _run_length(self, axis: int) -> int:
        """Blocks to compute in one task. A cluster spends milliseconds on every task."""
        if self._on_workers or self._shuffles or self._layout.sharing[axis].bands > 1:
            return 1
        return int(min(self._n_blocks // _ENOUGH_TASKS, _LONGEST_RUN))
