"""Add a batch to an exact tally where that fits the budget, and else to a sketch."""

import contextlib
from dataclasses import replace
from typing import Any

from pca_dask.blocks import ROWS
from pca_dask.errors import BudgetError
from pca_dask.fitting.stream import Stream
from pca_dask.fitting.teachers.base import Teacher
from pca_dask.kernels.tiles import fits_float32
from pca_dask.planning.lanes import best_lanes, overhead
from pca_dask.sizes import format_bytes
from pca_dask.solvers.base import PRODUCT_FLOPS, Goal, OutOfRangeError, Precision, Sweep
from pca_dask.solvers.covariance import Covariance, ScatterPass
from pca_dask.solvers.sketch import Sketch, SketchPass
from pca_dask.solvers.tally import Tally, recent_rows, tally_bytes
from pca_dask.solvers.tsqr import TrianglePass, Tsqr

_WORTH_SQUARING = 1e8  # multiplications


class IncrementalTeacher(Teacher):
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
        size = stream.size if stream else self._sketch_size(goal)
        task = SketchPass(goal, size)
        batch = self._run(task, self._sketch_sweep(size, d), 12 * size * d)
        sketch = task.merge(stream.sketch, batch) if stream and stream.sketch else batch
        return Stream("low_rank", self._job.intake(self._n), (), sketch=sketch, size=size)

    def _sketch_size(self, goal: Goal) -> int:
        """With as many spare directions as fit, down to ten."""
        d, job = goal.layout.n_features, self._job
        for spare in max(goal.rank, 50), 35, 20, 10:
            size = min(goal.rank + spare, d)
            sweep = replace(self._sketch_sweep(size, d), lane_bytes=64 * size * d)
            lanes = best_lanes(sweep, job.stored, job.resources, 12 * size * d)
            if lanes.peak_bytes <= job.resources.memory:
                break
        return size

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
