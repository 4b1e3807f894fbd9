"""Turn a solver's solution into a model."""

from typing import Any

import numpy as np

from pca_dask.blocks import Array
from pca_dask.fitting.job import Job
from pca_dask.model import Model
from pca_dask.solvers.base import Solution, against_first

_NULL_RATIO = 1e9  # errors are relative to no less than this far below the first singular value


def build_model(job: Job, solution: Solution, solver: str) -> Model:
    settings, layout, moments = job.settings, job.source.layout, solution.moments
    restored, weights = job.preparation.restored, job.weights
    n_samples = weights.n_samples if weights else round(moments.weight)
    unit = np.sqrt(weights.unit) if weights else 1.0
    dof = weights.dof if weights else n_samples - 1.0
    if not settings.center:  # scikit-learn's TruncatedSVD divides by n
        dof = moments.weight * unit**2
    ratios = against_first(solution.singular_values)
    components = _signed(solution.components, _stored_type(layout.dtype, ratios, settings.tol))
    return Model(
        components=restored(components, 0),
        singular_values=solution.singular_values * unit,
        score_norms=solution.score_norms * unit,
        error_estimate=np.minimum(solution.errors / np.maximum(ratios / _NULL_RATIO, 1) ** 2, 1),
        mean=restored(moments.mean, np.nan),
        deviation=restored(moments.deviation, 0),
        scale=restored(moments.scale if settings.standardize else np.ones_like(moments.mean), 1),
        feature_weights=settings.feature_weights,
        rest_norm=float(solution.rest_norm * unit),
        n_samples=n_samples,
        dof=float(dof),
        centered=settings.center,
        whiten=bool(settings.whiten),
        fills_gaps=settings.missing == "mean",
        input_eps=float(np.finfo(layout.dtype if layout.dtype.kind == "f" else float).eps),
        solver=solver,
        n_passes=job.n_passes,
        features=job.source.features,
    )


def _stored_type(dtype: np.dtype[Any], ratios: Array, tol: float) -> Any:
    """float32 input gets float32 components, unless rounding them would break the promise."""
    harmless = tol >= 1e-7 and ratios.max(initial=1) ** 2 < 1e3
    return np.float32 if dtype.char == "f" and harmless else np.float64


def _signed(components: Array, dtype: Any) -> Array:
    """scikit-learn's rule: each component's largest entry is positive."""
    signed = np.array(components, dtype, order="C")
    for row in signed:
        row *= np.sign(row[np.abs(row).argmax()]) or 1
    return signed
