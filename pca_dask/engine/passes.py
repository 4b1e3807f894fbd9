"""Run passes over a source. A lane folds a run of blocks into one summary; lanes are merged."""

import contextlib
import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from pca_dask.blocks import Block, Fold, Pass, Summary
from pca_dask.engine import graphs
from pca_dask.engine.executors import Executor
from pca_dask.engine.feeds import Reading, Wave, feeder_for, joined_waves, used_up
from pca_dask.engine.holding import Holding
from pca_dask.engine.progress import Meter
from pca_dask.engine.schedule import Schedule
from pca_dask.engine.standing import StandingReaders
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
        self._held = Holding(self._feeder, executor)
        self._standing: StandingReaders | None = None

    def peek(self, function: Callable[[list[Block]], Result], schedule: Schedule) -> Result | None:
        """Apply a function to the first blocks. The next pass then starts without a read."""
        n_bands = max(schedule.lanes, schedule.peeked_bands)
        self._held.extend(schedule, n_bands, self._processes)
        waves = self._held.waves(n_bands)
        if not waves:
            return None
        feeds = [f for wave in waves for f in wave.feeds[: -(-len(wave.feeds) // self._processes)]]
        feeds = feeds[: max(_SURVEYED_FEEDS, schedule.peeked_bands // self._processes)]
        work = graphs.look_graph(self._executor.share(function), feeds)
        return self._executor.start(work, 1)()  # type: ignore[no-any-return]

    def forget(self, first_wave_too: bool = False) -> None:
        """Let go of all but the first wave, before a route that has made no room for more."""
        self._held.keep(0 if first_wave_too else self._held.first_bands)
        self._standing = None

    def rehearse(self, task: Pass[Summary], schedule: Schedule, n_bands: int) -> Summary | None:
        """The summary of the first bands alone."""
        total = None
        if schedule.holds_rehearsed:
            self._held.extend(schedule, n_bands, self._processes)
            waves = joined_waves(self._held.waves(n_bands), schedule.any_order)
        else:
            bands = list(itertools.islice(self._feeder.bands(schedule, 0), n_bands))
            waves = [self._feeder.wave(schedule, bands, schedule.lanes)]
        with self._metered(None, schedule, 0) as terms:
            for _, part in self._summaries(task, waves, schedule, terms):
                total = graphs.merge(task, total, part)
        return total

    def run(
        self, task: Pass[Summary], schedule: Schedule, stage: str, bookmark: Bookmark | None = None
    ) -> Summary | None:
        """The summary of the source, or None if it has no rows. A bookmark says where to start."""
        layout, bookmark = self._source.layout, bookmark or Bookmark()
        schedule = self._with_reading_settled(schedule)
        total, length = bookmark.take_summary(), layout.shape[schedule.axis]
        if bookmark.finished:
            self._held.keep(schedule.kept_bands)
            return total  # type: ignore[no-any-return]
        with self._metered(stage, schedule, bookmark.position / max(length, 1)) as terms:
            if layout.in_memory and schedule.step >= length > 0 and not bookmark.position:
                whole = Reading(self._source, schedule.axis, [slice(0, length)])
                return graphs.summarize(task, whole, terms)  # too small to be worth a graph
            waves = self._waves(schedule, bookmark)
            for end, part in self._summaries(task, waves, schedule, terms):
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
        self._held.keep(0)
        bands = list(self._feeder.bands(schedule, 0))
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
            return replace(schedule, kept_by_pass=(0,))
        return replace(schedule, read_ahead=0)

    def _summaries(
        self, task: Any, waves: Iterable[Wave], schedule: Schedule, terms: graphs.Terms
    ) -> Iterator[tuple[int, Any]]:
        """Where each wave ends, and its summary."""
        shared, ends = self._executor.share(task), deque[int]()
        started: deque[Callable[[], Any]] = deque()
        name = type(getattr(task, "inner", task)).__name__.removesuffix("Pass").lower()
        for wave in waves:
            work = graphs.pass_graph(wave, shared, terms, name, self._processes)
            started.append(self._executor.start(work, schedule.lanes))
            ends.append(wave.end)
            # Waves of a Dask array may share keys, and nothing would bound their blocks.
            # A lane with several threads leaves a worker's slots free for the next wave's lanes.
            runs_alone = wave.is_dask or schedule.team * schedule.blas_threads > 1
            ahead = 0 if runs_alone else self._executor.waves_ahead
            del wave, work  # they may hold blocks
            while len(started) > ahead:
                yield ends.popleft(), started.popleft()()
        while started:
            yield ends.popleft(), started.popleft()()

    @contextlib.contextmanager
    def _metered(
        self, stage: str | None, schedule: Schedule, done: float
    ) -> Iterator[graphs.Terms]:
        layout = self._source.layout
        total = None if layout.n_samples is None else int(layout.nbytes)
        meter = Meter(stage, total, int(done * (total or 0)))
        with self._executor.ticking(meter) as tick:
            yield graphs.Terms(tick, layout.entry_bytes, schedule.blas_threads, schedule.team)
        meter.finish()

    def _waves(self, schedule: Schedule, bookmark: Bookmark) -> Iterator[Wave]:
        # What the last pass left, also after a resume, so that sums are grouped as they would be.
        left = schedule.kept_through(max(schedule.pass_index - 1, 0))
        self._held.extend(schedule, left, self._processes)
        waiting = self._held.waves()
        start, ends = bookmark.position, [0, *(wave.end for wave in waiting)]
        waiting = waiting[ends.index(start) :] if start in ends else []
        unread = self._unread_waves(schedule, bookmark, waiting[-1].end if waiting else start)
        n_dropped = self._held.keep(schedule.kept_bands)
        if waiting and not bookmark.is_saved:  # a checkpoint needs the ends of the waves
            waiting = _joined(waiting, n_dropped, unread, schedule)
        while waiting:
            yield waiting.pop(0)
        yield from unread

    def _unread_waves(self, schedule: Schedule, bookmark: Bookmark, start: int) -> Iterator[Wave]:
        if not (schedule.keeps_last and self._standing):
            self._standing = StandingReaders(self._source) if schedule.keeps_last else None
        bands = self._feeder.bands(schedule, start)
        while first := list(itertools.islice(bands, 1)):
            each, self._processes = self._executor.spread(schedule.lanes)  # workers come and go
            now = replace(schedule, lanes=each * self._processes)
            size = self._wave_size(now, bookmark)
            some = first + list(itertools.islice(bands, size and size - 1))
            yield (self._standing or self._feeder).wave(now, some, now.lanes)

    def _wave_size(self, schedule: Schedule, bookmark: Bookmark) -> int | None:
        size = self._feeder.wave_size(schedule)
        short = schedule.lanes * max(1, schedule.run // 3)  # so that little is lost
        return min(size or short, short) if bookmark.is_saved else size


def _joined(
    held: list[Wave], n_dropped: int, unread: Iterator[Wave], schedule: Schedule
) -> list[Wave]:
    """As few waves as let the last `n_dropped` be freed before their lanes read on."""
    n_kept = len(held) - n_dropped
    if n_kept and schedule.in_place:
        # Those go first, since a lane still has its last block while it reads the next.
        held, n_dropped = [*map(used_up, held[n_kept:]), *held[:n_kept]], 0
    next_wave = [] if n_dropped else itertools.islice(unread, 1)
    return joined_waves([*held, *next_wave], schedule.any_order)
