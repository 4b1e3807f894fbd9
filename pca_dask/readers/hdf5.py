"""HDF5 files and h5py's objects, AnnData's .h5ad included."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from pca_dask.blocks import Array
from pca_dask.errors import StorageError
from pca_dask.readers.annotated import annotate, full_key, is_annotated
from pca_dask.readers.byte_ranges import File
from pca_dask.readers.extras import require
from pca_dask.readers.fields import as_field
from pca_dask.readers.members import choose_member, compressed_form, sparse_encoding
from pca_dask.readers.options import ReadOptions
from pca_dask.readers.packing import packing_of
from pca_dask.readers.raw_array import unchunked
from pca_dask.readers.source import BandBuffer, GridSource, Region, Source, check_matrix
from pca_dask.readers.sparse import CompressedSource

_CACHE_BYTES = 1 << 20


@dataclass(frozen=True)
class Node:
    """A dataset or group. h5py's objects do not pickle, so other processes reopen the file."""

    file: File | None
    name: str
    live: Any = None  # the caller's own object

    def __reduce__(self) -> tuple[Any, ...]:
        if self.file is None:
            raise StorageError("Workers cannot read HDF5 that is not a file on disk. Save it.")
        return Node, (self.file, self.name)

    def __deepcopy__(self, memo: Any) -> "Node":
        return self

    def open(self) -> Any:
        if self.live or self.file is None:
            return self.live
        h5py, path = require("h5py", "hdf5", "Reading HDF5"), self.file.checked()
        try:
            return h5py.File(path, "r", rdcc_nbytes=_CACHE_BYTES)[self.name]
        except OSError as error:
            raise StorageError(f"{path} cannot be opened as HDF5: {error}") from error

    def member(self, key: str) -> "Node":
        live = self.live[key] if self.live else None
        return replace(self, name=f"{self.name.rstrip('/')}/{key}", live=live)

    @property
    def where(self) -> str:
        return self.file.path if self.file else "The HDF5 file"

    def fingerprint(self) -> str | None:
        return self.file.stamp(self.name) if self.file else None


def region_reader(node: Node) -> Callable[[Region], Array]:
    dataset = node.open()
    scratch = BandBuffer(dataset.dtype)

    def read(region: Region) -> Array:
        out = scratch.shaped(*(part.stop - part.start for part in region))
        try:
            if out.size:
                dataset.read_direct(out, region)
        except OSError as error:
            raise StorageError(
                f"{node.name} in {node.where} cannot be read from row {region[0].start} on "
                f"({error}). Either it is damaged, or its compression needs `import hdf5plugin`."
            ) from error
        return out

    return read


class DatasetSource(GridSource):
    def __init__(self, node: Node, dataset: Any) -> None:
        self._node = node
        chunks = dataset.chunks or unchunked(dataset.shape, dataset.dtype)
        super().__init__(
            dataset.shape,
            dataset.dtype,
            tuple(max(min(pair), 1) for pair in zip(chunks, dataset.shape, strict=True)),
            fixed_bytes=2 * _CACHE_BYTES + 3 * math.prod(chunks) * dataset.dtype.itemsize,
            read_rate=2e8 if dataset.compression else 2e9,
        )

    def region_reader(self) -> Callable[[Region], Array]:
        return region_reader(self._node)

    def fingerprint(self) -> str | None:
        return self._node.fingerprint()


class SparseGroupSource(CompressedSource):
    def __init__(self, node: Node, group: Any) -> None:
        self._node, (shape, by_rows), data = node, compressed_form(group.attrs), group["data"]
        super().__init__(
            shape,
            data.dtype,
            by_rows=by_rows,
            block_copies=2 if by_rows else 4,
            fixed_bytes=6 * _CACHE_BYTES + 32 * math.prod(data.chunks or (0,)),
            read_rate=3e8 if data.compression else 2e9,
        )

    def vector_reader(self, name: str) -> Callable[[slice], Array]:
        read = region_reader(self._node.member(name))
        return lambda part: read((part,))

    def fingerprint(self) -> str | None:
        return self._node.fingerprint()


def open_hdf5(file: File, options: ReadOptions) -> Source:
    return _open(Node(file, "/"), options)


