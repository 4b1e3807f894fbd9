"""Writing arrays and models: whole or not at all, and never over what is not ours."""

import errno
import json
import signal as signals
import subprocess
import sys
from pathlib import Path

import dask.array as da
import numpy as np
import pytest
import zarr
from oracle import signal

import pca_dask
from pca_dask import PCA, StorageError, TruncatedSVD, to_zarr
from pca_dask.storage import staging


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.mark.parametrize(
    "geometry", [{}, {"chunks": 100, "shards": 500}, {"chunks": (33, 2)}, {"shards": (64, 3)}]
)
def test_every_row_is_right_whatever_the_chunks(geometry, store, tmp_path, small_bands):
    x = signal(1234, 6)
    pca = PCA(3).fit(x)
    filtered = da.from_array(x, 70)[da.ones(1234, chunks=70, dtype=bool)]
    for i, held in enumerate([x, da.from_array(x, (70, 4)), store(x, (70, 6)), filtered]):
        to_zarr(pca.transform(held), tmp_path / f"s{i}.zarr", **geometry)
        np.testing.assert_allclose(zarr.open_array(tmp_path / f"s{i}.zarr")[:], pca.transform(x))


def test_reconstructions_and_errors_are_written_too(held, tmp_path):
    x = signal(200, 6)
    pca = PCA(3).fit(x)
    to_zarr(pca.inverse_transform(pca.transform(held(x))), tmp_path / "r.zarr")
    to_zarr(pca.reconstruction_error(held(x)), tmp_path / "e.zarr")
    restored, errors = (zarr.open_array(tmp_path / name)[:] for name in ("r.zarr", "e.zarr"))
    np.testing.assert_allclose(((x - restored) ** 2).sum(axis=1), errors)


@pytest.mark.parametrize("where", ["x.zarr", "x.zarr/out", ".", "link", "link/c/out"])
@pytest.mark.parametrize(
    "wrap", [lambda p: p, lambda p: da.from_zarr(p) + 1, lambda p: pca_dask.open(p)[1:]]
)
def test_output_never_lands_on_the_input(where, wrap, tmp_path):
    to_zarr(signal(50, 4), tmp_path / "x.zarr")
    (tmp_path / "link").symlink_to(tmp_path / "x.zarr")
    before, scores = contents(tmp_path), PCA(2).fit_transform(wrap(tmp_path / "x.zarr"))
    with pytest.raises(StorageError, match="the input"):
        to_zarr(scores, tmp_path / where, overwrite=True)
    assert contents(tmp_path) == before


def test_only_our_own_output_is_replaced(tmp_path, store):
    x, pca = signal(20, 3), PCA().fit(signal(20, 3))
    (tmp_path / "folder").mkdir()
    to_zarr(x, tmp_path / "annotated.zarr")
    for note in "folder/notes.txt", "annotated.zarr/notes.txt", "file":
        (tmp_path / note).write_text("mine")
    pca.save(tmp_path / "model.zarr")
    foreign = store(x)
    before = contents(tmp_path)
    for name in "folder", "annotated.zarr", "file", "model.zarr", foreign.name:
        with pytest.raises(FileExistsError):
            to_zarr(x, tmp_path / name, overwrite=True)
    with pytest.raises(StorageError, match="inside the Zarr store"):
        pca.save(foreign / "model")
    assert contents(tmp_path) == before


@pytest.mark.parametrize("platform", ["linux", "other"])
def test_overwrite_must_be_asked_for(tmp_path, monkeypatch, platform):
    to_zarr(np.ones((9, 2)), tmp_path / "s.zarr")
    with pytest.raises(FileExistsError, match="overwrite=True"):
        to_zarr(np.zeros((4, 3)), tmp_path / "s.zarr")
    monkeypatch.setattr(staging, "sys", type("sys", (), {"platform": platform}))
    to_zarr(np.zeros((4, 3)), tmp_path / "s.zarr", overwrite=True)
    np.testing.assert_array_equal(pca_dask.open(tmp_path / "s.zarr"), np.zeros((4, 3)))
    assert [path.name for path in tmp_path.iterdir()] == ["s.zarr"]


def test_a_full_disk_leaves_the_old_output(tmp_path, monkeypatch, small_bands):
    to_zarr(np.ones((9, 2)), tmp_path / "s.zarr")
    before, write = contents(tmp_path), zarr.Array.__setitem__

    def filling(array, rows, values):
        if rows.start > 50:
            raise OSError(errno.ENOSPC, "No space left on device")
        write(array, rows, values)

    monkeypatch.setattr(zarr.Array, "__setitem__", filling)
    with pytest.raises(OSError, match="No space"):
        to_zarr(np.zeros((100, 2)), tmp_path / "s.zarr", overwrite=True, chunks=10)
    assert contents(tmp_path) == before


