"""Find the matrix in a Zarr store: a bare array, a member of a group, or AnnData's sparse one."""

from collections.abc import Callable, Iterator
from typing import Any

import zarr

from pca_dask.blocks import Array
from pca_dask.errors import DataError, StorageError
from pca_dask.readers.members import SPARSE_ENCODINGS, choose_member, sparse_encoding
from pca_dask.readers.options import ReadOptions
from pca_dask.readers.source import Source
from pca_dask.readers.sparse import CompressedSource
from pca_dask.readers.zarr_array import CheckedArray, ZarrSource
from pca_dask.storage.locations import location_of, open_node
from pca_dask.storage.marks import kind_of


class SparseZarrSource(CompressedSource):
    def __init__(self, group: Any, *, fill_absent: bool) -> None:
        try:
            self._vectors = {
                name: CheckedArray(group[name], fill_absent=fill_absent)
                for name in ("data", "indices", "indptr")
            }
        except KeyError as error:
            raise StorageError(f"The sparse matrix {location_of(group)} lacks {error}.") from None
        self.paths = (location_of(group),)
        self.notes = tuple(note for v in self._vectors.values() for note in v.census.notes)
        by_rows = SPARSE_ENCODINGS[sparse_encoding(group.attrs)]
        shape, dtype = tuple(group.attrs["shape"]), group["data"].dtype
        super().__init__(shape, dtype, by_rows=by_rows, block_copies=2 if by_rows else 4)

    def vector_reader(self, name: str) -> Callable[[slice], Array]:
        read = self._vectors[name].reader()
        return lambda part: read((part,))

    def fingerprint(self) -> str | None:
        stamps = [vector.fingerprint() for vector in self._vectors.values()]
        return None if None in stamps else str(stamps)


def open_zarr_path(path: str, options: ReadOptions) -> Source:
    return open_zarr(open_node(path, options.storage_options), options)


def open_zarr(node: Any, options: ReadOptions) -> Source:
    where = location_of(node)
    if kind_of(node.attrs) == "model":
        raise DataError(f"{where} is a saved model, not data. Open it with pca_dask.load.")
    if _is_matrix(node):
        options.refuse("key", f"{where} is a single array")
    else:
        node = _member(node, options.key, where)
    source: Source
    if isinstance(node, zarr.Array):
        source = ZarrSource(node, fill_absent=options.fill_absent)
    else:
        source = SparseZarrSource(node, fill_absent=options.fill_absent)
    source.paths = (where,)
    return source


def _member(group: Any, key: str | None, where: str) -> Any:
    if key is None and group.attrs.get("encoding-type") == "anndata":
        key = "X"
    if key is not None and _is_matrix(member := group.get(key)):
        return member
    return group[choose_member(dict(_matrices(group)), key, where)]


def _is_matrix(node: Any) -> bool:
    return isinstance(node, zarr.Array) or (node is not None and bool(sparse_encoding(node.attrs)))


def _matrices(group: Any, prefix: str = "") -> Iterator[tuple[str, tuple[int, ...]]]:
    for name, node in sorted(group.members(), key=lambda member: member[0]):
        if not _is_matrix(node):
            yield from _matrices(node, f"{prefix}{name}/")
        elif not isinstance(node, zarr.Array):
            yield prefix + name, tuple(node.attrs["shape"])
        elif node.dtype.kind in "biuf":
            yield prefix + name, node.shape
