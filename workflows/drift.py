"""A drifting stream: CCIPCA follows it if it is allowed to forget.

    python workflows/drift.py [stream.zarr]

Without a path the stream is simulated: its two main directions turn by a right angle.
"""

import argparse
from collections.abc import Iterator

import matplotlib.pyplot as plt
import numpy as np

import pca_dask
from pca_dask import CCIPCA

BATCH = 200


def simulated(n_batches: int = 150, n_features: int = 100) -> Iterator[np.ndarray]:
    rng = np.random.default_rng(0)
    start, end = np.split(np.linalg.qr(rng.normal(size=(n_features, 4)))[0].T, 2)
    for angle in np.linspace(0, np.pi / 2, n_batches):
        signal = rng.normal(0, [5, 3], (BATCH, 2)) @ (np.cos(angle) * start + np.sin(angle) * end)
        yield signal + rng.normal(0, 0.2, signal.shape)


def stored(path: str) -> Iterator[np.ndarray]:
    for block in pca_dask.open(path).blocks:
        yield from np.array_split(rows := block.compute(), max(1, len(rows) // BATCH))


def explained(model: CCIPCA, batch: np.ndarray) -> float:
    """The share of a batch's variance that the model explains before it has learnt from it."""
    return 1 - model.reconstruction_error(batch).sum() / (batch.var(axis=0).sum() * len(batch))


def main(data: str | None, picture: str) -> None:
    batches = stored(data) if data else simulated()
    first = next(batches)
    models = {amnesic: CCIPCA(2, amnesic=amnesic).partial_fit(first) for amnesic in (0, 2, 8)}
    shares = {amnesic: [] for amnesic in models}
    for batch in batches:
        for amnesic, model in models.items():
            shares[amnesic].append(explained(model, batch))
            model.partial_fit(batch)

    figure, ax = plt.subplots(figsize=(7, 4), layout="constrained")
    for amnesic, history in shares.items():
        print(f"explained at the end, amnesic={amnesic}:", np.mean(history[-10:]).round(3))
        ax.plot(history, label=f"amnesic = {amnesic}")
    ax.set(xlabel="batch", ylabel="share of the next batch's variance explained")
    ax.legend(frameon=False)
    figure.savefig(picture)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", nargs="?", help="any input whose rows are in time order")
    parser.add_argument("--picture", default="drift.png")
    main(**vars(parser.parse_args()))
