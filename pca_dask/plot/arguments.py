"""Check what the plots are given."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from pca_dask.estimators.base import Fitted
from pca_dask.model import Model
from pca_dask.readers.dask_stages import require_order
from pca_dask.readers.labels import open_labels
from pca_dask.readers.source import Source
from pca_dask.report.canvas import Canvas, canvas_of
from pca_dask.report.label_files import is_file, open_file
from pca_dask.report.labels import column_labels, given_labels, label_columns
from pca_dask.report.measures import require_components
from pca_dask.settings import is_count
from pca_dask.storage.model_file import SavedModel

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def axes(ax: "Axes | None", size: tuple[float, float] = (6.4, 4.4)) -> "Axes":
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(figsize=size, layout="compressed")[1]


def saved_form(estimator: Any) -> SavedModel:
    if not isinstance(estimator, Fitted):
        raise TypeError(
            f"Expected a fitted decomposition of pca_dask, not a {type(estimator).__name__}. "
            "Of a pipeline, pass that step; read a saved model with pca_dask.load."
        )
    return estimator._as_saved()


def model_of(estimator: Any, names: Sequence[Any] | None = None) -> Model:
    model = require_components(saved_form(estimator).model)
    if names is None:
        return model
    if len(names) != model.n_features:
        raise ValueError(f"There are {len(names):,} names for {model.n_features:,} features.")
    return replace(model, features=replace(model.features, names=tuple(map(str, names))))


def index_of(value: Any, count: int, noun: str) -> int:
    if not is_count(value) or not 0 <= value < count:
        raise ValueError(f"There is no {noun} {value!r}: they count from 0 to {count - 1:,}.")
    return int(value)


def feature_index(model: Model, feature: int | str) -> int:
    names = model.features.names or ()
    if isinstance(feature, str) and feature not in names:
        raise ValueError(f"The model has no feature named {feature!r}. Give its number instead.")
    index = names.index(feature) if isinstance(feature, str) else feature
    if not model.present[index_of(index, model.n_features, "feature")]:
        raise ValueError(f"Feature {feature!r} has no values. Choose another.")
    return int(index)


def labels_for(source: Source, labels: Any) -> Any:
    """`Labels` for the source's rows, or a Dask array if they are lazy."""
    if isinstance(labels, str) and labels in label_columns(source):
        return column_labels(source, labels)
    if isinstance(labels, str) and not is_file(labels):
        raise ValueError(f"labels={labels!r} is neither a label column of the input nor a path.")
    source.require_order("labels")
    is_path = isinstance(labels, str | os.PathLike)
    values = open_file(os.fspath(labels)) if is_path else open_labels(labels)
    if hasattr(values, "__dask_graph__"):
        require_order(values, "labels")
        return values
    is_named = hasattr(labels, "index") or hasattr(labels, "coords")
    name = getattr(labels, "name", None) if is_named else None
    return given_labels(values, source.layout.shape[0], None if name is None else str(name))


def required_canvas(model: Model, shape: tuple[int, ...] | None) -> Canvas:
    if (canvas := canvas_of(model, shape)) is None:
        raise ValueError(
            f"The samples are plain rows of {model.n_features:,} features. Pass "
            "shape=(height, width) to draw them as images."
        )
    return canvas
