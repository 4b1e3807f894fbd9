"""Create the Zarr arrays that we write: format 3, with every chunk stored and checksummed."""

from typing import Any

import zarr
from zarr.codecs import BloscCodec, Crc32cCodec
from zarr.core.buffer import default_buffer_prototype
from zarr.storage import LocalStore, MemoryStore, StorePath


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
