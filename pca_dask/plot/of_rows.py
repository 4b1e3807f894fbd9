"""The plots that read rows: once, a block at a time, inside the memory limit."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from pca_dask.features import check_features
from pca_dask.plot.arguments import (
    axes,
    feature_index,
    index_of,
    labels_for,
    model_of,
    required_canvas,
)
from pca_dask.plot.lazy_labels import beside_codes
from pca_dask.readers import open_noisily
from pca_dask.readers.options import ReadOptions
from pca_dask.readers.source import Source
from pca_dask.report.cloud import Dots
from pca_dask.report.colouring import Colouring
from pca_dask.report.drawing.images import default_counts, draw_reconstructions
from pca_dask.report.drawing.points import draw_directions, draw_points, draw_scores
from pca_dask.report.gathering import gather
from pca_dask.report.labels import Labels
from pca_dask.report.measures import Columns, picked_rows
from pca_dask.report.words import component_name
from pca_dask.settings import is_count

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def scores(
    scores: Any,
    labels: Any = None,
    *,
    components: int | Sequence[int] | None = None,
    pca: Any = None,
    memory_limit: str | float | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Scores on two components, or a histogram of one. Over 20,000 rows are drawn as a density.

    Parameters
    ----------
    scores
        What `transform` gave, lazy or not, or the path that it was written to.
    labels
        One for each row: a list, an array, its path, or the name of a label column. Up to 20
        different ones are classes. More make a gradient if they are numbers or dates; of more
        texts, the 19 most common get a colour.
    components
        One or two. The default is the first two.
    pca
        The estimator, to put each component's share of the variance on its axis.
    """
    source, model = open_noisily(scores), None if pca is None else model_of(pca)
    count = min(source.layout.n_features, np.inf if model is None else model.n_components)
    wanted: Any = range(int(min(count, 2))) if components is None else components
    chosen = [index_of(i, int(count), "component") for i in np.ravel(wanted).tolist()]
    if len(chosen) not in (1, 2):
        raise ValueError(f"components must name one or two of them, not {components!r}.")
    dots, colouring, title = _dots(source, chosen, Columns, labels, memory_limit)
    names = [component_name(index, model) for index in chosen]
    draw_scores(ax := axes(ax), dots, names, colouring, title)
    return ax


def directions(
    pca: Any,
    X: Any,
    labels: Any = None,
    *,
    features: Sequence[int | str] = (0, 1),
    ax: "Axes | None" = None,
) -> "Axes":
    """Two features of X, with the first two components as arrows two standard deviations long."""
    model = model_of(pca)
    source = open_noisily(X, ReadOptions(like=model.features))
    check_features(model.features, source.features, type(pca).__name__)
    if isinstance(features, str) or len(features) != 2:
        raise ValueError(f"features must name two of them, not {features!r}.")
    chosen = [feature_index(model, feature) for feature in features]
    columns = partial(Columns, fill=model.mean[chosen] if model.fills_gaps else None)
    found = _dots(source, chosen, columns, labels, pca.memory_limit)
    draw_points(ax := axes(ax), *found)
    draw_directions(ax, model, chosen)
    return ax


def reconstructions(
    pca: Any,
    X: Any,
    rows: int | Sequence[int] = 4,
    *,
    k: int | Sequence[int] | None = None,
    shape: tuple[int, ...] | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Rows of X as images, each beside what the first `k` components rebuild of it.

    `rows` is their numbers, or how many to take from the start. Only they are read.
    """
    model = model_of(pca)
    source = open_noisily(X, ReadOptions(like=model.features)).with_known_length()
    check_features(model.features, source.features, type(pca).__name__)
    canvas, length = required_canvas(model, shape), source.layout.shape[0]
    wanted: Any = range(min(rows, length)) if is_count(rows) else rows  # type: ignore[type-var,arg-type]
    numbers = np.array([index_of(row, length, "row") for row in wanted], int)
    counts = default_counts(model) if k is None else np.ravel(k).tolist()
    if not len(numbers):
        raise ValueError("There are no rows to draw.")
    if not all(is_count(count) and 1 <= count <= model.n_components for count in counts):
        raise ValueError(f"k must be from 1 to the model's {model.n_components}, not {k!r}.")
    values, names = picked_rows(source, numbers), [f"row {row:,}" for row in numbers]
    ax = axes(ax, (1.9 + 1.2 * len(counts), 0.4 + 1.2 * len(numbers)))
    draw_reconstructions(ax, model, canvas, values, names, counts)
    return ax


def _dots(
    source: Source, chosen: list[int], columns: Callable[..., Columns], labels: Any, limit: Any
) -> tuple[Dots, Colouring | None, str | None]:
    limit = limit or source.memory_limit
    if labels is None:
        return gather(source, columns(chosen), None, limit).clouds[0].dots(), None, None
    source = source.with_known_length()
    if isinstance(labels := labels_for(source, labels), Labels):
        dots = gather(source, columns(chosen), labels, limit).clouds[0].dots()
        return dots, labels.colouring, labels.name
    coded, colouring = beside_codes(source, chosen, labels)
    measures = columns(list(range(len(chosen))), coded=True)
    return gather(coded, measures, colouring, limit).clouds[0].dots(), colouring, None
