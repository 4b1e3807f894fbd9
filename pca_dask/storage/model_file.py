"""Saved models: a Zarr group of plain arrays and JSON. docs/model-format.md describes it."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from zarr.core.sync import sync

from pca_dask.blocks import Array
from pca_dask.errors import StorageError
from pca_dask.model import Model
from pca_dask.settings import Settings
from pca_dask.storage.arrays import draft_array, draft_group, publish
from pca_dask.storage.destination import Destination
from pca_dask.storage.locations import location_of, open_node
from pca_dask.storage.marks import MARK, kind_of, mark
from pca_dask.storage.records import flatten, rebuild
from pca_dask.storage.staging import staged

FORMAT_VERSION = 1
_CHUNK_BYTES = 8_000_000


@dataclass(frozen=True)
class SavedModel:
    estimator: str
    settings: Settings
    model: Model
    # What a streaming model needs to go on learning. It can be large, so loading gives a
    # function that reads it, given its class.
    state: Any = None


def save_model(saved: SavedModel, destination: Destination) -> None:
    arrays: dict[str, Array] = {}
    settings = replace(saved.settings, feature_weights=saved.model.feature_weights)
    record = flatten(replace(saved, settings=settings), arrays)
    attributes = mark("model", format_version=FORMAT_VERSION, arrays=list(arrays), record=record)
    with staged(destination) as (folder, claim):
        for name, values in arrays.items():
            _write_array(folder / name, values)
        claim.check()
        publish(draft_group(attributes), folder)


def _write_array(folder: Any, values: Array) -> None:
    rows = min(len(values), _CHUNK_BYTES // max(values[:1].nbytes, 1))
    chunks = tuple(max(size, 1) for size in (rows, *values.shape[1:]))
    array = draft_array(
        folder, shape=values.shape, dtype=values.dtype, chunks=chunks, compress=False
    )
    for start in range(0, len(values), chunks[0]):
        array[start : start + chunks[0]] = values[start : start + chunks[0]]
    publish(array, folder)


def load_model(location: str, storage_options: dict[str, Any] | None = None) -> SavedModel:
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
        record, read = details["record"], lambda name: _read_array(group[name])
        state = record["state"] and partial(rebuild, value=record["state"], read_array=read)
        return replace(rebuild(SavedModel, record | {"state": None}, read), state=state)
    except (KeyError, TypeError, ValueError) as error:
        raise StorageError(f"The model {where} is damaged: {error!r}.") from error


def _read_array(array: Any) -> Array:
    codecs = [codec["name"] for codec in array.metadata.to_dict().get("codecs", ())]
    if codecs != ["bytes", "crc32c"]:  # other codecs include pickle
        raise StorageError(f"{location_of(array)} is not encoded as a model's arrays are.")
    values, step = np.empty(array.shape, array.dtype), array.chunks[0]
    for start in range(0, len(values) if values.size else 0, step):
        key = array.metadata.encode_chunk_key((start // step,) + (0,) * (array.ndim - 1))
        chunk = f"Chunk {key} of {location_of(array)}"
        if not sync((array.store_path / key).exists()):
            raise StorageError(f"{chunk} is missing. Copy or save the model again.")
        try:
            values[start : start + step] = array[start : start + step]
        except (ValueError, RuntimeError) as error:
            raise StorageError(f"{chunk} is damaged ({error}). Copy or save it again.") from error
    return values
