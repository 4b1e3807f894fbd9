"""Find the matrix in a Zarr store: a bare array, a member of a group, or AnnData's sparse one."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import zarr

from pca_dask.blocks import Array
from pca_dask.errors import DataError, StorageError
from pca_dask.readers.annotated import annotate, full_key, is_annotated
from pca_dask.readers.members import auxiliaries, choose_member, compressed_form, sparse_encoding
from pca_dask.readers.options import ReadOptions
from pca_dask.readers.source import Source
from pca_dask.readers.sparse import CompressedSource
from pca_dask.readers.zarr_array import CheckedArray
from pca_dask.readers.zarr_fields import open_zarr_array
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
        (shape, by_rows), dtype = compressed_form(group.attrs), group["data"].dtype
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
    where, key = location_of(node), None
    options.allow_only(
        "key", "fill_absent", "storage_options", "sample_dim", reason=f"{where} is a Zarr store"
    )
    if kind_of(node.attrs) == "model":
        raise DataError(f"{where} is a saved model, not data. Open it with pca_dask.load.")
    if _is_matrix(node):
        options.refuse("key", f"{where} is a single array")
    else:
        key = _key(node, options.key, where)
    matrix = node if key is None else node[key]
    source: Source
    if isinstance(matrix, zarr.Array):
        source = open_zarr_array(matrix, options, in_group=key is not None)
    else:
        options.refuse("sample_dim", "the matrix's dimensions have no names")
        source = SparseZarrSource(matrix, fill_absent=options.fill_absent)
    if key is not None and is_annotated(node):
        annotate(source, partial(_same, node), key)
    source.paths = (where,)
    return source


def _same(group: Any) -> Any:
    return group


def _key(group: Any, key: str | None, where: str) -> str:
    def has(name: str) -> bool:
        return _is_matrix(group.get(name))

    if is_annotated(group) and (found := full_key(key, has)):
        return found
    if key is not None and has(key):
        return key
    matrices = dict(_matrices(group))
    shapes = {name: _shape(node) for name, node in matrices.items()}
    aside = auxiliaries({name: node.attrs for name, node in matrices.items()})
    return choose_member(shapes, key, where, aside)


def _is_matrix(node: Any) -> bool:
    return isinstance(node, zarr.Array) or (node is not None and bool(sparse_encoding(node.attrs)))


def _shape(matrix: Any) -> tuple[int, ...]:
    return matrix.shape if isinstance(matrix, zarr.Array) else compressed_form(matrix.attrs)[0]


def _matrices(group: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, node in sorted(group.members(), key=lambda member: member[0]):
        if not _is_matrix(node):
            yield from _matrices(node, f"{prefix}{name}/")
        elif not isinstance(node, zarr.Array) or node.dtype.kind in "biuf":
            yield prefix + name, node
