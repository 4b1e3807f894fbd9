"""Array files and objects: each gives the same matrix, by any band, in any process."""

import json
import pickle
import subprocess
import sys

import anndata
import distributed
import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from oracle import assert_exact, signal
from scipy import sparse

import pca_dask
from pca_dask import PCA, InputWarning, StorageError
from pca_dask.cli import run
from pca_dask.kernels.tiles import dense
from pca_dask.readers import byte_ranges, open_source, raw_array
from pca_dask.readers.options import ReadOptions

X = np.where(signal(90, 12, seed=1) > 5, signal(90, 12), 0)
GENES = [f"gene {i}" for i in range(12)]


def hdf5(path, x, **options):
    with h5py.File(path, "w") as file:
        file.create_dataset("group/x", data=x, **options)
        file["y"] = np.arange(len(x))


def cells(x, **slots):
    obs = pd.DataFrame(index=pd.Index([f"cell {i}" for i in range(x.shape[0])], dtype=object))
    return anndata.AnnData(x, obs, pd.DataFrame(index=pd.Index(GENES, dtype=object)), **slots)


def field(x):
    return xr.Dataset({"v": (("time", "lat", "lon"), x.reshape(-1, 3, 4))})


WRITERS = {
    "c.npy": np.save,
    "fortran.npy": lambda path, x: np.save(path, np.asfortranarray(x)),
    "cube.npy": lambda path, x: np.save(path, x.reshape(-1, 3, 4).astype(">f8")),
    "fortran-cube.npy": lambda path, x: np.save(path, np.asfortranarray(x.reshape(-1, 3, 4))),
    "stored.npz": lambda path, x: np.savez(path, x=x, y=np.arange(len(x))),
    "deflated.npz": lambda path, x: np.savez_compressed(path, y=np.array(["a"]), x=x),
    "fortran.npz": lambda path, x: np.savez_compressed(path, np.asfortranarray(x)),
    "csr.npz": lambda path, x: sparse.save_npz(path, sparse.csr_array(x)),
    "csc.npz": lambda path, x: sparse.save_npz(path, sparse.csc_matrix(x), compressed=False),
    "plain.h5": hdf5,
    "no-suffix": hdf5,
    "chunked.hdf5": lambda path, x: hdf5(path, x, chunks=(7, 5), compression="gzip"),
    "classic.nc": lambda path, x: field(x).to_netcdf(path, format="NETCDF3_CLASSIC"),
    "four.nc": lambda path, x: field(x).to_netcdf(path, encoding={"v": {"zlib": True}}),
    "group.nc": lambda path, x: field(x).to_netcdf(path, group="ocean"),
    "field.zarr": lambda path, x: field(x).to_zarr(path, consolidated=False),
    "dense.h5ad": lambda path, x: cells(x).write_h5ad(path),
    "csr.h5ad": lambda path, x: cells(sparse.csr_matrix(x)).write_h5ad(path, compression="gzip"),
    "csc.h5ad": lambda path, x: cells(sparse.csc_matrix(x)).write_h5ad(path),
    "cells.zarr": lambda path, x: cells(sparse.csr_matrix(x)).write_zarr(path),
    "groups.parquet": lambda path, x: pd.DataFrame(x).to_parquet(path, row_group_size=25),
    "table.csv": lambda path, x: pd.DataFrame(x, columns=GENES).to_csv(path, index=False),
    "table.tsv.gz": lambda path, x: np.savetxt(path, x, delimiter="\t"),
}
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:(anndata|zarr).*")


@pytest.fixture(params=WRITERS)
def saved(request, tmp_path):
    path = tmp_path / "a [1] é" / request.param
    path.parent.mkdir()
    WRITERS[request.param](path, X)
    return path


def test_any_band_is_right_in_another_process_and_folder(saved, monkeypatch):
    monkeypatch.chdir(saved.parent)
    shipped = pickle.dumps(open_source(saved.name))
    monkeypatch.chdir(saved.parent.parent)
    assert len(shipped) < 20_000
    read = pickle.loads(shipped).reader()
    for rows in (slice(40, 77), slice(0, 90), slice(3, 4), slice(5, 5), slice(89, 90)):
        for columns in (slice(0, 12), slice(5, 9)):
            np.testing.assert_array_equal(dense(read(rows, columns)), X[rows, columns])


