"""The tasks that a wave of feeds becomes, and the graphs that join them."""

import itertools
import math
import uuid
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from dask.task_spec import List, Task, TaskRef

from pca_dask.blocks import Block, Fold, Pass, Summary
from pca_dask.engine.executors import Graph, Tick, Work
from pca_dask.engine.feeds import Reading, Wave
from pca_dask.engine.sizing import sized
from pca_dask.kernels.threads import blas_threads, team_of
from pca_dask.kernels.tiles import spans

Result = TypeVar("Result")


@dataclass(frozen=True)
class Terms:
    """What every lane of a pass is told."""

    tick: Tick
    entry_bytes: float
    blas_threads: int
    team: int


def _ticked(blocks: Iterable[Block], terms: Terms) -> Iterator[Block]:
    for block in blocks:
        nbytes = int(math.prod(block.values.shape) * terms.entry_bytes)
        yield block
        del block  # before the next is read
        terms.tick(max(nbytes, 1))
    terms.tick(0)


def summarize(task: Pass[Summary], feed: Any, terms: Terms) -> Summary | None:
    if feed == []:  # a filter emptied this Dask block
        return None
    # Passes notice overflow and NaN in their sums, and say more than a warning would.
    with blas_threads(terms.blas_threads), team_of(terms.team), np.errstate(all="ignore"):
        return sized(task.summarize(_ticked(feed, terms)))


def merge(task: Pass[Summary], a: Summary | None, b: Summary | None) -> Summary | None:
    if a is None or b is None:
        return b if a is None else a
    with blas_threads(1), np.errstate(all="ignore"):
        return sized(task.merge(a, b))


def _keep(feed: Any) -> list[Block]:
    return sized(feed.kept() if isinstance(feed, Reading) else feed)


def _look(function: Callable[[list[Block]], Result], feeds: list[list[Block]]) -> Result | None:
    blocks = [block for feed in feeds for block in feed]
    with np.errstate(all="ignore"):
        return function(blocks) if blocks else None


def _advance(task: Fold[Summary], state: Summary, blocks: list[Block], terms: Terms) -> Summary:
    with blas_threads(terms.blas_threads), np.errstate(all="ignore"):
        return sized(task.advance(state, _ticked(blocks, terms))) if blocks else state


class _Builder:
    def __init__(self, graph: Graph) -> None:
        self.graph, self._token = dict(graph), uuid.uuid4().hex

    def add(self, name: str, function: Any, *arguments: Any) -> TaskRef:
        key = f"pca-{name}-{self._token}", len(self.graph)
        self.graph[key] = Task(key, function, *arguments)
        return TaskRef(key)

    def chain(self, task: Any, parts: list[TaskRef]) -> list[TaskRef]:
        """The merges that add each part in turn to the first."""
        totals = parts[:1]
        for part in parts[1:]:
            totals.append(self.add("merge", merge, task, totals[-1], part))
        return totals


def _grouped(tasks: list[TaskRef], processes: int) -> list[list[TaskRef]]:
    """Consecutive tasks for each process, as evenly as they go."""
    edges = [-(-i * len(tasks) // processes) for i in range(processes + 1)]
    return [tasks[start:stop] for start, stop in itertools.pairwise(edges) if stop > start]


def _keys(wave: Wave, groups: list[list[TaskRef]]) -> list[list[Any]]:
    """Nothing is placed for a Dask array: its tasks go to where their blocks are."""
    return [] if wave.is_dask else [[task.key for task in group] for group in groups]


def pass_graph(wave: Wave, task: Any, terms: Terms, name: str, processes: int) -> Work:
    """Summaries merge in a chain within a process, where a tree would hold many at once.

    Between processes they merge in a tree, where a chain would take long.
    """
    builder = _Builder(wave.graph)
    lanes = [builder.add(name, summarize, task, feed, terms) for feed in wave.feeds]
    groups = _grouped(lanes, processes)
    totals = [builder.chain(task, group)[-1] for group in groups]
    while len(totals) > 1:
        totals = [builder.chain(task, totals[pair])[-1] for pair in spans(len(totals), 2)]
    return Work(builder.graph, totals[0].key, _keys(wave, groups))


def fold_graph(wave: Wave, task: Any, state: Any, terms: Terms) -> Work:
    """One chain of updates, while other threads read the blocks that come next."""
    builder, tasks = _Builder(wave.graph), []
    for feed in wave.feeds:
        blocks = builder.add("read", _keep, feed)
        state = builder.add("update", _advance, task, state, blocks, terms)
        tasks += [blocks, state]
    return Work(builder.graph, state.key, _keys(wave, [tasks]))


def read_graph(wave: Wave, processes: int) -> Work:
    builder = _Builder(wave.graph)
    reads = [builder.add("read", _keep, feed) for feed in wave.feeds]
    return Work(
        builder.graph, [read.key for read in reads], _keys(wave, _grouped(reads, processes))
    )


def look_graph(function: Any, held: list[Any]) -> Work:
    builder = _Builder({})
    return Work(builder.graph, builder.add("survey", _look, function, List(*held)).key)
