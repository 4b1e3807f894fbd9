"""Krylov's start, from a folded sample and from rehearsals, and the bands that are held for it."""

import gc
import weakref

import dask
import dask.array as da
import numpy as np
import pytest
import zarr
from distributed import Client, LocalCluster
from oracle import assert_decomposes, assert_exact, centred, signal, true_errors
from scipy import sparse

import pca_dask
from pca_dask import PCA, ConvergenceWarning, DataError, TruncatedSVD
from pca_dask.fitting import job, search
from pca_dask.kernels.folding import folded
from pca_dask.kernels.threads import team_of
from pca_dask.planning import lanes
from pca_dask.sizes import parse_bytes
from pca_dask.solvers import sample, sample_pca
from pca_dask.solvers.krylov import foresight, iteration, needs, rehearsal
from pca_dask.solvers.krylov.basis import Basis
from pca_dask.storage import checkpoint

pytestmark = pytest.mark.usefixtures("small_bands", "float32_always", "krylov_alone")


@pytest.fixture(autouse=True)
def two_threads():
    with dask.config.set(num_workers=2):
        yield


def least_budget(data):
    with pytest.raises(pca_dask.BudgetError) as refusal:
        PCA(5, memory_limit=1e5).plan(data)
    return parse_bytes(str(refusal.value).split("needs ")[1].split(" of")[0])


def error_after_one_pass(data, x):
    with pytest.warns(ConvergenceWarning):
        return true_errors(PCA(5, max_passes=1).fit(data), centred(x)).max()


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("dtype", ["f4", ">f8", "u1"])
@pytest.mark.parametrize("dominant", [None, 3, 9000])
def test_folding_keeps_the_products_of_rows(dominant, dtype, threads):
    rng = np.random.default_rng(0)
    x, factors = rng.integers(0, 9, (20, 9001)).astype(dtype), np.ones(9001, np.float32)
    if dominant:
        factors[dominant] = 1000
    with team_of(threads):
        short = folded(x[::2], factors, 2000)
    true = x[::2] * factors.astype(float) ** 2 @ x[::2].T
    np.testing.assert_allclose(short @ short.T, true, atol=0.1 * true.max())


@pytest.fixture
def wide(monkeypatch):
    for module in sample, sample_pca:
        monkeypatch.setattr(module, "FOLDED_COLUMNS", 600)
    return signal(360, 2500, dtype="f4")


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("case", ["plain", "constant", "far", "huge", "tiny", "empty start"])
def test_a_folded_sample_leads_to_the_exact_answer(case, standardize, wide, held):
    x = wide.astype(float) + 1e9 if case == "far" else wide
    x *= {"huge": 1e37, "tiny": 1e-25}.get(case, 1)
    if case == "constant":
        x[:, 7] = 3e9
    if case == "empty start":
        x[:200] = 1
    assert_exact(PCA(5, standardize=standardize).fit(held(x)), x)


def test_a_folded_sample_with_weights_and_without_centring(wide, store):
    counts, columns = np.arange(360) % 3 * (np.arange(360) % 8 > 0), np.linspace(0, 2, 2500)
    pca = PCA(5, feature_weights=columns).fit(store(wide), sample_weight=counts)
    true = np.linalg.svd(centred(np.repeat(wide, counts, axis=0)) * columns, compute_uv=False)
    np.testing.assert_allclose(pca.singular_values_, true[:5], rtol=5e-7)
    assert_decomposes(TruncatedSVD(5).fit(store(wide)), wide.astype(float))


def test_a_folded_sample_has_the_mean_of_all_its_rows(wide, monkeypatch):
    starts, begin = [], search.Search._take_start
    monkeypatch.setattr(
        search.Search, "_take_start", lambda s: starts.append(begin(s)) or starts[-1]
    )
    PCA(5).fit(wide)
    errors = (starts[0].moments.mean - wide.mean(axis=0)) / wide.std(axis=0)
    assert np.mean(errors**2) < 1 / 100


