"""Check sample and feature weights, and count the samples that they stand for."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np

from pca_dask.blocks import Array
from pca_dask.errors import DataError
from pca_dask.features import Coordinate, Features, check_coordinates
from pca_dask.readers.source import unmasked
from pca_dask.storage.locations import local_path, open_node


@dataclass(frozen=True)
class SampleWeights:
    values: Array  # divided by `unit`, so that they neither overflow nor underflow in float32
    unit: float
    n_samples: int
    dof: float


def _numbers(name: str, weights: Any) -> Array:
    """From an array of any kind, lazy ones included, or the path of a Zarr array or .npy file."""
    if isinstance(weights, str | os.PathLike):
        path = os.fspath(weights)
        is_npy = path.lower().endswith(".npy")
        weights = np.load(local_path(path), mmap_mode="r") if is_npy else open_node(path)
    try:
        values = unmasked(weights[...] if hasattr(weights, "store_path") else weights)
        if values.dtype.kind not in "biufO":
            raise ValueError(f"its type is {values.dtype}")
        return values.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise DataError(f"{name} must be an array of real numbers: {error}.") from error


def _checked(name: str, weights: Any, length: int, of: str) -> Array:
    values = _numbers(name, weights)
    values = np.full(length, values) if values.ndim == 0 else values
    if values.shape != (length,):
        raise DataError(f"{name} has shape {values.shape}, and the input has {length:,} {of}.")
    if (bad := np.flatnonzero(~(np.isfinite(values) & (values >= 0)))).size:
        raise DataError(f"{name}[{bad[0]}] is {values[bad[0]]}. Weights must be finite and >= 0.")
    if not values.any():
        raise DataError(f"{name} is all zero. At least one weight must be positive.")
    return values


def check_sample_weights(weights: Any, n_rows: int) -> SampleWeights:
    values = _checked("sample_weight", weights, n_rows, "rows")
    unit = float(4.0 ** np.ceil(np.log2(values.max()) / 2))
    scaled = values / unit
    if (values == np.rint(values)).all() and values.sum() < 2**53:
        return SampleWeights(scaled, unit, int(values.sum()), float(values.sum()) - 1)
    dof = scaled.sum() - scaled @ scaled / scaled.sum()  # NumPy's correction for `aweights`
    return SampleWeights(scaled, unit, int(np.count_nonzero(values)), float(dof * unit))


def check_feature_weights(weights: Any, features: Features | tuple[int, ...]) -> Array:
    """One for each feature: flat, by name, or in any shape that broadcasts to a sample's."""
    features = features if isinstance(features, Features) else Features(features)
    shape, size = features.shape, int(np.prod(features.shape))
    values = _numbers("feature_weights", _aligned(weights, features))
    if values.shape != (size,) and len(shape) > 1:
        try:
            values = np.broadcast_to(values, shape).ravel()
        except ValueError:
            raise DataError(
                f"feature_weights has shape {values.shape}, which does not broadcast to a "
                f"sample's shape, {shape}."
            ) from None
    return _checked("feature_weights", values, size, "features").copy()  # the model keeps it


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
