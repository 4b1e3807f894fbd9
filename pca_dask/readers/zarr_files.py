"""The tuned read: map a local chunk file, and decode it into a buffer that the thread reuses.

Half of an ordinary Zarr read is page faults on fresh buffers. This covers local stores whose
codecs are plain bytes, at most one compressor and at most a checksum, sharded or not.
"""

import itertools
import math
import mmap
import os
from dataclasses import dataclass
from typing import Any

import google_crc32c
import numcodecs
import numpy as np

from pca_dask.blocks import Array
from pca_dask.kernels.threads import side_by_side
from pca_dask.kernels.tiles import Scratch
from pca_dask.readers.source import Region
from pca_dask.readers.zarr_census import Census, damaged, stored_shape, vanished

_COMPRESSORS = ("zstd", "blosc", "gzip", "zlib", "lz4")
_SHARD_INDEX = [{"name": "bytes", "configuration": {"endian": "little"}}, {"name": "crc32c"}]
_ABSENT = 2**64 - 1
_WORTH_MAPPING = 1 << 18


@dataclass(frozen=True)
class Encoding:
    dtype: np.dtype[Any]
    compressor: str | None
    checksum: bool = False
    order: Any = "C"
    index_location: str | None = None  # in a shard

    @property
    def is_raw(self) -> bool:
        return self.compressor is None and not self.checksum


def plain_encoding(array: Any) -> Encoding | None:
    """How the chunks are encoded, or None if they should be left to zarr."""
    metadata = array.metadata.to_dict()
    if metadata["zarr_format"] == 2:
        compressor = (metadata["compressor"] or {}).get("id")
        plain = not metadata["filters"] and compressor in (None, *_COMPRESSORS)
        return Encoding(array.dtype, compressor, order=metadata["order"]) if plain else None
    codecs, index_location = list(metadata["codecs"]), None
    if [codec["name"] for codec in codecs] == ["sharding_indexed"]:
        sharding = codecs[0]["configuration"]
        if list(sharding["index_codecs"]) != _SHARD_INDEX:
            return None
        codecs, index_location = list(sharding["codecs"]), sharding["index_location"]
    first, *rest = (codec["name"].removeprefix("numcodecs.") for codec in codecs)
    checksum = codecs[-1]["name"] == "crc32c"
    compressor, *others = rest[: len(rest) - checksum] or [None]
    if first != "bytes" or others or compressor not in (None, *_COMPRESSORS):
        return None
    big = codecs[0].get("configuration", {}).get("endian") == "big"
    dtype = array.dtype.newbyteorder(">" if big else "<")
    return Encoding(dtype, compressor, checksum, index_location=index_location)