def test_a_small_budget_takes_a_smaller_sample(wide, monkeypatch):
    rows, fold = [], sample_pca.folded
    monkeypatch.setattr(
        sample_pca, "folded", lambda x, *rest: rows.append(len(x)) or fold(x, *rest)
    )
    PCA(5).fit(wide)
    ample = sum(rows)
    rows.clear()
    assert_exact(PCA(5, memory_limit=least_budget(wide)).fit(wide), wide)
    assert sum(rows) < ample / 2


def test_a_folded_sample_names_a_bad_entry(wide, store):
    wide[31, 2444] = np.inf
    with pytest.raises(DataError, match=r"row 31, column 2,?444"):
        PCA(5).fit(store(wide))


def test_a_folded_sample_has_more_rows_and_leaves_less_to_do(wide, monkeypatch):
    with_folding = error_after_one_pass(wide, wide)
    monkeypatch.setattr(sample, "FOLDED_COLUMNS", 10_000)
    assert with_folding < error_after_one_pass(wide, wide) / 2


@pytest.fixture
def rehearsals(monkeypatch):
    """Scale the rehearsals down to bands of 100 rows. Gives whether each changed the start."""
    monkeypatch.setattr(lanes, "_wanted_step", lambda sweep, layout, axis: 100)
    for module in sample, sample_pca:
        monkeypatch.setattr(module, "NARROW", 0)
    for module in sample, rehearsal:
        monkeypatch.setattr(module, "wanted_rows", lambda *arguments: 50)
    changed, rehearsed = [], iteration.rehearsed

    def watched(start, *arguments):
        changed.append((better := rehearsed(start, *arguments)) is not start)
        return better

    monkeypatch.setattr(iteration, "rehearsed", watched)
    return changed


@pytest.fixture
def counts():
    rng = np.random.default_rng(0)
    rates = rng.gamma(0.1, size=(6000, 12)) @ rng.gamma(0.1, size=(12, 330))
    return rng.poisson(0.9 * rates).astype(np.float32)


@pytest.mark.parametrize("form", ["sparse", "numpy", "zarr", "dask"])
@pytest.mark.parametrize("case", ["plain", "standardised", "other columns", "underflow", "zeros"])
def test_a_rehearsed_start_gives_the_exact_answer(case, form, counts, rehearsals, store):
    if case == "other columns":
        counts[:-150, 300:], counts[-150:, 300:] = 0, 30 * counts[-150:, 300:]
    if case == "underflow":  # in a row that the sample skips
        counts[:, 0], counts[101, 0] = 0, 1e-20
    if case == "zeros":
        counts[:1300] = 0
    data = {
        "sparse": sparse.csr_array,
        "numpy": np.asarray,
        "zarr": lambda x: store(x, (100, 330), config={"write_empty_chunks": True}),
        "dask": lambda x: da.from_array(x, (100, 110)) + 0,
    }[form](counts)
    assert_exact(PCA(5, standardize=case == "standardised").fit(data), counts)
    assert case == "zeros" or rehearsals[0] == (case != "underflow")


@pytest.mark.parametrize("form", [sparse.csr_array, np.asarray])
def test_a_rehearsal_leaves_less_to_do(form, counts, rehearsals, monkeypatch):
    rehearsed = error_after_one_pass(form(counts), counts)
    monkeypatch.setattr(iteration, "rehearsed", lambda start, *arguments: start)
    assert rehearsed < error_after_one_pass(form(counts), counts) / 2


def test_a_rehearsal_names_a_bad_entry(counts, rehearsals, store):
    counts[777, 5] = np.inf
    with pytest.raises(DataError, match="row 777, column 5"):
        PCA(5).fit(store(counts, (100, 330)))


@pytest.mark.parametrize("spare", [0, 1e6, 3e6, 1e9])
def test_a_start_costs_no_read_of_its_own(spare, counts, rehearsals, store, reads):
    path = store(counts, (100, 330))
    pca = PCA(5, memory_limit=least_budget(path) + spare).fit(path)
    assert_exact(pca, counts)
    assert len(reads) == 60
    assert max(reads.values()) <= pca.n_passes_
    assert spare < 3e6 or (rehearsals and min(reads.values()) == 1)


