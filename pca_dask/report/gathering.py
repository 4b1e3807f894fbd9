"""One read gives all that is drawn of the rows: clouds of points, and the rows that stand out."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from pca_dask.blocks import ROWS, Array, Block
from pca_dask.engine.schedule import Resources, Schedule
from pca_dask.errors import DataError
from pca_dask.fitting.job import Job
from pca_dask.kernels.tiles import dense, spans
from pca_dask.planning.lanes import best_lanes, require_fit
from pca_dask.readers.source import Source
from pca_dask.report.cloud import GRID_SIZES, Cloud
from pca_dask.report.colouring import Colouring, Gradient
from pca_dask.report.labels import Labels
from pca_dask.settings import Settings
from pca_dask.solvers.base import PRODUCT_FLOPS, Sweep

N_LEADERS = 10
_PIECE_ROWS = 1 << 14
_POINT_BYTES, _POINT_SECONDS = 256, 5e-8  # of a point on its way into a cloud
_LABEL_BYTES = 64
# The pages that a pass has used are not handed back in time for these to use them.
_DRAWING_BYTES, _CENSUS_BYTES = 12e6, 10e6
_UNNOTICED_SECONDS = 5
CODE = -1  # as one of a pair: the label's code


class Measures(Protocol):
    """What to find out about each row."""

    pairs: list[tuple[int, int]]  # of coordinates, one pair for each cloud
    n_rankings: int
    scratch_bytes: float
    held_bytes: float
    flops_per_entry: float

    def coordinates(self, block: Block) -> list[Array]: ...

    def rankings(self, block: Block, coordinates: list[Array]) -> list[Array]: ...


@dataclass(frozen=True)
class Leaders:
    """The rows that rank highest, the first first."""

    sizes: Array
    rows: Array
    values: Array
    total: float = 0  # of every row's size

    @classmethod
    def none(cls, n_features: int) -> "Leaders":
        return cls(np.empty(0), np.empty(0, int), np.empty((0, n_features)))

    def among(self, sizes: Array, block: Block) -> "Leaders":
        bar = self.sizes[-1] if len(self.sizes) == N_LEADERS else -np.inf
        best = np.flatnonzero(sizes > bar)
        best = best[np.argsort(-sizes[best], kind="stable")[:N_LEADERS]]
        values = dense(block.values[best])
        return self.joined(Leaders(sizes[best], block.row + best, values, sizes.sum()))

    def joined(self, later: "Leaders") -> "Leaders":
        total = self.total + later.total
        if not len(later.rows):
            return Leaders(self.sizes, self.rows, self.values, total)
        sizes, rows = np.append(self.sizes, later.sizes), np.append(self.rows, later.rows)
        best = np.argsort(-sizes, kind="stable")[:N_LEADERS]
        return Leaders(sizes[best], rows[best], np.vstack([self.values, later.values])[best], total)


@dataclass(frozen=True)
class Gathered:
    n_samples: int
    clouds: list[Cloud]
    leaders: list[Leaders]


@dataclass(frozen=True)
class GatherPass:
    measures: Measures
    labels: Labels | None
    colouring: Colouring | None
    n_features: int
    centres: Array | None = None
    grid_size: int = 0

    def summarize(self, blocks: Iterable[Block]) -> Gathered:
        assert self.centres is not None
        clouds = [Cloud(centre, self.grid_size, self.colouring) for centre in self.centres]
        leaders, n_samples = [Leaders.none(self.n_features)] * self.measures.n_rankings, 0
        for piece, coordinates in self._pieces(blocks):
            n_samples += piece.values.shape[0]
            codes = coordinates[CODE]
            for cloud, (x, y) in zip(clouds, self.measures.pairs, strict=True):
                up = coordinates[y]
                if y == CODE:
                    up = np.where(np.isfinite(codes), codes, self._middle_code)
                cloud.add(np.stack([coordinates[x], up, codes]))
            rankings = self.measures.rankings(piece, coordinates)
            leaders = [old.among(new, piece) for old, new in zip(leaders, rankings, strict=True)]
        return Gathered(n_samples, clouds, leaders)

    def merge(self, a: Gathered, b: Gathered) -> Gathered:
        clouds = [x.joined(y) for x, y in zip(a.clouds, b.clouds, strict=True)]
        leaders = [x.joined(y) for x, y in zip(a.leaders, b.leaders, strict=True)]
        return Gathered(a.n_samples + b.n_samples, clouds, leaders)

    def find_centres(self, blocks: list[Block]) -> Array:
        """A point among the rows. Their mean is not one if there are far outliers."""
        first = Block(blocks[0].values[:1024], blocks[0].row)
        medians = [np.median(values) for values in self.measures.coordinates(first)]
        medians.append(self._middle_code)
        return np.array([[medians[x], medians[y]] for x, y in self.measures.pairs], float)

    @property
    def _middle_code(self) -> float:
        colouring = self.colouring
        return (colouring.low + colouring.high) / 2 if isinstance(colouring, Gradient) else 0.0

    def _pieces(self, blocks: Iterable[Block]) -> Iterator[tuple[Block, list[Array]]]:
        """Runs of rows with their coordinates. The last is the code, if the measures give none."""
        read = None if self.labels is None else self.labels.reader()
        for block in blocks:
            labels = None if read is None else read(block.rows)
            for rows in spans(block.values.shape[0], _PIECE_ROWS):
                piece = Block(block.values[rows], block.row + rows.start)
                coordinates = self.measures.coordinates(piece)
                if self.colouring is None:
                    coordinates.append(np.zeros(rows.stop - rows.start))
                elif labels is not None:
                    coordinates.append(self.colouring.encode(labels[rows]))
                yield piece, coordinates


def gather(
    source: Source,
    measures: Measures,
    labels: Labels | Colouring | None = None,
    memory_limit: Any = None,
) -> Gathered:
    """With a bare colouring, the measures' last coordinate is the label's code."""
    job = Job(source, Settings(memory_limit=memory_limit))
    read, colouring = (labels, labels.colouring) if isinstance(labels, Labels) else (None, labels)
    layout, d = source.layout, source.layout.n_features
    size, schedule = plan_gathering(source, measures, colouring, job.resources)
    centres = job.peek(GatherPass(measures, read, colouring, d).find_centres, schedule)
    if centres is None and layout.n_samples is None:  # a filter emptied the first blocks
        return gather(source.with_known_length(), measures, labels, memory_limit)
    task = GatherPass(measures, read, colouring, d, centres, size)
    gathered = None if centres is None else job.passes.run(task, schedule, "drawing")
    if gathered is None:
        raise DataError("The input has no rows to draw.")
    return gathered


def plan_gathering(
    source: Source, measures: Measures, colouring: Colouring | None, resources: Resources
) -> tuple[int, Schedule]:
    """The finest grid that fits, and that is not bought with a much slower read."""
    sweeps = {size: _sweep(source, measures, Cloud.nbytes(size, colouring)) for size in GRID_SIZES}
    layout, drawing = source.layout, _DRAWING_BYTES
    if colouring is not None:  # a block's labels are read with it
        drawing += _CENSUS_BYTES
        copies = layout.block_copies + _LABEL_BYTES / max(layout.band_bytes(ROWS, 1), 1)
        layout = replace(layout, block_copies=copies)
    choices = {
        size: best_lanes(sweep, layout, resources, measures.held_bytes + drawing)
        for size, sweep in sweeps.items()
    }
    coarsest = choices[GRID_SIZES[-1]]
    require_fit(coarsest, resources, "Reading the rows to draw them")
    patience = 1.5 * coarsest.seconds + _UNNOTICED_SECONDS
    return next(
        (size, lanes.schedule)
        for size, lanes in choices.items()
        if lanes.peak_bytes <= resources.memory and lanes.seconds <= patience
    )


def _sweep(source: Source, measures: Measures, cloud_bytes: int) -> Sweep:
    (n, d), n_clouds = source.layout.shape, len(measures.pairs)
    seconds = math.prod((n, d, measures.flops_per_entry)) / PRODUCT_FLOPS
    leader_bytes = measures.n_rankings * N_LEADERS * 8 * d
    summary = n_clouds * cloud_bytes + leader_bytes
    scratch = measures.scratch_bytes + min(n, _PIECE_ROWS) * _POINT_BYTES
    # Coarsening makes new grids, and a thread's allocator keeps the old ones' pages.
    lane = 3 * summary + scratch
    return Sweep(seconds + n * n_clouds * _POINT_SECONDS, lane, 2 * summary, 256)