def test_fit_and_lazy_scores(saved, small_bands):
    pca = PCA(3).fit(saved)
    assert_exact(pca, X)
    np.testing.assert_allclose(pca.transform(saved).compute(), pca.transform(X), atol=1e-10)


def test_the_fingerprint_follows_the_values(saved):
    before = open_source(saved).fingerprint()
    assert before and before == open_source(saved).fingerprint()
    other = saved.with_name(f"other-{saved.name}")
    WRITERS[saved.name](other, X + X)
    assert open_source(other).fingerprint() != before


def test_convert(saved, tmp_path):
    assert run(["convert", str(saved), "-o", str(tmp_path / "o.zarr"), "--chunk-rows", "32"]) == 0
    written = zarr.open_array(tmp_path / "o.zarr")
    assert written.chunks[0] == 32
    np.testing.assert_array_equal(written[:].reshape(X.shape), X)


@pytest.mark.parametrize("name", ["c.npy", "fortran.npy", "fortran-cube.npy", "deflated.npz"])
def test_long_rows_are_read_by_seeks(name, tmp_path, monkeypatch):
    monkeypatch.setattr(raw_array, "_WORTH_A_SEEK", 16)
    monkeypatch.setattr(byte_ranges, "_FIRST_SPACING", 32)
    monkeypatch.setattr(byte_ranges, "_OUTPUT_BYTES", 24)
    WRITERS[name](tmp_path / name, X)
    read = open_source(tmp_path / name).reader()
    for rows in (slice(60, 90), slice(11, 50), slice(0, 90)):
        np.testing.assert_array_equal(read(rows, slice(4, 9)), X[rows, 4:9])


@pytest.mark.parametrize("name", [n for n in WRITERS if not n.endswith(("zarr", "csv"))])
def test_a_truncated_file_is_an_error(name, tmp_path):
    WRITERS[name](path := tmp_path / name, X)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 9 // 10])
    with pytest.raises(StorageError, match=name):
        PCA(2).fit(path)


def test_a_flipped_bit_in_deflated_numbers_is_an_error(tmp_path):
    np.savez_compressed(path := tmp_path / "x.npz", signal(3000, 12))
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)
    with pytest.raises(StorageError, match="damaged"):
        pca_dask.open(path).compute()


def test_a_file_that_changes_or_goes_is_never_read_as_if_it_had_not(tmp_path):
    np.save(path := tmp_path / "x.npy", X)
    lazy = pca_dask.open(path)
    np.save(path, X[:50])
    with pytest.raises(StorageError, match="changed"):
        lazy.compute()
    assert_exact(PCA(2).fit(path), X[:50])
    path.unlink()
    with pytest.raises(StorageError, match="cannot see"):
        lazy.compute()


def test_key_picks_among_several_arrays(tmp_path):
    np.savez(path := tmp_path / "x.npz", a=X, b=2 * X, c=np.array([[None]]))
    with pytest.raises(ValueError, match=r"several arrays.*a \(90 x 12\), b"):
        PCA().fit(path)
    with pytest.raises(ValueError, match="no array 'd'"):
        pca_dask.open(path, key="d")
    with pytest.raises(ValueError, match="not numbers"):  # and so never unpickled
        pca_dask.open(path, key="c")
    np.testing.assert_array_equal(pca_dask.open(path, key="b"), 2 * X)


@pytest.mark.parametrize("option", [{"columns": ["a"]}, {"header": False}, {"sample_dim": "t"}])
def test_an_option_of_another_format_is_refused(option, tmp_path, store):
    np.save(tmp_path / "x.npy", X)
    for data in (tmp_path / "x.npy", store(X), X, pca_dask.open(store(X))):
        with pytest.raises(ValueError, match="does not apply"):
            pca_dask.open(data, **option)


