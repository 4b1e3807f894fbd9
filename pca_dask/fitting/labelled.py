"""Results as xarray's DataArrays, with the dimensions and coordinates that they belong on."""

from typing import Any

import numpy as np

from pca_dask.features import COMPONENT, Features
from pca_dask.readers.extras import require


def along_samples(values: Any, given: Any, features: Features | None = None) -> Any:
    """One result for each sample of the DataArray `given`: a field, scores or a number."""
    sample_dim = given.dims[0]
    coords = {n: c.variable for n, c in given.coords.items() if c.dims == (sample_dim,)}
    if features is not None:
        return as_field(values, features, (sample_dim,), coords)
    dims = (sample_dim, COMPONENT)[: values.ndim]
    if values.ndim == 2:
        coords[COMPONENT] = np.arange(values.shape[1])
    return _xarray().DataArray(values, coords, dims).rename(None)


def as_field(values: Any, features: Features, leading: tuple[Any, ...], coords: Any) -> Any:
    """`values` has the `leading` dimensions, and then the shape of a sample."""
    dims = features.dims or tuple(f"dim_{i + 1}" for i in range(len(features.shape)))
    sizes = dict(zip(dims, features.shape, strict=True))
    over_features = {
        c.name: (c.dims, c.values.reshape([sizes[dim] for dim in c.dims]), dict(c.attributes))
        for c in features.coordinates
    }
    field = _xarray().DataArray(values, coords | over_features, (*leading, *dims))
    return field.rename(None)  # or it would take a Dask array's name


def _xarray() -> Any:
    return require("xarray", "netcdf", "A result with coordinates")