@pytest.mark.parametrize("spare", [5e6, 7e6])
def test_kept_bands_leave_the_basis_room_to_grow(spare, counts, rehearsals, store, monkeypatch):
    capacities, create = [], Basis.__init__
    monkeypatch.setattr(Basis, "__init__", lambda *a: capacities.append(a[1]) or create(*a))
    path = store(np.tile(counts, (3, 1)), (100, 330))
    PCA(5, memory_limit="1GB").fit(path)
    ample = capacities[-1]
    PCA(5, memory_limit=least_budget(path) + 2 * spare).fit(path)
    assert capacities[-1] == ample


def test_a_gap_frees_the_work_that_it_cut_short(counts, rehearsals, store, monkeypatch):
    bases, alive, create = [], [], Basis.__init__

    def watched(basis, *arguments):
        alive.append(sum(earlier() is not None for earlier in bases))
        bases.append(weakref.ref(basis))
        create(basis, *arguments)

    monkeypatch.setattr(Basis, "__init__", watched)
    monkeypatch.setattr(job, "_WORTH_COLLECTING", 0)
    counts[-1, 3] = np.nan
    gc.disable()
    try:
        PCA(5, missing="mean").fit(store(counts, (100, 330)))
    finally:
        gc.enable()
    assert len(alive) > 1
    assert not any(alive)


@pytest.fixture
def tall(rehearsals, monkeypatch):
    """Variances that fall slowly, past the end of the block."""
    monkeypatch.setattr(sample, "wanted_rows", lambda *arguments: 100)
    monkeypatch.setattr(needs, "_FOCUSED_PASSES", np.inf)
    rng = np.random.default_rng(0)
    turn = np.linalg.qr(rng.standard_normal((400, 400)))[0]
    return (rng.standard_normal((9000, 400)) / np.arange(1, 401) ** 0.6 @ turn + 0.1).astype("f4")


@pytest.fixture
def foresights(monkeypatch):
    """How many products with the first rows were added to a basis, each time that some were."""
    counts, widen = [], Basis.widen
    monkeypatch.setattr(Basis, "widen", lambda *a: counts.append(len(a[1])) or widen(*a))
    return counts


def error_after_two_passes(model, x, decomposed, **fitting):
    with pytest.warns(ConvergenceWarning):
        model.set_params(max_passes=2, tol=1e-9).fit(x, **fitting)
    true = np.linalg.svd(decomposed, compute_uv=False)[:20]
    return np.abs(model.singular_values_ / true - 1).max()


@pytest.mark.parametrize("case", ["plain", "standardised", "weighted", "uncentred"])
def test_foresight_leaves_less_after_the_second_pass(case, tall, foresights, monkeypatch):
    model, decomposed, fitting = PCA(20), centred(tall), {}
    if case == "standardised":
        model, decomposed = PCA(20, standardize=True), decomposed / decomposed.std(axis=0)
    if case == "weighted":
        fitting = {"sample_weight": (weights := np.where(np.arange(9000) < 3000, 3, 2))}
        decomposed = centred(np.repeat(tall, weights, axis=0))
    if case == "uncentred":
        model, decomposed = TruncatedSVD(20), tall.astype(float)
    foreseen = error_after_two_passes(model, tall, decomposed, **fitting)
    assert foresights == [32]
    monkeypatch.setattr(foresight, "_LEAST_SIGNAL", np.inf)
    assert foreseen < error_after_two_passes(model, tall, decomposed, **fitting) / 3