@pytest.mark.parametrize("form", [np.array, sparse.csr_matrix, sparse.csc_matrix])
@pytest.mark.parametrize("held", ["object", "backed", "h5ad", "zarr"])
def test_anndata_keys_and_names(form, held, tmp_path):
    data = cells(form(X), layers={"counts": form(2 * X)})
    data.raw = cells(form(3 * X))[:, :7].copy()
    data.write_h5ad(tmp_path / "c.h5ad")
    if held == "zarr":
        data.write_zarr(tmp_path / "c.zarr")
    if held != "object":
        data = anndata.read_h5ad(tmp_path / "c.h5ad", "r") if held == "backed" else None
        data = tmp_path / f"c.{held}" if data is None else data
    for key, x in {None: X, "raw/X": 3 * X[:, :7], "counts": 2 * X, "layers/counts": 2 * X}.items():
        source = open_source(data, ReadOptions(key=key))
        pca = PCA(2).fit(source)
        assert_exact(pca, x)
        assert list(pca.feature_names_in_) == GENES[: x.shape[1]]
        assert list(source.label_reader()(slice(4, 6))["obs_names"]) == ["cell 4", "cell 5"]
    with pytest.raises(ValueError, match=r"no array 'spliced'.*layers/counts"):
        pca_dask.open(data, key="spliced")


def test_a_view_of_anndata_gives_its_own_rows(tmp_path):
    cells(sparse.csr_matrix(X)).write_h5ad(tmp_path / "c.h5ad")
    for data in (cells(X), anndata.read_h5ad(tmp_path / "c.h5ad", "r")):
        assert_exact(PCA(2).fit(data[10:60, 2:]), X[10:60, 2:])


def test_h5py_objects(tmp_path):
    hdf5(tmp_path / "x.h5", X, chunks=(10, 12))
    with h5py.File(tmp_path / "x.h5", "r+") as file:
        for data in (file, file["group"], file["group/x"]):
            assert_exact(PCA(2).fit(data), X)
        dataset, shipped = file["group/x"], pickle.dumps(open_source(file["group/x"]))
        assert len(shipped) < 2000
    with pytest.raises(StorageError, match="closed"):
        PCA(2).fit(dataset)


def test_a_virtual_dataset_and_one_that_has_lost_its_file(tmp_path):
    hdf5(tmp_path / "part.h5", X)
    layout = h5py.VirtualLayout(X.shape, float)
    layout[:] = h5py.VirtualSource("part.h5", "group/x", X.shape)
    with h5py.File(path := tmp_path / "all.h5", "w") as file:
        file.create_virtual_dataset("x", layout)
    assert_exact(PCA(2).fit(path), X)
    (tmp_path / "part.h5").unlink()
    with pytest.raises(StorageError, match=r"part\.h5, which is missing"):
        PCA(2).fit(path)


def test_hdf5_rows_that_were_never_written(tmp_path):
    with h5py.File(path := tmp_path / "x.h5", "w") as file:
        file.create_dataset("x", X.shape, float, chunks=(10, 12))[:50] = X[:50]
    with pytest.raises(StorageError, match=r"never written.*50"):
        PCA(2).fit(path)
    with pytest.warns(InputWarning, match="4 of 9 chunks"):
        assert not pca_dask.open(path, fill_absent=True)[50:].compute().any()


@pytest.mark.parametrize("name", ["c.npy", "csr.h5ad", "four.nc", "groups.parquet", "table.csv"])
def test_files_stack_in_the_order_of_their_numbers(name, tmp_path, small_bands):
    (folder := tmp_path / "run [a]").mkdir()
    paths = [folder / f"{number}-{name}" for number in (2, 9, 10)]
    for path, part in zip(paths, np.split(X, [31, 32]), strict=True):
        WRITERS[name](path, part)
    for data in (paths, folder / f"*-{name}"):
        np.testing.assert_array_equal(dense(pca_dask.open(data).compute()).reshape(X.shape), X)
        assert_exact(PCA(3).fit(data), X)


