"""`report`."""

import click

from pca_dask.cli import inputs, reporting
from pca_dask.cli.command import Outcome, command
from pca_dask.cli.options import Options, gathered, overwrite, together
from pca_dask.cli.running import running


@command
@click.argument("model")
@click.argument("input", nargs=-1)
@click.option("-o", "--out", "report", required=True, metavar="PATH", help="Where to write.")
@together(reporting.looks, overwrite, inputs.reading, running)
def report(options: Options, outcome: Outcome) -> None:
    """Write an HTML page about MODEL and, with one read, about the rows of INPUT."""
    from pca_dask.readers.options import ReadOptions
    from pca_dask.storage.model_file import load_model

    if options.color_by and not options.input:
        raise click.UsageError("--color-by needs an INPUT, whose rows it colours.")
    if not options.input and gathered(ReadOptions, options) != ReadOptions():
        raise click.UsageError("The options that say how INPUT is read need an INPUT.")
    saved = load_model(options.model)
    source = inputs.open_input(options, saved.model.features) if options.input else None
    reporting.check(options, () if source is None else source.paths, source)
    reporting.write(options, outcome, saved, source, None)
