"""The scikit-learn faces of the library. They hold no numerical logic."""

from typing import Any

from pca_dask.errors import StorageError
from pca_dask.estimators.ccipca import CCIPCA
from pca_dask.estimators.incremental_pca import IncrementalPCA
from pca_dask.estimators.pca import PCA
from pca_dask.estimators.truncated_svd import TruncatedSVD
from pca_dask.storage.model_file import SavedModel

_SAVED_AS: dict[str, Any] = {
    cls.__name__: cls for cls in (PCA, TruncatedSVD, IncrementalPCA, CCIPCA)
}


def restore(saved: SavedModel) -> Any:
    if saved.estimator not in _SAVED_AS:
        raise StorageError(
            f"The model is of an unknown kind, {saved.estimator!r}. Upgrade pca_dask."
        )
    return _SAVED_AS[saved.estimator].from_saved(saved)
