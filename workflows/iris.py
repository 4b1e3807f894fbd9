"""Iris: three routes to one answer, and choosing features beside combining them.

    python workflows/iris.py [iris.data]

The flowers are R. A. Fisher's, from https://archive.ics.uci.edu/dataset/53/iris. Without a path
this uses scikit-learn's copy, which corrects three numbers.
"""

import argparse

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.datasets import load_iris

from pca_dask import PCA, FeatureSelector, plot

NAMES = ["sepal length", "sepal width", "petal length", "petal width"]


def read(path: str | None) -> tuple[pd.DataFrame, pd.Series]:
    if path:
        table = pd.read_csv(path, names=[*NAMES, "species"])
        return table[NAMES], table["species"]
    iris = load_iris()
    species = pd.Series(iris.target_names[iris.target], name="species")
    return pd.DataFrame(iris.data, columns=NAMES), species


def main(data: str | None, picture: str) -> None:
    x, species = read(data)
    pca = PCA(standardize=True, svd_solver="covariance_eigh").fit(x)
    by_svd = PCA(standardize=True, svd_solver="full").fit(x)
    # Standardising divides by n and a variance by n - 1, which a correlation matrix does not.
    of_correlation = pca.explained_variance_ * (len(x) - 1) / len(x)
    print("variances by covariance:", *pca.explained_variance_.round(8))
    print("variances by SVD:", *by_svd.explained_variance_.round(8))
    print("times (n - 1) / n:", *of_correlation.round(8))
    print("correlation matrix:", *np.linalg.eigvalsh(x.corr())[::-1].round(8))
    print("standardised ratios:", *pca.explained_variance_ratio_[:2].round(8))
    print("raw ratios:", *PCA(2).fit(x).explained_variance_ratio_.round(8))

    kept = FeatureSelector(2).fit(x, species).get_feature_names_out().tolist()
    print("features that tell most about the species:", ", ".join(kept))

    figure = plt.figure(figsize=(12, 6.5), layout="constrained")
    top, bottom = figure.subfigures(2, height_ratios=[2, 3])
    for ax, name in zip(top.subplots(1, 4, sharey=True), NAMES, strict=True):
        for _, values in x[name].groupby(species):
            ax.hist(values, np.histogram_bin_edges(x[name], 16), alpha=0.6)
        ax.set_xlabel(f"{name} (cm)")
    shares, selected, combined = bottom.subplots(1, 3)
    plot.variance(pca, ax=shares)
    plot.scores(x[kept], species, ax=selected).get_legend().remove()
    selected.set(xlabel=kept[0], ylabel=kept[1], title="two features, selected")
    plot.scores(pca.transform(x), species, pca=pca, ax=combined).set_title("two components")
    figure.savefig(picture)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", nargs="?", help="iris.data: four numbers and a class, no header")
    parser.add_argument("--picture", default="iris.png")
    main(**vars(parser.parse_args()))
