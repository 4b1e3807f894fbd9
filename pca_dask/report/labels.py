"""Where rows' labels come from, and the colouring that one look at all of them suggests."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from pca_dask.blocks import ROWS, Array
from pca_dask.errors import DataError
from pca_dask.kernels.tiles import spans
from pca_dask.readers.source import Source
from pca_dask.report.colouring import Census, Classes, Colouring, choose_colouring

Read: TypeAlias = Callable[[slice], Array]
_COUNTED_AT_ONCE = 1 << 14


@dataclass(frozen=True)
class Labels:
    reader: Callable[[], Read]  # it travels to the workers, and each lane calls it once
    colouring: Colouring
    name: str | None = None


@dataclass(frozen=True)
class _Sliced:
    values: Any

    def __call__(self) -> Read:
        return lambda rows: np.asarray(self.values[rows])


@dataclass(frozen=True)
class _Column:
    source: Source
    name: str

    def __call__(self) -> Read:
        read = self.source.label_reader()
        return lambda rows: np.asarray(read(rows)[self.name])


def check_labels(shape: tuple[int, ...], n_samples: int) -> None:
    if tuple(shape) != (n_samples,):
        raise DataError(
            f"There must be one label for each of the {n_samples:,} rows, but the labels have "
            f"shape {tuple(shape)}."
        )


def given_labels(values: Any, n_samples: int, name: str | None = None) -> Labels:
    """From anything that has a shape and can be sliced. What is on disk stays there."""
    check_labels(values.shape, n_samples)
    chunk = values.chunks[ROWS] if hasattr(values, "store_path") else 1
    return _surveyed(_Sliced(values), n_samples, chunk, name)


def label_columns(source: Source) -> list[str]:
    return list(source.label_reader()(slice(0, 1))) if source.layout.n_samples else []


def column_labels(source: Source, name: str) -> Labels:
    n_samples, chunk = source.layout.shape[ROWS], source.layout.chunk_shape[ROWS]
    return _surveyed(_Column(source, name), n_samples, chunk, name)


def likely_labels(source: Source) -> Labels | None:
    """The first of the input's label columns that sorts its rows into a few classes, or time."""
    n_samples = source.layout.shape[ROWS]
    head = min(n_samples, 1000)
    columns = {name: np.asarray(v) for name, v in source.label_reader()(slice(0, head)).items()}
    for name, values in columns.items():
        if _is_few(choose_colouring(censuses(values)), head):
            labels = column_labels(source, name)
            if _is_few(labels.colouring, n_samples, least=2):
                return labels
    times = (name for name, values in columns.items() if values.dtype.kind == "M")
    return next((column_labels(source, name) for name in times), None)


def _is_few(colouring: Colouring, n_samples: int, least: int = 0) -> bool:
    if not isinstance(colouring, Classes) or colouring.n_others:
        return False
    return least <= len(colouring.names) < n_samples


def censuses(labels: Array) -> Iterator[Census]:
    return (Census.of(labels[rows]) for rows in spans(len(labels), _COUNTED_AT_ONCE))


def _surveyed(reader: Callable[[], Read], n_samples: int, chunk: int, name: str | None) -> Labels:
    read, step = reader(), chunk * max(1, 4 * _COUNTED_AT_ONCE // chunk)
    bands = (slice(start, min(start + step, n_samples)) for start in range(0, n_samples, step))
    parts = (census for band in bands for census in censuses(read(band)))
    return Labels(reader, choose_colouring(parts), name)
