"""The two entry points: plan a fit, and carry it out."""

from typing import Any

import numpy as np

from pca_dask.fitting.goal import first_goal
from pca_dask.fitting.job import Job
from pca_dask.fitting.result import build_model
from pca_dask.fitting.search import Search
from pca_dask.model import Model
from pca_dask.planning.plan import Plan, explain
from pca_dask.readers.source import Source
from pca_dask.settings import Settings
from pca_dask.storage.checkpoint import Checkpoint

_TALL_FEATURES = 2048


def plan(source: Source, settings: Settings) -> Plan:
    job = Job(source, settings)
    search = Search(job, first_goal(job))
    return explain(search.route, search.routes, search.goal, job.stored, job.resources)


def fit(
    source: Source,
    settings: Settings,
    sample_weight: Any = None,
    checkpoint: Checkpoint | None = None,
) -> Model:
    job = Job(source.in_fixed_order(), settings, sample_weight, checkpoint)
    if source.layout.n_features > _TALL_FEATURES or settings.svd_solver == "gram":
        job.count_rows()  # the choice of solver depends on their number
    with np.errstate(all="ignore"):  # the solvers check their own range
        solution, solver = job.past_gaps(lambda: Search(job, first_goal(job)).run())
    unit = float(np.sqrt(job.weights.unit)) if job.weights else 1.0
    return build_model(
        job.settings, job.intake(round(solution.moments.weight)), solution, solver, unit
    )
