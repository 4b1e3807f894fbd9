"""Programs written for scikit-learn, dask-ml and scanpy."""

import inspect
import pickle

import dask.array as da
import numpy as np
import pytest
import sklearn.decomposition
from dask.callbacks import Callback
from oracle import assert_exact, signal
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_iris, make_blobs
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

import pca_dask
from pca_dask import CCIPCA, PCA, DataError, IncrementalPCA, TruncatedSVD

KINDS = [PCA, IncrementalPCA, TruncatedSVD, CCIPCA]


@pytest.fixture
def dask_ml():
    for name in "cluster", "decomposition", "model_selection", "preprocessing", "wrappers":
        pytest.importorskip(f"dask_ml.{name}")
    return pytest.importorskip("dask_ml")


class NoComputing(Callback):
    def _start(self, graph):
        pytest.fail("something was computed")


@estimator_checks.parametrize_with_checks(
    [*(kind() for kind in KINDS), PCA(1, standardize=True, whiten=True, missing="mean")]
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "check",
    [
        "check_dataframe_column_names_consistency",
        "check_get_feature_names_out_error",
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
        "check_set_output_transform",
        "check_set_output_transform_pandas",
        "check_global_output_transform_pandas",
    ],
)
def test_scikit_learns_checks_on_names(kind, check):
    getattr(estimator_checks, check)(kind.__name__, kind(2))


@pytest.mark.filterwarnings("ignore::RuntimeWarning:dask")  # dask-ml's own
@pytest.mark.parametrize("kind", KINDS[:3])
def test_the_peers_arguments_methods_and_attributes_exist(kind, dask_ml):
    x = signal(40, 6)
    for peers in sklearn.decomposition, dask_ml.decomposition:
        theirs = getattr(peers, kind.__name__)(3)
        ours = kind(**theirs.get_params()).fit(x)
        theirs.fit(x if peers is sklearn.decomposition else da.from_array(x, (20, 6)))
        public = {name for name in dir(theirs) if name[0] != "_" and not name.startswith("set_")}
        assert {name for name in public if not hasattr(ours, name)} <= {"sum_", "squared_sum_"}
        positional = [
            p.name
            for p in inspect.signature(type(theirs)).parameters.values()
            if p.kind != p.KEYWORD_ONLY
        ]
        assert list(inspect.signature(kind).parameters)[: len(positional)] == positional


@pytest.mark.parametrize("kind", KINDS)
def test_grid_search_clone_and_pickle(kind):
    x, y = load_iris(return_X_y=True, as_frame=True)
    pipeline = make_pipeline(
        kind().set_output(transform="pandas"), LogisticRegression(max_iter=500)
    )
    search = GridSearchCV(pipeline, {f"{kind.__name__.lower()}__n_components": [1, 3]}).fit(x, y)
    best = pickle.loads(pickle.dumps(search.best_estimator_))
    assert best[0].n_components_ == 3 and best.score(x, y) > 0.95
    assert list(best[1].feature_names_in_) == [f"{kind.__name__.lower()}{i}" for i in range(3)]
    assert not hasattr(clone(best[0]), "components_")


def test_grid_search_by_likelihood():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((300, 3)) @ rng.standard_normal((3, 12)) + rng.normal(0, 0.3, (300, 12))
    assert GridSearchCV(PCA(), {"n_components": [1, 3, 10]}).fit(x).best_params_ == {
        "n_components": 3
    }


@pytest.mark.parametrize("kind", KINDS)
def test_a_dask_ml_pipeline_stays_lazy(kind, dask_ml):
    x, y = make_blobs(900, 20, centers=3, random_state=0)
    train, test, _, labels = dask_ml.model_selection.train_test_split(
        da.from_array(x, (300, 20)), da.from_array(y, 300), shuffle=True, random_state=0
    )
    clusters = dask_ml.cluster.KMeans(3, random_state=0)
    pipeline = make_pipeline(dask_ml.preprocessing.StandardScaler(), kind(2), clusters).fit(train)
    with NoComputing():
        scores = pipeline[:-1].transform(test)
    assert isinstance(scores, da.Array)
    assert adjusted_rand_score(labels.compute(), pipeline.predict(test).compute()) == 1


