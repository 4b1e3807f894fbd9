"""What PCA does, on two features: it turns the axes to follow the spread of the points.

    python workflows/directions.py [testSet.txt]

testSet.txt is from Burak Bayramli's class notes. Without it, the points are random.
"""

import argparse

import matplotlib.pyplot as plt
import numpy as np

from pca_dask import PCA, plot


def main(data: str | None, picture: str) -> None:
    x = data or np.random.default_rng(0).multivariate_normal([9, 9], [[1, 1], [1, 2]], 1000)
    pca = PCA(2).fit(x)
    print("variances:", *pca.explained_variance_.tolist())
    print("first axis:", *pca.components_[0].round(8))

    figure, (left, right) = plt.subplots(1, 2, figsize=(9, 4), layout="constrained")
    plot.directions(pca, x, ax=left)
    plot.scores(pca.transform(x), pca=pca, ax=right).set_aspect("equal")
    figure.savefig(picture)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", nargs="?", help="a table with two columns of numbers")
    parser.add_argument("--picture", default="directions.png")
    main(**vars(parser.parse_args()))
