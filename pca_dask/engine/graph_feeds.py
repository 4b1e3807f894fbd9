"""Feeds from a Dask array: one for each band, joined to the array's own graph."""

import itertools
import math
import uuid
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import dask
from dask.core import get_dependencies
from dask.task_spec import DataNode, List, Task, TaskRef

from pca_dask.blocks import ROWS, Block, Matrix
from pca_dask.engine.executors import Executor, Graph, Work
from pca_dask.engine.feeds import Wave
from pca_dask.engine.schedule import Schedule
from pca_dask.readers.dask_array import as_matrix, joined

_MOST_BLOCKS = 4096  # in one band, so that a task's list of inputs stays small
_WAVE_BLOCKS = 8192  # and in one wave, so that the scheduler's memory does
_WORTH_A_TASK = 1e6  # bytes


def _band(grid: list[list[Any]], axis: int, start: int) -> list[Block]:
    values = joined(grid)
    if not values.shape[axis]:
        return []
    return [Block(values, row=start) if axis == ROWS else Block(values, column=start)]


def _cut(block: Any, axis: int, part: slice) -> Matrix:
    """A copy, so that the rest of the block can be freed."""
    return as_matrix(block)[(part, slice(None)) if axis == ROWS else (slice(None), part)].copy()


def _subgraph(graph: Graph, keys: set[Any]) -> Graph:
    """What the keys need. A key that is not in the graph is a future, and needs nothing."""
    found, waiting = {}, list(keys)
    while waiting:
        key = waiting.pop()
        if key not in found and key in graph:
            found[key] = graph[key]
            waiting += get_dependencies(graph, key)
    return found


def _shared_reductions(graph: Graph, first: Any, last: Any, least: int) -> list[Any]:
    """What two distant blocks both take in directly, and that draws on many blocks itself."""
    of_first, of_last = _subgraph(graph, {first}).keys(), _subgraph(graph, {last}).keys()
    if len(of_first & of_last) < least:
        return []
    inputs = [
        {dependency for key in own - other for dependency in get_dependencies(graph, key)}
        for own, other in ((of_first, of_last), (of_last, of_first))
    ]
    return [key for key in inputs[0] & inputs[1] if len(_subgraph(graph, {key})) >= least]


class GraphFeeder:
    """Positions count rows or columns or, where their number is unknown, blocks."""

    def __init__(self, source: Any) -> None:
        array = source.array  # `dask.optimize` fails with query planning on
        array = array.optimize() if hasattr(array, "expr") else dask.optimize(array)[0]
        self._graph, self._keys = dict(array.__dask_graph__()), array.__dask_keys__()
        self._chunks, self._itemsize = array.chunks, array.dtype.itemsize
        first = self._keys[0][0]  # a future is in the graph as itself, or not at all
        self._on_workers = first not in self._graph or hasattr(self._graph[first], "client")

    def settle_reductions(self, executor: Executor) -> None:
        """Compute the mean of `x - x.mean(0)` apart: in one graph, every block waits for it."""
        n_bands = len(self._keys)
        if n_bands < 2 or len(self._keys[0]) > 64:  # each column of blocks walks the graph
            return
        pairs, least = zip(self._keys[0], self._keys[-1], strict=True), max(n_bands, 8)
        shared = list({k for a, b in pairs for k in _shared_reductions(self._graph, a, b, least)})
        if shared:
            work = Work(_subgraph(self._graph, set(shared)), shared)
            values = executor.start(work, min(executor.resources(None).threads, 4))()
            self._graph |= {key: DataNode(key, v) for key, v in zip(shared, values, strict=True)}

    def wave_size(self, schedule: Schedule) -> int | None:
        """Few waves, since each computes anew whatever the blocks have in common."""
        sizes, width = self._chunks[schedule.axis], len(self._chunks[1 - schedule.axis])
        if max(sizes) > schedule.step:  # blocks are cut, and every part would be held at once
            return schedule.lanes
        if len(sizes) * width <= _WAVE_BLOCKS or self._has_much_in_common:
            return None
        blocks = width * len(next(self.bands(schedule, 0), (0, 0, [0]))[2])
        return max(_WAVE_BLOCKS // blocks, schedule.lanes)

    @cached_property
    def _has_much_in_common(self) -> bool:
        """As in `x - x.mean(axis=0)`, where any block needs a good part of the graph."""
        blocks = len(self._keys) * len(self._keys[0])
        needed = len(_subgraph(self._graph, {self._keys[0][0]}))
        return needed > 16 * len(self._graph) / blocks

    def _most_blocks(self, axis: int) -> int:
        """Blocks that lie on workers stay apart, unless their summaries would outweigh them."""
        along, across = max(self._chunks[axis]), sum(self._chunks[1 - axis])
        large = along * across * self._itemsize >= _WORTH_A_TASK and along >= 2 * across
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
        axis, name, needed = schedule.axis, f"pca-cut-{uuid.uuid4().hex}", set()
        cuts: dict[Any, Task] = {}

        def block(along: int, across: int, part: slice | None) -> Any:
            key = self._keys[along][across] if axis == ROWS else self._keys[across][along]
            needed.add(key)
            if part is None:
                return TaskRef(key)
            cut = name, len(cuts)
            cuts[cut] = Task(cut, _cut, TaskRef(key), axis, part)
            return TaskRef(cut)

        feeds, width = [], len(self._chunks[1 - axis])
        for start, _, group in bands:
            grid = [[block(index, i, part) for i in range(width)] for index, part in group]
            rows = grid if axis == ROWS else zip(*grid, strict=True)
            feeds.append(Task(None, _band, List(*(List(*row) for row in rows)), axis, start))
        return Wave(feeds, _subgraph(self._graph, needed) | cuts, bands[-1][1], is_dask=True)