def open_h5py(live: Any, options: ReadOptions) -> Source:
    return _open(node_of(live), options)


def node_of(live: Any) -> Node:
    if not live:
        raise StorageError("The HDF5 file has been closed. Keep it open, or pass its path.")
    if live.file.mode != "r":
        live.file.flush()
    path = Path(live.file.filename)
    on_disk = live.file.driver == "sec2" and path.is_file()
    return Node(File.at(path.resolve()) if on_disk else None, live.name, live)


def _open(root: Node, options: ReadOptions) -> Source:
    options.allow_only("key", "fill_absent", reason=f"{root.where} is HDF5")
    group = root.open()
    if _is_matrix(group):
        options.refuse("key", "the input is a single array")
        return _matrix(root, options)
    annotated = is_annotated(group)
    key = full_key(options.key, lambda name: _is_matrix(group.get(name))) if annotated else None
    if key is None and options.key and _is_matrix(group.get(options.key)):
        key = options.key
    key = key or choose_member(_shapes(group), options.key, root.where)
    source = _matrix(root.member(key.strip("/")), options)
    if annotated:
        annotate(source, root.open, key)
    return source


def _is_matrix(found: Any) -> bool:
    return hasattr(found, "shape") or (found is not None and bool(sparse_encoding(found.attrs)))


def _shapes(group: Any) -> dict[str, tuple[int, ...]]:
    shapes: dict[str, tuple[int, ...]] = {}

    def visit(name: str, found: Any) -> None:
        if sparse_encoding(found.attrs):
            shapes[name] = compressed_form(found.attrs)[0]
        elif hasattr(found, "shape") and found.dtype.kind in "biuf":
            shapes[name] = found.shape or ()

    group.visititems(visit)
    return shapes


def _matrix(node: Node, options: ReadOptions) -> Source:
    found = node.open()
    source: Source
    if hasattr(found, "shape"):
        check_matrix(found.shape or (), found.dtype)
        _check_virtual(node, found)
        grid = DatasetSource(node, found)
        grid.notes = _unwritten(node, found, fill_absent=options.fill_absent)
        source = as_field(grid, packing_of(found.dtype, found.attrs))
    else:
        source = SparseGroupSource(node, found)
    source.paths = (node.file.path,) if node.file else ()
    return source


def _check_virtual(node: Node, dataset: Any) -> None:
    """HDF5 reads the part of a virtual dataset whose file is gone as fill."""
    folder = Path(dataset.file.filename).parent
    for part in dataset.virtual_sources() if dataset.is_virtual else ():
        name = part.file_name
        places = folder / name, folder / Path(name).name, Path(name)
        if "%" not in name and not any(place.exists() for place in places):
            raise StorageError(f"{node.name} in {node.where} needs {name}, which is missing.")


def _unwritten(node: Node, dataset: Any, *, fill_absent: bool) -> tuple[str, ...]:
    """HDF5 reads what was never written as fill, which hides a writer that was stopped."""
    if dataset.is_virtual or dataset.external or not dataset.size:
        return ()
    chunks = dataset.chunks or dataset.shape
    grid = [-(-size // chunk) for size, chunk in zip(dataset.shape, chunks, strict=True)]
    stored = dataset.id.get_num_chunks() if dataset.chunks else dataset.id.get_storage_size()
    if stored >= math.prod(grid):
        return ()
    written = np.zeros(grid[0], bool)
    if dataset.chunks:
        dataset.id.chunk_iter(partial(_mark, written, chunks[0]))
    if not written.all() and not fill_absent:
        raise StorageError(
            f"Rows of {node.name} in {node.where} were never written, the first being "
            f"{written.argmin() * chunks[0]}. If they really are all fill, open it with "
            "pca_dask.open(path, fill_absent=True) or pass --fill-absent."
        )
    return (
        f"{math.prod(grid) - stored:,} of {math.prod(grid):,} chunks of {node.name} in "
        f"{node.where} are not stored, and read as its fill value, {dataset.fillvalue}.",
    )


def _mark(written: Array, height: int, chunk: Any) -> None:
    written[chunk.chunk_offset[0] // height] = True
