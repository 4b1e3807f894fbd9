"""Teach a streaming model one batch, of any size. A failure leaves the old state as it was."""

import contextlib
import math
import uuid
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pca_dask.blocks import ROWS, Block
from pca_dask.engine.schedule import Schedule
from pca_dask.errors import BudgetError, DataError
from pca_dask.features import check_features
from pca_dask.fitting.job import Job
from pca_dask.fitting.stream import Stream, stream_goal
from pca_dask.kernels.tiles import fits_float32
from pca_dask.planning.lanes import best_lanes, overhead, require_fit
from pca_dask.readers.source import Source
from pca_dask.settings import Settings
from pca_dask.sizes import format_bytes
from pca_dask.solvers import ccipca
from pca_dask.solvers.base import PRODUCT_FLOPS, Goal, OutOfRangeError, Precision, Sweep
from pca_dask.solvers.covariance import Covariance, ScatterPass
from pca_dask.solvers.sketch import Sketch, SketchPass
from pca_dask.solvers.tally import Tally, recent_rows, tally_bytes
from pca_dask.solvers.tsqr import TrianglePass, Tsqr
from pca_dask.storage.checkpoint import Checkpoint
from pca_dask.storage.records import digest

_WORTH_SQUARING = 1e8  # multiplications
_BANDS_AHEAD = 6  # read in one wave of CCIPCA's


def part_name(source: Source) -> str | None:
    """The same for the same unchanged files, so that they cannot be counted twice."""
    stamp = source.fingerprint() if source.paths else None
    return stamp and digest((source.paths, stamp))[:32]


def learn(
    stream: Stream | None,
    source: Source,
    settings: Settings,
    owner: str,
    sample_weight: Any = None,
    checkpoint: Checkpoint | None = None,
    *,
    whole: bool = False,
) -> Stream:
    """`owner` is "CCIPCA" or "IncrementalPCA". `whole` says that this is a fit, not a batch."""
    if stream:
        check_features(stream.intake.features, source.features, owner)
    if settings.missing == "mean" and not whole:
        raise ValueError("missing='mean' needs all rows at once: use fit, or fill each batch.")
    job = Job(source, settings, sample_weight, checkpoint, owner)
    job.count_rows()
    if (n := job.source.layout.shape[ROWS]) < 1:
        raise DataError(f"The input has {n} sample(s), and a batch needs at least 1 row.")
    teach = _Ccipca(job, stream, whole) if owner == "CCIPCA" else _Incremental(job, stream)
    with np.errstate(all="ignore"):
        if stream is None:
            taught = job.past_gaps(teach)
        else:
            job.preparation = replace(job.preparation, present=stream.intake.present)
            taught = teach()
    parts = (stream.parts if stream else (uuid.uuid4().hex,)) + tuple(
        filter(None, [part_name(source)])
    )
    intake = stream.intake.join(taught.intake) if stream else taught.intake
    return replace(taught, intake=intake, parts=tuple(dict.fromkeys(parts)))


@dataclass(frozen=True)
class _InTrueWeights:
    """A job hands out weights in a unit of its own, but batches must add up."""

    inner: Any
    unit: float

    def _restored(self, blocks: Iterable[Block]) -> Iterable[Block]:
        return (
            b if b.weights is None else replace(b, weights=b.weights * self.unit) for b in blocks
        )

    def summarize(self, blocks: Iterable[Block]) -> Any:
        return self.inner.summarize(self._restored(blocks))

    def advance(self, state: Any, blocks: Iterable[Block]) -> Any:
        return self.inner.advance(state, self._restored(blocks))

    def merge(self, a: Any, b: Any) -> Any:
        return self.inner.merge(a, b)


class _Teacher:
    def __init__(self, job: Job, stream: Stream | None) -> None:
        self._job, self._stream, self._n = job, stream, job.source.layout.shape[ROWS]

    def _goal(self) -> Goal:
        job, seen = self._job, self._stream.intake.n_samples if self._stream else 0
        n_features, present = job.source.layout.n_features, job.preparation.present
        goal = stream_goal(job.settings, n_features, present, seen + self._n)
        return replace(goal, layout=job.preparation.prepared(job.source.layout))

    def _schedule(self, sweep: Sweep, held: float, layout: Any = None) -> Schedule:
        lanes = best_lanes(sweep, layout or self._job.stored, self._job.resources, held)
        return require_fit(lanes, self._job.resources, "Learning from this input")

    def _weighted(self, task: Any) -> Any:
        return _InTrueWeights(task, self._job.weights.unit) if self._job.weights else task


