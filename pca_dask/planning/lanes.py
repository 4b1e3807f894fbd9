"""Choose the band size and the number of lanes that make one pass fastest within a budget."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from pca_dask.blocks import Layout
from pca_dask.engine.schedule import Resources, Schedule
from pca_dask.errors import BudgetError
from pca_dask.sizes import format_bytes
from pca_dask.solvers.base import Sweep

ALLOCATED = 1.04  # resident bytes for each that is asked for
_BAND_BYTES = 8e6  # small chunks are read together up to this
_LARGE_BAND_BYTES = 32e6  # where a band costs no memory, or is a task with its own summary
_WAVE_SECONDS = 5.0
_MOST_BANDS_AHEAD = 3
_FRESH_PAGE_RATE = 1.5e9  # bytes a second
_BAND_SECONDS, _LANE_SECONDS = 3e-4, 1.5e-3
_WORTH_THREADS_SECONDS = 0.01  # below it, waking them costs more than they save


@dataclass(frozen=True)
class Lanes:
    schedule: Schedule
    read_seconds: float
    work_seconds: float
    peak_bytes: float
    rereads: int
    one_wave_bytes: float  # the peak of a pass that has no running total

    @property
    def seconds(self) -> float:
        return self.read_seconds + self.work_seconds


def overhead(nbytes: float, threads: int) -> float:
    """Add BLAS's packing buffers, and what the allocator keeps of freed arrays."""
    return ALLOCATED * nbytes + min(0.5 * nbytes, 20e6 + 12e6 * threads) + 1e6


def best_lanes(
    sweep: Sweep, layout: Layout, resources: Resources, held_bytes: float = 0, unit: int = 0
) -> Lanes:
    """The fastest choice that fits or, if none does, the smallest. Bands hold whole `unit`s."""
    choices = []
    for axis, (lanes, team) in itertools.product(sweep.axes, _crews(sweep, resources.threads)):
        for step in _steps(sweep, layout, axis, lanes * resources.processes, team, unit):
            choices.append(_price(sweep, layout, resources, held_bytes, axis, step, lanes, team))
            if choices[-1].peak_bytes <= resources.memory and choices[-1].rereads == 1:
                break
    fitting = [choice for choice in choices if choice.peak_bytes <= resources.memory]
    if not fitting:
        return min(choices, key=lambda choice: choice.peak_bytes)
    best = min(
        fitting,
        key=lambda choice: sweep.repeats * choice.seconds + choice.peak_bytes / _FRESH_PAGE_RATE,
    )
    return replace(best, schedule=replace(best.schedule, regular=True)) if unit else best


def require_fit(lanes: Lanes, resources: Resources, job: str) -> Schedule:
    if lanes.peak_bytes > resources.memory:
        raise BudgetError(
            f"{job} needs {format_bytes(lanes.peak_bytes)} of memory, and the limit is "
            f"{format_bytes(resources.memory)}. Raise memory_limit (--memory-limit), or use "
            "smaller chunks."
        )
    return lanes.schedule


def _halvings(count: int) -> Iterator[int]:
    while count >= 1:
        yield count
        count = min(count - 1, count * 3 // 4)


def _crews(sweep: Sweep, threads: int) -> Iterator[tuple[int, int]]:
    """Each number of lanes that is worth a price, with each size of team."""
    largest = sweep.largest_team if sweep.seconds >= _WORTH_THREADS_SECONDS else 1
    for lanes in _halvings(threads):
        yield from ((lanes, team) for team in _halvings(min(threads // lanes, largest)))


def _wanted_step(sweep: Sweep, layout: Layout, axis: int) -> float:
    is_view = not layout.block_copies
    aim = _LARGE_BAND_BYTES if layout.has_graph or is_view else _BAND_BYTES
    return max(sweep.good_step, aim / max(layout.band_bytes(axis, 1), 1))


def _steps(
    sweep: Sweep, layout: Layout, axis: int, lanes: int, team: int, unit: int
) -> Iterator[int]:
    length = max(layout.shape[axis], 1)
    chunk = unit or min(layout.chunk_shape[axis], length)
    # As many bands for each lane, so that none finishes long before the others.
    bands = math.ceil(length / max(_wanted_step(sweep, layout, axis), 1) / lanes) * lanes
    count = math.ceil(length / bands / chunk)
    count += -count % layout.decoders(axis, length, team)
    while count >= 1:
        yield count * chunk
        count //= 2
    parts = 2
    while not unit and parts <= min(chunk, 4096):
        yield math.ceil(chunk / parts)
        parts = max(parts + 1, parts * 3 // 2)


def _price(
    sweep: Sweep,
    layout: Layout,
    resources: Resources,
    held: float,
    axis: int,
    step: int,
    lanes: int,
    team: int,
) -> Lanes:
    length, rereads = max(layout.shape[axis], 1), layout.rereads(axis, step)
    bands = math.ceil(length / step)
    lanes = min(lanes, bands)
    in_all = min(lanes * resources.processes, bands)
    uses_blas_threads = team == 1 and sweep.seconds >= _WORTH_THREADS_SECONDS
    blas = resources.threads // lanes if uses_blas_threads else 1
    share = math.ceil(bands / in_all) / bands
    read = layout.nbytes / layout.read_rate * rereads + bands * _BAND_SECONDS
    work = sweep.seconds * (1 + 0.1 * min(sweep.good_step, length) / step)
    run = max(1, int(_WAVE_SECONDS * bands / (read + work)))

    band = min(step, length)
    reading = lanes * (layout.reader_bytes(axis, band, team) + sweep.lane_bytes)
    reading += lanes * (team - 1) * sweep.helper_bytes
    reading += lanes * sweep.band_copies * layout.band_bytes(axis, band)
    # A running total, and on a Dask array summaries that wait for their turn to be merged.
    waiting = lanes + 2 if layout.has_graph else 1 + (lanes > 2)
    # On a cluster one wave's summary also waits for its neighbour's while the next is made.
    merging = (lanes + 2 + (resources.processes > 1)) * sweep.summary_bytes if bands > 1 else 0
    peak = held + max(reading + waiting * sweep.summary_bytes * (bands > 1), merging)
    spare = resources.memory - overhead(peak, lanes * blas * team)
    ahead = int(max(spare, 0) / (1.5 * lanes * max(layout.reader_bytes(axis, band), 1)))
    ahead = min(ahead, _MOST_BANDS_AHEAD)
    in_place = sweep.any_order and resources.in_place and not layout.has_graph
    schedule = Schedule(axis, step, in_all, run, blas, team, read_ahead=ahead)
    return Lanes(
        replace(schedule, any_order=sweep.any_order, in_place=in_place),
        read * share / layout.decoders(axis, band, team) + (in_all * team > 1) * _LANE_SECONDS,
        work * share / (1 + 0.95 * (team - 1) + sweep.blas_gain * (blas - 1)),
        overhead(peak, lanes * blas * team),
        rereads,
        overhead(peak - sweep.summary_bytes * (bands > 1), lanes * blas * team),
    )
