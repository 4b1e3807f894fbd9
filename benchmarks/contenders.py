"""Each tool at its best settings, by task. A tool prepares, times a call and checks the result."""

import contextlib
import json
import pkgutil
from functools import partial
from importlib import import_module
from pathlib import Path

import anndata
import numpy as np
import scipy.linalg
import zarr
from answers import true_variances, weights
from job import Job, Run
from measure import measured_python
from sklearn import decomposition, feature_selection, impute, preprocessing
from sklearn.feature_extraction.text import TfidfTransformer
from threadpoolctl import threadpool_limits
from workloads import CODECS, PLANTED, gappy_chunks, labels

import pca_dask

OURS = "pca_dask"


def import_all_of_ours():
    for module in pkgutil.walk_packages(pca_dask.__path__, "pca_dask."):
        if module.name.split(".")[1] in ("engine", "estimators", "api", "readers", "plot"):
            with contextlib.suppress(ImportError):  # an optional extra
                import_module(module.name)
    return pca_dask


def _fitted(job: Job, fit, variances=lambda model: model.explained_variance_) -> Run:
    model, seconds, peak = job.timed(fit)
    found = variances(model)
    route = getattr(model, "solver_", ""), getattr(model, "n_passes_", 1), len(found)
    return Run(seconds, peak, job.error(found), *route)


def _float_rows(job: Job):
    """The Dask peers need blocks of whole rows, and would overflow on integers."""
    x = job.lazy()
    return x.rechunk({1: -1}).astype(np.result_type(x.dtype, np.float32))


# PCA


def fit(job: Job) -> Run:
    settings = job.settings | ({"checkpoint": job.out} if "checkpoint" in job.settings else {})
    pca = pca_dask.PCA(job.problem.k, standardize=job.problem.standardize, **settings)
    weight = weights(job.workload.rows) if job.problem.weighted else None
    job.on_workers(import_all_of_ours)
    return _fitted(job, lambda: pca.fit(job.source(), sample_weight=weight))


def scikit_learn(job: Job, least_type=None, **options) -> Run:
    def fit():
        x = job.whole()
        if least_type:
            x = x.astype(np.result_type(x.dtype, least_type), copy=False)
        if job.workload.values is gappy_chunks:
            x = impute.SimpleImputer(copy=False).fit_transform(x)
        if job.problem.standardize:
            x = preprocessing.StandardScaler(copy=False).fit_transform(x)
        return decomposition.PCA(job.problem.k, random_state=0, **options).fit(x)

    return _fitted(job, fit)


def scikit_learn_exact(job: Job) -> Run:
    """The quickest settings that are as accurate as pca_dask's defaults."""
    narrow = job.workload.columns <= min(job.workload.rows, 3000) and not job.workload.density
    solver = "covariance_eigh" if narrow else "arpack"
    return scikit_learn(job, np.float64, svd_solver=solver, copy=job.via == "memory")


def numpy_weighted(job: Job) -> Run:
    """No peer's PCA takes weights."""

    def fit():
        return scipy.linalg.eigh(np.cov(job.whole().T, fweights=weights(job.workload.rows)))

    return _fitted(job, fit, lambda pairs: pairs[0][::-1][: job.problem.k])


def dask_ml(job: Job, **options) -> Run:
    pca = import_module("dask_ml.decomposition").PCA(job.problem.k, random_state=0, **options)
    threadpool_limits(1)
    return _fitted(job, lambda: pca.fit(_float_rows(job)))


def scanpy(job: Job) -> Run:
    def fit(x):
        data = anndata.AnnData(x)
        import_module("scanpy").pp.pca(data, job.problem.k, svd_solver="covariance_eigh")
        return data.uns["pca"]["variance"]

    threadpool_limits(1)
    job.on_workers(partial(import_module, "scanpy"))
    fit(_float_rows(job)[:2000])  # compiles its Numba kernels
    return _fitted(job, lambda: fit(_float_rows(job)), np.asarray)


