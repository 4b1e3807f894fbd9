"""The tasks that a wave of feeds becomes, and the graphs that join them."""

import math
import uuid
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from dask.task_spec import List, Task, TaskRef

from pca_dask.blocks import Block, Fold, Pass, Summary
from pca_dask.engine.executors import Graph, Tick
from pca_dask.engine.feeds import Reading, Wave
from pca_dask.kernels.threads import blas_threads
from pca_dask.kernels.tiles import spans

Result = TypeVar("Result")


@dataclass(frozen=True)
class Terms:
    """What every lane of a pass is told."""

    tick: Tick
    entry_bytes: float
    blas_threads: int


def _ticked(blocks: Iterable[Block], terms: Terms) -> Iterator[Block]:
    for block in blocks:
        nbytes = int(math.prod(block.values.shape) * terms.entry_bytes)
        yield block
        del block  # before the next is read
        terms.tick(nbytes)


def summarize(task: Pass[Summary], feed: Any, terms: Terms) -> Summary | None:
    if feed == []:  # a filter emptied this Dask block
        return None
    # Passes notice overflow and NaN in their sums, and say more than a warning would.
    with blas_threads(terms.blas_threads), np.errstate(all="ignore"):
        return task.summarize(_ticked(feed, terms))


def merge(task: Pass[Summary], a: Summary | None, b: Summary | None) -> Summary | None:
    if a is None or b is None:
        return b if a is None else a
    with blas_threads(1), np.errstate(all="ignore"):
        return task.merge(a, b)


def _keep(feed: Any) -> list[Block]:
    return feed.kept() if isinstance(feed, Reading) else feed


def _look(function: Callable[[list[Block]], Result], feeds: list[list[Block]]) -> Result | None:
    blocks = [block for feed in feeds for block in feed]
    with np.errstate(all="ignore"):
        return function(blocks) if blocks else None


def _advance(task: Fold[Summary], state: Summary, blocks: list[Block], terms: Terms) -> Summary:
    with blas_threads(terms.blas_threads), np.errstate(all="ignore"):
        return task.advance(state, _ticked(blocks, terms)) if blocks else state


def _same(value: Result) -> Result:
    return value


class _Builder:
    def __init__(self, graph: Graph) -> None:
        self.graph, self._token = dict(graph), uuid.uuid4().hex

    def add(self, name: str, function: Any, *arguments: Any) -> TaskRef:
        key = f"pca-{name}-{self._token}", len(self.graph)
        self.graph[key] = Task(key, function, *arguments)
        return TaskRef(key)


def pass_graph(wave: Wave, task: Any, terms: Terms, name: str, chains: int) -> tuple[Graph, Any]:
    """Summaries are merged in chains, one a process: a tree would hold many at once."""
    builder = _Builder(wave.graph)
    task = builder.add("pass", _same, task)

    def chain(parts: list[TaskRef]) -> TaskRef:
        total, *rest = parts
        for part in rest:
            total = builder.add("merge", merge, task, total, part)
        return total

    lanes = [builder.add(name, summarize, task, feed, terms) for feed in wave.feeds]
    groups = spans(len(lanes), -(-len(lanes) // chains))
    return builder.graph, chain([chain(lanes[group]) for group in groups]).key


def fold_graph(wave: Wave, task: Any, state: Any, terms: Terms) -> tuple[Graph, Any]:
    """One chain of updates, while other threads read the blocks that come next."""
    builder = _Builder(wave.graph)
    for feed in wave.feeds:
        blocks = builder.add("read", _keep, feed)
        state = builder.add("update", _advance, task, state, blocks, terms)
    return builder.graph, state.key


def read_graph(wave: Wave) -> tuple[Graph, list[Any]]:
    builder = _Builder(wave.graph)
    return builder.graph, [builder.add("read", _keep, feed).key for feed in wave.feeds]


def look_graph(function: Any, held: list[Any]) -> tuple[Graph, Any]:
    builder = _Builder({})
    return builder.graph, builder.add("survey", _look, function, List(*held)).key
