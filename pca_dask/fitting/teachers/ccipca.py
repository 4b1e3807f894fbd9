"""Fold a batch into CCIPCA's vectors."""

import math
from dataclasses import replace

from pca_dask.blocks import ROWS
from pca_dask.engine.schedule import Schedule
from pca_dask.fitting.job import Job
from pca_dask.fitting.stream import Stream
from pca_dask.fitting.teachers.base import Teacher
from pca_dask.planning.lanes import best_lanes, require_fit
from pca_dask.solvers import ccipca
from pca_dask.solvers.base import Goal, Sweep
from pca_dask.solvers.sketch import Sketch

_BANDS_AHEAD = 6  # read in one wave


class CcipcaTeacher(Teacher):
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
