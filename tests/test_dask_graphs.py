"""Dask arrays whose graphs do more than read a chunk and pass it on."""

import tracemalloc

import dask
import dask.array as da
import dask.dataframe as dd
import distributed
import numpy as np
import pandas as pd
import pytest
import zarr
from oracle import assert_exact, signal

import pca_dask
from pca_dask import PCA, BudgetError, DataError, FeatureSelector, StorageError, plot
from pca_dask.engine import executors, graph_feeds

N, D, LIMIT = 160_000, 100, 64e6  # the matrix is twice the limit


@pytest.fixture(scope="module")
def x():
    return signal(N, D)


def computed(x, chunks):
    """Each block takes new memory, as one that is read from a file does."""
    ones = da.ones(x.shape, chunks=chunks, dtype=bool)

    def load(_, block_info=None):
        return x[tuple(slice(*edges) for edges in block_info[None]["array-location"])].copy()

    return ones.map_blocks(load, meta=x[:0])


def peak_of(work):
    tracemalloc.start()
    try:
        with dask.config.set(num_workers=2):
            return work(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def twice_centred(lazy):
    centred = lazy - lazy.mean(axis=0)
    return centred / da.sqrt((centred**2).mean()) * da.sqrt(lazy.var(axis=0).mean())


def by_groups(lazy, n_groups=10):
    """As anomalies from each month's mean are computed, but for a factor of zero."""
    blocks = list(lazy.blocks)
    means = [da.concatenate(blocks[i::n_groups]).mean(axis=0) * 0 for i in range(n_groups)]
    return da.concatenate([block - means[i % n_groups] for i, block in enumerate(blocks)])


def in_strips(lazy):
    strips = [lazy[:, start : start + 10] + 1 for start in range(0, D, 10)]
    return da.concatenate(strips, axis=1, allow_unknown_chunksizes=True)


def filtered_strips(lazy):
    return in_strips((lazy - lazy.mean(axis=0))[lazy[:, 0] < np.inf] + 1)


def strips_of_parts(lazy):
    mean = lazy.mean(axis=0)
    return da.concatenate([in_strips(part - mean) for part in lazy.blocks])


SAME_VARIANCES = {
    "columns to rows": lambda x: computed(x, (N, 4)).rechunk((4000, D), threshold=1e9),
    "columns cut": lambda x: computed(x, (N, 4)).rechunk({0: 4000}) + 1,
    "then filtered": lambda x: (lazy := computed(x, (N, 4)).rechunk((4000, D), threshold=1e9))[
        lazy[:, 0] < np.inf
    ],
    "shuffled": lambda x: computed(x, (4000, D))[np.random.default_rng(0).permutation(N)],
    "centred": lambda x: (lazy := computed(x, (2000, D))) - lazy.mean(axis=0),
    "centred tiles": lambda x: (lazy := computed(x, (N // 8, 4))) - lazy.mean(axis=0),
    "tiles times a small matrix": lambda x: computed(x, (N // 16, 25)) @ np.eye(D),
    "each group less its mean": lambda x: by_groups(computed(x, (1000, D))),
    "filtered strips": lambda x: filtered_strips(computed(x, (4000, D))),
    "strips of small arrays": lambda x: strips_of_parts(computed(x, (4000, D))),
    "a reduction of a reduction": lambda x: twice_centred(computed(x, (2000, D))),
    "cut and centred": lambda x: (lazy := computed(x, (8000, D)).rechunk(500)) - lazy.mean(axis=0),
}


@pytest.mark.parametrize("name", SAME_VARIANCES)
def test_the_graph_keeps_to_the_limit(name, x):
    lazy = SAME_VARIANCES[name](x)
    pca, peak = peak_of(lambda: PCA(3, memory_limit=LIMIT).fit(lazy))
    assert peak < LIMIT
    expected = np.linalg.eigvalsh(np.cov(x.T))[::-1][:3]
    np.testing.assert_allclose(pca.explained_variance_, expected, rtol=1e-6)


def test_scores_of_column_chunks_are_written_within_the_estimators_limit(x, tmp_path, monkeypatch):
    monkeypatch.setattr("pca_dask.engine.block_mapping.LARGEST_BLOCK", 4e6)
    pca = PCA(3, memory_limit=LIMIT).fit(x[:1000])
    scores = pca.transform(computed(x, (N, 4)))
    assert peak_of(lambda: pca_dask.to_zarr(scores, tmp_path / "s.zarr"))[1] < LIMIT
    np.testing.assert_allclose(zarr.open_array(tmp_path / "s.zarr"), pca.transform(x), atol=1e-9)


@pytest.mark.parametrize("name", ["one chunk", "mean of regrouped"])
def test_a_graph_that_cannot_keep_to_it_is_refused_unread(name):
    def unread(block):
        raise AssertionError

    chunks = -1 if name == "one chunk" else (N, 4)
    lazy = da.ones((N, D), chunks=chunks).map_blocks(unread, meta=np.empty((0, 0)))
    lazy = lazy.rechunk((4000, D), threshold=1e9)
    with pytest.raises(BudgetError, match="chunks"):
        PCA(3, memory_limit=LIMIT).fit(lazy if name == "one chunk" else lazy - lazy.mean(axis=0))


def test_chunks_that_are_only_cut_up_are_computed_once(x):
    loads = []
    lazy = computed(x, (N // 4, D)).map_blocks(lambda b: loads.append(len(b)) or b, meta=x[:0])
    assert_exact(PCA(3, memory_limit=200e6).fit(lazy.rechunk((1000, D))), x)
    assert sum(loads) <= N + N // 4  # the survey's chunk comes again for the rest of its rows


def test_what_only_the_tiles_of_a_band_share_costs_no_read():
    loads, x = [], signal(600, 8)
    lazy = computed(x, (10, 1)).map_blocks(lambda b: loads.append(b.size) or b, meta=x[:0])
    pca = PCA(3).fit(lazy - lazy.mean(axis=1, keepdims=True))
    assert_exact(pca, x - x.mean(axis=1, keepdims=True))
    assert sum(loads) == x.size


def test_arrays_that_only_look_large_are_not_charged_for(x):
    mean = da.broadcast_to(da.from_array(x.mean(axis=0)), x.shape)
    for lazy in da.from_array(x, -1).rechunk((4000, D)), computed(x, (4000, D)) - mean:
        assert PCA(3, memory_limit=LIMIT).plan(lazy).peak_bytes <= LIMIT


@pytest.mark.parametrize("chunks", [(2, 12), (7, 2), (600, 1)])
def test_many_small_blocks_share_tasks(chunks, solver, monkeypatch, tmp_path):
    sizes, start = [], executors.Threads.start
    monkeypatch.setattr(graph_feeds, "_ENOUGH_TASKS", 2)

    def counted(executor, work, lanes):
        sizes.append(len(work.graph))
        return start(executor, work, lanes)

    monkeypatch.setattr(executors.Threads, "start", counted)
    x = signal(600, 12)
    lazy = computed(x, chunks) * da.ones(12, chunks=chunks[1])
    assert_exact(PCA(3, svd_solver=solver).fit(lazy), x)
    assert chunks != (2, 12) or solver == "gram" or max(sizes) < 30
    pca_dask.to_zarr(lazy, tmp_path / "x.zarr", chunks=250)
    np.testing.assert_array_equal(zarr.open_array(tmp_path / "x.zarr"), x)


@pytest.mark.parametrize("options", [{}, {"compressors": None}, {"shards": (40, 12)}])
def test_a_graph_gets_from_a_store_what_zarr_would_give(options, store, tmp_path):
    def doubled_in_place(block):
        block *= 2
        return block

    x = signal(100, 12)
    path = store(x.astype(">f8"), (20, 6), **options)
    for number, pick in enumerate([np.s_[:], np.s_[3:90:7, 1::2], np.s_[::-1, [5, 0, 7]]]):
        lazy = da.from_zarr(path, chunks=(30, 5))[pick].map_blocks(doubled_in_place)
        pca_dask.to_zarr(lazy, out := tmp_path / f"{number}.zarr")
        np.testing.assert_array_equal(zarr.open_array(out), 2 * x[pick])


def test_a_damaged_chunk_under_a_graph_is_named(store):
    path = store(signal(100, 12), (20, 12))
    (path / "c/3/0").write_bytes((path / "c/3/0").read_bytes()[:50])
    with pytest.raises(StorageError, match="c/3/0"):
        PCA(2).fit(da.from_zarr(path) * 2)


def test_a_store_that_has_moved_from_under_a_graph_is_not_read_as_zeros(store, tmp_path):
    lazy = da.from_zarr(path := store(signal(100, 12))) + 1
    path.rename(tmp_path / "elsewhere")
    with pytest.raises(FileNotFoundError, match=path.name):
        PCA(2).fit(lazy)


def test_a_store_that_was_resized_under_a_graph(store):
    x = signal(100, 12)
    lazy, stored = da.from_zarr(path := store(x, (20, 12))), zarr.open_array(path)
    stored.append(x[:40] + 5)
    for same in lazy, lazy + 1:
        assert PCA(2).fit(same).n_samples_ == 100
    stored.resize((50, 12))
    for same in lazy, lazy + 1:
        with pytest.raises(StorageError, match=r"was \(100, 12\)"):
            PCA(2).fit(same)


def merged_frame(x):
    frame = pd.DataFrame(x).rename(columns=str).assign(key=np.arange(len(x)) % 20)
    weights = pd.DataFrame({"key": range(20), "w": np.arange(20) % 3})
    lazy = dd.from_pandas(frame, 8).merge(dd.from_pandas(weights, 6), broadcast=False)
    return lazy.drop(columns="key"), frame.key.to_numpy() % 3


@pytest.fixture(params=["threads", "cluster"])
def anywhere(request):
    if request.param == "threads":
        yield
        return
    options = {
        "processes": False,
        "protocol": "tcp",
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with distributed.Client(n_workers=2, threads_per_worker=1, **options):
        yield


def test_shuffled_rows_are_not_matched_with_weights_or_labels(anywhere):
    lazy, weights = merged_frame(x := signal(200, 4))
    features = lazy.drop(columns="w")
    for rows, each in (features, lazy.w), (features, weights), (x, lazy.w):
        with pytest.raises(DataError, match="persist"):
            PCA(2).fit(rows, sample_weight=each)
        with pytest.raises(DataError, match="persist"):
            FeatureSelector(2).fit(rows, each)
        with pytest.raises(DataError, match="persist"):
            plot.scores(rows, each)
    kept = lazy.persist()
    pca = PCA(2).fit(kept.drop(columns="w"), sample_weight=kept.w)
    assert_exact(pca, np.repeat(x, weights, axis=0))


def test_shuffled_rows_are_refused_where_parts_of_them_are_computed_apart(tmp_path, monkeypatch):
    monkeypatch.setattr("pca_dask.planning.lanes._steps", lambda *_: [7])
    lazy = merged_frame(signal(100, 4))[0].to_dask_array(lengths=True)
    with pytest.raises(DataError, match="persist"):
        pca_dask.to_table(lazy, tmp_path / "rows.parquet")
    with pytest.raises(DataError, match="persist"):
        pca_dask.CCIPCA(2, amnesic=2).fit(lazy)


def test_shuffled_rows_may_come_in_any_order_at_each_read(solver, monkeypatch):
    monkeypatch.setattr("pca_dask.planning.lanes._steps", lambda *_: [7])  # inside a partition
    rng, x = np.random.default_rng(0), signal(100, 50)
    lazy = merged_frame(x)[0].drop(columns="w")
    lazy = lazy.map_partitions(lambda part: part.iloc[rng.permutation(len(part))], meta=lazy._meta)
    assert_exact(PCA(3, svd_solver=solver).fit(lazy.to_dask_array(lengths=True)), x)


def test_a_shuffle_of_many_partitions_is_fitted(anywhere, monkeypatch):
    monkeypatch.setattr(graph_feeds, "_ENOUGH_TASKS", 2)
    lazy = merged_frame(x := signal(200, 4))[0].drop(columns="w")
    for same in lazy, lazy.to_dask_array(lengths=True), (lazy - lazy.mean()).to_dask_array():
        variances = PCA(2).fit(same).explained_variance_
        np.testing.assert_allclose(variances, np.linalg.eigvalsh(np.cov(x.T))[:1:-1], rtol=1e-6)
