"""The options that say how INPUT is read, and the opening of it."""

from typing import TYPE_CHECKING

import click

from pca_dask.cli.options import Options, gathered, together

if TYPE_CHECKING:
    from pca_dask.readers.source import Source

argument = click.argument("input")
reading = together(
    click.option("--key", metavar="NAME", help="Which array, if the input holds several."),
    click.option("--fill-absent", is_flag=True, help="Read rows with no stored chunk as fill."),
)


def open_input(options: Options) -> "Source":
    from pca_dask.readers import open_noisily
    from pca_dask.readers.options import ReadOptions

    return open_noisily(options.input, gathered(ReadOptions, options))
