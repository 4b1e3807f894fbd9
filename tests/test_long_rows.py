"""What spares Krylov work on long rows: bands that stay between passes, and skipped shifts."""

import weakref

import dask
import numpy as np
import pytest
from oracle import assert_decomposes, assert_exact, signal

import pca_dask
from pca_dask import PCA, DataError, TruncatedSVD
from pca_dask.engine.feeds import Reading
from pca_dask.engine.passes import Passes
from pca_dask.planning import lanes
from pca_dask.solvers.krylov import operator

pytestmark = pytest.mark.usefixtures("float32_always", "krylov_alone")


@pytest.fixture(autouse=True)
def single_chunks(monkeypatch):
    monkeypatch.setattr(lanes, "_wanted_step", lambda sweep, layout, axis: 1)
    with dask.config.set(num_workers=2):
        yield


@pytest.fixture
def x():
    return signal(800, 5000, dtype="f4")


@pytest.fixture
def passes(monkeypatch):
    """The task and the schedule of each."""
    seen, run = [], Passes.run
    monkeypatch.setattr(Passes, "run", lambda *a: seen.append((a[1].inner, a[2])) or run(*a))
    return seen


def test_kept_bands_are_given_up_as_the_basis_grows(x, store, reads, passes, tmp_path):
    pca = PCA(20, memory_limit="32MB", checkpoint=tmp_path / "work").fit(store(x, (20, 5000)))
    assert_exact(pca, x)
    kept = [schedule.kept_bands for _, schedule in passes]
    assert kept == sorted(kept, reverse=True)
    assert kept[0] > kept[2]
    expected = [1 + sum(band >= count for count in kept[:-1]) for band in range(40)]
    assert [reads[band, 0] for band in range(40)] == expected


def test_a_resume_groups_its_sums_as_the_whole_fit_does(x, store, tmp_path):
    def interrupt(progress):
        if progress.stage.startswith("pass 2"):
            raise KeyboardInterrupt

    path = store(x, (20, 5000))
    whole, pca = (PCA(20, memory_limit="32MB", checkpoint=tmp_path / "work") for _ in range(2))
    whole.fit(path)
    with pca_dask.progress(interrupt), pytest.raises(KeyboardInterrupt):
        pca.fit(path)
    np.testing.assert_array_equal(pca.fit(path).components_, whole.components_)


@pytest.mark.parametrize("threads", [1, 2, 3])
@pytest.mark.parametrize("n", [800, 793])
def test_a_pass_starts_with_the_band_that_a_reader_still_holds(n, threads, x, store, reads, passes):
    with dask.config.set(num_workers=threads):
        pca = PCA(5, memory_limit="23MB").fit(store(x[:n], (40, 5000)))
    assert_exact(pca, x[:n])
    schedules = [schedule for _, schedule in passes]
    assert schedules[0].keeps_last
    unkept = 20 + sum(20 - schedule.kept_bands for schedule in schedules[:-1])
    assert sum(reads.values()) <= unkept - (len(schedules) - 1)


def test_a_gap_in_the_last_band_is_named_or_filled(x, store):
    x[-1, 7] = np.nan
    path = store(x, (40, 5000))
    with pytest.raises(DataError, match="row 799, column 7"):
        PCA(5, memory_limit="21MB").fit(path)
    x[-1, 7] = x[:-1, 7].mean(dtype=float)
    assert_exact(PCA(5, memory_limit="21MB", missing="mean").fit(path), x)


def test_a_lane_frees_the_bands_that_do_not_stay_before_it_reads_on(x, store, passes, monkeypatch):
    held, alive, keep, read = [], [], Reading.kept, Reading.block

    def kept(reading):
        held.extend(map(weakref.ref, blocks := keep(reading)))
        return blocks

    def block(*arguments):
        if passes and len(held) >= passes[0][1].kept_bands:
            alive.append(sum(band() is not None for band in held) - passes[-1][1].kept_bands)
        return read(*arguments)

    monkeypatch.setattr(Reading, "kept", kept)
    monkeypatch.setattr(Reading, "block", block)
    with dask.config.set(num_workers=1):
        assert_exact(PCA(20, memory_limit="33MB").fit(store(x, (20, 5000))), x)
    assert passes[0][1].kept_bands > passes[1][1].kept_bands > 0
    assert set(alive) == {0}


@pytest.fixture
def long_rows(monkeypatch):
    """Variances that fall slowly, and scores that dwarf an entry. Its columns have no mean."""
    monkeypatch.setattr(operator, "_LONG_ROW", 0)
    rng = np.random.default_rng(0)
    scores = rng.standard_normal((500, 150)) / np.arange(1, 151) ** 0.6
    return scores @ rng.standard_normal((150, 9000)) + 0.3 * rng.standard_normal((500, 9000))


def shifted(passes):
    return [bool(task.shift.any()) for task, _ in passes]


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("case", ["plain", "standardised", "weighted", "uncentred", "float64"])
def test_corrections_skip_the_shift_and_stay_exact(case, order, long_rows, passes):
    x = (long_rows + 2).astype("f8" if case == "float64" else "f4", order=order)
    if case == "uncentred":
        assert_decomposes(TruncatedSVD(10).fit(x), x.astype(float))
    else:
        counts = np.arange(500) % 3 if case == "weighted" else None
        pca = PCA(10, standardize=case == "standardised").fit(x, sample_weight=counts)
        assert_exact(pca, x if counts is None else np.repeat(x, counts, axis=0))
    assert shifted(passes)[0]
    assert not shifted(passes)[-1]


@pytest.mark.parametrize("means", ["far", "one far column", "cancelling"])
def test_means_that_would_cost_digits_are_shifted(means, long_rows, passes):
    if means == "cancelling":  # every direction is a contrast of the two halves
        half = np.abs(long_rows[:, :1]) + long_rows[:, 1:151].repeat(30, axis=1)
        x = np.hstack([half, -half]) + 12
    else:
        x = long_rows + (1e3 if means == "far" else 1e4 * (np.arange(9000) == 5))
    x = x.astype("f4")
    assert_exact(PCA(10).fit(x), x)
    assert shifted(passes)[:2] == [True, True]


@pytest.mark.parametrize("border", [False, True])
def test_a_component_along_the_mean_costs_no_precision(border, long_rows, passes):
    """As the brightness of images is."""
    brightness = np.random.default_rng(1).standard_normal((500, 1))
    x = (0.05 * long_rows + 0.5 + 0.05 * brightness).astype("f4")
    x[:, : 3000 * border] = 0.3
    assert_exact(PCA(10).fit(x), x)
    assert not shifted(passes)[-1]
    assert all(task.vectors.dtype == np.float32 for task, _ in passes)
