"""Feeds: graph nodes that give a lane its blocks, read by the lane or taken from a Dask array."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from dask.task_spec import Task

from pca_dask.blocks import ROWS, Block
from pca_dask.engine.executors import Executor, Graph
from pca_dask.engine.schedule import Schedule
from pca_dask.readers.source import Source


@dataclass(frozen=True)
class Wave:
    """Feeds that run together, in the order of the matrix, and the graph that they draw on."""

    feeds: list[Any]
    graph: Graph
    end: int  # where the next wave starts, in the feeder's own units


class Feeder(Protocol):
    def first(self, schedule: Schedule) -> Wave:
        """A wave of the first band alone."""

    def waves(self, schedule: Schedule, start: int, *, short: bool) -> Iterator[Wave]:
        """Waves from `start` on. `short` asks for many, even where one would be cheaper."""


@dataclass(frozen=True)
class Reading:
    """Blocks read on demand, through buffers that are reused unless the blocks are to be kept."""

    source: Source
    axis: int
    bands: Sequence[slice]

    def __iter__(self) -> Iterator[Block]:
        read = self.source.reader()
        return (self._block(read, band) for band in self.bands)

    def kept(self) -> list[Block]:
        return [self._block(self.source.reader(), band) for band in self.bands]

    def _block(self, read: Any, band: slice) -> Block:
        across = slice(0, self.source.layout.shape[1 - self.axis])
        rows, columns = (band, across) if self.axis == ROWS else (across, band)
        return Block(read(rows, columns), rows.start, columns.start)


class ReadingFeeder:
    def __init__(self, source: Source, executor: Executor) -> None:
        self._layout, self._source = source.layout, executor.share(source)

    def _bands(self, schedule: Schedule, start: int) -> list[slice]:
        axis = schedule.axis
        return schedule.bands(start, self._layout.shape[axis], self._layout.chunk_shape[axis])

    def _wave(self, axis: int, lanes: list[Sequence[slice]]) -> Wave:
        feeds = [Task(None, Reading, self._source, axis, bands) for bands in lanes]
        return Wave(feeds, {}, lanes[-1][-1].stop)

    def first(self, schedule: Schedule) -> Wave:
        return self._wave(schedule.axis, [self._bands(schedule, 0)[:1]])

    def waves(self, schedule: Schedule, start: int, *, short: bool) -> Iterator[Wave]:
        for lanes in schedule.waves(self._bands(schedule, start)):
            yield self._wave(schedule.axis, lanes)


def feeder_for(source: Source, executor: Executor) -> Feeder:
    if source.layout.has_graph:
        from pca_dask.engine.graph_feeds import GraphFeeder

        return GraphFeeder(source)
    return ReadingFeeder(source, executor)