class ChunkFiles:
    """Reads regions for one lane. A result lasts until the next call."""

    def __init__(self, array: Any, folder: str, encoding: Encoding, census: Census) -> None:
        self._array, self._folder, self._encoding, self._census = array, folder, encoding, census
        self._shape = tuple(array.chunks)
        self._per_file = tuple(
            s // c for s, c in zip(stored_shape(array), self._shape, strict=True)
        )
        name = encoding.compressor
        self._codec = numcodecs.get_codec({"id": name}) if name else None
        self._region_buffer, self._chunk_buffer = Scratch(encoding.dtype), Scratch(encoding.dtype)
        self._held: tuple[Any, Any] = None, None
        self._shard_index: tuple[Any, Any] = None, None

    def __call__(self, region: Region) -> Array:
        parts = list(itertools.product(*map(_overlaps, region, self._shape)))
        if len(parts) == 1:
            index, inside, _ = zip(*parts[0], strict=True)
            return self._chunk(index)[inside]
        out = self._region_buffer.shaped(*(axis.stop - axis.start for axis in region))
        whole_chunks = []
        for part in parts:
            index, inside, where = zip(*part, strict=True)
            target = out[where]
            direct = target.shape == self._shape and target.flags.c_contiguous
            if direct and self._codec and self._encoding.order == "C":
                whole_chunks.append((index, target.reshape(-1)))
            else:
                target[...] = self._chunk(index)[inside]
        side_by_side(lambda job: self._load(*job), whole_chunks)
        return out

    def _chunk(self, index: tuple[int, ...]) -> Array:
        if self._held[0] == index:
            return self._held[1]
        self._held = None, None
        flat = self._load(index, None)
        chunk = flat.reshape(self._shape, order=self._encoding.order)
        if not self._encoding.is_raw:  # a kept mapping would grow with every page that is read
            self._held = index, chunk
        return chunk

    def _load(self, index: tuple[int, ...], out: Array | None) -> Array:
        size = math.prod(self._shape)
        file, inner = zip(*map(divmod, index, self._per_file), strict=True)
        try:
            stored = self._stored_bytes(file, inner) if self._census.expects(file) else None
            if stored is not None and self._codec is None:
                return stored.view(self._encoding.dtype).reshape(size)
            out = self._chunk_buffer.shaped(size) if out is None else out
            if stored is None:
                out[:] = self._array.fill_value or 0
            else:
                _decode(self._codec, stored, out.view(np.uint8))
        except FileNotFoundError:
            raise vanished(self._array, file) from None
        except PermissionError:
            raise
        except Exception as error:  # each codec has its own
            raise damaged(self._array, file, error) from error
        return out

    def _stored_bytes(self, file: tuple[int, ...], inner: tuple[int, ...]) -> Array | None:
        path = f"{self._folder}/{self._array.metadata.encode_chunk_key(file)}"
        with open(path, "rb", buffering=0) as stream:  # noqa: PTH123
            start, length = 0, os.fstat(stream.fileno()).st_size
            if self._encoding.index_location:
                start, length = map(int, self._index_of(file, stream, length)[inner])
                if start == _ABSENT:
                    return None
            stored = _read(stream, start, length)
        return _verified(stored) if self._encoding.checksum else stored

    def _index_of(self, file: tuple[int, ...], stream: Any, file_size: int) -> Array:
        known, index = self._shard_index  # once, since others in a team may replace it
        if known != file:
            length = 16 * math.prod(self._per_file) + 4
            start = max(file_size - length, 0) if self._encoding.index_location == "end" else 0
            index = _verified(_read(stream, start, length)).copy()
            self._shard_index = file, index
        return index.view("<u8").reshape(*self._per_file, 2)


def _overlaps(wanted: slice, size: int) -> list[tuple[int, slice, slice]]:
    """Each chunk along one axis: its index, the part of it wanted, and where that part goes."""
    overlaps = []
    for index in range(wanted.start // size, -(-wanted.stop // size)):
        start, stop = max(wanted.start, index * size), min(wanted.stop, (index + 1) * size)
        inside = slice(start - index * size, stop - index * size)
        overlaps.append((index, inside, slice(start - wanted.start, stop - wanted.start)))
    return overlaps


def _read(stream: Any, start: int, length: int) -> Array:
    if length < _WORTH_MAPPING:
        stream.seek(start)
        return np.frombuffer(stream.read(length), np.uint8, count=length)
    skip = start % mmap.ALLOCATIONGRANULARITY
    mapped = mmap.mmap(stream.fileno(), length + skip, offset=start - skip, access=mmap.ACCESS_READ)
    return np.frombuffer(mapped, np.uint8, offset=skip)


def _verified(stored: Array) -> Array:
    if google_crc32c.value(stored[:-4]) != int.from_bytes(stored[-4:].tobytes(), "little"):
        raise ValueError("its checksum does not match")
    return stored[:-4]


def _decode(codec: Any, stored: Array, out: Array) -> None:
    # Blosc believes the length in its header, and would read past the end of a cut file.
    declared = int.from_bytes(stored[12:16].tobytes(), "little")
    if codec.codec_id == "blosc" and declared != len(stored):
        raise ValueError("it is cut short")
    # No codec reports output that is too short, which would leave the last chunk's values.
    for canary in (0xA5, 0x5A):
        out[-1] = canary
        codec.decode(stored, out=out)
        if out[-1] != canary:
            return
    raise ValueError("it decodes to too few values")
