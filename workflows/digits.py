"""Handwritten digits: standardise, keep 95 % of the variance, and classify.

    python workflows/digits.py [mnist.npz] [--fixed-split]

MNIST is by LeCun, Cortes and Burges. To fetch it:

    X, y = sklearn.datasets.fetch_openml("mnist_784", return_X_y=True, as_frame=False)
    numpy.savez("mnist.npz", X=X.astype("uint8"), y=y.astype("uint8"))

Without a path this uses scikit-learn's 8 x 8 digits, by E. Alpaydin and C. Kaynak.
"""

import argparse
import math
import warnings

import dask.array as da
import matplotlib.pyplot as plt
import numpy as np
from dask_ml.model_selection import train_test_split
from dask_ml.wrappers import ParallelPostFit
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from pca_dask import PCA, plot


def read(path: str | None) -> tuple[np.ndarray, np.ndarray]:
    if not path:
        return load_digits(return_X_y=True)
    with np.load(path) as archive:
        return archive["X"], archive["y"].astype(int)


def split(x: np.ndarray, y: np.ndarray, fixed: bool) -> list[da.Array]:
    """Hold out a seventh of the rows. dask-ml does so block by block, at any size."""
    if not fixed:
        lazy = da.from_array(x, (10_000, -1)), da.from_array(y, 10_000)
        return train_test_split(*lazy, test_size=1 / 7, random_state=0)
    test, train = np.split(np.random.RandomState(0).permutation(len(x)), [len(x) // 7])
    return [da.from_array(values[rows], 10_000) for values in (x, y) for rows in (train, test)]


def main(data: str | None, picture: str, fixed_split: bool) -> None:
    x_train, x_test, y_train, y_test = split(*read(data), fixed_split)
    pca = PCA(0.95, standardize=True).fit(x_train)
    print("components:", pca.n_components_)

    # The scores fit in memory where the images may not. Prediction stays lazy.
    scores = pca.transform(x_train).compute()
    classifier = ParallelPostFit(LogisticRegression())
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        classifier.fit(scores, y_train.compute())  # 100 iterations are near enough
    predicted = classifier.predict(pca.transform(x_test))
    print("accuracy:", round(float((predicted == y_test).mean()), 4))

    side = math.isqrt(pca.n_features_in_)
    figure, axes = plt.subplots(1, 3, figsize=(13, 4), layout="constrained")
    plot.variance(pca, ax=axes[0])
    plot.scores(scores, y_train, pca=pca, ax=axes[1])
    plot.reconstructions(pca, x_test, shape=(side, side), ax=axes[2])
    figure.savefig(picture)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "data", nargs="?", help="a .npz file with square images as the rows of X, and y"
    )
    parser.add_argument("--picture", default="digits.png")
    parser.add_argument("--fixed-split", action="store_true", help="one that any tool can repeat")
    main(**vars(parser.parse_args()))