# The command line, as a whole process


def command(job: Job) -> Run:
    options = ["-k", job.problem.k, "--memory-limit", job.settings["memory_limit"], "--json"]
    options += ["--scores", job.out] * job.problem.scores
    output, seconds, peak = measured_python("-m", "pca_dask", "fit", job.path, *options)
    result = json.loads(output)
    route = result["solver"], result["n_passes"], job.problem.k
    return Run(seconds, peak, job.error(result["explained_variance"]), *route)


def script(job: Job) -> Run:
    arguments = job.path, job.problem.k, *[job.out] * job.problem.scores
    output, seconds, peak = measured_python(Path(__file__).with_name("peer_script.py"), *arguments)
    return Run(seconds, peak, job.error(json.loads(output)))


# TruncatedSVD and streams


def _squared_singular_values(job: Job, fit) -> Run:
    return _fitted(job, fit, lambda svd: svd.singular_values_**2 / (job.workload.rows - 1))


def truncated(job: Job) -> Run:
    svd = pca_dask.TruncatedSVD(job.problem.k, **job.settings)
    return _squared_singular_values(job, lambda: svd.fit(job.source()))


def scikit_learn_truncated(job: Job, **options) -> Run:
    svd = decomposition.TruncatedSVD(job.problem.k, random_state=0, **options)
    return _squared_singular_values(job, lambda: svd.fit(job.whole()))


def _fed_by_chunks(job: Job, model) -> Run:
    def feed():
        store = job.lazy() if job.via == "from_zarr" else zarr.open_array(job.path, mode="r")
        step = job.workload.chunk_rows
        for start in range(0, store.shape[0], step):
            model.partial_fit(store[start : start + step])
        return model.explained_variance_  # pca_dask decomposes only when asked

    return _fitted(job, feed, np.asarray)._replace(method="exact", components=job.problem.k)


def _approximated(job: Job, fit) -> Run:
    """The error is the share of the best components' variance that these miss."""
    model, seconds, peak = job.timed(fit)
    kept = (job.whole() @ model.components_.T.astype(float)).var(axis=0, ddof=1).sum()
    lost = 1 - kept / true_variances(job.path, job.problem).sum()
    return Run(seconds, peak, lost, "ccipca", 1, job.problem.k)


def ccipca(job: Job) -> Run:
    model = pca_dask.CCIPCA(job.problem.k, **job.settings)
    return _approximated(job, lambda: model.fit(job.source()))


def scikit_learn_approximate(job: Job) -> Run:
    model = decomposition.IncrementalPCA(job.problem.k)
    return _approximated(job, lambda: model.fit(job.whole()))


# Applying a model. The error is against float64 arithmetic with the same model, on the first rows.


def _applied(job: Job, pca, back: bool, read, write) -> Run:
    def apply():
        result = pca.transform(read())
        result = pca.inverse_transform(result) if back else result
        return result if job.via == "memory" else write(result)

    head = job.head()
    result, seconds, peak = job.timed(apply)
    found = (result if job.via == "memory" else zarr.open_array(job.out, mode="r"))[: len(head)]
    truth = (head.astype(float) - pca.mean_) @ pca.components_.T
    truth = truth @ pca.components_ + pca.mean_ if back else truth
    error = np.abs(found - truth).max() / np.abs(truth).max()
    return Run(seconds, peak, error, "reconstruct" if back else "project", 1, job.problem.k)


def apply(job: Job, back: bool = False) -> Run:
    pca = pca_dask.PCA(job.problem.k, **job.settings).fit(job.head())
    write = partial(pca_dask.to_zarr, memory_limit=pca.memory_limit)
    return _applied(job, pca, back, job.source, lambda x: write(x, job.out))