KILLED_WRITER = """
import os, signal, sys, numpy as np, pca_dask
def kill(progress):
    if progress.done_bytes:
        os.kill(os.getpid(), signal.SIGKILL)
with pca_dask.progress(kill):
    pca_dask.to_zarr(np.zeros((4_000_000, 2)), sys.argv[1], overwrite=True)
"""


def test_a_killed_overwrite_leaves_the_old_output(tmp_path):
    path = tmp_path / "s.zarr"
    to_zarr(np.ones((9, 2)), path)
    before = contents(path)
    assert (
        subprocess.run([sys.executable, "-c", KILLED_WRITER, path]).returncode == -signals.SIGKILL
    )
    assert contents(path) == before
    assert not list((tmp_path / "s.zarr.partial").rglob("zarr.json"))
    to_zarr(np.ones((3, 2)), path, overwrite=True)
    assert [entry.name for entry in tmp_path.iterdir()] == ["s.zarr"]


def flip_a_bit(chunk):
    data = bytearray(chunk.read_bytes())
    data[len(data) // 2] ^= 1
    chunk.write_bytes(data)


@pytest.mark.parametrize("damage", [Path.unlink, flip_a_bit])
def test_damage_to_what_we_wrote_is_named(damage, tmp_path):
    x = signal(40, 6)
    to_zarr(x, tmp_path / "s.zarr", chunks=(10, 3))
    PCA(2).fit(x).save(tmp_path / "m.zarr")
    damage(tmp_path / "s.zarr/c/2/1")
    damage(tmp_path / "m.zarr/model.components/c/0/0")
    with pytest.raises(StorageError, match="Chunk c/2/1"):
        PCA(2).fit(tmp_path / "s.zarr")
    with pytest.raises(StorageError, match=r"Chunk c/0/0 of .*components"):
        pca_dask.load(tmp_path / "m.zarr")


@pytest.mark.parametrize(
    "estimator",
    [
        PCA(0.9, standardize=True, whiten=True, tol=1e-8, random_state=3),
        PCA(0),
        TruncatedSVD(2, algorithm="tsqr"),
    ],
)
@pytest.mark.parametrize("scale", [1, 1e160])
def test_a_saved_model_is_the_same_model(estimator, scale, tmp_path):
    x = signal(50, 6) * scale
    for overwrite in False, True:
        estimator.fit(x).save(tmp_path / "m.zarr", overwrite=overwrite)
    loaded = pca_dask.load(tmp_path / "m.zarr")
    assert type(loaded) is type(estimator) and loaded.get_params() == estimator.get_params()
    for name in dir(estimator):
        if name.endswith("_") and name[0] != "_" and hasattr(estimator, name):
            np.testing.assert_array_equal(getattr(loaded, name), getattr(estimator, name))
    np.testing.assert_array_equal(loaded.transform(x), estimator.transform(x))


def test_what_is_not_a_model_of_this_format_is_refused(tmp_path, store):
    with pytest.raises(StorageError, match="not a model"):
        pca_dask.load(store(signal(9, 2)))
    PCA(1).fit(signal(9, 2)).save(tmp_path / "m.zarr")
    metadata = json.loads((tmp_path / "m.zarr/zarr.json").read_text())
    metadata["attributes"]["pca_dask"]["format_version"] = 99
    (tmp_path / "m.zarr/zarr.json").write_text(json.dumps(metadata))
    with pytest.raises(StorageError, match=r"format 99.*Upgrade"):
        pca_dask.load(tmp_path / "m.zarr")


@pytest.mark.parametrize(("codec", "message"), [("zlib", "not encoded as"), ("pickle", "old.zarr")])
def test_a_model_with_codecs_of_its_own_is_refused(codec, message, tmp_path):
    PCA(1).fit(signal(9, 2)).save(tmp_path / "m.zarr")
    attributes = dict(zarr.open_group(tmp_path / "m.zarr").attrs)
    group = zarr.create_group(tmp_path / "old.zarr", zarr_format=2, attributes=attributes)
    for name in attributes["pca_dask"]["arrays"]:
        group.create_array(name, shape=(1,), dtype="f8", compressors={"id": codec})
    with pytest.raises(StorageError, match=message):
        pca_dask.load(tmp_path / "old.zarr")
