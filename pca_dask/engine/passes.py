"""Run passes over a source. A lane folds a run of blocks into one summary; lanes are merged."""

import itertools
import math
import uuid
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
from dask.task_spec import List, Task, TaskRef

from pca_dask.blocks import Block, Pass, Summary
from pca_dask.engine.executors import Executor, Graph, Tick
from pca_dask.engine.feeds import Reading, Wave, feeder_for
from pca_dask.engine.machine import blas_threads
from pca_dask.engine.progress import Meter
from pca_dask.engine.schedule import Schedule
from pca_dask.kernels.tiles import spans
from pca_dask.readers.source import Source

Result = TypeVar("Result")


@dataclass(frozen=True)
class _Terms:
    """What every lane of a pass is told."""

    tick: Tick
    entry_bytes: float
    blas_threads: int


def _ticked(blocks: Iterable[Block], terms: _Terms) -> Iterator[Block]:
    for block in blocks:
        nbytes = int(math.prod(block.values.shape) * terms.entry_bytes)
        yield block
        del block  # before the next is read
        terms.tick(nbytes)


def _summarize(task: Pass[Summary], feeds: list[Any], terms: _Terms) -> Summary | None:
    if all(feed == [] for feed in feeds):  # a filter emptied this Dask block
        return None
    # Passes notice overflow and NaN in their sums, and say more than a warning would.
    with blas_threads(terms.blas_threads), np.errstate(all="ignore"):
        return task.summarize(_ticked(itertools.chain.from_iterable(feeds), terms))


def _merge(task: Pass[Summary], a: Summary | None, b: Summary | None) -> Summary | None:
    if a is None or b is None:
        return b if a is None else a
    with blas_threads(1), np.errstate(all="ignore"):
        return task.merge(a, b)


def _keep(feed: Any) -> list[Block]:
    return feed.kept() if isinstance(feed, Reading) else feed


def _look(function: Callable[[Block], Result], blocks: list[Block]) -> Result | None:
    with blas_threads(1), np.errstate(all="ignore"):
        return function(blocks[0]) if blocks else None


@dataclass(frozen=True)
class _Head:
    axis: int
    handle: Any
    end: int


class Passes:
    """The reads of one job. It remembers blocks that a later pass would otherwise read again."""

    def __init__(self, source: Source, executor: Executor, processes: int = 1) -> None:
        self._source, self._executor, self._processes = source, executor, processes
        self._feeder = feeder_for(source, executor)
        self._head: _Head | None = None
        self._kept: list[Wave] | None = None
        self.count = 0

    def peek(self, function: Callable[[Block], Result], schedule: Schedule) -> Result | None:
        """Apply a function to the first band, which the next pass then takes over."""
        if self._head is None or self._head.axis != schedule.axis:
            self._head, wave = None, self._feeder.first(schedule)
            self._head = _Head(schedule.axis, self._hold(wave, schedule).feeds[0], wave.end)
        key = f"pca-survey-{uuid.uuid4().hex}"
        look = Task(key, _look, self._executor.share(function), self._head.handle)
        return self._executor.compute({key: look}, key, 1)  # type: ignore[no-any-return]

    def forget(self) -> None:
        self._kept = None

    def run(
        self, task: Pass[Summary], schedule: Schedule, stage: str, *, keep: bool = False
    ) -> Summary | None:
        """None if there are no rows. With `keep`, the blocks stay in memory for later passes."""
        layout = self._source.layout
        meter = Meter(stage, None if layout.n_samples is None else int(layout.nbytes))
        shared, total = self._executor.share(task), None
        with self._executor.ticking(meter) as tick:
            terms = _Terms(tick, layout.entry_bytes, schedule.blas_threads)
            for wave in self._kept or self._waves(schedule, keep):
                graph, key = self._graph(wave, shared, terms, type(getattr(task, "inner", task)).__name__)
                total = _merge(task, total, self._executor.compute(graph, key, schedule.lanes))
                del wave, graph  # the first wave holds the first band
        meter.finish()
        self.count += 1
        return total

    def _waves(self, schedule: Schedule, keep: bool) -> Iterator[Wave]:
        """Waves whose feeds are lists, since the first lane may start with the held band."""
        head = self._head if self._head and self._head.axis == schedule.axis else None
        start, leading = (head.end, [head.handle]) if head else (0, [])
        self._head = head = None
        kept = []
        for wave in self._feeder.waves(schedule, start, short=False):
            first, *rest = (self._hold(wave, schedule) if keep else wave).feeds
            feeds = [[*leading, first], *([feed] for feed in rest)]
            leading, wave = [], replace(wave, feeds=feeds, graph={} if keep else wave.graph)
            kept += [wave] * keep
            del feeds
            yield wave
        if leading:
            kept.append(Wave([leading], {}, start))
            yield kept[-1]
        self._kept = kept if keep else None

    def _hold(self, wave: Wave, schedule: Schedule) -> Wave:
        name = f"pca-read-{uuid.uuid4().hex}"
        tasks = {(name, i): Task((name, i), _keep, feed) for i, feed in enumerate(wave.feeds)}
        handles = self._executor.persist(wave.graph | tasks, list(tasks), schedule.lanes)
        return Wave(handles, {}, wave.end)

    def _graph(self, wave: Wave, task: Any, terms: _Terms, label: str) -> tuple[Graph, Any]:
        """Summaries are merged in chains, one a process: a tree would hold many at once."""
        token, graph = uuid.uuid4().hex, dict(wave.graph)

        def add(name: str, function: Any, *arguments: Any) -> Any:
            key = f"pca-{name}-{token}", len(graph)
            graph[key] = Task(key, function, TaskRef(task_key), *arguments)
            return key

        def chain(keys: list[Any]) -> Any:
            total, *rest = keys
            for key in rest:
                total = add("merge", _merge, TaskRef(total), TaskRef(key))
            return total

        task_key = f"pca-pass-{token}"
        graph[task_key] = Task(task_key, _same, task)
        name = label.removesuffix("Pass").lower()
        lanes = [add(name, _summarize, List(*feeds), terms) for feeds in wave.feeds]
        groups = spans(len(lanes), -(-len(lanes) // self._processes))
        return graph, chain([chain(lanes[group]) for group in groups])


def _same(value: Result) -> Result:
    return value
