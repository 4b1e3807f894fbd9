"""How one pass is cut up: bands, the lanes that read runs of them, and waves of lanes."""

from collections.abc import Iterator
from dataclasses import dataclass


@dataclass(frozen=True)
class Resources:
    memory: int  # the budget of each process
    threads: int  # in each process
    processes: int = 1
    in_place: bool = False  # whether lanes run in this process, and no checkpoint fixes their order


@dataclass(frozen=True)
class Schedule:
    axis: int
    step: int  # rows or columns in a band
    lanes: int  # tasks at once, over all processes
    run: int  # bands that a lane reads in one wave
    blas_threads: int = 1
    team: int = 1  # threads that share a lane's work, in place of BLAS's
    regular: bool = False  # whether bands start at multiples of `step`, whatever the chunks
    any_order: bool = False  # whether a lane may take bands that are not consecutive
    in_place: bool = False  # whether, besides, it may use up held blocks and keep its reader
    kept_by_pass: tuple[int, ...] = (0,)  # the first bands, which stay; the last count goes on
    keeps_last: bool = False  # whether each lane's last band may stay too, in its reader
    pass_index: int = 0
    peeked_bands: int = 0  # the first ones, if a peek is to see more than one for each lane
    rehearsed_bands: tuple[int, ...] = ()  # the first ones, for each trial of a pass on them
    holds_rehearsed: bool = False  # or else they are read again
    read_ahead: int = 0  # bands that a lane has room to fetch early, where reads mean waiting

    def kept_through(self, pass_index: int) -> int:
        return self.kept_by_pass[min(pass_index, len(self.kept_by_pass) - 1)]

    @property
    def kept_bands(self) -> int:
        return self.kept_through(self.pass_index)

    def bands(self, start: int, length: int, chunk: int) -> Iterator[slice]:
        """No band straddles a chunk boundary unless it holds whole chunks."""
        if self.step >= chunk or self.regular:
            starts = range(start, length, self.step)
            return (slice(first, min(first + self.step, length)) for first in starts)
        return (
            slice(first, min(first + self.step, edge + chunk, length))
            for edge in range(start // chunk * chunk, length, chunk)
            for first in range(max(edge, start), min(edge + chunk, length), self.step)
        )
