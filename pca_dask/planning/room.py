"""Spend an iteration's spare memory on decoded bands: for a better start, then to save reads."""

import math
from dataclasses import dataclass, replace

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

    def spend(self, may_rehearse: bool) -> tuple[Schedule, float, float]:
        """The schedule with its held bands, the peak of memory, and what the survey may use."""
        schedule, lead, band = self.lanes.schedule, self.lead, self.band_bytes
        busy = [self._busy_bytes(i) for i in range(len(lead.unused_bytes) + 1)]
        wanted = [*busy[:-1], busy[-1] + lead.growth_bytes / USABLE_SPARE]
        kept = [0 if self._reads_are_cheap else self._affordable(used, band) for used in wanted]
        peak = max(used + count * band for used, count in zip(busy, kept, strict=True))

        early_band, used = band * self.stored.block_copies, self._early_bytes
        most = max(self._affordable(used, early_band), schedule.lanes)
        peeked = min(self._bands_for(lead.peeked * self.resources.processes), most)
        at_hand = self.n_bands if self._reads_are_cheap else max(most, kept[0])
        rehearsed = self._rehearsed(at_hand) if may_rehearse else ()
        early = peeked if self._reads_are_cheap else min(max((peeked, *rehearsed)), most)
        schedule = replace(
            schedule,
            kept_by_pass=tuple(kept),
            peeked_bands=peeked,
            rehearsed_bands=rehearsed,
            holds_rehearsed=not self._reads_are_cheap,
        )
        surveying = overhead(lead.start_bytes, self.resources.threads) + peeked * early_band
        survey_bytes = min(self._spare(surveying), lead.survey_bytes)
        peak = max(peak, used + early * early_band, bool(survey_bytes) * surveying + survey_bytes)
        return schedule, peak, survey_bytes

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
        during, after = (*self.lead.unused_bytes, 0, 0)[index : index + 2]
        return max(self.lanes.peak_bytes - during, self.finish_bytes - after)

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

    def _rehearsed(self, at_hand: int) -> tuple[int, ...]:
        schedule, lead = self.lanes.schedule, self.lead
        most = min(int(lead.largest_share * self.stored.shape[ROWS] / schedule.step), at_hand)
        most -= most % schedule.lanes
        counts = tuple(min(self._bands_for(rows), most) for rows in lead.rehearsed)
        return counts if counts[-1] * schedule.step >= lead.least_rehearsed else ()
