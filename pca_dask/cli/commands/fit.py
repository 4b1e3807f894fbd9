"""`fit` and `plan`."""

from dataclasses import replace
from typing import Any

import click

from pca_dask.cli import inputs, reporting
from pca_dask.cli.command import Outcome, command
from pca_dask.cli.options import (
    Options,
    amnesic,
    checkpoint,
    fitting,
    gathered,
    overwrite,
    together,
)
from pca_dask.cli.running import running
from pca_dask.cli.summary import describe
from pca_dask.storage.locations import comparable, is_url, place


def _settings(options: Options) -> Any:
    from pca_dask.settings import Settings

    if options.svd_solver != "ccipca":
        if getattr(options, "amnesic", 0) or getattr(options, "epochs", 1) != 1:
            raise click.UsageError("--amnesic and --epochs need --solver ccipca.")
        return gathered(Settings, options)
    if options.max_passes or options.tol != Settings.tol:
        raise click.UsageError("--solver ccipca takes --epochs, not --tol or --max-passes.")
    return gathered(Settings, Options(**vars(options) | {"svd_solver": "auto"}))


def _fitted(options: Options, source: Any, checkpoint: Any) -> Any:
    from pca_dask.storage.model_file import SavedModel

    settings, weights = _settings(options), inputs.open_weights(options)
    if options.svd_solver != "ccipca":
        from pca_dask.fitting.fit import fit

        return SavedModel("PCA", settings, fit(source, settings, weights, checkpoint))
    from pca_dask.fitting.learning import learn
    from pca_dask.fitting.stream import model_of

    stream = learn(None, source, settings, "CCIPCA", weights, checkpoint, whole=True)
    return SavedModel("CCIPCA", settings, model_of(stream, settings), stream)


def _plan(options: Options, source: Any) -> Any:
    from pca_dask.fitting.fit import plan

    return None if options.svd_solver == "ccipca" else plan(source, _settings(options))


@command
@together(inputs.argument, fitting, amnesic)
@click.option("--epochs", default=1, help="With --solver ccipca: how many reads.")
@click.option("--model", metavar="PATH", help="Save the model here.")
@click.option("--scores", metavar="PATH", help="Write the scores of INPUT here.")
@together(reporting.option, overwrite, checkpoint, inputs.reading, inputs.weighting, running)
def fit(options: Options, outcome: Outcome) -> None:
    """Find the principal components of INPUT."""
    from pca_dask.cli.outputs import destinations, write_rows
    from pca_dask.projection.scores import Scores
    from pca_dask.storage.checkpoint import checkpointing
    from pca_dask.storage.model_file import save_model

    source, paths = inputs.open_input(options), [options.model, options.scores, options.report]
    read = inputs.read_paths(options, source)
    taken = (*read, *filter(None, paths))
    with checkpointing(options.checkpoint, None, taken) as checkpoint:
        kinds = {"model": "model", "scores": "array"}
        if checkpoint and _was_writing(checkpoint, paths):
            options.overwrite = True
            kinds = {name: kinds[name] for name in kinds if not _is_uploaded(options, name)}
        outputs = destinations(options, read, **kinds)
        reporting.check(options, read, source)
        saved = _fitted(options, source, checkpoint)
        describe(saved, outcome)
        if checkpoint:
            checkpoint.note("outputs", _absolute(paths))
        if "model" in outputs:
            save_model(saved, outputs["model"])
        if "scores" in outputs:
            destination = replace(outputs["scores"], keeps_partial=bool(checkpoint))
            write_rows(source, Scores(saved.model, source.layout.dtype), destination, options)
        for name in ("model", "scores"):
            if path := getattr(options, name):
                outcome.wrote(name, path)
        reporting.write(options, outcome, saved, source, options.report and _plan(options, source))


def _absolute(paths: list[str | None]) -> list[str | None]:
    return [path and str(comparable(path)) for path in paths]


def _was_writing(checkpoint: Any, paths: list[str | None]) -> bool:
    return bool(
        checkpoint.has_note("outputs") and checkpoint.note("outputs", 0) == _absolute(paths)
    )


def _is_uploaded(options: Options, name: str) -> bool:
    """Whether the stopped run finished this output, in a store where it cannot be replaced."""
    path = getattr(options, name)
    return bool(path and is_url(path) and (place(path) / "zarr.json").exists())


@command
@together(inputs.argument, fitting, inputs.reading, running)
def plan(options: Options, outcome: Outcome) -> None:
    """Show how INPUT would be fitted, without reading its values."""
    planned = _plan(options, inputs.open_input(options))
    if planned is None:
        raise click.UsageError("ccipca has no plan to show: it reads the input once an epoch.")
    outcome.facts |= planned.as_dict()
    outcome.lines.append(str(planned))