def dask_ml_apply(job: Job, back: bool = False) -> Run:
    def write(x):  # in pca_dask's codec, which is quicker than zarr's default
        layout = {"shape": x.shape, "chunks": x.chunksize, "dtype": x.dtype}
        x.store(zarr.create_array(job.out, compressors=CODECS["lz4"], **layout), lock=False)

    threadpool_limits(1)
    pca = import_module("dask_ml.decomposition").PCA(job.problem.k).fit(job.lazy()[:2000])
    pca.mean_, pca.components_ = np.asarray(pca.mean_), np.asarray(pca.components_)
    return _applied(job, pca, back, job.lazy, write)


def scikit_learn_apply(job: Job, back: bool = False) -> Run:
    pca = decomposition.PCA(job.problem.k).fit(job.head())
    return _applied(job, pca, back, job.whole, None)


def report(job: Job) -> Run:
    pca = pca_dask.PCA(job.problem.k, **job.settings).fit(job.head())
    draw, classes = import_module("pca_dask.plot").report, labels(job.workload.rows)
    page = job.out.with_suffix(".html")
    _, seconds, peak = job.timed(lambda: draw(pca, page, job.source(), classes))
    return Run(seconds, peak, None, "project", 1, job.problem.k)


# Text and selection


def _weighted(job: Job, model) -> Run:
    found, seconds, peak = job.timed(lambda: model.fit_transform(job.whole()))
    # The two define a word's weight differently, so each is checked with its own.
    truth = preprocessing.normalize(job.whole().astype(float).multiply(model.idf_).tocsr())
    return Run(seconds, peak, abs(found - truth).max())


def _selected(job: Job, selector, read) -> Run:
    """The error is the share of the planted features that were missed."""
    y = labels(job.workload.rows)
    _, seconds, peak = job.timed(lambda: selector.fit(read(), y))
    missed = 1 - np.isin(PLANTED, selector.get_support(indices=True)).mean()
    return Run(seconds, peak, None if job.workload.density else missed)


def select(job: Job) -> Run:
    return _selected(job, pca_dask.FeatureSelector(len(PLANTED), **job.settings), job.source)


def scikit_learn_select(job: Job, score) -> Run:
    return _selected(job, feature_selection.SelectKBest(score, k=len(PLANTED)), job.whole)


TOOLS = {
    "fit": {
        OURS: fit,
        "sklearn": scikit_learn,
        "sklearn copy=False": partial(scikit_learn, least_type=np.float32, copy=False),
        "sklearn float64": scikit_learn_exact,
        "numpy.cov": numpy_weighted,
        "scanpy": scanpy,
        "dask-ml": dask_ml,
        "dask-ml full": partial(dask_ml, svd_solver="full"),
    },
    "command": {OURS: command, "sklearn script": script},
    "truncated": {
        OURS: truncated,
        "sklearn": scikit_learn_truncated,
        "sklearn arpack": partial(scikit_learn_truncated, algorithm="arpack"),
    },
    "feed": {
        OURS: lambda job: _fed_by_chunks(
            job, pca_dask.IncrementalPCA(job.problem.k, **job.settings)
        ),
        "sklearn": lambda job: _fed_by_chunks(
            job, decomposition.IncrementalPCA(job.problem.k, copy=False)
        ),
    },
    "approximate": {OURS: ccipca, "sklearn IncrementalPCA": scikit_learn_approximate},
    "transform": {OURS: apply, "dask-ml": dask_ml_apply, "sklearn": scikit_learn_apply},
    "reconstruct": {
        OURS: partial(apply, back=True),
        "dask-ml": partial(dask_ml_apply, back=True),
        "sklearn": partial(scikit_learn_apply, back=True),
    },
    "report": {OURS: report},
    "tfidf": {
        OURS: lambda job: _weighted(job, pca_dask.Tfidf()),
        "sklearn": lambda job: _weighted(job, TfidfTransformer()),
    },
    "select": {
        OURS: select,
        "sklearn F": partial(scikit_learn_select, score=feature_selection.f_classif),
        "sklearn neighbours": partial(
            scikit_learn_select, score=feature_selection.mutual_info_classif
        ),
    },
}
