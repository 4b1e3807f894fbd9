"""Saved models: a Zarr group of plain arrays and JSON. docs/model-format.md describes it."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from pca_dask.blocks import Array
from pca_dask.errors import StorageError
from pca_dask.model import Model
from pca_dask.settings import Settings
from pca_dask.storage.destination import Destination
from pca_dask.storage.locations import location_of, open_node
from pca_dask.storage.marks import MARK, kind_of, mark
from pca_dask.storage.records import flatten, rebuild
from pca_dask.storage.staging import staged

FORMAT_VERSION = 1


@dataclass(frozen=True)
class SavedModel:
    estimator: str
    settings: Settings
    model: Model
    # What a streaming model needs to go on learning. It can be large, so loading gives a
    # function that reads it, given its class.
    state: Any = None


def save_model(saved: SavedModel, destination: Destination) -> None:
    from pca_dask.storage.arrays import draft_group, publish, write_whole

    arrays: dict[str, Array] = {}
    settings = replace(saved.settings, feature_weights=saved.model.feature_weights)
    record = flatten(replace(saved, settings=settings), arrays)
    attributes = mark("model", format_version=FORMAT_VERSION, arrays=list(arrays), record=record)
    with staged(destination) as (folder, claim):
        for name, values in arrays.items():
            write_whole(folder / name, values)
        claim.check()
        publish(draft_group(attributes), folder)


def load_model(location: str, storage_options: dict[str, Any] | None = None) -> SavedModel:
    from pca_dask.storage.arrays import read_whole

    group = open_node(location, storage_options)
    where = location_of(group)
    if kind_of(group.attrs) != "model":
        raise StorageError(f"{where} is not a model saved by pca_dask.")
    details = group.attrs[MARK]
    if details.get("format_version") != FORMAT_VERSION:
        raise StorageError(
            f"{where} has model format {details.get('format_version')!r}, and this release reads "
            f"format {FORMAT_VERSION}. Upgrade pca_dask."
        )
    try:
        record, read = details["record"], lambda name: read_whole(group[name])
        state = record["state"] and partial(rebuild, value=record["state"], read_array=read)
        return replace(rebuild(SavedModel, record | {"state": None}, read), state=state)
    except (KeyError, TypeError, ValueError) as error:
        raise StorageError(f"The model {where} is damaged: {error!r}.") from error
