"""Each tool at its best settings. A contender imports and prepares, and returns the timed call."""

import os
import shutil

import dask.array as da
import numpy as np
import zarr
from threadpoolctl import threadpool_limits
from workloads import K, load_whole

LIMIT = "1GB"


def import_all_of_ours():
    import pkgutil

    import pca_dask

    for module in pkgutil.walk_packages(pca_dask.__path__, "pca_dask."):
        if module.name.split(".")[1] in ("engine", "estimators", "api", "readers"):
            try:
                __import__(module.name)
            except ImportError:  # an optional reader
                continue
    return pca_dask


def ours(path, opener=lambda path: path, **options):
    pca = import_all_of_ours().PCA(K, memory_limit=LIMIT, **options)
    return lambda: pca.fit(opener(path)).explained_variance_


def dask_ml(path, **options):
    from dask_ml.decomposition import PCA

    threadpool_limits(1)
    return lambda: PCA(K, random_state=0, **options).fit(da.from_zarr(path)).explained_variance_


def scanpy(path):
    import anndata
    import scanpy

    def fit(x):
        data = anndata.AnnData(x)
        scanpy.pp.pca(data, n_comps=K, svd_solver="covariance_eigh")
        return data.uns["pca"]["variance"]

    store = zarr.open(path, mode="r")
    if isinstance(store, zarr.Array):
        lazy, warm_up = da.from_zarr, da.from_zarr(path)[:200]
    else:

        def lazy(path):
            matrix = zarr.open(path, mode="r")["X"]
            return anndata.experimental.read_elem_lazy(matrix, chunks=(20_000, -1))

        warm_up = lazy(path)[:2000]
    threadpool_limits(1)
    fit(warm_up)  # compiles its Numba kernels
    return lambda: fit(lazy(path))


def scikit_learn(path, copy=False):
    import anndata  # noqa: F401
    from sklearn.decomposition import PCA

    return lambda: PCA(K, random_state=0, copy=copy).fit(load_whole(path)).explained_variance_


def _fed_by_chunks(model, path):
    def feed():
        store = zarr.open_array(path, mode="r")
        for start in range(0, store.shape[0], store.chunks[0]):
            model.partial_fit(store[start : start + store.chunks[0]])
        return model.explained_variance_

    return feed


def ours_incremental(path):
    return _fed_by_chunks(import_all_of_ours().IncrementalPCA(K, memory_limit=LIMIT), path)


def scikit_learn_incremental(path):
    from sklearn.decomposition import IncrementalPCA

    return _fed_by_chunks(IncrementalPCA(K, copy=False), path)


def _timed_write(path, write):
    out = path.with_name("scores.zarr")
    shutil.rmtree(out, ignore_errors=True)
    os.sync()
    return lambda: write(out)


def ours_transform(path):
    pca_dask = import_all_of_ours()
    pca = pca_dask.PCA(K, memory_limit=LIMIT).fit(zarr.open(path, mode="r")[:2000])
    return _timed_write(path, lambda out: pca_dask.to_zarr(pca.transform(path), out))


def dask_ml_transform(path):
    from dask_ml.decomposition import PCA

    pca = PCA(K).fit(da.from_zarr(path)[:2000])
    threadpool_limits(1)
    return _timed_write(path, lambda out: pca.transform(da.from_zarr(path)).to_zarr(out) and None)


CONTENDERS = {
    "pca_dask": ours,
    "pca_dask, tsqr": lambda path: ours(path, svd_solver="tsqr"),
    "pca_dask, from_zarr": lambda path: ours(path, da.from_zarr),
    "pca_dask, any Dask array": lambda path: ours(
        path, lambda p: da.from_zarr(p).map_blocks(np.asarray)
    ),
    "pca_dask, transform": ours_transform,
    "dask-ml": dask_ml,
    "dask-ml, full": lambda path: dask_ml(path, svd_solver="full"),
    "dask-ml, transform": dask_ml_transform,
    "scanpy": scanpy,
    "scikit-learn": scikit_learn,
    "scikit-learn, copying": lambda path: scikit_learn(path, copy=True),
    "pca_dask, IncrementalPCA": ours_incremental,
    "scikit-learn, IncrementalPCA": scikit_learn_incremental,
    "pca_dask, checkpoint": lambda path: ours(path, checkpoint=path.with_name("checkpoint")),
}
