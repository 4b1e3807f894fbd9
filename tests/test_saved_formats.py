"""Models that released versions saved must keep loading. Never rewrite a fixture: add one."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from oracle import assert_exact

import pca_dask

FIXTURES = sorted((Path(__file__).parent / "fixtures").glob("format-*.zip"))
ROWS = np.cos(np.arange(60)[:, None] * np.arange(1, 7) / 7) * np.arange(6, 0, -1) + 3


@pytest.fixture(params=FIXTURES, ids=lambda path: path.stem)
def saved(request, tmp_path):
    """Each model has two components. The streams have seen the first 40 rows."""
    shutil.unpack_archive(request.param, tmp_path)
    return lambda name: pca_dask.load(tmp_path / f"{name}.zarr")


def test_pca(saved):
    pca = saved("pca")
    assert pca.standardize and pca.whiten and list(pca.feature_names_in_) == list("abcdef")
    assert_exact(pca, ROWS)
    np.testing.assert_allclose(np.cov(pca.transform(ROWS).T), np.eye(2), atol=1e-10)


@pytest.mark.parametrize("name", ["incremental", "ccipca"])
def test_streams_go_on_learning(name, saved):
    model = saved(name).partial_fit(ROWS[40:])
    assert model.n_samples_seen_ == 60
    np.testing.assert_allclose(
        model.explained_variance_, np.linalg.eigvalsh(np.cov(ROWS.T))[:-3:-1]
    )
