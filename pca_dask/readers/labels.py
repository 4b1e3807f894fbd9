"""Class labels of any type, read in parts and held as one or two bytes a row."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from pca_dask.blocks import Array
from pca_dask.errors import DataError
from pca_dask.kernels.tiles import spans

MOST_CLASSES = 1 << 16
RUN = 1 << 16  # labels that are worked on at once
_GAPS = "y has NaN, None or a masked label. Drop those rows, or give them a class of their own."


@dataclass(frozen=True)
class Labels:
    classes: Array  # sorted
    codes: Array  # each row's index into the classes
    counts: Array


def open_labels(y: Any) -> Any:
    """A NumPy, pandas, Dask or Zarr array of one label a row. Nothing lazy is read yet."""
    if y is None:
        raise DataError("Selecting features requires y to be passed, but the target y is None.")
    if isinstance(y, str | os.PathLike):
        from pca_dask.storage.locations import open_node

        y = open_node(os.fspath(y))
        if not hasattr(y, "shape"):
            raise DataError(f"y is a Zarr group. Name one of its arrays: {sorted(y.array_keys())}.")
    if hasattr(y, "to_dask_array"):
        y = (
            y if isinstance(getattr(y, "dtype", None), np.dtype) else y.astype(object)
        ).to_dask_array()
    elif hasattr(y, "coords"):  # xarray
        y = y.data
    elif hasattr(y, "iloc") and y.ndim == 1:  # pandas' strings become objects a run at a time
        y = y.array
    if not any(hasattr(y, mark) for mark in ("__dask_graph__", "store_path", "factorize")):
        y = y if isinstance(y, np.ndarray) else np.asarray(y, _list_dtype(y))
    if y.ndim == 0 or y.shape[1:] not in ((), (1,)):
        raise DataError(f"y must have one class label for each row, but its shape is {y.shape}.")
    return y


def _list_dtype(y: Any) -> Any:
    """NumPy would turn a NaN among strings into the class "nan"."""
    return (
        object
        if isinstance(y, list | tuple)
        and any(label != label for label in y if isinstance(label, float))
        else None
    )


def read_labels(y: Any, n_rows: int) -> Labels:
    """`y` comes from `open_labels`."""
    if y.shape[0] == y.shape[0]:  # or it is unknown until read
        _check_length(y.shape[0], n_rows)
    parts, classes = [], None
    for found, codes in _coded_parts(y):
        classes = found if classes is None else _distinct(np.concatenate([classes, found]))
        parts.append((found, codes))
    _check_length(sum(len(codes) for _, codes in parts), n_rows)
    assert classes is not None
    if len(classes) < 2:
        raise DataError(
            f"y has only 1 class, {classes.tolist()[0]!r}, so no feature can tell classes apart. "
            "Pass rows of at least two classes."
        )
    counts, dtype = np.zeros(len(classes), np.int64), np.min_scalar_type(len(classes) - 1)
    for index, (found, codes) in enumerate(parts):
        places = np.searchsorted(classes, found)
        counts[places] += np.bincount(codes, minlength=len(found))
        parts[index] = found, places.astype(dtype)[codes]
    return Labels(classes, np.concatenate([codes for _, codes in parts]), counts)


def _check_length(length: int, n_rows: int) -> None:
    if length != n_rows:
        raise DataError(
            f"y has {length:,} labels, and X has {n_rows:,} rows. Give one label a row."
        )


def _coded_parts(y: Any) -> Iterator[tuple[Array, Array]]:
    if hasattr(y, "__dask_graph__"):
        from pca_dask.readers.dask_stages import require_order

        require_order(y, "y")
        y = y if y.ndim == 1 else y[:, 0]
        boxes = y.map_blocks(_boxed, chunks=(1,), meta=np.empty(0, object)).compute()
        return (part for box in boxes for part in box)
    step = max(RUN, y.chunks[0]) if hasattr(y, "store_path") else y.shape[0]
    return (part for rows in spans(y.shape[0], step) for part in _coded_runs(y[rows]))


def _boxed(block: Any) -> Array:
    """Each Dask block is coded where it is, so that its strings never gather in one process."""
    box = np.empty(1, object)
    box[0] = list(_coded_runs(block))
    return box


def _coded_runs(labels: Any) -> Iterator[tuple[Array, Array]]:
    for rows in spans(len(labels), RUN):
        if np.ma.is_masked(labels[rows]):
            raise DataError(_GAPS)
        run = np.asarray(labels[rows]).ravel()
        found = _distinct(run)
        if found.dtype.kind in "OT":  # sorting or searching strings costs far more than hashing
            places = {label: place for place, label in enumerate(found.tolist())}
            codes = np.fromiter(map(places.__getitem__, run.tolist()), np.intp, len(run))
        else:
            codes = np.searchsorted(found, run)
        yield found, codes.astype(np.min_scalar_type(len(found) - 1))


def _is_gap(label: Any) -> bool:
    """pandas' NA is neither equal to itself nor unequal."""
    return label is None or not isinstance(same := label == label, bool | np.bool_) or not same


def _distinct(labels: Array) -> Array:
    if labels.dtype.kind in "OT":
        unsorted = set(labels.tolist())
        if any(map(_is_gap, unsorted)):
            raise DataError(_GAPS)
        try:
            found = np.array(sorted(unsorted), object)
        except TypeError:
            raise DataError("y mixes strings and numbers. Convert it to one type.") from None
        numbers = np.array([label for label in unsorted if isinstance(label, float)])
    else:
        found = np.unique(labels)
        if (found != found).any():
            raise DataError(_GAPS)
        numbers = found if found.dtype.kind == "f" else np.empty(0)
    if not (np.isfinite(numbers) & (numbers == np.rint(numbers))).all():
        raise DataError(
            "Unknown label type: y holds continuous values, not classes. Cut it into classes first."
        )
    if len(found) > MOST_CLASSES:
        raise DataError(f"y has over {MOST_CLASSES:,} classes. Pass class labels, not row names.")
    return found
