"""Published figures on public data. The workflows' tests cover the rest."""

import json

import numpy as np
import pytest
import zarr
from oracle import assert_exact
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC

from pca_dask import PCA


def test_two_columns(real_data, solver, held):
    pca = PCA(svd_solver=solver).fit(held(np.loadtxt(real_data / "testSet.txt")))
    np.testing.assert_allclose(
        pca.explained_variance_, [2.8971349561751887, 0.36651370866931066], 1e-12
    )
    np.testing.assert_allclose(pca.components_[0], [0.52045195, 0.85389096], atol=1e-8)


def test_iris(real_data, solver, held):
    x = held(np.loadtxt(real_data / "iris_uci.data", delimiter=",", usecols=range(4)))
    raw, scaled = (PCA(svd_solver=solver, standardize=s).fit(x) for s in (False, True))
    np.testing.assert_allclose(
        raw.explained_variance_ratio_[:2], [0.92461621, 0.05301557], atol=1e-8
    )
    np.testing.assert_allclose(
        scaled.explained_variance_ratio_[:2], [0.72770452, 0.23030523], atol=1e-8
    )
    variances = [2.93035378, 0.92740362, 0.14834223, 0.02074601]
    np.testing.assert_allclose(scaled.explained_variance_, variances, atol=1e-8)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_mnist_from_the_command_line(real_data, store, cli):
    data, order = (
        np.load(real_data / "mnist_70000.npz"),
        np.random.RandomState(0).permutation(70000),
    )
    x, y, test, train = data["X"], data["y"], order[:10000], order[10000:]
    outputs = "--model", "m.zarr", "--scores", "s.zarr"
    facts = json.loads(
        cli("fit", store(x[train]), "-k", 0.95, "--standardize", *outputs, "--json")[1]
    )
    assert (facts["n_components"], facts["n_passes"]) == (327, 1)
    cli("transform", "m.zarr", store(x[test]), "-o", "t.zarr")
    classifier = LogisticRegression().fit(zarr.open_array("s.zarr")[:], y[train])
    assert classifier.score(zarr.open_array("t.zarr")[:], y[test]) == pytest.approx(
        0.9201, abs=0.003
    )


def test_faces(real_data, held):
    data, order = (
        np.load(real_data / "olivetti_400x64x64.npz"),
        np.random.RandomState(0).permutation(400),
    )
    x, y, test, train = (
        data["images"].reshape(400, -1) / 242,
        data["target"],
        order[:100],
        order[100:],
    )
    pca = PCA(150, whiten=True).fit(held(x[train]))
    assert_exact(pca, x[train])
    classifier = SVC(C=5, gamma=0.001).fit(pca.transform(x[train]), y[train])
    assert classifier.score(pca.transform(x[test]), y[test]) == pytest.approx(0.94)


@pytest.mark.parametrize("solver", ["auto", "gram", "randomized"])
def test_newspaper_articles(real_data, solver):
    table = (
        pytest.importorskip("pandas").read_csv(real_data / "nytimes.csv").select_dtypes("number")
    )
    x = table * np.log(102 / np.maximum((table > 0).sum(), 1))
    x = x.div(np.linalg.norm(x, axis=1), axis=0).drop(columns="X.").to_numpy()
    expected = [1.41676764, 1.37161893, 1.31840061, 1.24567955, 1.20596873]
    for form in x, sparse.csr_array(x):
        np.testing.assert_allclose(
            PCA(5, svd_solver=solver).fit(form).singular_values_, expected, 1e-7
        )


@pytest.mark.parametrize("solver", ["auto", "gram", "randomized"])
def test_cells(real_data, solver):
    counts = pytest.importorskip("anndata").read_h5ad(real_data / "celltypist_sample.h5ad").X
    x = sparse.csr_array(counts, dtype=float)
    x = (sparse.diags_array(1e4 / x.sum(axis=1)) @ x).log1p()
    ratios = PCA(4, svd_solver=solver).fit(x).explained_variance_ratio_
    np.testing.assert_allclose(ratios, [0.135233, 0.039474, 0.014646, 0.01044], atol=1e-6)
