"""What the columns of a matrix stand for, and whether two inputs agree on it."""

import contextlib
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from pca_dask.blocks import Array
from pca_dask.errors import DataError, NonFiniteError


@dataclass(frozen=True, eq=False)
class Coordinate:
    """An xarray coordinate over the features, in a form that a model file can hold."""

    name: str
    dims: tuple[str, ...]
    dtype: str
    numbers: Array | None = None  # flat, with times as counts of their unit
    texts: tuple[str, ...] = ()  # flat, for values that are not numbers
    attributes: tuple[tuple[str, str], ...] = ()

    @classmethod
    def of(cls, name: str, dims: tuple[str, ...], values: Array, attributes: Any) -> "Coordinate":
        kept = tuple((str(key), text) for key, text in attributes.items() if isinstance(text, str))
        flat = values.astype(values.dtype.newbyteorder("="), copy=False).ravel()
        if flat.dtype.kind not in "biufMm":
            return cls(name, dims, "str", None, tuple(map(str, flat.tolist())), kept)
        numbers = flat.view(np.int64) if flat.dtype.kind in "Mm" else flat
        return cls(name, dims, flat.dtype.name, numbers, (), kept)

    @property
    def values(self) -> Array:
        return np.array(self.texts) if self.numbers is None else self.numbers.view(self.dtype)


@dataclass(frozen=True, eq=False)
class Features:
    shape: tuple[int, ...]  # of one sample, before it is flattened into a row
    names: tuple[str, ...] | None = None
    labels: tuple[str, ...] = ()  # a table's other columns
    dims: tuple[str, ...] | None = None  # a field's names for the axes of `shape`
    coordinates: tuple[Coordinate, ...] = ()

    def place_of(self, column: int) -> str:
        """How its owner would find a column of the matrix, or nothing if by its number."""
        if self.names:
            return f"column {self.names[column]!r}"
        if len(self.shape) < 2:
            return ""
        index = tuple(map(int, np.unravel_index(column, self.shape)))
        if not self.dims:
            return f"index {index} of the sample"
        axes = {c.name: c.values for c in self.coordinates if c.dims == (c.name,)}
        return ", ".join(
            f"{dim} {axes[dim][i]!s}" if dim in axes else f"{dim} index {i}"
            for dim, i in zip(self.dims, index, strict=True)
        )


COMPONENT, SCORE_PREFIX = "component", "pca"
SCORES = Features((), dims=(COMPONENT,))  # what scores are like, however many there are


@contextlib.contextmanager
def naming(features: Features, origin: Callable[[int], str] = lambda row: "") -> Iterator[None]:
    """Have an error about an entry name its feature, and the `origin` of its row."""
    try:
        yield
    except NonFiniteError as error:
        places = error.context or origin(error.row), features.place_of(error.column)
        raise NonFiniteError(error.value, error.row, error.column, *places) from None


def check_features(expected: Features, given: Features, owner: str) -> None:
    """`owner` is who was fitted, for the message."""
    count, found = math.prod(expected.shape), math.prod(given.shape)
    if expected.names and given.names and expected.names != given.names:
        raise DataError(_name_mismatch(expected.names, given.names))
    if count != found:
        raise DataError(
            f"X has {found} features, but {owner} is expecting {count} features as input."
        )
    if min(len(expected.shape), len(given.shape)) > 1 and expected.shape != given.shape:
        raise DataError(
            f"Samples have shape {given.shape}, but {owner} was fitted on {expected.shape}."
        )
    if expected.dims and given.dims:
        if expected.dims != given.dims and set(expected.dims) == set(given.dims):
            raise DataError(
                f"Samples have the dimensions {given.dims}, but {owner} has them in the order "
                f"{expected.dims}. Transpose the input."
            )
        check_coordinates(expected.coordinates, given.coordinates, "the input", owner)


def check_coordinates(
    expected: tuple[Coordinate, ...], given: tuple[Coordinate, ...], what: str, owner: str
) -> None:
    known = {coordinate.name: coordinate.values for coordinate in expected}
    for coordinate in given:
        if coordinate.name in known and not _same(known[coordinate.name], coordinate.values):
            raise DataError(
                f"The coordinate {coordinate.name!r} of {what} differs from that of {owner}. "
                "Sort, select or interpolate it onto the same grid."
            )


def _same(a: Array, b: Array) -> bool:
    """A grid that one file holds as float32 and another as float64 is the same grid."""
    if a.shape == b.shape and a.dtype.kind == b.dtype.kind == "f":
        rounding = max(np.finfo(a.dtype).eps, np.finfo(b.dtype).eps)
        return bool(np.allclose(a, b, rtol=4 * rounding, atol=1e-12, equal_nan=True))
    return np.array_equal(a, b, equal_nan=a.dtype.kind == b.dtype.kind in "Mm")


def _name_mismatch(expected: tuple[str, ...], given: tuple[str, ...]) -> str:
    def listed(title: str, names: set[str]) -> str:
        lines = [f"- {name}\n" for name in sorted(names)[:5]] + ["- ...\n"] * (len(names) > 5)
        return f"Feature names {title}:\n{''.join(lines)}" if names else ""

    details = listed("unseen at fit time", set(given) - set(expected))
    details += listed("seen at fit time, yet now missing", set(expected) - set(given))
    details = details or "Feature names must be in the same order as they were in fit.\n"
    return f"The feature names should match those that were passed during fit.\n{details}"
