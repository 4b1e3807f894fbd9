import numpy as np
import pytest
from oracle import centred, signal
from scipy import sparse
from scipy.linalg import subspace_angles
from sklearn.datasets import load_iris

import pca_dask
from pca_dask import CCIPCA, PCA


def lost_share(model, x):
    """Of the variance that the exact components hold."""
    matrix = centred(x, model.standardize)
    scatter, axes = matrix.T @ matrix, model.components_.astype(float)
    best = np.linalg.eigvalsh(scatter)[-len(axes) :].sum()
    return 1 - np.trace(axes @ scatter @ axes.T) / best


def weng(x, k, amnesic):
    """The published update. The mean forgets as the vectors do."""
    mean, vectors = np.zeros(x.shape[1]), np.zeros((k, x.shape[1]))
    for n, row in enumerate(x, 1):
        forgets = amnesic if n - 1 >= 2 * (1 + amnesic) else 0
        old, new = (n - 1 - forgets) / n, (1 + forgets) / n
        mean = old * mean + new * row
        u = row - mean
        for i in range(min(k, n - 1)):
            direction = vectors[i] if vectors[i].any() else u
            vectors[i] = old * vectors[i] + new * (u @ direction / np.linalg.norm(direction)) * u
            unit = vectors[i] / np.linalg.norm(vectors[i])
            u = u - (u @ unit) * unit
    return vectors


@pytest.mark.parametrize("amnesic", [0.0, 2.0])
def test_row_by_row_it_is_wengs_update(amnesic, held):
    x = signal(300, 8) * np.linspace(3, 1, 8)
    model = CCIPCA(3, batch_size=1, n_spare=0, amnesic=amnesic).fit(held(x))
    vectors = weng(x, 3, amnesic)
    lengths = np.linalg.norm(vectors, axis=1)
    order = np.argsort(-lengths)
    np.testing.assert_allclose(model.explained_variance_, lengths[order] * 300 / 299)
    np.testing.assert_allclose(
        np.abs(model.components_), np.abs(np.linalg.qr(vectors.T)[0].T[order]), atol=1e-9
    )


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("scale", [1, 1e160, 1e-160])
def test_close_to_exact_orthonormal_and_of_the_total_variance(standardize, scale, held):
    x = signal(4000, 100) * np.linspace(1, 3, 100)
    model, exact = (
        CCIPCA(5, standardize=standardize).fit(held(x * scale)),
        PCA(5, standardize=standardize).fit(x),
    )
    assert lost_share(model, x) < 1e-5
    np.testing.assert_allclose(model.components_ @ model.components_.T, np.eye(5), atol=1e-12)
    np.testing.assert_allclose(
        model.explained_variance_ratio_, exact.explained_variance_ratio_, rtol=1e-3
    )
    np.testing.assert_allclose(model.mean_ / scale, x.mean(axis=0))


def test_sparse_batches_and_single_rows():
    x, model = signal(400, 60), CCIPCA(3)
    for rows in np.split(x, [1, 2, 3, 100, 101, 300]):
        model.partial_fit(sparse.csr_array(rows))
    assert lost_share(model, x) < 1e-4


def test_a_direction_that_no_earlier_row_had():
    x = np.zeros((6000, 120))
    x[:4000, :60], x[4000:, 60:] = centred(signal(4000, 60)), 3 * centred(signal(2000, 60, seed=1))
    assert lost_share(CCIPCA(4).partial_fit(x), x) < 1e-3


def test_epochs_and_the_seed(store):
    x = np.random.default_rng(0).standard_normal((5000, 150)) * np.linspace(2, 1, 150)
    path = store(x, (500, 150))
    once, thrice = CCIPCA(5).fit(path), CCIPCA(5, epochs=3).fit(path)
    assert (thrice.n_passes_, thrice.n_samples_) == (3, 5000)
    assert lost_share(thrice, x) < lost_share(once, x) / 1.5
    np.testing.assert_allclose(thrice.var_, x.var(axis=0))
    np.testing.assert_array_equal(CCIPCA(5).fit(path).components_, once.components_)
    assert not np.array_equal(CCIPCA(5, random_state=1).fit(path).components_, once.components_)


def test_amnesic_follows_a_subspace_that_turns():
    rng, n = np.random.default_rng(0), 20_000
    angle, x = np.linspace(0, np.pi / 2, n), 0.2 * rng.standard_normal((n, 60))
    for axis, size in (0, 3), (2, 2):
        x[:, axis : axis + 2] += (
            size * rng.standard_normal((n, 1)) * np.c_[np.cos(angle), np.sin(angle)]
        )
    now = np.eye(60)[:, [1, 3]]
    lag = {
        a: np.degrees(subspace_angles(CCIPCA(2, amnesic=a).fit(x).components_.T, now).max())
        for a in (0, 8)
    }
    assert lag[0] > 40 and lag[8] < 10


@pytest.mark.parametrize("options", [{}, {"batch_size": 1, "n_spare": 0}])
def test_iris(options):
    x = load_iris().data
    cosine = CCIPCA(2, **options).fit(x).components_[0] @ PCA(2).fit(x).components_[0]
    assert np.degrees(np.arccos(min(cosine, 1))) < 2


def test_mnist(real_data):
    data = np.load(real_data / "mnist_70000.npz")
    x = data["X"]
    by_class = x[np.argsort(data["y"], kind="stable")]
    assert lost_share(CCIPCA(20).fit(x), x) < 5e-5
    assert lost_share(CCIPCA(20).fit(by_class), x) < 2e-3
    assert lost_share(CCIPCA(20).partial_fit(by_class), x) < 2e-3


def test_from_the_command_line(cli, store):
    x = signal(600, 40)
    status, out, _ = cli("fit", store(x[:400]), "-k", 3, "--solver", "ccipca", "--model", "m.zarr")
    assert status == 0 and "error not measured" in out
    assert cli("update", "m.zarr", store(x[400:]), "--json")[0] == 0
    assert lost_share(pca_dask.load("m.zarr"), x) < 1e-4
    assert "as a count" in cli("fit", store(x), "--solver", "ccipca")[2]
