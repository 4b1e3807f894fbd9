"""How one pass is cut up: bands, the lanes that read runs of them, and waves of lanes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

Item = TypeVar("Item")


@dataclass(frozen=True)
class Resources:
    memory: int  # the budget of each process
    threads: int  # in each process
    processes: int = 1


@dataclass(frozen=True)
class Schedule:
    axis: int
    step: int  # rows or columns in a band
    lanes: int  # tasks at once, over all processes
    run: int  # bands that a lane reads in one wave
    blas_threads: int = 1

    def bands(self, start: int, length: int, chunk: int) -> list[slice]:
        """No band straddles a chunk boundary unless it holds whole chunks."""
        if self.step >= chunk:
            starts = range(start, length, self.step)
            return [slice(first, min(first + self.step, length)) for first in starts]
        return [
            slice(first, min(first + self.step, edge + chunk, length))
            for edge in range(start // chunk * chunk, length, chunk)
            for first in range(max(edge, start), min(edge + chunk, length), self.step)
        ]

    def waves(self, bands: Sequence[Item]) -> Iterator[list[Sequence[Item]]]:
        """Consecutive runs of bands for each lane. Every wave but the last keeps all lanes busy."""
        size = self.lanes * self.run
        for first in range(0, len(bands), size):
            wave = bands[first : first + size]
            count = min(self.lanes, len(wave))
            yield [wave[len(wave) * i // count : len(wave) * (i + 1) // count] for i in range(count)]
