"""Stop a job at any moment, and run it again."""

import signal as signals
import subprocess
import sys
from pathlib import Path

import dask.array as da
import numpy as np
import pytest
import zarr
from oracle import assert_exact, signal

import pca_dask
from pca_dask import CCIPCA, PCA, IncrementalPCA, StorageError
from pca_dask.readers.zarr_files import ChunkFiles
from pca_dask.storage import checkpoint

ESTIMATORS = {
    "covariance": lambda **o: PCA(4, svd_solver="covariance_eigh", standardize=True, **o),
    "tsqr": lambda **o: PCA(4, svd_solver="tsqr", **o),
    "gram": lambda **o: PCA(4, svd_solver="gram", **o),
    "krylov": lambda **o: PCA(4, svd_solver="randomized", standardize=True, **o),
    "incremental": lambda **o: IncrementalPCA(4, **o),
    "ccipca": lambda **o: CCIPCA(4, epochs=2, **o),
}


class StopError(Exception):
    pass


@pytest.fixture(autouse=True)
def save_every_wave(monkeypatch, small_bands):
    monkeypatch.setattr(checkpoint, "_WORK_PER_SAVE", 0)


def blocks_done(work, stop_after=None):
    """Run, or stop after so many blocks. Gives the number of blocks that were gone through."""
    reports = []

    def listen(progress):
        is_block = reports and reports[-1].stage == progress.stage and not progress.finished
        count[0] += bool(is_block)
        reports.append(progress)
        if stop_after is not None and count[0] >= stop_after:
            raise StopError

    count = [0]
    with pca_dask.progress(listen):
        if stop_after is None:
            work()
        else:
            with pytest.raises(StopError):
                work()
    return count[0]


@pytest.mark.parametrize("name", ESTIMATORS)
@pytest.mark.parametrize("as_dask", [False, True])
def test_a_resumed_fit_does_less_and_gives_the_same(name, as_dask, store, tmp_path):
    x = signal(8000 if name in ("ccipca", "krylov") else 1200, 90)
    data = da.from_array(x, (100, 15)) if as_dask else store(x, (100, 15))
    options = {"checkpoint": tmp_path / "work", "checkpoint_key": "v1" if as_dask else None}
    whole = ESTIMATORS[name](**options)
    total = blocks_done(lambda: whole.fit(data))
    for stop in total // 2 + 2, total:
        model = ESTIMATORS[name](**options)
        blocks_done(lambda: model.fit(data), stop)  # noqa: B023
        assert blocks_done(lambda: model.fit(data)) < total  # noqa: B023
        np.testing.assert_array_equal(model.components_, whole.components_)
        assert model.n_passes_ == whole.n_passes_
        assert not (tmp_path / "work").exists()


def test_a_checkpoint_of_another_fit_is_refused_by_name(store, tmp_path):
    x, work = signal(600, 9), tmp_path / "work"
    path = store(x)
    blocks_done(lambda: PCA(3, checkpoint=work).fit(path), 3)
    with pytest.raises(ValueError, match="n_components was 3 and is now 4"):
        PCA(4, checkpoint=work).fit(path)
    with pytest.raises(ValueError, match=r"input was .*x0.zarr' and is now .*x1.zarr"):
        PCA(3, checkpoint=work).fit(store(x))
    with pytest.raises(ValueError, match="sample_weight has changed"):
        PCA(3, checkpoint=work).fit(path, sample_weight=np.arange(600))
    zarr.open_array(path)[0, 0] = 1
    with pytest.raises(ValueError, match="the data has changed"):
        PCA(3, checkpoint=work).fit(path)
    assert list(work.glob("pass-1.*"))


def test_a_dask_array_needs_a_key_and_others_folders_are_safe(store, tmp_path):
    x = signal(60, 4)
    with pytest.raises(ValueError, match="checkpoint_key"):
        PCA(checkpoint=tmp_path / "work").fit(da.from_array(x))
    assert not (tmp_path / "work").exists()
    path = store(x)
    with pytest.raises(StorageError, match="inside"):
        PCA(checkpoint=path / "work").fit(path)
    with pytest.raises(FileExistsError, match="did not write"):
        PCA(checkpoint=path).fit(x)


def test_a_damaged_checkpoint_only_costs_a_read(store, tmp_path):
    x = signal(600, 9)
    path, pca = store(x), PCA(3, checkpoint=tmp_path / "work")
    blocks_done(lambda: pca.fit(path), 3)
    saved = tmp_path / "work/pass-1.npz"
    damaged = bytearray(saved.read_bytes())
    damaged[-1200:-1190] = bytes(10)
    damaged[len(damaged) * 2 // 3] ^= 1
    saved.write_bytes(damaged)
    assert_exact(pca.fit(path), x)


KILLER = """
import os, pathlib, signal, sys, numpy, zarr, pca_dask.cli
from pca_dask.planning import lanes
from pca_dask.readers.zarr_files import ChunkFiles
from pca_dask.storage import checkpoint
lanes._BAND_SECONDS = lanes._LANE_SECONDS = lanes._WAVE_SECONDS = checkpoint._WORK_PER_SAVE = 1e-12
lanes._wanted_step = lambda sweep, layout, axis: 1
owner, name, calls = {
    "fit": (ChunkFiles, "_load", 9),
    "checkpoint": (pathlib.Path, "replace", 6),
    "write": (ChunkFiles, "_load", 12 + 11),
}[sys.argv[1]]
original = getattr(owner, name)
def counted(*arguments):
    global calls
    calls -= 1
    if not calls:
        os.kill(os.getpid(), signal.SIGKILL)
    return original(*arguments)
setattr(owner, name, counted)
pca_dask.cli.main(sys.argv[2:])
"""


@pytest.mark.parametrize(("moment", "most_reads"), [("fit", 20), ("checkpoint", 20), ("write", 9)])
def test_a_killed_command_resumes(moment, most_reads, store, cli, tmp_path, monkeypatch):
    x = signal(24_000, 8)
    path = store(x, (2000, 8))
    command = [
        "fit",
        str(path),
        "-k",
        "3",
        "--model",
        "m.zarr",
        "--scores",
        "s.zarr",
        "--checkpoint",
        "work",
    ]
    killed = subprocess.run([sys.executable, "-c", KILLER, moment, *command], cwd=tmp_path)
    assert killed.returncode == -signals.SIGKILL and not Path("s.zarr").exists()

    from pca_dask.planning import lanes

    reads, load = [], ChunkFiles._load
    monkeypatch.setattr(lanes, "_wanted_step", lambda sweep, layout, axis: 1)
    monkeypatch.setattr(
        ChunkFiles, "_load", lambda self, *a: reads.append(self._folder) or load(self, *a)
    )
    assert cli(*command)[0] == 0
    assert reads.count(str(path)) <= most_reads  # of the 24 that a fresh run takes
    model = pca_dask.load("m.zarr")
    assert_exact(model, x)
    np.testing.assert_allclose(pca_dask.open("s.zarr"), model.transform(x), atol=1e-10)
    assert sorted(entry.name for entry in tmp_path.iterdir()) == ["m.zarr", "s.zarr", "x0.zarr"]


def test_a_late_gap_does_not_block_the_corrected_call(store, tmp_path):
    x = signal(600, 9)
    x[590, 2] = np.nan
    path = store(x)
    with pytest.raises(pca_dask.DataError, match="missing='mean'"):
        PCA(3, checkpoint=tmp_path / "work").fit(path)
    assert PCA(3, missing="mean", checkpoint=tmp_path / "work").fit(path).n_samples_ == 600
