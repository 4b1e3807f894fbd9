"""Readers that outlive a pass, so that the next one starts with the band that each still holds."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial

from dask.task_spec import Task

from pca_dask.blocks import Block
from pca_dask.engine.feeds import Reading, Wave
from pca_dask.engine.schedule import Schedule
from pca_dask.kernels.tiles import shares
from pca_dask.readers.source import Source


class _StandingReader:
    def __init__(self, source: Source) -> None:
        self._read = source.reader()
        self._last: tuple[slice, Block] | None = None

    def blocks(self, reading: Reading) -> Iterator[Block]:
        bands = list(reading.bands)
        if self._last and self._last[0] in bands:
            bands.remove(self._last[0])
            yield self._last[1]
        for band in bands:
            self._last = None  # a read that fails has still overwritten it
            self._last = band, reading.block(self._read, band)
            yield self._last[1]


class StandingReaders:
    """One for each lane of this process. Their waves must not overlap."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._readers = defaultdict[int, _StandingReader](partial(_StandingReader, source))

    def wave(self, schedule: Schedule, bands: list[slice], lanes: int) -> Wave:
        readings = (
            Reading(self._source, schedule.axis, bands[run]) for run in shares(len(bands), lanes)
        )
        feeds = [Task(None, self._readers[i].blocks, run) for i, run in enumerate(readings)]
        return Wave(feeds, {}, bands[-1].stop)
