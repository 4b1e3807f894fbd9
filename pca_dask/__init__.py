"""Principal component analysis for matrices larger than memory, on Dask and Zarr."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from pca_dask.errors import (
    AccuracyError,
    BudgetError,
    ConvergenceWarning,
    DataError,
    InputWarning,
    StorageError,
)
from pca_dask.version import __version__

if TYPE_CHECKING:
    from pca_dask.api import load, open, progress, to_table, to_zarr
    from pca_dask.estimators.ccipca import CCIPCA
    from pca_dask.estimators.feature_selector import FeatureSelector
    from pca_dask.estimators.incremental_pca import IncrementalPCA
    from pca_dask.estimators.pca import PCA
    from pca_dask.estimators.single_cell import annotate
    from pca_dask.estimators.tfidf import Tfidf
    from pca_dask.estimators.truncated_svd import TruncatedSVD

# Imported on first use, so that the command line does not wait for scikit-learn.
_HOMES = {
    "CCIPCA": "estimators.ccipca",
    "FeatureSelector": "estimators.feature_selector",
    "IncrementalPCA": "estimators.incremental_pca",
    "PCA": "estimators.pca",
    "Tfidf": "estimators.tfidf",
    "TruncatedSVD": "estimators.truncated_svd",
    "annotate": "estimators.single_cell",
    "load": "api",
    "open": "api",
    "progress": "api",
    "to_table": "api",
    "to_zarr": "api",
}

__all__ = [
    "CCIPCA",
    "PCA",
    "AccuracyError",
    "BudgetError",
    "ConvergenceWarning",
    "DataError",
    "FeatureSelector",
    "IncrementalPCA",
    "InputWarning",
    "StorageError",
    "Tfidf",
    "TruncatedSVD",
    "__version__",
    "annotate",
    "load",
    "open",
    "progress",
    "to_table",
    "to_zarr",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'pca_dask' has no attribute {name!r}")
    return getattr(import_module(f"pca_dask.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
