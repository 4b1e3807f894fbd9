"""Newspaper articles: TF-IDF and PCA tell art from music without being shown the labels.

    python workflows/articles.py nytimes.csv

The word counts of 102 articles are Cosma Shalizi's, from the New York Times Annotated Corpus.
"""

import argparse

import dask.array as da
import matplotlib.pyplot as plt
import pandas as pd

from pca_dask import PCA, Tfidf, plot


def main(data: str, picture: str) -> None:
    table = pd.read_csv(data)
    subject = table.pop(table.columns[0]).rename("subject")
    counts = da.from_array(table.to_numpy(), chunks=(32, -1))  # or any lazy array, however long

    is_word = table.columns != "X."  # that column counts numerals
    weighted = Tfidf().fit_transform(counts)[:, is_word]
    pca = PCA(5).fit(weighted)
    print("singular values:", *pca.singular_values_.round(8))

    figure, axes = plt.subplots(
        1, 3, figsize=(12, 4.2), width_ratios=[2, 1, 1], layout="constrained"
    )
    plot.scores(pca.transform(weighted), subject, pca=pca, ax=axes[0])
    for component, ax in enumerate(axes[1:]):
        plot.loadings(pca, component, top=18, names=table.columns[is_word], ax=ax)
    figure.savefig(picture)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", help="a CSV file: a label, then a count for each word")
    parser.add_argument("--picture", default="articles.png")
    main(**vars(parser.parse_args()))
