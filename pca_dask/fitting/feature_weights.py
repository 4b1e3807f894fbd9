"""Feature weights, from any form to one number for each feature."""

import math
import os
from typing import Any

import numpy as np

from pca_dask.blocks import Array
from pca_dask.errors import DataError
from pca_dask.features import Coordinate, Features, check_coordinates
from pca_dask.fitting.sample_weights import check_weights
from pca_dask.kernels.tiles import dense
from pca_dask.readers.source import unmasked
from pca_dask.readers.vectors import open_vector


def check_feature_weights(weights: Any, features: Features | tuple[int, ...]) -> Array:
    """One for each feature: flat, by name, or in any shape that broadcasts to a sample's."""
    features = features if isinstance(features, Features) else Features(features)
    shape, size = features.shape, math.prod(features.shape)
    if isinstance(weights, str | os.PathLike):
        weights = _read(weights, features)
    values = _numbers(_aligned(weights, features))
    values = np.full(size, values) if values.ndim == 0 else values
    if values.shape != (size,) and len(shape) > 1:
        try:
            values = np.broadcast_to(values, shape).ravel()
        except ValueError:
            raise DataError(
                f"feature_weights has shape {values.shape}, which does not broadcast to a "
                f"sample's shape, {shape}."
            ) from None
    if values.shape != (size,):
        raise DataError(
            f"feature_weights has shape {values.shape}, and the input has {size:,} features."
        )
    check_weights("feature_weights", values)
    if not values.any():
        raise DataError("feature_weights is all zero. At least one weight must be positive.")
    return values.copy()  # the model keeps it


def _read(path: Any, features: Features) -> Any:
    """An array as it is stored, or a table's weights by the names beside or above them."""
    source = open_vector(path)
    (n, d), found = source.layout.shape, source.features
    values = dense(source.reader()(slice(0, n), slice(0, d))).reshape(n, *found.shape)
    if features.names and found.names and n == 1 < d:
        return dict(zip(found.names, values[0], strict=True))
    if features.names and found.labels and d == 1:
        labels, known = source.label_reader()(slice(0, n)).values(), set(features.names)
        columns = [[str(name).strip() for name in column] for column in labels]
        names = max(columns, key=lambda column: len(known.intersection(column)))
        if known.intersection(names) or names != list(map(str, range(n))):  # or a saved index
            return dict(zip(names, values[:, 0], strict=True))
    return values.ravel() if values.size == math.prod(features.shape) in (n, d) else values


def _numbers(weights: Any) -> Array:
    try:
        values = unmasked(weights[...] if hasattr(weights, "store_path") else weights)
        if values.dtype.kind not in "biufO":
            raise ValueError(f"its type is {values.dtype}")
        return values.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise DataError(f"feature_weights must be an array of real numbers: {error}.") from error


def _aligned(weights: Any, features: Features) -> Any:
    """A DataArray goes by its dimensions, and a dict or Series by the names of the features."""
    if hasattr(weights, "coords") and features.dims:
        if extra := set(weights.dims) - set(features.dims):
            raise DataError(f"feature_weights has dimensions that a sample lacks: {sorted(extra)}.")
        axes = (weights[dim] for dim in weights.dims if dim in weights.coords)
        given = (Coordinate.of(axis.name, axis.dims, axis.values, {}) for axis in axes)
        check_coordinates(features.coordinates, tuple(given), "feature_weights", "the input")
        return weights.variable.set_dims(features.dims).transpose(*features.dims).values
    is_keyed = hasattr(weights, "keys") and not hasattr(weights, "store_path")
    if is_keyed and features.names and all(isinstance(key, str) for key in weights.keys()):  # noqa: SIM118
        if lacking := [name for name in features.names if name not in weights]:
            raise DataError(f"feature_weights has no weight for {lacking[0]!r}.")
        return [weights[name] for name in features.names]
    return weights
