"""Check sample and feature weights, and count the samples that they stand for."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pca_dask.blocks import Array
from pca_dask.errors import DataError


@dataclass(frozen=True)
class SampleWeights:
    values: Array  # divided by `unit`, so that they neither overflow nor underflow in float32
    unit: float
    n_samples: int
    dof: float


def _checked(name: str, weights: Any, length: int, of: str) -> Array:
    values = np.asarray(weights[:] if hasattr(weights, "store_path") else weights, np.float64)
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


def check_feature_weights(weights: Any, shape: tuple[int, ...]) -> Array:
    """One for each feature, flat or in any shape that broadcasts to a sample's."""
    values, size = np.asarray(weights, np.float64), int(np.prod(shape))
    if values.shape != (size,) and len(shape) > 1:
        try:
            values = np.broadcast_to(values, shape).ravel()
        except ValueError:
            raise DataError(
                f"feature_weights has shape {values.shape}, which does not broadcast to a "
                f"sample's shape, {shape}."
            ) from None
    return _checked("feature_weights", values, size, "features")
