"""Reading other programs' Zarr stores, sound and damaged."""

import shutil

import dask.array as da
import numcodecs
import numpy as np
import pytest
import zarr
from hypothesis import given
from hypothesis import strategies as st
from oracle import assert_exact, signal
from zarr.codecs import BloscCodec, BytesCodec, Crc32cCodec, GzipCodec, TransposeCodec, ZstdCodec

import pca_dask
from pca_dask import PCA, DataError, InputWarning, StorageError
from pca_dask.readers import open_source, zarr_files

TUNED = {
    "zstd": {},
    "raw": {"compressors": None},
    "blosc": {"compressors": BloscCodec()},
    "gzip": {"compressors": GzipCodec()},
    "checksummed": {"compressors": [ZstdCodec(), Crc32cCodec()]},
    "big-endian": {"serializer": BytesCodec(endian="big")},
    "sharded": {"shards": (40, 12)},
    "raw shards, index first": {
        "compressors": None,
        "shards": {"shape": (40, 12), "index_location": "start"},
    },
    "dotted keys": {"chunk_key_encoding": {"name": "default", "separator": "."}},
    "format 2": {"zarr_format": 2},
    "format 2, Fortran": {"zarr_format": 2, "order": "F", "compressors": numcodecs.LZ4()},
    "format 2, zlib": {"zarr_format": 2, "compressors": numcodecs.Zlib()},
}
LEFT_TO_ZARR = {
    "transposed": {"filters": TransposeCodec(order=(1, 0))},
    "twice compressed": {"compressors": [GzipCodec(), ZstdCodec()]},
    "format 2, bz2": {"zarr_format": 2, "compressors": numcodecs.BZ2()},
}
ENCODINGS = TUNED | LEFT_TO_ZARR


def last_chunk(path):
    return max(file for file in path.rglob("*") if file.is_file() and file.name[-1].isdigit())


@pytest.mark.parametrize("width", [4, 12])
@pytest.mark.parametrize("name", ENCODINGS)
def test_every_region_reads_as_zarr_reads_it(name, width, store, monkeypatch):
    monkeypatch.setattr(zarr_files, "_WORTH_MAPPING", 200)
    x = signal(95, 12, dtype=np.float32)
    x[20:30, :4] = 0  # a chunk that zarr leaves out
    path = store(x, (10, width), **ENCODINGS[name])
    assert (zarr_files.plain_encoding(zarr.open_array(path)) is not None) == (name in TUNED)
    read = open_source(path).reader()

    @given(st.integers(0, 94), st.integers(1, 95), st.integers(0, 11), st.integers(1, 12))
    def check(row, height, column, width):
        region = slice(row, min(row + height, 95)), slice(column, min(column + width, 12))
        np.testing.assert_array_equal(read(*region), x[region])

    check()


@pytest.mark.parametrize("keep", [0, 0.5, -1])
@pytest.mark.parametrize("name", ENCODINGS)
def test_a_cut_or_empty_chunk_is_named(name, keep, store):
    path = store(signal(95, 12), (10, 12), **ENCODINGS[name])
    chunk = last_chunk(path)
    whole = chunk.read_bytes()
    chunk.write_bytes(whole[: int(keep * len(whole)) if keep >= 0 else keep])
    with pytest.raises(StorageError, match=f"Chunk {chunk.relative_to(path)} of .* is damaged"):
        PCA(2).fit(path)


def test_a_chunk_that_decodes_short_is_named(store):
    path = store(signal(40, 12), (10, 12))
    (path / "c/2/0").write_bytes(numcodecs.Zstd().encode(np.ones(119)))
    with pytest.raises(StorageError, match=r"c/2/0 .* too few values"):
        PCA(2).fit(path)


@pytest.mark.parametrize("wrap", [lambda path: path, zarr.open_array, da.from_zarr])
def test_rows_without_chunks_are_refused_unless_asked_for(wrap, store):
    x = signal(50, 6)
    path = store(x, (10, 3))
    shutil.rmtree(path / "c/3")
    with pytest.raises(StorageError, match=r"rows 30 to 39 .* half-copied.* fill_absent=True"):
        PCA(2).fit(wrap(path))
    x[30:40] = 0
    with pytest.warns(InputWarning, match="2 of 10 chunks"):
        assert_exact(PCA(2).fit(pca_dask.open(wrap(path), fill_absent=True)), x)


@pytest.mark.parametrize("name", ["zstd", "transposed"])
def test_chunks_of_nothing_but_fill_are_read_and_counted(name, store):
    x = signal(50, 6)
    x[10:30, :3] = 7
    with pytest.warns(InputWarning, match="2 of 10 chunks .* fill value, 7"):
        assert_exact(PCA(2).fit(store(x, (10, 3), fill_value=7, **ENCODINGS[name])), x)


@pytest.mark.parametrize("name", ["zstd", "transposed"])
def test_a_chunk_that_goes_after_opening_is_never_zeros(name, store):
    path = store(signal(50, 6), (10, 6), **ENCODINGS[name])
    opened = pca_dask.open(path)
    (path / "c/4/0").unlink()
    with pytest.raises(StorageError, match=r"c/4/0 .* cannot be found"):
        PCA(2).fit(opened)


def test_a_mistyped_path_creates_nothing(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"nope\.zarr"):
        PCA(2).fit(tmp_path / "nope.zarr")
    with pytest.raises(StorageError, match="not a Zarr store"):
        PCA(2).fit(tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_group_needs_a_key_only_with_several_matrices(tmp_path):
    x, group = signal(20, 4), zarr.create_group(tmp_path / "g.zarr")
    group.create_array("labels", data=np.arange(20))
    group.create_array("a", data=x)
    assert_exact(PCA().fit(tmp_path / "g.zarr"), x)
    group.create_array("deep/b", data=2 * x)
    with pytest.raises(DataError, match=r"several arrays.* a \(20 x 4\), deep/b \(20 x 4\)"):
        PCA().fit(tmp_path / "g.zarr")
    with pytest.raises(DataError, match="no array 'c'"):
        pca_dask.open(tmp_path / "g.zarr", key="c")
    assert_exact(PCA().fit(pca_dask.open(tmp_path / "g.zarr", key="deep/b")), 2 * x)


def test_stores_in_memory_and_in_zip_files(store, tmp_path):
    x = signal(50, 6)
    assert_exact(PCA().fit(zarr.create_array({}, data=x, chunks=(7, 4))), x)
    assert_exact(PCA().fit(shutil.make_archive(tmp_path / "x", "zip", store(x))), x)


@pytest.mark.parametrize("wrap", [lambda path: path, da.from_zarr])
def test_a_store_rewritten_between_fits(wrap, store):
    path, new = store(signal(50, 6)), signal(50, 6, seed=1)
    held = da.from_zarr(path).persist(), PCA().fit_transform(wrap(path)).persist()
    zarr.open_array(path)[:] = new
    pca = PCA().fit(wrap(path))
    assert_exact(pca, new)
    np.testing.assert_allclose(pca.transform(wrap(path)), pca.transform(new))
    del held


def test_a_from_zarr_array_that_was_changed_is_not_read_from_its_store(store):
    x = signal(50, 6)
    lazy = da.from_zarr(store(x))
    lazy[3, 2] = x[3, 2] = 100
    assert_exact(PCA().fit(lazy), x)


def test_too_many_chunks_are_refused_quickly(tmp_path):
    zarr.create_array(tmp_path / "x.zarr", shape=(10**9, 10), chunks=(1, 10), dtype="f4")
    with pytest.raises(StorageError, match="larger chunks"):
        PCA().fit(tmp_path / "x.zarr")
