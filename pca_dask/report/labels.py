"""Where rows' labels come from, and the colouring that one look at all of them suggests."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from pca_dask.blocks import Array
from pca_dask.errors import DataError
from pca_dask.kernels.tiles import spans
from pca_dask.report.colouring import Census, Colouring, choose_colouring
from pca_dask.report.label_files import MappedLabels

COUNTED_AT_ONCE = 1 << 16


@dataclass(frozen=True)
class Labels:
    read: Callable[[slice], Array]  # it travels to the workers
    colouring: Colouring
    name: str | None = None

    def codes(self, rows: slice) -> Array:
        return self.colouring.encode(self.read(rows))


@dataclass(frozen=True)
class _Slices:
    values: Any

    def __call__(self, rows: slice) -> Array:
        return np.asarray(self.values[rows])


def check_labels(shape: tuple[int, ...], n_samples: int) -> None:
    if tuple(shape) != (n_samples,):
        raise DataError(
            f"There must be one label for each of the {n_samples:,} rows, but the labels have "
            f"shape {tuple(shape)}."
        )


def read_labels(read: Callable[[slice], Array], n_samples: int, name: str | None) -> Labels:
    parts = (Census.of(read(rows)) for rows in spans(n_samples, COUNTED_AT_ONCE))
    return Labels(read, choose_colouring(parts), name)


def given_labels(values: Any, n_samples: int, name: str | None = None) -> Labels:
    """From a list, a pandas or NumPy column, or an array on disk, which stays there."""
    if not hasattr(values, "store_path") and not isinstance(values, MappedLabels):
        is_lazy = hasattr(values, "__dask_graph__")  # a Dask array's name is its graph's key
        name = name or (None if is_lazy else getattr(values, "name", None))
        values = np.asarray(values)
    check_labels(values.shape, n_samples)
    return read_labels(_Slices(values), n_samples, None if name is None else str(name))
