"""The grid's rows: a piece of work, on some data, through an interface, beside some peers."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from answers import PLAIN, Problem
from files import FILES
from workloads import (
    WORKLOADS,
    Workload,
    dense_chunks,
    gappy_chunks,
    mnist_chunks,
    planted_chunks,
    sparse_chunks,
    word_chunks,
)


class Work(NamedTuple):
    task: str  # a key of contenders.TOOLS
    problem: Problem = PLAIN
    settings: dict | None = None  # for pca_dask alone


class Cell(NamedTuple):
    work: str
    data: str
    via: str
    peers: list[str]
    limit: str | None = "256MB"


SEPARATION = {"method": "class_separation"}
WORKS = {
    "fit": Work("fit"),
    **{
        f"fit, {solver}": Work("fit", settings={"svd_solver": solver})
        for solver in ("covariance_eigh", "tsqr", "gram", "randomized")
    },
    "fit, standardize": Work("fit", Problem(standardize=True)),
    "fit, weights": Work("fit", Problem(weighted=True)),
    "fit, missing": Work("fit", settings={"missing": "mean"}),
    "fit, k=0.8": Work("fit", Problem(k=0.8)),
    "fit, k=all": Work("fit", Problem(k=None)),
    "fit, checkpoint": Work("fit", settings={"checkpoint": True}),
    "pca-dask fit": Work("command"),
    "pca-dask fit --scores": Work("command", Problem(scores=True)),
    "TruncatedSVD": Work("truncated", Problem(centred=False)),
    "IncrementalPCA": Work("feed"),
    "CCIPCA": Work("approximate"),
    "transform": Work("transform"),
    "reconstruct": Work("reconstruct"),
    "report": Work("report"),
    "Tfidf": Work("tfidf"),
    "select, separation": Work("select", settings=SEPARATION),
    "select, information": Work("select"),
    "select, forward": Work("select", settings={"search": "forward"}),
    "select, backward": Work("select", settings={"search": "backward", **SEPARATION}),
}

MEDIUM = Workload(300_000, 240, 12_000)  # 288 MB, which is over the usual limit
BROAD = Workload(600, 110_000, 30)
LAYOUTS = {
    "uint8": Workload(700_000, 400, 35_000, dtype="uint8"),
    "float64": Workload(200_000, 200, 8_000, dtype="float64"),
    "lz4": replace(MEDIUM, codec="lz4"),
    "gzip": replace(MEDIUM, codec="gzip"),
    "uncompressed": replace(MEDIUM, codec="none"),
    "sharded": replace(MEDIUM, chunk_rows=2_000, shard_rows=60_000),
    "two-way": replace(MEDIUM, chunk_rows=30_000, chunk_columns=50),
    "tiny-chunks": replace(MEDIUM, chunk_rows=50),
    "zarr2": replace(MEDIUM, zarr_format=2),
    "odd": Workload(90_001, 777, 3_331),
    "thin": Workload(10_000_019, 7, 333_333),
}
SHAPES = [(150, 4), (1_797, 64), (1_000, 1_000), (400, 4_096), (20_000, 200), (70_000, 784)]
ARRAYS = {
    f"{n}x{d}-{dtype}": Workload(n, d, n, dtype=dtype)
    for n, d in SHAPES
    for dtype in ("float32", "float64")
}
FORMATS = dict.fromkeys(FILES, Workload(250_000, 128, 25_000)) | {
    "table.csv": Workload(80_000, 128, 20_000, dtype="float64"),
    "tiny.csv": Workload(150, 4, 150, dtype="float64"),
    "csr.h5ad": Workload(50_000, 2_000, 10_000, density=0.06),
    "words.npz": Workload(60_000, 50_000, 0, density=0.0024, values=word_chunks),
}
NEIGHBOURS = {
    "big-2": Workload(36_000, 14_000, 1_200, values=partial(dense_chunks, seed=1)),
    "wide-2": Workload(1_600, 250_000, 80, values=partial(dense_chunks, seed=3)),
    "sparse-2": Workload(250_000, 2_500, 20_000, 0.05, values=partial(sparse_chunks, seed=1)),
}
DATA = {
    **WORKLOADS,
    **NEIGHBOURS,
    **LAYOUTS,
    **ARRAYS,
    **FORMATS,
    "medium": MEDIUM,
    "gaps": replace(MEDIUM, values=gappy_chunks),
    "one-chunk": replace(MEDIUM, chunk_rows=MEDIUM.rows),
    "broad": BROAD,
    "broad-columns": replace(BROAD, chunk_rows=600, chunk_columns=5_000),
    "squarish": Workload(14_000, 5_000, 500),
    "flat": Workload(35_000, 2_000, 1_400, decay=0.02),
    "planted": Workload(70_000, 1_000, 2_000, values=planted_chunks),
    "planted-small": Workload(5_000, 200, 5_000, values=planted_chunks),
}


def public_data(folder: Path) -> dict[str, Workload]:
    images = partial(mnist_chunks, folder / "mnist_70000.npz")
    return {
        name: Workload(70_000, 784, 10_000, dtype="uint8", values=partial(images, by_class))
        for name, by_class in (("mnist", False), ("mnist-sorted", True))
    }


LOADED = ["sklearn copy=False", "sklearn float64"]
TALL = [*LOADED, "scanpy"]
IN_MEMORY = ["sklearn", "sklearn float64"]
SVD = ["sklearn", "sklearn arpack"]
large = partial(Cell, limit="1GB")

GROUPS = {
    # A peer that must be seen even when it is not the fastest has a row of its own.
    "large": [
        large("fit", "tall", "path", ["scanpy"]),
        large("fit", "tall", "path", ["dask-ml full"]),
        *(
            large("fit", data, "path", [peer])
            for data in ("skinny", "big", "big-2", "wide", "wide-2")
            for peer in ("sklearn", "sklearn copy=False")
        ),
        *(large("fit", data, "path", ["scanpy", "sklearn"]) for data in ("sparse", "sparse-2")),
        large("fit, tsqr", "tall", "path", ["dask-ml full"]),
        large("fit, tsqr", "skinny", "path", ["dask-ml full"]),
        large("IncrementalPCA", "tall", "path", ["sklearn"]),
        large("IncrementalPCA", "tall", "from_zarr", ["sklearn"]),
        large("transform", "tall", "path", ["dask-ml"]),
        large("fit", "tall", "from_zarr", ["scanpy"]),
        large("fit", "tall", "Dask array", ["scanpy"]),
        large("fit", "tall", "cluster", ["scanpy"]),
    ],
    "arrays": [
        *(Cell("fit", data, "memory", IN_MEMORY, None) for data in ARRAYS),
        Cell("CCIPCA", "mnist", "memory", ["sklearn IncrementalPCA"], None),
        Cell("CCIPCA", "mnist-sorted", "memory", [], None),
        Cell("transform", "150x4-float64", "memory", ["sklearn"], None),
        Cell("transform", "medium", "memory", ["sklearn"], None),
        Cell("reconstruct", "medium", "memory", ["sklearn"], None),
    ],
    "features": [
        Cell("fit", "medium", "path", [*TALL, "dask-ml"]),
        Cell("fit, covariance_eigh", "flat", "path", LOADED),
        Cell("fit, tsqr", "medium", "path", LOADED),
        Cell("fit, gram", "broad-columns", "path", LOADED),
        Cell("fit, randomized", "squarish", "path", LOADED),
        Cell("fit, standardize", "medium", "path", LOADED),
        Cell("fit, weights", "medium", "path", ["numpy.cov"]),
        Cell("fit, missing", "gaps", "path", LOADED),
        Cell("fit, k=0.8", "medium", "path", LOADED),
        Cell("fit, k=all", "medium", "path", LOADED),
        Cell("fit, checkpoint", "squarish", "path", LOADED),
        Cell("TruncatedSVD", "medium", "path", SVD),
        Cell("TruncatedSVD", "words.npz", "memory", SVD),
        Cell("IncrementalPCA", "medium", "path", ["sklearn"]),
        Cell("CCIPCA", "medium", "path", ["sklearn IncrementalPCA"]),
        Cell("transform", "medium", "path", ["dask-ml"]),
        Cell("reconstruct", "medium", "path", ["dask-ml"]),
        Cell("report", "medium", "path", []),
        Cell("Tfidf", "words.npz", "memory", ["sklearn"], None),
        Cell("select, separation", "planted", "path", ["sklearn F"]),
        Cell("select, separation", "words.npz", "memory", ["sklearn F"]),
        Cell("select, information", "planted", "path", []),
        Cell("select, information", "planted-small", "memory", ["sklearn neighbours"]),
        Cell("select, forward", "planted", "path", []),
        Cell("select, backward", "planted", "path", []),
    ],
    "interfaces": [
        Cell("fit", "150x4-float64", "path", IN_MEMORY),
        Cell("fit", "1797x64-float32", "Dask array", TALL),
        Cell("fit", "medium", "Dask array", ["scanpy"]),
        Cell("fit", "squarish", "Dask array", LOADED),
        Cell("transform", "medium", "Dask array", ["dask-ml"]),
        Cell("fit", "medium", "cluster", ["scanpy"]),
        Cell("fit", "squarish", "cluster", []),
        Cell("pca-dask fit", "tiny.csv", "command", ["sklearn script"]),
        Cell("pca-dask fit", "150x4-float64", "command", ["sklearn script"]),
        Cell("pca-dask fit --scores", "medium", "command", ["sklearn script"]),
    ],
    "layouts": [
        *(Cell("fit", data, "path", TALL) for data in LAYOUTS),
        large("fit", "one-chunk", "path", TALL),
        *(Cell("fit", data, "path", LOADED) for data in ("broad", "flat")),
    ],
    "formats": [Cell("fit", data, "path", LOADED) for data in FORMATS if data != "tiny.csv"],
}
