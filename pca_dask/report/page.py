"""One self-contained page about a model and, if they are given, its rows."""

from collections.abc import Sequence
from importlib import resources
from typing import Any

import jinja2

from pca_dask.features import check_features
from pca_dask.model import Model
from pca_dask.planning.plan import Plan
from pca_dask.readers.source import Source
from pca_dask.report import model_sections
from pca_dask.report.canvas import Canvas, canvas_of
from pca_dask.report.gathering import gather
from pca_dask.report.labels import Labels, likely_labels
from pca_dask.report.measures import PageMeasures, require_components
from pca_dask.report.page_file import OPENING
from pca_dask.report.row_sections import RowSections
from pca_dask.report.sections import Section
from pca_dask.report.words import shown
from pca_dask.storage.model_file import SavedModel
from pca_dask.version import __version__


def build_page(
    saved: SavedModel,
    title: str,
    source: Source | None = None,
    *,
    labels: Labels | None = None,
    shape: tuple[int, ...] | None = None,
    plan: Plan | None = None,
    notes: Sequence[str] = (),
    memory_limit: Any = None,
) -> str:
    model = require_components(saved.model)
    canvas = canvas_of(model, shape)
    rows = None if source is None else _read(model, source, labels, canvas, memory_limit)
    sections = [
        model_sections.variance_section(model),
        rows and rows.scores(),
        model_sections.components_section(model, canvas),
        rows and rows.reconstructions(),
        rows and rows.outliers(),
        model_sections.accuracy_section(saved, [shown(note, 1000) for note in notes]),
        plan and model_sections.plan_section(plan),
    ]
    return _render(shown(title), model, [part for part in sections if isinstance(part, Section)])


def _read(
    model: Model, source: Source, labels: Labels | None, canvas: Canvas | None, memory_limit: Any
) -> RowSections:
    check_features(model.features, source.features, "the model")
    source = source.with_known_length()  # so that rows have numbers
    labels = labels or likely_labels(source)
    measures = PageMeasures(model, source.layout.dtype)
    found = gather(source, measures, labels, memory_limit)
    return RowSections(model, source, labels, canvas, measures, found)


def _render(title: str, model: Model, sections: list[Section]) -> str:
    text = resources.files(__package__).joinpath("page.html").read_text("utf-8")
    template = jinja2.Template(
        text, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    headline = model_sections.headline(model)
    return OPENING + template.render(
        title=title, headline=headline, sections=sections, version=__version__
    )
