"""Create the Zarr arrays that we write: format 3, with every chunk stored and checksummed."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import zarr
from zarr.codecs import BloscCodec, Crc32cCodec


def create_array(folder: Path, *, compress: bool = True, **layout: Any) -> Any:
    # LZ4 keeps up with a disk, and on floats stronger codecs gain only a few percent.
    blosc = [BloscCodec(cname="lz4", clevel=5, shuffle="shuffle")] if compress else []
    return zarr.create_array(
        folder,
        zarr_format=3,
        compressors=[*blosc, Crc32cCodec()],
        config={"write_empty_chunks": True},
        **layout,
    )


@contextlib.contextmanager
def unreadable_until_done(folder: Path) -> Iterator[None]:
    """Hold back the metadata, so that no reader takes a part of the array for the whole."""
    metadata = (folder / "zarr.json").read_bytes()
    (folder / "zarr.json").unlink()
    yield
    (folder / "zarr.json").write_bytes(metadata)
