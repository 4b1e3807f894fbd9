"""The functions of the public interface."""

import contextlib
import os
from collections.abc import Iterator
from typing import Any

import numpy as np

from pca_dask.engine.progress import Listener, listening
from pca_dask.features import Features
from pca_dask.fitting.export import Chunks, default_rows, export
from pca_dask.readers import comes_from, open_noisily, open_source
from pca_dask.readers.lazy import as_dask
from pca_dask.readers.options import ReadOptions
from pca_dask.readers.source import Source
from pca_dask.readers.xarrays import chosen_array
from pca_dask.storage.destination import check_destination
from pca_dask.storage.table_file import check_table_path

Location = str | os.PathLike[str]


def open(source: Any, **options: Any) -> Any:
    """Open input as a lazy Dask array that every estimator reads at full speed.

    Parameters
    ----------
    source
        A path, a pattern, a list of paths or a URL, or any other input that `fit` takes. An xarray
        object gives a DataArray, and a Dask DataFrame a Dask DataFrame, so that they keep their
        labels.
    key : str, optional
        Which array, variable or layer, where the input holds several.
    sample_dim : str, optional
        The dimension of a field that counts samples. The default is the first.
    columns, exclude : list of str, optional
        The columns of a table that are features, or that are not.
    header : bool, optional
        Whether a CSV file's first row holds names. The default is to tell from the file.
    separator, decimal : str, optional
        Those of a CSV file. The default is to tell from the file.
    fill_absent : bool
        Read rows that have no stored chunk as the fill value, instead of refusing them.
    storage_options : dict, optional
        Passed to fsspec.
    """
    chosen = ReadOptions(**options)
    if comes_from(source, "xarray"):
        return chosen_array(source, chosen)
    opened = open_noisily(source, chosen)
    if opened.layout.has_graph and hasattr(source, "columns"):
        from pca_dask.readers.dask_frames import chosen_frame

        return chosen_frame(source, chosen, opened)
    if opened.layout.has_graph:
        return source
    return as_dask(opened, "open", default_rows(opened.layout, 32e6, 256e6))


def _to_write(array: Any) -> Source:
    if getattr(array, "ndim", None) != 1:
        return open_noisily(array)
    vector = array.values if hasattr(array, "iloc") else getattr(array, "variable", array)
    source = open_source((vector.data if comes_from(vector, "xarray") else vector)[:, np.newaxis])
    source.features = Features(())
    return source


def to_zarr(
    array: Any,
    path: Location,
    *,
    overwrite: bool = False,
    chunks: Chunks = None,
    shards: Chunks = None,
    memory_limit: str | float | None = None,
    storage_options: dict[str, Any] | None = None,
) -> None:
    """Write an array as checksummed Zarr at a path or URL, all or nothing.

    Parameters
    ----------
    array
        A Dask or NumPy array, usually scores, or any other input that `fit` takes.
    overwrite
        Replace an array that pca_dask wrote. Anything else at `path` is never touched.
    chunks, shards
        A shape, or a number of rows. The default chunks follow the input's.
    memory_limit
        The default is that of the estimator that made `array`, or half of the free memory.
    storage_options
        Passed to fsspec. At a URL, finished output is never overwritten.
    """
    source = _to_write(array)
    destination = check_destination(
        path, "array", overwrite=overwrite, inputs=source.paths, storage_options=storage_options
    )
    export(source, destination, chunks=chunks, shards=shards, memory_limit=memory_limit)


def to_table(
    array: Any, path: Location, *, overwrite: bool = False, memory_limit: str | float | None = None
) -> None:
    """Write scores as .parquet, .csv or .tsv, all or nothing.

    The lazy scores of a file bring its row labels with them, and a DataArray its coordinates.
    `overwrite` and `memory_limit` are as for `to_zarr`.
    """
    from pca_dask.fitting.export_table import export_table

    source = _to_write(array)
    destination = check_table_path(path, overwrite=overwrite, inputs=source.paths)
    export_table(source, destination, memory_limit=memory_limit)


def load(path: Location, *, storage_options: dict[str, Any] | None = None) -> Any:
    """Load a saved model as the estimator that saved it. No code in the file is ever run."""
    from pca_dask.estimators import restore
    from pca_dask.storage.model_file import load_model

    return restore(load_model(os.fspath(path), storage_options))


@contextlib.contextmanager
def progress(listener: Listener | None = None) -> Iterator[None]:
    """Show a progress bar for the fits and writes in a `with` block, or call `listener`.

    The listener gets an object with `stage`, `done_bytes`, `total_bytes` and `finished`. It may
    be called from any thread, but never from two at once.
    """
    from pca_dask.engine.progress_bar import ProgressBar

    with contextlib.closing(ProgressBar()) as bar, listening(listener or bar):
        yield