@pytest.mark.filterwarnings("ignore::pca_dask.InputWarning")
def test_every_format_on_worker_processes(tmp_path):
    with distributed.Client(n_workers=1, host="127.0.0.1", dashboard_address=None):
        for name, write in WRITERS.items():
            write(tmp_path / name, X)
            pca = PCA(3).fit([tmp_path / name] * 2)
            assert_exact(pca, np.vstack([X, X]))
            np.testing.assert_allclose(pca.transform(tmp_path / name), pca.transform(X), atol=1e-10)


def test_files_that_differ_do_not_stack(tmp_path):
    np.save(tmp_path / "a.npy", X)
    np.save(tmp_path / "b.npy", X[:, :5])
    with pytest.raises(ValueError, match=r"b\.npy cannot be stacked below .*a\.npy"):
        PCA().fit(tmp_path / "*.npy")
    with pytest.raises(FileNotFoundError, match="No file matches"):
        PCA().fit(tmp_path / "*.npz")


def test_the_command_line_stacks_its_inputs(tmp_path, capsys):
    np.save(tmp_path / "a.npy", X[:40].astype(np.int16))
    np.save(tmp_path / "b.npy", X[40:])
    assert run(["fit", str(tmp_path / "a.npy"), str(tmp_path / "b.npy"), "--json"]) == 0
    expected = PCA().fit(np.vstack([X[:40].astype(np.int16), X[40:]])).singular_values_
    np.testing.assert_allclose(json.loads(capsys.readouterr().out)["singular_values"], expected)


@pytest.mark.parametrize(
    ("name", "library", "extra"),
    [("plain.h5", "h5py", "hdf5"), ("four.nc", "netCDF4", "netcdf")],
)
def test_a_missing_library_names_its_extra(name, library, extra, tmp_path, monkeypatch):
    WRITERS[name](tmp_path / name, X)
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(ImportError, match=rf"pca-dask\[{extra}\]"):
        PCA().fit(tmp_path / name)


def test_plain_arrays_need_no_optional_library(tmp_path, store):
    np.save(tmp_path / "x.npy", X)
    WRITERS["table.csv"](tmp_path / "x.csv", X)
    program = (
        "import sys; from pca_dask.cli import run\n"
        "sys.modules.update(dict.fromkeys(['h5py', 'xarray', 'pyarrow', 'pandas', 'anndata']))\n"
        "print([run(['fit', path]) for path in sys.argv[1:]])"
    )
    paths = tmp_path / "x.npy", store(X), tmp_path / "x.csv"
    done = subprocess.run([sys.executable, "-c", program, *paths], capture_output=True, text=True)
    assert done.stdout.endswith("[0, 0, 1]\n")
    assert "pca-dask[tables]" in done.stderr


@pytest.mark.parametrize(
    ("name", "shape"),
    {
        "testSet.txt": (1000, 2),
        "iris_uci.data": (150, 4),
        "nytimes.csv": (102, 4431),
        "mnist_70000.npz": (70000, 784),
        "olivetti_400x64x64.npz": (400, 4096),
        "sst_ndjfm_anom.nc": (50, 540),
        "celltypist_sample.h5ad": (559, 32786),
    }.items(),
)
def test_public_files_fit_as_they_are(real_data, name, shape, capsys):
    assert run(["fit", str(real_data / name), "-k", "2", "--json"]) == 0
    facts = json.loads(capsys.readouterr().out)
    assert (facts["n_samples"], facts["n_features"]) == shape


@pytest.mark.parametrize("name", ["fortran.npy", "x.parquet", "x.csv"])
def test_long_bands_of_files_stored_by_columns(name, tmp_path, small_bands):
    x, path = signal(4096 * 3, 5), tmp_path / name
    if name == "fortran.npy":
        np.save(path, np.asfortranarray(x))
    else:
        frame = pd.DataFrame(x, columns=list("abcde"))
        frame.to_csv(path) if name == "x.csv" else frame.to_parquet(path)
    np.testing.assert_array_equal(np.asarray(pca_dask.open(path)[100:2148]), x[100:2148])
    assert_exact(PCA(3).fit(path), x)
