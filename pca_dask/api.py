"""The functions of the public interface."""

import contextlib
import os
from collections.abc import Iterator
from typing import Any

import numpy as np

from pca_dask.engine.progress import Listener, listening
from pca_dask.engine.progress_bar import ProgressBar
from pca_dask.features import Features
from pca_dask.fitting.export import Chunks, default_rows, export
from pca_dask.readers import open_noisily, open_source
from pca_dask.readers.lazy import as_dask
from pca_dask.readers.options import ReadOptions
from pca_dask.storage.destination import check_destination

Location = str | os.PathLike[str]


def open(source: Any, **options: Any) -> Any:
    """Open input as a lazy Dask array that every estimator reads at full speed.

    Parameters
    ----------
    source
        A path or URL, or any other input that `fit` takes.
    key : str, optional
        Which array, where the input holds several.
    fill_absent : bool
        Read rows that have no stored chunk as the fill value, instead of refusing them.
    storage_options : dict, optional
        Passed to fsspec.
    """
    opened = open_noisily(source, ReadOptions(**options))
    if opened.layout.has_graph:
        return source
    return as_dask(opened, "open", default_rows(opened.layout, 32e6, 256e6))


def to_zarr(
    array: Any,
    path: Location,
    *,
    overwrite: bool = False,
    chunks: Chunks = None,
    shards: Chunks = None,
    memory_limit: str | float | None = None,
) -> None:
    """Write an array as checksummed Zarr, all or nothing.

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
    """
    source = None if getattr(array, "ndim", None) == 1 else open_source(array)
    if source is None:
        source = open_source(array[:, np.newaxis])
        source.features = Features(())
    destination = check_destination(path, "array", overwrite=overwrite, inputs=source.paths)
    export(source, destination, chunks=chunks, shards=shards, memory_limit=memory_limit)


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
    with contextlib.closing(ProgressBar()) as bar, listening(listener or bar):
        yield