class _Incremental(_Teacher):
    def __call__(self) -> Stream:
        goal, stream = self._goal(), self._stream
        d, resources = goal.layout.n_features, self._job.resources
        fits = overhead(tally_bytes(d), resources.threads) + self._least_read() <= resources.memory
        if stream.tally if stream else fits:
            tally = self._exactly((stream and stream.tally) or Tally(Sketch.empty(d)), goal)
            return Stream("exact", self._job.intake(self._n), (), tally=tally)
        if goal.settings.count is None:
            raise BudgetError(
                f"Keeping every direction of {d:,} features needs {format_bytes(tally_bytes(d))} "
                "of memory. Raise memory_limit (--memory-limit), or give n_components as a count."
            )
        size = stream.size if stream else min(max(2 * goal.rank, goal.rank + 50), d)
        task = SketchPass(goal, size)
        batch = self._run(task, self._sketch_sweep(size, d), 12 * size * d)
        sketch = task.merge(stream.sketch, batch) if stream and stream.sketch else batch
        return Stream("low_rank", self._job.intake(self._n), (), sketch=sketch, size=size)

    def _least_read(self) -> float:
        return self._job.stored.reader_bytes(ROWS, 1)

    def _sketch_sweep(self, size: int, d: int) -> Sweep:
        rows = min(size, self._n + size * bool(self._stream))
        return Sweep(14 * self._n * d * rows / PRODUCT_FLOPS, 64 * rows * d, 12 * rows * d, rows)

    def _run(self, task: Any, sweep: Sweep, held: float) -> Any:
        return self._job.run(self._weighted(task), self._schedule(sweep, held), "incremental")

    def _squarings(self, goal: Goal) -> list[Precision]:
        """The precisions that would save enough time on this batch to be worth a try."""
        d, dtype = goal.layout.n_features, goal.layout.dtype
        if self._n * d * d < _WORTH_SQUARING:
            return []
        single = fits_float32(dtype) and d >= 16 and 0 < (goal.settings.count or 0) <= d // 4
        return [Precision.SINGLE] * single + [Precision.DOUBLE]

    def _exactly(self, tally: Tally, goal: Goal) -> Tally:
        d, nothing = goal.layout.n_features, Sketch.empty(goal.layout.n_features)
        held = 8 * d * d * (bool(tally.scatter) + bool(tally.triangle))
        if self._n <= recent_rows(d):
            sweep = Sweep(0, 24 * self._n * d, 8 * self._n * d, self._n)
            return tally.merge(Tally(self._run(SketchPass(goal, 2 * self._n), sweep, held)))
        for precision in self._squarings(goal):
            if tally.may_try(precision):
                (sweep,) = Covariance().cost(goal, precision).sweeps
                with contextlib.suppress(OutOfRangeError):
                    batch = self._run(ScatterPass(d, precision), sweep, held)
                    if (joint := tally.with_scatter(batch, goal, precision)) is not None:
                        return joint
                tally = tally.having_failed(precision)
        (sweep,) = Tsqr().cost(goal, Precision.FULL).sweeps
        return tally.merge(Tally(nothing, triangle=self._run(TrianglePass(d), sweep, held)))


class _Ccipca(_Teacher):
    def __init__(self, job: Job, stream: Stream | None, whole: bool) -> None:
        super().__init__(job, stream)
        self._whole = whole

    def __call__(self) -> Stream:
        goal, job = self._goal(), self._job
        settings, d = goal.settings, goal.layout.n_features
        if settings.count is None:
            raise ValueError("CCIPCA needs n_components as a count, such as 20.")
        state = (self._stream and self._stream.sketch) or Sketch.empty(d)
        schedule, epochs = self._fold_schedule(goal), settings.epochs if self._whole else 1
        shuffles = self._whole and not settings.amnesic and not ccipca.is_wengs(goal)
        for epoch in range(epochs):
            seed = settings.seed + epoch if shuffles else None
            state = job.fold(self._weighted(ccipca.Update(goal)), state, schedule, "ccipca", seed)
        return Stream("ccipca", job.intake(self._n), (), sketch=state.reweighted(1 / epochs))

    def _fold_schedule(self, goal: Goal) -> Schedule:
        """One lane updates and one reads ahead. Small bands make for a better shuffle."""
        job, d = self._job, goal.layout.n_features
        rows = ccipca.n_vectors(goal) + min(ccipca.batch_rows(goal), self._n)
        sweep = Sweep(0, 8 * d * (2 * rows + 4 * ccipca.n_vectors(goal)) + 2e6, 0, rows)
        for ahead in (_BANDS_AHEAD, 2, 1):
            holding = replace(job.stored, block_copies=job.stored.block_copies + ahead - 1)
            lanes = best_lanes(sweep, holding, replace(job.resources, threads=1, processes=1))
            if lanes.peak_bytes <= job.resources.memory and (lanes.rereads == 1 or ahead == 1):
                break
        step = require_fit(lanes, job.resources, "Learning from this input").step
        chunk = job.stored.chunk_shape[ROWS]
        if step >= chunk:
            step = min(step, math.ceil(max(rows - ccipca.n_vectors(goal), 1000) / chunk) * chunk)
        threads = job.resources.threads
        return Schedule(
            ROWS, step, 1 if job.stored.in_memory else min(threads, 2), ahead, max(threads - 1, 1)
        )
