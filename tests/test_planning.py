"""Plans, budgets and the number of reads."""

import dask
import dask.array as da
import numpy as np
import pytest
import zarr
from oracle import assert_exact, signal, with_spectrum

import pca_dask
from pca_dask import PCA, AccuracyError, BudgetError
from pca_dask.engine import machine
from pca_dask.sizes import format_bytes, parse_bytes


def unreadable(shape, chunks):
    def fail(block):
        raise AssertionError("the data was read")

    return da.zeros(shape, chunks=chunks, dtype="f4").map_blocks(fail, meta=np.empty((0, 0), "f4"))


@pytest.mark.parametrize(
    ("make", "options", "solver", "precision"),
    [
        (lambda: signal(7000, 40, dtype="f4"), {"n_components": 5}, "covariance_eigh", 1e-7),
        (lambda: signal(7000, 40), {"standardize": True}, "covariance_eigh", 0),
        (
            lambda: with_spectrum(7000, 40, np.logspace(0, -3, 40)).astype("f4"),
            {},
            "covariance_eigh",
            0,
        ),
        (lambda: with_spectrum(7000, 40, np.logspace(0, -8, 40)), {}, "tsqr", 0),
        (lambda: signal(7000, 40) * 1e160, {"n_components": 5}, "tsqr", 0),
    ],
)
def test_a_tall_fit_reads_each_chunk_once(
    make, options, solver, precision, store, reads, small_bands, float32_always
):
    x = make()
    pca = PCA(svd_solver="covariance_eigh", **options).fit(store(x))
    assert dict(reads) == {(i, 0): 1 for i in range(7)}
    assert (pca.solver_, pca.n_passes_) == (solver, 1)
    assert pca.error_estimate_.min() >= precision  # float32 shows in the estimate
    assert_exact(pca, x)


def test_a_dask_array_is_computed_once(small_bands):
    seen, x = [], signal(600, 10)
    lazy = da.from_array(x, (50, 10)).map_blocks(lambda b: seen.append(b[0, 0]) or b, meta=x[:0])
    assert_exact(PCA(3, standardize=True).fit(lazy), x)
    assert sorted(seen) == sorted(x[::50, 0])


def test_a_first_block_that_misleads_costs_a_read_and_no_accuracy(store, small_bands):
    x = signal(7000, 20)
    x[-10:, 0] *= 1e9
    pca = PCA(5).fit(store(x))
    assert (pca.solver_, pca.n_passes_) == ("tsqr", 2)
    assert_exact(pca, x)


def test_krylov_keeps_blocks_that_fit(store, reads):
    pca = PCA(5, svd_solver="randomized").fit(
        store(with_spectrum(7000, 300, np.arange(1, 300) ** -0.3))
    )
    assert pca.n_passes_ > 1
    assert set(reads.values()) == {1}


def test_plan_and_transform_read_nothing(store, reads):
    path = store(signal(700, 10))
    pca = PCA(2).fit(path)
    reads.clear()
    pca.plan(path), pca.transform(path), pca.reconstruction_error(path)
    pca.inverse_transform(pca.transform(path))
    assert pca.transform(signal(3, 10)).shape == (3, 2)
    assert not reads


@pytest.mark.parametrize(
    ("shape", "chunks", "solver", "passes"),
    [
        ((10**8, 300), (10**4, 300), "covariance_eigh", 1),
        ((200_000, 30_000), (250, 30_000), "randomized", 3),
        ((300, 10**6), (300, 10**4), "gram", 2),
    ],
)
def test_the_plan_follows_the_shape(shape, chunks, solver, passes):
    plan = PCA(10, memory_limit="1GB").plan(unreadable(shape, chunks))
    assert (plan.solver, plan.passes) == (solver, passes)
    assert 0 < plan.peak_bytes <= 1e9
    assert solver in str(plan) and "needs" in str(plan)


def test_what_cannot_fit_is_refused_unread_with_what_would():
    x = unreadable((100_000, 100_000), (100, 100_000))
    with pytest.raises(BudgetError, match=r"needs [\d.]+ .B .* at most (\d+) components") as caught:
        PCA(memory_limit="2GB").fit(x)
    most = int(str(caught.value).split("at most ")[1].split()[0])
    assert PCA(most, memory_limit="2GB").plan(x).peak_bytes <= 2e9


def test_the_amount_named_is_enough(store):
    x = signal(2000, 200)
    path = store(x)
    with pytest.raises(BudgetError) as caught:
        PCA(3, memory_limit="100kB").fit(path)
    needed = str(caught.value).split("needs ")[1].split(" of")[0]
    assert_exact(PCA(3, memory_limit=needed).fit(path), x)


def test_a_chunk_larger_than_the_budget(tmp_path):
    path = tmp_path / "x.zarr"
    zarr.create_array(path, shape=(10**6, 100), chunks=(10**6, 100), dtype="f4")
    with pytest.warns(pca_dask.InputWarning), pytest.raises(BudgetError, match="chunks smaller"):
        PCA(3, memory_limit="200MB").fit(pca_dask.open(path, fill_absent=True))


def test_a_promise_that_no_route_can_keep_is_an_error():
    x = signal(1500, 1500) * 1e160
    with pytest.raises(AccuracyError, match="needs"):
        PCA(2, memory_limit="60MB").fit(x)


def test_dask_settings_limit_the_lanes():
    x = unreadable((10**7, 100), (10**5, 100))
    for setting, lanes in ({"scheduler": "synchronous"}, 1), ({"num_workers": 5}, 5):
        with dask.config.set(setting):
            assert f"{lanes} at a time" in PCA(3, memory_limit="4GB").plan(x).reading


def test_a_limit_on_an_enclosing_cgroup_counts(tmp_path, monkeypatch):
    (job := tmp_path / "slurm" / "job").joinpath("step").mkdir(parents=True)
    (tmp_path / "cgroup").write_text("0::/slurm/job/step\n")
    (job / "step" / "memory.max").write_text("max\n")
    (job / "memory.max").write_text("5000\n")
    (job / "memory.current").write_text("3000\n")
    (job / "memory.stat").write_text("inactive_file 700\nactive_file 300\n")
    groups = machine._limited_cgroups(tmp_path / "cgroup", tmp_path)
    monkeypatch.setattr(machine, "_limited_cgroups", lambda: groups)
    assert machine.available_memory() == 3000


@pytest.mark.parametrize(
    ("text", "count"),
    [("1GB", 10**9), ("1.5 gb", 15 * 10**8), ("2GiB", 2**31), ("4g", 4 * 10**9), (1e6, 10**6)],
)
def test_sizes(text, count):
    assert parse_bytes(text) == count
    assert count <= parse_bytes(format_bytes(count)) <= 1.01 * count
