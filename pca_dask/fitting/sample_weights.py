"""Sample weights: checked and summed in one scan, and then read beside each block."""

import math
import shutil
import tempfile
import weakref
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pca_dask.blocks import ROWS, Array
from pca_dask.engine.executors import Executor, Threads, current_executor
from pca_dask.errors import BudgetError, DataError
from pca_dask.fitting.export import export
from pca_dask.kernels.tiles import dense, spans
from pca_dask.readers import open_noisily
from pca_dask.readers.source import Source
from pca_dask.readers.vectors import open_vector
from pca_dask.sizes import format_bytes
from pca_dask.storage.destination import Destination

_RUN = 1 << 16  # weights that are too few to count against the budget
_COPIES_ON_A_WORKER = 3
_MOST_EXACT = 2**53


class NoWeightError(DataError):
    """Every weight is zero."""


@dataclass(frozen=True)
class Totals:
    """Sums are in a `unit` near the largest weight, so that none overflows or underflows."""

    unit: float = 0
    weight: float = 0
    squares: float = 0
    n_rows: int = 0  # that have any weight
    are_whole: bool = True
    checksum: int = 0

    def add(self, values: Array) -> "Totals":
        checksum = zlib.crc32(values.data, self.checksum)
        largest = values.max()
        unit = max(self.unit, largest and 4.0 ** min(math.ceil(math.log2(largest) / 2), 511))
        scaled, shrink = values / (unit or 1), self.unit / (unit or 1)
        return Totals(
            float(unit),
            float(self.weight * shrink + scaled.sum()),
            float(self.squares * shrink**2 + np.square(scaled).sum()),
            self.n_rows + int(np.count_nonzero(values)),
            self.are_whole and bool((values == np.rint(values)).all()),
            checksum,
        )

    @property
    def are_counts(self) -> bool:
        return self.are_whole and self.weight * self.unit < _MOST_EXACT

    @property
    def n_samples(self) -> int:
        return round(self.weight * self.unit) if self.are_counts else self.n_rows


@dataclass(frozen=True)
class SampleWeights:
    source: Source  # of one column
    totals: Totals
    held_bytes: float = 0

    @property
    def unit(self) -> float:
        return self.totals.unit

    @property
    def n_samples(self) -> int:
        return self.totals.n_samples

    @property
    def reader_bytes(self) -> float:
        layout = self.source.layout
        return 0 if layout.in_memory else layout.reader_bytes(ROWS, layout.chunk_shape[ROWS])

    def reader(self) -> Callable[[slice], Array]:
        """For one thread. It gives weights in their unit."""
        read = _by_whole_chunks(self.source)
        return lambda rows: read(rows) / self.unit


def open_sample_weights(weights: Any, n_rows: int, executor: Executor, limit: Any) -> SampleWeights:
    source = _opened(weights, n_rows)
    source.require_order("sample_weight")
    held = _bytes_on_a_worker(source, executor, limit)
    if source.layout.has_graph:
        source = _computed(source, limit)
    executor.must_see(source.paths)
    read, totals = _by_whole_chunks(source), Totals()
    for rows in spans(n_rows, _RUN):
        values = read(rows)
        check_weights("sample_weight", values, rows.start)
        totals = totals.add(values)
    if not totals.n_rows:
        raise NoWeightError("sample_weight is all zero. At least one weight must be positive.")
    if math.isinf(totals.weight * totals.unit):
        raise DataError("The sum of sample_weight overflows float64. Scale the weights down.")
    return SampleWeights(source, totals, held)


def check_weights(name: str, values: Array, first: int = 0) -> None:
    for bad in np.flatnonzero(~(np.isfinite(values) & (values >= 0)))[:1]:
        raise DataError(f"{name}[{first + bad}] is {values[bad]}. Weights must be finite and >= 0.")


def _opened(weights: Any, n_rows: int) -> Source:
    if isinstance(weights, float | int | np.number) or getattr(weights, "shape", None) == ():
        weights = np.broadcast_to(weights, n_rows)
    try:
        source = open_noisily(open_vector(weights)).with_known_length()
    except (DataError, TypeError) as error:
        raise DataError(f"sample_weight must be real numbers, one a row. {error}") from error
    n, d = source.layout.shape
    if (n, d) != (n_rows, 1):
        shape = (n,) if d == 1 else (n, d)
        raise DataError(f"sample_weight has shape {shape}, and the input has {n_rows:,} rows.")
    return source


def _bytes_on_a_worker(source: Source, executor: Executor, limit: Any) -> float:
    """Weights that a worker cannot read for itself are sent to it whole."""
    layout = source.layout
    if isinstance(executor, Threads) or not (layout.in_memory or layout.has_graph):
        return 0
    held, memory = _COPIES_ON_A_WORKER * layout.nbytes, executor.resources(limit).memory
    if held >= memory:
        raise BudgetError(
            f"These sample weights need {format_bytes(held)} on each worker, and the limit is "
            f"{format_bytes(memory)}. Save them with pca_dask.to_zarr, and pass the path."
        )
    return held


def _computed(source: Source, limit: Any) -> Source:
    """A lane cannot run another graph, so this one runs once, into a temporary store if long."""
    n_rows = source.layout.shape[ROWS]
    if n_rows <= _RUN or not isinstance(current_executor(), Threads):
        return open_vector(source.reader()(slice(0, n_rows), slice(0, 1)))
    folder = tempfile.mkdtemp(prefix="pca-dask-")
    destination = Destination(Path(folder, "weights"), "array", overwrite=False)
    try:
        export(source, destination, chunks=4 * _RUN, memory_limit=limit)
        stored = open_vector(destination.path)
    except BaseException:
        shutil.rmtree(folder)
        raise
    weakref.finalize(stored, shutil.rmtree, folder, ignore_errors=True)
    return stored


def _by_whole_chunks(source: Source) -> Callable[[slice], Array]:
    """The next rows are likely in the same chunk, which is then not decoded again."""
    read, (n, _), chunk = source.reader(), source.layout.shape, source.layout.chunk_shape[ROWS]
    start, held = 0, np.empty(0)

    def read_rows(rows: slice) -> Array:
        nonlocal start, held
        if rows.start < start or rows.stop > start + len(held):
            start, stop = rows.start, min(math.ceil(rows.stop / chunk) * chunk, n)
            held = dense(read(slice(start, stop), slice(0, 1)))[:, 0]
        return np.ascontiguousarray(held[rows.start - start : rows.stop - start], np.float64)

    return read_rows
