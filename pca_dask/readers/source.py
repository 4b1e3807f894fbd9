"""The one form that every input takes: a layout, and a way to read a band."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np

from pca_dask.blocks import Array, Layout, Matrix
from pca_dask.errors import DataError
from pca_dask.features import Features
from pca_dask.kernels.tiles import Scratch

Reader: TypeAlias = Callable[[slice, slice], Matrix]
LabelReader: TypeAlias = Callable[[slice], dict[str, Any]]
Region: TypeAlias = tuple[slice, ...]


class Source(ABC):
    """A matrix that any task can read from. It pickles small, unless it is in memory."""

    layout: Layout
    features: Features
    paths: tuple[str, ...] = ()  # what it reads, so that no output can land there
    notes: tuple[str, ...] = ()  # what a run should tell the user about it
    remarks: tuple[str, ...] = ()  # routine facts, which only the command line prints
    row_labels: Mapping[str, Any] = {}  # by name, whatever can be sliced by rows
    parts: "Callable[[], Iterable[Source]] | None" = None  # in order, if only they have labels
    announced = False
    memory_limit: str | float | None = None  # of the estimator that it is a result of

    @abstractmethod
    def reader(self) -> Reader:
        """A function of (rows, columns) for one thread. A call may overwrite the last result."""

    def label_reader(self) -> LabelReader:
        """A function from rows to the columns that name them, to go beside their scores."""
        return lambda rows: {name: values[rows] for name, values in self.row_labels.items()}

    def origin(self, row: int) -> str:
        """What an error should add to a row's number, for a user to find it."""
        return ""

    def release(self) -> None:  # noqa: B027 - most sources keep nothing
        """Drop what is kept between reads only to make them faster."""

    def require_order(self, partner: str) -> None:  # noqa: B027 - most sources keep their order
        """Refuse to match rows by position if each read may order them differently."""

    def in_fixed_order(self) -> "Source":
        """The same rows in an order that every read keeps, since a block may be read in parts."""
        return self

    def with_known_length(self) -> "Source":
        return self

    def in_bands(self, rows: int) -> "Source":
        """The same matrix, ready to be read in bands of exactly that many rows."""
        return self

    def fingerprint(self) -> str | None:
        """A text that changes when the values do, or None if that cannot be known."""
        return None


class GridSource(Source):
    """An N-dimensional array: the first axis counts samples, the rest flatten into features."""

    def __init__(
        self, shape: tuple[int, ...], dtype: np.dtype[Any], chunks: tuple[int, ...], **costs: Any
    ) -> None:
        check_matrix(shape, dtype)
        self.shape, self.chunks, self.costs = tuple(shape), tuple(chunks), costs
        self.features = Features(tuple(shape[1:]))
        chunk_shape = chunks[0], chunks[1] * math.prod(shape[2:])
        self.layout = Layout(shape[0], math.prod(shape[1:]), dtype, chunk_shape, **costs)

    @abstractmethod
    def region_reader(self) -> Callable[[Region], Array]: ...

    def reader(self) -> Reader:
        read_region, trailing = self.region_reader(), self.features.shape[1:]
        stride = math.prod(trailing)

        def read(rows: slice, columns: slice) -> Array:
            first, last = columns.start // stride, -(-columns.stop // stride)
            region = read_region((rows, slice(first, last), *(slice(0, n) for n in trailing)))
            flat = region.reshape(len(region), (last - first) * stride)
            return flat[:, columns.start - first * stride : columns.stop - first * stride]

        return read


class BandBuffer(Scratch):
    """With room to spare, which costs nothing until touched.

    Bands differ by a row or two, and a buffer that grew would be there twice: the caller still
    holds the last band while it asks for the next.
    """

    def shaped(self, *shape: int) -> Array:
        if (size := math.prod(shape)) > self._buffer.size:
            super().shaped(size + size // 4)
        return super().shaped(*shape)


def check_matrix(shape: tuple[Any, ...], dtype: np.dtype[Any]) -> None:
    if dtype.kind == "c":
        raise DataError(
            "Complex data not supported. Pass its real and imaginary parts as separate columns."
        )
    if dtype.kind not in "biuf":
        what = {"U": "strings", "S": "strings", "T": "strings", "M": "dates"}.get(dtype.kind)
        raise DataError(
            f"The input holds {what or 'values'} of type {dtype}, not numbers. "
            "Convert it, or leave those columns out."
        )
    if len(shape) < 2:
        raise DataError(
            f"Expected a 2-D array of samples by features, but the input is {len(shape)}-D. "
            "Reshape your data with reshape(-1, 1) if it is one feature, or reshape(1, -1) if "
            "it is one sample."
        )
    if 0 in shape[1:]:
        raise DataError(
            f"The input has 0 feature(s) (shape={shape}) while a minimum of 1 is required."
        )


def unmasked(values: Any) -> Array:
    """A plain array, with NaN for masked entries so that they meet the checks that NaN does."""
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        return np.ma.filled(values.astype(np.result_type(values.dtype, np.float32)), np.nan)
    return np.asarray(values)
