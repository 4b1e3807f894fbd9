"""Sparse matrices, in memory or stored as data, indices and indptr. Bands come out as CSR."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy  # which loads `scipy.sparse` only on its first use

from pca_dask.blocks import Array, Layout, Matrix
from pca_dask.errors import DataError
from pca_dask.features import Features
from pca_dask.kernels.tiles import shares, spans
from pca_dask.readers.memory import digest_of
from pca_dask.readers.source import Reader, Source, check_matrix

_RUN_ENTRIES = 1 << 20


def as_csr(values: Matrix) -> Matrix:
    """CSR with one stored entry for each position, never by changing `values`."""
    matrix = (
        values
        if isinstance(values, scipy.sparse.csr_array)
        else scipy.sparse.csr_array(values.tocsr())
    )
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix


class CompressedSource(Source):
    """CSR or CSC, as three vectors that can be read in parts."""

    def __init__(
        self, shape: tuple[int, int], dtype: np.dtype[Any], *, by_rows: bool, **costs: Any
    ) -> None:
        check_matrix(shape, dtype)
        self._by_rows, self._shape = by_rows, shape if by_rows else shape[::-1]
        self.features = Features(shape[1:])
        self.layout = Layout(
            *shape,
            dtype,
            chunk_shape=(1, shape[1]) if by_rows else (shape[0], 1),
            density=self._peak_density(),
            **costs,
        )

    @abstractmethod
    def vector_reader(self, name: str) -> Callable[[slice], Array]: ...

    def _peak_density(self) -> float:
        """Of the fullest 32nd of the matrix, so that the budget holds there too."""
        (major, minor), read = self._shape, self.vector_reader("indptr")
        peak = 1.0 / minor if minor else 1.0
        for part in shares(major, 32) if minor else ():
            start, stop = (int(read(slice(at, at + 1))[0]) for at in (part.start, part.stop))
            peak = max(peak, (stop - start) / (part.stop - part.start) / minor)
        return peak

    def reader(self) -> Reader:
        pointers, indices, data = map(self.vector_reader, ("indptr", "indices", "data"))
        width = self._shape[1]

        def read_major(major: slice) -> Matrix:
            bounds = pointers(slice(major.start, major.stop + 1)).astype(np.int64)
            stored = slice(int(bounds[0]), int(bounds[-1]))
            return _assemble(data(stored), indices(stored), bounds - bounds[0], width)

        def read_band(major: slice, minor: slice) -> Matrix:
            if minor.stop - minor.start == width:
                return read_major(major)
            if major.start == major.stop:
                return read_major(major)[:, minor]
            step = max(1, int(_RUN_ENTRIES / (width * (self.layout.density or 1))))
            runs = (
                slice(major.start + run.start, major.start + run.stop)
                for run in spans(major.stop - major.start, step)
            )
            return scipy.sparse.vstack([read_major(run)[:, minor] for run in runs], format="csr")

        if self._by_rows:
            return lambda rows, columns: as_csr(read_band(rows, columns))
        return lambda rows, columns: as_csr(read_band(columns, rows).T)


def _assemble(data: Array, indices: Array, pointers: Array, width: int) -> Matrix:
    """SciPy's loops trust the indices, so damaged ones must stop here."""
    sound = len(data) == len(indices) == pointers[-1] and (np.diff(pointers) >= 0).all()
    if not sound or (len(indices) and not 0 <= indices.min() <= indices.max() < width):
        raise DataError("The sparse matrix is damaged: its indices do not fit its shape.")
    index = np.int32 if max(width, len(data)) < 2**31 else np.int64
    matrix = scipy.sparse.csr_array((len(pointers) - 1, width), dtype=np.float64)
    # Assigned, since the constructor copies a view that is much smaller than its base.
    native = np.float32 if data.dtype.char == "e" else data.dtype.newbyteorder("=")
    matrix.data = data.astype(native, copy=False)
    matrix.indices, matrix.indptr = indices.astype(index, copy=False), pointers.astype(index)
    return matrix


class SparseSource(CompressedSource):
    """A SciPy matrix in CSR or CSC form."""

    def __init__(self, matrix: Any) -> None:
        self._matrix, by_rows = matrix, matrix.format == "csr"
        costs = {"block_copies": 1 if by_rows else 3, "read_rate": 6e9 if by_rows else 2e9}
        super().__init__(matrix.shape, matrix.dtype, by_rows=by_rows, in_memory=True, **costs)

    def vector_reader(self, name: str) -> Callable[[slice], Array]:
        return getattr(self._matrix, name).__getitem__

    def fingerprint(self) -> str:
        return digest_of(self._matrix.indptr, self._matrix.indices, self._matrix.data)


class CoordinateSource(Source):
    """A SciPy matrix in COO form. It has no order, so each band scans all of its entries."""

    def __init__(self, matrix: Any) -> None:
        self._matrix, (n, d) = matrix, matrix.shape
        self.features = Features((d,))
        density = max(matrix.nnz / max(n * d, 1), 1 / d)
        costs: Any = {"in_memory": True, "block_copies": 4, "read_rate": 3e9}
        self.layout = Layout(n, d, matrix.dtype, (max(n, 1), d), density, **costs)

    def reader(self) -> Reader:
        return self._read

    def _read(self, rows: slice, columns: slice) -> Matrix:
        matrix, parts = self._matrix, []
        for run in list(spans(matrix.nnz, _RUN_ENTRIES)) or [slice(0, 0)]:
            row, column = matrix.row[run], matrix.col[run]
            inside = (row >= rows.start) & (row < rows.stop)
            inside &= (column >= columns.start) & (column < columns.stop)
            parts.append((matrix.data[run][inside], row[inside], column[inside]))
        data, row, column = map(np.concatenate, zip(*parts, strict=True))
        del parts
        row -= rows.start
        column -= columns.start
        shape = rows.stop - rows.start, columns.stop - columns.start
        return as_csr(scipy.sparse.coo_array((data, (row, column)), shape=shape))

    def fingerprint(self) -> str:
        return digest_of(self._matrix.row, self._matrix.col, self._matrix.data)


def open_sparse(matrix: Any) -> Source:
    check_matrix(matrix.shape, matrix.dtype)
    form = getattr(matrix, "format", None) if scipy.sparse.issparse(matrix) else None
    if form == "coo":
        return CoordinateSource(matrix)
    return SparseSource(matrix if form in ("csr", "csc") else matrix.tocsr())
