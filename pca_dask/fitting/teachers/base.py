"""What every teacher needs of its job."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from pca_dask.blocks import ROWS, Block
from pca_dask.engine.schedule import Schedule
from pca_dask.fitting.job import Job
from pca_dask.fitting.stream import Stream, stream_goal
from pca_dask.planning.lanes import best_lanes, require_fit
from pca_dask.solvers.base import Goal, Sweep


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


class Teacher:
    def __init__(self, job: Job, stream: Stream | None) -> None:
        self._job, self._stream, self._n = job, stream, job.source.layout.shape[ROWS]

    def _goal(self) -> Goal:
        job, seen = self._job, self._stream.intake.n_samples if self._stream else 0
        n_features, present = job.source.layout.n_features, job.preparation.present
        goal = stream_goal(job.settings, n_features, present, seen + self._n)
        return replace(goal, layout=job.preparation.prepared(job.source.layout))

    def _schedule(self, sweep: Sweep, held: float) -> Schedule:
        lanes = best_lanes(sweep, self._job.stored, self._job.resources, held)
        return require_fit(lanes, self._job.resources, "Learning from this input")

    def _weighted(self, task: Any) -> Any:
        return _InTrueWeights(task, self._job.weights.unit) if self._job.weights else task
