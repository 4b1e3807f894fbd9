"""`transform` and `reconstruct`."""

import click

from pca_dask.cli import inputs
from pca_dask.cli.command import Outcome, command
from pca_dask.cli.options import Options, out, overwrite, together
from pca_dask.cli.running import running

_options = together(
    click.argument("model"), inputs.argument, out, overwrite, inputs.reading, running
)


@command
@_options
def transform(options: Options, outcome: Outcome) -> None:
    """Write the scores of INPUT under MODEL."""
    from pca_dask.cli.outputs import destinations, write_rows
    from pca_dask.features import check_features
    from pca_dask.projection.scores import Scores
    from pca_dask.storage.model_file import load_model

    model = load_model(options.model).model
    source = inputs.open_input(options, like=model.features)
    check_features(model.features, source.features, "the model")
    destination = destinations(options, (*source.paths, options.model), out="array")["out"]
    write_rows(source, Scores(model, source.layout.dtype), destination, options)
    outcome.wrote("scores", options.out)


@command
@_options
def reconstruct(options: Options, outcome: Outcome) -> None:
    """Write the rows that the scores in INPUT stand for under MODEL."""
    from pca_dask.cli.outputs import destinations, write_rows
    from pca_dask.features import SCORES
    from pca_dask.fitting.apply import check_scores
    from pca_dask.projection.scores import Reconstruction
    from pca_dask.storage.model_file import load_model

    model, source = load_model(options.model).model, inputs.open_input(options, like=SCORES)
    check_scores(model, source)
    destination = destinations(options, (*source.paths, options.model), out="array")["out"]
    write_rows(source, Reconstruction(model, source.layout.dtype), destination, options)
    outcome.wrote("reconstruction", options.out)
