"""The options that say how INPUT is read, and the opening of it."""

import warnings
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click

from pca_dask.cli.options import Options, gathered, together
from pca_dask.errors import InputWarning

if TYPE_CHECKING:
    from pca_dask.features import Features
    from pca_dask.readers.source import Source


def _one_or_several(context: Any, parameter: Any, paths: tuple[str, ...]) -> Any:
    return paths[0] if len(paths) == 1 else paths


def _none_if_empty(context: Any, parameter: Any, names: tuple[str, ...]) -> Any:
    return names or None


def _character(text: str) -> str:
    return {"tab": "\t", "\\t": "\t", "space": " "}.get(text.lower(), text)


def _names(flag: str, text: str) -> Any:
    return click.option(flag, metavar="A,B", multiple=True, callback=_none_if_empty, help=text)


argument = click.argument("input", nargs=-1, required=True, callback=_one_or_several)
reading = together(
    click.option("--key", metavar="NAME", help="Which array, if the input holds several."),
    click.option("--sample-dim", metavar="NAME", help="A field's samples.  [default: the first]"),
    _names("--columns", "A table's features.  [default: its columns of numbers]"),
    _names("--exclude", "Columns that only label the rows."),
    click.option("--header/--no-header", default=None, help="Whether a CSV file has one."),
    click.option("--separator", type=_character, metavar="CHAR", help="Of a CSV file, or 'tab'."),
    click.option("--decimal", metavar="CHAR", help="A CSV file's decimal mark: . or ,"),
    click.option("--fill-absent", is_flag=True, help="Read rows with no stored chunk as fill."),
)
weighting = together(
    click.option("--weight-column", metavar="NAME", help="The column that weights INPUT's rows."),
    click.option("--sample-weight", metavar="PATH", help="A file of one weight for each row."),
    click.option("--feature-weights", metavar="PATH", help="A file of the features' factors."),
)


def open_input(options: Options, like: "Features | None" = None) -> "Source":
    """`like` is the features of the model that the input is for, whose choices then stand."""
    from pca_dask.readers import open_noisily
    from pca_dask.readers.options import ReadOptions

    chosen = replace(gathered(ReadOptions, options), like=like)
    if column := getattr(options, "weight_column", None):
        chosen = replace(chosen, exclude=(*(chosen.exclude or ()), column))
    source = open_noisily(options.input, chosen)
    for remark in source.remarks:
        warnings.warn(remark, InputWarning, stacklevel=1)
    return source


def open_weights(options: Options) -> "Source | None":
    from pca_dask.readers import open_source
    from pca_dask.readers.options import ReadOptions
    from pca_dask.readers.vectors import open_vector

    if options.weight_column is None:
        return None if options.sample_weight is None else open_vector(options.sample_weight)
    if options.sample_weight is not None:
        raise click.UsageError("Give --weight-column or --sample-weight, not both.")
    chosen = replace(gathered(ReadOptions, options), columns=[options.weight_column], exclude=None)
    source = open_source(options.input, chosen)
    source.announced = True  # as the input
    return source


def read_paths(options: Options, source: "Source") -> tuple[str, ...]:
    """All that a fit reads, so that no output lands there."""
    return *source.paths, *filter(None, (options.sample_weight, options.feature_weights))
