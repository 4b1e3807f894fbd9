"""Dask DataFrames: one Dask array to fit, and partition by partition where labels are wanted."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from pca_dask.readers.columns import Choice
from pca_dask.readers.dask_array import DaskSource
from pca_dask.readers.frames import FrameSource, choose_from, matrix_dtype, numbers_of, only_counts
from pca_dask.readers.lazy import attach, attached
from pca_dask.readers.options import ReadOptions
from pca_dask.readers.source import Source


def open_dask_frame(frame: Any, options: ReadOptions) -> Source:
    if (opened := attached(frame)) and options.columns is options.exclude is None:
        return opened  # type: ignore[no-any-return]
    choice = choose_from(frame, options)
    # Floats, since a later partition of an integer column may hold NaN or fractions.
    dtype = np.dtype(np.float32 if matrix_dtype(frame, choice) == "f" else np.float64)
    meta = np.empty((0, len(choice.positions)), dtype)
    source = DaskSource(frame.map_partitions(numbers_of, choice.positions, dtype, meta=meta))
    source.parts = partial(_partitions, frame, choice, dtype)
    return choice.describe(source)


def _partitions(frame: Any, choice: Choice, dtype: np.dtype[Any]) -> Iterator[Source]:
    """Numbers and labels come from one computation: a shuffle orders rows anew each time."""
    has_index = None
    for partition in frame.to_delayed():
        if len(part := partition.compute()):
            has_index = not only_counts(part.index) if has_index is None else has_index
            yield FrameSource(part, choice, dtype, has_index=has_index)
    if has_index is None:
        yield FrameSource(part, choice, dtype, has_index=False)


def chosen_frame(frame: Any, options: ReadOptions, opened: Source) -> Any:
    """A Dask DataFrame of the features alone, as floats, that remembers its labels."""
    choices = choose_from(frame, options).positions, opened.layout.dtype
    chosen = frame.map_partitions(_as_floats, *choices, meta=_as_floats(frame._meta, *choices))
    return attach(chosen, opened)


def _as_floats(part: Any, positions: Sequence[int], dtype: np.dtype[Any]) -> Any:
    values = numbers_of(part, positions, dtype)
    return pd.DataFrame(values, part.index, part.columns[list(positions)])
