"""Feeds: graph nodes that give a lane its blocks, read by the lane or taken from a Dask array."""

import itertools
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any, Protocol

from dask.task_spec import List, Task

from pca_dask.blocks import ROWS, Block
from pca_dask.engine.executors import Executor, Graph
from pca_dask.engine.schedule import Schedule
from pca_dask.kernels.threads import team_of
from pca_dask.kernels.tiles import shares
from pca_dask.readers.source import Source


@dataclass(frozen=True)
class Wave:
    """Feeds that run together, in the order of the matrix, and the graph that they draw on."""

    feeds: list[Any]
    graph: Graph
    end: int  # where the next wave starts, in the feeder's own units
    is_dask: bool = False  # whether the blocks come from a Dask array's own tasks


def joined_waves(waves: list[Wave], any_order: bool) -> list[Wave]:
    """One wave, if lanes can run on from each into the next. That saves summaries and waits."""
    widths = {len(wave.feeds) for wave in waves}
    can_join = widths == {1} or (any_order and len(widths) == 1)
    if len(waves) < 2 or not can_join or any(wave.is_dask for wave in waves):
        return waves
    runs = zip(*(wave.feeds for wave in waves), strict=True)
    feeds = [Task(None, itertools.chain.from_iterable, List(*run)) for run in runs]
    return [Wave(feeds, {}, waves[-1].end)]


def used_up(wave: Wave) -> Wave:
    """A wave that is held in this process, with each block freed once its lane has had it."""
    return replace(wave, feeds=[Task(None, _emptying, feed) for feed in wave.feeds])


def _emptying(blocks: list[Block]) -> Iterator[Block]:
    while blocks:
        yield blocks.pop(0)


class Feeder(Protocol):
    def bands(self, schedule: Schedule, start: int) -> Iterator[Any]: ...

    def wave_size(self, schedule: Schedule) -> int | None:
        """How many bands are best run together. None is all."""

    def wave(self, schedule: Schedule, bands: list[Any], lanes: int) -> Wave: ...


@dataclass(frozen=True)
class Reading:
    """Blocks read on demand, through buffers that are reused unless the blocks are to be kept."""

    source: Source
    axis: int
    bands: Sequence[slice]
    ahead: int = 0
    team: int = 1

    def __iter__(self) -> Iterator[Block]:
        if self.ahead and len(self.bands) > 1:
            return self._overlapped()
        read = self.source.reader()
        return (self.block(read, band) for band in self.bands)

    def _overlapped(self) -> Iterator[Block]:
        """Readers take turns, so that none overwrites a block that is still in use."""
        readers = itertools.cycle([self.source.reader() for _ in range(self.ahead + 1)])
        coming: deque[Any] = deque()
        with ThreadPoolExecutor(self.ahead + 1, "pca-dask-read") as pool:
            for read, band in zip(readers, self.bands, strict=False):
                coming.append(pool.submit(self.block, read, band))
                if len(coming) > self.ahead:
                    yield coming.popleft().result()
            while coming:
                yield coming.popleft().result()

    def kept(self) -> list[Block]:
        with team_of(self.team):
            return [self.block(self.source.reader(), band) for band in self.bands]

    def block(self, read: Any, band: slice) -> Block:
        across = slice(0, self.source.layout.shape[1 - self.axis])
        rows, columns = (band, across) if self.axis == ROWS else (across, band)
        return Block(read(rows, columns), rows.start, columns.start)


class ReadingFeeder:
    def __init__(self, source: Source, executor: Executor) -> None:
        self._layout, self._source = source.layout, executor.share(source)

    def bands(self, schedule: Schedule, start: int) -> Iterator[slice]:
        axis, layout = schedule.axis, self._layout
        return schedule.bands(start, layout.shape[axis], layout.chunk_shape[axis])

    def wave_size(self, schedule: Schedule) -> int:
        return schedule.lanes * schedule.run

    def wave(self, schedule: Schedule, bands: list[slice], lanes: int) -> Wave:
        how = schedule.read_ahead, schedule.team
        feeds = [
            Task(None, Reading, self._source, schedule.axis, bands[run], *how)
            for run in shares(len(bands), lanes)
        ]
        return Wave(feeds, {}, bands[-1].stop)


def feeder_for(source: Source, executor: Executor) -> Feeder:
    executor.must_see(source.paths)
    if source.layout.has_graph:
        from pca_dask.engine.graph_feeds import GraphFeeder

        return GraphFeeder(source, executor)
    return ReadingFeeder(source, executor)
