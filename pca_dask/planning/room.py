"""Spend an iteration's spare memory on decoded bands: for a better start, then to save reads."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

from pca_dask.blocks import ROWS, Layout
from pca_dask.engine.schedule import Resources, Schedule
from pca_dask.planning.lanes import ALLOCATED, Lanes, overhead
from pca_dask.solvers.base import Lead

USABLE_SPARE = 0.8  # of what a plan leaves, for the solver itself
_FULL = 0.998
_CHEAP_READS = 5e9  # bytes a second, from which bands are not worth keeping


@dataclass(frozen=True)
class Room:
    """Bands are held in whole waves, so that no lane waits for another."""

    lanes: Lanes
    finish_bytes: float
    lead: Lead
    stored: Layout
    resources: Resources

    @property
    def n_bands(self) -> int:
        """At most: those that are cut from a chunk end with it."""
        bands = math.ceil(self.stored.shape[ROWS] / self.lanes.schedule.step)
        return bands * (1 + (self.lanes.rereads > 1))

    @cached_property
    def schedule(self) -> Schedule:
        """The lanes' own, with its held bands."""
        rehearsed = self._rehearsed
        return replace(
            self.lanes.schedule,
            kept_by_pass=self._kept,
            keeps_last=self._standing_bytes > 0 and max(rehearsed, default=0) <= self._kept[0],
            peeked_bands=self._peeked,
            rehearsed_bands=rehearsed,
            holds_rehearsed=not self._reads_are_cheap,
        )

    @property
    def survey_bytes(self) -> float:
        return min(self._spare(self._peeking_bytes), self.lead.survey_bytes)

    @property
    def peak_bytes(self) -> float:
        passing = (self._busy_bytes(i) + n * self.band_bytes for i, n in enumerate(self._kept))
        held = () if self._reads_are_cheap else self._rehearsed
        early = min(max((self._peeked, *held)), self._most_early)
        surveying = self.survey_bytes and self._peeking_bytes + self.survey_bytes
        return max(*passing, self._early_bytes + early * self._early_band_bytes, surveying)

    @cached_property
    def _kept(self) -> tuple[int, ...]:
        busy = [self._busy_bytes(i) for i in range(len(self.lead.unused_bytes) + 1)]
        busy[-1] += self.lead.growth_bytes / USABLE_SPARE
        if self._reads_are_cheap:
            return (0,) * len(busy)
        return tuple(self._affordable(used, self.band_bytes) for used in busy)

    @property
    def _is_one_wave(self) -> bool:
        """Whether each lane takes all its bands in one run, held or not."""
        schedule = self.lanes.schedule
        return schedule.in_place and self.n_bands <= schedule.lanes * schedule.run

    @property
    def _standing_bytes(self) -> float:
        """Of readers that keep their last band, if that fits beside the work between passes."""
        schedule, (first, second, *_) = self.lanes.schedule, self.lead.unused_bytes
        holds_no_more = (
            self.stored.team_decodes and not schedule.step % self.stored.chunk_shape[ROWS]
        )
        nbytes = schedule.lanes * self.band_bytes
        fits = self.finish_bytes + first - second + nbytes <= self.lanes.peak_bytes
        return nbytes if self._is_one_wave and holds_no_more and fits else 0

    @cached_property
    def _most_early(self) -> int:
        affordable = self._affordable(self._early_bytes, self._early_band_bytes)
        return max(affordable, self.lanes.schedule.lanes)

    @property
    def _peeked(self) -> int:
        return min(self._bands_for(self.lead.peeked * self.resources.processes), self._most_early)

    @property
    def _peeking_bytes(self) -> float:
        start = overhead(self.lead.start_bytes, self.resources.threads)
        return start + self._peeked * self._early_band_bytes

    @property
    def _early_band_bytes(self) -> float:
        return self.band_bytes * self.stored.block_copies

    @property
    def _reads_are_cheap(self) -> bool:
        return self.stored.read_rate >= _CHEAP_READS

    @property
    def band_bytes(self) -> float:
        """What one more adds to each process."""
        band = self.stored.band_bytes(ROWS, self.lanes.schedule.step)
        return ALLOCATED * band / self.resources.processes

    def _busy_bytes(self, index: int) -> float:
        """During a pass, counted from 0, and in the work that follows it."""
        lanes, unused = self.lanes, self.lead.unused_bytes
        during, after = (*unused, 0, 0)[index : index + 2]
        has_no_total = self._is_one_wave and index < len(unused)
        passing = lanes.one_wave_bytes if has_no_total else lanes.peak_bytes
        return max(passing - during, self.finish_bytes - after + self._standing_bytes)

    @property
    def _early_bytes(self) -> float:
        """Before the first pass reads on: bands are then either decoded or multiplied, not both."""
        schedule, stored = self.lanes.schedule, self.stored
        readers = schedule.lanes / self.resources.processes
        reading = readers * stored.reader_bytes(ROWS, schedule.step, schedule.team)
        decoding = reading - readers * stored.block_copies * stored.band_bytes(ROWS, schedule.step)
        working = self.lanes.peak_bytes - self.lead.unused_bytes[0] - reading
        return max(working, decoding + working / 2)

    def _spare(self, used: float) -> float:
        return max(_FULL * self.resources.memory - used, 0)

    def _affordable(self, used: float, band: float) -> int:
        count = int(self._spare(used) / max(band, 1))
        return self.n_bands if count >= self.n_bands else count - count % self.lanes.schedule.lanes

    def _bands_for(self, rows: int) -> int:
        schedule = self.lanes.schedule
        return math.ceil(rows / (schedule.step * schedule.lanes)) * schedule.lanes

    @cached_property
    def _rehearsed(self) -> tuple[int, ...]:
        schedule, wanted = self.lanes.schedule, self.lead.rehearsals
        at_hand = self.n_bands if self._reads_are_cheap else max(self._most_early, self._kept[0])
        most = min(int(wanted.largest_share * self.stored.shape[ROWS] / schedule.step), at_hand)
        most -= most % schedule.lanes
        counts = tuple(min(self._bands_for(rows), most) for rows in wanted.rows)
        return counts if max(counts, default=0) * schedule.step >= wanted.least_rows else ()
