"""What a fit aims for before it has seen any data."""

from dataclasses import replace

from pca_dask.fitting.job import Job
from pca_dask.kernels.tiles import fits_float32
from pca_dask.solvers.base import Goal, Precision
from pca_dask.solvers.selection import check_shape

ROUNDING = 1e-12  # the tolerance that tol=0 stands for
_SMALL_ENTRIES = 1_000_000
_WORTH_FLOAT32, _WORTH_SQUARING = 2e8, 1e6  # in multiplications for the scatter matrix
_GUESSED_RANK = 20  # for a variance fraction, until a sample tells better


def first_goal(job: Job) -> Goal:
    settings, layout = job.settings, job.preparation.prepared(job.source.layout)
    weighted_count = job.weights.n_samples if job.weights else None
    check_shape(settings, weighted_count or layout.n_samples, layout.n_features)
    if settings.feature_weights is not None and job.preparation.present is not None:
        weights = settings.feature_weights[job.preparation.present]
        settings = replace(settings, feature_weights=weights)
    n, d = layout.shape
    small = layout.in_memory and n * d <= _SMALL_ENTRIES
    tol = ROUNDING if small else max(settings.tol, ROUNDING)
    work = n * d * min(n, d)
    precision = Precision.DOUBLE
    if fits_float32(layout.dtype) and tol > 5e-7 and d >= 16 and work >= _WORTH_FLOAT32:
        precision = Precision.SINGLE
    elif small and work < _WORTH_SQUARING and settings.svd_solver == "auto":
        precision = Precision.FULL  # cheaper than finding out whether it is needed
    rank = settings.count
    if rank is None:
        rank = min(n, d, _GUESSED_RANK if settings.fraction else d)
    passes = 3 if tol > 1e-9 else 8
    return Goal(settings, layout, tol, rank, precision, passes, weighted_count=weighted_count)
