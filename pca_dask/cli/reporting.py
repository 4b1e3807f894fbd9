"""The options that ask for a report, and the writing of it, for any command that has a model."""

import re
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Any

import click

from pca_dask.cli.command import Outcome
from pca_dask.cli.options import Options, together

if TYPE_CHECKING:
    from pca_dask.planning.plan import Plan
    from pca_dask.readers.source import Source
    from pca_dask.report.labels import Labels
    from pca_dask.report.page_file import PageDestination
    from pca_dask.storage.model_file import SavedModel

_OTHER_PATHS = ("model", "scores", "checkpoint")


def _shape(text: str) -> tuple[int, ...]:
    if not re.fullmatch(r"[1-9]\d*([x,][1-9]\d*)+", text):
        raise click.BadParameter(f"{text!r} is not a shape such as 28x28 or 32x32x3.")
    return tuple(map(int, re.split("[x,]", text)))


looks = together(
    click.option(
        "--color-by",
        metavar="LABELS",
        help="Colour the report's scores by a label column of INPUT, or by a file of labels.",
    ),
    click.option(
        "--image-shape", type=_shape, metavar="HxW", help="Draw rows as images in the report."
    ),
)
option = together(
    click.option("--report", metavar="PATH", help="Write a self-contained HTML report here."), looks
)


def check(options: Options, inputs: tuple[str, ...], source: "Source | None" = None) -> None:
    """Refuse, before the fit, what would stop the report after it.

    Given the source, this checks --color-by, --image-shape and the memory limit as well.
    """
    if options.report is None:
        if options.color_by or options.image_shape:
            raise click.UsageError("--color-by and --image-shape need --report.")
        return
    from pca_dask.report.canvas import check_shape
    from pca_dask.report.extra import require_matplotlib
    from pca_dask.report.measures import require_room

    require_matplotlib()
    _destination(options, inputs)
    if source is None:
        return
    if options.image_shape:
        check_shape(options.image_shape, source.layout.n_features)
    if options.color_by:
        _stored_labels(options.color_by, source)
        _spare_labels(options)
    require_room(source, options.memory_limit, coloured=bool(options.color_by))


def write(
    options: Options,
    outcome: Outcome,
    saved: "SavedModel",
    source: "Source | None",
    plan: "Plan | None",
) -> None:
    if options.report is None:
        return
    from pca_dask.report.page import build_page
    from pca_dask.report.page_file import write_page

    destination = _destination(options, () if source is None else source.paths)
    page = build_page(
        saved,
        _title(options),
        source,
        labels=None if source is None else _labels(options, source),
        shape=options.image_shape,
        plan=plan,
        notes=outcome.notes,
        memory_limit=options.memory_limit,
    )
    write_page(page, destination)
    outcome.wrote("report", options.report)


def _destination(options: Options, inputs: tuple[str, ...]) -> "PageDestination":
    from pca_dask.report.page_file import check_page_path
    from pca_dask.storage.destination import check_apart

    destination = check_page_path(options.report, overwrite=options.overwrite, inputs=inputs)
    for name in _OTHER_PATHS:
        if other := getattr(options, name, None):
            check_apart(destination.path, other, f"the {name}")
    return destination


def _spare_labels(options: Options) -> None:
    """A file of labels is an input too, which no output may replace."""
    from pca_dask.report.label_files import is_file
    from pca_dask.storage.destination import check_apart
    from pca_dask.storage.locations import local_path

    for name in _OTHER_PATHS if is_file(options.color_by) else ():
        if output := getattr(options, name, None):
            check_apart(local_path(output), options.color_by, "the labels")


def _title(options: Options) -> str:
    """The last part of the path: a page gets passed on, and the rest is nobody else's business."""
    from pca_dask.storage.locations import without_secrets

    location = options.input or options.model
    location = without_secrets(location if isinstance(location, str) else location[0])
    return PurePosixPath(location).name or location


def _labels(options: Options, source: "Source") -> "Labels | None":
    from pca_dask.report.labels import column_labels, given_labels

    if not options.color_by:
        return None
    if (values := _stored_labels(options.color_by, source)) is None:
        return column_labels(source, options.color_by)
    return given_labels(values, source.layout.shape[0], PurePosixPath(options.color_by).stem)


def _stored_labels(name: str, source: "Source") -> Any:
    """The array that --color-by names, or None if it names a label column of the input."""
    from pca_dask.report.label_files import is_file, open_file, open_member
    from pca_dask.report.labels import check_labels, label_columns

    if name in (columns := label_columns(source)):
        return None
    values = open_member(name, source.paths)
    if values is None and is_file(name):
        values = open_file(name)
    if values is not None:
        check_labels(values.shape, source.layout.shape[0])
        return values
    if name in (source.features.names or ()):
        raise ValueError(f"--color-by {name} is a feature. Fit with --exclude to make it a label.")
    known = f" Its label columns are: {', '.join(columns[:20])}." if columns else ""
    raise ValueError(f"--color-by {name} is neither a file nor a part of the input.{known}")
