"""`info`."""

import click

from pca_dask.cli.command import Outcome, command
from pca_dask.cli.options import Options, as_json
from pca_dask.cli.running import storage
from pca_dask.cli.summary import describe


@command
@click.argument("model")
@click.option("--all", "whole", is_flag=True, help="List every component.")
@storage
@as_json
def info(options: Options, outcome: Outcome) -> None:
    """Describe a saved MODEL."""
    from pca_dask.storage.model_file import load_model

    describe(load_model(options.model), outcome, whole=options.whole)
