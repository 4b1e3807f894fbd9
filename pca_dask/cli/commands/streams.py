"""`update` and `merge`."""

from dataclasses import replace
from typing import Any

import click

from pca_dask.cli import inputs
from pca_dask.cli.command import Outcome, command
from pca_dask.cli.options import (
    Options,
    amnesic,
    as_json,
    checkpoint,
    components,
    gathered,
    out,
    overwrite,
    scaling,
    together,
)
from pca_dask.cli.running import running, storage
from pca_dask.cli.summary import describe
from pca_dask.storage.locations import without_secrets

_OWNERS = {"incremental": "IncrementalPCA", "ccipca": "CCIPCA"}


def _load_stream(path: str) -> Any:
    from pca_dask.fitting.stream import Stream
    from pca_dask.storage.model_file import load_model

    saved = load_model(path)
    if saved.state is None:
        raise ValueError(
            f"{without_secrets(path)} is a {saved.estimator} model, which keeps too little to "
            "learn more or be merged. Make streaming models with pca-dask update."
        )
    return replace(saved, state=saved.state(Stream))


def _save(owner: str, settings: Any, stream: Any, destination: Any, outcome: Outcome) -> None:
    from pca_dask.fitting.stream import checked_settings, model_of
    from pca_dask.storage.model_file import SavedModel, save_model

    settings = checked_settings(stream, settings)
    saved = SavedModel(owner, settings, model_of(stream, settings), stream)
    save_model(saved, destination)
    describe(saved, outcome)


def _check_unchanged(options: Options, saved: Any) -> None:
    import numpy as np

    from pca_dask.fitting.feature_weights import check_feature_weights

    given = {
        name: getattr(options, name)
        for name in ("n_components", "standardize", "whiten", "amnesic")
    }
    fitted = vars(saved.settings) | {"solver": saved.estimator}
    for name, value in (given | {"solver": _OWNERS.get(options.solver)}).items():
        if value and value != fitted[name]:
            raise ValueError(
                f"{options.model} was made with {name}={fitted[name]}, which cannot change to "
                f"{value}. Leave the option out, or start a new model."
            )
    if options.feature_weights is not None:
        weights = check_feature_weights(options.feature_weights, saved.model.features)
        if not np.array_equal(weights, saved.settings.feature_weights):
            raise ValueError(
                f"{options.model} was made with other feature weights, which cannot change. "
                "Leave the option out, or start a new model."
            )


def _continued(options: Options, *, exists: bool) -> tuple[str, Any, Any]:
    """The estimator's name, its settings and its stream: the saved model's, or new ones."""
    from pca_dask.settings import Settings

    if exists:
        saved = _load_stream(options.model)
        _check_unchanged(options, saved)
        settings = replace(saved.settings, memory_limit=options.memory_limit)
        return saved.estimator, settings, saved.state
    if options.amnesic and options.solver != "ccipca":
        raise ValueError("--amnesic needs --solver ccipca.")
    return _OWNERS[options.solver or "incremental"], gathered(Settings, options), None


@command
@together(click.argument("model"), inputs.argument, components, scaling)
@click.option(
    "--solver",
    type=click.Choice(list(_OWNERS), case_sensitive=False),
    help="For a new model.  [default: incremental]",
)
@together(amnesic, checkpoint, inputs.reading, inputs.weighting, running)
def update(options: Options, outcome: Outcome) -> None:
    """Teach a streaming MODEL the rows of INPUT, creating it if need be."""
    from pca_dask.fitting.learning import learn, part_name
    from pca_dask.storage.checkpoint import checkpointing
    from pca_dask.storage.destination import check_apart, check_destination
    from pca_dask.storage.staging import updating

    target = check_destination(options.model, "model", overwrite=True)
    with updating(target) as exists:
        owner, settings, stream = _continued(options, exists=exists)
        source = inputs.open_input(options, like=stream.intake.features if stream else None)
        read, weights = inputs.read_paths(options, source), inputs.open_weights(options)
        for path in read:
            check_apart(target.path, path, "the input")
        if stream and part_name(source) in stream.parts:
            raise ValueError(
                f"{options.model} has already learnt this input: rows would count twice."
            )
        with checkpointing(options.checkpoint, None, (*read, options.model)) as checkpoint:
            stream = learn(stream, source, settings, owner, weights, checkpoint)
            _save(owner, settings, stream, target, outcome)
    outcome.wrote("model", options.model)


@command
@together(click.argument("models", nargs=-1, required=True), out, overwrite, storage, as_json)
def merge(options: Options, outcome: Outcome) -> None:
    """Join MODELS that `update` made from different rows."""
    from pca_dask.fitting.stream import merged
    from pca_dask.storage.destination import check_destination

    paths = options.models
    target = check_destination(options.out, "model", overwrite=options.overwrite, inputs=paths)
    first = _load_stream(paths[0])
    stream = first.state
    for path in paths[1:]:
        other = _load_stream(path)
        try:
            stream = merged(stream, other.state, first.settings, other.settings)
        except ValueError as error:
            raise ValueError(f"{without_secrets(path)}: {error}") from error
    _save(first.estimator, first.settings, stream, target, outcome)
    outcome.wrote("model", options.out)
