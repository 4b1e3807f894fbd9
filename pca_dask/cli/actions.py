"""Each command as calls into the library. Output paths are checked before any work."""

import math
from dataclasses import fields
from types import SimpleNamespace
from typing import Any

from pca_dask.cli.session import Outcome, session
from pca_dask.cli.text import model_text
from pca_dask.fitting import fit as fitting
from pca_dask.fitting.apply import check_features, check_scores, mapped_source
from pca_dask.fitting.export import export
from pca_dask.projection import Reconstruction, RowMap, Scores
from pca_dask.readers import open_noisily, open_source
from pca_dask.readers.options import ReadOptions
from pca_dask.readers.source import Source
from pca_dask.settings import Settings
from pca_dask.storage.destination import Destination, check_apart, check_destination
from pca_dask.storage.model_file import SavedModel, load_model, save_model

Options = SimpleNamespace


def perform(name: str, options: dict[str, Any]) -> None:
    with session(as_json=options["as_json"], scheduler=options.get("scheduler")) as outcome:
        _ACTIONS[name](Options(**options), outcome)


def _read_options(options: Options) -> ReadOptions:
    given = vars(options)
    return ReadOptions(**{f.name: given[f.name] for f in fields(ReadOptions) if f.name in given})


def _settings(options: Options) -> Settings:
    given = vars(options) | {"svd_solver": options.solver}
    return Settings(**{f.name: given[f.name] for f in fields(Settings) if f.name in given})


def _destinations(options: Options, inputs: tuple[str, ...], **kinds: str) -> dict[str, Destination]:
    """The outputs that were asked for, by option, each apart from the inputs and the others."""
    checked: dict[str, Destination] = {}
    for name, kind in kinds.items():
        if (path := getattr(options, name)) is not None:
            destination = check_destination(path, kind, overwrite=options.overwrite, inputs=inputs)
            for other in checked.values():
                check_apart(destination.path, other.path, "the other output")
            checked[name] = destination
    return checked


def _describe(saved: SavedModel, outcome: Outcome, *, whole: bool = False) -> None:
    model = saved.model
    summary = {
        "estimator": saved.estimator,
        "n_samples": model.n_samples,
        "n_features": model.n_features,
        "n_components": model.n_components,
        "standardize": bool(saved.settings.standardize),
        "whiten": model.whiten,
        "solver": model.solver,
        "n_passes": model.n_passes,
        "error_estimate": float(model.error_estimate.max(initial=0)),
        "explained_variance": [v if v < math.inf else None for v in model.explained_variance.tolist()],
        "explained_variance_ratio": model.explained_variance_ratio.tolist(),
        "singular_values": model.singular_values.tolist(),
    }
    outcome.facts |= summary
    outcome.lines += [model_text(summary, whole=whole), ""]


def _write(source: Source, row_map: RowMap, destination: Destination, options: Options) -> None:
    results = mapped_source(source, row_map, options.memory_limit)
    export(results, destination, memory_limit=options.memory_limit)


def fit(options: Options, outcome: Outcome) -> None:
    settings, source = _settings(options), open_noisily(options.input, _read_options(options))
    outputs = _destinations(options, source.paths, model="model", scores="array")
    saved = SavedModel("PCA", settings, fitting.fit(source, settings))
    _describe(saved, outcome)
    if "model" in outputs:
        save_model(saved, outputs["model"])
        outcome.wrote("model", options.model)
    if "scores" in outputs:
        _write(source, Scores(saved.model, source.layout.dtype), outputs["scores"], options)
        outcome.wrote("scores", options.scores)


def plan(options: Options, outcome: Outcome) -> None:
    planned = fitting.plan(open_source(options.input, _read_options(options)), _settings(options))
    outcome.facts |= planned.as_dict()
    outcome.notes += planned.notes
    outcome.lines.append(str(planned))


def transform(options: Options, outcome: Outcome) -> None:
    model, source = load_model(options.model).model, open_noisily(options.input, _read_options(options))
    check_features(model.features, source.features, "the model")
    out = _destinations(options, (*source.paths, options.model), out="array")["out"]
    _write(source, Scores(model, source.layout.dtype), out, options)
    outcome.wrote("scores", options.out)


def reconstruct(options: Options, outcome: Outcome) -> None:
    model, source = load_model(options.model).model, open_noisily(options.input, _read_options(options))
    check_scores(model, source)
    out = _destinations(options, (*source.paths, options.model), out="array")["out"]
    _write(source, Reconstruction(model, source.layout.dtype), out, options)
    outcome.wrote("reconstruction", options.out)


def info(options: Options, outcome: Outcome) -> None:
    _describe(load_model(options.model), outcome, whole=options.whole)


_ACTIONS = {action.__name__: action for action in (fit, plan, transform, reconstruct, info)}
