"""Run each worked example, and hold what it prints to figures from NumPy and scikit-learn."""

import runpy
import subprocess
import sys
from pathlib import Path

import anndata
import numpy as np
import pytest
from matplotlib import pyplot
from sklearn.decomposition import PCA

import pca_dask

WORKFLOWS = Path(__file__).parents[1] / "workflows"


@pytest.fixture
def workflow(tmp_path, monkeypatch, capsys):
    """Run a script as a user would, and return its lines by what stands before the colon."""

    def run(name, *arguments):
        pyplot.switch_backend("agg")
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(WORKFLOWS / f"{name}.py"), run_name="__main__")
        pyplot.close("all")
        assert pyplot.imread(f"{name}.png").std() > 0
        return dict(line.split(": ") for line in capsys.readouterr().out.splitlines())

    return run


def numbers(text):
    return np.array(text.split(), float)


def test_directions(workflow, real_data):
    said = workflow("directions", real_data / "testSet.txt")
    expected = [2.8971349561751887, 0.36651370866931066]
    np.testing.assert_allclose(numbers(said["variances"]), expected, rtol=1e-13)
    assert said["first axis"] == "0.52045195 0.85389096"


def test_directions_of_random_points(workflow):
    true = np.linalg.eigh([[1, 1], [1, 2]]).eigenvectors[:, 1]
    assert abs(numbers(workflow("directions")["first axis"]) @ true) > 0.999


def test_iris(workflow, real_data):
    said = workflow("iris", real_data / "iris_uci.data")
    variances = "2.93035378 0.92740362 0.14834223 0.02074601"
    correlation = "2.91081808 0.92122093 0.14735328 0.02060771"
    assert said["variances by covariance"] == said["variances by SVD"] == variances
    assert said["times (n - 1) / n"] == said["correlation matrix"] == correlation
    assert said["standardised ratios"] == "0.72770452 0.23030523"
    assert said["raw ratios"] == "0.92461621 0.05301557"


def test_bundled_iris(workflow):
    said = workflow("iris")
    assert said["standardised ratios"] == "0.72962445 0.22850762"
    assert said["features that tell most about the species"] == "petal length, petal width"


def test_articles(workflow, real_data):
    said = workflow("articles", real_data / "nytimes.csv")
    assert said["singular values"] == "1.41676764 1.37161893 1.31840061 1.24567955 1.20596873"


def test_mnist(workflow, real_data):
    said = workflow("digits", real_data / "mnist_70000.npz", "--fixed-split")
    assert said["components"] == "327"
    # The classifier stops before it converges, so rounding moves a few predictions.
    assert float(said["accuracy"]) == pytest.approx(0.9201, abs=0.003)


def test_bundled_digits(workflow):
    assert float(workflow("digits")["accuracy"]) > 0.93


def test_faces(workflow, real_data):
    said = workflow("faces", real_data / "olivetti_400x64x64.npz")
    assert said["accuracy"] == "0.94"
    assert float(said["error once denoised"]) < float(said["error with noise"]) / 2


def test_drift(workflow):
    never, some, much = map(float, workflow("drift").values())
    assert never < 0.6 < some < much and much > 0.85


def test_drift_on_a_stored_stream(workflow, tmp_path):
    steady = np.random.default_rng(0).normal(0, [9, 5, 0.1, 0.1], (3000, 4))
    pca_dask.to_zarr(steady, tmp_path / "stream.zarr")
    assert min(map(float, workflow("drift", "stream.zarr").values())) > 0.99


def test_sea_temperature(workflow, real_data):
    said = workflow("sea_temperature", real_data / "sst_ndjfm_anom.nc")
    assert said["variances"] == "58.193699 15.346943 8.471452"
    assert said["ratios"] == "0.489863 0.129188 0.071311"


def test_cells(workflow, real_data):
    said = workflow("cells", real_data / "celltypist_sample.h5ad")
    assert said["ratios"] == "0.135233 0.039474 0.014646 0.01044"


def test_cells_stored_dense(workflow, tmp_path):
    counts = np.random.default_rng(0).poisson(1.0, (60, 30)).astype(np.float32)
    anndata.AnnData(counts).write_h5ad(tmp_path / "dense.h5ad")
    logged = np.log1p(1e4 * counts.astype(float) / counts.sum(axis=1, keepdims=True))
    expected = PCA(4).fit(logged).explained_variance_ratio_.round(6)
    np.testing.assert_array_equal(numbers(workflow("cells", "dense.h5ad")["ratios"]), expected)


def test_the_demo_can_be_rerun_and_names_its_report(tmp_path):
    folder = tmp_path / "the demo"
    for _ in range(2):
        command = [sys.executable, WORKFLOWS / "demo.py", folder]
        said = subprocess.run(command, check=True, capture_output=True, text=True).stdout
        assert said.rstrip().endswith(str(folder / "report.html"))
    assert "1,797" in (folder / "report.html").read_text("utf-8")
    assert pca_dask.load(folder / "model.zarr").n_components_ == 29
