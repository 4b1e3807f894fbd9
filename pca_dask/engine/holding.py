"""The first bands of a source, read once and held where the lanes will run."""

import itertools

from pca_dask.engine import graphs
from pca_dask.engine.executors import Executor
from pca_dask.engine.feeds import Feeder, Wave
from pca_dask.engine.schedule import Schedule


class Holding:
    def __init__(self, feeder: Feeder, executor: Executor) -> None:
        self._feeder, self._executor = feeder, executor
        self._waves: dict[int, Wave] = {}  # by the number of bands up to the end of each
        self._axis: int | None = None

    def extend(self, schedule: Schedule, n_bands: int, processes: int) -> None:
        """Hold at least so many. Waves end wherever the schedule may have to let go of the rest."""
        if self._axis != schedule.axis:
            self._waves, self._axis = {}, schedule.axis
        ends = schedule.lanes, *schedule.rehearsed_bands, *schedule.kept_by_pass
        for end in sorted({n_bands, *(end for end in ends if end < n_bands)}):
            held = max(self._waves, default=0)
            start = self._waves[held].end if held else 0
            bands = list(itertools.islice(self._feeder.bands(schedule, start), max(end - held, 0)))
            if bands:
                wave = self._feeder.wave(schedule, bands, schedule.lanes)
                handles = self._executor.persist(graphs.read_graph(wave, processes), schedule.lanes)
                self._waves[held + len(bands)] = Wave(handles, {}, wave.end, wave.is_dask)

    def waves(self, n_bands: float = float("inf")) -> list[Wave]:
        """Those that hold any of the first so many bands."""
        starts = 0, *self._waves
        return [
            w for start, w in zip(starts, self._waves.values(), strict=False) if start < n_bands
        ]

    def keep(self, n_bands: int) -> int:
        """Let go of the waves that reach past so many bands, and count them."""
        before = len(self._waves)
        self._waves = {end: wave for end, wave in self._waves.items() if end <= n_bands}
        return before - len(self._waves)

    @property
    def first_bands(self) -> int:
        """How many the first wave has."""
        return min(self._waves, default=0)
