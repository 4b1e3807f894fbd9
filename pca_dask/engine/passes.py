"""Run passes over a source. A lane folds a run of blocks into one summary; lanes are merged."""

import contextlib
import itertools
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from pca_dask.blocks import Block, Fold, Pass, Summary
from pca_dask.engine import graphs
from pca_dask.engine.executors import Executor
from pca_dask.engine.feeds import Reading, Wave, feeder_for
from pca_dask.engine.progress import Meter
from pca_dask.engine.schedule import Schedule
from pca_dask.readers.source import Source
from pca_dask.storage.checkpoint import Bookmark
from pca_dask.storage.locations import is_url

Result = TypeVar("Result")
_SURVEYED_FEEDS = 4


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
        in_one_process = -(-schedule.lanes // self._processes)
        feeds = self._held[0].feeds[: min(_SURVEYED_FEEDS, in_one_process)]
        work = graphs.look_graph(self._executor.share(function), feeds)
        return self._executor.start(work, 1)()  # type: ignore[no-any-return]

    def forget(self) -> None:
        """Let go of all but the first wave, before a route that has made no room for more."""
        del self._held[1:]

    def run(
        self, task: Pass[Summary], schedule: Schedule, stage: str, bookmark: Bookmark | None = None
    ) -> Summary | None:
        """The summary of the source, or None if it has no rows. A bookmark says where to start."""
        layout, bookmark = self._source.layout, bookmark or Bookmark()
        schedule = self._with_reading_settled(schedule)
        total, length = bookmark.take_summary(), layout.shape[schedule.axis]
        if bookmark.finished:
            self._held = self._held if schedule.kept_bands else []
            return total  # type: ignore[no-any-return]
        name = type(getattr(task, "inner", task)).__name__.removesuffix("Pass").lower()
        with self._metered(stage, schedule, bookmark.position / max(length, 1)) as terms:
            if layout.in_memory and schedule.step >= length > 0 and not bookmark.position:
                whole = Reading(self._source, schedule.axis, [slice(0, length)])
                return graphs.summarize(task, whole, terms)  # too small to be worth a graph
            for end, part in self._summaries(task, schedule, bookmark, terms, name):
                total = graphs.merge(task, total, part)
                del part
                bookmark.reached(end, total)
        bookmark.finish(total)
        return total  # type: ignore[no-any-return]

    def fold(
        self,
        task: Fold[Summary],
        state: Summary,
        schedule: Schedule,
        stage: str,
        bookmark: Bookmark,
        seed: int | None,
    ) -> Summary:
        """Update a state with one band after another: in order or, given a seed, shuffled."""
        bands, self._held = list(self._feeder.bands(schedule, 0)), []
        if seed is not None:
            bands = [bands[i] for i in np.random.default_rng(seed).permutation(len(bands))]
        state = bookmark.take_summary() or state
        if bookmark.finished:
            return state
        with self._metered(stage, schedule, bookmark.position / max(len(bands), 1)) as terms:
            shared = self._executor.share(task)
            for first in range(bookmark.position, len(bands), schedule.run):
                some = bands[first : first + schedule.run]
                wave = self._feeder.wave(schedule, some, len(some))
                work = graphs.fold_graph(wave, shared, self._executor.share(state), terms)
                state = self._executor.start(work, min(schedule.lanes, len(some)))()
                bookmark.reached(first + len(some), state)
        bookmark.finish(state)
        return state

    def _with_reading_settled(self, schedule: Schedule) -> Schedule:
        """Spare memory either keeps blocks or, where few would fit, hides a store's latency."""
        kept = (
            schedule.kept_bands * schedule.step / max(self._source.layout.shape[schedule.axis], 1)
        )
        if schedule.read_ahead and kept < 0.5 and any(map(is_url, self._source.paths)):
            return replace(schedule, kept_bands=0)
        return replace(schedule, read_ahead=0)

    def _summaries(
        self, task: Any, schedule: Schedule, bookmark: Bookmark, terms: graphs.Terms, name: str
    ) -> Iterator[tuple[int, Any]]:
        """Where each wave ends, and its summary."""
        shared, ends = self._executor.share(task), deque[int]()
        started: deque[Callable[[], Any]] = deque()
        for wave in self._waves(schedule, bookmark):
            work = graphs.pass_graph(wave, shared, terms, name, self._processes)
            started.append(self._executor.start(work, schedule.lanes))
            ends.append(wave.end)
            # Waves of a Dask array may share keys, and nothing would bound their blocks.
            ahead = 0 if wave.is_dask else self._executor.waves_ahead
            del wave, work  # they may hold blocks
            while len(started) > ahead:
                yield ends.popleft(), started.popleft()()
        while started:
            yield ends.popleft(), started.popleft()()

    @contextlib.contextmanager
    def _metered(self, stage: str, schedule: Schedule, done: float) -> Iterator[graphs.Terms]:
        layout = self._source.layout
        total = None if layout.n_samples is None else int(layout.nbytes)
        meter = Meter(stage, total, int(done * (total or 0)))
        with self._executor.ticking(meter) as tick:
            yield graphs.Terms(tick, layout.entry_bytes, schedule.blas_threads, schedule.team)
        meter.finish()

    def _waves(self, schedule: Schedule, bookmark: Bookmark) -> Iterator[Wave]:
        self._hold_first(schedule, min(schedule.lanes, schedule.kept_bands))
        more = schedule.kept_bands - schedule.lanes
        if len(self._held) == 1 and more > 0:
            self._hold_next(schedule, more)
        start, ends = bookmark.position, [0, *(wave.end for wave in self._held)]
        waiting = self._held[ends.index(start) :] if start in ends else []
        start = waiting[-1].end if waiting else start
        if not schedule.kept_bands:
            self._held = []
        while waiting:
            yield waiting.pop(0)
        bands = self._feeder.bands(schedule, start)
        while first := list(itertools.islice(bands, 1)):
            each, self._processes = self._executor.spread(schedule.lanes)  # workers come and go
            now = replace(schedule, lanes=each * self._processes)
            size = self._wave_size(now, bookmark)
            some = first + list(itertools.islice(bands, size and size - 1))
            yield self._feeder.wave(now, some, now.lanes)

    def _wave_size(self, schedule: Schedule, bookmark: Bookmark) -> int | None:
        size = self._feeder.wave_size(schedule)
        short = schedule.lanes * max(1, schedule.run // 3)  # so that little is lost
        return min(size or short, short) if bookmark.is_saved else size

    def _hold_first(self, schedule: Schedule, n_bands: int) -> None:
        if self._held_axis != schedule.axis:
            self._held, self._held_axis = [], schedule.axis
        if n_bands and not self._held:
            self._hold_next(schedule, n_bands)

    def _hold_next(self, schedule: Schedule, n_bands: int) -> None:
        start = self._held[-1].end if self._held else 0
        bands: list[Any] = list(itertools.islice(self._feeder.bands(schedule, start), n_bands))
        if bands:
            wave = self._feeder.wave(schedule, bands, schedule.lanes)
            work = graphs.read_graph(wave, self._processes)
            handles = self._executor.persist(work, schedule.lanes)
            self._held.append(Wave(handles, {}, wave.end, wave.is_dask))
