"""`fit` and `plan`."""

import click

from pca_dask.cli import inputs
from pca_dask.cli.command import Outcome, command
from pca_dask.cli.options import Options, fitting, gathered, overwrite, together
from pca_dask.cli.running import running
from pca_dask.cli.summary import describe


@command
@together(inputs.argument, fitting)
@click.option("--model", metavar="PATH", help="Save the model here.")
@click.option("--scores", metavar="PATH", help="Write the scores of INPUT here.")
@together(overwrite, inputs.reading, running)
def fit(options: Options, outcome: Outcome) -> None:
    """Find the principal components of INPUT."""
    from pca_dask.cli.outputs import destinations, write_rows
    from pca_dask.fitting.fit import fit
    from pca_dask.projection import Scores
    from pca_dask.settings import Settings
    from pca_dask.storage.model_file import SavedModel, save_model

    settings, source = gathered(Settings, options), inputs.open_input(options)
    outputs = destinations(options, source.paths, model="model", scores="array")
    saved = SavedModel("PCA", settings, fit(source, settings))
    describe(saved, outcome)
    if "model" in outputs:
        save_model(saved, outputs["model"])
        outcome.wrote("model", options.model)
    if "scores" in outputs:
        write_rows(source, Scores(saved.model, source.layout.dtype), outputs["scores"], options)
        outcome.wrote("scores", options.scores)


@command
@together(inputs.argument, fitting, inputs.reading, running)
def plan(options: Options, outcome: Outcome) -> None:
    """Show how INPUT would be fitted, without reading its values."""
    from pca_dask.fitting.fit import plan
    from pca_dask.settings import Settings

    planned = plan(inputs.open_input(options), gathered(Settings, options))
    outcome.facts |= planned.as_dict()
    outcome.lines.append(str(planned))