@pytest.mark.parametrize("first_rows", ["typical", "loud", "quiet", "few"])
def test_first_rows_that_mislead_cost_foresight_at_most_a_pass(
    first_rows, tall, foresights, store, monkeypatch
):
    weights = np.ones(9000, int)
    if first_rows == "few":
        weights[100:3000] = 0
    if first_rows in ("loud", "quiet"):
        tall[slice(2600) if first_rows == "loud" else slice(2600, None), :90] *= 1.5
    monkeypatch.setattr(foresight, "_LEAST_SIGNAL", 0)
    path = store(tall, (100, 400))
    pca = PCA(20).fit(path, sample_weight=weights)
    assert foresights
    assert_exact(pca, tall[weights > 0])
    monkeypatch.setattr(foresight, "_WORTH_FORESIGHT", np.inf)
    assert pca.n_passes_ <= PCA(20).fit(path, sample_weight=weights).n_passes_ + 1


def test_a_basis_that_foresight_widened_restarts_within_its_block(tall, foresights, monkeypatch):
    widths, run = [], job.Job.run
    monkeypatch.setattr(job.Job, "run", lambda *a: widths.append(a[1].vectors.shape[1]) or run(*a))
    monkeypatch.setattr(iteration, "basis_rows", lambda *arguments: 4 * 64)
    monkeypatch.setattr(iteration, "n_needed", lambda now, most: 32 if now.is_first else most)
    assert_exact(PCA(20, tol=1e-11).fit(tall), tall)
    assert foresights
    assert widths[1:5] == [32, 64, 64, 64]


def test_a_rehearsed_fit_resumes_to_the_same_answer(tall, foresights, store, tmp_path, monkeypatch):
    def interrupt(progress):
        if progress.stage.startswith("pass 2") and progress.done_bytes:
            raise KeyboardInterrupt

    monkeypatch.setattr(checkpoint, "_WORK_PER_SAVE", 0)
    path, stages = store(tall, (100, 400)), set()
    whole, pca = (PCA(20, checkpoint=tmp_path / "work") for _ in range(2))
    whole.fit(path)
    with pca_dask.progress(interrupt), pytest.raises(KeyboardInterrupt):
        pca.fit(path)
    with pca_dask.progress(lambda progress: stages.add(progress.stage)):
        pca.fit(path)
    assert min(stages) == "pass 2 (randomized)"
    assert len(foresights) == 3
    np.testing.assert_array_equal(pca.components_, whole.components_)


@pytest.mark.parametrize("lazy", [False, True])
def test_both_starts_on_a_cluster(lazy, tall, wide, rehearsals, foresights, store):
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with (
        LocalCluster(n_workers=2, processes=False, protocol="tcp", **options) as cluster,
        Client(cluster),
    ):
        for x, rows in (tall, 100), (wide, 20):
            data = da.from_array(x, (rows, -1)) + 0 if lazy else store(x, (rows, x.shape[1]))
            assert_exact(PCA(20).fit(data), x)
    assert rehearsals[0]
    assert foresights


@pytest.mark.filterwarnings("ignore:.*not stored")
@pytest.mark.parametrize(("limit", "passes"), [("400MB", 3), ("1GB", 2), ("8GB", 2)])
def test_the_plan_counts_on_foresight_given_room(limit, passes, tmp_path, monkeypatch):
    monkeypatch.undo()
    zarr.create_array(tmp_path, shape=(40_000, 12_000), chunks=(1000, 12_000), dtype="f4")
    plan = PCA(20, memory_limit=limit).plan(pca_dask.open(tmp_path, fill_absent=True))
    assert (plan.solver, plan.passes) == ("randomized", passes)
    assert plan.peak_bytes <= plan.memory_limit


@pytest.mark.parametrize(("decay", "passes"), [(0.7, 3), (0.0, 7)])
def test_a_sample_foretells_a_flat_spectrum(decay, passes, monkeypatch):
    priced, price = [], search.price_routes
    monkeypatch.setattr(search, "price_routes", lambda *a: priced.append(a[0]) or price(*a))
    rng = np.random.default_rng(0)
    x = rng.standard_normal((3000, 200)) / np.arange(1, 201) ** decay @ rng.normal(size=(200, 1100))
    assert_exact(PCA(10).fit(x), x)
    assert priced[-1].krylov_passes == passes
