"""NumPy's .npy and .npz files, and the .npz files of `scipy.sparse.save_npz`."""

import io
import struct
import zipfile
from collections.abc import Callable

import numpy as np
from numpy.lib import format as npy

from pca_dask.blocks import Array
from pca_dask.errors import DataError, StorageError
from pca_dask.readers.byte_ranges import INFLATING_BYTES, Bytes, File
from pca_dask.readers.members import choose_member
from pca_dask.readers.options import ReadOptions
from pca_dask.readers.raw_array import RawArray, RawReader, RawSource
from pca_dask.readers.source import Source, check_matrix
from pca_dask.readers.sparse import CompressedSource

_HEADER_BYTES = 1 << 14
_ZIP_ENTRY = struct.Struct("<26xHH")  # ends with the lengths of the name and of the extra field


def open_npy(file: File, options: ReadOptions) -> Source:
    options.allow_only(reason=f"{file.path} is a single array")
    return _dense(*described(Bytes(file)))


def open_npz(file: File, options: ReadOptions) -> Source:
    options.allow_only("key", reason=f"{file.path} holds NumPy arrays")
    members = {name: described(content) for name, content in _members(file).items()}
    if members.keys() >= {"format", "shape", "data"} and members["format"][0].dtype.kind in "SU":
        options.refuse("key", f"{file.path} is a single sparse matrix")
        return SparseNpzSource(file, {name: array for name, (array, _) in members.items()})
    shapes = {
        name: array.shape[:: -1 if fortran else 1]
        for name, (array, fortran) in members.items()
        if array.dtype.kind in "biuf" or name == options.key
    }
    return _dense(*members[choose_member(shapes, options.key, file.path)])


def _dense(array: RawArray, fortran: bool) -> Source:
    check_matrix(array.shape[:: -1 if fortran else 1], array.dtype)
    content = array.content
    if not content.packing and content.start + array.end > content.file.size:
        raise content.file.damaged("it ends too soon")
    return RawSource(array, fortran=fortran)


def described(content: Bytes) -> tuple[RawArray, bool]:
    """The array in the order in which it is stored, and whether that is its transpose."""
    stream = io.BytesIO(content.read(0, _HEADER_BYTES))
    try:
        is_first_version = npy.read_magic(stream) == (1, 0)
        read = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
        shape, fortran, dtype = read(stream)
    except ValueError as error:
        raise content.file.damaged(error) from None
    return RawArray(content, stream.tell(), shape[:: -1 if fortran else 1], dtype), fortran


def _members(file: File) -> dict[str, Bytes]:
    try:
        with zipfile.ZipFile(file.path) as archive:
            entries = [entry for entry in archive.infolist() if entry.filename.endswith(".npy")]
    except zipfile.BadZipFile as error:
        raise file.damaged(error) from None
    return {entry.filename.removesuffix(".npy"): _content(file, entry) for entry in entries}


def _content(file: File, entry: zipfile.ZipInfo) -> Bytes:
    lengths = _ZIP_ENTRY.unpack(Bytes(file).read(entry.header_offset, _ZIP_ENTRY.size))
    start = entry.header_offset + _ZIP_ENTRY.size + sum(lengths)
    if entry.compress_type == zipfile.ZIP_STORED:
        return Bytes(file, start)
    if entry.compress_type != zipfile.ZIP_DEFLATED:
        raise StorageError(f"{file.path} is not compressed as NumPy does it. Unzip it first.")
    return Bytes(file, start, "deflate", entry.CRC)


class SparseNpzSource(CompressedSource):
    def __init__(self, file: File, vectors: dict[str, RawArray]) -> None:
        self._file, self._vectors, self.paths = file, vectors, (file.path,)
        with np.load(file.path) as archive:
            form, shape = str(archive["format"].astype(str)), tuple(archive["shape"].tolist())
        if form not in ("csr", "csc"):
            raise DataError(
                f"{file.path} holds a {form.upper()} matrix, which cannot be read in parts. "
                "Save it as CSR, or pass scipy.sparse.load_npz(path)."
            )
        super().__init__(
            shape,
            vectors["data"].dtype,
            by_rows=form == "csr",
            block_copies=2 if form == "csr" else 4,
            fixed_bytes=3 * INFLATING_BYTES,
            read_rate=3e8,
        )

    def vector_reader(self, name: str) -> Callable[[slice], Array]:
        read = RawReader(self._vectors[name])
        return lambda part: read((part,))

    def release(self) -> None:
        for vector in self._vectors.values():
            vector.content.points.clear()

    def fingerprint(self) -> str:
        return self._file.stamp()