@pytest.mark.parametrize("kind", [IncrementalPCA, CCIPCA])
def test_dask_mls_wrappers(kind, dask_ml):
    x = signal(600, 8)
    lazy = da.from_array(x, (100, 8))
    incremental = dask_ml.wrappers.Incremental(kind(3), random_state=0).fit(lazy)
    assert incremental.estimator_.n_samples_seen_ == 600
    parallel = dask_ml.wrappers.ParallelPostFit(PCA(3)).fit(x)
    for wrapper in incremental, parallel:
        scores = wrapper.transform(lazy)
        assert isinstance(scores, da.Array)
        np.testing.assert_allclose(scores.compute(), PCA(3).fit_transform(x), atol=1e-8)


def test_a_score_answers_compute():
    x = signal(60, 5)
    pca = PCA(2).fit(x)
    assert pca.score(da.from_array(x, 20)).compute() == pytest.approx(pca.score(x))


@pytest.mark.parametrize("form", ["dense", "sparse", "dask", "backed"])
@pytest.mark.parametrize("masked", [False, True])
def test_annotate_fills_what_scanpy_reads(form, masked, tmp_path):
    anndata = pytest.importorskip("anndata")
    x = np.random.default_rng(0).poisson(np.abs(signal(120, 30)) / 4).astype(float)
    adata = anndata.AnnData(
        {"dense": x, "dask": da.from_array(x, (50, 30))}.get(form, sparse.csr_matrix(x))
    )
    mask = np.arange(30) % 3 >= masked
    if masked:
        adata.var["highly_variable"] = mask
    if form == "backed":
        adata.write_h5ad(tmp_path / "x.h5ad")
        adata = anndata.read_h5ad(tmp_path / "x.h5ad", backed="r")
    pca, expected = pca_dask.annotate(adata, 5), sklearn.decomposition.PCA(5).fit(x[:, mask])
    assert_exact(pca, x[:, mask])
    np.testing.assert_allclose(adata.obsm["X_pca"], expected.transform(x[:, mask]), atol=1e-8)
    np.testing.assert_allclose(adata.varm["PCs"][mask], expected.components_.T, atol=1e-8)
    assert not adata.varm["PCs"][~mask].any()
    np.testing.assert_allclose(
        adata.uns["pca"]["variance_ratio"], expected.explained_variance_ratio_
    )
    adata.write_h5ad(tmp_path / "annotated.h5ad")


def test_annotate_with_a_layer_and_a_key():
    anndata = pytest.importorskip("anndata")
    x = signal(40, 6)
    adata = anndata.AnnData(np.zeros_like(x), layers={"scaled": x})
    pca_dask.annotate(adata, layer="scaled", key_added="mine", whiten=True)
    np.testing.assert_allclose(adata.obsm["mine"], PCA(5, whiten=True).fit_transform(x))
    for option, message in ({"layer": "raw"}, "no layer"), ({"mask_var": "good"}, "no column"):
        with pytest.raises(DataError, match=message):
            pca_dask.annotate(adata, **option)


@pytest.mark.parametrize("kind", KINDS)
def test_components_can_be_flipped(kind):
    x = signal(30, 5)
    model = kind(2).fit(x)
    before = model.transform(x)
    model.components_ *= -1
    np.testing.assert_allclose(model.transform(x), -before)


def test_the_count_of_samples_can_be_recast_but_not_changed():
    x = signal(40, 6)
    stream = IncrementalPCA(2).partial_fit(x[:15])
    stream.n_samples_seen_ = 15.0
    with pytest.raises(ValueError, match="sample_weight"):
        stream.n_samples_seen_ = 3
    assert_exact(stream.partial_fit(x[15:]), x)
