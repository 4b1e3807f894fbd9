import collections
import itertools
import os
from pathlib import Path

import dask.array as da
import pytest
import zarr
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

SOLVERS = ["auto", "covariance_eigh", "tsqr", "gram", "randomized"]


@pytest.fixture(params=SOLVERS)
def solver(request):
    return request.param


@pytest.fixture
def store(tmp_path):
    """Write an array as Zarr, as another program would, and return its path."""
    names = itertools.count()

    def write(x, chunks=None, **options):
        path = tmp_path / f"x{next(names)}.zarr"
        chunks = chunks or (max(len(x) // 7, 1), *x.shape[1:])
        zarr.create_array(path, shape=x.shape, dtype=x.dtype, chunks=chunks, **options)[:] = x
        return path

    return write


@pytest.fixture(params=["numpy", "zarr", "dask"])
def held(request, store):
    """The same matrix in each of the three ways that blocks reach a solver."""
    return {
        "numpy": lambda x: x,
        "zarr": store,
        "dask": lambda x: da.from_array(x, chunks=(max(len(x) // 5, 1), -(-x.shape[1] // 2))),
    }[request.param]


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("PCA_DASK_DATA")
    if not folder:
        pytest.skip("PCA_DASK_DATA does not name a folder of the public data sets")
    return Path(folder)


@pytest.fixture
def small_bands(monkeypatch):
    """Make test-sized input run as large input does: many bands, several lanes and waves."""
    from pca_dask.planning import lanes

    for name in ("_BAND_SECONDS", "_LANE_SECONDS", "_WAVE_SECONDS"):
        monkeypatch.setattr(lanes, name, 1e-12)
    monkeypatch.setattr(lanes, "_wanted_step", lambda sweep, layout, axis: layout.shape[axis] / 6)


@pytest.fixture
def float32_always(monkeypatch):
    """Take the float32 routes on input so small that they would not pay."""
    from pca_dask.fitting import goal

    monkeypatch.setattr(goal, "_WORTH_FLOAT32", 0)


@pytest.fixture
def krylov_alone(monkeypatch):
    """As on a matrix too large for the exact solvers."""
    from pca_dask.planning import routes
    from pca_dask.solvers.krylov.solver import Krylov

    monkeypatch.setattr(routes, "SOLVERS", (Krylov(),))


@pytest.fixture
def reads(monkeypatch):
    """How often each Zarr chunk has been decoded."""
    from pca_dask.readers.zarr_files import ChunkFiles

    counts, load = collections.Counter(), ChunkFiles._load

    def counting(self, index, out):
        counts[index] += 1
        return load(self, index, out)

    monkeypatch.setattr(ChunkFiles, "_load", counting)
    return counts


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Run `pca-dask` in the test's folder. Gives the exit status, stdout and stderr."""
    from pca_dask.cli import run

    monkeypatch.chdir(tmp_path)
    return lambda *arguments: (run([str(word) for word in arguments]), *capsys.readouterr())
