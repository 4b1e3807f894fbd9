"""The Zarr arrays that we write: format 3, with every chunk stored and checksummed."""

from typing import Any

import numpy as np
import zarr
from zarr.codecs import BloscCodec, Crc32cCodec
from zarr.core.buffer import default_buffer_prototype
from zarr.core.sync import sync
from zarr.storage import LocalStore, MemoryStore, StorePath

from pca_dask.blocks import Array
from pca_dask.errors import StorageError
from pca_dask.storage.locations import location_of

_CHUNK_BYTES = 8_000_000  # of a model's arrays


def draft_array(folder: Any, *, compress: bool = True, **layout: Any) -> Any:
    """Without metadata until `publish`, so that no reader takes a part of it for the whole."""
    # LZ4 keeps up with a disk, and on floats stronger codecs gain only a few percent.
    blosc = [BloscCodec(cname="lz4", clevel=5, shuffle="shuffle")] if compress else []
    pattern = zarr.create_array(
        MemoryStore(), zarr_format=3, compressors=[*blosc, Crc32cCodec()], **layout
    )
    if hasattr(folder, "store"):
        store = folder.store()
    else:
        folder.mkdir(parents=True, exist_ok=True)
        store = LocalStore(folder)
    config = {"write_empty_chunks": True}
    return zarr.Array(zarr.AsyncArray(pattern.metadata, StorePath(store), config))


def draft_group(attributes: dict[str, Any]) -> Any:
    return zarr.create_group(MemoryStore(), zarr_format=3, attributes=attributes)


def publish(node: Any, folder: Any) -> None:
    metadata = node.metadata.to_buffer_dict(default_buffer_prototype())["zarr.json"]
    (folder / "zarr.json").write_bytes(metadata.to_bytes())


def write_whole(folder: Any, values: Array) -> None:
    rows = min(len(values), _CHUNK_BYTES // max(values[:1].nbytes, 1))
    chunks = tuple(max(size, 1) for size in (rows, *values.shape[1:]))
    array = draft_array(
        folder, shape=values.shape, dtype=values.dtype, chunks=chunks, compress=False
    )
    for start in range(0, len(values), chunks[0]):
        array[start : start + chunks[0]] = values[start : start + chunks[0]]
    publish(array, folder)


def read_whole(array: Any) -> Array:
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
