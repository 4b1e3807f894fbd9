"""Run passes over a source. A lane folds a run of blocks into one summary; lanes are merged."""

import math
import uuid
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from dask.task_spec import List, Task, TaskRef

from pca_dask.blocks import Block, Pass, Summary
from pca_dask.engine.executors import Executor, Graph, Tick
from pca_dask.engine.feeds import Reading, Wave, feeder_for
from pca_dask.engine.progress import Meter
from pca_dask.engine.schedule import Schedule
from pca_dask.kernels.threads import blas_threads
from pca_dask.kernels.tiles import spans
from pca_dask.readers.source import Source

Result = TypeVar("Result")
_SURVEYED_FEEDS = 4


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


def _summarize(task: Pass[Summary], feed: Any, terms: _Terms) -> Summary | None:
    if feed == []:  # a filter emptied this Dask block
        return None
    # Passes notice overflow and NaN in their sums, and say more than a warning would.
    with blas_threads(terms.blas_threads), np.errstate(all="ignore"):
        return task.summarize(_ticked(feed, terms))


def _merge(task: Pass[Summary], a: Summary | None, b: Summary | None) -> Summary | None:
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


class Passes:
    """The reads of one job. It holds the first blocks where a later pass can use them."""

    def __init__(self, source: Source, executor: Executor, processes: int = 1) -> None:
        self._source, self._executor, self._processes = source, executor, processes
        self._feeder = feeder_for(source, executor)
        self._held: list[Wave] = []
        self._held_axis: int | None = None

    def peek(self, function: Callable[[list[Block]], Result], schedule: Schedule) -> Result | None:
        """Apply a function to the first blocks. The next pass then starts without a read."""
        self._hold_first(schedule, schedule.lanes)
        if not self._held:
            return None
        key, feeds = f"pca-survey-{uuid.uuid4().hex}", self._held[0].feeds[:_SURVEYED_FEEDS]
        look = Task(key, _look, self._executor.share(function), List(*feeds))
        return self._executor.compute({key: look}, key, 1)  # type: ignore[no-any-return]

    def forget(self) -> None:
        """Let go of all but the first wave, before a route that has made no room for more."""
        del self._held[1:]

    def run(self, task: Pass[Summary], schedule: Schedule, stage: str) -> Summary | None:
        """The summary of the whole source, or None if it has no rows."""
        layout = self._source.layout
        meter = Meter(stage, None if layout.n_samples is None else int(layout.nbytes))
        shared, total = self._executor.share(task), None
        name = type(getattr(task, "inner", task)).__name__.removesuffix("Pass").lower()
        with self._executor.ticking(meter) as tick:
            terms = _Terms(tick, layout.entry_bytes, schedule.blas_threads)
            for wave in self._waves(schedule):
                graph, key = self._graph(wave, shared, terms, name)
                total = _merge(task, total, self._executor.compute(graph, key, schedule.lanes))
                del wave, graph  # they may hold blocks
        meter.finish()
        return total

    def _waves(self, schedule: Schedule) -> Iterator[Wave]:
        self._hold_first(schedule, min(schedule.lanes, schedule.kept_bands))
        more = schedule.kept_bands - schedule.lanes
        if len(self._held) == 1 and more > 0:
            self._hold_next(schedule, more)
        start, waiting = self._held_end, list(self._held)
        if not schedule.kept_bands:
            self._held = []
        while waiting:
            yield waiting.pop(0)
        while wave := self._feeder.wave(schedule, start):
            start = wave.end
            yield wave

    @property
    def _held_end(self) -> int:
        return self._held[-1].end if self._held else 0

    def _hold_first(self, schedule: Schedule, n_bands: int) -> None:
        if self._held_axis != schedule.axis:
            self._held, self._held_axis = [], schedule.axis
        if n_bands and not self._held:
            self._hold_next(schedule, n_bands)

    def _hold_next(self, schedule: Schedule, n_bands: int) -> None:
        if wave := self._feeder.wave(schedule, self._held_end, n_bands):
            name = f"pca-read-{uuid.uuid4().hex}"
            tasks = {(name, i): Task((name, i), _keep, feed) for i, feed in enumerate(wave.feeds)}
            handles = self._executor.persist(wave.graph | tasks, list(tasks), schedule.lanes)
            self._held.append(Wave(handles, {}, wave.end))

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
        lanes = [add(label, _summarize, feed, terms) for feed in wave.feeds]
        groups = spans(len(lanes), -(-len(lanes) // self._processes))
        return graph, chain([chain(lanes[group]) for group in groups])


def _same(value: Result) -> Result:
    return value
