"""Put a PCA into an AnnData where scanpy looks for one."""

from typing import Any

import numpy as np

from pca_dask.blocks import Array, is_sparse
from pca_dask.errors import DataError
from pca_dask.estimators.pca import PCA
from pca_dask.readers import open_noisily
from pca_dask.readers.lazy import as_dask
from pca_dask.readers.options import ReadOptions

_HIGHLY_VARIABLE = "highly_variable"
_BAND_BYTES = 32e6


def annotate(
    adata: Any,
    n_components: int | float | str | None = None,
    *,
    layer: str | None = None,
    mask_var: Any = _HIGHLY_VARIABLE,
    key_added: str | None = None,
    **options: Any,
) -> PCA:
    """Fit and return a PCA, and fill `obsm`, `varm` and `uns` as `scanpy.pp.pca` does.

    Parameters
    ----------
    adata
        In memory, backed, or with a Dask array as its matrix. Only the scores are loaded.
    n_components
        As in `PCA`, but the default is 50, or one less than the smaller dimension.
    layer
        Use this layer instead of `X`.
    mask_var
        The genes to use: a boolean array, the name of such a column of `var`, or None for all.
        The default is the highly variable ones, if they are marked. The returned model takes
        those genes only.
    key_added
        Store everything under this key, instead of "X_pca", "PCs" and "pca".
    options
        Passed to `PCA`, such as `standardize` or `memory_limit`.
    """
    mask = _mask(adata, mask_var)
    matrix = _matrix(adata, layer, mask)
    if n_components is None:
        n_components = max(min(50, adata.n_obs - 1, int(mask.sum()) - 1), 1)
    pca = PCA(n_components, **options)
    scores = np.asarray(pca.fit_transform(matrix))
    loadings = np.zeros((adata.n_vars, pca.n_components_), pca.components_.dtype)
    loadings[mask] = pca.components_.T
    adata.obsm[key_added or "X_pca"], adata.varm[key_added or "PCs"] = scores, loadings
    named = mask_var if isinstance(mask_var, str) and mask_var in adata.var else None
    given = {"zero_center": True, "mask_var": named, "layer": layer}
    adata.uns[key_added or "pca"] = {
        "params": {name: value for name, value in given.items() if value is not None},
        "variance": pca.explained_variance_,
        "variance_ratio": pca.explained_variance_ratio_,
    }
    return pca


def _mask(adata: Any, mask_var: Any) -> Array:
    if isinstance(mask_var, str):
        if mask_var not in adata.var and mask_var != _HIGHLY_VARIABLE:
            raise DataError(f"adata.var has no column {mask_var!r} to use as mask_var.")
        mask_var = adata.var.get(mask_var)
    mask = np.ones(adata.n_vars, bool) if mask_var is None else np.asarray(mask_var)
    if mask.dtype != bool or mask.shape != (adata.n_vars,):
        raise DataError(f"mask_var must be True or False for each of the {adata.n_vars} genes.")
    return mask


def _matrix(adata: Any, layer: str | None, mask: Array) -> Any:
    if layer is not None and layer not in adata.layers:
        raise DataError(f"adata has no layer {layer!r}. It has: {list(adata.layers)}.")
    if mask.all():
        return open_noisily(adata, ReadOptions(key=f"layers/{layer}" if layer else "X"))
    matrix = adata.layers[layer] if layer else adata.X
    if not (isinstance(matrix, np.ndarray) or is_sparse(matrix) or hasattr(matrix, "dask")):
        source = _matrix(adata, layer, np.ones_like(mask))  # on disk
        matrix = as_dask(source, "genes", max(int(_BAND_BYTES / source.layout.band_bytes(0, 1)), 1))
    return matrix[:, np.flatnonzero(mask)]
