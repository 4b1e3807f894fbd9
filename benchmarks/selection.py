"""Time Tfidf and FeatureSelector beside scikit-learn, each case in a process of its own.

python benchmarks/selection.py FOLDER [PART OF A CASE'S NAME ...]
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import zarr
from measure import measured
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.feature_selection import SelectKBest, mutual_info_classif

from pca_dask import FeatureSelector, Tfidf

ROWS, CLASSES, LIMIT = 200_000, 10, "200MB"
PLANTED = np.arange(CLASSES - 1) * 111 + 7
LABELS = np.arange(ROWS) * CLASSES // ROWS


def write(folder):
    """800 MB sorted by class, in which 9 of 1,000 columns each lift one class; and word counts."""
    rng = np.random.default_rng(0)
    store = zarr.create_array(
        folder / "planted.zarr", shape=(ROWS, 1000), chunks=(2000, 1000), dtype="f4", overwrite=True
    )
    for start in range(0, ROWS, 2000):
        chunk = rng.standard_normal((2000, 1000), np.float32)
        chunk[:, PLANTED] += 0.3 * np.eye(CLASSES)[LABELS[start : start + 2000], :-1]
        store[start : start + 2000] = chunk
    words = (50_000 ** rng.random(ROWS * 150)).astype(np.int32) - 1  # Zipf's law
    bounds = np.arange(ROWS + 1, dtype=np.int32) * 150
    counts = sparse.csr_array((np.ones(len(words), np.float32), words, bounds), (ROWS, 50_000))
    counts.sum_duplicates()
    sparse.save_npz(folder / "counts.npz", counts, compressed=False)


def store(folder):
    return folder / "planted.zarr"


def head(folder):
    """Every 40th row: scikit-learn's estimate of information would take too long on all."""
    return zarr.open_array(store(folder))[::40]


def counts(folder):
    return sparse.load_npz(folder / "counts.npz")


def select(estimator, x, load=False):
    x = zarr.open_array(x)[:] if load else x
    y = LABELS if isinstance(x, Path) else LABELS[:: ROWS // x.shape[0]]
    return f"{np.isin(PLANTED, estimator.fit(x, y).get_support(indices=True)).sum()} of 9 found"


def ours(*count, **options):
    return partial(select, FeatureSelector(*count, memory_limit=LIMIT, **options))


SEPARATION = {"method": "class_separation"}
CASES = {
    "tfidf": (counts, Tfidf().fit_transform),
    "tfidf, scikit-learn": (counts, TfidfTransformer().fit_transform),
    "store, separation": (store, ours(9, **SEPARATION)),
    "store, separation, scikit-learn": (store, partial(select, SelectKBest(k=9), load=True)),
    "store, information": (store, ours(9)),
    "store, forward": (store, ours(9, search="forward")),
    "store, backward": (store, ours(9, search="backward", **SEPARATION)),
    "5,000 rows, information": (head, ours(9)),
    "5,000 rows, information, scikit-learn": (
        head,
        partial(select, SelectKBest(mutual_info_classif, k=9)),
    ),
    "words, separation": (counts, ours(9, **SEPARATION)),
    "words, separation, scikit-learn": (counts, partial(select, SelectKBest(k=9))),
    "words, information": (counts, ours(9)),
}


def run(name, folder):
    load, work = CASES[name]
    Tfidf().fit_transform(sparse.eye_array(2, format="csr"))  # so that no import is timed
    result, seconds, peak = measured(partial(work, load(folder)))
    found = result if load is store else ""
    return f"{name:40} {seconds:6.2f} s {peak / 1e6:6.0f} MB  {found}"


if __name__ == "__main__":
    folder, wanted = Path(sys.argv[1]), sys.argv[2:] or [""]
    if not (folder / "counts.npz").exists():
        write(folder)
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for name in CASES:
            if any(part in name for part in wanted):
                print(pool.submit(run, name, folder).result(), flush=True)
