"""Turn a solver's solution into a model."""

from typing import Any

import numpy as np
from scipy import linalg

from pca_dask.blocks import Array
from pca_dask.fitting.intake import Intake
from pca_dask.fitting.preparation import Preparation
from pca_dask.model import Model
from pca_dask.moments import EPS
from pca_dask.settings import Settings
from pca_dask.solvers.base import Solution, against_first

_NULL_RATIO = 1e9  # errors are relative to no less than this far below the first singular value


def build_model(
    settings: Settings, intake: Intake, solution: Solution, solver: str, unit: float = 1.0
) -> Model:
    """`unit` is the square root of the weight that the solver counted as 1."""
    moments, dtype = solution.moments, np.dtype(intake.dtype)
    restored = Preparation(present=intake.present).restored
    # scikit-learn's TruncatedSVD divides by n. One row so far has no spread, and no freedom.
    dof = (intake.dof or 1.0) if settings.center else intake.weight
    ratios = against_first(solution.singular_values)
    components = _signed(
        _with_fixed_null_axes(solution.components, ratios),
        _stored_type(dtype, ratios, settings.tol),
    )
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
        n_samples=intake.n_samples,
        dof=float(dof),
        centered=settings.center,
        whiten=bool(settings.whiten),
        fills_gaps=settings.missing == "mean",
        input_eps=float(np.finfo(dtype if dtype.kind == "f" else float).eps),
        solver=solver,
        n_passes=intake.n_passes,
        features=intake.features,
    )


def _stored_type(dtype: np.dtype[Any], ratios: Array, tol: float) -> Any:
    """float32 input gets float32 components, unless rounding them would break the promise."""
    harmless = tol >= 1e-7 and ratios.max(initial=1) ** 2 < 1e3
    return np.float32 if dtype.char == "f" and harmless else np.float64


def _with_fixed_null_axes(components: Array, ratios: Array) -> Array:
    """Any direction will do for a variance of zero, so make it the same for every route."""
    real = components[: np.count_nonzero((ratios > 0) & (ratios < 1 / (32 * EPS)))]
    if len(real) == len(components):
        return components
    shape = len(components) - len(real), components.shape[1]
    null = np.random.default_rng(0).standard_normal(shape)
    for _ in range(2):
        null -= (null @ real.T) @ real
        null = linalg.qr(null.T, mode="economic", overwrite_a=True, check_finite=False)[0].T
    return np.vstack([real, null])


def _signed(components: Array, dtype: Any) -> Array:
    """scikit-learn's rule: each component's largest entry is positive."""
    signed = np.array(components, dtype, order="C")
    for row in signed:
        row *= np.sign(row[np.abs(row).argmax()]) or 1
    return signed
