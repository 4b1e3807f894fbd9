"""A bounded sample that covers all of the rows, however they are sorted."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from pca_dask.blocks import ROWS, Array, Block, Layout, Matrix
from pca_dask.kernels.entries import require_numbers
from pca_dask.kernels.tiles import spans
from pca_dask.readers.labels import RUN, Labels
from pca_dask.solvers.base import ENTRY_SECONDS, Sweep


def spread_rows(n_rows: int, size: int, rng: np.random.Generator) -> Array:
    """One at random from each of `size` equal stretches: even steps could follow a cycle."""
    size = min(size, n_rows)
    bounds = np.arange(size + 1) * n_rows // size
    return rng.integers(bounds[:-1], bounds[1:])


def stratified_rows(labels: Labels, size: int, least: int, rng: np.random.Generator) -> Array:
    """`least` rows of each class that has them, and the rest in proportion, spread within each."""
    floor = np.minimum(labels.counts, least)
    rest = labels.counts - floor
    quotas = floor + (rest * min((size - floor.sum()) / max(rest.sum(), 1), 1)).astype(np.int64)
    # Rows are drawn by their rank in a list sorted by class, which is never made whole.
    ranks = np.cumsum(labels.counts) - labels.counts
    wanted = np.concatenate(
        [
            first + spread_rows(count, quota, rng)
            for first, count, quota in zip(ranks, labels.counts, quotas, strict=True)
        ]
    )
    rows = []
    for run in spans(len(labels.codes), RUN):
        order = np.argsort(labels.codes[run], kind="stable")
        counts = np.bincount(labels.codes[run], minlength=len(ranks))
        own = np.repeat(ranks - (np.cumsum(counts) - counts), counts) + np.arange(len(order))
        drawn = wanted.take(np.searchsorted(wanted, own), mode="clip") == own
        rows.append(run.start + np.sort(order[drawn]))
        ranks += counts
    return np.concatenate(rows)


@dataclass(frozen=True)
class Sample:
    parts: tuple[Matrix, ...]  # joined once, at the end


@dataclass(frozen=True)
class SamplePass:
    """It checks every entry, drawn or not, so that an error never depends on the draw."""

    rows: Array  # sorted

    def cost(self, layout: Layout) -> Sweep:
        # The parts are never copied, so however they are shared out they add up to one sample.
        return Sweep(layout.nbytes * ENTRY_SECONDS / 4, 2e6, 0)

    def nbytes(self, layout: Layout) -> float:
        return layout.band_bytes(ROWS, len(self.rows))

    def summarize(self, blocks: Iterable[Block]) -> Sample:
        parts = []
        for block in blocks:
            require_numbers(block)
            first, last = np.searchsorted(self.rows, [block.rows.start, block.rows.stop])
            if last > first:
                parts.append(block.values[self.rows[first:last] - block.row])
        return Sample(tuple(parts))

    def merge(self, a: Sample, b: Sample) -> Sample:
        return Sample(a.parts + b.parts)
