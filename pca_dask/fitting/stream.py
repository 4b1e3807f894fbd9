"""The state of a model that goes on learning: how it merges, and how it becomes a `Model`."""

from dataclasses import dataclass, replace

import numpy as np

from pca_dask.blocks import Layout
from pca_dask.errors import DataError
from pca_dask.features import check_features
from pca_dask.fitting.feature_weights import check_feature_weights
from pca_dask.fitting.intake import Intake
from pca_dask.fitting.result import build_model
from pca_dask.model import Model
from pca_dask.settings import Settings
from pca_dask.solvers import ccipca, sketch
from pca_dask.solvers.base import Goal
from pca_dask.solvers.sketch import Sketch
from pca_dask.solvers.tally import Tally


@dataclass(frozen=True)
class Stream:
    method: str  # "exact", "low_rank" or "ccipca"
    intake: Intake
    parts: tuple[str, ...]  # names for the rows in it; two models that share one share rows
    tally: Tally | None = None
    sketch: Sketch | None = None
    size: int = 0  # of a low-rank sketch


def stream_goal(settings: Settings, n_features: int, present: np.ndarray | None, n: int) -> Goal:
    """A stream may have fewer rows than components so far, so it claims to have enough."""
    if present is not None:
        n_features = int(present.sum())
        if settings.feature_weights is not None:
            settings = replace(settings, feature_weights=settings.feature_weights[present])
    if (settings.count or 0) > n_features:
        raise ValueError(f"n_components={settings.count} must be at most n_features={n_features}.")
    rank = min(n, n_features) if settings.count is None else settings.count
    layout = Layout(None, n_features, np.dtype(np.float64))
    return Goal(settings, layout, settings.tol, rank, weighted_count=max(n, rank, 2))


def _goal(stream: Stream, settings: Settings) -> Goal:
    intake = stream.intake
    n_features = int(np.prod(intake.features.shape))
    return stream_goal(settings, n_features, intake.present, intake.n_samples)


def checked_settings(stream: Stream, settings: Settings) -> Settings:
    if settings.feature_weights is None:
        return settings
    weights = check_feature_weights(settings.feature_weights, stream.intake.features)
    return replace(settings, feature_weights=weights)


def model_of(stream: Stream, settings: Settings) -> Model:
    goal = _goal(stream, settings)
    with np.errstate(all="ignore"):
        if stream.tally is not None:
            solution = stream.tally.decompose(goal)
        else:
            assert stream.sketch is not None
            method = ccipca if stream.method == "ccipca" else sketch
            solution = method.decompose(stream.sketch, goal)
    return build_model(settings, stream.intake, solution, stream.method)


def check_same_features(a: Intake, b: Intake, owner: str) -> None:
    check_features(a.features, b.features, owner)
    if not np.array_equal(a.present, b.present):  # type: ignore[arg-type]
        raise DataError("The models leave out different features as empty, so they cannot merge.")


def merged(a: Stream, b: Stream, settings: Settings, other_settings: Settings) -> Stream:
    if "ccipca" in (a.method, b.method):
        raise ValueError("A CCIPCA model depends on the order of its rows, and cannot be merged.")
    for name in ("standardize", "feature_weights"):
        if not np.array_equal(getattr(settings, name), getattr(other_settings, name)):
            raise ValueError(f"The models differ in {name}, so they cannot be merged.")
    if b.tally and b.tally.scatter and settings.n_components != other_settings.n_components:
        raise ValueError("The models differ in n_components, and are exact only for their own.")
    check_same_features(a.intake, b.intake, "the first model")
    if set(a.parts) & set(b.parts):
        raise ValueError(
            "The models have rows in common, which a merge would count twice. Merge each part once."
        )
    joint = replace(a, intake=a.intake.join(b.intake), parts=a.parts + b.parts)
    with np.errstate(all="ignore"):
        if a.tally and b.tally:
            return replace(joint, tally=a.tally.merge_checked(b.tally, _goal(joint, settings)))
        first, second = (part.sketch or part.tally.as_sketch() for part in (a, b))  # type: ignore[union-attr]
        size = max(a.size, b.size)
        if settings.count is None:
            raise ValueError("To merge with a low-rank model, n_components must be a count.")
        both = first.join(second).truncated(size, _goal(joint, settings))
    return replace(joint, method="low_rank", tally=None, sketch=both, size=size)
